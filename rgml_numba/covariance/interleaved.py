"""Where windows are held while they are estimated, in the layout of `linalg.lanes`.

Short windows take a lane each. A long or lone one is dealt out `together` over all the lanes, which then hold
the same matrices and add up their sums.
"""

import math
from typing import NamedTuple

from numba.extending import register_jitable

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import (
    Lanes,
    Pointer,
    at,
    fma,
    lane_max,
    lane_sum,
    larger,
    smaller,
    splat8,
    where_above,
)
from rgml_numba.core.precision import CELL_TERMS, DOUBLE, negligible
from rgml_numba.linalg import lanes
from rgml_numba.linalg.lanes import WIDTH, get, put

BLOCK = 4
"""Rows go through the products this many at a time, and are stored so: (blocks, p, BLOCK)."""

RUN = 4 * BLOCK
"""So many rows are weighed together, so that the products need not wait for each division."""

ROUNDING_TAILS = 30.0
"""How far above its usual size rounding may reach, as at the ends of a filtered signal."""


class Rounding(NamedTuple):
    """The shares that may be rounding: of a `cell`, of the columns in a `combination`, and of other columns.

    A filter turns a stuck channel into such a `residue`. Below `least_residue` times that, only units are left.
    The type's numbers are `precision` apart at 1, and storing one may lose a `step` of that size.
    """

    precision: float
    step: float
    cell: float
    combination: float
    residue: float
    least_residue: float


register_jitable(negligible)


@register_jitable  # type: ignore[untyped-decorator]
def rounding_of(precision: float, n: int, p: int, ridged: bool) -> Rounding:
    """For windows of this type and shape. Filters work in double precision, whatever they are stored in."""
    residue = negligible(DOUBLE, n * p)
    # A quarter of the digits may have gone with what was subtracted, such as a common reference.
    combination = negligible(precision, lost=0.25)
    cell, least_residue = negligible(precision, min(p, CELL_TERMS)), 0.0 if ridged else residue * residue
    return Rounding(precision, negligible(precision), cell, combination, residue, least_residue)


class Space(NamedTuple):
    """`depth` rows in each lane, of which `live` marks the real ones. The estimate is A = (WᵀW)⁻¹.

    Each channel takes `parts` of the p columns: two if it is complex.
    """

    p: int
    n: int
    depth: int
    together: bool
    parts: int
    # One entry for each row: the rows less their `origin`, their weights in the cost, and their xᵀA⁻¹x.
    rows: Pointer
    live: Pointer
    shares: Pointer
    lengths: Pointer
    pilot_lengths: Pointer
    # The estimate: W, and right after it the location. `fallback` holds both while a start is on trial.
    whitener: Pointer
    location: Pointer
    fallback: Pointer
    # Squares: the weighted scatter, its last excess over I, and the ridge's whitened target.
    scatter: Pointer
    last_excess: Pointer
    target: Pointer
    spare: Pointer
    # One entry for each column. `rounded` is 0 for a column of exact integers, and else 1.
    rounded: Pointer
    origin: Pointer
    scales: Pointer
    whitened_location: Pointer
    pull: Pointer
    last_shift: Pointer
    # A run of whitened rows, and the weights of its rows.
    block: Pointer
    weights: Pointer
    # How often the commonest row comes, and the rarest. The sum of the `shares`, and the n of the mean.
    repeats: Pointer
    total_share: Pointer
    divisor: Pointer
    ridge: Pointer


@inlined
def depth_of(n: int, together: bool) -> int:
    """The rows in each lane, with padding."""
    depth = (n + WIDTH - 1) // WIDTH if together else n
    return (depth + BLOCK - 1) // BLOCK * BLOCK


@inlined
def space_size(n: int, p: int, together: bool) -> int:
    """How many values a `Space` takes."""
    return WIDTH * (depth_of(n, together) * (p + 4) + 6 * p * p + (8 + RUN) * p + 3 * RUN + 5)


@inlined
def place(row: int, column: int, p: int) -> int:
    """Which entry of `rows` holds this cell."""
    return (row & -BLOCK) * p + column * BLOCK + (row & (BLOCK - 1))


@compact
def carve(memory: Pointer, n: int, p: int, together: bool, parts: int) -> Space:
    """Name the parts of `memory`, which must be zero, and mark the live rows."""
    depth = depth_of(n, together)
    run, square, line = WIDTH * depth, WIDTH * p * p, WIDTH * p
    live = at(memory, run * p)
    for i in range(n if together else WIDTH * n):
        live[i] = 1.0
    whitener = at(live, 4 * run)
    squares = at(whitener, 2 * (square + line))
    lines = at(squares, 4 * square)
    weights = at(lines, (6 + RUN) * line)
    counts = at(weights, 3 * RUN * WIDTH)
    return Space(
        p, n, depth, together, parts, memory, live, at(live, run), at(live, 2 * run), at(live, 3 * run),
        whitener, at(whitener, square), at(whitener, square + line),
        squares, at(squares, square), at(squares, 2 * square), at(squares, 3 * square),
        lines, at(lines, line), at(lines, 2 * line), at(lines, 3 * line), at(lines, 4 * line),
        at(lines, 5 * line), at(lines, 6 * line), weights, counts, at(counts, 2 * WIDTH), at(counts, 3 * WIDTH),
        at(counts, 4 * WIDTH),
    )  # fmt: skip


@compact
def spread_out(space: Space, source: Pointer, count: int, first: int, size: int, out: Pointer) -> None:
    """Copy the items of `size` values that go with the windows from `first` on."""
    for i in range(size if space.together else 0):
        put(out, i, splat8(source[first * size + i]))
    for lane in range(0 if space.together else WIDTH):
        lanes.copy_strided(at(source, min(first + lane, count - 1) * size), 1, at(out, lane), WIDTH, size)


@inlined
def surplus_of(space: Space) -> Lanes:
    """How many more times the commonest row comes than the rarest."""
    return get(space.repeats, 0, splat8(0.0)) - get(space.repeats, 1, splat8(0.0))


@inlined
def window_sum(value: Lanes, together: bool) -> Lanes:
    """Each window's total, from each lane's."""
    return splat8(lane_sum(value)) if together else value


@inlined
def window_max(value: Lanes, together: bool) -> Lanes:
    """Each window's largest value, from each lane's."""
    return splat8(lane_max(value)) if together else value


@compact
def median(values: Pointer, count: int, together: bool, skipped: Lanes) -> Lanes:
    """Each window's lower median, without its `skipped` least values. NaN stands for no value.

    The range is split at the mean and then where the counts suggest, and drawn in to the values that it holds,
    so no lane needs a branch.
    """
    present = total = zero = splat8(0.0)
    lowest, highest = zero + math.inf, zero - math.inf
    for i in range(count):
        value = get(values, i, zero)
        present += where_above(math.inf, value, 1.0, 0.0)
        total += where_above(math.inf, value, value, 0.0)
        lowest, highest = smaller(value, lowest), larger(value, highest)
    present = window_sum(present, together)
    middle, present = window_sum(total, together) / present, present - skipped
    lowest, highest = -window_max(-lowest, together), window_max(highest, together)
    # How far each end is from the middle rank. An end that stays counts for less, as in the Illinois method.
    at_lowest = at_highest = present
    while lane_max(where_above(highest, lowest, 1.0, 0.0)) > 0.0:
        middle = where_above(highest, middle, larger(middle, lowest), lowest)
        above, next_up, next_down = zero, highest, lowest
        for i in range(count):
            value = get(values, i, zero)
            above += where_above(value, middle, 1.0, 0.0)
            next_up = smaller(where_above(value, middle, value, math.inf), next_up)
            next_down = larger(where_above(value, middle, -math.inf, value), next_down)
        next_up, next_down = -window_max(-next_up, together), window_max(next_down, together)
        surplus = 2.0 * window_sum(above, together) - present
        lowest = where_above(surplus, 0.0, next_up, where_above(surplus, -2.0, next_down, lowest))
        highest = where_above(surplus, 0.0, highest, next_down)
        at_lowest = where_above(surplus, 0.0, surplus, 0.7 * at_lowest)
        at_highest = where_above(surplus, 0.0, 0.7 * at_highest, -surplus)
        share = smaller(larger(at_lowest / (at_lowest + at_highest), 0.1), 0.9)
        middle = (1.0 - share) * lowest + share * highest
    return where_above(present, 0.0, lowest, math.nan)


@compact
def _column_median(space: Space, column: int, stride: int, of_sizes: bool) -> Lanes:
    """Over every `stride`-th row: the median of the values, or of the sizes of those that are not zero."""
    zero, count = splat8(0.0), 0
    for row in range(0, space.depth, stride):
        value = get(space.rows, place(row, column, space.p), zero)
        if of_sizes:
            value = where_above(abs(value), 0.0, abs(value), math.nan)
        put(space.lengths, count, where_above(get(space.live, row, zero), 0.0, value, math.nan))
        count += 1
    return median(space.lengths, count, space.together, zero)


@compact
def shift_column(space: Space, column: int, shift: Lanes, floor: Lanes) -> None:
    """Subtract `shift`, and put zero where no more than `floor` is left."""
    zero = splat8(0.0)
    for row in range(space.depth):
        cell = place(row, column, space.p)
        moved = (get(space.rows, cell, zero) - shift) * get(space.live, row, zero)
        put(space.rows, cell, where_above(abs(moved), floor, moved, 0.0))


@compact
def drop_zero_rows(space: Space) -> Lanes:
    """Give the rows at the origin a share of 0, and the others 1. Returns how many others there are."""
    count = zero = splat8(0.0)
    for row in range(space.depth):
        size = zero
        for j in range(space.p):
            size += abs(get(space.rows, place(row, j, space.p), zero))
        put(space.shares, row, where_above(size, 0.0, 1.0, 0.0))
        count += get(space.shares, row, zero)
    return window_sum(count, space.together)


@compact
def move_to_mean(space: Space, weights: Pointer) -> None:
    """Put the location at the weighted mean of the rows."""
    mass = zero = splat8(0.0)
    lanes.fill(space.location, space.p, zero)
    for row in range(space.depth):
        weight = get(weights, row, zero)
        mass += weight
        for j in range(space.p):
            cell = get(space.rows, place(row, j, space.p), zero)
            put(space.location, j, fma(weight, cell, get(space.location, j, zero)))
    mass = window_sum(mass, space.together)
    for j in range(space.p):
        put(space.location, j, window_sum(get(space.location, j, zero), space.together) / mass)


@compact
def _residue_below(space: Space, residue: float) -> Lanes:
    """`residue` times the least scale that is linked to the largest by ratios above `residue`.

    A filter's output varies throughout, so a column of rare events or spikes does not count as the largest.
    """
    level = most = zero = splat8(0.0)
    for j in range(space.p):
        varying = zero
        for row in range(space.depth):
            varying += where_above(abs(get(space.rows, place(row, j, space.p), zero)), 0.0, 1.0, 0.0)
        put(space.pull, j, window_sum(varying, space.together))
        most = larger(get(space.pull, j, zero), most)
    for j in range(space.p):
        size = where_above(get(space.pull, j, zero), 0.5 * most, get(space.scales, j, zero), 0.0)
        level = larger(size, level)
    before = zero + math.inf
    while lane_max(where_above(before, level, 1.0, 0.0)) > 0.0:
        before = level
        for j in range(space.p):
            size = get(space.scales, j, zero)
            level = where_above(size, residue * before, smaller(size, level), level)
    return residue * level


@compact
def is_rounded(space: Space, column: int, precision: float) -> Lanes:
    """0 if the column holds only integers, at sizes where its type has fractions too, and else 1."""
    rounded = zero = splat8(0.0)
    for row in range(space.depth):
        size = abs(get(space.rows, place(row, column, space.p), zero))
        fraction = abs(size + 1.0 / DOUBLE - 1.0 / DOUBLE - size)
        rounded = where_above(1.0, size * precision, where_above(fraction, 0.0, 1.0, rounded), 1.0)
        if row % RUN == 0 and lane_max(1.0 - rounded) == 0.0:
            break
    return window_max(rounded, space.together)


@inlined
def _measure_column(space: Space, column: int, centered: bool, stride: int, wanted: Lanes) -> None:
    """In the `wanted` lanes, move the column's median to the origin, and find its median deviation."""
    zero = splat8(0.0)
    if not centered:
        shift = where_above(wanted, 0.0, _column_median(space, column, stride, False), 0.0)
        put(space.origin, column, get(space.origin, column, zero) + shift)
        shift_column(space, column, shift, zero)
    size = _column_median(space, column, stride, True)
    if lane_max(where_above(size, 0.0, 0.0, 1.0)) > 0.0:
        size = where_above(size, 0.0, size, _column_median(space, column, 1, True))
    put(space.scales, column, where_above(wanted, 0.0, size, get(space.scales, column, zero)))


@inlined
def _floor_of(space: Space, column: int, cell: float, residue: Lanes) -> Lanes:
    """The deviation up to which a column may be only rounding."""
    zero = splat8(0.0)
    return get(space.rounded, column, zero) * larger(cell * abs(get(space.origin, column, zero)), residue)


@compact
def standardise(space: Space, centered: bool, stride: int, rounding: Rounding) -> None:
    """Move each column's median to the origin, and find its median deviation: NaN if it is constant.

    Medians are used because a single wild row can make a plain covariance singular. A column whose usual
    deviation is only rounding keeps just the cells that stand out from that. Every `stride`-th row serves for
    a window that is far from this. Any other is judged by all its rows, so that their order does not matter.
    """
    zero = splat8(0.0)
    for j in range(space.p):
        put(space.rounded, j, is_rounded(space, j, rounding.precision))
        put(space.origin, j, zero)
    doubtful, margin = zero + 1.0, ROUNDING_TAILS if stride > 1 else 1.0
    while True:
        for j in range(space.p):
            _measure_column(space, j, centered, stride, doubtful)
        residue, doubtful = _residue_below(space, margin * rounding.residue), zero
        for j in range(space.p):
            size = get(space.scales, j, zero)
            floor = _floor_of(space, j, margin * rounding.cell, residue)
            doubtful = where_above(size, floor, doubtful, where_above(size, 0.0, 1.0, doubtful))
        if lane_max(doubtful) == 0.0:
            return
        if stride == 1:
            break
        stride, margin = 1, 1.0
    for j in range(space.p):
        size = get(space.scales, j, zero)
        floor = where_above(size, rounding.least_residue * residue, residue, 0.0)
        floor = _floor_of(space, j, rounding.cell, floor)
        floor = where_above(size, floor, 0.0, where_above(size, 0.0, ROUNDING_TAILS * floor, 0.0))
        if lane_max(floor) > 0.0:
            shift_column(space, j, zero, floor)
            put(space.scales, j, where_above(floor, 0.0, _column_median(space, j, 1, True), size))
