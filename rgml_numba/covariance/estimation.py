"""From raw windows to their scatter matrices and locations, in one kernel."""

import math
from typing import NamedTuple

import numpy as np

from rgml_numba._compiler.elementary import exp, log
from rgml_numba._compiler.foreign import call_kernel
from rgml_numba._compiler.kernels import (
    Matrix,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    compact,
    inlined,
    kernel,
)
from rgml_numba._compiler.pointers import CHECKED
from rgml_numba._compiler.simd import (
    Lanes,
    Pointer,
    at,
    binary_exponent,
    fma,
    keep_alive,
    larger,
    power_of_two,
    smaller,
    splat8,
    where_above,
)
from rgml_numba.core.outcomes import (
    CONVERGED,
    MAX_ITER,
    NO_MINIMISER,
    NOT_FINITE,
    OUT_OF_RANGE,
    RUNNING,
    TOO_FEW_ROWS,
)
from rgml_numba.covariance.circular import make_circular
from rgml_numba.covariance.interleaved import (
    BLOCK,
    Rounding,
    Space,
    carve,
    drop_zero_rows,
    median,
    move_to_mean,
    place,
    space_size,
    spread_out,
    surplus_of,
    window_sum,
)
from rgml_numba.covariance.pilot import is_crowded, weigh_for_loss, weigh_for_pilot
from rgml_numba.covariance.reweighting import (
    ROUGH_RIDGE,
    ROUGH_STEPS,
    Cost,
    iterate,
    ridge_of,
    unless_singular,
)
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.covariance.starts import NEAR, go_to_target, measure_by_start, start_cold, start_warm
from rgml_numba.linalg import lanes
from rgml_numba.linalg.dense import CACHE_LINE, aligned
from rgml_numba.linalg.lanes import WIDTH, AnyStack, get, put


class Plan(NamedTuple):
    """How a batch is estimated.

    A start is kept if its gradient's norm is under `trust`. `sampled` lets the cold start depend on the order
    of the rows. A scale-free loss's matrix is scaled until the median of xᵀA⁻¹x is `median_length`, or if that
    is 0, to determinant 1. Another loss's mean counts the rows that do not repeat, `headroom` times, up to n.
    `chooser` is the address of `choose_ridge`, or 0 if the ridges are given. If the windows are
    `unmeasured`, their starts stand in for their medians: see `measure_by_start`.
    """

    together: bool
    sampled: bool
    trust: float
    tol: float
    max_iter: int
    median_length: float
    headroom: float
    rounding: Rounding
    parts: int
    chooser: int
    unmeasured: bool


@compact
def _load(space: Space, windows: AnyStack, first: int) -> Lanes:
    """Copy windows in from this one on. Lanes past the end repeat the last. Returns 0, or NaN if not finite."""
    p, zero = space.p, splat8(0.0)
    # A few rows of every lane at a time, so that each line of the cache is filled while it is there.
    for top in range(0, space.n, WIDTH):
        for lane in range(1 if space.together else WIDTH):
            k = min(first + lane, len(windows) - 1)
            for i in range(top, min(top + WIDTH, space.n)):
                row, within = (top // WIDTH, i - top) if space.together else (i, lane)
                cells = at(space.rows, place(row, 0, p) * WIDTH + within)
                for j in range(p):
                    cells[j * BLOCK * WIDTH] = windows[k, i, j]
    a = b = zero
    for i in range(0, space.depth * p, 2):
        a, b = fma(0.0, get(space.rows, i, zero), a), fma(0.0, get(space.rows, i + 1, zero), b)
    return window_sum(a + b, space.together)


@compact
def _fewest_rows(space: Space, cost: Cost) -> int:
    p = space.p // space.parts
    return 1 if cost.ridged else p + (not cost.centered) + (cost.scale_free and p > 1)


@inlined
def _count_rows(space: Space, cost: Cost, plan: Plan, outcomes: Lanes) -> Lanes:
    """Give each row its share. Returns the outcomes, unless there are too few rows."""
    zero = splat8(0.0)
    # With a known centre, only zeros count as repeats. Else they are the copies that differed by rounding.
    others = drop_zero_rows(space) if cost.centered or cost.ridged else zero + space.n
    if not cost.centered:
        lanes.copy(space.live, space.shares, space.depth, zero)
        others = smaller(others, space.n - get(space.repeats, 0, zero))
    put(space.repeats, 0, space.n - others)
    put(space.total_share, 0, others)
    put(space.divisor, 0, smaller(plan.headroom * others, space.n))
    return outcomes if space.n >= _fewest_rows(space, cost) else zero + TOO_FEW_ROWS


@inlined
def _choose_ridge(space: Space, cost: Cost, plan: Plan, outcomes: Lanes) -> None:
    """From the cold start, to which it returns, so that no other start changes the choice."""
    zero = splat8(0.0)
    put(space.ridge, 0, zero + ROUGH_RIDGE)
    lanes.fill(space.lengths, space.depth, zero)
    if cost.pilot:
        weigh_for_pilot(space, ridge_of(space, cost))
    if cost.rho.kind != LINEAR:
        iterate(space, cost, 0.0, math.inf, outcomes, zero + ROUGH_STEPS)
    if call_kernel(plan.chooser, (space, cost, plan.rounding.combination**2)) and CHECKED:
        raise IndexError("the choice of a ridge reached outside an array")
    go_to_target(space)


@compact
def _resize(space: Space, cost: Cost, median_length: float, outcomes: Lanes) -> tuple[Lanes, Lanes]:
    """The root of the scale that a scale-free loss's A lacks, and the outcomes.

    The nearest rows, as many as repeat, are left out of the median, and shrink the matrix by their share.
    """
    zero, skipped = splat8(0.0), surplus_of(space)
    if cost.centered:
        outcomes = where_above(_fewest_rows(space, cost), space.n - skipped, TOO_FEW_ROWS, outcomes)
    if not median_length:
        return zero + 1.0, outcomes
    for row in range(space.depth):
        q = get(space.lengths, row, zero)
        put(space.lengths, row, where_above(get(space.live, row, zero), 0.0, q, math.nan))
    middle = median(space.lengths, space.depth, space.together, skipped)
    return math.sqrt(middle / median_length * (1.0 - skipped / space.n)), outcomes


@compact
def _rounding_in(space: Space, size: Lanes, rounding: Rounding) -> Lanes:
    """The mean xᵀA⁻¹x of an x that is only rounding, for A times `size`². Past 1, A is singular."""
    p, zero = space.p, splat8(0.0)
    condition = lanes.condition(space.spare, space.whitener, p, zero)
    total = rounding.combination * rounding.combination * condition
    for j in range(p):
        # Independent columns carry a step of rounding each. Those that cancel may carry that of all p.
        centre = larger(abs(get(space.origin, j, zero) + get(space.location, j, zero)), 1e-300)
        offset = smaller(power_of_two(binary_exponent(centre)) * condition / p, centre * math.sqrt(p))
        offset *= rounding.step * get(space.rounded, j, zero) / size
        for i in range(j, p):
            error = offset * get(space.whitener, i * p + j, zero)
            total = fma(error, error, total)
    return total


@compact
def _finish(space: Space, cost: Cost, plan: Plan, follows_pilot: bool, outcomes: Lanes) -> Lanes:
    """Put A in `scatter`, and return the outcomes, now that it is known whether A can be used."""
    p, zero = space.p, splat8(0.0)
    size, verdict = zero + 1.0, unless_singular(space, outcomes)
    if follows_pilot and not cost.ridged:
        verdict = where_above(is_crowded(space) * (MAX_ITER - outcomes), 0.0, NO_MINIMISER, verdict)
    if cost.scale_free:
        size, verdict = _resize(space, cost, plan.median_length, verdict)
    if not cost.ridged:
        verdict = where_above(_rounding_in(space, size, plan.rounding), 1.0, NO_MINIMISER, verdict)
    if not plan.median_length:
        log_size = zero
        for j in range(p):
            log_size += log(get(space.whitener, j * (p + 1), zero)) / p
        size = exp(log_size)
    for i in range(p * p):
        put(space.spare, i, size * get(space.spare, i, zero))
    lanes.gram(space.spare, space.scatter, p, zero)
    for j in range(p):
        variance = get(space.scatter, j * (p + 1), zero)
        in_range = where_above(math.inf, variance, smaller(variance, 1.0), 0.0)
        verdict = where_above(verdict, MAX_ITER, verdict, where_above(in_range, 1e-300, verdict, OUT_OF_RANGE))
    return where_above(outcomes, MAX_ITER, outcomes, verdict)


@compact
def _gather(space: Space, outcomes: Lanes, count: int, first: int, out: Pointer) -> None:
    """Copy `scatter` out for the windows from `first` on, or NaN if they have no estimate."""
    p = space.p
    if space.parts > 1:
        make_circular(space.scatter, p, 0.5)
    put(space.block, 0, where_above(outcomes, MAX_ITER, math.nan, 0.0))
    for lane in range(1 if space.together else min(WIDTH, count - first)):
        matrix = at(out, (first + lane) * p * p)
        for i in range(p):
            for j in range(i + 1):
                matrix[i * p + j] = matrix[j * p + i] = (
                    space.scatter[(i * p + j) * WIDTH + lane] + space.block[lane]
                )


@kernel
def estimate(
    windows: AnyStack,
    cost: Cost,
    plan: Plan,
    repeats: Matrix,
    starts: Stack,
    start_locations: Matrix,
    later_starts: Stack,
    ridges: OutVector,
    matrices: OutStack,
    locations: OutMatrix,
    pilots: OutStack,
    outcomes: OutIndices,
    iterations: OutIndices,
) -> None:
    """Estimate each window. Its matrix and location are NaN unless its outcome is CONVERGED or MAX_ITER.

    Each array is empty, or holds one item for each window. If there is a pilot, `starts` are for it, and
    `later_starts` for the loss. `ridges` are read, or written if the plan chooses them. With no room for
    `pilots`, a pilot's estimate is the last.
    """
    count, n, p = windows.shape
    memory, zero = np.zeros(space_size(n, p, plan.together) + CACHE_LINE), splat8(0.0)
    space, group = carve(aligned(memory), n, p, plan.together, plan.parts), 1 if plan.together else WIDTH
    pilot = Cost(cost.rho, False, False, cost.ridged, True)
    for first in range(0, count, group):
        lanes.fill(space.repeats, 2, zero)
        if len(repeats):
            spread_out(space, at(repeats, 0), count, first, 2, space.repeats)
        finite = _load(space, windows, first)
        if plan.unmeasured:
            start_warm(space, at(starts, 0), at(starts, 0), False, count, first)
            spread_out(space, at(start_locations, 0), count, first, 0 if cost.centered else p, space.location)
            found = measure_by_start(space, cost.centered, plan.rounding)
        else:
            found = start_cold(space, cost.centered, cost.ridged, plan.sampled, plan.rounding)
        found = where_above(1.0, finite, _count_rows(space, cost, plan, found), NOT_FINITE)
        if plan.chooser:
            _choose_ridge(space, pilot if cost.pilot else cost, plan, found)
        elif len(ridges):
            spread_out(space, at(ridges, 0), count, first, 1, space.ridge)
        own, trust, located = cost, plan.trust if len(starts) else math.inf, zero + CONVERGED
        left = zero + plan.max_iter
        if cost.rho.kind == LINEAR and not cost.centered:
            move_to_mean(space, space.shares)
        if len(starts) and not plan.unmeasured:
            start_warm(space, at(starts, 0), at(starts, 0), False, count, first)
        if len(start_locations) and not plan.unmeasured and cost.rho.kind != LINEAR:
            spread_out(space, at(start_locations, 0), count, first, p, space.location)
            for j in range(p):
                put(space.location, j, get(space.location, j, zero) - get(space.origin, j, zero))
        if cost.pilot and cost.ridged:
            weigh_for_pilot(space, ridge_of(space, pilot))
        if len(pilots):
            # The location is a small part of the pilot's gradient, and gets each of its p coordinates to `tol`.
            # Some steps are kept back, so that the last estimate is the loss's even if the pilot runs out.
            kept = plan.max_iter // 4
            located, left = iterate(space, pilot, p * plan.tol, trust, found, left - kept)
            lanes.invert(space.whitener, space.spare, p, zero)
            lanes.gram(space.spare, space.scatter, p, zero)
            _gather(space, located, count, first, at(pilots, 0))
            weigh_for_loss(space)
            if len(later_starts):
                start_warm(space, at(later_starts, 0), at(starts, 0), True, count, first)
            own, trust = Cost(cost.rho, cost.scale_free, True, cost.ridged, False), math.inf
            found, left = where_above(located, MAX_ITER, located, RUNNING), left + kept
        found, left = iterate(space, own, plan.tol, NEAR if len(later_starts) else trust, found, left)
        found = _finish(space, cost, plan, len(pilots) > 0, larger(found, located))
        _gather(space, found, count, first, at(matrices, 0))
        put(space.block, 0, found)
        put(space.block, 1, plan.max_iter - left)
        for lane in range(min(group, count - first)):
            k = first + lane
            outcomes[k], iterations[k] = int(space.block[lane]), int(space.block[WIDTH + lane])
            if plan.chooser:
                ridges[k] = space.ridge[lane]
            spoilt = 0.0 if outcomes[k] <= MAX_ITER else math.nan
            for i in range(p):
                locations[k, i] = space.origin[i * WIDTH + lane] + space.location[i * WIDTH + lane] + spoilt
    keep_alive(memory)
