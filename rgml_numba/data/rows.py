"""X as rows of numbers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_floats, as_numbers, require_finite
from rgml_numba.core.values import Floats, Rows


def as_rows(X: ArrayLike, name: str = "X") -> NDArray[Any]:
    """A real (n, p) array with n, p ≥ 1, neither copied nor yet checked for NaN."""
    array = as_numbers(X, name)
    if array.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional (rows, columns), but has shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    return array


def as_finite_rows(X: ArrayLike, name: str = "X") -> Rows:
    """A finite floating-point (n, p) array, not copied if it already is one."""
    array = as_rows(X, name)
    if array.dtype.kind != "f":
        return array.astype(np.float64)
    require_finite(array, name)
    return array


def as_table(X: ArrayLike, name: str = "X") -> Floats:
    """A finite, C-ordered float64 (n, p) array."""
    return as_floats(as_rows(X, name), name)


def column_names(X: object) -> tuple[str, ...] | None:
    """The column names of a data frame, if all of them are text."""
    if type(X) is np.ndarray:
        return None
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
