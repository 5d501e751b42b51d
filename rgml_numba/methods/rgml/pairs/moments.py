"""The passes over a labelled table that the whitening needs: class means, scatters, and two quick screens."""

import math
from typing import NamedTuple

from rgml_numba._compiler.kernels import Vector, compact, inner
from rgml_numba._compiler.simd import (
    LANES,
    Pointer,
    at,
    lane_max,
    larger,
    load,
    smaller,
    splat,
    store,
    where_above,
)
from rgml_numba.data.screening import WILD
from rgml_numba.linalg.dense import add_scaled, fill, padded, scale
from rgml_numba.linalg.routines import cross
from rgml_numba.methods.rgml.pairs.indexed import Block, Blocks, IndexPointer, block_in, chunk_of

_PROBES, _MODE_PROBES = 256, 96


class Moments(NamedTuple):
    """What is known of a table whose `span` rows, padding included, lie class by class in `rows`."""

    p: int
    gemm: int
    span: int
    rows: Pointer
    trust: Pointer
    # For each column. `errors` is what rounding explains.
    lowest: Pointer
    highest: Pointer
    errors: Pointer
    # A row for each class.
    means: Pointer
    # Squares, and scratch for a chunk of rows.
    within: Pointer
    between: Pointer
    spare: Pointer


@inner
def lay_out(p: int, count: int, gemm: int, span: int, rows: Pointer, within: Pointer) -> Moments:
    """The moments of no rows yet, for `count` classes, in the memory from `within` on. `trust` comes last."""
    size = padded(p)
    between, spare = at(within, size * size), at(within, 2 * size * size)
    lowest = at(spare, chunk_of(size) * size)
    highest, errors, means = at(lowest, size), at(lowest, 2 * size), at(lowest, 3 * size)
    fill(errors, size, 0.0)
    return Moments(
        p, gemm, span, rows, at(means, count * size), lowest, highest, errors, means, within, between, spare
    )


@inner
def centre_class(
    table: Moments,
    k: int,
    block: Block,
    X: Pointer,
    order: IndexPointer,
    trusted: Pointer,
    has_trust: bool,
    ranges: Pointer,
) -> float:
    """Copy a class's rows less their trusted mean, and widen the columns' `ranges`. Returns the total trust."""
    p, size, count, rows = table.p, padded(table.p), block.row_count, block.rows
    members, trust = at(order, block.first_row), at(table.trust, block.first_row)
    mean, total, anchor = at(table.means, k * size), 0.0, 0
    if count == 0:
        fill(mean, size, 0.0)
        return total
    fill(at(rows, count * size), (block.row_span - count) * size, 0.0)
    fill(at(trust, block.row_span - LANES), LANES, 0.0)
    for i in range(count):
        source, row = at(X, members[i] * p), at(rows, i * size)
        store(row, size - LANES, splat(0.0))
        for j in range(0, p - LANES + 1, LANES):
            store(row, j, load(source, j))
        for j in range(p & -LANES, p):
            row[j] = source[j]
        trust[i] = trusted[members[i]] if has_trust else 1.0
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
    return total


@compact
def scatter_between(table: Moments, masses: Vector, mass: float, mean: Pointer) -> None:
    """The scatter of the class means, which it overwrites, and their weighted `mean`."""
    size, count, means, heaviest = padded(table.p), len(masses), table.means, 0
    for k in range(count):
        heaviest = k if masses[k] > masses[heaviest] else heaviest
    scale(1.0, at(means, heaviest * size), mean, size)
    fill(table.spare, size, 0.0)
    for k in range(count):
        add_scaled(-1.0, mean, at(means, k * size), size)
        add_scaled(masses[k] / mass, at(means, k * size), table.spare, size)
    add_scaled(1.0, table.spare, mean, size)
    for k in range(count):
        add_scaled(-1.0, table.spare, at(means, k * size), size)
        scale(math.sqrt(masses[k] / mass), at(means, k * size), at(means, k * size), size)
    cross(table.gemm, means, means, table.between, count, size)


@inner
def may_hold_wild_rows(table: Moments) -> bool:
    """Whether, in some column, most of the steps between rows are tiny beside its range."""
    size = padded(table.p)
    for j in range(0, size, LANES):
        tiny, votes = (load(table.highest, j) - load(table.lowest, j)) / WILD, splat(0.0)
        for i in range(j, (table.span - 1) * size, (1 + table.span // _PROBES) * size):
            step = abs(load(table.rows, i) - load(table.rows, i + size))
            votes += where_above(step, tiny, -1.0, where_above(step, 0.0, 1.0, 0.0))
        if lane_max(votes) > 0.0:
            return True
    return False


@inner
def may_hold_mode(table: Moments, blocks: Blocks) -> bool:
    """Whether one value fills half of a column in a sample of the rows, by Boyer and Moore's vote."""
    size, stride = padded(table.p), 1 + table.span // _MODE_PROBES
    for j in range(0, size, LANES):
        error, mode, lead = 2.0 * load(table.errors, j), splat(0.0), splat(0.0)
        for electing in range(1, -1, -1):
            lead, turn = splat(0.0), 0
            for k in range(blocks.class_count):
                block = block_in(blocks, k)
                while turn < block.row_count:
                    value = load(block.rows, turn * size + j) + load(table.means, k * size + j)
                    weight = table.trust[block.first_row + turn]
                    lead += where_above(abs(value - mode), error, -weight, weight)
                    if electing:
                        mode, lead = where_above(0.0, lead, value, mode), abs(lead)
                    turn += stride
                turn -= block.row_count
        # The lanes past the last column have no error.
        if lane_max(where_above(error, 0.0, lead, 0.0)) > 0.0:
            return True
    return False
