"""What complex matrices need besides the code for real ones. Nothing here may import Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats


def is_complex(array: NDArray[Any]) -> bool:
    """By its dtype, whatever its values."""
    return array.dtype.kind == "c"


def double_of(*arrays: NDArray[Any]) -> type[Any]:
    """The dtype that kernels take these in: float64, or complex128 if any is complex."""
    for array in arrays:
        if array.dtype.kind == "c":
            return np.complex128
    return np.float64


def adjoint(stack: NDArray[Any]) -> NDArray[Any]:
    """Aᴴ, which for a real A is a view."""
    return stack.mT.conj()


def real_form(stack: NDArray[Any]) -> Floats:
    """The real matrices of twice the size that act as these do: a + ib becomes the block [[a, b], [−b, a]].

    Products, adjoints and Cholesky factors correspond, and each eigenvalue comes twice.
    """
    rows = np.stack([stack, 1j * stack], axis=-2, dtype=np.complex128)
    return np.ascontiguousarray(rows).view(np.float64).reshape(*stack.shape[:-2], -1, 2 * stack.shape[-1])


def complex_form(stack: Floats) -> NDArray[Any]:
    """The complex matrices whose `real_form` is nearest. A symmetric one gives an exactly Hermitian one."""
    rows = np.ascontiguousarray(0.5 * stack).view(np.complex128)
    return rows[..., ::2, :] - 1j * rows[..., 1::2, :]
