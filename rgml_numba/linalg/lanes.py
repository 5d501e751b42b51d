"""Triangular algebra on several small matrices at once, one in each lane of a vector.

A matrix is a pointer to (p, p) entries that are each as wide as `zero`, so a plain 0.0 there gives the
same algebra on one C-ordered matrix, and a complex zero gives it for Hermitian ones. Only lower triangles
are used, and lanes never mix.
"""

import math
from typing import Annotated, Any, TypeAlias

from numba import types

from rgml_numba._compiler.complex_lanes import conj, fma, lifted, part_count, real
from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import Lanes, Pointer, at, lane_count, larger, load_like, store, where_above
from rgml_numba.core.precision import DOUBLE

AnyVector: TypeAlias = Annotated[Any, types.Array(types.float64, 1, "A", readonly=True)]
AnyMatrix: TypeAlias = Annotated[Any, types.Array(types.float64, 2, "A", readonly=True)]
AnyStack: TypeAlias = Annotated[Any, types.Array(types.float64, 3, "A", readonly=True)]
"""Users' arrays with any strides, which kernels copy piece by piece."""

WIDTH = 8
"""How many matrices of a batch go together."""


def regular_below(p: int) -> float:
    """The `condition` from which a matrix is singular up to rounding. Cholesky lets half of those through."""
    return 1 / (4 * math.sqrt(p) * DOUBLE)


singular_from = inlined(regular_below)


@inlined
def get(memory: Pointer, index: int, zero: Lanes) -> Lanes:
    """One entry."""
    return load_like(memory, index * lane_count(zero), zero)


@inlined
def put(memory: Pointer, index: int, value: Lanes) -> None:
    """Set one entry."""
    store(memory, index * lane_count(value), value)


@inlined
def entry(memory: Pointer, index: int, zero: Lanes) -> Pointer:
    """A pointer to one entry."""
    return at(memory, index * lane_count(zero))


@inlined
def dot(x: Pointer, y: Pointer, stride: int, count: int, zero: Lanes) -> Lanes:
    """Σ x[k]·y[k·stride]."""
    total = zero
    for k in range(count):
        total = fma(get(x, k, zero), get(y, k * stride, zero), total)
    return total


@inlined
def vdot(x: Pointer, y: Pointer, count: int, zero: Lanes) -> Lanes:
    """Σ conj(x[k])·y[k]."""
    total = zero
    for k in range(count):
        total = fma(conj(get(x, k, zero)), get(y, k, zero), total)
    return total


@inlined
def rotated(first: Lanes, second: Lanes, cosine: Lanes, sine: Lanes) -> tuple[Lanes, Lanes]:
    """Two values turned in their plane. The sine may have a phase."""
    return fma(cosine, first, -(sine * second)), fma(cosine, second, conj(sine) * first)


@inlined
def rotate(x: Pointer, y: Pointer, cosine: Lanes, sine: Lanes) -> None:
    """Turn two entries, each as wide as `sine`, in their plane."""
    first, second = rotated(get(x, 0, sine), get(y, 0, sine), cosine, sine)
    put(x, 0, first)
    put(y, 0, second)


@compact
def fill(out: Pointer, count: int, value: Lanes) -> None:
    """Set `count` entries."""
    for i in range(count):
        put(out, i, value)


@compact
def copy(source: Pointer, out: Pointer, count: int, zero: Lanes) -> None:
    """Copy `count` entries."""
    for i in range(count):
        put(out, i, get(source, i, zero))


@inlined
def copy_strided(source: Pointer, source_step: int, out: Pointer, step: int, count: int) -> None:
    """Copy `count` single values, such as those of one lane, which are `WIDTH` apart."""
    for i in range(count):
        out[i * step] = source[i * source_step]


@compact
def set_identity(a: Pointer, p: int, zero: Lanes) -> None:
    """a = I, in both triangles."""
    fill(a, p * p, zero)
    for i in range(p):
        put(a, i * (p + 1), zero + 1.0)


@compact
def flip(lower: Pointer, p: int, zero: Lanes) -> None:
    """Replace a lower triangle by its adjoint, with zeros below."""
    for i in range(p):
        for j in range(i):
            put(lower, j * p + i, conj(get(lower, i * p + j, zero)))
            put(lower, i * p + j, zero)


@compact
def symmetrise(a: Pointer, p: int, tolerance: float, zero: Lanes) -> Lanes:
    """Put ½(a + aᴴ) in the lower triangle. The result is positive unless a is Hermitian within `tolerance`."""
    # A complex ½ carries a NaN from the diagonal's imaginary part to its real part.
    excess, half, gain = real(zero), zero + 0.5, 1.0 / (tolerance * tolerance)
    for j in range(p):
        unit = 1.0 / real(get(a, j * (p + 1), zero))
        for i in range(j + 2 - part_count(zero), p):
            gap = conj(get(a, j * p + i, zero)) - get(a, i * p + j, zero)
            put(a, i * p + j, fma(half, gap, get(a, i * p + j, zero)))
            excess = larger(real(fma(gap * unit * gain, conj(gap), -real(get(a, i * (p + 1), zero)))), excess)
    return excess


@compact
def cholesky(a: Pointer, p: int, floor: float, zero: Lanes) -> None:
    """Replace a by L with L·Lᴴ = a, raising each squared pivot to `floor`·a_jj. NaN where that fails."""
    for j in range(p):
        row, diagonal = entry(a, j * p, zero), real(get(a, j * (p + 1), zero))
        pivot = math.sqrt(larger(floor * diagonal, diagonal - real(vdot(row, row, j, zero))))
        reciprocal = 1.0 / pivot
        put(row, j, lifted(fma(0.0, reciprocal, pivot), zero))
        for i in range(j + 1, p):
            other = entry(a, i * p, zero)
            put(other, j, (get(other, j, zero) - vdot(row, other, j, zero)) * reciprocal)


@compact
def solve(factor: Pointer, b: Pointer, p: int, zero: Lanes) -> None:
    """Replace the triangular b by L⁻¹·b."""
    for i in range(p):
        row = entry(factor, i * p, zero)
        reciprocal = 1.0 / real(get(row, i, zero))
        for j in range(i + 1):
            known = dot(entry(row, j, zero), entry(b, j * (p + 1), zero), p, i - j, zero)
            put(b, i * p + j, (get(b, i * p + j, zero) - known) * reciprocal)


@compact
def invert(factor: Pointer, out: Pointer, p: int, zero: Lanes) -> None:
    """out = L⁻¹."""
    set_identity(out, p, zero)
    solve(factor, out, p, zero)


@compact
def gram(factor: Pointer, out: Pointer, p: int, zero: Lanes) -> None:
    """out = L·Lᴴ."""
    for i in range(p):
        for j in range(i + 1):
            put(out, i * p + j, vdot(entry(factor, j * p, zero), entry(factor, i * p, zero), j + 1, zero))


@compact
def condition(factor: Pointer, inverse: Pointer, p: int, zero: Lanes) -> Lanes:
    """Σ a_jj·(A⁻¹)_jj for A = L·Lᴴ, as in `Definite`."""
    total = real(zero)
    for j in range(p):
        # In units of l_jj, so that no square overflows.
        row, column = zero, zero
        for k in range(j + 1):
            scaled = get(factor, j * p + k, zero) * real(get(inverse, j * (p + 1), zero))
            row = fma(scaled, conj(scaled), row)
        for i in range(j, p):
            scaled = get(inverse, i * p + j, zero) * real(get(factor, j * (p + 1), zero))
            column = fma(scaled, conj(scaled), column)
        total = fma(real(row), real(column), total)
    return total


@compact
def sort(values: Pointer, count: int, chosen: Lanes, zero: Lanes) -> None:
    """Put the values in rising order, in the lanes where `chosen` is positive."""
    for i in range(count):
        least = get(values, i, zero)
        for j in range(i + 1, count):
            other = get(values, j, zero)
            gap = where_above(chosen, 0.0, least - other, 0.0)
            put(values, j, where_above(gap, 0.0, least, other))
            least = where_above(gap, 0.0, other, least)
        put(values, i, least)
