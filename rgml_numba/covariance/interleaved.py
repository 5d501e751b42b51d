"""Where windows are held while they are estimated, in the layout of `linalg.lanes`.

Short windows take a lane each. A long or lone one is dealt out `together` over all the lanes, which then hold
the same matrices and add up their sums.
"""

import math
from typing import NamedTuple

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import (
    Lanes,
    Pointer,
    at,
    lane_max,
    lane_sum,
    larger,
    smaller,
    splat8,
    where_above,
)
from rgml_numba.linalg.lanes import WIDTH, get, put

BLOCK = 4
"""Rows go through the products this many at a time, and are stored so: (blocks, p, BLOCK)."""


class Space(NamedTuple):
    """`depth` rows in each lane, of which `live` marks the real ones. The estimate is A = (WᵀW)⁻¹."""

    p: int
    n: int
    depth: int
    together: bool
    # One entry for each row. The rows are kept less their `origin`, and `lengths` are their xᵀA⁻¹x.
    rows: Pointer
    live: Pointer
    lengths: Pointer
    # Squares: W, the weighted scatter, its last excess over I, and the ridge's whitened target.
    whitener: Pointer
    scatter: Pointer
    last_excess: Pointer
    target: Pointer
    spare: Pointer
    # One entry for each column.
    origin: Pointer
    scales: Pointer
    location: Pointer
    pull: Pointer
    last_shift: Pointer
    # A block of whitened rows, and the weights of its rows.
    block: Pointer
    weights: Pointer
    # The most weight that a row may have in Tyler's location: now, and after the next step.
    ceilings: Pointer


@inlined
def depth_of(n: int, together: bool) -> int:
    """The rows in each lane, with padding."""
    depth = (n + WIDTH - 1) // WIDTH if together else n
    return (depth + BLOCK - 1) // BLOCK * BLOCK


@inlined
def space_size(n: int, p: int, together: bool) -> int:
    """How many values a `Space` takes."""
    return WIDTH * (depth_of(n, together) * (p + 2) + 5 * p * p + (5 + BLOCK) * p + 4 * BLOCK + 2)


@inlined
def place(row: int, column: int, p: int) -> int:
    """Which entry of `rows` holds this cell."""
    return (row & -BLOCK) * p + column * BLOCK + (row & (BLOCK - 1))


@compact
def carve(memory: Pointer, n: int, p: int, together: bool) -> Space:
    """Name the parts of `memory`, which must be zero, and mark the live rows."""
    depth = depth_of(n, together)
    run, square, line = WIDTH * depth, WIDTH * p * p, WIDTH * p
    live = at(memory, run * p)
    for i in range(n if together else WIDTH * n):
        live[i] = 1.0
    squares = at(live, 2 * run)
    lines = at(squares, 5 * square)
    return Space(
        p, n, depth, together, memory, live, at(live, run),
        squares, at(squares, square), at(squares, 2 * square), at(squares, 3 * square), at(squares, 4 * square),
        lines, at(lines, line), at(lines, 2 * line), at(lines, 3 * line), at(lines, 4 * line),
        at(lines, 5 * line), at(lines, (5 + BLOCK) * line), at(lines, (5 + BLOCK) * line + 4 * BLOCK * WIDTH),
    )  # fmt: skip


@inlined
def window_sum(value: Lanes, together: bool) -> Lanes:
    """Each window's total, from each lane's."""
    return splat8(lane_sum(value)) if together else value


@inlined
def _window_max(value: Lanes, together: bool) -> Lanes:
    return splat8(lane_max(value)) if together else value


@compact
def median(values: Pointer, count: int, together: bool) -> tuple[Lanes, Lanes]:
    """Each window's lower median, or NaN if it has no values; and how many it has. NaN stands for no value.

    The range is halved by counting and drawn in to the values that it holds, so no lane needs a branch.
    """
    zero = splat8(0.0)
    present, lowest, highest = zero, zero + math.inf, zero - math.inf
    for i in range(count):
        value = get(values, i, zero)
        present += where_above(math.inf, value, 1.0, 0.0)
        lowest, highest = smaller(value, lowest), larger(value, highest)
    present = window_sum(present, together)
    lowest, highest = -_window_max(-lowest, together), _window_max(highest, together)
    while lane_max(where_above(highest, lowest, 1.0, 0.0)) > 0.0:
        middle = 0.5 * lowest + 0.5 * highest
        middle = where_above(highest, middle, middle, lowest)
        above, next_up, next_down = zero, highest, lowest
        for i in range(count):
            value = get(values, i, zero)
            above += where_above(value, middle, 1.0, 0.0)
            next_up = where_above(value, middle, smaller(value, next_up), next_up)
            next_down = where_above(value, middle, next_down, larger(value, next_down))
        next_up, next_down = -_window_max(-next_up, together), _window_max(next_down, together)
        surplus = 2.0 * window_sum(above, together) - present
        lowest = where_above(surplus, 0.0, next_up, where_above(surplus, -2.0, next_down, lowest))
        highest = where_above(surplus, 0.0, highest, next_down)
    return where_above(present, 0.0, lowest, math.nan), present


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
    return median(space.lengths, count, space.together)[0]


@compact
def standardise(space: Space, centered: bool, stride: int) -> None:
    """Move each column's median to the origin, and find its scale: NaN if it is constant.

    Medians are used because a single wild row can make a plain covariance singular.
    """
    zero = splat8(0.0)
    for j in range(space.p):
        put(space.location, j, zero)
        put(space.origin, j, zero if centered else _column_median(space, j, stride, False))
        for row in range(0 if centered else space.depth):
            cell = place(row, j, space.p)
            moved = get(space.rows, cell, zero) - get(space.origin, j, zero)
            put(space.rows, cell, where_above(get(space.live, row, zero), 0.0, moved, 0.0))
        size = _column_median(space, j, stride, True)
        if lane_max(where_above(size, 0.0, 0.0, 1.0)) > 0.0:
            size = where_above(size, 0.0, size, _column_median(space, j, 1, True))
        put(space.scales, j, 1.4826 * size)
