"""Minimising an `Objective`: when `GradientDescent`, `ConjugateGradient` and `LBFGS` stop, and why."""

import math

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import NOISE
from rgml_numba.manifolds.membership import rounding_at
from rgml_numba.manifolds.values import Point
from rgml_numba.solvers.differencing import Curve, local_fit, measured_slope
from rgml_numba.solvers.iterates import OnManifold, first_iterate
from rgml_numba.solvers.iteration import Descent, solution_of
from rgml_numba.solvers.objective import Objective
from rgml_numba.solvers.solution import Solution, Status
from rgml_numba.solvers.solver import GradientDescent, Solver

_COST_ROUNDING = 1e-13
"""Relative changes of the cost below this may be rounding error."""
_PATIENCE = 100
"""Iterations to wait for a new lowest gradient norm while the cost shows no progress."""
_SUSPICIOUS_TRIALS = 8
_PROBE, _NOISE_WIDTH = 1e-4, 1e-7
_SLOPE_ERROR = 0.01
"""The share of its length by which a gradient may misstate a slope."""
_MESSAGES = {
    Status.WRONG_GRADIENT: "the cost does not have the slope that the gradient claims, or is not smooth",
    Status.NOT_FINITE: "the cost or the gradient is NaN or infinite here, or wherever a step could go",
}


# A step may overflow on the way to being refused.
@np.errstate(all="ignore")
def descend(solver: Solver, objective: Objective, start: Point, tol: float, max_iter: int) -> Solution:
    """Minimise from `start` until the gradient norm is at most `tol`. The cost never rises beyond rounding."""
    here = first_iterate(objective, start, isinstance(solver, GradientDescent))
    record, status = [(here.cost, here.gradient_norm)], Status.NOT_FINITE
    if math.isfinite(here.gradient_norm):
        status = _run(descent := Descent(solver, here, max_iter), tol, max_iter)
        here, record = descent.here, descent.record
    return solution_of(record, status, here.point, _MESSAGES.get(status, ""))


def _run(descent: Descent[OnManifold], tol: float, max_iter: int) -> Status:
    """The gradient is held against the cost at the start, after a hard line search, and at the end."""
    history, in_doubt, measured_noise = descent.history, True, 0.0
    while (here := descent.here).gradient_norm > tol:
        if len(descent.record) > max_iter:
            return Status.MAX_ITER
        if in_doubt and _misstates_slope(here, here.gradient, 0.0):
            return Status.WRONG_GRADIENT
        if _is_stuck(descent.record, unseen := max(_noise(here.cost), measured_noise)):
            return Status.STALLED
        outcome = descent.step(unseen)
        in_doubt = outcome.trials > _SUSPICIOUS_TRIALS
        if outcome.found is not None:
            continue
        if history.count:
            history.count = 0
        elif _misstates_slope(here, here.gradient, 0.0):
            return Status.WRONG_GRADIENT
        elif outcome.blocked:
            return Status.NOT_FINITE
        elif not 2 * unseen < (measured_noise := _measured_noise(here)) < math.inf:
            return Status.STALLED
    # A gradient that leaves out part of the cost vanishes too, but in the wrong place.
    if (probe := here.random_vector(np.random.default_rng(0))) is None:
        probe = history.move if history.count else here.gradient
    return Status.WRONG_GRADIENT if _misstates_slope(here, probe, tol) else Status.CONVERGED


def _misstates_slope(here: OnManifold, direction: Floats, tol: float) -> bool:
    """Two costs settle it if they agree with the gradient. If not, the slope is measured with its noise."""
    if not (size := math.sqrt(here.inner(direction, direction))) > 0:
        return False
    curve, claimed = _curve(here, direction / size), here.inner(here.gradient, direction) / size
    allowed = _SLOPE_ERROR * here.gradient_norm + tol + 10 * _noise(here.cost) / _PROBE
    if not abs((curve(_PROBE) - curve(-_PROBE)) / (2 * _PROBE) - claimed) > allowed:
        return False
    slope, uncertainty = measured_slope(curve, allowed, float(rounding_at(here.M, here.point).max()) + NOISE)
    return abs(slope - claimed) > allowed + uncertainty


def _noise(cost: float) -> float:
    """The least change of this cost that can be believed."""
    return _COST_ROUNDING * max(1.0, abs(cost))


def _measured_noise(here: OnManifold) -> float:
    """At an ill-conditioned point, the cost has fewer digits than the line search first assumes."""
    return 10 * local_fit(_curve(here, here.gradient / here.gradient_norm), 0.0, _NOISE_WIDTH).scatter


def _curve(here: OnManifold, direction: Floats) -> Curve:
    ray = here.ray(direction)
    return lambda length: there.cost if (there := ray(length)) else math.nan


def _is_stuck(record: list[tuple[float, float]], unseen: float) -> bool:
    if len(record) <= _PATIENCE or record[-_PATIENCE][0] - record[-1][0] > unseen:
        return False
    norms = [norm for _, norm in record]
    return min(norms[-_PATIENCE:]) >= min(norms[:-_PATIENCE])
