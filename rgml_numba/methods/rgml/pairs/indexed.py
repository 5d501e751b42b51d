"""Differences held as rows and pairs of row numbers.

A class of m rows and n pairs then costs m·p² + n·p per pass instead of n·p², and needs no n×p array.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

from numba import types

from rgml_numba._compiler.kernels import OutIndexTable, OutMatrix, OutVector, inlined, inner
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
from rgml_numba.linalg.dense import dot, fill, padded
from rgml_numba.linalg.routines import cross

IndexPointer: TypeAlias = Annotated[Any, types.CPointer(types.int64)]

# Columns of the table that says where each class's rows and pairs are. Both runs are padded to `LANES`:
# rows with zeros, and pairs with further draws that get no weight.
LABEL, FIRST_ROW, ROW_COUNT, FIRST_PAIR, PAIR_COUNT, LAYOUT_WIDTH = range(6)

_TIE = 1e-10
"""Rows are tied when their squared distance is below this share of their squared distance from the class
mean. The direction between them would be mostly rounding error."""

_STRIP = 64
"""Columns that one pass over the pairs takes, so that a wide class's part of them stays in the cache."""


class Blocks(NamedTuple):
    """The data as the solvers read it: rows times R⁻¹ and pairs of them, class by class, and the priors π.

    RᵀR is the ridge's target T, and `factors` stacks R and R⁻¹. The rows begin at `aligned(rows)`.
    """

    p: int
    class_count: int
    layout: OutIndexTable
    priors: OutVector
    rows: OutVector
    pairs: OutIndexTable
    factors: OutMatrix


class Block(NamedTuple):
    """One class's share of the data. The spans include padding."""

    rows: Pointer
    row_span: int
    pairs: IndexPointer
    first_pair: int
    pair_count: int
    pair_span: int


@inlined
def block_at(layout: IndexPointer, k: int, rows: Pointer, pairs: IndexPointer, size: int) -> Block:
    """Class k's rows and pairs."""
    entry = at(layout, k * LAYOUT_WIDTH)
    first, count, own = entry[FIRST_PAIR], entry[PAIR_COUNT], at(rows, entry[FIRST_ROW] * size)
    return Block(own, padded(entry[ROW_COUNT]), at(pairs, 2 * first), first, count, padded(count))


@inlined
def squared_distance(x: Pointer, y: Pointer, size: int) -> float:
    """|x − y|²."""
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
def weighted_scatter(
    gemm: int, block: Block, rows: Pointer, weights: Pointer, out: Pointer, pulled: Pointer, size: int
) -> None:
    """out = Σ w·s·sᵀ over the block's pairs of these rows, as rowsᵀ·`pulled` with `pulled` = Laplacian·rows."""
    fill(pulled, block.row_span * size, 0.0)
    for start in range(0, size, _STRIP):
        end = min(start + _STRIP, size)
        for i in range(block.pair_count):
            first, second = block.pairs[2 * i] * size, block.pairs[2 * i + 1] * size
            j, weight = start, weights[i]
            while j + WIDE <= end:
                _pull(rows, first + j, second + j, splat_wide(weight), pulled)
                j += WIDE
            while j < end:
                _pull(rows, first + j, second + j, splat(weight), pulled)
                j += LANES
    cross(gemm, rows, pulled, out, block.row_span, size)


@inner
def find_distinct(rows: Pointer, count: int, size: int, margins: Pointer, others: IndexPointer) -> int:
    """List the rows that are not tied with the first, and count them. Fills in each row's tie margin."""
    found = 0
    for i in range(count):
        margins[i] = _TIE * dot(at(rows, i * size), at(rows, i * size), size)
        others[found] = i
        found += squared_distance(at(rows, i * size), rows, size) > margins[i]
    return found
