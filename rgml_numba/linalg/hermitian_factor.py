"""`stacks.factorise` for complex matrices, two rows at a time.

Rows hold complex128 as NumPy does. The real and imaginary parts of two columns then make the four rows of a
real product in registers. Elimination takes [A, I] to [R, R⁻ᴴ]. Offsets and strides count float64 values.
"""

import math

import numpy as np

from rgml_numba._compiler.complex_kernels import OutSquares, Squares, real_or_complex
from rgml_numba._compiler.complex_lanes import parts_at, times_i
from rgml_numba._compiler.kernels import OutVector, inner
from rgml_numba._compiler.simd import (
    LANES,
    WIDE,
    Pointer,
    at,
    fma,
    keep_alive,
    lane_sum,
    larger,
    load,
    splat,
    store,
)
from rgml_numba.linalg.dense import CACHE_LINE, aligned, fill, log_determinant, padded, product_rows
from rgml_numba.linalg.stacks import copy_rows
from rgml_numba.linalg.triangular import condition_bound, row_stride


@inner
def _subtract_above(
    r: Pointer, x: Pointer, i: int, depth: int, width: int, stride: int, known: Pointer
) -> None:
    """Take Σ conj(r_ki)·x_k over `depth` rows from the row after them, and the same for i + 1 from the next."""
    product_rows(at(r, 2 * i), 1, stride, depth, x, known, stride, width)
    for row in range(2):
        out, sums = at(x, (depth + row) * stride), at(known, 2 * row * stride)
        for j in range(0, width, LANES):
            store(out, j, load(out, j) - load(sums, j) + times_i(load(sums, stride + j)))


@inner
def _substitute(rows: Pointer, width: int, stride: int, triangle: tuple[float, ...]) -> None:
    """Solve two rows by the adjoint of a triangle whose diagonal is inverted."""
    u0, re, im, u1 = triangle
    for j in range(0, width, LANES):
        x = load(rows, j) * u0
        store(rows, j, x)
        store(rows, stride + j, fma(im, times_i(x), fma(-re, x, load(rows, stride + j))) * u1)


@inner
def _factor(a: Pointer, p: int, stride: int, known: Pointer) -> None:
    """Replace the upper triangle of a by R with RᴴR = a. It holds NaN if a is not definite."""
    for i in range(0, p, 2):
        start, corner = 2 * i & -CACHE_LINE, at(a, i * (stride + 2))
        _subtract_above(a, at(a, start), i, i, padded(2 * p) - start, stride, known)
        u0 = 1.0 / math.sqrt(corner[0])
        re, im = corner[2] * u0, corner[3] * u0
        u1 = 1.0 / math.sqrt(fma(-re, re, fma(-im, im, corner[stride + 2])) + (i + 1 >= p))
        _substitute(corner, padded(2 * p) - 2 * i, stride, (u0, re, im, u1))
        corner[1] = corner[stride] = corner[stride + 1] = corner[stride + 3] = 0.0
        for row in range(i, i + 2):
            fill(at(a, row * stride), 2 * i, 0.0)


@inner
def _invert_adjoint(r: Pointer, out: Pointer, p: int, stride: int, known: Pointer) -> None:
    """out = R⁻ᴴ."""
    for i in range(0, p, 2):
        rows, corner, width = at(out, i * stride), at(r, i * (stride + 2)), 2 * i + LANES
        fill(rows, 2 * stride, 0.0)
        rows[2 * i] = rows[stride + 2 * i + 2] = 1.0
        for j in range(0, 2 * i, WIDE):
            top = j // 2 * stride
            _subtract_above(at(r, top), at(out, top + j), i, i - j // 2, min(WIDE, width - j), stride, known)
        triangle = 1.0 / corner[0], corner[2], corner[3], 1.0 / (corner[stride + 2] + (i + 1 >= p))
        _substitute(rows, width, stride, triangle)


@inner
def _load(matrix: Pointer, p: int, out: Pointer, stride: int, roots: Pointer, units: Pointer) -> float:
    """The upper triangle of ½(S + Sᴴ), and each √s_ii. Returns the largest |s_ij − s̄_ji|² / (s_ii·s_jj)."""
    worst = 0.0
    for j in range(p):
        # A NaN in the imaginary part must not be dropped with it.
        roots[j] = math.sqrt(fma(0.0, matrix[2 * j * (p + 1) + 1], matrix[2 * j * (p + 1)]))
        units[j] = 1.0 / roots[j]
        for i in range(j + 1):
            upper, lower = at(matrix, 2 * (i * p + j)), at(matrix, 2 * (j * p + i))
            re, im = lower[0] - upper[0], -lower[1] - upper[1]
            out[i * stride + 2 * j] = fma(0.5, re, upper[0])
            out[i * stride + 2 * j + 1] = fma(0.5, im, upper[1])
            re, im = re * units[i] * units[j], im * units[i] * units[j]
            worst = larger(fma(re, re, im * im), worst)
    return worst


@inner
def _condition(inverse: Pointer, roots: Pointer, p: int, stride: int, scales: Pointer) -> float:
    """Σ a_jj·(A⁻¹)_jj from R⁻ᴴ, or infinity."""
    total = splat(0.0)
    for j in range(padded(2 * p)):
        scales[j] = roots[min(j // 2, p - 1)]
    for i in range(p):
        row = splat(0.0)
        for j in range(0, 2 * i + 2, LANES):
            scaled = load(scales, j) * load(inverse, i * stride + j)
            row = fma(scaled, scaled, row)
        total += row
    condition: float = lane_sum(total)
    return condition if condition < math.inf else math.inf


@inner
def mirror(source: Pointer, source_stride: int, out: Pointer, stride: int, p: int, upper_only: bool) -> None:
    """out = sourceᴴ, or only the lower triangle that the upper one gives."""
    for i in range(p):
        for j in range(i if upper_only else p):
            out[i * stride + 2 * j] = source[j * source_stride + 2 * i]
            out[i * stride + 2 * j + 1] = -source[j * source_stride + 2 * i + 1]


@real_or_complex
def factorise_hermitian(
    stack: Squares,
    enough: float,
    hermitian: OutSquares,
    factors: OutSquares,
    inverses: OutSquares,
    log_determinants: OutVector,
    conditions: OutVector,
) -> tuple[float, float]:
    """As `stacks.factorise`, for a complex stack."""
    p = stack.shape[1]
    rows, stride = p + p % 2, row_stride(2 * p)
    memory = np.empty((2 * rows + LANES + 1) * stride + CACHE_LINE)
    factor = aligned(memory)
    inverse, roots = at(factor, rows * stride), at(factor, 2 * rows * stride)
    worst, asymmetry, known = 0.0, 0.0, at(roots, stride)
    for k in range(len(stack)):
        first = k * p * p
        # Only a failure spoils the padding.
        if k == 0 or conditions[k - 1] == math.inf:
            fill(factor, rows * stride, 0.0)
        asymmetry = larger(_load(parts_at(stack, first), p, factor, stride, roots, known), asymmetry)
        if len(hermitian):
            copy_rows(factor, stride, parts_at(hermitian, first), 2 * p, p, 2)
            mirror(factor, stride, parts_at(hermitian, first), 2 * p, p, True)
        _factor(factor, p, stride, known)
        conditions[k] = condition_bound(factor, stride + 2, roots, p)
        if not conditions[k] < enough:
            _invert_adjoint(factor, inverse, p, stride, known)
            conditions[k] = _condition(inverse, roots, p, stride, known)
        copy_rows(factor, stride, parts_at(factors, first), 2 * p, p if len(factors) else 0, 2)
        mirror(inverse, stride, parts_at(inverses, first), 2 * p, p if len(inverses) else 0, False)
        if len(log_determinants):
            log_determinants[k] = log_determinant(factor, stride + 2, p)
        worst = larger(conditions[k], worst)
    keep_alive(memory)
    return worst, math.sqrt(asymmetry)
