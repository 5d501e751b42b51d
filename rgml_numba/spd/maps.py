"""Between matrices and tangents, and along geodesics."""

from functools import partial

from numpy.typing import ArrayLike

from rgml_numba.core.generic import entry_point_for
from rgml_numba.core.validation import as_floats
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.manifolds.geometries import formulas
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.operands import Operand
from rgml_numba.spd.arguments import DEFAULT, broadcast, require_geometry, tangents_in


@entry_point_for(formulas.log)
def log(A: ArrayLike, B: ArrayLike, *, geometry: Geometry = DEFAULT, strict: bool = True) -> Floats:
    """Log_A(B), the tangent at A that leads to B. By default it is A^½ logm(A^−½ B A^−½) A^½.

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    B
        Positive definite matrices, of a shape that broadcasts with A's.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        One symmetric matrix for each pair.

    Examples
    --------
    >>> rg.spd.log(2 * np.eye(2), np.diag([2 * np.e, 2.0])).round(9).tolist()
    [[2.0, 0.0], [0.0, 0.0]]
    """
    a, b = Batch.of(A, "A", strict=strict), Batch.of(B, "B")
    dtype = require_geometry(geometry, formulas.log, a, b)
    return broadcast(partial(formulas.log, geometry), (a.p, a.p), dtype, a, b)


@entry_point_for(formulas.exp)
def exp(A: ArrayLike, U: ArrayLike, *, geometry: Geometry = DEFAULT, strict: bool = True) -> Floats:
    """Exp_A(U), the inverse of `log`. By default it is A^½ expm(A^−½ U A^−½) A^½ (eq. 21).

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    U
        Symmetric matrices, of a shape that broadcasts with A's.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        One positive definite matrix for each pair. A step too long to reach one raises a ValueError.

    Examples
    --------
    >>> A, B = np.cov(X[y == 0].T), np.cov(X[y == 1].T)
    >>> np.allclose(rg.spd.exp(A, rg.spd.log(A, B)), B)
    True
    """
    a, u = Batch.of(A, "A", strict=strict), Batch.of(U, "U")

    def step(at: Operand, chosen: Ints) -> Floats:
        return formulas.reached(formulas.exp(geometry, at, tangents_in(u, chosen, at)))

    return broadcast(step, (a.p, a.p), require_geometry(geometry, formulas.exp, a, u), a, u, points=1)


@entry_point_for(formulas.geodesic)
def geodesic(
    A: ArrayLike, B: ArrayLike, t: ArrayLike, *, geometry: Geometry = DEFAULT, strict: bool = True
) -> Floats:
    """A at t = 0, B at t = 1, and beyond them outside. By default it is A^½ (A^−½ B A^−½)ᵗ A^½ (eq. 6).

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    B
        Positive definite matrices, of a shape that broadcasts with A's.
    t
        A number, or an array that broadcasts with the leading axes of A and B.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        One positive definite matrix for each A, B and t.

    Examples
    --------
    >>> rg.spd.geodesic([[1.0]], [[16.0]], [0.25, 0.5, 2.0]).round(9).ravel().tolist()
    [2.0, 4.0, 256.0]
    """
    a, b = Batch.of(A, "A", strict=strict), Batch.of(B, "B")
    times = Batch(as_floats(t, "t")[..., None, None], "t")

    def between(first: Operand, second: Operand, chosen: Ints) -> Floats:
        return formulas.reached(formulas.geodesic(geometry, first, second, times.take(chosen)[:, 0, 0]))

    return broadcast(between, (a.p, a.p), require_geometry(geometry, formulas.geodesic, a, b), a, b, times)
