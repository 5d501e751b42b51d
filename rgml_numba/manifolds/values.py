"""Points and tangent vectors: K + 1 stacked p×p matrices, centre first."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_numbers, as_real, require_finite
from rgml_numba.core.values import ArrayValue, Floats, freeze


class NotFiniteError(ValueError):
    """Matrices hold NaN or infinity. A solver reports this of a gradient as a status."""


def as_stack(matrices: ArrayLike, name: str) -> Floats:
    """A finite, C-ordered float64 array of one or more square matrices."""
    stack = np.asarray(as_numbers(matrices, name), np.float64, order="C")
    if stack.ndim != 3 or stack.shape[1] != stack.shape[2] or stack.size == 0:
        raise ValueError(
            f"{name} must be a stack of square matrices, (count, p, p), but has shape {stack.shape}"
        )
    try:
        require_finite(stack, name)
    except ValueError as error:
        raise NotFiniteError(*error.args) from None
    return stack


@dataclass(frozen=True, eq=False, init=False)
class _Matrices(ArrayValue):
    matrices: Floats

    def __init__(self, matrices: ArrayLike) -> None:
        object.__setattr__(self, "matrices", freeze(as_stack(matrices, type(self).__name__).copy()))

    @property
    def center(self) -> Floats:
        """The first matrix, of shape (p, p)."""
        center: Floats = self.matrices[0]
        return center

    @property
    def classes(self) -> Floats:
        """The other matrices, of shape (K, p, p)."""
        return self.matrices[1:]


@storable("rgml.Point")
@dataclass(frozen=True, eq=False, init=False)
class Point(_Matrices):
    """θ = (A, {A_k}): a read-only copy of a finite (K + 1, p, p) array.

    Whether it lies on a manifold is asked by `is_point`, and required by each function that takes both.

    Parameters
    ----------
    matrices
        The K + 1 matrices. The first is also `center`, and the others are `classes`.

    Examples
    --------
    >>> x = rg.Point([np.eye(2), 2 * np.eye(2), 3 * np.eye(2)])
    >>> x.center.shape, x.classes.shape
    ((2, 2), (2, 2, 2))
    """


@storable("rgml.Tangent")
@dataclass(frozen=True, eq=False, init=False)
class Tangent(_Matrices):
    """ξ = (ξ, {ξ_k}): a read-only copy of a finite (K + 1, p, p) array, with a vector's arithmetic.

    Parameters
    ----------
    matrices
        The K + 1 matrices. The first is also `center`, and the others are `classes`.

    Examples
    --------
    >>> u = rg.Tangent([np.eye(2)])
    >>> (3 * u - u / 2).center.tolist()
    [[2.5, 0.0], [0.0, 2.5]]
    """

    # Makes a NumPy scalar on the left defer to `__rmul__`.
    __array_ufunc__ = None

    def __add__(self, other: "Tangent") -> "Tangent":
        return self._combine(np.add, other)

    def __sub__(self, other: "Tangent") -> "Tangent":
        return self._combine(np.subtract, other)

    def __mul__(self, factor: float) -> "Tangent":
        return self._scale(np.multiply, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Tangent":
        return self._scale(np.divide, divisor)

    def __neg__(self) -> "Tangent":
        return Tangent(-self.matrices)

    @np.errstate(all="ignore")
    def _combine(self, operation: Callable[[Floats, Floats], Floats], other: object) -> "Tangent":
        if not isinstance(other, Tangent):
            return NotImplemented  # type: ignore[no-any-return]
        if other.matrices.shape != self.matrices.shape:
            raise ValueError(f"the tangents differ in shape: {self.matrices.shape} and {other.matrices.shape}")
        return Tangent(operation(self.matrices, other.matrices))

    @np.errstate(all="ignore")
    def _scale(self, operation: Callable[[Floats, float], Floats], number: object) -> "Tangent":
        if not isinstance(number, float | Real):
            return NotImplemented  # type: ignore[no-any-return]
        if not math.isfinite(number):
            raise NotFiniteError(f"a tangent's factor must be a finite number, not {number!r}")
        return Tangent(operation(self.matrices, as_real(number, "a tangent's factor")))
