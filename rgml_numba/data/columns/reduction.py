"""A truncated SVD of a wide sparse matrix, which is never made dense."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.data.rarity import LEAST_SHARE
from rgml_numba.data.rows import require_width

MOST_ROWS, MOST_COLUMNS, MOST_AXES = 20_000, 1 << 15, 256
ROWS_PER_AXIS = 8
_FEWEST_AXES, _SPARE_AXES, _POWER_STEPS = 8, 16, 3
_NEAR = 0.25
"""In standard deviations."""


@storable("rgml.UsualValues")
@dataclass(frozen=True, eq=False)
class UsualValues(ArrayValue):
    """Coordinates within `radii` of `values` become them.

    An axis that only a few rows use is nearly 0 in the others. Made exactly so, it is damped like any column
    that is mostly one value, and those few rows are not taken for wild.
    """

    values: Floats
    radii: Floats

    def __post_init__(self) -> None:
        values = as_frozen(self.values, "values", None)
        vars(self).update(values=values, radii=as_frozen(self.radii, "radii", len(values)))


def usual_values(Z: Floats) -> UsualValues:
    """Of the axes on which most of these rows are near the median."""
    medians, radii = np.median(Z, axis=0), _NEAR * Z.std(axis=0)
    found = (np.abs(Z - medians) > radii).mean(axis=0) < LEAST_SHARE
    return UsualValues(medians * found, radii * found)


def snapped(Z: Floats, usual: UsualValues | None) -> Floats:
    return Z if usual is None else np.where(np.abs(Z - usual.values) <= usual.radii, usual.values, Z)


@storable("rgml.Reduction")
@dataclass(frozen=True, eq=False)
class Reduction(ArrayValue):
    """The map X[:, columns] @ axes, for a matrix of `n_columns`."""

    n_columns: int
    columns: Ints
    axes: NDArray[np.float32]
    usual: UsualValues | None = None

    def __post_init__(self) -> None:
        columns, axes = self.columns, self.axes
        if columns.dtype.kind != "i" or axes.ndim != 2 or columns.shape != axes.shape[:1] or not axes.size:
            raise ValueError("a reduction needs a row of axes for each of its columns")
        if columns.min() < 0 or columns.max() >= as_count(self.n_columns, "n_columns"):
            raise ValueError("a reduction names a column that is out of range")

    @property
    def width(self) -> int:
        return len(self.axes.T)

    def apply(self, X: Any) -> Floats:
        """The coordinates of a CSR matrix's rows. Each is summed alone, in the order of its columns."""
        require_width(X, self.n_columns)
        return snapped(np.asarray(_only(X, self.columns) @ self.axes.astype(np.float64)), self.usual)


def fit_reduction(X: Any) -> Reduction:
    """`leading_axes`, with their usual values."""
    reduction, sample = leading_axes(X), X[bounded_rows(X.shape[0], MOST_ROWS)]
    return replace(reduction, usual=usual_values(reduction.apply(sample)))


def leading_axes(X: Any) -> Reduction:
    """The leading right singular vectors of a CSR matrix, by subspace iteration on its commonest columns."""
    sample = X[bounded_rows(X.shape[0], MOST_ROWS)]
    used, counts = np.unique(sample.indices[sample.data != 0], return_counts=True)
    if not len(used):
        raise ValueError("X holds nothing but zeros")
    if np.count_nonzero(shared := counts > 1) >= _FEWEST_AXES:  # an axis along one row's own columns quotes it
        used, counts = used[shared], counts[shared]
    columns = np.sort(used[np.argsort(-counts, kind="stable")[:MOST_COLUMNS]]).astype(np.int64)
    sample = _only(sample, columns) / np.abs(sample.data).max()
    count = min(max(X.shape[0] // ROWS_PER_AXIS, _FEWEST_AXES), MOST_AXES)
    span = np.random.default_rng(0).standard_normal((sample.shape[0], count + _SPARE_AXES))
    with single_threaded_blas():
        for _ in range(_POWER_STEPS):
            span = _left_singular_vectors(sample @ (sample.T @ span))
        axes = _left_singular_vectors(sample.T @ span)[:, :count]
    return Reduction(X.shape[1], freeze(columns), freeze(np.ascontiguousarray(axes, np.float32)))


def bounded_rows(n_rows: int, most: int) -> Any:
    """An index of all rows, or of a fixed sample of `most`."""
    return (
        slice(None) if n_rows <= most else np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
    )


def _left_singular_vectors(tall: Floats) -> Floats:
    """Those that rounding leaves, the leading one first. The small Gram matrix is far cheaper than a QR."""
    values, vectors = np.linalg.eigh(tall.T @ tall)
    kept = np.flatnonzero(values > 1e-14 * values[-1])[::-1]
    return np.asarray(tall @ (vectors[:, kept] / np.sqrt(values[kept])))


def _only(X: Any, columns: Ints) -> Any:
    """`X[:, columns]` for ascending columns, in memory that does not grow with the width of X."""
    places = np.searchsorted(columns, X.indices).clip(max=len(columns) - 1)
    kept = columns[places] == X.indices
    starts = np.concatenate([[0], np.cumsum(kept)])[X.indptr]
    return type(X)((X.data[kept], places[kept], starts), shape=(X.shape[0], len(columns)))


def is_sparse(X: object) -> bool:
    """Whether X is one of SciPy's sparse matrices or arrays."""
    return hasattr(type(X), "tocsr")


def as_sparse_rows(X: Any) -> Any:
    """A finite float64 CSR array with sorted, distinct columns in each row."""
    from scipy.sparse import csr_array

    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "fiub":
        raise ValueError(
            f"X must be a real 2-dimensional matrix with cells, but is {X.dtype} of shape {X.shape}"
        )
    X = csr_array(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if len(bad := np.flatnonzero(~np.isfinite(X.data))):
        row, value = np.searchsorted(X.indptr, bad[0], "right") - 1, X.data[bad[0]]
        raise ValueError(
            f"X holds {'NaN' if np.isnan(value) else 'infinity'} at row {row}, column {X.indices[bad[0]]}"
        )
    return X
