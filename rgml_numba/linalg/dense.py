"""Products and factorisations of small matrices, without BLAS's cost per call.

Matrices are pointers to rows of `padded(p)` values. Squares have that many rows too, and padding is zero.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import Vector, inlined, inner
from rgml_numba._compiler.shuffles import transposed as transposed_block
from rgml_numba._compiler.simd import (
    LANES,
    WIDE,
    Lanes,
    Pointer,
    at,
    fma,
    lane_count,
    lane_sum,
    load,
    load_like,
    splat,
    splat8,
    splat_wide,
    store,
)

CACHE_LINE = 8
"""In float64 values. Allocate this many more than needed, and start at `aligned(memory)`."""


@inlined
def padded(count: int) -> int:
    """`count` rounded up to a multiple of `LANES`."""
    return (count + LANES - 1) & -LANES


@inlined
def address(memory: Vector) -> int:
    """Where an array begins."""
    return int(np.int64(memory.ctypes.data))


@inlined
def aligned(memory: Vector) -> Pointer:
    """The first element that starts a cache line; a load that straddles two costs double."""
    return at(memory, -(address(memory) >> 3) & (CACHE_LINE - 1))


@inner
def fill(out: Pointer, count: int, value: float) -> None:
    """Set `count` values, a multiple of `LANES`."""
    for i in range(0, count, LANES):
        store(out, i, splat(value))


@inner
def scale(factor: float, x: Pointer, out: Pointer, count: int) -> None:
    """out = factor·x, over a multiple of `LANES` values."""
    for i in range(0, count, LANES):
        store(out, i, factor * load(x, i))


@inner
def add_scaled(factor: float, x: Pointer, out: Pointer, count: int) -> None:
    """out += factor·x, over a multiple of `LANES` values."""
    for i in range(0, count, LANES):
        store(out, i, fma(factor, load(x, i), load(out, i)))


@inner
def dot(x: Pointer, y: Pointer, count: int) -> float:
    """Σ x·y, over a multiple of `LANES` values."""
    wide, narrow = splat_wide(0.0), splat(0.0)
    bulk = count & -WIDE
    for i in range(0, bulk, WIDE):
        wide = fma(load_like(x, i, wide), load_like(y, i, wide), wide)
    for i in range(bulk, count, LANES):
        narrow = fma(load(x, i), load(y, i), narrow)
    total: float = lane_sum(wide) + lane_sum(narrow)
    return total


@inner
def add_to_diagonal(value: float, a: Pointer, p: int) -> None:
    """a += value·I."""
    for i in range(p):
        a[i * (padded(p) + 1)] += value


@inlined
def _tile(
    a: Pointer, down: int, across: int, depth: int, b: Pointer, out: Pointer, size: int, zero: Lanes
) -> int:
    """Four rows of a product, as wide as `zero`, summed in registers. Returns that width."""
    first = second = third = fourth = zero
    for k in range(depth):
        row, column = load_like(b, k * size, zero), at(a, k * across)
        first = fma(column[0], row, first)
        second = fma(column[down], row, second)
        third = fma(column[2 * down], row, third)
        fourth = fma(column[3 * down], row, fourth)
    store(out, 0, first)
    store(out, size, second)
    store(out, 2 * size, third)
    store(out, 3 * size, fourth)
    width: int = lane_count(zero)
    return width


@inner
def product_rows(
    a: Pointer, down: int, across: int, depth: int, b: Pointer, out: Pointer, size: int, width: int
) -> None:
    """At least `width` columns of four rows of a·b, where a's entries are `down` and `across` apart."""
    j = 0
    while j < width:
        right, target = at(b, j), at(out, j)
        if j + WIDE <= size and j + WIDE < width + 8:
            j += _tile(a, down, across, depth, right, target, size, splat_wide(0.0))
        elif j + 8 <= size:
            j += _tile(a, down, across, depth, right, target, size, splat8(0.0))
        else:
            j += _tile(a, down, across, depth, right, target, size, splat(0.0))


@inner
def product(a: Pointer, transposed: bool, b: Pointer, out: Pointer, rows: int, depth: int, size: int) -> None:
    """out (rows, size) = a·b, or aᵀ·b, summed over `depth` rows of b.

    Rows of all three are `size` apart. `rows` and `size` are multiples of `LANES`, and `out` is distinct.
    """
    down, across = (1, size) if transposed else (size, 1)
    for i in range(0, rows, 4):
        product_rows(at(a, i * down), down, across, depth, b, at(out, i * size), size, size)


@inlined
def _swap_block(source: Pointer, out: Pointer, size: int) -> None:
    """Write the transpose of a block of `LANES` rows and columns."""
    rows = transposed_block(load(source, 0), load(source, size), load(source, 2 * size), load(source, 3 * size))
    for i in range(LANES):
        store(out, i * size, rows[i])


@inner
def transpose(a: Pointer, out: Pointer, size: int) -> None:
    """out = aᵀ for padded squares of `size` rows."""
    for i in range(0, size, LANES):
        for j in range(0, size, LANES):
            _swap_block(at(a, i * size + j), at(out, j * size + i), size)


@inner
def mirror_lower(a: Pointer, size: int) -> None:
    """Complete a symmetric square from its blocks of `LANES` rows and columns on and below the diagonal."""
    for i in range(0, size, LANES):
        for j in range(0, i, LANES):
            _swap_block(at(a, i * size + j), at(a, j * size + i), size)


@inner
def cholesky(a: Pointer, p: int) -> float:
    """Replace a by the upper triangular R with RᵀR = a. Returns log|a|, or NaN if a is not definite."""
    size, log_determinant = padded(p), 0.0
    for i in range(p):
        if not 0.0 < a[i * size + i] < math.inf:
            return math.nan
        log_determinant += math.log(a[i * size + i])
        eliminate(a, i, p, size)
    return log_determinant


@inner
def eliminate(a: Pointer, i: int, p: int, size: int) -> None:
    """One step of `cholesky`: turn row i into R's, and take its outer product from the rows below."""
    pivot = at(a, i * size)
    for j in range(i):
        pivot[j] = 0.0
    scale(1.0 / math.sqrt(pivot[i]), pivot, pivot, size)
    for j in range(i + 1, p):
        start = j & -LANES
        add_scaled(-pivot[j], at(pivot, start), at(a, j * size + start), size - start)


@inner
def invert_upper(r: Pointer, out: Pointer, p: int) -> None:
    """out = R⁻¹ for an upper triangular R."""
    size = padded(p)
    fill(out, size * size, 0.0)
    for k in range(p - 1, -1, -1):
        start = k & -LANES
        row = at(out, k * size + start)
        out[k * size + k] = 1.0
        scale(1.0 / r[k * size + k], row, row, size - start)
        for i in range(k):
            add_scaled(-r[i * size + k], row, at(out, i * size + start), size - start)


@inner
def set_identity(a: Pointer, p: int) -> None:
    """a = I."""
    fill(a, padded(p) * padded(p), 0.0)
    add_to_diagonal(1.0, a, p)


@inner
def scale_rows(factors: Pointer, a: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = diag(factors)·a. `out` may be `a`."""
    for i in range(rows):
        for j in range(i * size, (i + 1) * size, LANES):
            store(out, j, factors[i] * load(a, j))


@inner
def trace(a: Pointer, p: int) -> float:
    """Tr a."""
    result = 0.0
    for i in range(p):
        result += a[i * (padded(p) + 1)]
    return result


@inner
def remove_trace(a: Pointer, p: int) -> None:
    """a −= (Tr a / p)·I: eq. 27 at the identity."""
    add_to_diagonal(-trace(a, p) / p, a, p)


@inner
def total(x: Pointer, count: int) -> float:
    """Σ x, over a multiple of `LANES` values."""
    running = splat(0.0)
    for i in range(0, count, LANES):
        running += load(x, i)
    result: float = lane_sum(running)
    return result


@inner
def log_determinant(factor: Pointer, step: int, p: int) -> float:
    """log|RᴴR|, for a Cholesky factor R whose diagonal entries are `step` apart."""
    result = 0.0
    for i in range(p):
        result += 2.0 * math.log(factor[i * step])
    return result
