"""Householder's reduction and the QL iteration on one wide matrix, with vectors along its rows.

Errors are relative to the largest eigenvalue. If the diagonal rises, small eigenvalues usually do far better.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import OutMatrix, OutStack, Stack, inlined, inner, kernel
from rgml_numba._compiler.shuffles import folded
from rgml_numba._compiler.simd import (
    LANES,
    WIDE,
    Lanes,
    Pointer,
    at,
    binary_exponent,
    fma,
    keep_alive,
    lane_max,
    lane_sum,
    larger,
    load_like,
    power_of_two,
    splat8,
    splat_wide,
    store,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, dot, fill, padded, scale
from rgml_numba.linalg.lanes import copy_strided
from rgml_numba.linalg.triangular import row_stride
from rgml_numba.linalg.tridiagonal import MAX_STEPS, NEGLIGIBLE_SQUARE, wilkinson_drop

_REGISTER = WIDE // 2
_LEAST_OFF, _RANGE = 1e-70, 1e150
"""Beside a largest entry near 1, a step's products of squares then neither overflow nor vanish."""


@inlined
def _update(cell: Pointer, u: Lanes, w: Lanes, u_row: float, w_row: float) -> Lanes:
    updated = fma(-u_row, w, fma(-w_row, u, load_like(cell, 0, u)))
    store(cell, 0, updated)
    return updated


@inner
def _update_and_multiply(
    a: Pointer, n: int, stride: int, u: Pointer, w: Pointer, v: Pointer, y: Pointer
) -> None:
    """a −= u·wᵀ + w·uᵀ and then y = a·v, in one pass over n rows of the lower triangle.

    The blocks on the diagonal, as wide as a register, are held whole.
    """
    zero = folded(splat_wide(0.0))
    fill(y, stride, 0.0)
    for i in range(0, n, LANES):
        u0, u1, u2, u3, w0, w1, w2, w3 = u[i], u[i + 1], u[i + 2], u[i + 3], w[i], w[i + 1], w[i + 2], w[i + 3]
        v0, v1, v2, v3, diagonal = v[i], v[i + 1], v[i + 2], v[i + 3], i & -_REGISTER
        s0 = s1 = s2 = s3 = zero
        for j in range(0, diagonal + 1, _REGISTER):
            cell, uj, wj, vj = (
                at(a, i * stride + j),
                load_like(u, j, zero),
                load_like(w, j, zero),
                load_like(v, j, zero),
            )
            x0, x1 = _update(cell, uj, wj, u0, w0), _update(at(cell, stride), uj, wj, u1, w1)
            x2, x3 = (
                _update(at(cell, 2 * stride), uj, wj, u2, w2),
                _update(at(cell, 3 * stride), uj, wj, u3, w3),
            )
            s0, s1, s2, s3 = fma(x0, vj, s0), fma(x1, vj, s1), fma(x2, vj, s2), fma(x3, vj, s3)
            if j < diagonal:
                store(y, j, fma(x3, v3, fma(x2, v2, fma(x1, v1, fma(x0, v0, load_like(y, j, zero))))))
        y[i], y[i + 1], y[i + 2], y[i + 3] = lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3)


@inlined
def reflection(last: float, rest: float) -> tuple[float, float]:
    """What a reflection leaves of a row, from its last entry and the others' squares, and what scales its v."""
    if not rest > NEGLIGIBLE_SQUARE:
        return last, 0.0
    square = fma(last, last, rest)
    off = -math.copysign(math.sqrt(square), last)
    return off, 1.0 / math.sqrt(fma(-last, off, square))


@inner
def tridiagonalise(a: Pointer, p: int, stride: int, d: Pointer, e: Pointer, lines: Pointer) -> None:
    """Leave the tridiagonal in d and e, and in row i the v of the reflection I − v·vᵀ that cleared it."""
    u, w, y = lines, at(lines, stride), at(lines, 2 * stride)
    fill(lines, 2 * stride, 0.0)
    for i in range(p - 1, -1, -1):
        v, end = at(a, i * stride), (i | (CACHE_LINE - 1)) + 1
        add_scaled(-u[i], w, v, end)
        add_scaled(-w[i], u, v, end)
        d[i], before = v[i], max(i - 1, 0)
        last, u[i], w[i] = v[before], 0.0, 0.0
        for j in range(before, end):
            v[j] = 0.0
        if i == 0:
            return
        e[before], unit = reflection(last, dot(v, v, end))
        scale(unit, v, v, end)
        v[before] = unit * (last - e[before])
        _update_and_multiply(a, i, stride, u, w, v, y)
        for j in range(i, end):
            y[j] = 0.0
        add_scaled(-0.5 * dot(v, y, end), v, y, end)
        scale(1.0, v, u, end)
        w, y = y, w


@inlined
def _reflect(cell: Pointer, along: float, v: Lanes, following: Lanes, total: Lanes) -> Lanes:
    reflected = fma(-along, v, load_like(cell, 0, v))
    store(cell, 0, reflected)
    return fma(reflected, following, total)


@inner
def _accumulate(a: Pointer, p: int, stride: int, rows: Pointer) -> None:
    """Replace the reflections by their product, four rows at a time. Each pass prepares the next."""
    zero = folded(splat_wide(0.0))
    for first in range(0, p, LANES):
        fill(rows, LANES * stride, 0.0)
        for i in range(LANES):
            rows[i * stride + first + i] = 1.0
        a0 = a1 = a2 = a3 = 0.0
        for i in range(first, p):
            v, following = at(a, i * stride), at(a, min(i + 1, p - 1) * stride)
            s0 = s1 = s2 = s3 = zero
            for j in range(0, i + 1, _REGISTER):
                vj, fj = load_like(v, j, zero), load_like(following, j, zero)
                s0, s1 = _reflect(at(rows, j), a0, vj, fj, s0), _reflect(at(rows, j + stride), a1, vj, fj, s1)
                s2 = _reflect(at(rows, j + 2 * stride), a2, vj, fj, s2)
                s3 = _reflect(at(rows, j + 3 * stride), a3, vj, fj, s3)
            a0, a1, a2, a3 = lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3)
        scale(1.0, rows, at(a, first * stride), LANES * stride)


@inner
def _step(d: Pointer, e: Pointer, first: int, last: int, cosines: Pointer, sines: Pointer) -> None:
    """One QL step, as in `tridiagonal`, which only records its rotations.

    Each pivot is kept as `minor` / √`square`. Those two follow recurrences of products alone, so no rotation
    waits for the square root and the division of the one before.
    """
    top = d[first]
    drop = wilkinson_drop(top, d[first + 1], e[first])
    minor, earlier, square = d[last] - top + drop, 1.0, 1.0
    root, reciprocal, cosine, sine = 1.0, 1.0, 1.0, 0.0
    for i in range(last - 1, first - 1, -1):
        if not 1.0 / _RANGE < square < _RANGE:
            unit = power_of_two(-binary_exponent(root))
            minor, earlier, square = minor * unit, earlier * unit, square * unit * unit
            root, reciprocal = root * unit, reciprocal / unit
        off, diagonal = e[i] if abs(e[i]) > _LEAST_OFF else _LEAST_OFF, d[i] - top + drop
        g, h, side = cosine * off, cosine * (minor * reciprocal), off * root
        square = fma(off * off, square, minor * minor)
        root = math.sqrt(square)
        e[i + 1] = sine * (root * reciprocal)
        reciprocal = 1.0 / root
        cosines[i] = cosine = minor * reciprocal
        sines[i] = sine = side * reciprocal
        d[i + 1] = fma(sine, fma(cosine, g, sine * diagonal), h) - drop + top
        minor, earlier = fma(minor, diagonal, -(off * off * earlier)), minor
    pivot = minor * reciprocal
    e[first], d[first] = sine * pivot, fma(cosine, pivot, -drop) + top


@inlined
def _rotate(
    columns: Pointer, stride: int, first: int, last: int, cosines: Pointer, sines: Pointer, like: Lanes
) -> None:
    """Apply a step's rotations to as many columns as `like` has lanes."""
    lower = load_like(columns, last * stride, like)
    for i in range(last - 1, first - 1, -1):
        upper, cosine, sine = load_like(columns, i * stride, like), cosines[i], sines[i]
        store(columns, (i + 1) * stride, fma(cosine, lower, sine * upper))
        lower = fma(-sine, lower, cosine * upper)
    store(columns, first * stride, lower)


@inlined
def _is_coupled(d: Pointer, e: Pointer, i: int) -> bool:
    return bool(e[i] * e[i] > fma(DOUBLE * DOUBLE, abs(d[i] * d[i + 1]), _LEAST_OFF * _LEAST_OFF))


@inner
def iterate(
    d: Pointer, e: Pointer, p: int, vectors: Pointer, columns: int, stride: int, lines: Pointer
) -> bool:
    """Diagonalise the tridiagonal matrix, and turn this many columns of the vectors. False if it failed."""
    cosines, sines = lines, at(lines, stride)
    for first in range(p - 1):
        last, steps = first, 0
        while last < p - 1 and _is_coupled(d, e, last):
            last += 1
        while last > first and _is_coupled(d, e, first):
            if (steps := steps + 1) > MAX_STEPS:
                return False
            _step(d, e, first, last, cosines, sines)
            for j in range(0, columns, WIDE):
                if j + CACHE_LINE < columns:
                    _rotate(at(vectors, j), stride, first, last, cosines, sines, splat_wide(0.0))
                else:
                    _rotate(at(vectors, j), stride, first, last, cosines, sines, splat8(0.0))
    return True


@inner
def unit_for(a: Pointer, count: int) -> float:
    """The power of two that brings the largest of `count` values near 1. It reads whole multiples of `WIDE`."""
    largest = splat_wide(0.0)
    for i in range(0, count, WIDE):
        largest = larger(abs(load_like(a, i, largest)), largest)
    factor: float = power_of_two(max(-1022.0, min(1022.0, -binary_exponent(lane_max(largest)))))
    return factor


@inlined
def _space(p: int) -> int:
    return (padded(p) + 6) * row_stride(p)


@inner
def _decompose(
    matrix: Pointer, apart: int, p: int, values: Pointer, vectors: Pointer, columns: int, a: Pointer
) -> None:
    stride, size = row_stride(p), padded(p)
    d, e, lines = at(a, size * stride), at(a, (size + 1) * stride), at(a, (size + 2) * stride)
    fill(a, _space(p), 0.0)
    for i in range(p):
        row, block = at(a, i * stride), i & -CACHE_LINE
        copy_strided(at(matrix, i * apart), 1, row, 1, i + 1)
        copy_strided(at(matrix, i * apart + block), 1, at(a, block * stride + i), stride, i - block)
    factor = unit_for(a, size * stride)
    scale(factor, a, a, size * stride)
    tridiagonalise(a, p, stride, d, e, lines)
    if columns:
        _accumulate(a, p, stride, lines)
    usable = math.isfinite(dot(d, d, 2 * stride)) and iterate(d, e, p, a, columns, stride, lines)
    for i in range(p):
        values[i] = d[i] / factor if usable else math.nan
        copy_strided(at(a, i * stride), 1, at(vectors, i * apart), 1, columns)


@kernel
def decompose_in_place(a: Pointer, values: Pointer, scratch: Pointer, p: int) -> None:
    """What `routines.lapack_eigh` calls by address, so that only a wide problem compiles it."""
    _decompose(a, padded(p), p, values, a, p, scratch)


@kernel
def decompose_wide(stack: Stack, values: OutMatrix, vectors: OutStack) -> None:
    """S = Vᵀ diag(values) V for each S, in no order. `vectors` may be empty. NaN where it fails."""
    count, p = values.shape
    memory, columns = np.empty(_space(p) + CACHE_LINE), p if len(vectors) else 0
    for k in range(count):
        first = k * p * p
        _decompose(at(stack, first), p, p, at(values, k * p), at(vectors, first), columns, aligned(memory))
    keep_alive(memory)
