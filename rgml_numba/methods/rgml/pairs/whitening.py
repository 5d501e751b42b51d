"""From a labelled table to whitened rows and sampled pairs, in one call."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rgml_numba._compiler.kernels import (
    Indices,
    Matrix,
    OutIndexTable,
    Vector,
    brief_kernel,
    compact,
    inner,
    kernel,
)
from rgml_numba._compiler.simd import LANES, Pointer, at, keep_alive, larger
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
    eliminate,
    padded,
    scale,
)
from rgml_numba.linalg.routines import factor_and_invert
from rgml_numba.methods.rgml.pairs import indexed, moments, stages
from rgml_numba.methods.rgml.pairs.drawing import CONTRASTS, CYCLES, Urn
from rgml_numba.methods.rgml.pairs.indexed import DISTINCT, FIRST_PAIR, FIRST_ROW, LABEL, PAIR_COUNT, ROW_COUNT
from rgml_numba.methods.rgml.pairs.moments import Moments

MEAN, REDUNDANT = range(2)
"""The rows of facts about the columns."""

_POOLED_PAIRS = 3072
"""Cycles are as exact as twice as many random pairs. That half is saved once the centre has this many."""

_TOTAL_SHARE = 1e-3
"""Of the total scatter in the target T, which keeps T regular when a column is constant in every class."""

DEPENDENT = 1e-11
"""A column is redundant when the earlier ones leave less than this share of its variance unexplained."""

FINEST = 1e-140
"""A column that varies by less than this has squares too near to underflow."""


@register_jitable  # type: ignore[untyped-decorator]
def is_too_fine(lowest: Any, highest: Any) -> Any:
    """Whether columns with these ranges vary beyond rounding, but by less than `FINEST`."""
    return (OF_DOUBLE * abs(highest) < highest - lowest) & (highest - lowest < FINEST)


@inner
def _group(codes: Indices, layout: OutIndexTable, order: indexed.IndexPointer) -> int:
    """Give each class a padded run of `order` that lists its rows. Returns the length of them all."""
    for code in codes:
        layout[code, ROW_COUNT] += 1
    start = 0
    for k in range(len(layout)):
        layout[k, FIRST_ROW], start = start, start + padded(layout[k, ROW_COUNT])
        layout[k, ROW_COUNT] = 0
    for i in range(len(codes)):
        order[layout[codes[i], FIRST_ROW] + layout[codes[i], ROW_COUNT]] = i
        layout[codes[i], ROW_COUNT] += 1
    return start


@inner
def _mark_redundant(table: Moments, share: float, redundant: Pointer) -> bool:
    """Flag the columns that are constant in within + share·between, or that earlier ones determine there.

    It is a Cholesky that skips them. The variance that rounding could give each column is taken off first, so a
    pivot allows for all of theirs.
    """
    size, total, found = padded(table.p), table.spare, False
    scale(share, table.between, total, size * size)
    add_scaled(1.0, table.within, total, size * size)
    for j in range(table.p):
        diagonal = j * (size + 1)
        total[diagonal] -= table.errors[j] * table.errors[j]
        needed = total[diagonal] > DEPENDENT * (table.within[diagonal] + share * table.between[diagonal])
        redundant[j], found = not needed, found or not needed
        if needed:
            eliminate(total, j, table.p, size)
    return found


@register_jitable  # type: ignore[untyped-decorator]
def random_pairs_per_class(p: int, largest_class: int, class_count: int) -> int:
    """Enough for p, fewer where many classes inform the centre, and no more than the rows bear."""
    enough = min(max(1024, 64 * p), max(4 * p, (1 << 20) // class_count))
    return max(32, min(enough, 16 * largest_class))


@compact
def _share_pairs(blocks: indexed.Blocks, used: int, largest: int, pair_total: int, weighted: bool) -> int:
    """Give each class its run of pairs, and return the sum of their counts."""
    layout, end, total = blocks.layout, 0, 0
    for k in range(used):
        rows, count = layout[k, ROW_COUNT], pair_total // used + (k < pair_total % used)
        if pair_total == CONTRASTS:
            count = rows - 1
        elif pair_total == CYCLES:
            enough = random_pairs_per_class(blocks.p, largest, used)
            enough = min(enough, max(enough // 2, _POOLED_PAIRS // used))
            count = rows * max(1, (enough + 3 * rows // 4) // rows)
            count = count if weighted else min(count, rows * (rows - 1) // 2)
        layout[k, FIRST_PAIR], layout[k, PAIR_COUNT] = end, count
        end, total = end + padded(count), total + count
    return total


@compact
def _factorise_target(table: Moments, screen: bool, factors: Pointer, redundant: Pointer) -> int:
    """Fill in R and R⁻¹, unless the outcome that it returns says why not."""
    p, size, share, moderate = table.p, padded(table.p), 1.0, 1.0
    for j in range(p):
        inside, apart = table.within[j * (size + 1)], table.between[j * (size + 1)]
        if not inside + apart < 1e290 or is_too_fine(table.lowest[j], table.highest[j]):
            return OUT_OF_RANGE
        if math.sqrt(inside) > table.errors[j] and moderate * apart > WILD * WILD * inside:
            moderate = WILD * WILD * inside / apart
    if screen and moments.may_hold_wild_rows(table):
        return NEEDS_SCREENING
    if _mark_redundant(table, share, redundant):
        # Beside a class that lies very far out, every column seems to follow from the first. The moderate
        # share leaves classes at most `WILD` spreads apart in any column that varies.
        share = moderate
        if screen or share == 1.0 or _mark_redundant(table, share, redundant):
            return REDUNDANT_COLUMNS
    scale(2.0 + 2.0 * _TOTAL_SHARE, table.within, factors, size * size)
    add_scaled(2.0 * _TOTAL_SHARE * share, table.between, factors, size * size)
    if math.isnan(factor_and_invert(table.gemm, factors, at(factors, size * size), p)):
        # After nearly dependent columns, rounding can leave a later one no variance of its own.
        j = 0
        while j < p - 1 and factors[j * size + j] > 0.0:
            j += 1
        redundant[j] = 1.0
        return REDUNDANT_COLUMNS
    return CONVERGED


@compact
def _keep_pairable(blocks: indexed.Blocks) -> tuple[int, int]:
    """Put first the classes that have two distinct rows, with π. Returns how many, and the most rows."""
    layout, priors, used, mass, largest = blocks.layout, blocks.priors, 0, 0.0, 0
    for k in range(blocks.class_count):
        block = indexed.block_in(blocks, k)
        layout[used, DISTINCT], priors[used] = layout[k, DISTINCT], priors[k]
        layout[used, LABEL], layout[used, FIRST_ROW], layout[used, ROW_COUNT] = (
            k,
            block.first_row,
            block.row_count,
        )
        largest = max(largest, block.row_count)
        if layout[used, DISTINCT]:
            used, mass = used + 1, mass + priors[used]
    for k in range(used):
        priors[k] /= mass
    return used, largest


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
    """Whiten by T = 2(within + 10⁻³·total scatter), and draw `pair_total` pairs, or `CYCLES` or `CONTRASTS`.

    `weights` are for π and the pairs and `trusted` for the moments; an empty one stands for all ones.
    Without the columns' rounding `errors`, it stops at anything that may be awkward.
    Returns the outcome, which is CONVERGED once there are pairs; the fields of `Blocks` for the classes that
    have any; facts about the columns; the row of X behind each row; and whether a column may be mostly one
    value.
    """
    (n, p), size, screen = X.shape, padded(X.shape[1]), len(errors) == 0
    capacity = n + (LANES - 1) * class_count
    layout, priors = np.zeros((class_count, indexed.LAYOUT_WIDTH), np.int64), np.empty(class_count)
    rows, pairs = np.empty(capacity * size + CACHE_LINE), np.empty((0, 2), np.int64)
    factors, facts, order = np.empty((2 * size, size)), np.empty((2, size)), np.empty(2 * capacity, np.int64)
    own = stages.JOB_SIZE + (2 * size + indexed.chunk_of(size) + class_count + 3) * size + 2 * padded(capacity)
    memory = np.empty(own + stages.shared_size(capacity, size, threads) + CACHE_LINE)
    blocks = indexed.Blocks(p, class_count, layout, priors, rows, pairs, factors)
    span, job = _group(codes, layout, at(order, 0)), stages.job_at(address(memory))
    table = moments.lay_out(p, class_count, gemm, span, aligned(rows), at(aligned(memory), stages.JOB_SIZE))
    job.table, job.urn = table, Urn(at(order, 0), table.trust, at(table.trust, span), at(order, span))
    job.X, job.class_count, job.layout, job.priors = at(X, 0), class_count, at(layout, 0), at(priors, 0)
    job.weights, job.weighted = at(weights, 0), len(weights) > 0
    job.trusted, job.has_trust = at(trusted, 0), len(trusted) > 0
    job.whitener, job.pairs, job.pair_total, job.seed = at(factors, size * size), at(pairs, 0), pair_total, seed
    job.shared, job.address, job.pool, job.threads = at(aligned(memory), own), address(memory), pool, threads

    stages.run_stage(job, stages.CENTRE)
    job.mass = 0.0
    for k in range(class_count):
        job.mass += priors[k]
    for j in range(p):
        table.errors[j] = OF_SINGLE * larger(-table.lowest[j], table.highest[j]) if screen else errors[j]
    has_mode = not screen or moments.may_hold_mode(table, blocks)
    stages.run_stage(job, stages.SCATTER)
    moments.scatter_between(table, priors, job.mass, at(facts, MEAN * size))
    outcome, used, largest = _factorise_target(table, screen, at(factors, 0), at(facts, REDUNDANT * size)), 0, 0
    if outcome == CONVERGED:
        stages.run_stage(job, stages.WHITEN)
        stages.run_stage(job, stages.WEIGH)
        used, largest = _keep_pairable(blocks)
        outcome = NO_PAIRS if used == 0 else TOO_FEW_PAIRS if 0 < pair_total < used else CONVERGED
    if outcome == CONVERGED:
        pair_count = _share_pairs(blocks, used, largest, pair_total, job.weighted)
        pairs = np.zeros((pair_count + LANES * used, 2), np.int64)
        job.class_count, job.pairs = used, at(pairs, 0)
        stages.run_stage(job, stages.DRAW)
    keep_alive(X)
    keep_alive(weights)
    keep_alive(trusted)
    keep_alive(memory)
    # Numba crashes if Ctrl-C comes while it hands back a named tuple.
    return outcome, (p, used, layout, priors, rows, pairs, factors), facts, order, has_mode
