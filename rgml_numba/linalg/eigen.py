"""Eigendecompositions of stacked matrices, S = Vᵀ diag(values) V: eigenvectors are rows, in no order."""

from typing import Any, TypeVar

import numpy as np

from rgml_numba._compiler.simd import LANES
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg import stacks
from rgml_numba.linalg.definite import LARGEST_COMPILED, Definite, require_definite, symmetric_part
from rgml_numba.linalg.jacobi import MAX_SWEEPS, sweep

JACOBI_UP_TO = (10, 16, 24, 32)
"""The largest p at which Jacobi beats LAPACK on 1, 2, 3 or more matrices: see benchmarks/eigen.py."""

_GRAM_SPREAD = 1e5
_SVD_SPREAD = 1e12
"""How far apart GᵀG's eigenvalues may be for 10 digits of each to come from GᵀG itself, or from G's SVD."""

_NEAR_UNDERFLOW = 1e-275
"""Jacobi ignores entries below 1e-300, so a matrix this small is left to the SVD too."""

_MAX_PASSES = 40

_Numbers = TypeVar("_Numbers", bound=Floats | np.floating[Any])


def spectrum(stack: Floats) -> tuple[Floats, Floats]:
    """(values, V) by the faster engine. Errors are relative to the largest eigenvalue."""
    count, p, _ = stack.shape
    if p <= JACOBI_UP_TO[min(count, LANES) - 1]:
        return jacobi_spectrum(stack)
    values, columns = np.linalg.eigh(stack)
    return values, columns.mT


def jacobi_spectrum(stack: Floats) -> tuple[Floats, Floats]:
    """(values, V) by Jacobi's method, which keeps the small eigenvalues of badly scaled definite matrices."""
    values, vectors = np.empty(stack.shape[:2]), np.empty(stack.shape)
    if stack.shape[1] <= JACOBI_UP_TO[-1]:
        converged = stacks.diagonalise_stack(stack, values, vectors)
    else:
        converged = all(map(_sweep_until_diagonal, stack, values, vectors))
    if not converged:
        raise np.linalg.LinAlgError(f"Jacobi's method did not converge in {MAX_SWEEPS} sweeps")
    return values, vectors


def gram_spectrum(factors: Floats) -> tuple[Floats, Floats]:
    """(values, V) of each GᵀG, with even the smallest eigenvalue accurate relative to itself."""
    values, vectors = spectrum(compose(factors, np.ones(factors.shape[:2])))
    if values.min() * _GRAM_SPREAD <= max(values.max(), _NEAR_UNDERFLOW):
        smallest, largest = values.min(axis=1), values.max(axis=1)
        if (extreme := smallest * _SVD_SPREAD <= largest).any():
            values[extreme], vectors[extreme] = _orthogonalise(factors[extreme])
        if (wide := (smallest * _GRAM_SPREAD <= largest.clip(_NEAR_UNDERFLOW)) & ~extreme).any():
            _, singular_values, vectors[wide] = np.linalg.svd(factors[wide])
            values[wide] = singular_values**2
    return values, vectors


def relative_spectrum(a: Definite, b: Definite) -> tuple[Definite, Floats, Floats]:
    """Factors A = RᵀR, and (values, V) of R⁻ᵀ B R⁻¹. With F = V R, A = FᵀF and B = Fᵀ diag(values) F."""
    values, vectors = gram_spectrum(b.factor @ a.inverse_factor)
    if values.min() * _SVD_SPREAD <= values.max():
        # A and B may be in wildly different units. The product of their factors is then accurate only if
        # elimination takes the rows in falling order of b_ii / a_ii.
        order = np.argsort(a.matrices.diagonal(0, 1, 2) / b.matrices.diagonal(0, 1, 2))
        a, b = _refactor(a, order), _refactor(b, order)
        values, vectors = gram_spectrum(b.factor @ a.inverse_factor)
    return a, values, vectors


def compose(basis: Floats, values: Floats) -> Floats:
    """Bᵀ diag(values) B, exactly symmetric and finite."""
    if basis.shape[1] > LARGEST_COMPILED:
        return require_in_range(symmetric_part(basis.mT @ (values[:, :, None] * basis)))
    result = np.empty(basis.shape)
    finite = stacks.compose_stack(np.ascontiguousarray(basis), values, result)
    return result if finite else require_in_range(result)


def require_in_range(array: _Numbers) -> _Numbers:
    """The array itself, unless the arithmetic that made it overflowed."""
    if not np.isfinite(array).all():
        raise ValueError("the result overflows: it is beyond the range of float64")
    return array


def _refactor(parts: Definite, order: Ints) -> Definite:
    """The same matrices, with factors that are triangular only once their columns are put in this order."""
    permutation = np.eye(order.shape[1])[order]
    permuted = require_definite(permutation @ parts.matrices @ permutation.mT, "the point")
    return parts._replace(
        factor=permuted.factor @ permutation, inverse_factor=permutation.mT @ permuted.inverse_factor
    )


def _sweep_until_diagonal(matrix: Floats, values: Floats, vectors: Floats) -> bool:
    """Returns to Python after each sweep, so that Ctrl-C is seen."""
    work = matrix.copy()
    vectors[:] = np.eye(len(work))
    converged = any(not sweep(work, vectors) for _ in range(MAX_SWEEPS))
    values[:] = work.diagonal()
    return converged


def _orthogonalise(factors: Floats) -> tuple[Floats, Floats]:
    """Rotate V until the rows of V Gᵀ are orthogonal; their squared lengths are then the eigenvalues.

    Forming GᵀG rounds away whatever lies 16 digits below its largest entries. Rotating G itself does not, and
    once its rows are nearly orthogonal their Gram matrix is of the kind that Jacobi solves accurately.
    """
    rows, p = factors.mT, factors.shape[1]
    vectors = np.eye(p)
    for _ in range(_MAX_PASSES):
        gram = rows @ rows.mT
        lengths = np.sqrt(gram.diagonal(0, 1, 2))
        cosines = require_in_range(gram / lengths[:, :, None] / lengths[:, None, :])
        values, rotation = jacobi_spectrum(gram)
        rows, vectors = rotation @ rows, rotation @ vectors
        if np.abs(cosines - np.eye(p)).sum(axis=2).max() < 0.9:
            return values, vectors
    raise np.linalg.LinAlgError("the eigenvalues span too many orders of magnitude to be found")
