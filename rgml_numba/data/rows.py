"""X as rows of numbers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_floats, as_numbers, require_finite, row_blocks
from rgml_numba.core.values import Floats, Ints, Rows


def as_rows(X: ArrayLike, name: str = "X") -> NDArray[Any]:
    """A real (n, p) array with n, p ≥ 1, neither copied nor yet checked for NaN."""
    if (array := as_numbers(X, name, allow_complex=True)).dtype.kind == "c":
        raise complex_error(name)
    if array.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional (rows, columns), but has shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    return array


def complex_error(name: str) -> ValueError:
    """The refusal of complex rows."""
    return ValueError(
        f"{name} must hold real numbers, not complex ones. For Hermitian covariance matrices use "
        "rg.covariances and rg.spd. To learn a metric, pass the real and imaginary parts as separate columns"
    )


def as_float_rows(X: ArrayLike, name: str = "X") -> Rows:
    """A floating-point (n, p) array, not copied if it already is one, nor yet checked for NaN."""
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype.kind != "f":
        X = as_rows(X, name)
    return X if X.dtype.kind == "f" else X.astype(np.float64)


def as_finite_rows(X: ArrayLike, name: str = "X") -> Rows:
    """A finite floating-point (n, p) array, not copied if it already is one."""
    require_finite(rows := as_float_rows(X, name), name)
    return rows


def as_table(X: ArrayLike, name: str = "X") -> Floats:
    """A finite, C-ordered float64 (n, p) array."""
    return as_floats(as_rows(X, name), name)


def first_copies(X: Rows) -> Ints:
    """For each row, the first that equals it. Only rows that agree in a weighted sum are compared."""
    mixture, keys = np.sin(np.arange(1.0, X.shape[1] + 1)) / X.shape[1], np.empty(len(X))
    for block in row_blocks(X):
        np.einsum("ij,j->i", np.ascontiguousarray(X[block], np.float64), mixture, out=keys[block])
    ordered, firsts = np.sort(keys), np.arange(len(X))
    if len(tied := ordered[1:][ordered[1:] == ordered[:-1]]):
        suspects = np.flatnonzero(np.isin(keys, tied))
        rows = np.ascontiguousarray(X[suspects] + 0.0, np.float64)  # −0 has other bytes than 0
        _, places, kinds = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), True, True)
        firsts[suspects] = suspects[places[kinds]]
    return firsts


def require_width(X: Any, width: int | None) -> None:
    """Raise unless a table has as many columns as a model was fitted on, if that is known."""
    if width is not None and X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} columns (features), but the model was fitted on {width}")


@contextmanager
def rows_among(positions: Sequence[int] | Ints) -> Iterator[None]:
    """Make an error about a row of a selection name that row's place in the whole data."""
    try:
        yield
    except ValueError as error:
        place = re.compile(r"(?<= at row )\d+(?=(, column .+)?$)")
        error.args = (place.sub(lambda row: str(positions[int(row[0])]), str(error)),)
        raise


def name_columns(error: ValueError, names: Sequence[str] | None) -> None:
    """Make an error about a column of X give its name."""
    if names and " of X" in str(error):
        place = re.compile(r"(?<=column )\d+(?= of X)")
        error.args = (place.sub(lambda column: repr(names[int(column[0])]), str(error)),)


def rows_counted_from(first_row: int) -> AbstractContextManager[None]:
    """`rows_among` for a chunk."""
    return rows_among(range(first_row, 1 << 62))
