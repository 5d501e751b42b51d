"""`whiten_and_draw`'s passes over the classes, which threads share: centre, whiten, and draw pairs.

Classes are taken in strips that depend on the table alone, so no sum depends on the number of threads.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import inlined, inner
from rgml_numba._compiler.linking import address_of
from rgml_numba._compiler.sharing import share_of
from rgml_numba._compiler.signatures import reader_of, size_of, struct
from rgml_numba._compiler.simd import LANES, Pointer, at, larger, load, smaller, splat, store
from rgml_numba.linalg.dense import fill, padded, scale
from rgml_numba.linalg.routines import TRIANGULAR, cross, product_of
from rgml_numba.methods.rgml.pairs.indexed import (
    FIRST_PAIR,
    FIRST_ROW,
    LAYOUT_WIDTH,
    PAIR_COUNT,
    ROW_COUNT,
    IndexPointer,
    find_distinct,
    squared_distance,
)

_MAX_DRAWS = 32


@struct
class Table:
    """What the passes read and write. Each class has a padded run of rows, which `layout` locates."""

    # The input, in the caller's order.
    X: Pointer
    p: int
    weights: Pointer
    has_weights: bool
    trusted: Pointer
    has_trusted: bool
    seed: int
    gemm: int
    # One per class.
    class_count: int
    layout: IndexPointer
    masses: Pointer
    means: Pointer
    distinct: IndexPointer
    # One per row. Whitening replaces the trust in `shares` by each class's cumulative weights.
    order: IndexPointer
    shares: Pointer
    centred: Pointer
    rows: Pointer
    margins: Pointer
    others: IndexPointer
    # One per strip, which `strip_at` locates.
    strip_count: int
    strips: Pointer
    # Known only after the first pass.
    whitener: Pointer
    pairs: IndexPointer


TABLE_SIZE, table_at = size_of(Table), reader_of(Table)


@inlined
def strip_at(table: Table, strip: int) -> Pointer:
    """Where a strip's results begin: its columns' lowest and highest values, then its scatter."""
    size = padded(table.p)
    return at(table.strips, strip * (size + 2) * size)


@inlined
def run_of(table: Table, first: int, last: int) -> tuple[int, int]:
    """The first row of classes `first` to `last` − 1, and how many they take with their padding."""
    start, final = table.layout[first * LAYOUT_WIDTH + FIRST_ROW], at(table.layout, (last - 1) * LAYOUT_WIDTH)
    return start, final[FIRST_ROW] + padded(final[ROW_COUNT]) - start


@inner
def _centre_class(table: Table, k: int, ranges: Pointer) -> float:
    """Copy a class's rows less their trusted mean, and widen the columns' ranges. Returns the total trust."""
    X, p, size, entry = table.X, table.p, padded(table.p), at(table.layout, k * LAYOUT_WIDTH)
    first, count = entry[FIRST_ROW], entry[ROW_COUNT]
    members, trust = at(table.order, first), at(table.shares, first)
    rows, mean = at(table.centred, first * size), at(table.means, k * size)
    total, anchor = 0.0, 0
    if count == 0:
        fill(mean, size, 0.0)
        return total
    fill(at(rows, count * size), (padded(count) - count) * size, 0.0)
    for i in range(count):
        source, row = at(X, members[i] * p), at(rows, i * size)
        store(row, size - LANES, splat(0.0))
        for j in range(0, p - LANES + 1, LANES):
            store(row, j, load(source, j))
        for j in range(p & -LANES, p):
            row[j] = source[j]
        trust[i] = table.trusted[members[i]] if table.has_trusted else 1.0
        total += trust[i]
        anchor = i if trust[i] > trust[anchor] else anchor
    for j in range(0, size, LANES):
        # Measuring from one of the rows makes a constant column exactly zero, whatever its offset.
        origin, shift = load(rows, anchor * size + j), splat(0.0)
        lowest, highest = load(ranges, j), load(ranges, size + j)
        for i in range(count):
            value = load(rows, i * size + j)
            shift += trust[i] * (value - origin)
            if trust[i] > 0.0:
                lowest, highest = smaller(lowest, value), larger(highest, value)
        shift /= larger(total, 1e-300)
        for i in range(count):
            store(rows, i * size + j, (load(rows, i * size + j) - origin) - shift)
        store(mean, j, origin + shift)
        store(ranges, j, lowest)
        store(ranges, size + j, highest)
    if table.has_trusted:
        weighted = at(table.rows, first * size)
        for i in range(padded(count)):
            scale(trust[i] if i < count else 0.0, at(rows, i * size), at(weighted, i * size), size)
    return total


@inner
def _centre_share(header: int, thread: int, threads: int) -> None:
    """Each class's mean and total trust, and each strip's ranges and trusted within-class scatter."""
    table = table_at(header)
    size, (first_strip, last_strip) = padded(table.p), share_of(table.strip_count, thread, threads)
    for strip in range(first_strip, last_strip):
        first, last = share_of(table.class_count, strip, table.strip_count)
        ranges = strip_at(table, strip)
        fill(ranges, size, math.inf)
        fill(at(ranges, size), size, -math.inf)
        for k in range(first, last):
            table.masses[k] = _centre_class(table, k, ranges)
        start, span = run_of(table, first, last)
        weighted = at(table.rows if table.has_trusted else table.centred, start * size)
        cross(table.gemm, at(table.centred, start * size), weighted, at(ranges, 2 * size), span, size)


@inner
def _whiten_share(header: int, thread: int, threads: int) -> None:
    """Whiten the rows. Leave each class's total weight, and how many of its rows differ from its first."""
    table = table_at(header)
    size, (first_strip, last_strip) = padded(table.p), share_of(table.strip_count, thread, threads)
    for strip in range(first_strip, last_strip):
        first, last = share_of(table.class_count, strip, table.strip_count)
        start, span = run_of(table, first, last)
        centred, rows = at(table.centred, start * size), at(table.rows, start * size)
        product_of(table.gemm, TRIANGULAR, centred, table.whitener, rows, span, size)
        for k in range(first, last):
            entry, running = at(table.layout, k * LAYOUT_WIDTH), 0.0
            start, count = entry[FIRST_ROW], entry[ROW_COUNT]
            table.distinct[k] = find_distinct(
                at(table.rows, start * size), count, size, at(table.margins, start), at(table.others, start)
            )
            for i in range(start, start + count):
                running += table.weights[table.order[i]] if table.has_weights else 1.0
                table.shares[i] = running
            table.masses[k] = running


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
def _draw_pairs(table: Table, k: int) -> None:
    """Draw untied pairs of class k, in proportion to w_i·w_j."""
    size, entry = padded(table.p), at(table.layout, k * LAYOUT_WIDTH)
    start, count, weighted = entry[FIRST_ROW], entry[ROW_COUNT], table.has_weights
    rows, pairs = at(table.rows, start * size), at(table.pairs, 2 * entry[FIRST_PAIR])
    cumulative, margins = at(table.shares, start), at(table.margins, start)
    # A class's stream is named after its first row, so renaming the labels changes nothing.
    counter = _scramble(_scramble(table.seed + 1) + table.order[start])
    for i in range(padded(entry[PAIR_COUNT])):
        first = second = high = 0
        for _ in range(_MAX_DRAWS):
            counter += 1
            bits = _scramble(counter)
            high = (bits >> 32) & 0xFFFFFFFF
            first = _pick(high, count, cumulative, weighted)
            second = _pick(bits & 0xFFFFFFFF, count, cumulative, weighted)
            if squared_distance(at(rows, first * size), at(rows, second * size), size) > margins[first]:
                break
        else:
            # Nearly every pair is tied, so take one that is known not to be.
            first, second = table.others[start + ((high * table.distinct[k]) >> 32)], 0
        pairs[2 * i], pairs[2 * i + 1] = first, second


@inner
def _draw_share(header: int, thread: int, threads: int) -> None:
    table = table_at(header)
    first, last = share_of(table.class_count, thread, threads)
    for k in range(first, last):
        _draw_pairs(table, k)


centring, whitening, drawing = map(address_of, (_centre_share, _whiten_share, _draw_share))
