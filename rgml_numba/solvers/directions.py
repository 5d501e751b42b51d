"""What tells the solvers apart: how each chooses its next direction from the steps so far."""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple

from rgml_numba.core.values import Floats
from rgml_numba.solvers.line_search import Iterate
from rgml_numba.solvers.quasi_newton import History
from rgml_numba.solvers.solver import LBFGS, ConjugateGradient, Solver

_FLAT, _ROUGH = 0.1, 0.9
"""The share of its slope that a step of conjugate gradients may leave, and a step of BFGS."""
_LONGEST_RETRACTION = 1.0
"""Past this length, the retraction of eq. 23 can turn back."""


class Proposal(NamedTuple):
    """A direction, the multiple of it to try first, and the share of the slope that a step may leave."""

    direction: Floats
    length: float
    flatness: float


class Rule(NamedTuple):
    """How a solver proposes a step, how many steps it looks back, and whether it prefers `retract` to `exp`."""

    propose: Callable[[Iterate, History], Proposal]
    memory: int = 1
    retracts: bool = False


@singledispatch
def rule_of(solver: Solver) -> Rule:
    """That of `GradientDescent`, unless the solver has its own."""
    return Rule(_steepest, retracts=True)


rule_of.register(ConjugateGradient, lambda _: Rule(_conjugate))
rule_of.register(LBFGS, lambda solver: Rule(_quasi_newton, solver.memory))


def _steepest(here: Iterate, history: History) -> Proposal:
    length = history.inverse_curvature(here) if history.count else math.inf
    return Proposal(-here.gradient, min(length, _LONGEST_RETRACTION / here.gradient_norm), math.inf)


def _conjugate(here: Iterate, last: History) -> Proposal:
    inner, gradient = here.inner, here.gradient
    if not last.count:
        return Proposal(-gradient, here.first_length(), _FLAT)
    direction = max(0.0, inner(gradient, last.change) / last.curvature) * last.move - gradient
    curvature = last.curvature / inner(last.move, last.move)
    return Proposal(direction, -inner(gradient, direction) / (curvature * inner(direction, direction)), _FLAT)


def _quasi_newton(here: Iterate, history: History) -> Proposal:
    if not history.count:
        return Proposal(-here.gradient, here.first_length(), here.first_flatness)
    return Proposal(history.direction(here), 1.0, _ROUGH)
