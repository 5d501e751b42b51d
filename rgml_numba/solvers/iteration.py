"""The one iteration of every solver here, on a manifold or a flat space. Its callers add a stopping rule."""

from typing import Generic, TypeVar

import numpy as np

from rgml_numba.manifolds.values import Point
from rgml_numba.solvers.directions import Rule
from rgml_numba.solvers.line_search import Iterate, Search, search
from rgml_numba.solvers.quasi_newton import History
from rgml_numba.solvers.solution import Solution, Status, Trace

_Iterate = TypeVar("_Iterate", bound=Iterate)


class Descent(Generic[_Iterate]):
    """A descent under way, with the cost and the gradient norm at its start and after each iteration."""

    def __init__(self, rule: Rule, start: _Iterate, max_iter: int) -> None:
        self.rule, self.here = rule, start
        self.history = History(min(rule.memory, max_iter + 1), start.gradient.size)
        self.record = [(start.cost, start.gradient_norm)]

    def step(self, unseen: float, least_gain: float = 0.0) -> Search:
        """Search along the rule's direction if that promises over `least_gain`, and move if a step is found."""
        here = self.here
        outcome = search(here, *self.rule.propose(here, self.history), unseen, least_gain)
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
