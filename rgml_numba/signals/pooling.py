"""Solving for the windows' matrices: about a given centre (eq. 10), or together with it (eq. 13)."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rgml_numba._compiler.foreign import kernel_address
from rgml_numba.core.outcomes import CONVERGED, MAX_ITER, NO_MINIMISER, NOT_FINITE, OUT_OF_RANGE, STALLED
from rgml_numba.core.values import Floats, Ints
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.methods.rgml.descent.alone import descend_alone
from rgml_numba.methods.rgml.descent.driver import drive, solver_routines
from rgml_numba.methods.rgml.descent.plain_rows import run_task
from rgml_numba.methods.rgml.descent.workspace import EACH_CLASS, FIXED_CENTER, SHORT_HISTORY
from rgml_numba.signals.scales import factors_of, shapes_of
from rgml_numba.signals.trials import Trials

MOST_BYTES = 1 << 29
"""Of the solver's memory. Past it, the windows are solved a run at a time for each centre."""
_USUAL_PASSES = 16
_WORTH_A_SAMPLE, _ROUGH = 2000, 0.01
"""More windows than this start from the centre that a sample of them has, to this tolerance."""


class Fit(NamedTuple):
    """Under a scale-free loss, the matrices have determinant 1."""

    center: Floats
    matrices: Floats
    outcomes: Ints
    iterations: Ints
    cost: float = math.nan


def alone(
    trials: Trials, lam: float, center: Floats, tol: float, max_iter: int, last: Fit | None = None
) -> Fit:
    """Each window's own minimiser of eq. 10, which no other window changes in any bit."""
    matrices, costs = np.empty((len(trials), trials.p, trials.p)), np.empty(len(trials))
    outcomes, iterations = np.empty((2, len(trials)), np.int64)

    def fill(run: slice) -> None:
        blocks, ridges = trials[run].blocks(center)
        starts = np.concatenate([center[None], last.matrices[run] if last else matrices[:0]])
        plan = *solver_routines(trials.p), 0, 1, 1, 1 << 62, FIXED_CENTER, kernel_address(run_task)
        outputs = matrices[run], costs[run], outcomes[run], iterations[run]
        descend_alone(blocks, trials[run].cost(lam), ridges, tol, max_iter, plan, starts, *outputs)

    trials.in_runs(fill, _USUAL_PASSES)
    outcomes[outcomes == STALLED], outcomes[outcomes == NOT_FINITE] = MAX_ITER, OUT_OF_RANGE
    return Fit(center, matrices, outcomes, np.maximum(iterations, 0), float(costs.mean()))


def together(trials: Trials, lam: float, guess: Floats, tol: float, max_iter: int) -> Fit:
    """The minimiser of eq. 13, from a guess of its centre. If a window fails, the rest are not final."""
    count, room = len(trials), room_for(trials)
    if count > min(room, _WORTH_A_SAMPLE):
        rough = together(trials.sample(min(room, count // 32 + 1)), lam, guess, _ROUGH, max_iter)
        if (rough.outcomes == CONVERGED).all() and factors_of(rough.center[None])[2][0]:
            guess = rough.center
        elif count > room and (rough.outcomes == NO_MINIMISER).all():
            nothing = np.zeros((count, *guess.shape))
            return Fit(rough.center, nothing, np.full(count, NO_MINIMISER), np.zeros(count, np.int64))
    if count > room:
        return _run_by_run(trials, lam, guess, tol, max_iter)
    (blocks, ridges), rule = trials.blocks(guess), (EACH_CLASS, kernel_address(run_task))
    outcome, taken, found, _, _ = drive(
        blocks, trials.cost(lam), tol, max_iter, guess[None], None, ridges, rule
    )
    if outcome == NOT_FINITE or (outcome == STALLED and factors_of(found[:1])[2][0]):
        # One window may be to blame, and on their own they show which.
        center = found[0] if outcome == STALLED else guess
        return _run_by_run(trials, lam, center, tol, max_iter - max(taken, 0))
    outcomes = np.full(count, MAX_ITER if outcome == STALLED else outcome)
    return Fit(found[0], found[1:], outcomes, np.full(count, taken))


def room_for(trials: Trials) -> int:
    """How many windows the solver may hold at once."""
    n, p = trials.n + 3, trials.p + 3
    state = 0 if trials.cost(1.0).rho.kind == LINEAR else (2 * SHORT_HISTORY + 3) * n
    return max(1, MOST_BYTES // (8 * (n * p + state + (4 if not trials.ridges.any() else 16) * p * p)))


def _run_by_run(trials: Trials, lam: float, center: Floats, tol: float, max_iter: int) -> Fit:
    """Eq. 13 as a cost of the centre only, for which each window's matrix is found `alone`."""
    from rgml_numba.linalg.definite import require_definite
    from rgml_numba.linalg.eigen import compose, spectrum
    from rgml_numba.manifolds.products import SPDProduct, UnitDetProduct
    from rgml_numba.manifolds.values import Point, Tangent
    from rgml_numba.solvers.iterates import first_iterate
    from rgml_numba.solvers.iteration import Descent
    from rgml_numba.solvers.objective import Objective
    from rgml_numba.solvers.solver import LBFGS

    if trials.loss.scale_invariant:
        center = shapes_of(center)
    # In these units the Hessian is near the identity.
    unit, fit = 1 + 1 / (2 * lam), alone(trials, lam, center, tol / 4, max_iter)
    if not (fit.outcomes <= MAX_ITER).all():
        return fit

    def cost(x: Point) -> float:
        nonlocal fit
        if not np.array_equal(x.center, fit.center):
            found = alone(trials, lam, np.array(x.center), tol / 4, max_iter, fit)
            if not (found.outcomes <= MAX_ITER).all():
                return math.inf
            fit = found
        return unit * fit.cost

    def gradient(x: Point) -> Tangent:
        """−2λ·mean Log_A(A_k)."""
        at, total = require_definite(x.matrices, "center"), np.zeros_like(center)
        for first in range(0, len(trials), length := room_for(trials)):
            values, axes = spectrum(at.whiten(fit.matrices[first : first + length]))
            total += compose(axes, np.log(values)).sum(axis=0)
        return Tangent(-2 * lam * unit / len(trials) * (at.factor.mT @ total @ at.factor))

    steps, norm = 0, math.inf
    with suppress(ValueError):
        M = (UnitDetProduct if trials.loss.scale_invariant else SPDProduct)(trials.p)
        descent = Descent(
            LBFGS(), first_iterate(Objective(M, cost, gradient), Point(center[None]), False), max_iter
        )
        while (norm := descent.here.gradient_norm) > tol and steps < max_iter:
            steps += 1
            if descent.step(1e-13 * unit * max(1.0, abs(fit.cost))).found is None:
                break
        cost(descent.here.point)
    outcomes = np.maximum(fit.outcomes, CONVERGED if norm <= tol else MAX_ITER)
    return fit._replace(outcomes=outcomes, iterations=np.full(len(trials), steps))
