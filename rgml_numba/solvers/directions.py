"""What tells the solvers apart: how each chooses its next direction from the steps so far."""

import math
from typing import NamedTuple

from rgml_numba.core.values import Floats
from rgml_numba.solvers.frames import Frame
from rgml_numba.solvers.line_search import Iterate
from rgml_numba.solvers.solver import LBFGS, ConjugateGradient, Solver

_FLAT = 0.1
"""The share of its slope that a step of conjugate gradients, or any first step, may leave."""
_LONGEST_RETRACTION = 1.0
"""Past this length, the retraction of eq. 23 can turn back."""


class Step(NamedTuple):
    """A step that was taken, the change of gradient over it, and their inner product, which is positive."""

    move: Floats
    change: Floats
    curvature: float

    def carried(self, origin: Frame, frame: Frame) -> "Step":
        return Step(frame.carried(origin, self.move), frame.carried(origin, self.change), self.curvature)


class Proposal(NamedTuple):
    """A direction, the multiple of it to try first, and the share of the slope that a step may leave."""

    direction: Floats
    length: float
    flatness: float


def memory_of(solver: Solver) -> int:
    """How many steps the solver looks back."""
    return solver.memory if isinstance(solver, LBFGS) else 1


def propose(solver: Solver, here: Iterate, steps: list[Step]) -> Proposal:
    """With no steps to go by, every solver goes down the gradient."""
    if not isinstance(solver, LBFGS | ConjugateGradient):
        length = _inverse_curvature(here.frame, steps[-1]) if steps else math.inf
        return Proposal(-here.gradient, min(length, _LONGEST_RETRACTION / here.gradient_norm), math.inf)
    if not steps:
        return Proposal(-here.gradient, min(1.0, 1 / here.gradient_norm), _FLAT)
    return _quasi_newton(here, steps) if isinstance(solver, LBFGS) else _conjugate(here, steps[-1])


def _inverse_curvature(frame: Frame, step: Step) -> float:
    """Barzilai and Borwein's estimate."""
    return step.curvature / frame.inner(step.change, step.change)


def _conjugate(here: Iterate, last: Step) -> Proposal:
    inner, gradient = here.frame.inner, here.gradient
    direction = max(0.0, inner(gradient, last.change) / last.curvature) * last.move - gradient
    curvature = last.curvature / inner(last.move, last.move)
    return Proposal(direction, -inner(gradient, direction) / (curvature * inner(direction, direction)), _FLAT)


def _quasi_newton(here: Iterate, steps: list[Step]) -> Proposal:
    """The two-loop recursion, in the frame's inner product."""
    inner, direction, shares = here.frame.inner, -here.gradient, []
    for step in reversed(steps):
        shares.append(inner(step.move, direction) / step.curvature)
        direction -= shares[-1] * step.change
    direction *= _inverse_curvature(here.frame, steps[-1])
    for step, share in zip(steps, reversed(shares), strict=True):
        direction += (share - inner(step.change, direction) / step.curvature) * step.move
    return Proposal(direction, 1.0, 0.9)
