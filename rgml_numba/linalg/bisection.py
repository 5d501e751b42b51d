"""The eigendecomposition of one large matrix, with an eigenvalue in each lane of a vector.

LAPACK reduces the matrix to tridiagonal form. Each lane then finds its eigenvalue by bisection on Sturm's
sequence, finds its eigenvector by a twisted factorisation (Parlett and Dhillon, 1997), and reflects it back.
A strip holds `WIDE` vectors, entry by entry. Errors are relative to the largest eigenvalue.

It is called by address, so that a program with small matrices never compiles it.
"""

import math
from functools import cache

from rgml_numba._compiler.foreign import call_fortran, kernel_address, routine_address
from rgml_numba._compiler.kernels import inlined, inner, kernel
from rgml_numba._compiler.simd import (
    WIDE,
    Lanes,
    Pointer,
    at,
    copysign,
    fma,
    larger,
    load_like,
    splat_wide,
    store,
    where_above,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.dense import add_scaled, dot, padded, scale

_LOWER, _OF_TRIDIAGONAL = b"LI"
_HALVINGS = 53
_RUN = 8
"""Sturm's sequence is rescaled after this many terms, each of which may be ε times the last."""
_CLUSTER = 1e-10
"""Eigenvalues this close would get nearly the same vector, so LAPACK's divide and conquer takes over."""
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
def _bisect(d: Pointer, squares: Pointer, p: int, ranks: Lanes) -> Lanes:
    """The eigenvalues that have `ranks` others below them: as many as the leading minors' changes of sign."""
    x, step = splat_wide(0.0), 0.5
    for _ in range(_HALVINGS):
        before, minor, agreement = splat_wide(0.0), splat_wide(1.0), splat_wide(0.0)
        for first in range(0, p, _RUN):
            unit = 1.0 / (abs(before) + abs(minor))
            before, minor = unit * before, unit * minor
            for i in range(first, min(first + _RUN, p)):
                before, minor = minor, fma(d[i] - x, minor, -squares[i] * before)
                agreement += copysign(1.0, before * minor)
        x += where_above(0.5 * (p - agreement), ranks, -step, step)
        step *= 0.5
    return x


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
def _reflect_back(a: Pointer, taus: Pointer, p: int, strip: Pointer) -> None:
    """Apply the reflections in the rows of a. The pass that applies one also projects onto the next."""
    size, along = padded(p), splat_wide(0.0)
    for j in range(p - 1, 0, -1):
        this, following = at(a, j * size), at(a, (j - 1) * size)
        total = load_like(strip, j * WIDE, along)
        for i in range(j + 1, p):
            z = fma(this[i], along, load_like(strip, i * WIDE, along))
            store(strip, i * WIDE, z)
            total = fma(following[i], z, total)
        along = -taus[j - 1] * total
    for i in range(1, p):
        store(strip, i * WIDE, fma(a[i], along, load_like(strip, i * WIDE, along)))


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


@kernel
def decompose(
    sytrd: int, stedc: int, a: Pointer, p: int, values: Pointer, vectors: Pointer, skew: float, scratch: Pointer
) -> None:
    """a = Vᵀ diag(values) V, in ascending order and with rows of V that are orthogonal to about `skew`.

    a is a padded square, and is overwritten. The padding of V must be zero, and the scratch holds
    p·max(p, 48) + 16p + 32 values. The first value is NaN if it failed.
    """
    size = padded(p)
    d, e, taus, squares = scratch, at(scratch, size), at(scratch, 2 * size), at(scratch, 3 * size)
    strip, room = at(scratch, (4 * size + 7) & -8), p * p + 4 * p + 1
    failed = call_fortran(sytrd, (_LOWER, p, a, size, d, e, taus, strip, room, 0))
    bound = _normalise(d, e, squares, p)
    if failed or not bound < math.inf:
        values[0] = math.nan
        return
    for first in range(0, p, WIDE):
        for lane in range(WIDE):
            strip[lane] = min(first + lane, p - 1)
        store(strip, 0, _bisect(d, squares, p, load_like(strip, 0, splat_wide(0.0))))
        for lane in range(min(WIDE, p - first)):
            values[first + lane] = strip[lane]
    clustered = False
    for i in range(p - 1):
        a[i * (size + 1) + 1] = 1.0
        clustered |= not values[i + 1] - values[i] > _CLUSTER
    if clustered:
        space = (strip, room, at(strip, room), 5 * p + 3, 0)
        failed = call_fortran(stedc, (_OF_TRIDIAGONAL, p, d, e, vectors, size) + space)  # noqa: RUF005
    for first in range(0, p, WIDE):
        count = min(WIDE, p - first)
        for lane in range(WIDE):
            row = min(first + lane, p - 1)
            strip[lane] = values[row]
            for i in range(p * clustered):
                strip[i * WIDE + lane] = vectors[row * size + i]
        if not clustered:
            _twisted_vectors(d, e, p, load_like(strip, 0, splat_wide(0.0)), strip)
        _reflect_back(a, taus, p, strip)
        for lane in range(count):
            out = at(vectors, (first + lane) * size)
            for i in range(p):
                out[i] = strip[i * WIDE + lane]
    if not clustered:
        _orthogonalise(values, vectors, p, min(_APART, DOUBLE / skew))
    for i in range(p):
        values[i] *= bound
    values[0] = math.nan if failed else values[0]


@cache
def bisection_routines() -> tuple[int, int, int]:
    """The addresses of `decompose`, dsytrd and dstedc."""
    return kernel_address(decompose), routine_address("lapack", "dsytrd"), routine_address("lapack", "dstedc")
