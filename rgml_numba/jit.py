"""Functions to call inside your own `numba.njit` code, also under `prange` and with `cache=True`.

They take float64 arrays with any strides, or complex128 for Hermitian matrices, return new C-ordered ones, and
can be called from Python too. A wrong shape raises a ValueError. Bad values give NaN instead, since an
exception in a `prange` loop would spoil the other iterations.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable
from numpy.typing import NDArray

from rgml_numba.core.values import Floats
from rgml_numba.covariance.in_kernel import start_or_empty, tyler_shape
from rgml_numba.linalg import jit_kernels
from rgml_numba.linalg.jit_kernels import EXP, INVERSE_SQRT, LOG, POWER, SQRT, function_at, matrix_function
from rgml_numba.manifolds.jit_mean import plain_mean
from rgml_numba.methods.rgml.in_kernel import centre_of

__all__ = [
    "distance",
    "eigh",
    "exp",
    "expm",
    "geodesic",
    "invsqrtm",
    "log",
    "logm",
    "mean",
    "rgml",
    "sqrtm",
    "tyler",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _jitable(function: _Function) -> _Function:
    """Inlining spares LLVM from optimising the kernel once more for the sake of this one line."""
    return cast(_Function, register_jitable(inline="always")(function))


@_jitable
def eigh(S: Floats) -> tuple[Floats, Floats]:
    """S = V diag(w) Vᴴ, laid out as by `numpy.linalg.eigh`.

    Unlike NumPy's, the small eigenvalues of a positive definite matrix stay accurate when its rows and columns
    are on very different scales.

    Parameters
    ----------
    S
        A symmetric or Hermitian matrix, of shape (p, p).

    Returns
    -------
    w, V
        The eigenvalues in rising order, and the eigenvectors as columns. Both are NaN unless S is finite and
        symmetric.

    Examples
    --------
    >>> w, V = rg.jit.eigh(np.array([[2.0, 1.0], [1.0, 2.0]]))
    >>> w.round(9).tolist()
    [1.0, 3.0]
    """
    return jit_kernels.eigh(S)


@_jitable
def sqrtm(S: Floats) -> Floats:
    """S^½ = V diag(√w) Vᴴ.

    Parameters
    ----------
    S
        A positive definite matrix, of shape (p, p). Any other gives NaN.

    Examples
    --------
    >>> rg.jit.sqrtm(np.array([[5.0, 4.0], [4.0, 5.0]])).round(9).tolist()
    [[2.0, 1.0], [1.0, 2.0]]
    """
    return matrix_function(S, SQRT)


@_jitable
def invsqrtm(S: Floats) -> Floats:
    """S^−½ = V diag(1/√w) Vᴴ, which whitens rows whose covariance is S.

    Parameters
    ----------
    S
        A positive definite matrix, of shape (p, p). Any other gives NaN.

    Examples
    --------
    >>> np.allclose(np.cov(rg.jit.invsqrtm(np.cov(X.T)) @ X.T), np.eye(13))
    True
    """
    return matrix_function(S, INVERSE_SQRT)


@_jitable
def logm(S: Floats) -> Floats:
    """V diag(log w) Vᴴ, the matrix logarithm.

    Parameters
    ----------
    S
        A positive definite matrix, of shape (p, p). Any other gives NaN.

    Examples
    --------
    >>> rg.jit.logm(np.diag([1.0, np.e])).round(9).tolist()
    [[0.0, 0.0], [0.0, 1.0]]
    """
    return matrix_function(S, LOG)


@_jitable
def expm(S: Floats) -> Floats:
    """V diag(exp w) Vᴴ, the matrix exponential.

    Parameters
    ----------
    S
        A symmetric or Hermitian matrix, of shape (p, p). Any other gives NaN, and so does an overflow.

    Examples
    --------
    >>> rg.jit.expm(np.zeros((2, 2))).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return matrix_function(S, EXP)


@_jitable
def distance(A: Floats, B: Floats) -> float:
    """d(A, B) = ‖logm(A^−½ B A^−½)‖, as `spd.distance` gives it.

    Parameters
    ----------
    A, B
        Positive definite matrices, both of shape (p, p). Any others give NaN.

    Examples
    --------
    >>> round(rg.jit.distance(np.eye(2), np.diag([np.e**3, np.e**-4])), 9)
    5.0
    """
    return jit_kernels.distance(A, B)


@_jitable
def log(A: Floats, B: Floats) -> Floats:
    """Log_A(B) = A^½ logm(A^−½ B A^−½) A^½, the tangent at A that leads to B, as `spd.log` gives it.

    Parameters
    ----------
    A, B
        Positive definite matrices, both of shape (p, p). Any others give NaN.

    Examples
    --------
    >>> rg.jit.log(2 * np.eye(2), np.diag([2 * np.e, 2.0])).round(9).tolist()
    [[2.0, 0.0], [0.0, 0.0]]
    """
    return function_at(A, B, LOG, 0.0)


@_jitable
def exp(A: Floats, U: Floats) -> Floats:
    """Exp_A(U) = A^½ expm(A^−½ U A^−½) A^½, the inverse of `log`, as `spd.exp` gives it.

    Parameters
    ----------
    A
        A positive definite matrix, of shape (p, p). Any other gives NaN.
    U
        A symmetric or Hermitian matrix of that shape. Any other gives NaN, as does too long a step.

    Examples
    --------
    >>> A, B = np.cov(X[y == 0].T), np.cov(X[y == 1].T)
    >>> np.allclose(rg.jit.exp(A, rg.jit.log(A, B)), B)
    True
    """
    return function_at(A, U, EXP, 0.0)


@_jitable
def geodesic(A: Floats, B: Floats, t: float) -> Floats:
    """A #_t B = A^½ (A^−½ B A^−½)ᵗ A^½, as `spd.geodesic` gives it.

    Parameters
    ----------
    A, B
        Positive definite matrices, both of shape (p, p). Any others give NaN.
    t
        0 gives A, 1 gives B, and a number outside them goes beyond. A step too long for float64 gives NaN.

    Examples
    --------
    >>> rg.jit.geodesic(np.eye(2), np.diag([16.0, 1.0]), 0.25).round(9).tolist()
    [[2.0, 0.0], [0.0, 1.0]]
    """
    return function_at(A, B, POWER, t)


@_jitable
def mean(As: Floats, weights: Floats | None = None) -> Floats:
    """The matrix A that minimises Σ w_k d²(A, A_k), as `spd.mean` gives it.

    Parameters
    ----------
    As
        Positive definite matrices, of shape (count, p, p). If any is not, or if `spd.mean` would warn that it
        stopped short, the result is NaN.
    weights
        One float64 for each, equal by default. They need not sum to 1. The result is NaN if any is negative or
        not finite, or if all are zero.

    Examples
    --------
    >>> rg.jit.mean(np.array([[[1.0]], [[2.0]], [[4000.0]]])).round(6).tolist()
    [[20.0]]
    """
    return plain_mean(As, weights)


@_jitable
def tyler(
    X: NDArray[Any],
    tol: float = 1e-6,
    max_iter: int = 500,
    start: NDArray[Any] | None = None,
    ridge: float = 0.0,
) -> tuple[NDArray[Any], bool]:
    """Tyler's shape matrix: the A of determinant 1 with A ∝ Σ x·xᴴ / (xᴴA⁻¹x).

    Parameters
    ----------
    X
        Centred rows x, of shape (n, p), as float64 or complex128. Rows of zeros are left out, and without a
        ridge more than p others are needed.
    tol
        The norm of the Riemannian gradient at which to stop.
    max_iter
        The most steps to take.
    start
        A matrix of shape (p, p), of X's dtype and of any scale, such as the last window's. It saves steps, and
        does not change the answer. One that is NaN, not positive definite or far off is ignored.
    ridge
        Shrinks toward a diagonal matrix, as in `covariances`.

    Returns
    -------
    A, converged
        A is NaN if X is not finite or has no minimiser, and the last estimate if the steps ran out.

    Examples
    --------
    >>> A, converged = rg.jit.tyler(X - X.mean(axis=0))
    >>> converged, round(float(np.linalg.det(A)), 6)
    (True, 1.0)
    """
    return tyler_shape(X, tol, max_iter, start_or_empty(start, X), ridge)


@_jitable
def rgml(
    differences: Floats, weights: Floats, lam: float, tol: float = 1e-6, max_iter: int = 1000
) -> tuple[Floats, bool]:
    """The centre A that minimises Σ π_k [L_k(A_k) + λ d²(A, A_k)], with Tyler's loss and no ridge (eq. 18).

    Parameters
    ----------
    differences
        The n differences of each of K classes, of shape (K, n, p). Rows of zeros are left out, so they can pad
        a class that has fewer.
    weights
        π, of shape (K,). They must not be negative, and need not sum to 1.
    lam
        λ, which must be positive.
    tol
        The norm of the Riemannian gradient at which to stop.
    max_iter
        The most steps to take.

    Returns
    -------
    A, converged
        A has determinant 1. `converged` is false, and A may be NaN, if the differences are not finite, a class
        has only zeros, there is no minimiser, or the steps ran out.

    Examples
    --------
    >>> data = rg.sample_differences(X, y)
    >>> A, converged = rg.jit.rgml(np.array(data.groups), data.weights, 0.05)
    >>> converged, rg.spd.distance(A, rg.solve(rg.BlockDescent(), rg.Problem(data)).point.center) < 1e-4
    (True, True)
    """
    return centre_of(differences, weights, lam, tol, max_iter)


# If `rg.jit` is first met inside a function that Numba is compiling, its list of functions is out of date.
if global_compiler_lock.is_locked():
    cpu_target.typing_context.refresh()
