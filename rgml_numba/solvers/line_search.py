"""The one line search of the solvers on manifolds, for Wolfe's conditions."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rgml_numba.core.values import Floats
from rgml_numba.manifolds.manifold import UnregisteredError
from rgml_numba.manifolds.products import matrices_of
from rgml_numba.manifolds.values import Tangent
from rgml_numba.solvers.frames import Frame
from rgml_numba.solvers.objective import Objective

_SUFFICIENT_DECREASE = 1e-4
_COST_ROUNDING = 1e-13
"""Relative changes of the cost below this may be rounding error."""
_MAX_TRIALS = 40
_SHORTEST_STEP = 1e-16
_MOST_GROWTH = 30.0
_CLEAR = 3
"""Times its rounding error, a change of the cost says something of its curvature."""


class Iterate(NamedTuple):
    """A point, with the gradient as a vector of its frame."""

    frame: Frame
    cost: float
    gradient: Floats
    gradient_norm: float


class Search(NamedTuple):
    """How a line search ended. `found` is None if no step lowers the cost."""

    found: Iterate | None
    length: float
    direction: Floats
    """The direction searched, carried to `found`."""
    trials: int
    blocked: bool
    """Whether the nearest step that was too long had no finite cost or gradient."""


class _Trial(NamedTuple):
    length: float
    cost: float
    slope: float = math.nan


def measure(objective: Objective, frame: Frame, cost: float) -> Iterate:
    """Add the gradient to a point whose cost is known."""
    gradient = frame.vector(matrices_of(objective.M, objective.gradient(frame.point), Tangent, "gradient(x)"))
    return Iterate(frame, cost, gradient, math.sqrt(frame.inner(gradient, gradient)))


def cost_after(
    objective: Objective, ray: Callable[[float], Frame], length: float
) -> tuple[Frame | None, float]:
    """Where a step leads and the cost there, or None and NaN if either is not finite."""
    with _refused():
        frame = ray(length)
        if math.isfinite(cost := float(objective.cost(frame.point))):
            return frame, cost
    return None, math.nan


def noise(cost: float) -> float:
    """The least change of this cost that can be believed."""
    return _COST_ROUNDING * max(1.0, abs(cost))


def search(
    objective: Objective, here: Iterate, direction: Floats, length: float, flatness: float, unseen: float
) -> Search:
    """From `length`, look for a step that lowers the cost enough, and leaves at most `flatness` of the slope.

    A decrease under `unseen` is too small for the cost to show, so it is inferred from the slopes, as Hager and
    Zhang do: on a parabola the two agree. The gradient is not asked for where the cost has risen.
    """
    ray, size = here.frame.ray(direction), math.sqrt(here.frame.inner(direction, direction))
    slope = here.frame.inner(here.gradient, direction)
    short = before = _Trial(0.0, here.cost, slope)
    long, best, trials = _Trial(math.inf, math.inf), Search(None, 0.0, direction, 0, False), 0
    while trials < _MAX_TRIALS and (length - short.length) * size > _SHORTEST_STEP:
        trials += 1
        frame, cost = cost_after(objective, ray, length)
        # A parabola through the first cost shows a poor length without the gradient.
        if trials == 1 and -slope * length > _CLEAR * unseen and cost <= here.cost:
            left = 2 * (cost - here.cost) / (slope * length) - 1
            if flatness < abs(left) and left < 1:
                length *= min(1 / (1 - left), _MOST_GROWTH)
                continue
        there = None
        if frame is not None and cost <= short.cost + unseen:
            there = _gradient_at(objective, frame, cost)
            cost = math.nan if there is None else cost
        if there is None:
            long = _Trial(length, cost)
        else:
            carried = there.frame.carried(here.frame, direction)
            trial = _Trial(length, cost, there.frame.inner(there.gradient, carried))
            decrease = here.cost - cost
            if decrease <= unseen:
                decrease = min(unseen, -0.5 * length * (slope + trial.slope))
            if enough := decrease >= -_SUFFICIENT_DECREASE * length * slope:
                best = Search(there, length, carried, trials, False)
                if abs(trial.slope) <= -flatness * slope:
                    return best
            if enough and trial.slope < 0:
                before, short = short, trial
            else:
                long = trial
        length = _beyond(before, short) if long.length == math.inf else _between(short, long)
    return best._replace(trials=trials, blocked=math.isnan(long.cost))


def _gradient_at(objective: Objective, frame: Frame, cost: float) -> Iterate | None:
    """`measure`, or None if the gradient is not finite."""
    with _refused():
        if math.isfinite((there := measure(objective, frame, cost)).gradient_norm):
            return there
    return None


@contextmanager
def _refused() -> Iterator[None]:
    """A step may leave the manifold or the cost's domain. A missing operation is another matter."""
    try:
        yield
    except UnregisteredError:
        raise
    except (ValueError, ArithmeticError):
        pass


def _beyond(before: _Trial, short: _Trial) -> float:
    """Where the slope would reach zero if it went on easing as it has."""
    easing = short.slope - before.slope
    further = -short.slope * (short.length - before.length) / easing if easing > 0 else 3 * short.length
    return short.length + min(further, _MOST_GROWTH * short.length)


def _between(short: _Trial, long: _Trial) -> float:
    """The lowest point of a parabola through what is known of the two, kept away from both."""
    width, fraction = long.length - short.length, 0.25
    if long.slope > 0:
        fraction = short.slope / (short.slope - long.slope)
    elif (excess := long.cost - short.cost - short.slope * width) > 0:
        fraction = -0.5 * short.slope * width / excess
    return short.length + width * min(max(fraction, 0.02), 0.9)
