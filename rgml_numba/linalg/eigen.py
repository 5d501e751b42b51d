"""Eigendecompositions of stacked matrices, S = Vᵀ diag(values) V: eigenvectors are rows, in no order."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg import stacks
from rgml_numba.linalg.definite import LARGEST_COMPILED, Definite, require_definite, symmetric_part
from rgml_numba.linalg.eigensolvers import (
    EXTREME_SPREAD,
    JACOBI_SVD,
    LAPACK,
    LAPACK_SVD,
    QL,
    eigensolver,
)
from rgml_numba.linalg.jacobi import MAX_SWEEPS, sweep
from rgml_numba.linalg.jacobi_svd import refine_stack
from rgml_numba.linalg.tridiagonal import decompose_stack

_Numbers = TypeVar("_Numbers", bound=Floats | np.floating[Any])


def spectrum(stack: Floats) -> tuple[Floats, Floats]:
    """(values, V) by the fastest solver for this p. Errors are relative to the largest eigenvalue."""
    if eigensolver(stack.shape[1]) == LAPACK:
        values, columns = np.linalg.eigh(stack)
        # One layout on every route, since BLAS rounds a transposed product differently.
        return values, np.ascontiguousarray(columns.mT)
    values, vectors = np.empty(stack.shape[:2]), np.empty(stack.shape)
    decompose_stack(stack, values, vectors)
    return values, vectors


def jacobi_spectrum(stack: Floats) -> tuple[Floats, Floats]:
    """(values, V) by Jacobi's method, which keeps the small eigenvalues of badly scaled definite matrices."""
    values, vectors = np.empty(stack.shape[:2]), np.empty(stack.shape)
    if eigensolver(stack.shape[1]) == QL:
        converged = stacks.diagonalise_stack(stack, values, vectors)
    else:
        converged = all(map(_sweep_until_diagonal, stack, values, vectors))
    if not converged:
        raise np.linalg.LinAlgError(f"Jacobi's method did not converge in {MAX_SWEEPS} sweeps")
    return values, vectors


def gram_spectrum(factors: Floats) -> tuple[Floats, Floats]:
    """(values, V) of each GᵀG, with even the smallest eigenvalue accurate relative to itself."""
    values, vectors = spectrum(compose(factors, np.ones(factors.shape[:2])))
    if (solver := _next_solver(values)) in (QL, LAPACK):
        return values, vectors
    if solver == JACOBI_SVD:
        refine_stack(np.ascontiguousarray(factors), values, vectors)
        return require_in_range(values), vectors
    for k, solver in enumerate(map(_next_solver, values)):
        if solver != LAPACK:
            *_, singular_values, vectors[k] = (np.linalg.svd if solver == LAPACK_SVD else _dgejsv)(factors[k])
            values[k] = singular_values**2
    return require_in_range(values), vectors


def relative_spectrum(a: Definite, b: Definite) -> tuple[Definite, Floats, Floats]:
    """Factors A = RᵀR, and (values, V) of R⁻ᵀ B R⁻¹. With F = V R, A = FᵀF and B = Fᵀ diag(values) F."""
    values, vectors = gram_spectrum(b.factor @ a.inverse_factor)
    if values.min() * EXTREME_SPREAD > values.max():
        return a, values, vectors
    if (extreme := values.min(axis=1) * EXTREME_SPREAD <= values.max(axis=1)).any():
        # A and B may be in wildly different units. The product of their factors is then accurate only if
        # elimination takes the rows in falling order of b_ii / a_ii.
        order = np.argsort(a.matrices.diagonal(0, 1, 2) / b.matrices.diagonal(0, 1, 2))
        a, b = _refactor(a, extreme, order[extreme]), _refactor(b, extreme, order[extreme])
        values[extreme], vectors[extreme] = gram_spectrum(b.factor[extreme] @ a.inverse_factor[extreme])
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
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError("the result overflows: it is beyond the range of float64")
    return array


def _next_solver(values: Floats) -> int:
    """That which these eigenvalues call for: those of one matrix, or of the worst that a stack may hold."""
    least = float(values.min())
    return eigensolver(values.shape[-1], spread=float(values.max()) / least if least > 0 else math.inf)


def _refactor(parts: Definite, chosen: NDArray[np.bool_], order: Ints) -> Definite:
    """The same matrices. The chosen get factors that are triangular once their columns are in this order."""
    permutation = np.eye(order.shape[1])[order]
    permuted = require_definite(permutation @ parts.matrices[chosen] @ permutation.mT, "the point")
    factor, inverse = parts.factor.copy(), parts.inverse_factor.copy()
    factor[chosen], inverse[chosen] = permuted.factor @ permutation, permutation.mT @ permuted.inverse_factor
    return parts._replace(factor=factor, inverse_factor=inverse)


def _sweep_until_diagonal(matrix: Floats, values: Floats, vectors: Floats) -> bool:
    """Returns to Python after each sweep, so that Ctrl-C is seen."""
    work = matrix.copy()
    vectors[:] = np.eye(len(work))
    converged = any(not sweep(work, vectors) for _ in range(MAX_SWEEPS))
    values[:] = work.diagonal()
    return converged


def _dgejsv(factor: Floats) -> tuple[Floats, Floats]:
    """The singular values and V, by the variant that allows for graded rows as well as graded columns."""
    from scipy.linalg.lapack import dgejsv

    scaled, _, columns, work, _, info = dgejsv(factor, joba=2, jobu=3, jobv=0, jobr=0, jobt=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("the eigenvalues span too many orders of magnitude to be found")
    return scaled * (work[0] / work[1]), columns.T
