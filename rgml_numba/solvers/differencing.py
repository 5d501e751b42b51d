"""Slopes of a noisy function of one variable. Its rounding error is measured, as scatter about a polynomial."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from rgml_numba.core.precision import DOUBLE

Curve: TypeAlias = Callable[[float], float]

WIDTHS = (3e-1, 3e-2, 3e-3, 3e-4, 3e-5)
_NODES, _DEGREE = 17, 6
MARGIN = 40
"""Times a fit's scatter. Its slope at these nodes is off by more than that about once in 10⁸."""
MOST_NOISE = 0.01
"""The share of a cost that may be put down to rounding. Without a cap, pure noise would pass every check."""


class _Fit(NamedTuple):
    """A curve near one place, from a polynomial fitted to it."""

    slope: float
    curvature: float
    scatter: float
    """Of the values about the polynomial: their rounding error, and whatever is not smooth at this width."""
    spread: float
    size: float


def local_fit(curve: Curve, place: float, width: float) -> _Fit:
    """The curve within `width` of `place`."""
    nodes = chebyshev.chebpts1(_NODES)
    values = np.array([curve(place + width * node) for node in nodes])
    if not np.isfinite(values).all():
        return _Fit(math.nan, math.nan, math.inf, math.nan, math.nan)
    size, changes = float(np.abs(values).max()), values - values[_NODES // 2]
    series = chebyshev.chebfit(nodes, changes, _DEGREE)
    slope, curvature = (float(chebyshev.chebval(0, chebyshev.chebder(series, n, 1 / width))) for n in (1, 2))
    scatter = math.hypot(*(changes - chebyshev.chebval(nodes, series))) / math.sqrt(_NODES - _DEGREE - 1)
    # Values that never change show nothing of their rounding, so take them to come from terms of size 1.
    spread = float(np.ptp(values))
    return _Fit(slope, curvature, scatter + DOUBLE * (size if spread else max(size, 1.0)), spread, size)


def measured_slope(curve: Curve, accuracy: float, rounding: float) -> tuple[float, float]:
    """The derivative at 0 and its uncertainty, from fits that narrow until they are accurate or stop gaining.

    `rounding` is how far the points themselves may be from where they should be.
    """
    width, fit = WIDTHS[0], local_fit(curve, 0.0, WIDTHS[0])
    for narrower in WIDTHS[1:]:
        if MARGIN * fit.scatter / width <= accuracy:
            break
        closer = local_fit(curve, 0.0, narrower)
        if closer.scatter / narrower < fit.scatter / width:
            width, fit = narrower, closer
        elif closer.scatter < math.inf and closer.scatter > fit.scatter / 2:
            break
    excusable = MOST_NOISE * fit.spread + MARGIN * rounding * max(1.0, fit.size)
    return fit.slope, min(MARGIN * fit.scatter, excusable) / width + rounding * abs(fit.curvature)
