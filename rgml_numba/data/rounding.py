"""How much of each column of a table may be rounding."""

from typing import Any

import numpy as np

from rgml_numba.core.precision import DOUBLE, negligible, precision_of
from rgml_numba.core.values import Floats, Rows

_TERMS = 16
"""A column is taken to be the result of a short calculation."""
OF_DOUBLE, OF_SINGLE = (negligible(each, _TERMS) for each in (DOUBLE, precision_of(np.float32())))
OF_ZERO = DOUBLE ** (2 / 3)
"""A zero may be what a subtraction or a decomposition left of far larger values."""
_WHOLE_IN_SINGLE, _PROBES = 1 << 24, 256


@np.errstate(over="ignore")
def rounding_errors(X: Rows) -> Floats:
    """How far rounding can have moved each column's ordinary values.

    A float32 column keeps its rounding when it joins float64 ones, as in a frame. It is known by its values,
    which all fit float32 and are not just whole numbers.
    """
    values = np.vstack([X[:: 1 + len(X) // _PROBES], X.min(axis=0), X.max(axis=0)], dtype=np.float64)
    values.sort(axis=0)
    spreads, sizes = values[-1 - len(values) // 3] - values[len(values) // 3], np.sort(np.abs(values), axis=0)
    shares: Any = OF_SINGLE
    if X.itemsize == 2:  # float16 is for storing numbers, and not for calculating them
        shares = negligible(precision_of(X))
    elif X.itemsize > 4:
        whole = (sizes == sizes.round()).all(axis=0) & (sizes[-1] <= _WHOLE_IN_SINGLE)
        shares = np.where((sizes == sizes.astype(np.float32)).all(axis=0) & ~whole, OF_SINGLE, OF_DOUBLE)
    ordinary = sizes[-1 - np.count_nonzero(sizes, axis=0) // 2, np.arange(X.shape[1])]
    # Values that are as nothing beside the rest of their column may be all but a few wild ones. So they must
    # also be as nothing beside the rest of the table.
    larger = np.minimum(sizes[-1], np.sort(spreads)[3 * len(spreads) // 4])
    errors: Floats = np.maximum(shares * ordinary, OF_ZERO * larger)
    return errors


def without_rounding(rows: Floats, weights: Floats, errors: Floats) -> Floats:
    """Standardised rows, in which a dependence that held to within the columns' `errors` holds exactly."""
    variances, axes = np.linalg.eigh((rows.T * weights) @ rows)
    flat = axes[:, variances <= errors**2 @ axes**2]
    return rows - rows @ flat @ flat.T if flat.size else rows
