"""The paper's two manifolds, and what belongs to them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats, assemble, freeze
from rgml_numba.linalg.definite import (
    NOISE,
    Definite,
    require_definite,
    require_symmetric,
    rounding_per_condition,
    which,
)
from rgml_numba.linalg.eigen import require_in_range
from rgml_numba.linalg.geodesics import require_reached
from rgml_numba.linalg.rounding import tolerance
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.values import Point, Tangent, as_stack, precision_in


@storable("rgml.SPDProduct")
@dataclass(frozen=True)
class SPDProduct(Manifold):
    """M_{p,K}: K + 1 symmetric positive definite matrices, under the metric Σ Tr(A⁻¹ξA⁻¹η).

    Parameters
    ----------
    p
        The size of each matrix.
    K
        The number of matrices after the first. With K = 0, a point is a single matrix.

    Examples
    --------
    >>> rg.random_point(rg.SPDProduct(p=4, K=2)).matrices.shape
    (3, 4, 4)
    """


@storable("rgml.UnitDetProduct")
@dataclass(frozen=True)
class UnitDetProduct(Manifold):
    """SM_{p,K}: the points of `SPDProduct` whose matrices all have determinant 1 (eq. 17).

    Parameters
    ----------
    p
        The size of each matrix.
    K
        The number of matrices after the first.

    Examples
    --------
    >>> np.linalg.det(rg.random_point(rg.UnitDetProduct(p=4, K=1)).matrices).round(9).tolist()
    [1.0, 1.0]
    """

    unit_determinant: ClassVar[bool] = True


PRODUCTS = (SPDProduct, UnitDetProduct)


def require_point(M: Manifold, x: Point | ArrayLike, name: str = "x") -> Definite:
    """The factors of x, or a ValueError that says why it is not a point of M."""
    at = require_definite(matrices_of(M, x, Point, name), name, precision_in(x))
    allowed = tolerance(at.precision, at.matrices.shape[1])
    if M.unit_determinant and max(map(abs, at.log_determinant.tolist())) > allowed:
        k = np.argmax(excess := np.abs(at.log_determinant) - _rounding(at, at.precision))
        if excess[k] > allowed:
            raise ValueError(
                f"{name} is not a point of {M}: {which(name, k, at.matrices)} must have determinant 1, "
                f"but its log-determinant is {at.log_determinant[k]:.3g}"
            )
    return at


def require_tangent(M: Manifold, at: Definite, u: Tangent | ArrayLike, name: str = "u") -> Floats:
    """The matrices of u, or a ValueError that says why it is not tangent to M `at` a point."""
    matrices, precision = matrices_of(M, u, Tangent, name), max(precision_in(u), at.precision)
    matrices = require_symmetric(matrices, name, precision, at)
    if M.unit_determinant:
        with np.errstate(all="ignore"):
            white, rounding = at.whiten(matrices), _rounding(at, precision)
            traces, sizes = white.trace(0, 1, 2), M.p * np.abs(white).max(axis=(1, 2))
            excess = np.abs(traces) - (tolerance(precision, M.p) + rounding) * sizes - rounding
        if not excess[k := excess.argmax()] <= NOISE:
            raise ValueError(
                f"{name} is not tangent to {M} at x: {which(name, k, matrices)} must have Tr(A⁻¹ξ) = 0, "
                f"not {traces[k]:.3g}; `project` makes it so"
            )
    return matrices


def _rounding(at: Definite, precision: float) -> Floats:
    """`Definite.rounding`, or what storing matrices in this precision causes, if that is more."""
    return max(rounding_per_condition(at.matrices.shape[1]), precision) * at.condition


def matrices_of(M: Manifold, value: object, kind: type[Point] | type[Tangent], name: str) -> Floats:
    """The matrices of a value of this kind, or of a plain array, if they have M's shape."""
    if isinstance(value, kind):
        matrices = value.matrices
    elif isinstance(value, Point | Tangent):
        raise ValueError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}")
    else:
        matrices = as_stack(value, name)  # type: ignore[arg-type]
    # A geometry need not have a size.
    if M.p and matrices.shape != M.shape:
        raise ValueError(f"{name} does not belong to {M}: it has shape {matrices.shape}, not {M.shape}")
    return matrices


def new_point(M: Manifold, matrices: Floats) -> Point:
    """The point of M with these freshly computed matrices, as A / |A|^(1/p) under unit determinants."""
    at = require_reached(matrices)
    if M.unit_determinant:
        at.matrices[:] *= np.exp(at.log_determinant / -M.p)[:, None, None]
    return assemble(Point, matrices=freeze(at.matrices))


def new_tangent(matrices: Floats) -> Tangent:
    """The tangent with these freshly computed matrices."""
    return assemble(Tangent, matrices=freeze(require_in_range(matrices)))


def nearest_tangent(M: Manifold, at: Definite, symmetric: Floats) -> Tangent:
    """The projection of fresh symmetric matrices `at` a point (eq. 27)."""
    if M.unit_determinant:
        # The second pass removes the rounding error of the first, which matters when ξ is nearly along A.
        for _ in range(2):
            symmetric = symmetric - at.whiten(symmetric).trace(0, 1, 2)[:, None, None] / M.p * at.matrices
    return new_tangent(symmetric)
