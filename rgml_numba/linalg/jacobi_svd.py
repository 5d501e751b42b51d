"""One-sided Jacobi: the eigenvalues of GᴴG, each accurate relative to itself.

Forming GᴴG rounds away whatever lies 16 digits below its largest entries. Rotating G does not: V is turned
until the rows of V·Gᴴ are orthogonal, and their squared lengths are then the eigenvalues.
"""

import math

import numpy as np

from rgml_numba._compiler.complex_kernels import OutSquares, Squares, real_or_complex
from rgml_numba._compiler.complex_lanes import conj, fma, larger_part, part_count, parts_at, times_i, zero_for
from rgml_numba._compiler.kernels import OutMatrix, compact, inlined
from rgml_numba._compiler.simd import (
    LANES,
    Lanes,
    Pointer,
    at,
    keep_alive,
    lane_sum,
    larger,
    load,
    splat,
    store,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.dense import dot, fill, padded
from rgml_numba.linalg.eigensolvers import EXTREME_SPREAD, JACOBI_SVD, compiled_eigensolver
from rgml_numba.linalg.jacobi import MAX_SWEEPS
from rgml_numba.linalg.lanes import get, put, rotate


@inlined
def _align(x: Pointer, y: Pointer, size: int, re: float, threshold: float) -> float:
    """Give y the phase that makes Σ x·conj(y) real, so that the rows turn as real ones do. Returns that sum."""
    total = splat(0.0)
    for k in range(0, size, LANES):
        total = fma(load(x, k), times_i(load(y, k)), total)
    im = lane_sum(total)
    if not abs(im) > threshold:
        return re
    largest = larger(abs(re), abs(im))
    re, im = re / largest, im / largest
    length = math.sqrt(fma(re, re, im * im))
    for k in range(0, 2 * size, LANES):
        store(y, k, fma(im / length, times_i(load(y, k)), re / length * load(y, k)))
    return float(largest * length)


@compact
def _sweep(rows: Pointer, p: int, zero: Lanes) -> bool:
    """Visit every pair of the rows [V·Gᴴ, V], whose halves are padded, and say whether any was rotated."""
    size, rotated = padded(p * part_count(zero)), False
    for i in range(p):
        x = at(rows, 2 * i * size)
        for j in range(i + 1, p):
            y = at(rows, 2 * j * size)
            top, bottom, off = dot(x, x, size), dot(y, y, size), dot(x, y, size)
            threshold = size * DOUBLE * math.sqrt(top) * math.sqrt(bottom) + 1e-320
            if part_count(zero) == 2:
                off = _align(x, y, size, off, threshold)
            if abs(off) > threshold:
                half_gap, rotated = 0.5 * (bottom - top), True
                tangent = off / (half_gap + math.copysign(math.hypot(half_gap, off), half_gap))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                for k in range(0, 2 * size, LANES):
                    rotate(at(x, k), at(y, k), splat(cosine), splat(tangent * cosine))
    return rotated


@compact
def spread_of(values: Pointer, p: int) -> float:
    """The largest value over the smallest, or infinity unless all are positive."""
    smallest, largest = math.inf, 0.0
    for i in range(p):
        if not 0.0 < values[i] < math.inf:
            return math.inf
        smallest, largest = min(smallest, values[i]), max(largest, values[i])
    return largest / smallest


@inlined
def refining_space(p: int) -> int:
    """The scratch that `refine` needs, for each part of a number."""
    return 2 * p * padded(p)


@compact
def refine(
    g: Pointer, p: int, stride: int, values: Pointer, vectors: Pointer, scratch: Pointer, zero: Lanes
) -> None:
    """Improve (values, V) of GᴴG if they spread too far to be trusted. Rows are `stride` apart.

    Values that are not all positive ask for a start from nothing. They are NaN if this fails.
    """
    spread, size = spread_of(values, p), padded(p * part_count(zero))
    if compiled_eigensolver(p, True, spread, True, 1.0) != JACOBI_SVD:
        return
    fill(scratch, 2 * p * size, 0.0)
    for i in range(p):
        row = at(scratch, 2 * i * size)
        for k in range(p):
            v = get(vectors, i * stride + k, zero) if spread < EXTREME_SPREAD else zero + 1.0 * (i == k)
            put(at(row, size), k, v)
            for j in range(p if larger_part(v) else 0):
                put(row, j, fma(v, conj(get(g, j * stride + k, zero)), get(row, j, zero)))
    sweeps = 0
    while sweeps < MAX_SWEEPS and _sweep(scratch, p, zero):
        sweeps += 1
    for i in range(p):
        row = at(scratch, 2 * i * size)
        values[i] = dot(row, row, size) if sweeps < MAX_SWEEPS else math.nan
        for k in range(p):
            put(vectors, i * stride + k, get(at(row, size), k, zero))


@real_or_complex
def refine_stack(factors: Squares, values: OutMatrix, vectors: OutSquares) -> None:
    """`refine` each G."""
    (count, p), zero = values.shape, zero_for(factors, 0.0)
    scratch = np.empty(part_count(zero) * refining_space(p))
    for k in range(count):
        g, out = parts_at(factors, k * p * p), parts_at(vectors, k * p * p)
        refine(g, p, p, at(values, k * p), out, at(scratch, 0), zero)
    keep_alive(scratch)
