"""Eigendecomposition by Householder's reduction and the QL iteration, in the layout of `lanes`.

It takes a fraction of Jacobi's work, but its errors are relative to the largest eigenvalue. A lane that has
converged is left as it is, so a matrix's result does not depend on which others share its vector.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import OutMatrix, OutStack, Stack, compact, inlined, inner, kernel
from rgml_numba._compiler.simd import (
    Lanes,
    Pointer,
    at,
    binary_exponent,
    copysign,
    fma,
    keep_alive,
    lane_max,
    larger,
    power_of_two,
    smaller,
    splat8,
    where_above,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.dense import CACHE_LINE, aligned
from rgml_numba.linalg.lanes import WIDTH, dot, entry, get, put, rotate, set_identity

NEGLIGIBLE_SQUARE = 1e-200
"""Beside a largest entry near 1. Its reciprocal can be multiplied by any entry without overflow."""

MAX_STEPS = 60


@compact
def rescale(a: Pointer, p: int, exponent: float, zero: Lanes) -> tuple[Lanes, Lanes]:
    """Bring the largest entry near 2^`exponent`. Returns the factor, a power of two, and then that entry."""
    largest = zero
    for i in range(p):
        for j in range(i + 1):
            largest = larger(abs(get(a, i * p + j, zero)), largest)
    factor = power_of_two(larger(-1022.0, smaller(1022.0, exponent - binary_exponent(largest))))
    for i in range(p):
        for j in range(i + 1):
            put(a, i * p + j, factor * get(a, i * p + j, zero))
    return factor, factor * largest


@inner
def _reflect(a: Pointer, i: int, p: int, w: Pointer, zero: Lanes) -> tuple[Lanes, Lanes]:
    """Clear row i but for its subdiagonal by I − τ·u·uᵀ, leaving u in its place. Returns that entry, and τ."""
    u = entry(a, i * p, zero)
    last, rest = get(u, i - 1, zero), dot(u, u, 1, i - 1, zero)
    square = fma(last, last, rest)
    off = where_above(rest, NEGLIGIBLE_SQUARE, -copysign(math.sqrt(square), last), last)
    tau = where_above(rest, NEGLIGIBLE_SQUARE, 1.0 / fma(-last, off, square), 0.0)
    put(u, i - 1, last - off)
    for j in range(i):
        row, scaled = entry(a, j * p, zero), tau * get(u, j, zero)
        total = zero
        for k in range(j):
            total = fma(get(row, k, zero), get(u, k, zero), total)
            put(w, k, fma(get(row, k, zero), scaled, get(w, k, zero)))
        put(w, j, fma(get(row, j, zero), scaled, tau * total))
    half = 0.5 * tau * dot(u, w, 1, i, zero)
    for j in range(i):
        row, uj = entry(a, j * p, zero), get(u, j, zero)
        wj = fma(-half, uj, get(w, j, zero))
        put(w, j, wj)
        for k in range(j + 1):
            put(row, k, fma(-uj, get(w, k, zero), fma(-wj, get(u, k, zero), get(row, k, zero))))
    return off, tau


@inner
def _accumulate(a: Pointer, taus: Pointer, vectors: Pointer, p: int, zero: Lanes) -> None:
    """The product of the reflections."""
    set_identity(vectors, p, zero)
    for i in range(2, p):
        u = entry(a, i * p, zero)
        for j in range(i):
            row = entry(vectors, j * p, zero)
            along = -get(taus, i, zero) * dot(row, u, 1, i, zero)
            for k in range(i):
                put(row, k, fma(along, get(u, k, zero), get(row, k, zero)))


@inlined
def wilkinson_drop(top: Lanes, second: Lanes, off: Lanes) -> Lanes:
    """Wilkinson's shift is top − drop, and is kept in those two parts.

    Between equal eigenvalues the drop may be too small to change `top`, and without it a step only swaps them.
    """
    half_gap = 0.5 * (second - top)
    return off * (off / (half_gap + copysign(math.sqrt(fma(half_gap, half_gap, off * off)), half_gap)))


@inner
def _step(
    d: Pointer, e: Pointer, first: int, p: int, vectors: Pointer, columns: int, excess: Lanes, zero: Lanes
) -> None:
    """One QL step with Wilkinson's shift on rows `first` onward, in the lanes where `excess` is positive."""
    top = get(d, first, zero)
    drop = wilkinson_drop(top, get(d, first + 1, zero), get(e, first, zero))
    pivot, cosine, sine = get(d, p - 1, zero) - top + drop, zero + 1.0, zero
    for i in range(p - 2, first - 1, -1):
        off, diagonal = get(e, i, zero), get(d, i, zero) - top + drop
        g, h, square = cosine * off, cosine * pivot, fma(pivot, pivot, off * off)
        radius = math.sqrt(square)
        put(e, i + 1, where_above(excess, 0.0, sine * radius, get(e, i + 1, zero)))
        # The division does not wait for the square root.
        reciprocal, usable = radius * (1.0 / square), where_above(excess, 0.0, square, 0.0)
        cosine = where_above(usable, NEGLIGIBLE_SQUARE, pivot * reciprocal, 1.0)
        sine = where_above(usable, NEGLIGIBLE_SQUARE, off * reciprocal, 0.0)
        pivot = fma(cosine, diagonal, -(sine * g))
        below = fma(sine, fma(cosine, g, sine * diagonal), h) - drop + top
        put(d, i + 1, where_above(excess, 0.0, below, get(d, i + 1, zero)))
        for k in range(columns):
            rotate(entry(vectors, i * p + k, zero), entry(vectors, (i + 1) * p + k, zero), cosine, sine)
    put(e, first, where_above(excess, 0.0, sine * pivot, get(e, first, zero)))
    put(d, first, where_above(excess, 0.0, fma(cosine, pivot, -drop) + top, top))


@compact
def decompose(
    a: Pointer, p: int, values: Pointer, vectors: Pointer, with_vectors: bool, work: Pointer, zero: Lanes
) -> None:
    """a = Vᵀ diag(values) V, in no order. Overwrites a, and 2p entries of `work`. NaN where it fails."""
    e, w = work, entry(work, p, zero)
    factor, largest = rescale(a, p, 0.0, zero)
    put(e, p - 1, zero)
    for i in range(p - 1, 1, -1):
        off, tau = _reflect(a, i, p, w, zero)
        put(e, i - 1, off)
        put(w, i, tau)
    if p > 1:
        put(e, 0, get(a, p, zero))
    for i in range(p):
        put(values, i, get(a, i * (p + 1), zero))
    if with_vectors:
        _accumulate(a, w, vectors, p, zero)
    for first in range(p - 1):
        for _ in range(MAX_STEPS):
            # A NaN would hide the other lanes from `lane_max`.
            excess = where_above(abs(get(e, first, zero)), DOUBLE * largest, 1.0, 0.0)
            if lane_max(excess) == 0.0:
                break
            _step(values, e, first, p, vectors, p * with_vectors, excess, zero)
    unit = 1.0 / factor
    for i in range(p):
        off = abs(get(e, i, zero))
        value = fma(0.0, off, unit * get(values, i, zero))
        put(values, i, where_above(off, DOUBLE * largest, math.nan, value))


@inlined
def group_space(p: int) -> int:
    """The scratch that `decompose_group` needs."""
    return WIDTH * (2 * p * p + 3 * p)


@compact
def decompose_group(
    squares: Pointer, count: int, p: int, stride: int, values: Pointer, vectors: Pointer, scratch: Pointer
) -> None:
    """`decompose` up to `WIDTH` plain squares of `stride` rows. `vectors` may be `squares`."""
    rotations, found = at(scratch, WIDTH * p * p), at(scratch, 2 * WIDTH * p * p)
    for lane in range(WIDTH):
        square = at(squares, min(lane, count - 1) * stride * stride)
        for i in range(p):
            for j in range(i + 1):
                scratch[(i * p + j) * WIDTH + lane] = square[i * stride + j]
    decompose(scratch, p, found, rotations, True, at(found, WIDTH * p), splat8(0.0))
    for lane in range(count):
        for i in range(p):
            values[lane * stride + i] = found[i * WIDTH + lane]
            for j in range(p):
                vectors[(lane * stride + i) * stride + j] = rotations[(i * p + j) * WIDTH + lane]


@kernel
def decompose_stack(stack: Stack, values: OutMatrix, vectors: OutStack) -> None:
    """S = Vᵀ diag(values) V for each S, in no order."""
    count, p = values.shape
    memory = np.empty(group_space(p) + CACHE_LINE)
    for k in range(0, count, WIDTH):
        left, first = min(WIDTH, count - k), k * p * p
        decompose_group(at(stack, first), left, p, p, at(values, k * p), at(vectors, first), aligned(memory))
    keep_alive(memory)
