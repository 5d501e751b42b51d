"""From raw windows to their scatter matrices and locations, in one kernel."""

import math

import numpy as np

from rgml_numba._compiler.elementary import exp, log
from rgml_numba._compiler.kernels import Matrix, OutIndices, OutMatrix, OutStack, Stack, compact, kernel
from rgml_numba._compiler.simd import Lanes, Pointer, at, fma, keep_alive, larger, smaller, splat8, where_above
from rgml_numba.core.values import Floats
from rgml_numba.covariance.interleaved import (
    BLOCK,
    Space,
    carve,
    median,
    place,
    space_size,
    standardise,
    window_sum,
)
from rgml_numba.covariance.reweighting import (
    CONVERGED,
    MAX_ITER,
    NO_MINIMISER,
    NOT_FINITE,
    OUT_OF_RANGE,
    RUNNING,
    TOO_FEW_ROWS,
    Cost,
    iterate,
    unless_singular,
)
from rgml_numba.covariance.rho import LOGARITHMIC, Rho
from rgml_numba.linalg import lanes
from rgml_numba.linalg.dense import CACHE_LINE, aligned
from rgml_numba.linalg.lanes import WIDTH, AnyMatrix, AnyStack, get, put

_SAMPLED_ROWS = 12


@compact
def _load(space: Space, windows: AnyStack, first: int) -> Lanes:
    """Copy windows in from this one on. Lanes past the end repeat the last. Returns 0, or NaN if not finite."""
    p, zero = space.p, splat8(0.0)
    for lane in range(1 if space.together else WIDTH):
        k = min(first + lane, len(windows) - 1)
        for i in range(space.n):
            start = (
                place(i // WIDTH, 0, p) * WIDTH + i % WIDTH if space.together else place(i, 0, p) * WIDTH + lane
            )
            for j in range(p):
                space.rows[start + j * BLOCK * WIDTH] = windows[k, i, j]
    a = b = zero
    for i in range(0, space.depth * p, 2):
        a, b = fma(0.0, get(space.rows, i, zero), a), fma(0.0, get(space.rows, i + 1, zero), b)
    return window_sum(a + b, space.together)


@compact
def _spread_out(space: Space, source: Pointer, count: int, first: int, size: int, out: Pointer) -> None:
    """Copy the items of `size` values that go with the windows from `first` on."""
    for lane in range(WIDTH):
        k = first if space.together else min(first + lane, count - 1)
        for i in range(size):
            out[i * WIDTH + lane] = source[k * size + i]


@compact
def _fewest_rows(cost: Cost, p: int) -> int:
    return 1 if cost.ridge else p + (not cost.centered) + (cost.scale_free and p > 1)


@compact
def _start_cold(space: Space, cost: Cost) -> Lanes:
    """A = the columns' squared scales. Returns RUNNING, or why not."""
    p, zero = space.p, splat8(0.0)
    # The scales are the ridge's target too, which must not depend on the order of the rows.
    sampled = _SAMPLED_ROWS // 4 if space.together else _SAMPLED_ROWS
    standardise(space, cost.centered, 1 if cost.ridge else max(1, space.depth // sampled))
    largest, outcomes = zero, zero + RUNNING
    for j in range(p):
        largest = larger(get(space.scales, j, zero), largest)
    lanes.fill(space.whitener, p * p, zero)
    for j in range(p):
        size = get(space.scales, j, zero)
        size = where_above(size, 0.0, size, largest if cost.ridge else zero)
        outcomes = where_above(size, 0.0, outcomes, NO_MINIMISER)
        put(space.scales, j, size)
        put(space.whitener, j * (p + 1), 1.0 / size)
    return outcomes if space.n >= _fewest_rows(cost, p) else zero + TOO_FEW_ROWS


@compact
def _start_warm(space: Space, cost: Cost) -> None:
    """Go to the matrices in `scatter` and the locations in `pull`, in the lanes where they are not NaN."""
    p, zero = space.p, splat8(0.0)
    lanes.cholesky(space.scatter, p, 0.0, zero)
    lanes.invert(space.scatter, space.spare, p, zero)
    size = zero
    for j in range(p):
        size = larger(size, get(space.scatter, j * (p + 1), zero) / get(space.scales, j, zero))
        given = get(space.pull, j, zero) - get(space.origin, j, zero)
        put(space.location, j, where_above(math.inf, abs(given), given, get(space.location, j, zero)))
    for i in range(p * p):
        given = get(space.spare, i, zero) * size if cost.scale_free else get(space.spare, i, zero)
        put(space.whitener, i, where_above(size, 0.0, given, get(space.whitener, i, zero)))


@compact
def _finish(space: Space, cost: Cost, median_length: float, outcomes: Lanes) -> Lanes:
    """Put A in `scatter`, and return the outcomes, now that it is known whether A can be used."""
    p, zero = space.p, splat8(0.0)
    verdict = unless_singular(space, outcomes)
    if cost.scale_free:
        # Rows at the centre are left out of the median, and shrink the matrix by their share.
        at_centre = (
            zero if cost.centered else 1.0 / (get(space.ceilings, 0, zero) * get(space.ceilings, 0, zero))
        )
        for row in range(space.depth):
            q = get(space.lengths, row, zero) * get(space.live, row, zero)
            put(space.lengths, row, where_above(q, at_centre, q, math.nan))
        middle, present = median(space.lengths, space.depth, space.together)
        if cost.centered:
            verdict = where_above(_fewest_rows(cost, p), present, TOO_FEW_ROWS, verdict)
        log_size = zero
        for j in range(0 if median_length else p):
            log_size += log(get(space.whitener, j * (p + 1), zero)) / p
        size = math.sqrt(middle / median_length * (present / space.n)) if median_length else exp(log_size)
        for i in range(p * p):
            put(space.spare, i, size * get(space.spare, i, zero))
    lanes.gram(space.spare, space.scatter, p, zero)
    for j in range(p):
        variance = get(space.scatter, j * (p + 1), zero)
        in_range = where_above(math.inf, variance, smaller(variance, 1.0), 0.0)
        verdict = where_above(verdict, MAX_ITER, verdict, where_above(in_range, 1e-300, verdict, OUT_OF_RANGE))
    return where_above(outcomes, MAX_ITER, outcomes, verdict)


@kernel
def estimate(
    windows: AnyStack,
    together: bool,
    cost: Cost,
    median_length: float,
    tol: float,
    max_iter: int,
    starts: Stack,
    start_locations: Matrix,
    matrices: OutStack,
    locations: OutMatrix,
    outcomes: OutIndices,
    iterations: OutIndices,
) -> None:
    """Estimate each window. Its matrix and location are NaN unless its outcome is CONVERGED or MAX_ITER.

    A scale-free loss's matrix is scaled until the median of xᵀA⁻¹x is `median_length`, or if that is 0, to
    determinant 1. `starts` and `start_locations` are both empty, or hold one item for each window.
    """
    count, n, p = windows.shape
    memory = np.zeros(space_size(n, p, together) + CACHE_LINE)
    space, group = carve(aligned(memory), n, p, together), 1 if together else WIDTH
    for first in range(0, count, group):
        finite = _load(space, windows, first)
        found = where_above(1.0, finite, _start_cold(space, cost), NOT_FINITE)
        if len(starts):
            _spread_out(space, at(starts, 0), count, first, p * p, space.scatter)
            _spread_out(space, at(start_locations, 0), count, first, p, space.pull)
            _start_warm(space, cost)
        found, steps = iterate(space, cost, tol, max_iter, found)
        put(space.block, 0, _finish(space, cost, median_length, found))
        put(space.block, 1, steps)
        for lane in range(min(group, count - first)):
            k = first + lane
            outcomes[k], iterations[k] = int(space.block[lane]), int(space.block[WIDTH + lane])
            spoilt = 0.0 if outcomes[k] <= MAX_ITER else math.nan
            for i in range(p):
                locations[k, i] = space.origin[i * WIDTH + lane] + space.location[i * WIDTH + lane] + spoilt
                for j in range(i + 1):
                    matrices[k, i, j] = matrices[k, j, i] = space.scatter[(i * p + j) * WIDTH + lane] + spoilt
    keep_alive(memory)


@kernel
def tyler_shape(X: AnyMatrix, tol: float, max_iter: int) -> tuple[Floats, bool]:
    """`estimate` for one centred window and Tyler's loss, with determinant 1."""
    p = X.shape[1]
    if p == 0:
        raise ValueError("X must have shape (n, p), with at least one column")
    if not (tol >= 0.0 and max_iter >= 0):
        raise ValueError("tol and max_iter must be at least 0")
    cost = Cost(Rho(LOGARITHMIC, float(p), 0.0, 1.0, 0, 0), True, True, 0.0)
    matrices, locations, counts = np.empty((1, p, p)), np.empty((1, p)), np.empty(2, np.int64)
    options = True, cost, 0.0, tol, max_iter, matrices[:0], locations[:0]
    estimate(X[None], *options, matrices, locations, counts[:1], counts[1:])
    return matrices[0], counts[0] == CONVERGED
