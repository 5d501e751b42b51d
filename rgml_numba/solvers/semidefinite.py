"""Minimising f(M) over positive semidefinite M = LᵀL, by limited-memory BFGS on the factor L.

The factor needs no projection onto the cone, and fewer rows bound the rank. For convex f, M is optimal exactly
when ∇f(M) is positive semidefinite and L·∇f(M) = 0. A vector stands for a diagonal L, M or gradient, so the
same solver finds non-negative weights.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from rgml_numba._compiler.simd import LANES
from rgml_numba.core.values import Floats, freeze
from rgml_numba.solvers.quasi_newton import apply_inverse_hessian
from rgml_numba.solvers.solution import Solution, Status, Trace

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""From L to f(M) and its gradient with respect to M."""

_MEMORY = (5, 30)
_MEMORY_CELLS = 1 << 21
_SUFFICIENT_DECREASE, _FLATTER, _MAX_TRIALS = 1e-4, 0.9, 40
_FIRST_STEP, _LONGEST_STEP = 0.1, 0.9
"""As shares of |L|. Where f is linear a full step would land on L = 0, which no gradient leads away from."""
_FAINTEST = 1e-3
_ROUNDING = 1e-14


class _Iterate(NamedTuple):
    factor: Floats
    cost: float
    gradient: Floats


def minimise(
    stages: Sequence[tuple[Objective, float]],
    start: Floats,
    max_iter: int,
    floor: float = 1.0,
    patience: int = 10,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> tuple[Floats, Solution]:
    """The factor that minimises the last objective. Each earlier one is solved as a start for the next.

    Each has a `tol`, and is solved once `patience` iterations lower its cost by under tol·max(|cost|, floor).
    `progress` is called after each iteration, with their count over all the stages and `max_iter`.
    """
    factor = np.ascontiguousarray(start)
    record: list[tuple[float, float]] = []
    done = itertools.count(1)
    report = (lambda: progress(next(done), max_iter)) if progress else None
    for objective, tol in stages:
        if record:
            # A stage starts where the one before ended, which takes no iteration.
            del record[-1]
            factor = min(factor, revived(factor, len(factor)), key=lambda start: objective(start)[0])
        factor, status, steps = _descend(
            objective, factor, tol, max_iter - len(record), floor, patience, report
        )
        record += steps
    return factor, solution_of(record, status)


def solution_of(record: list[tuple[float, float]], status: Status) -> Solution:
    """The `Solution` of a descent, from the cost and gradient norm at its start and after each iteration."""
    costs, norms = (freeze(np.array(column)) for column in zip(*record, strict=True))
    return Solution(None, *record[-1], len(record) - 1, status, Trace(costs, norms))


def revived(factor: Floats, count: int) -> Floats:
    """The `count` leading directions of a factor, none of them so faint that it could not grow."""
    if factor.ndim == 1:
        return np.maximum(np.abs(factor), _FAINTEST * np.abs(factor).max())  # type: ignore[no-any-return]
    _, weights, directions = np.linalg.svd(factor)
    weights = np.maximum(np.pad(weights, (0, count))[:count], _FAINTEST * weights[0])
    lifted: Floats = weights[:, None] * directions[:count]
    return lifted


def _descend(
    objective: Objective,
    factor: Floats,
    tol: float,
    max_iter: int,
    floor: float,
    patience: int,
    report: Callable[[], None] | None,
) -> tuple[Floats, Status, list[tuple[float, float]]]:
    """The last factor, why it is the last, and the cost and gradient norm at each."""
    here, history, record = _evaluate(objective, factor), _History(factor.size), []
    if not math.isfinite(here.cost):
        raise ValueError("the cost is not finite at the start: the values in X are too far apart")
    while True:
        record.append((here.cost, math.sqrt(np.vdot(here.gradient, here.gradient))))
        size = max(abs(here.cost), floor)
        if len(record) > patience and record[-1 - patience][0] - here.cost < tol * size:
            return here.factor, Status.CONVERGED, record
        if len(record) > max_iter:
            return here.factor, Status.MAX_ITER, record
        direction = history.direction(here)
        gain = -float(np.vdot(direction, here.gradient))
        there = _line_search(objective, here, direction, gain) if gain > _ROUNDING * size else here
        if there is here:
            return here.factor, Status.CONVERGED if gain < tol * size else Status.STALLED, record
        history.remember(here, there)
        here = there
        if report:
            report()


def _evaluate(objective: Objective, factor: Floats) -> _Iterate:
    cost, gradient = objective(factor)
    return _Iterate(factor, float(cost), 2 * factor * gradient if factor.ndim == 1 else 2 * factor @ gradient)


class _History:
    """The latest steps, and the changes of gradient over them."""

    def __init__(self, size: int) -> None:
        fewest, most = _MEMORY
        memory = min(max(_MEMORY_CELLS // size, fewest), most)
        self.steps, self.changes = np.zeros((2, memory, size + -size % LANES))
        self.count = 0

    def remember(self, old: _Iterate, new: _Iterate) -> None:
        step, change = (new.factor - old.factor).ravel(), (new.gradient - old.gradient).ravel()
        if step @ change > 0:
            row = self.count % len(self.steps)
            self.steps[row, : step.size], self.changes[row, : step.size] = step, change
            self.count += 1

    def direction(self, here: _Iterate) -> Floats:
        vector = np.zeros(self.steps.shape[1])
        direction = vector[: here.factor.size].reshape(here.factor.shape)
        np.negative(here.gradient, out=direction)
        if self.count:
            apply_inverse_hessian(self.steps, self.changes, self.count, vector)
        length, size = math.sqrt(vector @ vector), math.sqrt(np.vdot(here.factor, here.factor))
        if length > (_LONGEST_STEP * size if self.count else 0):
            vector *= (_LONGEST_STEP if self.count else _FIRST_STEP) * size / length
        return direction


def _line_search(objective: Objective, here: _Iterate, direction: Floats, gain: float) -> _Iterate:
    """A point that meets the weak Wolfe conditions, else the best one found, else `here`.

    `gain` is the rate at which the cost falls along `direction`. A cost of NaN counts as too high.
    """
    short, long, length, best = 0.0, math.inf, 1.0, here
    for _ in range(_MAX_TRIALS):
        trial = _evaluate(objective, here.factor + length * direction)
        if trial.cost < here.cost - _SUFFICIENT_DECREASE * length * gain:
            if -np.vdot(direction, trial.gradient) <= _FLATTER * gain:
                return trial
            short, best = length, trial
        else:
            long = length
        length = 3 * length if long == math.inf else short + 0.3 * (long - short)
    return best
