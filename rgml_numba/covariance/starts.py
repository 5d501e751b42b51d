"""Where the estimates in a `Space` begin: at the columns' medians, or at an earlier estimate."""

import math

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import Lanes, Pointer, larger, splat8, where_above
from rgml_numba.core.outcomes import CONSTANT, NO_MINIMISER, RUNNING, STALLED
from rgml_numba.covariance.circular import make_circular, scale_by_modulus
from rgml_numba.covariance.interleaved import Rounding, Space, is_rounded, shift_column, spread_out, standardise
from rgml_numba.linalg import lanes
from rgml_numba.linalg.lanes import entry, get, put

NEAR = 0.9
"""The gradient's norm under which a start is of use. One that is far too large in some direction has 1."""

_SAMPLED_ROWS = 12
_MAD_TO_SIGMA = 1.4826

_CLEAR_OF_ROUNDING = 1e5
"""So far above rounding, whatever `standardise` might put to zero is too small to matter."""


@compact
def go_to_target(space: Space) -> None:
    """A = the columns' squared scales, at the origin."""
    p, zero = space.p, splat8(0.0)
    lanes.fill(space.whitener, p * (p + 1), zero)
    for j in range(p):
        put(space.whitener, j * (p + 1), 1.0 / get(space.scales, j, zero))


@inlined
def start_cold(space: Space, centered: bool, ridged: bool, sampled: bool, rounding: Rounding) -> Lanes:
    """Measure the columns, and `go_to_target`. Returns RUNNING, or why not."""
    p, zero = space.p, splat8(0.0)
    rows = _SAMPLED_ROWS // 4 if space.together else _SAMPLED_ROWS
    standardise(space, centered, max(1, space.depth // rows) if sampled else 1, rounding)
    if space.parts > 1:
        scale_by_modulus(space)
    largest, outcomes = zero, zero + RUNNING
    for j in range(p):
        largest = larger(get(space.scales, j, zero), largest)
    for j in range(p):
        size = get(space.scales, j, zero)
        size = _MAD_TO_SIGMA * where_above(size, 0.0, size, largest if ridged else zero)
        outcomes = where_above(size, 0.0, outcomes, where_above(largest, 0.0, NO_MINIMISER, CONSTANT))
        put(space.scales, j, size)
    go_to_target(space)
    return outcomes


@compact
def _factor(space: Space, matrices: Pointer, count: int, first: int) -> None:
    spread_out(space, matrices, count, first, space.p * space.p, space.scatter)
    lanes.cholesky(space.scatter, space.p, 0.0, splat8(0.0))


@compact
def start_warm(space: Space, matrices: Pointer, pilots: Pointer, follows: bool, count: int, first: int) -> None:
    """Go to these matrices, and keep the present estimate to fall back on.

    If it `follows`, they first move as the `pilots` that went with them have moved to the present estimate.
    """
    p, zero = space.p, splat8(0.0)
    lanes.copy(space.whitener, space.fallback, p * (p + 1), zero)
    if follows:
        _factor(space, pilots, count, first)
        for i in range(p):
            for j in range(i + 1):
                row, column = entry(space.scatter, i * p + j, zero), entry(space.fallback, j * (p + 1), zero)
                put(space.whitener, i * p + j, lanes.dot(row, column, p, i - j + 1, zero))
    else:
        lanes.set_identity(space.whitener, p, zero)
    _factor(space, matrices, count, first)
    lanes.solve(space.scatter, space.whitener, p, zero)
    if space.parts > 1:
        make_circular(space.whitener, p, 0.0)


@inlined
def measure_by_start(space: Space, centered: bool, rounding: Rounding) -> Lanes:
    """Let a warm start stand in for the medians. Returns RUNNING, or STALLED if it comes near to rounding.

    There is then nothing to fall back on, so a window that ends with no estimate must be tried again, cold.
    """
    p, zero = space.p, splat8(0.0)
    lanes.fill(space.fallback, p * (p + 1), zero + math.nan)
    largest, outcomes = zero, zero + RUNNING
    for j in range(p):
        put(space.scales, j, 1.0 / get(space.whitener, j * (p + 1), zero))
        largest = larger(get(space.scales, j, zero), largest)
    for j in range(p):
        centre = zero if centered else get(space.location, j, zero)
        put(space.rounded, j, is_rounded(space, j, rounding.precision))
        put(space.origin, j, centre)
        put(space.location, j, zero)
        if not centered:
            shift_column(space, j, centre, zero)
        floor = _CLEAR_OF_ROUNDING * larger(rounding.cell * abs(centre), rounding.residue * largest)
        outcomes = where_above(get(space.scales, j, zero), floor, outcomes, STALLED)
    return outcomes
