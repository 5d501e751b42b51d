"""Work on stacks of small symmetric or Hermitian matrices, in NumPy's (count, p, p) layout."""

import math

import numpy as np

from rgml_numba._compiler.complex_kernels import OutSquares, Squares, real_or_complex
from rgml_numba._compiler.complex_lanes import (
    conj,
    fma,
    larger_part,
    part_count,
    parts_at,
    plain,
    real,
    zero_for,
)
from rgml_numba._compiler.kernels import Matrix, OutMatrix, OutStack, OutVector, Stack, inlined, inner, kernel
from rgml_numba._compiler.shuffles import transposed
from rgml_numba._compiler.simd import (
    LANES,
    Lanes,
    Pointer,
    at,
    keep_alive,
    lane_count,
    lane_max,
    larger,
    load,
    smaller,
    splat,
    splat8,
    store,
)
from rgml_numba.linalg import dense, triangular
from rgml_numba.linalg.dense import CACHE_LINE, aligned, fill, padded
from rgml_numba.linalg.jacobi import diagonalise_anew
from rgml_numba.linalg.lanes import WIDTH, copy_strided


@inner
def copy_square(source: Pointer, source_stride: int, target: Pointer, target_stride: int, p: int) -> None:
    """Copy a p×p matrix between layouts whose rows are this far apart."""
    for i in range(p):
        row, out = at(source, i * source_stride), at(target, i * target_stride)
        if p < LANES:
            copy_strided(row, 1, out, 1, p)
            continue
        # The last vector may overlap the one before, which is faster than a loop over what remains.
        for j in range(0, p, LANES):
            store(out, min(j, p - LANES), load(row, min(j, p - LANES)))


@inlined
def copy_rows(source: Pointer, source_stride: int, target: Pointer, stride: int, p: int, parts: int) -> None:
    """`copy_square` for entries of this many parts. Strides count float64 values."""
    for part in range(parts):
        copy_square(at(source, part * p), source_stride, at(target, part * p), stride, p)


@real_or_complex
def symmetrise(stack: Squares, out: OutSquares) -> float:
    """out = ½(S + Sᴴ). Returns a bound on |s_ij − s̄_ji| / √|s_ii·s_jj|, which is not finite unless S is."""
    units, worst, poison = np.empty(stack.shape[1]), 0.0, 0.0
    for k in range(len(stack)):
        for i in range(stack.shape[1]):
            units[i] = 1.0 / math.sqrt(abs(real(stack[k, i, i])))
            for j in range(i + 1):
                gap = conj(stack[k, j, i]) - stack[k, i, j]
                out[k, i, j] = value = plain(fma(0.5, gap, stack[k, i, j]))
                out[k, j, i], size = conj(value), abs(gap.real) + abs(gap.imag)
                worst, poison = larger(size * units[i] * units[j], worst), poison + size
    return worst if math.isfinite(poison) else math.nan


@inlined
def _load_block(a: Pointer, stride: int) -> tuple[Lanes, ...]:
    return load(a, 0), load(a, stride), load(a, 2 * stride), load(a, 3 * stride)


@inner
def _symmetrise_square(a: Pointer, size: int, stride: int, roots: Pointer, units: Pointer) -> float:
    """a = ½(a + aᵀ), with the same bits on both sides. Returns the largest |a_ij − a_ji| / (root_i·root_j)."""
    worst = splat(0.0)
    for i in range(0, size, LANES):
        store(units, i, 1.0 / load(roots, i))
        for j in range(0, i + 1, LANES):
            lower, upper = at(a, i * stride + j), at(a, j * stride + i)
            mirrored = transposed(*_load_block(lower, stride))
            for k in range(LANES):
                x, y = load(upper, k * stride), mirrored[k]
                store(upper, k * stride, fma(0.5, abs(x - y), smaller(x, y)))
                worst = larger(abs(x - y) * load(units, i) * units[j + k], worst)
            mirrored = transposed(*_load_block(upper, stride))
            for k in range(LANES):
                store(lower, k * stride, mirrored[k])
    asymmetry: float = lane_max(worst)
    return asymmetry


@kernel
def factorise(
    stack: Stack,
    enough: float,
    symmetric: OutStack,
    factors: OutStack,
    inverses: OutStack,
    log_determinants: OutVector,
    conditions: OutVector,
) -> tuple[float, float]:
    """For each S: A = sym(S), the upper triangular R with RᵀR = A, R⁻¹, log|A| and Σ a_ii·(A⁻¹)_ii.

    Any output but the last may be empty. Returns the largest of those sums, which is infinite for a matrix that
    has no factor, and the largest |s_ij − s_ji| / √(s_ii·s_jj) of the others. See
    `triangular.condition_of` for `enough`, which must be 0 if R⁻¹ is wanted.
    """
    p = stack.shape[1]
    size, stride = padded(p), triangular.row_stride(p)
    memory = np.empty((2 * size + LANES + 1) * stride + CACHE_LINE)
    factor = aligned(memory)
    inverse, roots = at(factor, size * stride), at(factor, 2 * size * stride)
    worst, asymmetry, known = 0.0, 0.0, at(roots, stride)
    fill(roots, size, 1.0)
    for k in range(len(stack)):
        first = k * p * p
        # Only a failure spoils the padding.
        if k == 0 or conditions[k - 1] == math.inf:
            fill(factor, size * stride, 0.0)
        copy_square(at(stack, first), p, factor, stride, p)
        for i in range(p):
            roots[i] = math.sqrt(factor[i * (stride + 1)])
        asymmetry = larger(_symmetrise_square(factor, size, stride, roots, known), asymmetry)
        copy_square(factor, stride, at(symmetric, first), p, p if len(symmetric) else 0)
        triangular.factor(factor, p, stride, known)
        conditions[k] = triangular.condition_of(factor, inverse, roots, p, stride, known, enough)
        copy_square(factor, stride, at(factors, first), p, p if len(factors) else 0)
        copy_square(inverse, stride, at(inverses, first), p, p if len(inverses) else 0)
        if len(log_determinants):
            log_determinants[k] = dense.log_determinant(factor, stride + 1, p)
        worst = larger(conditions[k], worst)
    keep_alive(memory)
    return worst, asymmetry


@real_or_complex
def compose_stack(bases: Squares, values: Matrix, out: OutSquares) -> bool:
    """out = Bᴴ diag(values) B, exactly symmetric. False if it is not finite.

    Complex rows are multiplied as real ones of twice the length, and each 2×2 block then gives an entry.
    """
    (count, p), parts = values.shape, part_count(bases)
    stride = triangular.row_stride(parts * p)
    memory = np.zeros((2 * p + LANES) * stride + CACHE_LINE)
    basis = aligned(memory)
    scaled, rows = at(basis, p * stride), at(basis, 2 * p * stride)
    finite = True
    for k in range(count):
        copy_rows(parts_at(bases, k * p * p), parts * p, basis, stride, p, parts)
        dense.scale_rows(at(values, k * p), basis, scaled, p, stride)
        for first in range(0, parts * p, LANES):
            dense.product_rows(at(basis, first), 1, stride, p, scaled, rows, stride, first + LANES)
            for i in range(first // parts, min((first + LANES) // parts, p)):
                for j in range(i + 1):
                    block = at(rows, (parts * i - first) * stride + parts * j)
                    lower, upper = parts_at(out, (k * p + i) * p + j), parts_at(out, (k * p + j) * p + i)
                    lower[0] = upper[0] = value = block[0] + block[stride + 1] if parts == 2 else block[0]
                    finite &= math.isfinite(value)
                    if parts == 2:
                        upper[1] = value = block[stride] - block[1] if j < i else 0.0
                        lower[1] = 0.0 - value
                        finite &= math.isfinite(value)
    keep_alive(memory)
    return finite


@inner
def _diagonalise_group(
    stack: Squares, values: OutMatrix, vectors: OutSquares, work: Pointer, like: Lanes
) -> bool:
    """Diagonalise the first matrices, one in each lane of `like`. Lanes past the end repeat the last."""
    (count, p), width, zero = values.shape, lane_count(like), zero_for(stack, like)
    parts = part_count(zero)
    rotations = at(work, p * p * width * parts)
    for lane in range(width):
        copy_strided(parts_at(stack, min(lane, count - 1) * p * p), 1, at(work, lane), width, p * p * parts)
    converged = diagonalise_anew(work, p, work, rotations, zero)
    for lane in range(min(width, count)):
        copy_strided(at(rotations, lane), width, parts_at(vectors, lane * p * p), 1, p * p * parts)
        copy_strided(at(work, lane), width, at(values, lane * p), 1, p)
    return converged


@real_or_complex
def diagonalise_stack(stack: Squares, values: OutMatrix, vectors: OutSquares) -> bool:
    """S = Vᴴ diag(values) V for each S, in no order. False if Jacobi failed."""
    memory, converged = np.empty(2 * stack.shape[1] ** 2 * WIDTH * part_count(stack) + CACHE_LINE), True
    for k in range(0, len(stack), WIDTH):
        rest = stack[k:], values[k:], vectors[k:], aligned(memory)
        if len(stack) - k > LANES:
            converged &= _diagonalise_group(*rest, splat8(0.0))
        else:
            converged &= _diagonalise_group(*rest, splat(0.0))
    keep_alive(memory)
    return converged


@real_or_complex
def measure_grading(stack: Squares, squares: OutMatrix, limit: float) -> bool:
    """Write each S as D·A·D, and fill in D², which is the diagonal if S is definite.

    Returns whether any matrix has two that are more than `limit` times apart.
    """
    (count, p), graded = squares.shape, False
    for k in range(count):
        least, greatest = math.inf, 0.0
        for i in range(p):
            square = 0.0
            for j in range(p):
                size = larger_part(stack[k, i, j])
                square = larger(size * (size / larger(size, abs(real(stack[k, j, j])))), square)
            squares[k, i], least, greatest = square, smaller(square, least), larger(square, greatest)
        graded |= greatest / limit > least
    return graded


@real_or_complex
def arrange(vectors: OutSquares, values: OutMatrix) -> bool:
    """Sort the values with their vectors, and conjugate those. False unless all are finite."""
    (count, p), finite = values.shape, True
    for k in range(count):
        for i in range(p):
            least = i
            for j in range(i + 1, p):
                least = j if values[k, j] < values[k, least] else least
            values[k, i], values[k, least] = values[k, least], values[k, i]
            finite &= math.isfinite(values[k, i])
            for j in range(p):
                vectors[k, least, j], vectors[k, i, j] = vectors[k, i, j], conj(vectors[k, least, j])
    return finite
