"""Finding wild rows, such as those filled with a sentinel like 999999."""

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.rounding import rounding_errors

WILD = 100.0
"""A value is wild when it lies this many robust spreads from the rest of its column."""

_FEW_ROWS, _SMALL_SHARE = 10, 0.1
_MOST_WILD = 0.25


def find_wild_rows(X: Floats, codes: Ints) -> NDArray[np.bool_]:
    """Rows with a value far from the rest of its column, and far from the rest of its class too.

    A column's spread is the upper quartile of its deviations from the median, less those that rounding
    explains. A rare 0/1 column thus has spread 1, and is not wild.
    """
    deviations = np.abs(X - np.median(X, axis=0))
    ordered = np.sort(deviations, axis=0)
    nonzero = np.count_nonzero(ordered > 2 * rounding_errors(X), axis=0)
    spread = np.where(nonzero, ordered[len(X) - 1 - nonzero // 4, np.arange(X.shape[1])], np.inf)
    excess = (deviations / spread).max(axis=1)

    # A whole class may lie far out, or be far wider than the others. A handful of rows cannot vouch for itself.
    smallest_class = max(3, min(_FEW_ROWS, _SMALL_SHARE * len(X)))
    for code in np.unique(codes[excess > WILD]):
        members = np.flatnonzero(codes == code)
        if len(members) >= smallest_class:
            within = np.abs(X[members] - np.median(X[members], axis=0))
            class_spread = np.maximum(np.median(within, axis=0), spread)
            excess[members] = np.minimum(excess[members], (within / class_spread).max(axis=1))
    # With many heavy-tailed columns, being far out in one of them is ordinary.
    wild: NDArray[np.bool_] = excess > max(WILD, float(np.quantile(excess, 1 - _MOST_WILD)))
    return wild
