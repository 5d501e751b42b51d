"""Differences held as rows and pairs of row numbers.

A class of m rows and n pairs then costs m·p² + n·p per pass instead of n·p², and needs no n×p array.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from rgml_numba._compiler.kernels import inlined, inner
from rgml_numba._compiler.shuffles import folded, transposed
from rgml_numba._compiler.simd import (
    LANES,
    WIDE,
    Lanes,
    Pointer,
    at,
    fma,
    lane_sum,
    load,
    load_like,
    splat,
    splat8,
    splat_wide,
    store,
)
from rgml_numba.linalg.dense import dot, fill
from rgml_numba.linalg.routines import cross

IndexPointer: TypeAlias = Annotated[Any, types.CPointer(types.int64)]

# Columns of the table that says where each class's rows and pairs are. Both runs are padded to `LANES`:
# rows with zeros, and pairs with further draws that get no weight.
LABEL, FIRST_ROW, ROW_COUNT, FIRST_PAIR, PAIR_COUNT, LAYOUT_WIDTH = range(6)

_TIE = 1e-10
"""Rows are tied when their squared distance is below this share of their squared distance from the class
mean. The direction between them would be mostly rounding error."""

_MAX_DRAWS = 32
_STRIP = 64
"""Columns that one pass over the pairs takes, so that a wide class's part of them stays in the cache."""


@inlined
def _squared_distance(x: Pointer, y: Pointer, size: int) -> float:
    total = splat(0.0)
    for j in range(0, size, LANES):
        gap = load(x, j) - load(y, j)
        total = fma(gap, gap, total)
    distance: float = lane_sum(total)
    return distance


@inlined
def _add_square(columns: Pointer, pairs: IndexPointer, i: int, size: int, total: Lanes) -> Lanes:
    """`total` plus the squares of pair i's difference, in as many columns as it has lanes."""
    gap = load_like(columns, pairs[2 * i] * size, total) - load_like(columns, pairs[2 * i + 1] * size, total)
    return fma(gap, gap, total)


@inlined
def _add_squares(columns: Pointer, pairs: IndexPointer, size: int, totals: Any) -> Any:
    """The same for four pairs."""
    return (
        _add_square(columns, pairs, 0, size, totals[0]),
        _add_square(columns, pairs, 1, size, totals[1]),
        _add_square(columns, pairs, 2, size, totals[2]),
        _add_square(columns, pairs, 3, size, totals[3]),
    )


@inner
def squared_lengths(rows: Pointer, pairs: IndexPointer, out: Pointer, count: int, size: int) -> None:
    """|s|² of each pair's difference s, for a multiple of `LANES` pairs."""
    fill(out, count, 0.0)
    for start in range(0, size, _STRIP):
        end, zero = min(start + _STRIP, size), splat8(0.0)
        for i in range(0, count, LANES):
            four, wide, j = at(pairs, 2 * i), (zero, zero, zero, zero), start
            while j + 8 <= end:
                wide, j = _add_squares(at(rows, j), four, size, wide), j + 8
            narrow = folded(wide[0]), folded(wide[1]), folded(wide[2]), folded(wide[3])
            if j < end:
                narrow = _add_squares(at(rows, j), four, size, narrow)
            parts = transposed(narrow[0], narrow[1], narrow[2], narrow[3])
            store(out, i, load(out, i) + ((parts[0] + parts[1]) + (parts[2] + parts[3])))


@inlined
def _pull(rows: Pointer, first: int, second: int, weight: Lanes, out: Pointer) -> None:
    """Add w·s at `first` and take it from `second`, in as many columns as `weight` has lanes."""
    gap = load_like(rows, first, weight) - load_like(rows, second, weight)
    store(out, first, fma(weight, gap, load_like(out, first, weight)))
    store(out, second, fma(-weight, gap, load_like(out, second, weight)))


@inner
def pull_rows(
    rows: Pointer, row_count: int, pairs: IndexPointer, weights: Pointer, count: int, out: Pointer, size: int
) -> None:
    """out = Laplacian·rows, of the graph whose edges are the first `count` pairs."""
    fill(out, row_count * size, 0.0)
    for start in range(0, size, _STRIP):
        end = min(start + _STRIP, size)
        for i in range(count):
            first, second = pairs[2 * i] * size, pairs[2 * i + 1] * size
            j, weight = start, weights[i]
            while j + WIDE <= end:
                _pull(rows, first + j, second + j, splat_wide(weight), out)
                j += WIDE
            while j < end:
                _pull(rows, first + j, second + j, splat(weight), out)
                j += LANES


@inner
def weighted_scatter(
    gemm: int,
    rows: Pointer,
    row_count: int,
    pairs: IndexPointer,
    weights: Pointer,
    pair_count: int,
    out: Pointer,
    scratch: Pointer,
    size: int,
) -> None:
    """out = Σ w·s·sᵀ, as rowsᵀ·Laplacian·rows. `scratch` is as large as `rows`."""
    pull_rows(rows, row_count, pairs, weights, pair_count, scratch, size)
    cross(gemm, rows, scratch, out, row_count, size)


@inlined
def _scramble(counter: int) -> int:
    """SplitMix64: 64 random bits from a counter."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ (bits >> np.uint64(31))))


@inlined
def _pick(bits: int, count: int, cumulative: Pointer, weighted: bool) -> int:
    """A row, from 32 random bits."""
    if not weighted:
        return (bits * count) >> 32
    level, low = bits * 2.0**-32 * cumulative[count - 1], 0
    while count > 1:
        half = count >> 1
        low += half * (cumulative[low + half - 1] <= level)
        count -= half
    return low


@inner
def find_distinct(rows: Pointer, count: int, size: int, margins: Pointer, others: IndexPointer) -> int:
    """List the rows that are not tied with the first, and count them. Fills in each row's tie margin."""
    found = 0
    for i in range(count):
        margins[i] = _TIE * dot(at(rows, i * size), at(rows, i * size), size)
        others[found] = i
        found += _squared_distance(at(rows, i * size), rows, size) > margins[i]
    return found


@inner
def draw_pairs(
    rows: Pointer,
    row_count: int,
    size: int,
    margins: Pointer,
    others: IndexPointer,
    other_count: int,
    cumulative: Pointer,
    weighted: bool,
    seed: int,
    stream: int,
    pairs: IndexPointer,
    pair_count: int,
) -> None:
    """Draw untied pairs of one class, in proportion to w_i·w_j if `weighted`, after `find_distinct`."""
    counter = _scramble(_scramble(seed + 1) + stream)
    for i in range(pair_count):
        first = second = high = 0
        for _ in range(_MAX_DRAWS):
            counter += 1
            bits = _scramble(counter)
            high = (bits >> 32) & 0xFFFFFFFF
            first = _pick(high, row_count, cumulative, weighted)
            second = _pick(bits & 0xFFFFFFFF, row_count, cumulative, weighted)
            if _squared_distance(at(rows, first * size), at(rows, second * size), size) > margins[first]:
                break
        else:
            # Nearly every pair is tied, so take one that is known not to be.
            first, second = others[(high * other_count) >> 32], 0
        pairs[2 * i], pairs[2 * i + 1] = first, second
