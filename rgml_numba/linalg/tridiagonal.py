"""Eigendecomposition by Householder's reduction and the QL iteration, in the layout of `lanes`.

It takes a fraction of Jacobi's work, but its errors are relative to the largest eigenvalue. A lane that has
converged is left as it is, so a matrix's result does not depend on which others share its vector. Phases
make the tridiagonal of a complex matrix real, so the iteration is the same for both.
"""

import math

import numpy as np

from rgml_numba._compiler.complex_kernels import OutSquares, Squares, real_or_complex
from rgml_numba._compiler.complex_lanes import (
    conj,
    fma,
    larger_part,
    part_count,
    parts_at,
    polar,
    real,
    zero_for,
)
from rgml_numba._compiler.kernels import OutMatrix, compact, inlined, inner
from rgml_numba._compiler.simd import (
    Lanes,
    Pointer,
    at,
    binary_exponent,
    copysign,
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
from rgml_numba.linalg.lanes import WIDTH, entry, fill, get, put, rotate, vdot

NEGLIGIBLE_SQUARE = 1e-200
"""Beside a largest entry near 1. Its reciprocal can be multiplied by any entry without overflow."""

MAX_STEPS = 60


@compact
def rescale(a: Pointer, p: int, exponent: float, zero: Lanes) -> tuple[Lanes, Lanes]:
    """Bring the largest entry near 2^`exponent`. Returns the factor, a power of two, and then that entry."""
    largest = real(zero)
    for i in range(p):
        for j in range(i + 1):
            largest = larger(larger_part(get(a, i * p + j, zero)), largest)
    factor = power_of_two(larger(-1022.0, smaller(1022.0, exponent - binary_exponent(largest))))
    for i in range(p):
        for j in range(i + 1):
            put(a, i * p + j, get(a, i * p + j, zero) * factor)
    return factor, factor * largest


@inner
def _reflect(a: Pointer, i: int, p: int, w: Pointer, zero: Lanes) -> Lanes:
    """Clear row i but for its subdiagonal by I − τ·uᴴ·u, and return that entry without its phase.

    The row is replaced by u, its phase goes above the diagonal, and τ goes in entry i of w.
    """
    u = entry(a, i * p, zero)
    (last, phase), rest = polar(get(u, i - 1, zero)), real(vdot(u, u, i - 1, zero))
    square = fma(last, last, rest)
    off = where_above(rest, NEGLIGIBLE_SQUARE, -copysign(math.sqrt(square), last), last)
    tau = where_above(rest, NEGLIGIBLE_SQUARE, 1.0 / fma(-last, off, square), 0.0)
    put(u, i - 1, phase * (last - off))
    put(u, i - p, phase)
    put(entry(w, i, zero), 0, tau)
    for j in range(i if i > 1 else 0):
        row, scaled = entry(a, j * p, zero), get(u, j, zero) * tau
        total = zero
        for k in range(j):
            total = fma(conj(get(row, k, zero)), get(u, k, zero), total)
            put(w, k, fma(get(row, k, zero), scaled, get(w, k, zero)))
        put(w, j, fma(real(get(row, j, zero)), scaled, total * tau))
    half = 0.5 * tau * real(vdot(u, w, i, zero))
    for j in range(i if i > 1 else 0):
        row, uj = entry(a, j * p, zero), get(u, j, zero)
        wj = fma(-half, uj, get(w, j, zero))
        put(w, j, wj)
        uj, wj = -conj(uj), -conj(wj)
        for k in range(j + 1):
            put(row, k, fma(uj, get(w, k, zero), fma(wj, get(u, k, zero), get(row, k, zero))))
    return off


@inner
def _accumulate(a: Pointer, taus: Pointer, vectors: Pointer, p: int, zero: Lanes) -> None:
    """The product of the phases and the reflections."""
    fill(vectors, p * p, zero)
    turn = zero + 1.0
    put(vectors, 0, turn)
    for i in range(1, p):
        u = entry(a, i * p, zero)
        turn = turn * conj(get(u, i - p, zero))
        put(vectors, i * (p + 1), turn)
        for j in range(i if i > 1 else 0):
            row = entry(vectors, j * p, zero)
            along = vdot(u, row, i, zero) * -real(get(taus, i, zero))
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
            rotate(
                entry(vectors, i * columns + k, zero), entry(vectors, (i + 1) * columns + k, zero), cosine, sine
            )
    put(e, first, where_above(excess, 0.0, sine * pivot, get(e, first, zero)))
    put(d, first, where_above(excess, 0.0, fma(cosine, pivot, -drop) + top, top))


@compact
def decompose(
    a: Pointer, p: int, values: Pointer, vectors: Pointer, with_vectors: bool, work: Pointer, kind: Lanes
) -> None:
    """a = Vᴴ diag(values) V, in no order, for entries like the zero `kind`. NaN where it fails.

    It overwrites a, and 2p entries of `work`. The values are real.
    """
    e, w, zero = work, entry(work, p, kind), real(kind)
    factor, largest = rescale(a, p, 0.0, kind)
    put(e, p - 1, zero)
    for i in range(p - 1, 0, -1):
        put(e, i - 1, _reflect(a, i, p, w, kind))
    for i in range(p):
        put(values, i, real(get(a, i * (p + 1), kind)))
    if with_vectors:
        _accumulate(a, w, vectors, p, kind)
    for first in range(p - 1):
        for _ in range(MAX_STEPS):
            # A NaN would hide the other lanes from `lane_max`.
            excess = where_above(abs(get(e, first, zero)), DOUBLE * largest, 1.0, 0.0)
            if lane_max(excess) == 0.0:
                break
            _step(values, e, first, p, vectors, p * part_count(kind) * with_vectors, excess, zero)
    unit = 1.0 / factor
    for i in range(p):
        off = abs(get(e, i, zero))
        value = fma(0.0, off, unit * get(values, i, zero))
        put(values, i, where_above(off, DOUBLE * largest, math.nan, value))


@inlined
def group_space(p: int) -> int:
    """The scratch that `decompose_group` needs, for each part of a number."""
    return WIDTH * (2 * p * p + 3 * p)


@compact
def decompose_group(
    squares: Pointer,
    count: int,
    p: int,
    stride: int,
    values: Pointer,
    vectors: Pointer,
    scratch: Pointer,
    zero: Lanes,
) -> None:
    """`decompose` up to `WIDTH` plain squares of `stride` rows. `vectors` may be `squares`."""
    rotations, found, parts = entry(scratch, p * p, zero), entry(scratch, 2 * p * p, zero), part_count(zero)
    for lane in range(WIDTH):
        square = at(squares, min(lane, count - 1) * stride * stride * parts)
        for i in range(p):
            for j in range((i + 1) * parts):
                scratch[(i * p * parts + j) * WIDTH + lane] = square[i * stride * parts + j]
    decompose(scratch, p, found, rotations, True, entry(found, p, zero), zero)
    for lane in range(count):
        for i in range(p):
            values[lane * stride + i] = found[i * WIDTH + lane]
            for j in range(p * parts):
                vectors[(lane * stride + i) * stride * parts + j] = rotations[
                    (i * p * parts + j) * WIDTH + lane
                ]


@real_or_complex
def decompose_stack(stack: Squares, values: OutMatrix, vectors: OutSquares) -> None:
    """S = Vᴴ diag(values) V for each S, in no order."""
    (count, p), zero = values.shape, zero_for(stack, splat8(0.0))
    memory = np.empty(part_count(zero) * group_space(p) + CACHE_LINE)
    for k in range(0, count, WIDTH):
        squares, out = parts_at(stack, k * p * p), parts_at(vectors, k * p * p)
        decompose_group(squares, min(WIDTH, count - k), p, p, at(values, k * p), out, aligned(memory), zero)
    keep_alive(memory)
