"""The eigendecomposition of one large matrix, with an eigenvalue in each lane of a vector.

Reflections reduce the matrix to tridiagonal form. Each lane then brackets its eigenvalue by Sturm's
sequence, finds its eigenvector by a twisted factorisation (Parlett and Dhillon, 1997), and reflects it back.
A strip holds `WIDE` vectors, entry by entry. Errors are relative to the largest eigenvalue.

It is called by address, so that a program with small matrices never compiles it.
"""

import math
from functools import cache

import numpy as np

from rgml_numba._compiler.foreign import call_fortran, kernel_address, routine_address
from rgml_numba._compiler.kernels import inlined, inner, kernel
from rgml_numba._compiler.simd import (
    WIDE,
    Lanes,
    Pointer,
    at,
    binary_exponent,
    copysign,
    fma,
    keep_alive,
    lane_max,
    larger,
    load_like,
    power_of_two,
    smaller,
    splat_wide,
    store,
    where_above,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, dot, fill, padded, scale
from rgml_numba.linalg.lanes import copy_strided
from rgml_numba.linalg.packed import add_outer
from rgml_numba.linalg.triangular import row_stride
from rgml_numba.linalg.wide_ql import iterate, tridiagonalise, unit_for

_OF_TRIDIAGONAL = ord("I")
_HALVINGS, _GUESSES = 54, 48
"""Halving alone always ends, and takes over after this many turns."""
_SHORT = 4.0
"""Over a bracket of this many times 1/p, the determinant is near enough to a line."""
_RUN = 8
"""Sturm's sequence is rescaled after this many terms, each of which may be ε times the last."""
_CLUSTER = 1e-10
"""Eigenvalues this close would get nearly the same vector, so `_solve_clustered` takes over."""
_STEDC_FROM = 112
"""From this p, LAPACK's divide and conquer takes the place of the QL iteration, and SciPy is imported."""
_APART = 1e-3
"""Vectors of eigenvalues this far apart are orthogonal to rounding."""


@inner
def _normalise(d: Pointer, e: Pointer, squares: Pointer, p: int) -> float:
    """Bring the eigenvalues within ±1, and return the divisor. `squares[i]` is what couples row i to i − 1."""
    e[p - 1], before, bound = 0.0, 0.0, 1e-300
    for i in range(p):
        bound, before = max(bound, before + abs(d[i]) + abs(e[i])) + 0.0 * (d[i] + e[i]), abs(e[i])
    before = 0.0
    for i in range(p):
        d[i], e[i] = d[i] / bound, e[i] / bound
        squares[i], before = max(before * before, DOUBLE * DOUBLE / 16), e[i]
    return bound


@inner
def _sturm(d: Pointer, squares: Pointer, p: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The number of eigenvalues below x, and the determinant at x as a factor and a power of two.

    That number is how often the leading minors change sign.
    """
    before = agreement = exponent = splat_wide(0.0)
    minor = splat_wide(1.0)
    for first in range(0, p, _RUN):
        # The scale is applied a run late, so that the recurrence does not wait for it.
        shift = binary_exponent(abs(before) + abs(minor))
        for i in range(first, min(first + _RUN, p)):
            before, minor = minor, fma(d[i] - x, minor, -squares[i] * before)
            agreement += copysign(1.0, before * minor)
        unit = power_of_two(-shift)
        before, minor, exponent = unit * before, unit * minor, exponent + shift
    return 0.5 * (p - agreement), minor, exponent


@inner
def _eigenvalues(d: Pointer, squares: Pointer, p: int, ranks: Lanes) -> Lanes:
    """Those that have `ranks` others below them. Each stays between the latest point and an older one.

    The bracket is halved until it is short and holds one eigenvalue. Then the determinants at its ends, of
    which `ratio` is the older over the latest, guide Anderson and Björck's false position.
    """
    zero = splat_wide(0.0)
    older, latest, older_count, latest_count = zero - 1.0, zero + 1.0, zero, zero + p
    ratio = last_minor = last_exponent = splat_wide(math.nan)
    for turn in range(_GUESSES + _HALVINGS):
        width = abs(older - latest)
        if not lane_max(width) > DOUBLE:
            break
        guesses = where_above(1.5, abs(older_count - latest_count), where_above(0.0, ratio, 1.0, zero), 0.0)
        guesses = where_above(_SHORT / p * (turn < _GUESSES), width, guesses, 0.0)
        reach = larger(0.5 * DOUBLE, smaller(width / (1.0 - ratio), width - 0.5 * DOUBLE))
        x = latest + copysign(smaller(where_above(guesses, 0.0, reach, 0.5 * width), width), older - latest)
        count, minor, exponent = _sturm(d, squares, p, x)
        change = minor / last_minor * power_of_two(larger(-1000.0, smaller(1000.0, exponent - last_exponent)))
        damping = where_above(guesses, 0.0, where_above(1.0, change, 1.0 - change, 0.5), 1.0)
        stays = (count - ranks - 0.5) * (latest_count - ranks - 0.5)
        older = where_above(stays, 0.0, older, latest)
        older_count = where_above(stays, 0.0, older_count, latest_count)
        ratio = where_above(stays, 0.0, ratio * damping, 1.0) / change
        latest, latest_count, last_minor, last_exponent = x, count, minor, exponent
    return 0.5 * (older + latest)


@inlined
def _multiplier(off: float, pivot: Lanes) -> Lanes:
    return -off / copysign(larger(DOUBLE * DOUBLE, abs(pivot)), pivot)


@inner
def _twisted_vectors(d: Pointer, e: Pointer, p: int, x: Lanes, strip: Pointer) -> None:
    """Unit eigenvectors for the eigenvalues x, using two more strips after this one.

    Elimination from the top and from the bottom meet in the row where they leave the least pivot.
    """
    ups, downs, zero = at(strip, p * WIDE), at(strip, 2 * p * WIDE), splat_wide(0.0)
    pivot = zero
    for i in range(p):
        pivot += d[i] - x
        up = _multiplier(e[i], pivot)
        store(strip, i * WIDE, pivot)
        store(ups, i * WIDE, up)
        pivot = e[i] * up
    below, least, twist = zero, splat_wide(math.inf), zero
    for i in range(p - 1, -1, -1):
        left = abs(load_like(strip, i * WIDE, x) + below)
        twist, least = where_above(least, left, i, twist), where_above(least, left, left, least)
        off = e[i - 1] if i else 0.0
        down = _multiplier(off, d[i] - x + below)
        store(downs, i * WIDE, down)
        below = off * down
    z, square = zero, zero
    for i in range(p - 1, -1, -1):
        z = where_above(twist, i, z * load_like(ups, i * WIDE, x), 1.0)
        store(strip, i * WIDE, z)
    for i in range(p):
        z = where_above(i, twist, z * load_like(downs, i * WIDE, x), load_like(strip, i * WIDE, x))
        store(strip, i * WIDE, z)
        square = fma(z, z, square)
    unit = 1.0 / math.sqrt(square)
    for i in range(p):
        store(strip, i * WIDE, unit * load_like(strip, i * WIDE, x))


@inner
def _overlap(a: Pointer, p: int, stride: int, out: Pointer) -> None:
    """Each reflection's products with the earlier ones of its group of four."""
    for i in range(padded(p)):
        for j in range(i & -4, i):
            out[4 * i + (j & 3)] = dot(at(a, i * stride), at(a, j * stride), padded(i))


@inner
def _reflect_back(a: Pointer, p: int, stride: int, overlaps: Pointer, strip: Pointer) -> None:
    """Apply the reflections I − v·vᵀ in the rows of a, four at a time."""
    zero = splat_wide(0.0)
    for i in range(0, p, 4):
        v, g, end, sums = at(a, i * stride), at(overlaps, 4 * i), min(i + 3, p), (zero, zero, zero, zero)
        for j in range(end):
            sums = add_outer(at(v, j), stride, load_like(strip, j * WIDE, zero), sums)
        s0 = -sums[0]
        s1 = -fma(g[4], s0, sums[1])
        s2 = -fma(g[9], s1, fma(g[8], s0, sums[2]))
        s3 = -fma(g[14], s2, fma(g[13], s1, fma(g[12], s0, sums[3])))
        for j in range(end):
            z = fma(v[j + stride], s1, fma(v[j], s0, load_like(strip, j * WIDE, zero)))
            store(strip, j * WIDE, fma(v[j + 3 * stride], s3, fma(v[j + 2 * stride], s2, z)))


@inner
def _orthogonalise(values: Pointer, vectors: Pointer, p: int, reach: float) -> None:
    """Gram-Schmidt among the vectors whose eigenvalues are within `reach`."""
    size = padded(p)
    for i in range(1, p):
        row, j = at(vectors, i * size), i - 1
        while j >= 0 and values[i] - values[j] < reach:
            add_scaled(-dot(row, at(vectors, j * size), size), at(vectors, j * size), row, size)
            j -= 1
        if j < i - 1:
            scale(1.0 / math.sqrt(dot(row, row, size)), row, row, size)


@inner
def _solve_clustered(stedc: int, d: Pointer, e: Pointer, p: int, rows: Pointer) -> bool:
    """Put the tridiagonal's eigenvalues in d and its vectors in `rows`, with as much scratch after them."""
    stride = row_stride(p)
    spare, room = at(rows, p * stride), p * p + 4 * p + 1
    if stedc:
        space = (spare, room, at(spare, room), 5 * p + 3, 0)
        return not call_fortran(stedc, (_OF_TRIDIAGONAL, p, d, e, rows, stride) + space)  # noqa: RUF005
    fill(rows, p * stride, 0.0)
    for i in range(p):
        rows[i * (stride + 1)] = 1.0
    return iterate(d, e, p, rows, p, stride, spare)


@inner
def _decompose(
    stedc: int, matrix: Pointer, p: int, values: Pointer, vectors: Pointer, skew: float, a: Pointer
) -> None:
    size, stride = padded(p), row_stride(p)
    d, e, squares = at(a, size * stride), at(a, (size + 1) * stride), at(a, (size + 2) * stride)
    overlaps, strip, solved = at(squares, stride), at(squares, 5 * stride), at(squares, (5 + 3 * WIDE) * stride)
    unit = unit_for(matrix, size * size)
    for i in range(size):
        end = min(size, (i | (CACHE_LINE - 1)) + 1)
        scale(unit, at(matrix, i * size), at(a, i * stride), end)
        fill(at(a, i * stride + end), min(stride - end, CACHE_LINE), 0.0)
    tridiagonalise(a, p, stride, d, e, strip)
    bound, failed = _normalise(d, e, squares, p), False
    if not bound < math.inf:
        values[0] = math.nan
        return
    _overlap(a, p, stride, overlaps)
    clustered = False
    for first in range(0, p, WIDE):
        for lane in range(WIDE):
            strip[lane] = min(first + lane, p - 1)
        store(strip, 0, _eigenvalues(d, squares, p, load_like(strip, 0, splat_wide(0.0))))
        for i in range(first, min(first + WIDE, p)):
            values[i] = strip[i - first]
            clustered |= i > 0 and not values[i] - values[i - 1] > _CLUSTER
        if clustered:
            failed = not _solve_clustered(stedc, d, e, p, solved)
            copy_strided(d, 1, values, 1, p)
            break
    for first in range(0, p, WIDE):
        for lane in range(WIDE):
            row = min(first + lane, p - 1)
            strip[lane] = values[row]
            copy_strided(at(solved, row * stride), 1, at(strip, lane), WIDE, p * clustered)
        if not clustered:
            _twisted_vectors(d, e, p, load_like(strip, 0, splat_wide(0.0)), strip)
        _reflect_back(a, p, stride, overlaps, strip)
        for lane in range(min(WIDE, p - first)):
            copy_strided(at(strip, lane), WIDE, at(vectors, (first + lane) * size), 1, p)
    if not clustered:
        _orthogonalise(values, vectors, p, min(_APART, DOUBLE / skew))
    for i in range(p):
        values[i] = math.nan if failed else values[i] * bound / unit


@kernel
def decompose(stedc: int, a: Pointer, p: int, values: Pointer, vectors: Pointer, skew: float) -> None:
    """a = Vᵀ diag(values) V, with rows of V that are orthogonal to about `skew`.

    a is a padded square, and the padding of V must be zero. The first value is NaN if it failed.
    """
    memory = np.empty((3 * padded(p) + 3 * WIDE + 18) * row_stride(p) + CACHE_LINE)
    _decompose(stedc, a, p, values, vectors, skew, aligned(memory))
    keep_alive(memory)


@cache
def bisection_routines(p: int) -> tuple[int, int]:
    """The addresses of `decompose` and of dstedc, or 0."""
    return kernel_address(decompose), routine_address("lapack", "dstedc") if p >= _STEDC_FROM else 0
