"""Columns that are mostly one value, and the variance that they lack.

A column that leaves its usual value in a share q of the rows, by about r, has a variance of about q(1 − q)r².
So whitening or standardising throws those few rows 1/√q spreads away from all the others. The library counts
such a column as if q were `LEAST_SHARE`. A column of continuous values has no usual one.

The variance that it lacks is r²(0.4·0.6 − q(1 − q)). A method that whitens gets that from `damping`. The
iterative methods, and RGML on targets other than classes, add it to the variance by which they standardise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.validation import row_blocks
from rgml_numba.core.values import Floats, Rows
from rgml_numba.data.profile import some_rows
from rgml_numba.data.rounding import most_rounding, rounding_errors

LEAST_SHARE = 0.4
"""Short of ½, so that the usual value is the median of any fair sample."""

_PROBES = 256
_TINY = float(np.finfo(float).tiny)


class Rarity(NamedTuple):
    """Each column's r, and the root of the variance that it lacks: 0 unless it is mostly one value."""

    steps: Floats
    lacks: Floats
    constant: NDArray[np.bool_]
    """Which columns are one value throughout, up to rounding."""


@np.errstate(over="ignore")
def rarity_of(X: Rows, weights: Floats | None = None) -> Rarity | None:
    """None if no column is mostly one value."""
    places = some_rows(len(X), _PROBES)
    if weights is not None:
        if not weights.all():
            return rarity_of(X[weights > 0], weights[weights > 0])
        ends = np.cumsum(weights := weights / weights.max())
        places, weights = ends.searchsorted((places + 0.5) * (ends[-1] / len(X))), weights / ends[-1]
    probes, half = np.array(X[places].T, np.float64, order="C"), len(places) // 2
    probes.sort()
    narrowest = (probes[:, half:] - probes[:, : len(places) - half]).min(axis=1)
    near, is_rough = 2 * most_rounding(X, np.maximum(-probes[:, 0], probes[:, -1])), True
    if not len(found := np.flatnonzero(narrowest <= near)):
        return None
    weights = np.full(len(X), 1 / len(X)) if weights is None else weights
    shares, spreads = np.zeros((2, len(found)))
    for block in row_blocks(X):
        gaps = np.subtract(X[block].T[found], probes[found, half, None], order="C")
        np.abs(gaps, out=gaps)
        unusual = gaps > near[found, None]
        if is_rough and (unusual != (gaps > 0)).any():  # the bound is enough unless some value lies within it
            near, is_rough = 2 * rounding_errors(X), False
            unusual = gaps > near[found, None]
        units = gaps.max(axis=1) + _TINY
        gaps *= unusual
        gaps /= units[:, None]  # so that no square overflows
        shares += unusual @ weights[block]
        spreads = np.hypot(spreads, units * np.sqrt(np.square(gaps, out=gaps) @ weights[block]))
    if not (mostly := shares < LEAST_SHARE).any():
        return None
    found, shares, spreads = found[mostly], shares[mostly], spreads[mostly]
    steps, lacks, constant = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(X.shape[1], bool)
    steps[found], constant[found] = spreads / np.sqrt(shares + _TINY), shares == 0
    lacks[found] = steps[found] * np.sqrt((LEAST_SHARE - shares) * (1 - LEAST_SHARE - shares))
    return Rarity(steps, lacks, constant)
