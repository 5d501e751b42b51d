"""Work on stacks of small symmetric matrices, in NumPy's (count, p, p) layout."""

import math

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutMatrix, OutStack, OutVector, Stack, inner, kernel
from rgml_numba._compiler.simd import LANES, Lanes, Pointer, at, keep_alive, lane_count, splat, splat8
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg import dense
from rgml_numba.linalg.dense import CACHE_LINE, aligned, cholesky, dot, fill, invert_upper, padded, scale
from rgml_numba.linalg.jacobi import diagonalise
from rgml_numba.linalg.lanes import WIDTH, copy_strided, set_identity


@inner
def copy_square(source: Pointer, source_stride: int, target: Pointer, target_stride: int, p: int) -> None:
    """Copy a p×p matrix between layouts whose rows are this far apart."""
    for i in range(p):
        copy_strided(at(source, i * source_stride), 1, at(target, i * target_stride), 1, p)


@kernel
def symmetrise(stack: Stack, out: OutStack) -> float:
    """out = ½(S + Sᵀ). Returns the largest (s_ij − s_ji)² / |s_ii·s_jj|, which may be infinite."""
    worst = 0.0
    for k in range(len(stack)):
        for i in range(stack.shape[1]):
            for j in range(i + 1):
                gap = stack[k, j, i] - stack[k, i, j]
                out[k, i, j] = out[k, j, i] = stack[k, i, j] + 0.5 * gap
                if gap != 0.0:
                    worst = max(worst, abs(gap / stack[k, i, i] * (gap / stack[k, j, j])))
    return worst


@kernel
def factorise(
    stack: Stack, factors: OutStack, inverses: OutStack, log_determinants: OutVector, conditions: OutVector
) -> float:
    """For each A: the upper triangular R with RᵀR = A, R⁻¹, log|A| and Σ a_ii·(A⁻¹)_ii.

    Returns the largest of those sums, which is infinite for a matrix that has no factor.
    """
    p = stack.shape[1]
    size = padded(p)
    memory = np.empty(2 * size * size + CACHE_LINE)
    factor = aligned(memory)
    inverse = at(factor, size * size)
    worst = 0.0
    for k in range(len(stack)):
        fill(factor, size * size, 0.0)
        copy_square(at(stack, k * p * p), p, factor, size, p)
        log_determinants[k] = cholesky(factor, p)
        invert_upper(factor, inverse, p)
        copy_square(factor, size, at(factors, k * p * p), p, p)
        copy_square(inverse, size, at(inverses, k * p * p), p, p)
        condition = 0.0
        for i in range(p):
            row, diagonal = at(inverse, i * size), stack[k, i, i]
            if diagonal < 1e-200:
                # The squares of so small a matrix's inverse may overflow.
                scale(math.sqrt(diagonal), row, row, size)
                diagonal = 1.0
            condition += diagonal * dot(row, row, size)
        conditions[k] = math.inf if math.isnan(condition + log_determinants[k]) else condition
        worst = max(worst, conditions[k])
    keep_alive(memory)
    return worst


@kernel
def compose_stack(bases: Stack, values: Matrix, out: OutStack) -> bool:
    """out = Bᵀ diag(values) B, exactly symmetric. False if it is not finite."""
    count, p = values.shape
    size = padded(p)
    memory = np.zeros(3 * size * size + CACHE_LINE)
    basis = aligned(memory)
    scaled, result = at(basis, size * size), at(basis, 2 * size * size)
    finite = True
    for k in range(count):
        copy_square(at(bases, k * p * p), p, basis, size, p)
        dense.scale_rows(at(values, k * p), basis, scaled, p, size)
        dense.product(basis, True, scaled, result, size, p, size)
        for i in range(p):
            for j in range(i + 1):
                out[k, i, j] = out[k, j, i] = result[i * size + j]
                finite &= math.isfinite(result[i * size + j])
    keep_alive(memory)
    return finite


@inner
def _diagonalise_group(stack: Stack, values: OutMatrix, vectors: OutStack, work: Pointer, zero: Lanes) -> bool:
    """Diagonalise the first matrices, one in each lane of `zero`. Lanes past the end repeat the last."""
    (count, p), width = values.shape, lane_count(zero)
    rotations = at(work, p * p * width)
    for lane in range(width):
        copy_strided(at(stack, min(lane, count - 1) * p * p), 1, at(work, lane), width, p * p)
    set_identity(rotations, p, zero)
    converged = diagonalise(work, rotations, p, DOUBLE, zero)
    for lane in range(min(width, count)):
        copy_strided(at(rotations, lane), width, at(vectors, lane * p * p), 1, p * p)
        copy_strided(at(work, lane), (p + 1) * width, at(values, lane * p), 1, p)
    return converged


@kernel
def diagonalise_stack(stack: Stack, values: OutMatrix, vectors: OutStack) -> bool:
    """S = Vᵀ diag(values) V for each S, in no order. False if Jacobi failed."""
    memory, converged = np.empty(2 * stack.shape[1] ** 2 * WIDTH + CACHE_LINE), True
    for k in range(0, len(stack), WIDTH):
        rest = stack[k:], values[k:], vectors[k:], aligned(memory)
        if len(stack) - k > LANES:
            converged &= _diagonalise_group(*rest, splat8(0.0))
        else:
            converged &= _diagonalise_group(*rest, splat(0.0))
    keep_alive(memory)
    return converged
