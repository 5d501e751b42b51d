"""How much of each column of a table may be rounding."""

from typing import Any

import numpy as np

from rgml_numba.core.precision import COLUMN_TERMS, DOUBLE, SINGLE, negligible, precision_of
from rgml_numba.core.values import Floats, Rows

OF_DOUBLE, OF_SINGLE = (negligible(each, COLUMN_TERMS) for each in (DOUBLE, SINGLE))
OF_ZERO = DOUBLE ** (2 / 3)
"""A zero may be what a subtraction or a decomposition left of far larger values."""
_WHOLE_IN_SINGLE, _PROBES = 1 << 24, 512


@np.errstate(over="ignore")
def rounding_errors(X: Rows) -> Floats:
    """How far rounding can have moved each column's ordinary values."""
    probes = X if len(X) <= _PROBES else np.vstack([X[:: 1 + len(X) // _PROBES], X.min(axis=0), X.max(axis=0)])
    values = np.array(probes.T, np.float64, order="C")
    values.sort()
    spreads, sizes = values[:, -1 - len(probes) // 3] - values[:, len(probes) // 3], np.abs(values, out=values)
    sizes.sort()
    widths = sizes[:, -1] - sizes[:, 0]
    for j in np.flatnonzero((widths > 0) & (widths < 2 * OF_SINGLE * sizes[:, -1])).tolist():
        if _spells_singles(sizes[j]):
            sizes[j] = sizes[j].astype(np.float32)
    shares = _coarsest(X) if X.itemsize < 8 else np.where(_were_single(sizes), OF_SINGLE, OF_DOUBLE)
    ordinary = sizes[np.arange(len(sizes)), -1 - (sizes > 0).sum(axis=1) // 2]
    # Values that are as nothing beside the rest of their column may be all but a few wild ones. So they must
    # also be as nothing beside the rest of the table.
    larger = np.minimum(sizes[:, -1], np.sort(spreads)[3 * len(spreads) // 4])
    errors: Floats = np.maximum(shares * ordinary, OF_ZERO * larger)
    return errors


def most_rounding(X: Rows, sizes: Floats) -> Floats:
    """A quick bound on `rounding_errors`, from the size of each column's values."""
    bounds: Floats = np.maximum(_coarsest(X) * sizes, 2 * OF_ZERO * sizes.max())
    return bounds


@np.errstate(over="ignore")
def may_be_coarse(X: Rows) -> bool:
    """Whether some column may have less than double precision, by a look at a few rows."""
    return X.itemsize < 8 or bool(_were_single(X[:: 1 + len(X) // 32].T).any())


def _coarsest(X: Rows) -> float:
    """float16 is for storing numbers, and not for calculating them."""
    return max(OF_SINGLE, negligible(precision_of(X)))


def _were_single(columns: Floats) -> Any:
    """A float32 column keeps its rounding when it joins float64 ones, as in a frame.

    It is known by its values, which all fit float32 and are not just whole numbers.
    """
    if not (fit := (columns == columns.astype(np.float32)).all(axis=1)).any():
        return fit
    return fit & ((columns != np.rint(columns)) | (np.abs(columns) > _WHOLE_IN_SINGLE)).any(axis=1)


def _spells_singles(values: Floats) -> bool:
    """Whether a file may have written distinct float32 values so: in the fewest digits, or in nine or more."""
    single = (values := np.unique(values)).astype(np.float32)
    spelled = (single.astype(str).astype(np.float64) == values) | (np.abs(single - values) <= 5e-9 * values)
    return bool(spelled.all() and np.diff(single).all())


def without_rounding(rows: Floats, weights: Floats, errors: Floats) -> Floats:
    """Standardised rows, in which a dependence that held to within the columns' `errors` holds exactly."""
    variances, axes = np.linalg.eigh((rows.T * weights) @ rows)
    flat = axes[:, variances <= errors**2 @ axes**2]
    return rows - rows @ flat @ flat.T if flat.size else rows
