"""The paper's Algorithms 1 and 2: θ ← R_θ(−α·grad h(θ)), with α from a backtracking line search."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgml_numba.core.validation import as_count, as_real
from rgml_numba.core.values import freeze
from rgml_numba.manifolds.operations import inner, norm, project, retract, transport
from rgml_numba.manifolds.products import Manifold, require_point
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.solvers.solution import Solution, Status, Trace

_SUFFICIENT_DECREASE = 1e-4
_LONGEST_STEP = 1.0
"""Past this length, the retraction of eq. 23 can turn back."""
_SHORTEST_STEP = 1e-16
_COST_ROUNDING = 1e-13
"""Relative changes of the cost below this may be rounding error."""
_PATIENCE = 100
"""Iterations to wait for a new lowest gradient norm while the cost shows no progress."""


class _Iterate(NamedTuple):
    point: Point
    cost: float
    gradient: Tangent
    gradient_norm: float


def descend(
    M: Manifold,
    f: Callable[[Point], float],
    grad: Callable[[Point], Tangent],
    start: Point,
    tol: float,
    max_iter: int,
) -> Solution:
    """Minimise f from `start` until ‖grad f‖ ≤ tol. The cost never rises beyond rounding."""
    tol, max_iter = as_real(tol, "tol", at_least=0), as_count(max_iter, "max_iter", at_least=0)
    require_point(M, start, "start")
    current = _measure(M, grad, start, as_real(f(start), "the cost at the start"))
    costs, norms = [current.cost], [current.gradient_norm]
    status, step_size = Status.CONVERGED, 1.0
    while current.gradient_norm > tol:
        if len(costs) > max_iter:
            status = Status.MAX_ITER
            break
        found = None if _is_stuck(costs, norms) else _line_search(M, f, grad, current, step_size)
        if found is None:
            status = Status.STALLED
            break
        current, step_size = found
        costs.append(current.cost)
        norms.append(current.gradient_norm)
    trace = Trace(freeze(np.array(costs)), freeze(np.array(norms)))
    return Solution(current.point, current.cost, current.gradient_norm, len(costs) - 1, status, trace)


def _measure(M: Manifold, grad: Callable[[Point], Tangent], point: Point, cost: float) -> _Iterate:
    # Near a minimiser, rounding error is a visible part of a gradient, and need not be tangent.
    gradient = project(M, point, grad(point))
    return _Iterate(point, cost, gradient, norm(M, point, gradient))


def _line_search(
    M: Manifold, f: Callable[[Point], float], grad: Callable[[Point], Tangent], here: _Iterate, step_size: float
) -> tuple[_Iterate, float] | None:
    """Halve α until Armijo's condition holds. Returns the next iterate, and Barzilai and Borwein's α for it.

    Once the decrease is too small for the cost to show, the condition is tested on the slope, as Hager and
    Zhang do: on a parabola the two tests agree.
    """
    slope, noise = inner(M, here.point, here.gradient, here.gradient), _noise(here.cost)
    step_size = min(step_size, _LONGEST_STEP / here.gradient_norm)
    while step_size * here.gradient_norm > _SHORTEST_STEP:
        there = _try_step(M, f, grad, here, step_size, ceiling=here.cost + noise)
        if there is not None:
            change = transport(M, here.point, there.point, here.gradient) - there.gradient
            squared_change = inner(M, there.point, change, change)
            # How much the slope along the step has eased: ⟨g, g − g′⟩, by the law of cosines.
            easing = 0.5 * (slope + squared_change - there.gradient_norm**2)
            decrease = here.cost - there.cost
            if decrease <= noise:
                decrease = min(noise, step_size * (slope - 0.5 * easing))
            if decrease >= _SUFFICIENT_DECREASE * step_size * slope:
                return there, step_size * (easing / squared_change if min(easing, squared_change) > 0 else 2.0)
        step_size /= 2
    return None


def _try_step(
    M: Manifold,
    f: Callable[[Point], float],
    grad: Callable[[Point], Tangent],
    here: _Iterate,
    step_size: float,
    ceiling: float,
) -> _Iterate | None:
    """The iterate at R(−α·grad), unless its cost is above the ceiling or anything there is not finite."""
    try:
        point = retract(M, here.point, -step_size * here.gradient)
        cost = float(f(point))
        return _measure(M, grad, point, cost) if -math.inf < cost <= ceiling else None
    except ValueError:
        return None


def _is_stuck(costs: list[float], norms: list[float]) -> bool:
    if len(costs) <= _PATIENCE or costs[-_PATIENCE] - costs[-1] > _noise(costs[-1]):
        return False
    return min(norms[-_PATIENCE:]) >= min(norms[:-_PATIENCE])


def _noise(cost: float) -> float:
    return _COST_ROUNDING * max(1.0, abs(cost))
