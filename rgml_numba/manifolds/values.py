"""Points and tangent vectors: K + 1 stacked p×p matrices, centre first."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.precision import DOUBLE, precision_of
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_real, require_finite
from rgml_numba.core.values import ArrayValue, Floats, freeze
from rgml_numba.linalg.shapes import as_squares


class NotFiniteError(ValueError):
    """Matrices hold NaN or infinity. A solver reports this of a gradient as a status."""


def as_stack(matrices: ArrayLike, name: str) -> Floats:
    """A finite, C-ordered float64 array of one or more square matrices."""
    stack = np.asarray(as_squares(matrices, name, leading=1, allow_complex=False), np.float64, order="C")
    try:
        require_finite(stack, name)
    except ValueError as error:
        raise NotFiniteError(*error.args) from None
    return stack


@dataclass(frozen=True, eq=False, init=False)
class _Matrices(ArrayValue):
    matrices: Floats
    # That which they came in. It says how strictly they are checked, and is no part of the value.
    _precision = DOUBLE

    def __init__(self, matrices: ArrayLike) -> None:
        self._hold(as_stack(matrices, type(self).__name__).copy(), precision_of(matrices))

    def _hold(self, matrices: Floats, precision: float) -> None:
        self.__dict__["matrices"] = freeze(matrices)
        if precision > DOUBLE:
            self.__dict__["_precision"] = precision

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
    That is judged to the precision that the array came in.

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
        return _computed(-self.matrices, self._precision)

    @np.errstate(all="ignore")
    def _combine(self, operation: Callable[[Floats, Floats], Floats], other: object) -> "Tangent":
        if not isinstance(other, Tangent):
            return NotImplemented  # type: ignore[no-any-return]
        if other.matrices.shape != self.matrices.shape:
            raise ValueError(f"the tangents differ in shape: {self.matrices.shape} and {other.matrices.shape}")
        return _computed(operation(self.matrices, other.matrices), max(self._precision, other._precision))

    @np.errstate(all="ignore")
    def _scale(self, operation: Callable[[Floats, float], Floats], number: object) -> "Tangent":
        if not isinstance(number, float | Real):
            return NotImplemented  # type: ignore[no-any-return]
        if not math.isfinite(number):
            raise NotFiniteError(f"a tangent's factor must be a finite number, not {number!r}")
        return _computed(operation(self.matrices, as_real(number, "a tangent's factor")), self._precision)


def _computed(matrices: Floats, precision: float) -> Tangent:
    """The tangent with these fresh matrices, which are no more precise than those that they came from."""
    tangent = object.__new__(Tangent)
    tangent._hold(as_stack(matrices, "Tangent"), precision)
    return tangent


def precision_in(value: object) -> float:
    """That which a point, a tangent or a plain array came in."""
    return value._precision if isinstance(value, _Matrices) else precision_of(value)
