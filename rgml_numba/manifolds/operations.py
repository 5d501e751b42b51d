"""The operations of a metric, each open to a user's manifold through its `register`.

Formulas are for one matrix, A of x and B of y, and apply to each of the K + 1.
"""

from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_real
from rgml_numba.manifolds import affine_invariant
from rgml_numba.manifolds.manifold import Manifold, formula, operation
from rgml_numba.manifolds.products import matrices_of
from rgml_numba.manifolds.values import Point, Tangent


@operation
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
    return formula(inner, M)(M, x, u, v)


@operation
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
    return formula(norm, M)(M, x, u)


@operation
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
    return formula(distance, M)(M, x, y)


@operation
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
    return formula(geodesic, M)(M, x, y, as_real(t, "t"))


@operation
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
    return formula(exp, M)(M, x, u)


@operation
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
    return formula(log, M)(M, x, y)


@operation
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
    return formula(retract, M)(M, x, u)


@operation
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
    return formula(transport, M)(M, x, y, u)


@operation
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
    return formula(riemannian_gradient, M)(
        M, x, matrices_of(M, euclidean_gradient, Tangent, "euclidean_gradient")
    )


affine_invariant.register(inner, norm, distance, geodesic, exp, log, retract, transport, riemannian_gradient)
