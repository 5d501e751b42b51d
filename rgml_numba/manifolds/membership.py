"""What belongs to a manifold. Each operation is open to a user's manifold through its `register`."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_generator, as_seed
from rgml_numba.core.values import Floats, Seed
from rgml_numba.linalg.definite import congruence, require_definite, symmetric_part
from rgml_numba.linalg.eigen import compose
from rgml_numba.manifolds.dispatch import has, operation
from rgml_numba.manifolds.manifold import Manifold, require_manifold
from rgml_numba.manifolds.products import (
    PRODUCTS,
    matrices_of,
    nearest_tangent,
    new_point,
    new_tangent,
    require_point,
    require_tangent,
)
from rgml_numba.manifolds.values import Point, Tangent, precision_in


@operation()
def dimension(M: Manifold) -> int:
    """The number of free parameters: (K + 1)·p(p + 1)/2 on `SPDProduct`, and K + 1 fewer on `UnitDetProduct`.

    Parameters
    ----------
    M
        The manifold.

    Examples
    --------
    >>> rg.dimension(rg.SPDProduct(3)), rg.dimension(rg.UnitDetProduct(3))
    (6, 5)
    """
    count, p, _ = M.shape
    return count * (p * (p + 1) // 2 - M.unit_determinant)


@operation(lambda formula, M, x: (point := _as_kind(Point, x)) is not None and formula(M, point))
def is_point(M: Manifold, x: Point | ArrayLike) -> bool:
    """Whether x lies on M, up to rounding.

    On the built-in manifolds x must have M's shape and A = Aᵀ ≻ 0, with |A| = 1 on `UnitDetProduct`.

    Parameters
    ----------
    M
        The manifold.
    x
        A `Point`, or its matrices.

    Examples
    --------
    >>> x = rg.Point([2 * np.eye(3)])
    >>> rg.is_point(rg.SPDProduct(3), x), rg.is_point(rg.UnitDetProduct(3), x)
    (True, False)
    """
    with suppress(ValueError):
        require_point(M, x)
        return True
    return False


@operation(lambda formula, M, x, u: (tangent := _as_kind(Tangent, u)) is not None and formula(M, x, tangent))
def is_tangent(M: Manifold, x: Point, u: Tangent | ArrayLike) -> bool:
    """Whether u is tangent to M at x, up to rounding.

    On the built-in manifolds u must have M's shape and ξ = ξᵀ, with Tr(A⁻¹ξ) = 0 on `UnitDetProduct` (eq. 26).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    u
        A `Tangent`, or its matrices.

    Examples
    --------
    >>> rg.is_tangent(rg.UnitDetProduct(2), rg.Point([np.eye(2)]), [np.diag([1.0, -1.0])])
    True
    """
    at = require_point(M, x)
    with suppress(ValueError):
        require_tangent(M, at, u)
        return True
    return False


@operation(lambda formula, M, x, array: formula(M, x, matrices_of(M, array, Tangent, "array")))
def project(M: Manifold, x: Point, array: ArrayLike | Tangent) -> Tangent:
    """The nearest tangent vector: sym(ξ) (eq. 20), less Tr(A⁻¹ sym(ξ))·A/p on `UnitDetProduct` (eq. 27).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    array
        Any matrices ξ of shape (K + 1, p, p), or a `Tangent` that holds them.

    Examples
    --------
    >>> rg.project(rg.UnitDetProduct(2), rg.Point([np.eye(2)]), [[[3.0, 2.0], [0.0, 1.0]]]).center.tolist()
    [[1.0, 1.0], [1.0, -1.0]]
    """
    return nearest_tangent(M, require_point(M, x), symmetric_part(np.asarray(array)))


@operation(lambda formula, M, seed: formula(M, _seed_for(M, seed)))
def random_point(M: Manifold, seed: Seed = 0) -> Point:
    """A random point of M.

    On the built-in manifolds each matrix is Q diag(eᵗ) Qᵀ, with Q uniformly orthogonal and t uniform on
    [−1, 1], and is scaled to determinant 1 on `UnitDetProduct`.

    Parameters
    ----------
    M
        The manifold.
    seed
        An integer or a NumPy `Generator`.

    Examples
    --------
    >>> M = rg.UnitDetProduct(3, K=2)
    >>> rg.is_point(M, rg.random_point(M, seed=1))
    True
    """
    shape, generator = M.shape, as_generator(seed)
    rotations = np.linalg.qr(generator.standard_normal(shape)).Q
    return new_point(M, compose(rotations.mT, np.exp(generator.uniform(-1, 1, shape[:2]))))


@operation(lambda formula, M, x, seed: formula(M, x, _seed_for(M, seed)))
def random_tangent(M: Manifold, x: Point, seed: Seed = 0) -> Tangent:
    """A direction that is uniform on the sphere ‖u‖_x = 1, or zero if M has dimension 0.

    On an `spd.Geometry` it is that of `SPDProduct`, scaled to unit length.

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    seed
        An integer or a NumPy `Generator`.

    Examples
    --------
    >>> M = rg.SPDProduct(3)
    >>> x = rg.random_point(M)
    >>> round(rg.norm(M, x, rg.random_tangent(M, x)), 9)
    1.0
    """
    at = require_point(M, x)
    white = symmetric_part(as_generator(seed).standard_normal(M.shape))
    if M.unit_determinant:
        white -= np.trace(white, axis1=1, axis2=2)[:, None, None] / M.p * np.eye(M.p)
    return new_tangent(congruence(at.factor, white / (np.linalg.norm(white) or 1.0)))


def require_member(M: Manifold, x: Point, name: str = "x") -> None:
    """Raise unless x is a point of M, as far as M can tell."""
    if type(M) in PRODUCTS:
        require_point(M, x, name)
    elif not isinstance(x, Point):
        raise ValueError(f"{name} must be a Point, not a {type(x).__name__}")
    elif has(require_manifold(M), is_point) and not is_point(M, x):
        raise ValueError(f"{name} is not a point of {M}")


def rounding_at(M: Manifold, x: Point) -> Floats:
    """For each matrix of a point, how far storing it in float64 may move it. Zero unless all are definite."""
    require_member(M, x)
    try:
        return require_definite(x.matrices, "x", precision_in(x)).rounding()
    except ValueError:
        return np.zeros(len(x.matrices))


def _as_kind(kind: type[Point | Tangent], value: Any) -> Any:
    """The value as this kind, or None if it cannot be one."""
    with suppress(ValueError):
        return value if isinstance(value, kind) else kind(value)


def _seed_for(M: Manifold, seed: Seed) -> Seed:
    """A user's formula gets an integer that even `RandomState` takes. Ours draw from a generator itself."""
    return seed if type(M) in PRODUCTS else as_seed(seed) % 2**32
