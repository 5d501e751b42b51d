"""X as rows of numbers."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_floats, as_numbers
from rgml_numba.core.values import Floats


def as_rows(X: ArrayLike, name: str = "X") -> NDArray[Any]:
    """A real (n, p) array with n, p ≥ 1, neither copied nor yet checked for NaN."""
    array = as_numbers(X, name)
    if array.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional (rows, columns), but has shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    return array


def as_table(X: ArrayLike, name: str = "X") -> Floats:
    """A finite, C-ordered float64 (n, p) array."""
    return as_floats(as_rows(X, name), name)


def column_names(X: object) -> tuple[str, ...] | None:
    """The column names of a data frame, if all of them are text."""
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
