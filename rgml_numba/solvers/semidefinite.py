"""Minimising f(M) over positive semidefinite M = LᵀL, by limited-memory BFGS on the factor L.

The factor needs no projection onto the cone, and fewer rows bound the rank. For convex f, M is optimal exactly
when ∇f(M) is positive semidefinite and L·∇f(M) = 0. A vector stands for a diagonal L, M or gradient, so the
same solver finds non-negative weights.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats
from rgml_numba.solvers.flat import minimise_flat
from rgml_numba.solvers.iteration import solution_of as solution_of
from rgml_numba.solvers.solution import Solution

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""From L to f(M) and its gradient with respect to M."""

_FAINTEST = 1e-3


def minimise(
    stages: Sequence[tuple[Objective, float]],
    start: Floats,
    max_iter: int,
    floor: float = 1.0,
    patience: int = 10,
    *,
    progress: Progress = None,
) -> tuple[Floats, Solution]:
    """The factor that minimises the last objective. Each earlier one is solved as a start for the next.

    Each has a `tol`, and is solved once `patience` iterations lower its cost by under tol·max(|cost|, floor).
    `progress` is called after each iteration, with their count over all the stages and `max_iter`.
    """
    factor = np.ascontiguousarray(start)
    record: list[tuple[float, float]] = []
    for objective, tol in stages:
        if record:
            # A stage starts where the one before ended, which takes no iteration.
            del record[-1]
            factor = min(factor, revived(factor, len(factor)), key=lambda start: objective(start)[0])
        function = partial(_of_factor, objective)
        factor, steps, status = minimise_flat(
            function, factor, tol, max_iter, floor, patience, progress, len(record)
        )
        record += steps
    return factor, solution_of(record, status)


def revived(factor: Floats, count: int) -> Floats:
    """The `count` leading directions of a factor, none of them so faint that it could not grow."""
    if factor.ndim == 1:
        return np.maximum(np.abs(factor), _FAINTEST * np.abs(factor).max())  # type: ignore[no-any-return]
    _, weights, directions = np.linalg.svd(factor)
    weights = np.maximum(np.pad(weights, (0, count))[:count], _FAINTEST * weights[0])
    lifted: Floats = weights[:, None] * directions[:count]
    return lifted


def _of_factor(objective: Objective, factor: Floats) -> tuple[float, Floats]:
    cost, gradient = objective(factor)
    return cost, 2 * factor * gradient if factor.ndim == 1 else 2 * factor @ gradient
