"""The one iteration of every solver here, on a manifold or a flat space. Its callers add a stopping rule."""

import math
from functools import singledispatch
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.manifolds.values import Point
from rgml_numba.solvers.line_search import Iterate, Search, search
from rgml_numba.solvers.quasi_newton import History
from rgml_numba.solvers.solution import Solution, Status, Trace
from rgml_numba.solvers.solver import LBFGS, ConjugateGradient, Solver

_Iterate = TypeVar("_Iterate", bound=Iterate)

_Proposal: TypeAlias = tuple[Floats, float, float]
"""A direction, the multiple of it to try first, and the share of the slope that a step may leave."""

_FLAT, _ROUGH = 0.1, 0.9
"""That share for conjugate gradients, and for BFGS."""
_LONGEST_RETRACTION = 1.0
"""Past this length, the retraction of eq. 23 can turn back."""


@singledispatch
def _propose(solver: Solver, here: Iterate, last: History) -> _Proposal:
    """Unless the solver has its own, the step of `GradientDescent`: Barzilai and Borwein's ⟨s, y⟩ / ⟨y, y⟩."""
    length = last.curvature / here.inner(last.change, last.change) if last.count else math.inf
    return -here.gradient, min(length, _LONGEST_RETRACTION / here.gradient_norm), math.inf


@_propose.register
def _(solver: ConjugateGradient, here: Iterate, last: History) -> _Proposal:
    inner, gradient = here.inner, here.gradient
    if not last.count:
        return -gradient, here.first_length(), _FLAT
    direction = max(0.0, inner(gradient, last.change) / last.curvature) * last.move - gradient
    curvature = last.curvature / inner(last.move, last.move)
    return direction, -inner(gradient, direction) / (curvature * inner(direction, direction)), _FLAT


@_propose.register
def _(solver: LBFGS, here: Iterate, history: History) -> _Proposal:
    if not history.count:
        return -here.gradient, here.first_length(), here.first_flatness
    return history.direction(here), 1.0, _ROUGH


class Descent(Generic[_Iterate]):
    """A descent under way, with the cost and the gradient norm at its start and after each iteration."""

    def __init__(self, solver: Solver, start: _Iterate, max_iter: int) -> None:
        self.solver, self.propose, self.here = solver, _propose.dispatch(type(solver)), start
        self.history = History(min(getattr(solver, "memory", 1), max_iter + 1), start.gradient.size)
        self.record = [(start.cost, start.gradient_norm)]

    def step(self, unseen: float, least_gain: float = 0.0) -> Search:
        """Search along the solver's direction if it promises over `least_gain`, and move if a step is found."""
        here = self.here
        outcome = search(here, *self.propose(self.solver, here, self.history), unseen, least_gain)
        if (there := outcome.found) is not None:
            self.history.remember(here, there, outcome.move)
            self.record.append((there.cost, there.gradient_norm))
            self.here = there
        return outcome


def solution_of(
    record: list[tuple[float, float]], status: Status, point: Point | None = None, message: str = ""
) -> Solution:
    """The `Solution` of a descent, from the cost and gradient norm at its start and after each iteration."""
    return Solution(point, *record[-1], len(record) - 1, status, Trace(*np.array(record).T), message)
