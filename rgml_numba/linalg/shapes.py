"""The shape of a user's matrices. Loading a model checks it, so nothing here may import Numba."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_numbers


def as_squares(
    matrices: ArrayLike,
    name: str,
    leading: int | None = None,
    may_be_empty: bool = False,
    allow_complex: bool = True,
) -> NDArray[Any]:
    """A user's square matrices, under this many leading axes or any. They are not converted or read."""
    shape = (array := as_numbers(matrices, name, allow_complex)).shape
    are_square = len(shape) >= 2 and 0 < shape[-1] == shape[-2]
    if not are_square or leading not in (None, len(shape) - 2) or not (array.size or may_be_empty):
        wanted = "(count, p, p)" if leading else "(..., p, p)"
        raise ValueError(f"{name} must be a stack of square matrices, {wanted}, but has shape {shape}")
    return array
