"""The affine-invariant geometry of positive definite matrices, on plain arrays.

Arguments of shape (..., p, p) broadcast as in NumPy. A matrix that is not finite, symmetric and positive
definite raises a ValueError that gives its index, or with `strict=False` gives NaN and spoils no other result.
Symmetry and rank are judged to the precision that the matrices come in, and results are float64.
No result depends on the rest of its batch, or on the number of threads.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_floats
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg import geodesics
from rgml_numba.linalg.broadcasting import (
    Batch,
    allocate,
    common_shape,
    map_matrices,
    measure_pairs,
    require_alike,
    run_distances,
)
from rgml_numba.linalg.definite import require_symmetric
from rgml_numba.manifolds.mean import find_centre
from rgml_numba.manifolds.newton import MAX_ITER, TOL

__all__ = ["distance", "exp", "geodesic", "log", "mean", "median", "pairwise"]


def distance(A: ArrayLike, B: ArrayLike, *, strict: bool = True) -> Any:
    """d(A, B) = ‖logm(A^−½ B A^−½)‖, the Riemannian distance (eq. 12).

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    B
        Positive definite matrices, of a shape that broadcasts with A's.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    float or ndarray
        One distance for each pair.

    Examples
    --------
    >>> rg.spd.distance(np.eye(2), [np.eye(2), np.diag([np.e**3, np.e**-4])]).round(9).tolist()
    [0.0, 5.0]
    """
    a, b = Batch.of(A, "A", strict=strict), Batch.of(B, "B")
    out = allocate(shape := common_shape(a, b))
    flat = out.reshape(-1)

    def measure(run: slice) -> None:
        measure_pairs(a, a.positions(shape, run), b, b.positions(shape, run), flat[run])

    run_distances(measure, len(flat), a, b)
    return out if shape else float(out)


def pairwise(As: ArrayLike, Bs: ArrayLike | None = None, *, strict: bool = True) -> Floats:
    """The distance from each of some matrices to each of some others.

    Parameters
    ----------
    As
        Positive definite matrices, of shape (m, p, p).
    Bs
        Positive definite matrices, of shape (n, p, p). By default they are `As`, and the result is then exactly
        symmetric with a zero diagonal, for half the work.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        d(As[i], Bs[j]), of shape (m, n).

    Examples
    --------
    >>> rg.spd.pairwise([[[1.0]], [[np.e]], [[np.e**3]]]).round(9).tolist()
    [[0.0, 1.0, 3.0], [1.0, 0.0, 2.0], [3.0, 2.0, 0.0]]
    """
    a = Batch.of(As, "As", leading=1, strict=strict)
    b = a if Bs is None else Batch.of(Bs, "Bs", leading=1)
    require_alike(a, b)
    m, n = a.count, b.count
    out = allocate((m, n))

    def rectangle(run: slice) -> None:
        rows, columns = np.divmod(np.arange(run.start, run.stop), n)
        measure_pairs(a, rows, b, columns, out.reshape(-1)[run])

    def triangle(run: slice) -> None:
        places = np.arange(run.start, run.stop)
        columns = ((np.sqrt(8 * places + 1) - 1) / 2).astype(np.int64)
        rows, found = places - (columns * (columns + 1) >> 1), np.empty(len(places))
        measure_pairs(a, rows, a, columns, found)
        out[rows, columns] = out[columns, rows] = found * (rows != columns)

    if Bs is None:
        run_distances(triangle, m * (m + 1) // 2, a, a)
    else:
        run_distances(rectangle, m * n, a, b)
    return out


def log(A: ArrayLike, B: ArrayLike, *, strict: bool = True) -> Floats:
    """Log_A(B) = A^½ logm(A^−½ B A^−½) A^½: the tangent at A that leads to B.

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    B
        Positive definite matrices, of a shape that broadcasts with A's.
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
    return map_matrices(lambda i, j: geodesics.logarithms(a.definite(i), b.definite(j)), a, b)


def exp(A: ArrayLike, U: ArrayLike, *, strict: bool = True) -> Floats:
    """Exp_A(U) = A^½ expm(A^−½ U A^−½) A^½ (eq. 21), the inverse of `log`.

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    U
        Symmetric matrices, of a shape that broadcasts with A's.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        One positive definite matrix for each pair. A step too long for float64 raises a ValueError.

    Examples
    --------
    >>> A, B = np.cov(X[y == 0].T), np.cov(X[y == 1].T)
    >>> np.allclose(rg.spd.exp(A, rg.spd.log(A, B)), B)
    True
    """
    a, u = Batch.of(A, "A", strict=strict), Batch.of(U, "U")

    def step(i: Ints, j: Ints) -> Floats:
        at = a.definite(i)
        tangents = require_symmetric(*u.finite(j), u.precision, at)
        return geodesics.require_reached(geodesics.exponentials(at, tangents)).matrices

    return map_matrices(step, a, u)


def geodesic(A: ArrayLike, B: ArrayLike, t: ArrayLike, *, strict: bool = True) -> Floats:
    """A #_t B = A^½ (A^−½ B A^−½)ᵗ A^½ (eq. 6): A at t = 0, B at t = 1, and beyond them outside.

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    B
        Positive definite matrices, of a shape that broadcasts with A's.
    t
        A number, or an array that broadcasts with the leading axes of A and B.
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

    def between(i: Ints, j: Ints, k: Ints) -> Floats:
        found = geodesics.interpolate(a.definite(i), b.definite(j), times.take(k)[:, 0])
        return geodesics.require_reached(found).matrices

    return map_matrices(between, a, b, times)


def mean(
    As: ArrayLike, weights: ArrayLike | None = None, *, tol: float = TOL, max_iter: int = MAX_ITER
) -> Floats:
    """The matrix A that minimises Σ w_k d²(A, A_k), as `riemannian_mean` finds it.

    Parameters
    ----------
    As
        The positive definite matrices A_k, of shape (count, p, p).
    weights
        One non-negative weight for each, equal by default. They need not sum to 1.
    tol
        The result is within this Riemannian distance of the mean, or as near as rounding allows.
    max_iter
        The most steps to take. If they are too few, a `ConvergenceWarning` says so.

    Returns
    -------
    ndarray
        A, of shape (p, p).

    Examples
    --------
    >>> rg.spd.mean([[[1.0]], [[2.0]], [[4000.0]]]).round(6).tolist()
    [[20.0]]
    """
    return find_centre("mean", As, "As", weights, tol, max_iter)


def median(
    As: ArrayLike, weights: ArrayLike | None = None, *, tol: float = 1e-9, max_iter: int = MAX_ITER
) -> Floats:
    """The matrix A that minimises Σ w_k d(A, A_k). Less than half of the weight cannot drag it far.

    Parameters
    ----------
    As
        The positive definite matrices A_k, of shape (count, p, p).
    weights
        One non-negative weight for each, equal by default. They need not sum to 1.
    tol
        The search ends when the weighted mean of the unit directions to the A_k is this short.
    max_iter
        The most steps to take. If they are too few, a `ConvergenceWarning` says so.

    Returns
    -------
    ndarray
        A, of shape (p, p). It may be one of the A_k.

    Examples
    --------
    >>> rg.spd.median([[[1.0]], [[2.0]], [[4000.0]]]).tolist()
    [[2.0]]
    """
    return find_centre("median", As, "As", weights, tol, max_iter)
