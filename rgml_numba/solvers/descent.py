"""The loop that `GradientDescent`, `ConjugateGradient` and `LBFGS` share, and how it decides on a status."""

import math
from contextlib import suppress
from numbers import Real

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import NOISE
from rgml_numba.manifolds.membership import rounding_at
from rgml_numba.manifolds.values import NotFiniteError, Point
from rgml_numba.solvers.differencing import Curve, local_fit, measured_slope
from rgml_numba.solvers.directions import Step, memory_of, propose
from rgml_numba.solvers.frames import frame_at
from rgml_numba.solvers.line_search import Iterate, Search, cost_after, measure, noise, search
from rgml_numba.solvers.objective import Objective
from rgml_numba.solvers.solution import Solution, Status, Trace
from rgml_numba.solvers.solver import GradientDescent, Solver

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


def descend(solver: Solver, objective: Objective, start: Point, tol: float, max_iter: int) -> Solution:
    """Minimise from `start` until the gradient norm is at most `tol`. The cost never rises beyond rounding."""
    frame = frame_at(objective.M, start, "start", retracting=isinstance(solver, GradientDescent))
    # A step may overflow on the way to being refused.
    with np.errstate(all="ignore"):
        if not isinstance(cost := np.asarray(objective.cost(frame.point))[()], Real):
            raise ValueError(f"cost(x) must be one real number, not {cost!r:.100}")
        here = Iterate(frame, float(cost), np.empty(0), math.nan)
        with suppress(NotFiniteError):
            here = measure(objective, frame, here.cost) if math.isfinite(here.cost) else here
        costs, norms, status = [here.cost], [here.gradient_norm], Status.NOT_FINITE
        if math.isfinite(here.gradient_norm):
            here, status = _iterate(solver, objective, here, tol, max_iter, costs, norms)
    trace = Trace(np.array(costs), np.array(norms))
    return Solution(
        here.frame.point,
        here.cost,
        here.gradient_norm,
        len(costs) - 1,
        status,
        trace,
        _MESSAGES.get(status, ""),
    )


def _iterate(
    solver: Solver,
    objective: Objective,
    here: Iterate,
    tol: float,
    max_iter: int,
    costs: list[float],
    norms: list[float],
) -> tuple[Iterate, Status]:
    """The gradient is held against the cost at the start, after a hard line search, and at the end."""
    steps: list[Step] = []
    in_doubt, measured_noise = True, 0.0
    while here.gradient_norm > tol:
        if len(costs) > max_iter:
            return here, Status.MAX_ITER
        if in_doubt and _misstates_slope(objective, here, here.gradient, 0.0):
            return here, Status.WRONG_GRADIENT
        if _is_stuck(costs, norms, unseen := max(noise(here.cost), measured_noise)):
            return here, Status.STALLED
        proposal = propose(solver, here, steps)
        descends = here.frame.inner(proposal.direction, here.gradient) < 0
        outcome = search(objective, here, *proposal, unseen) if descends else None
        in_doubt = outcome is not None and outcome.trials > _SUSPICIOUS_TRIALS
        if outcome is not None and outcome.found is not None:
            steps = _remember(steps, memory_of(solver), here, outcome.found, outcome)
            here = outcome.found
            costs.append(here.cost)
            norms.append(here.gradient_norm)
        elif steps:
            steps = []
        elif _misstates_slope(objective, here, here.gradient, 0.0):
            return here, Status.WRONG_GRADIENT
        elif outcome is not None and outcome.blocked:
            return here, Status.NOT_FINITE
        elif not 2 * unseen < (measured_noise := _noise_at(objective, here)) < math.inf:
            return here, Status.STALLED
    # A gradient that leaves out part of the cost vanishes too, but in the wrong place.
    if (probe := here.frame.random_vector(np.random.default_rng(0))) is None:
        probe = steps[-1].move if steps else here.gradient
    return here, Status.WRONG_GRADIENT if _misstates_slope(objective, here, probe, tol) else Status.CONVERGED


def _remember(steps: list[Step], memory: int, old: Iterate, new: Iterate, outcome: Search) -> list[Step]:
    """The latest steps, as vectors at the new point. None is kept past one along which the cost is concave."""
    move = outcome.length * outcome.direction
    change = new.gradient - new.frame.carried(old.frame, old.gradient)
    if not (curvature := new.frame.inner(move, change)) > 0:
        return []
    kept = steps[max(0, len(steps) + 1 - memory) :]
    return [*(step.carried(old.frame, new.frame) for step in kept), Step(move, change, curvature)]


def _misstates_slope(objective: Objective, here: Iterate, direction: Floats, tol: float) -> bool:
    """Two costs settle it if they agree with the gradient. If not, the slope is measured with its noise."""
    if not (size := math.sqrt(here.frame.inner(direction, direction))) > 0:
        return False
    curve = _curve(objective, here, direction / size)
    claimed = here.frame.inner(here.gradient, direction) / size
    allowed = _SLOPE_ERROR * here.gradient_norm + tol + 10 * noise(here.cost) / _PROBE
    if not abs((curve(_PROBE) - curve(-_PROBE)) / (2 * _PROBE) - claimed) > allowed:
        return False
    rounding = float(rounding_at(objective.M, here.frame.point).max()) + NOISE
    slope, uncertainty = measured_slope(curve, allowed, rounding)
    return abs(slope - claimed) > allowed + uncertainty


def _noise_at(objective: Objective, here: Iterate) -> float:
    """At an ill-conditioned point, the cost has fewer digits than the line search first assumes."""
    return (
        10 * local_fit(_curve(objective, here, here.gradient / here.gradient_norm), 0.0, _NOISE_WIDTH).scatter
    )


def _curve(objective: Objective, here: Iterate, direction: Floats) -> Curve:
    ray = here.frame.ray(direction)
    return lambda length: cost_after(objective, ray, length)[1]


def _is_stuck(costs: list[float], norms: list[float], unseen: float) -> bool:
    if len(costs) <= _PATIENCE or costs[-_PATIENCE] - costs[-1] > unseen:
        return False
    return min(norms[-_PATIENCE:]) >= min(norms[:-_PATIENCE])
