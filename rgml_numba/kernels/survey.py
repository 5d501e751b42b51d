"""From a labelled table to whitened rows and sampled pairs, in one call."""

import math
from typing import Any

import numpy as np

from rgml_numba.kernels.compilation import Indices, Matrix, Vector, brief_kernel, inner, kernel
from rgml_numba.kernels.dense import (
    CACHE_LINE,
    add_scaled,
    aligned,
    cholesky,
    eliminate,
    fill,
    invert_upper,
    padded,
    scale,
)
from rgml_numba.kernels.foreign import cross, multiply
from rgml_numba.kernels.pairs import (
    FIRST_PAIR,
    FIRST_ROW,
    LABEL,
    LAYOUT_WIDTH,
    PAIR_COUNT,
    ROW_COUNT,
    IndexPointer,
    draw_pairs,
    find_distinct,
)
from rgml_numba.kernels.simd import (
    LANES,
    Pointer,
    at,
    keep_alive,
    lane_max,
    larger,
    load,
    splat,
    store,
    where_above,
)

READY, NOT_FINITE, MAYBE_WILD, REDUNDANT_COLUMNS, NO_PAIRS, TOO_FEW_PAIRS = range(6)
MEAN, VARIANCE, REDUNDANT, LOWEST, HIGHEST, COLUMN_FACTS = range(6)

WILD = 100.0
"""A value is wild when it lies this many robust spreads from the rest of its column."""

_TOTAL_SHARE = 1e-3
"""Of the total scatter in the target T, which keeps T regular when a column is constant in every class."""

DEPENDENT = 1e-11
"""A column is redundant when the earlier ones leave less than this share of its variance unexplained."""

ROUNDING = 16 * 2.0**-52
_PROBES = 256


@inner
def _group(codes: Indices, layout: IndexPointer, class_count: int, order: IndexPointer) -> None:
    """Give each class a padded run of `order` that lists its rows."""
    for k in range(class_count):
        layout[k * LAYOUT_WIDTH + ROW_COUNT] = 0
    for code in codes:
        layout[code * LAYOUT_WIDTH + ROW_COUNT] += 1
    start = 0
    for k in range(class_count):
        entry = at(layout, k * LAYOUT_WIDTH)
        entry[LABEL], entry[FIRST_ROW] = k, start
        start += padded(entry[ROW_COUNT])
        entry[ROW_COUNT] = 0
    for i in range(len(codes)):
        entry = at(layout, codes[i] * LAYOUT_WIDTH)
        order[entry[FIRST_ROW] + entry[ROW_COUNT]] = i
        entry[ROW_COUNT] += 1


@inner
def _centre_class(
    X: Matrix, members: IndexPointer, count: int, trust: Pointer, rows: Pointer, mean: Pointer, facts: Pointer
) -> float:
    """Copy a class's rows less their trusted mean, and widen the columns' ranges. Returns the total trust."""
    p = X.shape[1]
    size = padded(p)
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
        total += trust[i]
        anchor = i if trust[i] > trust[anchor] else anchor
    for j in range(0, size, LANES):
        # Measuring from one of the rows makes a constant column exactly zero, whatever its offset.
        origin, shift = load(rows, anchor * size + j), splat(0.0)
        lowest, highest = load(facts, LOWEST * size + j), load(facts, HIGHEST * size + j)
        for i in range(count):
            value = load(rows, i * size + j)
            shift += trust[i] * (value - origin)
            if trust[i] > 0.0:
                lowest, highest = where_above(lowest, value, value, lowest), larger(highest, value)
        shift /= larger(total, 1e-300)
        for i in range(count):
            store(rows, i * size + j, (load(rows, i * size + j) - origin) - shift)
        store(mean, j, origin + shift)
        store(facts, LOWEST * size + j, lowest)
        store(facts, HIGHEST * size + j, highest)
    return total


@inner
def _add_between(
    gemm: int,
    means: Pointer,
    shares: Pointer,
    count: int,
    scratch: Pointer,
    out: Pointer,
    mean: Pointer,
    size: int,
) -> None:
    """out = the scatter of the class means, and `mean` their weighted mean. Overwrites `means`."""
    heaviest = 0
    for k in range(count):
        heaviest = k if shares[k] > shares[heaviest] else heaviest
    scale(1.0, at(means, heaviest * size), mean, size)
    fill(scratch, size, 0.0)
    for k in range(count):
        add_scaled(-1.0, mean, at(means, k * size), size)
        add_scaled(shares[k], at(means, k * size), scratch, size)
    add_scaled(1.0, scratch, mean, size)
    for k in range(count):
        add_scaled(-1.0, scratch, at(means, k * size), size)
        scale(math.sqrt(shares[k]), at(means, k * size), at(means, k * size), size)
    cross(gemm, means, means, out, count, size)


@inner
def _may_hold_wild_rows(rows: Pointer, count: int, facts: Pointer, size: int) -> bool:
    """Whether, in some column, most of the steps between rows are tiny beside its range."""
    stride = (1 + count // _PROBES) * size
    for j in range(0, size, LANES):
        tiny = (load(facts, HIGHEST * size + j) - load(facts, LOWEST * size + j)) / WILD
        votes = splat(0.0)
        for i in range(j, (count - 1) * size, stride):
            step = abs(load(rows, i) - load(rows, i + size))
            votes += where_above(step, tiny, -1.0, where_above(step, 0.0, 1.0, 0.0))
        if lane_max(votes) > 0.0:
            return True
    return False


@inner
def _mark_redundant(total: Pointer, facts: Pointer, p: int) -> bool:
    """Flag constant columns and those that earlier ones determine, by a Cholesky that skips them."""
    size, found = padded(p), False
    for j in range(p):
        rounding = ROUNDING * larger(abs(facts[LOWEST * size + j]), abs(facts[HIGHEST * size + j]))
        if total[j * size + j] > larger(DEPENDENT * facts[VARIANCE * size + j], rounding * rounding):
            eliminate(total, j, p)
        else:
            facts[REDUNDANT * size + j], found = 1.0, True
    return found


@inner
def _pairs_per_class(p: int, largest_class: int, class_count: int) -> int:
    """The default: enough for p, fewer where many classes inform the centre, and no more than the rows bear."""
    enough = min(max(1024, 64 * p), max(4 * p, (1 << 20) // class_count))
    return max(32, min(enough, 16 * largest_class))


@brief_kernel
def count_codes(labels: Indices) -> int:
    """K if the labels are exactly 0..K−1 and K ≤ 62, so that they can serve as codes; otherwise 0."""
    seen = 0
    for label in labels:
        if not 0 <= label < 62:
            return 0
        seen |= 1 << label
    count = 0
    while seen & 1:
        seen, count = seen >> 1, count + 1
    return 0 if seen else count


@kernel
def survey(
    X: Matrix,
    codes: Indices,
    class_count: int,
    weights: Vector,
    trusted: Vector,
    screen: bool,
    pair_total: int,
    seed: int,
    gemm: int,
) -> tuple[Any, ...]:
    """Whiten by T = 2(within + 10⁻³·total scatter), and draw `pair_total` pairs, or the default for 0.

    `weights` are for π and the pairs and `trusted` for the moments; an empty one stands for all ones.
    Returns a status; the number of classes that have pairs; their layout, π, rows (from `aligned`) and pairs;
    R and R⁻¹ with RᵀR = T; facts about the columns; and the row of X behind each row.
    """
    n, p = X.shape
    size, capacity = padded(p), n + (LANES - 1) * class_count
    square = size * size
    layout = np.empty((class_count, LAYOUT_WIDTH), np.int64)
    priors = np.empty(class_count, np.float64)
    whitened = np.empty(capacity * size + CACHE_LINE, np.float64)
    frame = np.empty((2 * size, size), np.float64)
    facts = np.empty((COLUMN_FACTS, size), np.float64)
    order = np.empty(2 * capacity, np.int64)
    memory = np.empty((capacity + class_count + 1) * size + 2 * square + 2 * capacity + CACHE_LINE, np.float64)
    raw, rows = aligned(memory), aligned(whitened)
    means = at(raw, capacity * size)
    target = at(means, (class_count + 1) * size)
    total, trust = at(target, square), at(target, 2 * square)

    _group(codes, at(layout, 0), class_count, at(order, 0))
    fill(at(facts, 0), LOWEST * size, 0.0)
    fill(at(facts, LOWEST * size), size, math.inf)
    fill(at(facts, HIGHEST * size), size, -math.inf)
    mass, end, largest = 0.0, 0, 0
    for k in range(class_count):
        first, count = layout[k, FIRST_ROW], layout[k, ROW_COUNT]
        for i in range(first, first + count):
            trust[i] = trusted[order[i]] if len(trusted) else 1.0
        block = at(raw, first * size)
        priors[k] = _centre_class(
            X, at(order, first), count, at(trust, first), block, at(means, k * size), at(facts, 0)
        )
        mass, end, largest = mass + priors[k], first + padded(count), max(largest, count)
        if len(trusted):
            for i in range(first, end):
                scale(trust[i] if i < first + count else 0.0, at(raw, i * size), at(rows, i * size), size)
    for k in range(class_count):
        priors[k] /= mass
    _add_between(
        gemm, means, at(priors, 0), class_count, at(means, class_count * size), total, at(facts, 0), size
    )
    cross(gemm, raw, rows if len(trusted) else raw, target, end, size)
    add_scaled(1.0 / mass, target, total, square)
    scale(2.0 / mass, target, at(frame, 0), square)
    add_scaled(2.0 * _TOTAL_SHARE, total, at(frame, 0), square)

    status = READY
    for j in range(p):
        facts[VARIANCE, j] = total[j * size + j]
        status = status if facts[VARIANCE, j] < 1e290 else NOT_FINITE
    if status == READY and screen and _may_hold_wild_rows(raw, end, at(facts, 0), size):
        status = MAYBE_WILD
    if status == READY and _mark_redundant(total, at(facts, 0), p):
        status = REDUNDANT_COLUMNS
    if status == READY and math.isnan(cholesky(at(frame, 0), p)):
        status = NOT_FINITE

    # From here on `layout` and `priors` hold only the classes that have two distinct rows.
    used, mass = 0, 0.0
    margins, others = at(trust, capacity), at(order, capacity)
    if status == READY:
        invert_upper(at(frame, 0), at(frame, square), p)
        multiply(gemm, raw, at(frame, square), rows, end, size)
        for k in range(class_count):
            first, count = layout[k, FIRST_ROW], layout[k, ROW_COUNT]
            distinct = find_distinct(at(rows, first * size), count, size, at(margins, first), at(others, first))
            if distinct:
                running = 0.0
                for i in range(first, first + count):
                    running += weights[order[i]] if len(weights) else 1.0
                    trust[i] = running
                layout[used, LABEL], layout[used, FIRST_ROW], layout[used, ROW_COUNT] = k, first, count
                layout[used, PAIR_COUNT], priors[used] = distinct, running
                used, mass = used + 1, mass + running
        pair_total = pair_total or used * _pairs_per_class(p, largest, max(used, 1))
        status = NO_PAIRS if used == 0 else TOO_FEW_PAIRS if pair_total < used else READY

    pairs = np.empty((pair_total + LANES * used if status == READY else 0, 2), np.int64)
    end = 0
    for k in range(used if status == READY else 0):
        first, count = layout[k, FIRST_ROW], pair_total // used + (k < pair_total % used)
        # A class's stream is named after its first row, so renaming the labels changes nothing.
        draw_pairs(
            at(rows, first * size), layout[k, ROW_COUNT], size, at(margins, first), at(others, first),
            layout[k, PAIR_COUNT], at(trust, first), len(weights) > 0, seed, order[first],
            at(pairs, 2 * end), padded(count),
        )  # fmt: skip
        layout[k, FIRST_PAIR], layout[k, PAIR_COUNT], priors[k] = end, count, priors[k] / mass
        end += padded(count)
    keep_alive(memory)
    return status, used, layout, priors, whitened, pairs, frame, facts, order
