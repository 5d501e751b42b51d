"""Differences held as rows and pairs of row numbers.

A class of m rows and n pairs then costs m·p² + n·p per pass instead of n·p², and needs no n×p array.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

from numba import types

from rgml_numba._compiler.kernels import OutIndexTable, OutMatrix, OutVector, compact, inlined, inner
from rgml_numba._compiler.shuffles import folded, transposed
from rgml_numba._compiler.simd import (
    LANES,
    WIDE,
    Lanes,
    Pointer,
    at,
    fma,
    load_like,
    splat,
    splat8,
    splat_wide,
    store,
)
from rgml_numba.linalg.dense import aligned, fill, padded, scale
from rgml_numba.linalg.routines import TRIANGULAR, cross, product_of

IndexPointer: TypeAlias = Annotated[Any, types.CPointer(types.int64)]

# Columns of the table that says where each class's rows and pairs are. Both runs are padded to `LANES`:
# rows with zeros, and pairs with further draws that get no weight. DISTINCT counts the rows that
# differ from the class's first, for drawing.
LABEL, FIRST_ROW, ROW_COUNT, FIRST_PAIR, PAIR_COUNT, DISTINCT, LAYOUT_WIDTH = range(7)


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
    first_row: int
    row_count: int
    row_span: int
    pairs: IndexPointer
    first_pair: int
    pair_count: int
    pair_span: int


@inlined
def block_at(layout: IndexPointer, k: int, rows: Pointer, pairs: IndexPointer, size: int) -> Block:
    """Class k's rows and pairs."""
    entry = at(layout, k * LAYOUT_WIDTH)
    row, rows_in, pair, pairs_in = entry[FIRST_ROW], entry[ROW_COUNT], entry[FIRST_PAIR], entry[PAIR_COUNT]
    own_rows, own_pairs = at(rows, row * size), at(pairs, 2 * pair)
    return Block(own_rows, row, rows_in, padded(rows_in), own_pairs, pair, pairs_in, padded(pairs_in))


@inlined
def block_in(blocks: Blocks, k: int) -> Block:
    """The same, from the arrays."""
    return block_at(at(blocks.layout, 0), k, aligned(blocks.rows), at(blocks.pairs, 0), padded(blocks.p))


@inlined
def chunk_of(size: int) -> int:
    """How many rows a product takes at once: few enough to stay in the cache, and at least a square's."""
    return max(128, 4 * size)


@inner
def transform(
    gemm: int, rows: Pointer, upper: Pointer, out: Pointer, spare: Pointer, count: int, size: int
) -> None:
    """out = rows·upper, where `out` may be either, by way of `spare`, which holds a chunk."""
    for first in range(0, count, chunk_of(size)):
        taken = min(chunk_of(size), count - first)
        product_of(gemm, TRIANGULAR, at(rows, first * size), upper, spare, taken, size)
        scale(1.0, spare, at(out, first * size), taken * size)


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
    zero, bulk = splat8(0.0), size & -8
    for i in range(0, count, LANES):
        four, wide = at(pairs, 2 * i), (zero, zero, zero, zero)
        for j in range(0, bulk, 8):
            wide = _add_squares(at(rows, j), four, size, wide)
        narrow = folded(wide[0]), folded(wide[1]), folded(wide[2]), folded(wide[3])
        if bulk < size:
            narrow = _add_squares(at(rows, bulk), four, size, narrow)
        parts = transposed(narrow[0], narrow[1], narrow[2], narrow[3])
        store(out, i, (parts[0] + parts[1]) + (parts[2] + parts[3]))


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
    for i in range(block.pair_count):
        first, second = block.pairs[2 * i] * size, block.pairs[2 * i + 1] * size
        j, weight = 0, weights[i]
        while j + WIDE <= size:
            _pull(rows, first + j, second + j, splat_wide(weight), pulled)
            j += WIDE
        while j < size:
            _pull(rows, first + j, second + j, splat(weight), pulled)
            j += LANES
    cross(gemm, rows, pulled, out, block.row_span, size)


@compact
def sort_pairs(block: Block, places: Pointer, firsts: Pointer, seconds: Pointer) -> None:
    """Order the pairs by their later row, which then stays in the cache. The other arguments are scratch."""
    pairs = block.pairs
    fill(places, block.row_span + LANES, 0.0)
    for i in range(block.pair_count):
        firsts[i], seconds[i] = max(pairs[2 * i], pairs[2 * i + 1]), min(pairs[2 * i], pairs[2 * i + 1])
        places[int(firsts[i]) + 1] += 1.0
    for row in range(block.row_count):
        places[row + 1] += places[row]
    for i in range(block.pair_count):
        place = 2 * int(places[int(firsts[i])])
        pairs[place], pairs[place + 1] = int(firsts[i]), int(seconds[i])
        places[int(firsts[i])] += 1.0
