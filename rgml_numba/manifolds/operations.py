"""The operations of a metric, each open to a user's manifold through its `register`.

Formulas are for one matrix, A of x and B of y, and apply to each of the K + 1. They are stated with A^½, and
computed with the Cholesky factor, which gives the same result.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats, assemble, freeze
from rgml_numba.linalg import geodesics
from rgml_numba.linalg.definite import Definite, congruence, require_symmetric
from rgml_numba.linalg.eigen import relative_spectrum, require_in_range
from rgml_numba.linalg.lanes import regular_below
from rgml_numba.linalg.retraction import retract_stack
from rgml_numba.manifolds.dispatch import operation
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.products import (
    matrices_of,
    nearest_tangent,
    new_point,
    new_tangent,
    require_point,
    require_tangent,
)
from rgml_numba.manifolds.values import Point, Tangent, precision_in


@operation()
def inner(M: Manifold, x: Point, u: Tangent, v: Tangent) -> float:
    """The metric: ⟨u, v⟩_x = Σ Tr(A⁻¹ ξ A⁻¹ η) on the built-in manifolds (eq. 19).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    u
        A tangent vector at x, with matrices ξ.
    v
        Another, with matrices η.

    Examples
    --------
    >>> M, x = rg.SPDProduct(1), rg.Point([[[2.0]]])
    >>> round(rg.inner(M, x, rg.Tangent([[[2.0]]]), rg.Tangent([[[6.0]]])), 9)
    3.0
    """
    at = require_point(M, x)
    return float(require_in_range(np.vdot(_whiten(M, at, u, "u"), _whiten(M, at, v, "v"))))


@operation()
def norm(M: Manifold, x: Point, u: Tangent) -> float:
    """The length of a tangent vector: ‖u‖_x = √⟨u, u⟩_x.

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    u
        A tangent vector at x.

    Examples
    --------
    >>> M, x = rg.SPDProduct(1), rg.Point([[[2.0]]])
    >>> round(rg.norm(M, x, rg.Tangent([[[6.0]]])), 9)
    3.0
    """
    white = _whiten(M, require_point(M, x), u, "u")
    largest = float(require_in_range(np.abs(white).max()))
    return largest and largest * float(np.linalg.norm(white / largest))


@operation()
def distance(M: Manifold, x: Point, y: Point) -> float:
    """The length of the geodesic: √Σ ‖logm(A^−½ B A^−½)‖² on the built-in manifolds (eq. 12).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M, with matrices A.
    y
        Another, with matrices B.

    Examples
    --------
    >>> M, x, y = rg.SPDProduct(1), rg.Point([[[1.0]]]), rg.Point([[[4.0]]])
    >>> round(rg.distance(M, x, y), 4)  # log 4
    1.3863
    """
    return math.hypot(*geodesics.distances(require_point(M, x), require_point(M, y, "y")))


@operation(lambda formula, M, x, y, t: formula(M, x, y, as_real(t, "t")))
def geodesic(M: Manifold, x: Point, y: Point, t: float) -> Point:
    """The point x #_t y: A^½ (A^−½ B A^−½)ᵗ A^½ on the built-in manifolds (eqs. 6 and 24).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M, with matrices A.
    y
        Another, with matrices B.
    t
        Any real number. The geodesic is at x for t = 0, and at y for t = 1.

    Examples
    --------
    >>> M, x, y = rg.SPDProduct(1), rg.Point([[[1.0]]]), rg.Point([[[4.0]]])
    >>> rg.geodesic(M, x, y, 0.5).center.round(9).tolist()
    [[2.0]]
    """
    return new_point(M, geodesics.interpolate(require_point(M, x), require_point(M, y, "y"), t))


@operation()
def exp(M: Manifold, x: Point, u: Tangent) -> Point:
    """Where the geodesic with velocity u ends: A^½ expm(A^−½ ξ A^−½) A^½ on the built-in manifolds (eq. 21).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    u
        A tangent vector at x.

    Examples
    --------
    >>> M, x = rg.SPDProduct(1), rg.Point([[[2.0]]])
    >>> rg.exp(M, x, rg.Tangent([[[2.0]]])).center.round(4).tolist()  # 2e
    [[5.4366]]
    """
    at = require_point(M, x)
    return new_point(M, geodesics.exponentials(at, require_tangent(M, at, u)))


@operation()
def log(M: Manifold, x: Point, y: Point) -> Tangent:
    """The inverse of `exp`: A^½ logm(A^−½ B A^−½) A^½ on the built-in manifolds.

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M, with matrices A.
    y
        Another, with matrices B.

    Examples
    --------
    >>> M, x, y = rg.SPDProduct(1), rg.Point([[[1.0]]]), rg.Point([[[4.0]]])
    >>> rg.exp(M, x, rg.log(M, x, y)).center.round(9).tolist()
    [[4.0]]
    """
    return new_tangent(geodesics.logarithms(require_point(M, x), require_point(M, y, "y"), M.unit_determinant))


@operation()
def retract(M: Manifold, x: Point, u: Tangent) -> Point:
    """A cheap approximation of `exp`: A + ξ + ½ ξ A⁻¹ ξ on the built-in manifolds (eq. 23).

    On `UnitDetProduct` the result is scaled to determinant 1 (eq. 29).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    u
        A tangent vector at x.

    Examples
    --------
    >>> M, x = rg.SPDProduct(1), rg.Point([[[2.0]]])
    >>> rg.retract(M, x, rg.Tangent([[[2.0]]])).center.round(9).tolist()
    [[5.0]]
    """
    at, reached = require_point(M, x), np.empty(M.shape)
    growth = retract_stack(at.matrices, at.inverse_factor, require_tangent(M, at, u), reached)
    # R_x(u) ⪰ A/2, which bounds its condition without a second factorisation.
    if not M.unit_determinant and 2 * growth * at.condition.max() < regular_below(M.p):
        return assemble(Point, matrices=freeze(reached))
    return new_point(M, reached)


@operation()
def transport(M: Manifold, x: Point, y: Point, u: Tangent) -> Tangent:
    """Parallel transport of u from x to y: E ξ Eᵀ, with E = (B A⁻¹)^½, on the built-in manifolds.

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M, with matrices A.
    y
        Another, with matrices B.
    u
        A tangent vector at x.

    Examples
    --------
    >>> M, x, y = rg.SPDProduct(1), rg.Point([[[1.0]]]), rg.Point([[[4.0]]])
    >>> rg.transport(M, x, y, rg.Tangent([[[1.0]]])).center.round(9).tolist()
    [[4.0]]
    """
    start, end = require_point(M, x), require_point(M, y, "y")
    at, values, vectors = relative_spectrum(start, end)
    in_eigenbasis = vectors @ at.whiten(require_tangent(M, at, u)) @ vectors.mT
    moved = congruence(np.sqrt(values)[:, :, None] * (vectors @ at.factor), in_eigenbasis)
    # What rounding left of the trace at x may be more than y allows.
    return nearest_tangent(M, end, moved)


@operation(lambda formula, M, x, G: formula(M, x, matrices_of(M, G, Tangent, "euclidean_gradient")))
def riemannian_gradient(M: Manifold, x: Point, euclidean_gradient: ArrayLike | Tangent) -> Tangent:
    """The gradient in M's metric: the projection of A G A on the built-in manifolds (eqs. 22 and 28).

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.
    euclidean_gradient
        G, the derivative of a cost with respect to each entry of x, of shape (K + 1, p, p).

    Examples
    --------
    >>> M, x = rg.SPDProduct(1), rg.Point([[[2.0]]])
    >>> rg.riemannian_gradient(M, x, [[[3.0]]]).center.round(9).tolist()
    [[12.0]]
    """
    at = require_point(M, x)
    return nearest_tangent(M, at, congruence(at.matrices, np.asarray(euclidean_gradient)))


def _whiten(M: Manifold, at: Definite, u: Tangent, name: str) -> Floats:
    """Any symmetric u will do: both manifolds have the metric of M_{p,K}."""
    return at.whiten(require_symmetric(matrices_of(M, u, Tangent, name), name, precision_in(u), at))
