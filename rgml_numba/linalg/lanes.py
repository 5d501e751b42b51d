"""Triangular algebra on several small matrices at once, one in each lane of a vector.

A matrix is a pointer to (p, p) entries that are each as wide as `zero`, so a plain 0.0 there gives the
same algebra on one C-ordered matrix. Only lower triangles are used, and lanes never mix.
"""

import math
from typing import Annotated, Any, TypeAlias

from numba import types

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import Lanes, Pointer, at, fma, lane_count, larger, load_like, store, where_above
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
def rotate(x: Pointer, y: Pointer, cosine: Lanes, sine: Lanes) -> None:
    """Turn two entries, each as wide as `cosine`, in their plane."""
    first, second = get(x, 0, cosine), get(y, 0, cosine)
    put(x, 0, fma(cosine, first, -(sine * second)))
    put(y, 0, fma(cosine, second, sine * first))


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
def symmetrise(a: Pointer, p: int, tolerance: float, zero: Lanes) -> Lanes:
    """Put ½(a + aᵀ) in the lower triangle. The result is positive unless a is symmetric within `tolerance`."""
    excess = zero
    for j in range(p):
        unit = 1.0 / (tolerance * get(a, j * (p + 1), zero))
        for i in range(j + 1, p):
            gap = get(a, j * p + i, zero) - get(a, i * p + j, zero)
            put(a, i * p + j, fma(0.5, gap, get(a, i * p + j, zero)))
            excess = larger(fma(gap * unit, gap, -tolerance * get(a, i * (p + 1), zero)), excess)
    return excess


@compact
def cholesky(a: Pointer, p: int, floor: float, zero: Lanes) -> None:
    """Replace a by L with L·Lᵀ = a, raising each squared pivot to `floor`·a_jj. NaN where that fails."""
    for j in range(p):
        row, diagonal = entry(a, j * p, zero), get(a, j * (p + 1), zero)
        pivot = math.sqrt(larger(floor * diagonal, diagonal - dot(row, row, 1, j, zero)))
        reciprocal = 1.0 / pivot
        put(row, j, fma(0.0, reciprocal, pivot))
        for i in range(j + 1, p):
            other = entry(a, i * p, zero)
            put(other, j, (get(other, j, zero) - dot(row, other, 1, j, zero)) * reciprocal)


@compact
def solve(factor: Pointer, b: Pointer, p: int, zero: Lanes) -> None:
    """Replace the triangular b by L⁻¹·b."""
    for i in range(p):
        row = entry(factor, i * p, zero)
        reciprocal = 1.0 / get(row, i, zero)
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
    """out = L·Lᵀ."""
    for i in range(p):
        for j in range(i + 1):
            put(out, i * p + j, dot(entry(factor, i * p, zero), entry(factor, j * p, zero), 1, j + 1, zero))


@compact
def condition(factor: Pointer, inverse: Pointer, p: int, zero: Lanes) -> Lanes:
    """Σ a_jj·(A⁻¹)_jj for A = L·Lᵀ, as in `Definite`."""
    total = zero
    for j in range(p):
        # In units of l_jj, so that no square overflows.
        row, column = zero, zero
        for k in range(j + 1):
            scaled = get(factor, j * p + k, zero) * get(inverse, j * (p + 1), zero)
            row = fma(scaled, scaled, row)
        for i in range(j, p):
            scaled = get(inverse, i * p + j, zero) * get(factor, j * (p + 1), zero)
            column = fma(scaled, scaled, column)
        total = fma(row, column, total)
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
