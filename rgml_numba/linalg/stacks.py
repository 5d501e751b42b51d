"""Work on stacks of small symmetric matrices, in NumPy's (count, p, p) layout."""

import math

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutMatrix, OutStack, OutVector, Stack, inner, kernel
from rgml_numba._compiler.simd import (
    LANES,
    Lanes,
    Pointer,
    at,
    keep_alive,
    lane_count,
    load,
    splat,
    splat8,
    store,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.dense import (
    CACHE_LINE,
    aligned,
    cholesky,
    dot,
    fill,
    invert_upper,
    padded,
    product,
    scale,
)
from rgml_numba.linalg.jacobi import diagonalise


@inner
def copy_square(source: Pointer, source_stride: int, target: Pointer, target_stride: int, p: int) -> None:
    """Copy a p×p matrix between layouts whose rows are this far apart."""
    for i in range(p):
        row, copy = at(source, i * source_stride), at(target, i * target_stride)
        for j in range(p if p < LANES else 0):
            copy[j] = row[j]
        for j in range(0, p if p >= LANES else 0, LANES):
            # The last vector overlaps the one before it rather than pass the end of the row.
            store(copy, min(j, p - LANES), load(row, min(j, p - LANES)))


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
        for i in range(p):
            scale(values[k, i], at(basis, i * size), at(scaled, i * size), size)
        product(basis, True, scaled, result, size, p, size)
        for i in range(p):
            for j in range(i + 1):
                out[k, i, j] = out[k, j, i] = result[i * size + j]
                finite &= math.isfinite(result[i * size + j])
    keep_alive(memory)
    return finite


@inner
def _diagonalise_group(
    stack: Pointer, count: int, p: int, values: Pointer, vectors: Pointer, work: Pointer, like: Lanes
) -> bool:
    """Diagonalise up to as many matrices as `like` has lanes."""
    width = lane_count(like)
    rotations = at(work, p * p * width)
    fill(work, 2 * p * p * width, 0.0)
    for lane in range(count):
        for entry in range(p * p):
            work[entry * width + lane] = stack[lane * p * p + entry]
        for i in range(p):
            rotations[i * (p + 1) * width + lane] = 1.0
    converged = diagonalise(work, rotations, p, DOUBLE, like)
    for lane in range(count):
        for entry in range(p * p):
            vectors[lane * p * p + entry] = rotations[entry * width + lane]
        for i in range(p):
            values[lane * p + i] = work[i * (p + 1) * width + lane]
    return converged


@kernel
def diagonalise_stack(stack: Stack, values: OutMatrix, vectors: OutStack) -> bool:
    """S = Vᵀ diag(values) V for each S, up to 8 at a time and in no order. False if Jacobi failed."""
    count, p = values.shape
    memory = np.empty(2 * p * p * 8 + CACHE_LINE)
    converged = True
    for k in range(0, count, 8):
        left = min(8, count - k)
        group = at(stack, k * p * p), left, p, at(values, k * p), at(vectors, k * p * p), aligned(memory)
        if left > LANES:
            converged &= _diagonalise_group(*group, splat8(0.0))
        else:
            converged &= _diagonalise_group(*group, splat(0.0))
    keep_alive(memory)
    return converged
