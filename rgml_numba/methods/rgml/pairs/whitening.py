"""From a labelled table to whitened rows and sampled pairs, in one call."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rgml_numba._compiler.kernels import Indices, Matrix, Vector, brief_kernel, inner, kernel
from rgml_numba._compiler.sharing import share_out
from rgml_numba._compiler.simd import (
    LANES,
    Pointer,
    at,
    keep_alive,
    lane_max,
    larger,
    load,
    smaller,
    splat,
    store,
    where_above,
)
from rgml_numba.core.outcomes import (
    CONVERGED,
    NEEDS_SCREENING,
    NO_PAIRS,
    OUT_OF_RANGE,
    REDUNDANT_COLUMNS,
    TOO_FEW_PAIRS,
)
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.rounding import OF_DOUBLE, OF_SINGLE
from rgml_numba.data.screening import WILD
from rgml_numba.linalg.dense import (
    CACHE_LINE,
    add_scaled,
    address,
    aligned,
    cholesky,
    eliminate,
    fill,
    invert_upper,
    padded,
    scale,
)
from rgml_numba.linalg.routines import cross
from rgml_numba.methods.rgml.pairs.class_passes import (
    TABLE_SIZE,
    Table,
    centring,
    drawing,
    run_of,
    strip_at,
    table_at,
    whitening,
)
from rgml_numba.methods.rgml.pairs.indexed import (
    FIRST_PAIR,
    FIRST_ROW,
    LABEL,
    LAYOUT_WIDTH,
    PAIR_COUNT,
    ROW_COUNT,
    IndexPointer,
)

MEAN, VARIANCE, REDUNDANT, LOWEST, HIGHEST, ERROR, COLUMN_FACTS = range(7)

_TOTAL_SHARE = 1e-3
"""Of the total scatter in the target T, which keeps T regular when a column is constant in every class."""

DEPENDENT = 1e-11
"""A column is redundant when the earlier ones leave less than this share of its variance unexplained."""

_PROBES, _MODE_PROBES = 256, 96

WORTH_SHARING = 1 << 16
"""The number of cells from which a table is cut into strips, for threads to share."""

_MOST_STRIPS = 8

FINEST = 1e-140
"""A column that varies by less than this has squares too near to underflow."""


@register_jitable  # type: ignore[untyped-decorator]
def is_too_fine(lowest: Any, highest: Any) -> Any:
    """Whether columns with these ranges vary beyond rounding, but by less than `FINEST`."""
    return (OF_DOUBLE * abs(highest) < highest - lowest) & (highest - lowest < FINEST)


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
def _sum_strips(table: Table, errors: Vector, facts: Pointer) -> None:
    """Put the columns' ranges in `facts`, and the within-class scatter in the first strip's place.

    `facts` also gets what rounding explains of each column: `errors`, or else as much as float32's would.
    """
    size = padded(table.p)
    fill(facts, COLUMN_FACTS * size, 0.0)
    within = at(table.strips, 2 * size)
    scale(1.0, table.strips, at(facts, LOWEST * size), 2 * size)
    for strip in range(1, table.strip_count):
        ranges = strip_at(table, strip)
        for j in range(0, size, LANES):
            store(facts, LOWEST * size + j, smaller(load(facts, LOWEST * size + j), load(ranges, j)))
            store(facts, HIGHEST * size + j, larger(load(facts, HIGHEST * size + j), load(ranges, size + j)))
        add_scaled(1.0, at(ranges, 2 * size), within, size * size)
    for j in range(table.p):
        largest = larger(-facts[LOWEST * size + j], facts[HIGHEST * size + j])
        facts[ERROR * size + j] = errors[j] if len(errors) else OF_SINGLE * largest


@inner
def _scatter_of_means(table: Table, out: Pointer, mean: Pointer) -> None:
    """out = the scatter of the class means, and `mean` their weighted mean. Overwrites the class means."""
    size, count, means, shares = padded(table.p), table.class_count, table.means, table.masses
    scratch = at(means, count * size)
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
    cross(table.gemm, means, means, out, count, size)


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
def _may_hold_mode(table: Table, facts: Pointer) -> bool:
    """Whether one value fills half of a column in a sample of the rows, by Boyer and Moore's vote."""
    size, stride = padded(table.p), 1 + run_of(table, 0, table.class_count)[1] // _MODE_PROBES
    for j in range(0, size, LANES):
        error, mode, lead = 2.0 * load(facts, ERROR * size + j), splat(0.0), splat(0.0)
        for electing in range(1, -1, -1):
            lead, turn = splat(0.0), 0
            for k in range(table.class_count):
                entry = at(table.layout, k * LAYOUT_WIDTH)
                first, count = entry[FIRST_ROW], entry[ROW_COUNT]
                while turn < count:
                    value = load(table.centred, (first + turn) * size + j) + load(table.means, k * size + j)
                    weight = table.shares[first + turn]
                    lead += where_above(abs(value - mode), error, -weight, weight)
                    if electing:
                        mode, lead = where_above(0.0, lead, value, mode), abs(lead)
                    turn += stride
                turn -= count
        # The lanes past the last column have no error.
        if lane_max(where_above(error, 0.0, lead, 0.0)) > 0.0:
            return True
    return False


@inner
def _mark_redundant(total: Pointer, facts: Pointer, p: int) -> bool:
    """Flag constant columns and those that earlier ones determine, by a Cholesky that skips them.

    The variance that rounding could give each column is taken off first, so a pivot allows for all of theirs.
    """
    size, found = padded(p), False
    for j in range(p):
        total[j * size + j] -= facts[ERROR * size + j] * facts[ERROR * size + j]
        needed = total[j * size + j] > DEPENDENT * facts[VARIANCE * size + j]
        facts[REDUNDANT * size + j], found = not needed, found or not needed
        if needed:
            eliminate(total, j, p, size)
    return found


@inner
def _pairs_per_class(p: int, largest_class: int, class_count: int) -> int:
    """The default: enough for p, fewer where many classes inform the centre, and no more than the rows bear."""
    enough = min(max(1024, 64 * p), max(4 * p, (1 << 20) // class_count))
    return max(32, min(enough, 16 * largest_class))


@inner
def _add_up(within: Pointer, share: float, between: Pointer, out: Pointer, facts: Pointer, size: int) -> None:
    """out = within + share·between, whose diagonal goes in `facts`."""
    scale(share, between, out, size * size)
    add_scaled(1.0, within, out, size * size)
    for j in range(size):
        facts[VARIANCE * size + j] = out[j * size + j]


@inner
def _moderate_share(within: Pointer, between: Pointer, facts: Pointer, p: int) -> float:
    """The share of `between` that leaves classes at most `WILD` spreads apart in any column that varies."""
    size, share = padded(p), 1.0
    for j in range(p):
        inside, apart = within[j * size + j], between[j * size + j]
        if math.sqrt(inside) > facts[ERROR * size + j] and share * apart > WILD * WILD * inside:
            share = WILD * WILD * inside / apart
    return share


@inner
def _factorise_target(table: Table, screen: bool, between: Pointer, factors: Pointer, facts: Pointer) -> int:
    """Fill in `facts`, and R and R⁻¹ unless the outcome that it returns says why not. `between` is scratch."""
    p, size, count, mass = table.p, padded(table.p), table.class_count, 0.0
    within, total = at(table.strips, 2 * size), table.whitener
    for k in range(count):
        mass += table.masses[k]
    for k in range(count):
        table.masses[k] /= mass
    scale(1.0 / mass, within, within, size * size)
    _scatter_of_means(table, between, facts)
    share = 1.0
    _add_up(within, share, between, total, facts, size)
    for j in range(p):
        if not total[j * size + j] < 1e290 or is_too_fine(facts[LOWEST * size + j], facts[HIGHEST * size + j]):
            return OUT_OF_RANGE
    if screen and _may_hold_wild_rows(table.centred, run_of(table, 0, count)[1], facts, size):
        return NEEDS_SCREENING
    if _mark_redundant(total, facts, p):
        # Beside a class that lies very far out, every column seems to follow from the first.
        share = _moderate_share(within, between, facts, p)
        _add_up(within, share, between, total, facts, size)
        if screen or share == 1.0 or _mark_redundant(total, facts, p):
            return REDUNDANT_COLUMNS
    scale(2.0 + 2.0 * _TOTAL_SHARE, within, factors, size * size)
    add_scaled(2.0 * _TOTAL_SHARE * share, between, factors, size * size)
    if math.isnan(cholesky(factors, p)):
        # After nearly dependent columns, rounding can leave a later one no variance of its own.
        j = 0
        while j < p - 1 and factors[j * size + j] > 0.0:
            j += 1
        facts[REDUNDANT * size + j] = 1.0
        return REDUNDANT_COLUMNS
    invert_upper(factors, table.whitener, p)
    return CONVERGED


@inner
def _keep_pairable(table: Table) -> int:
    """Leave the classes that have two distinct rows, with π as their masses. Returns the largest's size."""
    used, mass, largest = 0, 0.0, 0
    for k in range(table.class_count):
        entry, kept = at(table.layout, k * LAYOUT_WIDTH), at(table.layout, used * LAYOUT_WIDTH)
        largest = max(largest, entry[ROW_COUNT])
        if table.distinct[k]:
            kept[LABEL], kept[FIRST_ROW], kept[ROW_COUNT] = k, entry[FIRST_ROW], entry[ROW_COUNT]
            table.distinct[used], table.masses[used] = table.distinct[k], table.masses[k]
            used, mass = used + 1, mass + table.masses[k]
    for k in range(used):
        table.masses[k] /= mass
    table.class_count = used
    return largest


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
def whiten_and_draw(
    X: Matrix,
    codes: Indices,
    class_count: int,
    weights: Vector,
    trusted: Vector,
    errors: Vector,
    pair_total: int,
    seed: int,
    gemm: int,
    pool: int,
    threads: int,
) -> tuple[int, Any, Floats, Ints, bool]:
    """Whiten by T = 2(within + 10⁻³·total scatter), and draw `pair_total` pairs, or the default for 0.

    `weights` are for π and the pairs and `trusted` for the moments; an empty one stands for all ones.
    Without the columns' rounding `errors`, it stops at anything that may be awkward.
    Returns the outcome, which is CONVERGED once there are pairs; the fields of `Blocks` for the classes that
    have any; facts about the columns; the row of X behind each row; and whether a column may be mostly one
    value.
    """
    n, p = X.shape
    size, capacity = padded(p), n + (LANES - 1) * class_count
    strip_count = min(class_count, _MOST_STRIPS) if n * p >= WORTH_SHARING else 1
    layout = np.empty((class_count, LAYOUT_WIDTH), np.int64)
    priors = np.empty(class_count, np.float64)
    whitened = np.empty(capacity * size + CACHE_LINE, np.float64)
    factors = np.empty((2 * size, size), np.float64)
    facts = np.empty((COLUMN_FACTS, size), np.float64)
    order = np.empty(2 * capacity + class_count, np.int64)
    vectors = capacity + strip_count * (size + 2) + size + class_count + 1
    memory = np.empty(TABLE_SIZE + vectors * size + 2 * capacity + CACHE_LINE, np.float64)

    header, table = address(memory), table_at(address(memory))
    table.X, table.p, table.seed, table.gemm = at(X, 0), p, seed, gemm
    table.weights, table.has_weights = at(weights, 0), len(weights) > 0
    table.trusted, table.has_trusted = at(trusted, 0), len(trusted) > 0
    table.class_count, table.layout, table.masses = class_count, at(layout, 0), at(priors, 0)
    table.order, table.others, table.distinct = at(order, 0), at(order, capacity), at(order, 2 * capacity)
    table.rows, table.whitener, table.strip_count = aligned(whitened), at(factors, size * size), strip_count
    table.centred = at(aligned(memory), TABLE_SIZE)
    table.strips = at(table.centred, capacity * size)
    scratch = strip_at(table, strip_count)
    table.means = at(scratch, size * size)
    table.shares = at(table.means, (class_count + 1) * size)
    table.margins = at(table.shares, capacity)

    _group(codes, table.layout, class_count, table.order)
    share_out(centring(), header, pool, threads)
    _sum_strips(table, errors, at(facts, 0))
    has_mode = len(errors) > 0 or _may_hold_mode(table, at(facts, 0))
    outcome, used, end = _factorise_target(table, len(errors) == 0, scratch, at(factors, 0), at(facts, 0)), 0, 0
    if outcome == CONVERGED:
        share_out(whitening(), header, pool, threads)
        largest = _keep_pairable(table)
        used = table.class_count
        pair_total = pair_total or used * _pairs_per_class(p, largest, max(used, 1))
        outcome = NO_PAIRS if used == 0 else TOO_FEW_PAIRS if pair_total < used else CONVERGED
    pairs = np.empty((pair_total + LANES * used if outcome == CONVERGED else 0, 2), np.int64)
    if outcome == CONVERGED:
        for k in range(used):
            layout[k, FIRST_PAIR], layout[k, PAIR_COUNT] = end, pair_total // used + (k < pair_total % used)
            end += padded(layout[k, PAIR_COUNT])
        table.pairs = at(pairs, 0)
        share_out(drawing(), header, pool, threads)
    keep_alive((memory, X, weights, trusted))
    # Numba crashes if Ctrl-C comes while it hands back a named tuple.
    return outcome, (p, used, layout, priors, whitened, pairs, factors), facts, order, has_mode
