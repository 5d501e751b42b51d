"""Eigendecompositions of stacked matrices, S = Vᴴ diag(values) V: eigenvectors are rows, in no order."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg import stacks
from rgml_numba.linalg.definite import LARGEST_COMPILED, Definite, congruence, require_definite, symmetric_part
from rgml_numba.linalg.eigensolvers import (
    COMPLEX_LANES_UP_TO,
    EXTREME_SPREAD,
    JACOBI_SVD,
    LANES_UP_TO,
    LAPACK,
    LAPACK_JACOBI_SVD,
    LAPACK_SVD,
    QL,
    SECOND_PASS,
    SINGLE_LANES_UP_TO,
    eigensolver,
)
from rgml_numba.linalg.hermitian import adjoint, is_complex
from rgml_numba.linalg.hermitian_ql import decompose_hermitian
from rgml_numba.linalg.jacobi import MAX_SWEEPS, WORKING_EXPONENT, sweep
from rgml_numba.linalg.jacobi_svd import refine_stack
from rgml_numba.linalg.tridiagonal import decompose_stack
from rgml_numba.linalg.wide_ql import decompose_wide

_Numbers = TypeVar("_Numbers", bound=Floats | np.floating[Any])
_SECOND_ORDER, _SMALL_ANGLE, _FAINT = 64 * DOUBLE, 1e-9, 0.01
_MOST_ROUNDS, _STEEP = 16, 1e100
"""Those of `_checked_spectrum` before Jacobi's method takes over, and the spread of D² that takes many."""
_EVEN = 16.0
"""The spread of D² up to which QL is about as accurate on D·A·D as Jacobi's method is."""


def spectrum(stack: Floats, lanes_up_to: int = LANES_UP_TO) -> tuple[Floats, Floats]:
    """(values, V) by the fastest solver for this p. Errors are relative to the largest eigenvalue."""
    if eigensolver(p := stack.shape[1]) == LAPACK:
        values, columns = np.linalg.eigh(stack)
        # One layout on every route, since BLAS rounds a transposed product differently.
        return values, np.ascontiguousarray(adjoint(columns))
    values, vectors = np.empty(stack.shape[:2]), np.empty(stack.shape, stack.dtype)
    if is_complex(stack):
        solver = decompose_stack if p <= min(lanes_up_to, COMPLEX_LANES_UP_TO) else decompose_hermitian
    else:
        solver = decompose_stack if p <= lanes_up_to else decompose_wide
    solver(stack, values, vectors)
    return values, vectors


def graded_spectrum(stack: Floats) -> tuple[Floats, Floats]:
    """(values, V) with the accuracy of Jacobi's method, which keeps the small eigenvalues of D·A·D."""
    squares = np.empty(stack.shape[:2])
    if not stacks.measure_grading(stack, squares, _EVEN):
        return spectrum(stack, SINGLE_LANES_UP_TO)
    if len(stack) == 1 or (graded := squares.max(axis=1) / _EVEN > squares.min(axis=1)).all():
        return jacobi_spectrum(stack)
    values, vectors = squares, np.empty(stack.shape, stack.dtype)
    values[graded], vectors[graded] = jacobi_spectrum(stack[graded])
    values[~graded], vectors[~graded] = spectrum(stack[~graded], SINGLE_LANES_UP_TO)
    return values, vectors


def jacobi_spectrum(stack: Floats, basis: Floats | None = None) -> tuple[Floats, Floats]:
    """(values, V) by Jacobi's method, which starts from the columns of a unitary `basis` if there is one.

    A wide matrix gets the fastest solver first. Whatever V that finds, entry (i, j) of V·S·Vᴴ is computed to
    ε·‖D·v_i‖·‖D·v_j‖, which is all that rounding A leaves of it. If it is diagonal within that, V is right.
    """
    if basis is None and eigensolver(stack.shape[1]) == QL:
        values, vectors = np.empty(stack.shape[:2]), np.empty(stack.shape, stack.dtype)
        _require_converged(stacks.diagonalise_stack(stack, values, vectors))
        return values, vectors
    with np.errstate(all="ignore"):
        parts = stack.view(np.float64)
        shift = WORKING_EXPONENT - np.frexp(np.abs(parts).max(axis=(1, 2)))[1][:, None]
        stack = np.ldexp(parts, shift[:, :, None]).view(stack.dtype)
        if basis is None:
            values, vectors = map(np.array, zip(*map(_checked_spectrum, stack), strict=True))
        else:
            values, vectors = jacobi_spectrum(congruence(basis, stack))
            vectors = vectors @ adjoint(basis)
        return np.ldexp(values, -shift), np.ascontiguousarray(vectors)


def gram_spectrum(factors: Floats, grams: Floats | None = None) -> tuple[Floats, Floats]:
    """(values, V) of each GᴴG, with even the smallest eigenvalue accurate relative to itself.

    `grams` are the matrices that the G are Cholesky factors of, if they are.
    """
    values, vectors = spectrum(gram(factors) if grams is None else grams)
    if _next_solver(values) == (first := eigensolver(factors.shape[1])):
        return values, vectors
    if first == QL:
        refine_stack(np.ascontiguousarray(factors), values, vectors)
        return require_in_range(values), vectors
    for k, solver in enumerate(map(_next_solver, values)):
        if solver == SECOND_PASS:
            values[k], vectors[k] = _second_pass(factors[k], vectors[k])
        elif solver in (JACOBI_SVD, LAPACK_JACOBI_SVD) and grams is not None and not _is_steep(grams[k]):
            # Such a G is graded by columns only, so G·v is accurate once v is, entry by entry.
            values[k], vectors[k] = _second_pass(factors[k], jacobi_spectrum(grams[k, None])[1][0])
        # SciPy has LAPACK's Jacobi SVD for real matrices only.
        elif solver == JACOBI_SVD or (solver == LAPACK_JACOBI_SVD and is_complex(factors)):
            refine_stack(np.ascontiguousarray(factors[k, None]), values[k, None], vectors[k, None])
        elif solver != first:
            *_, singular_values, vectors[k] = (np.linalg.svd if solver == LAPACK_SVD else _dgejsv)(factors[k])
            values[k] = singular_values**2
    return require_in_range(values), vectors


def relative_values(a: Definite, b: Definite) -> Floats:
    """The values of `relative_spectrum`, for which wide matrices need no vectors."""
    if (first := eigensolver(a.factor.shape[1])) == QL:
        return relative_spectrum(a, b)[1]
    values = _gram_values(b.factor @ a.inverse_factor)
    for k, solver in enumerate(map(_next_solver, values)):
        if solver in (SECOND_PASS, LAPACK_SVD):
            # The small eigenvalues are the large ones of the inverse.
            (inverses,) = _gram_values(a.factor[k, None] @ b.inverse_factor[k])[:, ::-1]
            np.divide(1.0, inverses, out=values[k], where=values[k] / values[k, -1] < inverses / inverses[0])
        elif solver != first:
            values[k] = relative_spectrum(a.one(k), b.one(k))[1][0]
    return values


def relative_spectrum(a: Definite, b: Definite) -> tuple[Definite, Floats, Floats]:
    """Factors A = RᴴR, and (values, V) of R⁻ᴴ B R⁻¹. With F = V R, A = FᴴF and B = Fᴴ diag(values) F."""
    values, vectors = gram_spectrum(b.factor @ a.inverse_factor)
    if values.min() * EXTREME_SPREAD > values.max():
        return a, values, vectors
    if (extreme := values.min(axis=1) * EXTREME_SPREAD <= values.max(axis=1)).any():
        # A and B may be in wildly different units. The product of their factors is then accurate only if
        # elimination takes the rows in falling order of b_ii / a_ii.
        order = np.argsort(a.matrices.diagonal(0, 1, 2).real / b.matrices.diagonal(0, 1, 2).real)
        a, b = _refactor(a, extreme, order[extreme]), _refactor(b, extreme, order[extreme])
        values[extreme], vectors[extreme] = gram_spectrum(b.factor[extreme] @ a.inverse_factor[extreme])
    return a, values, vectors


def compose(basis: Floats, values: Floats) -> Floats:
    """Bᴴ diag(values) B, exactly symmetric and finite."""
    if basis.shape[1] > LARGEST_COMPILED:
        return require_in_range(symmetric_part(adjoint(basis) @ (values[:, :, None] * basis)))
    result = np.empty(basis.shape, basis.dtype)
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


def _is_steep(matrix: Floats) -> bool:
    return bool((diagonal := matrix.diagonal().real).max() / _STEEP > diagonal.min())


def _refactor(parts: Definite, chosen: NDArray[np.bool_], order: Ints) -> Definite:
    """The same matrices. The chosen get factors that are triangular once their columns are in this order."""
    permutation = np.eye(order.shape[1])[order]
    permuted = require_definite(permutation @ parts.matrices[chosen] @ permutation.mT, "the point")
    factor, inverse = parts.factor.copy(), parts.inverse_factor.copy()
    factor[chosen], inverse[chosen] = permuted.factor @ permutation, permutation.mT @ permuted.inverse_factor
    return parts._replace(factor=factor, inverse_factor=inverse)


def gram(factors: Floats) -> Floats:
    """GᴴG, exactly symmetric and finite."""
    return compose(factors, np.ones(factors.shape[:2]))


def _gram_values(factors: Floats) -> Floats:
    """The eigenvalues of each wide GᴴG, in rising order."""
    grams, values = gram(factors), np.empty(factors.shape[:2])
    if eigensolver(factors.shape[1]) == LAPACK:
        values[:] = np.linalg.eigvalsh(grams)
    else:
        (decompose_hermitian if is_complex(grams) else decompose_wide)(grams, values, grams[:0])
    return np.sort(values)


def _ordered_vectors(matrix: Floats, squares: Floats) -> Floats:
    """V by the fastest solver for a wide matrix, in an order in which QL meets the large entries first."""
    order = squares.argsort(kind="stable")
    vectors: Floats = spectrum(matrix.take(order, 0).take(order, 1)[None], 0)[1][0].take(order.argsort(), 1)
    return vectors


@np.errstate(all="ignore")
def _checked_spectrum(matrix: Floats) -> tuple[Floats, Floats]:
    """QL mixes the vectors of eigenvalues far below the largest. Each round solves those on their own scale."""
    stacks.measure_grading(matrix[None], (squares := np.empty(len(matrix)))[None], _EVEN)
    vectors = _ordered_vectors(matrix, squares)
    for _ in range(_MOST_ROUNDS):
        turned = vectors @ matrix @ adjoint(vectors)
        values, lengths = turned.diagonal().real, np.sqrt(np.square(abs(vectors)) @ squares)
        vectors, mixed = _corrected(turned, vectors, lengths)
        if mixed is None:
            # That check cannot see a vector's entries in channels far below its eigenvalue, but v·S = λ·v can.
            faint = np.sqrt(squares) < (_FAINT * abs(values) / lengths)[:, None]
            if faint.any():
                again = vectors @ matrix / values[:, None]
                np.copyto(vectors, again, where=faint & (abs(again - vectors) < len(matrix) * DOUBLE))
            return values, vectors
        if len(rows := vectors[mixed]):
            block = rows @ matrix @ adjoint(rows)
            vectors[mixed] = _ordered_vectors(block, abs(block.diagonal())) @ rows
    return _sweep_to_the_end(matrix)


def _second_pass(factor: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """The columns of G·Vᴴ are nearly orthogonal, so their Gram matrix loses nothing of the short ones."""
    (turned,) = gram(factor[None] @ adjoint(vectors))
    corrected, mixed = _corrected(turned, vectors, np.sqrt(values := turned.diagonal().real))
    if mixed is None:
        return values, corrected
    (values,), (turn,) = jacobi_spectrum(turned[None])
    return values, turn @ vectors


@np.errstate(all="ignore")
def _corrected(turned: Floats, vectors: Floats, lengths: Floats) -> tuple[Floats, NDArray[np.bool_] | None]:
    """V after a turn of first order, and its rows that need a larger one.

    None stands for those if V is final: V·S·Vᴴ was diagonal but for that turn, and rounding on these scales.
    """
    values, mixed = turned.diagonal().real, None
    settled = np.abs(turned) <= (8 * len(turned) * DOUBLE * lengths)[:, None] * lengths
    np.fill_diagonal(settled, True)
    if settled.all():
        return vectors, None
    # An error near rounding never asks for more, but is turned away too if the angle is small.
    angles = turned / (values[:, None] - values)
    sizes, ratios = abs(angles), np.abs(values[:, None] / values)
    angles = np.triu(np.where(settled & ~(sizes < _SMALL_ANGLE), 0.0, angles))
    sizes[settled] = 0.0
    # An angle counts for more between eigenvalues that are further apart.
    if not np.vdot(np.square(sizes), ratios) < _SECOND_ORDER:
        mixed = ~(np.maximum(sizes, sizes.T).max(axis=1) < _SMALL_ANGLE)
        angles[np.ix_(mixed, mixed)] = 0.0
    return vectors + (angles - adjoint(angles)) @ vectors, mixed


def _sweep_to_the_end(matrix: Floats) -> tuple[Floats, Floats]:
    """Returns to Python after each sweep, so that Ctrl-C is seen."""
    p = len(matrix)
    # With an odd size, a column is spread over all the cache's sets.
    work, vectors = (np.pad(square, (0, 1 - p % 2)) for square in (matrix, np.eye(p, dtype=matrix.dtype)))
    _require_converged(any(not sweep(work, vectors) for _ in range(MAX_SWEEPS)))
    return work.diagonal()[:p].real, vectors[:p, :p]


def _require_converged(converged: bool) -> None:
    if not converged:
        raise np.linalg.LinAlgError(f"Jacobi's method did not converge in {MAX_SWEEPS} sweeps")


def _dgejsv(factor: Floats) -> tuple[Floats, Floats]:
    """The singular values and V, by the variant that allows for graded rows as well as graded columns."""
    from scipy.linalg.lapack import dgejsv

    scaled, _, columns, work, _, info = dgejsv(factor, joba=2, jobu=3, jobv=0, jobr=0, jobt=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("the eigenvalues span too many orders of magnitude to be found")
    return scaled * (work[0] / work[1]), columns.T
