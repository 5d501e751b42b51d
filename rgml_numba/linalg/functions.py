"""Functions of symmetric or Hermitian matrices. Each takes one (p, p) matrix, or a stack (..., p, p)."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.precision import DOUBLE, precision_of
from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import as_real, require_finite
from rgml_numba.core.values import Floats
from rgml_numba.linalg import stacks
from rgml_numba.linalg.definite import Definite, require_definite, require_symmetric
from rgml_numba.linalg.eigen import (
    compose,
    graded_spectrum,
    gram_spectrum,
    jacobi_spectrum,
    require_in_range,
    spectrum,
)
from rgml_numba.linalg.hermitian import adjoint, double_of
from rgml_numba.linalg.rounding import tolerance
from rgml_numba.linalg.shapes import as_squares

_Result = TypeVar("_Result")


@tagged("rgml.linalg.Eigen")
class Eigen(NamedTuple):
    """S = V diag(eigenvalues) Vᴴ, with eigenvalues ascending and eigenvectors as the columns of V."""

    eigenvalues: Floats
    eigenvectors: Floats


def eigh(S: ArrayLike, start: ArrayLike | None = None) -> Eigen:
    """S = V diag(w) Vᴴ with the accuracy of Jacobi's method, laid out as by `numpy.linalg.eigh`.

    If S = D A D with D diagonal and A positive definite, each eigenvalue has a relative error near ε·cond(A),
    whatever D is.

    Parameters
    ----------
    S
        A symmetric or Hermitian matrix, or a stack of them, of shape (..., p, p).
    start
        The eigenvectors of a nearby S, in its shape, for Jacobi's method to start from.
        They give up that guarantee, and save time only if D varies widely and p is from about 16 to 32.

    Returns
    -------
    Eigen
        `eigenvalues`, w in rising order, and `eigenvectors`, the columns of V.

    Examples
    --------
    >>> w, V = rg.linalg.eigh([[1e-40, 5e-21], [5e-21, 1.0]])
    >>> f"{w[0]:.6g}"
    '7.5e-41'
    """
    stack, shape = _as_symmetric(S)
    if start is None:
        values, vectors = graded_spectrum(stack)
    else:
        values, vectors = jacobi_spectrum(stack, _as_unitary(start, shape))
    if not stacks.arrange(vectors, values):
        require_in_range(values)
    return Eigen(values.reshape(shape[:-1]), vectors.reshape(shape).mT)


def sqrtm(S: ArrayLike) -> Floats:
    """S^½ = V diag(√w) Vᴴ, the positive definite square root.

    Parameters
    ----------
    S
        A real or complex positive definite matrix, or a stack of them, of shape (..., p, p).

    Examples
    --------
    >>> rg.linalg.sqrtm([[5.0, 4.0], [4.0, 5.0]]).round(9).tolist()
    [[2.0, 1.0], [1.0, 2.0]]
    """
    return _of_definite(S, np.sqrt)


def invsqrtm(S: ArrayLike) -> Floats:
    """S^−½ = V diag(1/√w) Vᴴ, which whitens rows whose covariance is S.

    Parameters
    ----------
    S
        A real or complex positive definite matrix, or a stack of them, of shape (..., p, p).

    Examples
    --------
    >>> np.allclose(np.cov(rg.linalg.invsqrtm(np.cov(X.T)) @ X.T), np.eye(13))
    True
    """
    return powm(S, -0.5)


def logm(S: ArrayLike) -> Floats:
    """V diag(log w) Vᴴ, the matrix logarithm.

    Parameters
    ----------
    S
        A real or complex positive definite matrix, or a stack of them, of shape (..., p, p).

    Examples
    --------
    >>> rg.linalg.logm(np.diag([1.0, np.e])).round(9).tolist()
    [[0.0, 0.0], [0.0, 1.0]]
    """
    return _of_definite(S, np.log)


def powm(S: ArrayLike, t: float) -> Floats:
    """Sᵗ = V diag(wᵗ) Vᴴ.

    Parameters
    ----------
    S
        A real or complex positive definite matrix, or a stack of them, of shape (..., p, p).
    t
        Any real exponent.

    Examples
    --------
    >>> rg.linalg.powm([[2.0, 1.0], [1.0, 2.0]], 2).round(9).tolist()
    [[5.0, 4.0], [4.0, 5.0]]
    """
    exponent = as_real(t, "t")
    return _of_definite(S, lambda values: values**exponent)


@np.errstate(all="ignore")
def expm(S: ArrayLike) -> Floats:
    """V diag(exp w) Vᴴ, the matrix exponential. A result that overflows raises a ValueError.

    Parameters
    ----------
    S
        A symmetric or Hermitian matrix, or a stack of them, of shape (..., p, p).

    Examples
    --------
    >>> np.allclose(rg.linalg.expm(rg.linalg.logm(np.cov(X.T))), np.cov(X.T))
    True
    """
    stack, shape = _as_symmetric(S)
    values, vectors = spectrum(stack)
    return compose(vectors, np.exp(values)).reshape(shape)


def cholesky(S: ArrayLike) -> Floats:
    """The lower triangular L with L Lᴴ = S.

    Parameters
    ----------
    S
        A real or complex positive definite matrix, or a stack of them, of shape (..., p, p).

    Examples
    --------
    >>> rg.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    parts, shape = _as_definite(S, "factor")
    return adjoint(parts.factor).reshape(shape)


def logdet(S: ArrayLike) -> float | Floats:
    """log|S| = 2 Σ log l_ii for S = L Lᴴ, which is in range where |S| itself is not.

    Parameters
    ----------
    S
        A real or complex positive definite matrix, or a stack of them, of shape (..., p, p).

    Returns
    -------
    float or ndarray
        One value for each matrix.

    Examples
    --------
    >>> round(rg.linalg.logdet(1e200 * np.eye(3)) / np.log(10))
    600
    """
    parts, shape = _as_definite(S, "log_determinant")
    logs = parts.log_determinant
    return float(logs[0]) if len(shape) == 2 else logs.reshape(shape[:-2])


@np.errstate(all="ignore")
def _of_definite(S: ArrayLike, function: Callable[[Floats], Floats]) -> Floats:
    parts, shape = _as_definite(S, "matrices", "factor")
    values, vectors = gram_spectrum(parts.factor, parts.matrices)
    return compose(vectors, function(values)).reshape(shape)


def _as_definite(S: ArrayLike, *fields: str) -> tuple[Definite, tuple[int, ...]]:
    return _checked(require_definite, S, fields)


def _as_symmetric(S: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
    return _checked(require_symmetric, S)


def _checked(
    require: Callable[..., _Result], S: ArrayLike, *options: object
) -> tuple[_Result, tuple[int, ...]]:
    """What a check makes of S as a stack, and the shape that S came in."""
    array = _as_doubles(S, "S")
    try:
        return require(array.reshape(-1, *array.shape[-2:]), "S", precision_of(S), *options), array.shape
    except ValueError:
        # A NaN is named by its place in the caller's own shape.
        require_finite(array, "S")
        raise


def _as_doubles(matrices: ArrayLike, name: str) -> Floats:
    array = as_squares(matrices, name)
    return np.asarray(array, double_of(array), order="C")


@np.errstate(all="ignore")
def _as_unitary(start: ArrayLike, shape: tuple[int, ...]) -> Floats:
    require_finite(basis := _as_doubles(start, "start"), "start")
    if basis.shape != shape:
        raise ValueError(f"start must have the shape of S, {shape}, but has shape {basis.shape}")
    basis, identity = basis.reshape(-1, *shape[-2:]), np.eye(shape[-1])
    error, allowed = adjoint(basis) @ basis - identity, tolerance(precision_of(start), shape[-1])
    if not np.abs(error).max() <= allowed or np.linalg.norm(error, axis=(1, 2)).max() >= 1:
        raise ValueError("start must have orthonormal columns")
    # Newton's steps restore orthogonality, so that error does not build up over a chain of starts.
    while np.abs(error).max() > tolerance(DOUBLE, shape[-1]):
        basis = basis - 0.5 * basis @ error
        error = adjoint(basis) @ basis - identity
    unitary: Floats = basis - 0.5 * basis @ error
    return unitary
