"""The one line search, for Wolfe's conditions, and all that it sees of a cost and its space."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from rgml_numba.core.values import Floats

_SUFFICIENT_DECREASE = 1e-4
_MAX_TRIALS = 40
_SHORTEST_STEP = 1e-16
_MOST_GROWTH = 30.0
_CLEAR = 3
"""Times its rounding error, a change of the cost says something of its curvature."""


class Iterate(ABC):
    """A point and its cost. Tangent vectors there are flat arrays, in a basis that moves with the point.

    Unless a subclass `transports`, the basis is orthonormal and moves in parallel, so vectors stay as they are.
    """

    cost: float
    gradient: Floats
    gradient_norm = math.nan
    scale = 1.0
    """A length that is neither short nor long here."""
    longest_step = math.inf
    first_flatness = 0.1
    """The share of its slope that the first step of BFGS may leave."""
    transports = False

    @abstractmethod
    def ray(self, direction: Floats) -> "Callable[[float], Iterate | None]":
        """From t to where a step of t·direction leads, or to None if that is outside the cost's domain."""

    def measure(self) -> bool:
        """Fill in the gradient and its norm, if they cost extra. Returns whether they are finite."""
        return math.isfinite(self.gradient_norm)

    def first_length(self) -> float:
        """The multiple of the gradient to try when nothing is known of the curvature."""
        return min(1.0, 1 / self.gradient_norm)

    def inner(self, u: Floats, v: Floats) -> float:
        """⟨u, v⟩."""
        return float(u.dot(v))

    def carried(self, origin: Any, vector: Floats) -> Floats:
        """A vector of the iterate that the step began at, moved here."""
        return vector


class Search(NamedTuple):
    """How a line search ended. `found` is None if no step lowers the cost."""

    found: Any
    move: Floats
    """The step, carried to `found`."""
    gain: float
    """What the slope promised of the first step to be tried."""
    trials: int
    blocked: bool
    """Whether the nearest step that was too long had no finite cost or gradient."""


class _Trial(NamedTuple):
    length: float
    cost: float
    slope: float = math.nan


_ENDLESS = _Trial(math.inf, math.inf)


def search(
    here: Iterate, direction: Floats, length: float, flatness: float, unseen: float, least_gain: float
) -> Search:
    """From `length`, look for a step that lowers the cost enough, and leaves at most `flatness` of the slope.

    A decrease under `unseen` is too small for the cost to show, so it is inferred from the slopes, as Hager and
    Zhang do: on a parabola the two agree. The gradient is not asked for where the cost has risen.
    """
    slope, size = here.inner(here.gradient, direction), math.sqrt(here.inner(direction, direction))
    length = min(length, longest := here.longest_step / (size or 1.0))
    if not (gain := -slope * length) > least_gain:
        return Search(None, direction, gain, 0, False)
    ray, found, move, trials, long = here.ray(direction), None, direction, 0, _ENDLESS
    short = before = _Trial(0.0, here.cost, slope)
    while trials < _MAX_TRIALS and (length - short.length) * size > _SHORTEST_STEP * here.scale:
        trials += 1
        there = ray(length)
        cost = there.cost if there and math.isfinite(there.cost) else math.nan
        # A parabola through the first cost shows a poor length without the gradient.
        if trials == 1 and gain > _CLEAR * unseen and cost <= here.cost and length < longest:
            left = 2 * (here.cost - cost) / gain - 1
            if flatness < abs(left) and left < 1:
                length = min(length * min(1 / (1 - left), _MOST_GROWTH), longest)
                continue
        if not there or not cost <= short.cost + unseen:
            long = _Trial(length, cost)
        elif not there.measure():
            long = _Trial(length, math.nan)
        else:
            carried = there.carried(here, direction)
            decrease, new_slope = here.cost - cost, there.inner(there.gradient, carried)
            if decrease <= unseen:
                decrease = min(unseen, -0.5 * length * (slope + new_slope))
            if enough := decrease >= -_SUFFICIENT_DECREASE * length * slope:
                found, move = there, carried if length == 1.0 else length * carried
                if abs(new_slope) <= -flatness * slope:
                    break
            trial = _Trial(length, cost, new_slope)
            if enough and new_slope < 0:
                before, short = short, trial
            else:
                long = trial
        length = min(_beyond(before, short), longest) if long is _ENDLESS else _between(short, long)
    return Search(found, move, gain, trials, math.isnan(long.cost))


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
