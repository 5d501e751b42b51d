"""Drawing pairs of distinct rows within a class, each class from a random stream of its own."""

import math
from typing import NamedTuple

import numpy as np

from rgml_numba._compiler.kernels import inlined, inner
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, lane_sum, load, splat
from rgml_numba.linalg.dense import add_scaled, dot, fill, scale
from rgml_numba.methods.rgml.pairs.indexed import Block, IndexPointer

CYCLES, CONTRASTS = 0, -1
"""In place of a number of random pairs: the default for a robust loss, and that for the Gaussian one."""

TIE = 1e-10
"""Rows are tied when their squared distance is below this share of their squared distance from the class
mean. The direction between them would be mostly rounding error."""

_MAX_DRAWS = 32


class Urn(NamedTuple):
    """For each row of the blocks: its position in X, its class's weight up to it, and its margin for ties.

    `others` lists, for each class, the rows that are not tied with its first.
    """

    order: IndexPointer
    cumulative: Pointer
    margins: Pointer
    others: IndexPointer


@inlined
def _squared_distance(x: Pointer, y: Pointer, size: int) -> float:
    total = splat(0.0)
    for j in range(0, size, LANES):
        gap = load(x, j) - load(y, j)
        total = fma(gap, gap, total)
    distance: float = lane_sum(total)
    return distance


@inner
def fill_urn(urn: Urn, block: Block, weights: Pointer, weighted: bool, size: int) -> tuple[int, float]:
    """Returns the number of the class's `others`, and its weight."""
    start, found, running = block.first_row, 0, 0.0
    for i in range(block.row_count):
        row = at(block.rows, i * size)
        running += weights[urn.order[start + i]] if weighted else 1.0
        urn.cumulative[start + i], urn.margins[start + i] = running, TIE * dot(row, row, size)
        urn.others[start + found] = i
        found += _squared_distance(row, block.rows, size) > urn.margins[start + i]
    return found, running


@inlined
def scramble(counter: int) -> int:
    """SplitMix64: 64 random bits from a counter."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ (bits >> np.uint64(31))))


@inlined
def pick(bits: int, count: int, cumulative: Pointer, weighted: bool) -> int:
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
def _lay_cycles(block: Block, cumulative: Pointer, weighted: bool, counter: int) -> None:
    """Pair each place of a shuffled cycle with the next, then with the one after, and so on.

    A row has one place. With weights there is a place for each pair, and the rows share them in proportion.
    """
    pairs, length, row = block.pairs, block.pair_count if weighted else block.row_count, 0
    step = cumulative[block.row_count - 1] / length
    offset = (scramble(counter) & 0xFFFFFFFF) * 2.0**-32
    for i in range(length):
        while weighted and row < block.row_count - 1 and cumulative[row] <= (i + offset) * step:
            row += 1
        other = pick(scramble(counter - 1 - i) & 0xFFFFFFFF, i + 1, cumulative, False)
        pairs[2 * i] = pairs[2 * other]
        pairs[2 * other] = row if weighted else i
    place, partner = 0, 1
    for i in range(block.pair_span):
        partner -= length * (partner >= length)
        pairs[2 * i], pairs[2 * i + 1] = pairs[2 * place], pairs[2 * partner]
        place, partner = place + 1, partner + 1
        if place == length:
            place, partner = 0, (partner + 1) % length


@inner
def draw_pairs(
    urn: Urn, block: Block, distinct: int, weighted: bool, cycles: bool, seed: int, size: int
) -> None:
    """Fill the block with untied pairs, in proportion to w_i·w_j: in `cycles`, or each drawn by itself."""
    start, count, rows = block.first_row, block.row_count, block.rows
    cumulative, margins = at(urn.cumulative, start), at(urn.margins, start)
    # A class's stream is named after its first row, so renaming the labels changes nothing.
    counter = scramble(scramble(seed + 1) + urn.order[start])
    if cycles:
        _lay_cycles(block, cumulative, weighted, counter)
    for i in range(block.pair_span):
        first, second, high = block.pairs[2 * i], block.pairs[2 * i + 1], 0
        for attempt in range(_MAX_DRAWS):
            if attempt or not cycles:
                counter += 1
                bits = scramble(counter)
                high = (bits >> 32) & 0xFFFFFFFF
                first = pick(high, count, cumulative, weighted)
                second = pick(bits & 0xFFFFFFFF, count, cumulative, weighted)
            if _squared_distance(at(rows, first * size), at(rows, second * size), size) > margins[first]:
                break
        else:
            # Nearly every pair is tied, so take one that is known not to be.
            first, second = urn.others[start + ((high * distinct) >> 32)], 0
        block.pairs[2 * i], block.pairs[2 * i + 1] = first, second


@inner
def contrast_rows(urn: Urn, block: Block, weights: Pointer, weighted: bool, size: int) -> int:
    """Replace the rows by Helmert's contrasts, whose mean s·sᵀ is that of all pairs, and return how many.

    A contrast is a row less the mean of those before it. Each is paired with the first row, which becomes zero.
    """
    mean, count, pair_mass, start = block.rows, 0, 0.0, block.first_row
    total = urn.cumulative[start + block.row_count - 1]
    for i in range(1, block.row_count):
        row, before = at(block.rows, i * size), urn.cumulative[start + i - 1] / total
        weight = (weights[urn.order[start + i]] if weighted else 1.0) / total
        add_scaled(-1.0, mean, row, size)
        add_scaled(weight / (before + weight), row, mean, size)
        scale(math.sqrt(before * (weight / (before + weight))), row, row, size)
        block.pairs[2 * count] = i
        count, pair_mass = count + (dot(row, row, size) > 0.0), pair_mass + weight * before
    fill(mean, size, 0.0)
    scale(math.sqrt(count) / math.sqrt(pair_mass), block.rows, block.rows, block.row_count * size)
    return count
