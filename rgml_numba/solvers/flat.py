"""Limited-memory BFGS on plain arrays, for a function that gives its value and gradient at once.

SciPy's L-BFGS-B needs about as many evaluations, but its own work makes small fits about a fifth slower.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats
from rgml_numba.solvers.iteration import Descent
from rgml_numba.solvers.line_search import Iterate
from rgml_numba.solvers.solution import Status
from rgml_numba.solvers.solver import LBFGS

Function: TypeAlias = Callable[[Floats], tuple[float, Floats]]

_FEWEST_STEPS, _MOST_STEPS, _MEMORY_CELLS = 5, 30, 1 << 21
_FIRST_STEP, _LONGEST_STEP = 0.1, 0.9
"""As shares of |x|. A full step on a factor of a linear cost lands on 0, which no gradient leads away from."""
_ROUNDING = 1e-14


class InFlatSpace(Iterate):
    """An array x, at which the function has been evaluated."""

    first_flatness = 0.9

    def __init__(self, function: Function, x: Floats) -> None:
        cost, gradient = function(x)
        self.function, self.x, self.cost, self.gradient = function, x, float(cost), gradient.ravel()
        self.gradient_norm = math.sqrt(self.gradient.dot(self.gradient))
        self.scale = math.sqrt((flat := x.ravel()).dot(flat))
        self.longest_step = _LONGEST_STEP * self.scale

    def ray(self, direction: Floats) -> Callable[[float], Iterate]:
        step = direction.reshape(self.x.shape)
        return lambda t: InFlatSpace(self.function, self.x + (step if t == 1.0 else t * step))

    def first_length(self) -> float:
        return _FIRST_STEP * self.scale / (self.gradient_norm or 1.0)


def minimise_flat(
    function: Function,
    start: Floats,
    tol: float,
    max_iter: int,
    floor: float,
    patience: int,
    progress: Progress = None,
    done: int = 0,
) -> tuple[Floats, list[tuple[float, float]], Status]:
    """The last x, the cost and gradient norm at each, and why it stopped. `start` sets the steps' scale.

    It has converged once `patience` iterations lower the cost by under tol·max(|cost|, floor). Iterations are
    counted from `done`, and `progress` gets that count and `max_iter` after each.
    """
    if not math.isfinite((first := InFlatSpace(function, start)).cost):
        raise ValueError("the cost is not finite at the start: the values in X are too far apart")
    memory = min(max(_MEMORY_CELLS // start.size, _FEWEST_STEPS), _MOST_STEPS)
    descent = Descent(LBFGS(memory), first, max_iter)
    record = descent.record
    while True:
        here = descent.here
        size = max(abs(here.cost), floor)
        if len(record) > patience and record[-1 - patience][0] - here.cost < tol * size:
            return here.x, record, Status.CONVERGED
        if done + len(record) > max_iter:
            return here.x, record, Status.MAX_ITER
        if (outcome := descent.step(0.0, _ROUNDING * size)).found is None:
            # With no curvature known, the first length is arbitrary, so judge by a curvature of 1.
            gain = outcome.gain if descent.history.count else min(outcome.gain, here.gradient_norm**2)
            return here.x, record, Status.CONVERGED if gain < tol * size else Status.STALLED
        if progress:
            progress(done + len(record) - 1, max_iter)
