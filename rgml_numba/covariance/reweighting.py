"""The fixed point A = mean ρ′(xᵀA⁻¹x)·x·xᵀ, with x measured from the location, for the windows in a `Space`.

Each pass whitens the rows by the present estimate, so their weighted scatter S gives the Riemannian gradient,
I − S. The plain step is to S. Near the end it is lengthened by the shorter of Barzilai and Borwein's two
rules, as the longer one keeps overshooting where the cost is nearly flat in some direction.
"""

import math
from typing import NamedTuple

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import (
    WIDE,
    Lanes,
    Pointer,
    at,
    fma,
    lane_max,
    larger,
    smaller,
    splat8,
    where_above,
)
from rgml_numba.core.outcomes import CONVERGED, MAX_ITER, NO_MINIMISER, OUT_OF_RANGE, RUNNING
from rgml_numba.core.precision import DOUBLE
from rgml_numba.covariance.circular import make_circular
from rgml_numba.covariance.interleaved import BLOCK, RUN, Space, window_sum
from rgml_numba.covariance.pilot import pilot_dof
from rgml_numba.covariance.rho import LINEAR, Rho, apply_slope
from rgml_numba.linalg import lanes
from rgml_numba.linalg.lanes import WIDTH, entry, get, put

MOST_STEPS = 10_000

ROUGH_RIDGE, ROUGH_STEPS = 0.1, 2
"""Of the rough estimate, from which a ridge is chosen."""

Four = tuple[Lanes, Lanes, Lanes, Lanes]
_IN_PAIRS = WIDE > WIDTH
"""Whether the registers can hold two rows of a product at once, which halves the loads. No bit changes."""

_LONGEST_STEP, _RECOVERY = 0.5, 1.1
_PIVOT_FLOOR = 1e-14

# Where the cost only levels off toward a singular matrix, the gradient still falls below any tolerance, but
# no faster than 1/t, for t the sum of the steps' multipliers. Toward a minimiser it falls exponentially.
_FASTER_THAN_LEVELLING = 0.02
_ENDLESS = 1e8
_LONG_RUN, _STUCK = 100, 20.0
_STEPS_BETWEEN_CHECKS = 16


class Cost(NamedTuple):
    """The loss and its options. With `pilot`, the pilot's cost stands in for the loss."""

    rho: Rho
    scale_free: bool
    centered: bool
    ridged: bool
    pilot: bool


@inlined
def ridge_of(space: Space, cost: Cost) -> Lanes:
    """Each window's ridge. A stronger one for the pilot would level the weights of wild rows with the rest."""
    return smaller(get(space.ridge, 0, splat8(0.0)), 1.0 if cost.pilot else math.inf)


@inlined
def _four(memory: Pointer, first: int) -> Four:
    zero, start = splat8(0.0), at(memory, first * WIDTH)
    return get(start, 0, zero), get(start, 1, zero), get(start, 2, zero), get(start, 3, zero)


@inlined
def _put_four(memory: Pointer, first: int, values: Four) -> None:
    put(memory, first, values[0])
    put(memory, first + 1, values[1])
    put(memory, first + 2, values[2])
    put(memory, first + 3, values[3])


@inlined
def _minus_four(x: Lanes) -> Four:
    return -x, -x, -x, -x


@inlined
def _fma_four(w: Lanes, x: Four, z: Four) -> Four:
    return fma(w, x[0], z[0]), fma(w, x[1], z[1]), fma(w, x[2], z[2]), fma(w, x[3], z[3])


@inlined
def _add_squares(z: Four, q: Four) -> Four:
    return fma(z[0], z[0], q[0]), fma(z[1], z[1], q[1]), fma(z[2], z[2], q[2]), fma(z[3], z[3], q[3])


@inlined
def _add_dot(out: Pointer, index: int, y: Four, z: Four) -> None:
    total = fma(y[0], z[0], get(out, index, z[0]))
    put(out, index, fma(y[3], z[3], fma(y[2], z[2], fma(y[1], z[1], total))))


@inlined
def _weighted(block: Pointer, i: int, weights: Pointer, pull: Pointer) -> Four:
    (z0, z1, z2, z3), (w0, w1, w2, w3) = _four(block, BLOCK * i), _four(weights, 0)
    y = w0 * z0, w1 * z1, w2 * z2, w3 * z3
    put(pull, i, get(pull, i, z0) + ((y[0] + y[1]) + (y[2] + y[3])))
    return y


@compact
def _whiten(rows: Pointer, centre: Pointer, whitener: Pointer, p: int, block: Pointer, out: Pointer) -> None:
    """block = W·x − centre for a block of rows, and `out` their squared lengths."""
    zero, alone = splat8(0.0), p & 1 if _IN_PAIRS else p
    q = zero, zero, zero, zero
    for i in range(alone):
        z = _minus_four(get(centre, i, zero))
        for j in range(i + 1):
            z = _fma_four(get(whitener, i * p + j, zero), _four(rows, BLOCK * j), z)
        _put_four(block, BLOCK * i, z)
        q = _add_squares(z, q)
    for i in range(alone, p, 2):
        z, y = _minus_four(get(centre, i, zero)), _minus_four(get(centre, i + 1, zero))
        for j in range(i + 1):
            x = _four(rows, BLOCK * j)
            z = _fma_four(get(whitener, i * p + j, zero), x, z)
            y = _fma_four(get(whitener, i * p + p + j, zero), x, y)
        y = _fma_four(get(whitener, (i + 1) * (p + 1), zero), _four(rows, BLOCK * (i + 1)), y)
        _put_four(block, BLOCK * i, z)
        _put_four(block, BLOCK * (i + 1), y)
        q = _add_squares(y, _add_squares(z, q))
    _put_four(out, 0, q)


@compact
def add_block(block: Pointer, weights: Pointer, p: int, scatter: Pointer, pull: Pointer) -> None:
    """scatter += Σ w·z·zᵀ and pull += Σ w·z."""
    alone = p & 1 if _IN_PAIRS else p
    for i in range(alone):
        y = _weighted(block, i, weights, pull)
        for j in range(i + 1):
            _add_dot(scatter, i * p + j, y, _four(block, BLOCK * j))
    for i in range(alone, p, 2):
        x, y = _weighted(block, i, weights, pull), _weighted(block, i + 1, weights, pull)
        for j in range(i + 1):
            z = _four(block, BLOCK * j)
            _add_dot(scatter, i * p + j, x, z)
            _add_dot(scatter, i * p + p + j, y, z)
        _add_dot(scatter, (i + 1) * (p + 1), y, _four(block, BLOCK * (i + 1)))


@inlined
def weigh(cost: Cost, dof: Lanes, q: Pointer, shares: Pointer, weights: Pointer, count: int) -> None:
    """The rows' weights. Tyler's and the pilot's lack their factor. A length that overflowed gives NaN."""
    zero, reciprocal = splat8(0.0), cost.scale_free or cost.pilot
    if not reciprocal:
        apply_slope(cost.rho, q, weights, count * WIDTH)
    for r in range(count):
        length, share = get(q, r, zero) + dof, get(shares, r, zero)
        w = where_above(length, 1e-300, 1.0 / length, 0.0) if reciprocal else get(weights, r, zero)
        put(weights, r, where_above(share, 0.0, fma(0.0, length, share * w), 0.0))


@compact
def trace(a: Pointer, p: int) -> Lanes:
    """Tr a."""
    total = splat8(0.0)
    for i in range(p):
        total += get(a, i * (p + 1), total)
    return total


@compact
def _whiten_target(space: Space) -> Lanes:
    """target = W·T·Wᵀ, for T = diag(scales²). Returns its trace."""
    p, zero = space.p, splat8(0.0)
    for i in range(p):
        for j in range(i + 1):
            put(space.spare, i * p + j, get(space.whitener, i * p + j, zero) * get(space.scales, j, zero))
    lanes.gram(space.spare, space.target, p, zero)
    return trace(space.target, p)


@compact
def _ridge_sizes(rows: Pointer, location: Pointer, units: Pointer, p: int, out: Pointer) -> None:
    """xᵀT⁻¹x/p for a block of rows, where `units` holds the roots of 1/(p·T)."""
    s0 = s1 = s2 = s3 = zero = splat8(0.0)
    for j in range(p):
        (x0, x1, x2, x3), centre, unit = _four(rows, BLOCK * j), get(location, j, zero), get(units, j, zero)
        x0, x1, x2, x3 = (x0 - centre) * unit, (x1 - centre) * unit, (x2 - centre) * unit, (x3 - centre) * unit
        s0, s1, s2, s3 = fma(x0, x0, s0), fma(x1, x1, s1), fma(x2, x2, s2), fma(x3, x3, s3)
    _put_four(out, 0, (s0, s1, s2, s3))


@inlined
def _divisor(space: Space, cost: Cost, mass: Lanes) -> Lanes:
    """The n of the weighted mean, for weights that sum to `mass`.

    With few degrees of freedom, Student's scale hardly moves. But the sum of his weights at the solution is
    known, and scaling them to it leads to the same point quickly (Kent, Tyler and Vardi, 1994).
    """
    n, dof, rows = get(space.divisor, 0, mass), cost.rho.knee, get(space.total_share, 0, mass)
    if cost.centered and cost.rho.shift and dof <= 1.0:
        n *= mass / (rows + space.p * (rows - n) / dof)
    return mass if cost.pilot else n


@compact
def _sum_rows(space: Space, cost: Cost) -> Lanes:
    """Fill in `lengths`, the scatter S, and in `pull` the plain step of the location.

    Returns the factor that turns that step into the location's gradient. With a ridge, each x·xᵀ is
    (x·xᵀ + ridge·size·T) / (1 + ridge), which has the same mean when T has the shape of the data. The size is
    xᵀT⁻¹x/p, or 1 for the pilot.
    """
    p, zero, ridge = space.p, splat8(0.0), ridge_of(space, cost)
    shrink = 1.0 / (1.0 + ridge)
    sizes, ridged = entry(space.weights, RUN, zero), entry(space.weights, 2 * RUN, zero)
    growth = ridge * _whiten_target(space) if cost.ridged else zero
    lanes.fill(sizes, RUN, zero + 1.0)
    lanes.fill(space.scatter, p * p, zero)
    for i in range(p):
        put(space.pull, i, zero)
        row = entry(space.whitener, i * p, zero)
        put(space.whitened_location, i, lanes.dot(row, space.location, 1, i + 1, zero))
        if cost.ridged:
            put(space.spare, i, (1.0 / math.sqrt(p)) / get(space.scales, i, zero))
    mass, load, dof = zero, zero, pilot_dof(space) if cost.pilot else zero
    for first in range(0, space.depth, RUN):
        count, q = min(RUN, space.depth - first), entry(space.lengths, first, zero)
        for r in range(0, count, BLOCK):
            rows, block = entry(space.rows, (first + r) * p, zero), entry(space.block, r * p, zero)
            _whiten(rows, space.whitened_location, space.whitener, p, block, entry(q, r, zero))
            if cost.ridged and not cost.pilot:
                _ridge_sizes(rows, space.location, space.spare, p, entry(sizes, r, zero))
        for r in range(count if cost.ridged else 0):
            put(ridged, r, shrink * fma(get(sizes, r, zero), growth, get(q, r, zero)))
        weigh(cost, dof, ridged if cost.ridged else q, entry(space.shares, first, zero), space.weights, count)
        for r in range(0, count, BLOCK):
            block = entry(space.block, r * p, zero)
            add_block(block, entry(space.weights, r, zero), p, space.scatter, space.pull)
        for r in range(count):
            w = get(space.weights, r, zero)
            mass, load = mass + w, fma(w, get(sizes, r, zero), load)
    mass, load = window_sum(mass, space.together), ridge * window_sum(load, space.together)
    for i in range(p):
        shift = zero if cost.centered else window_sum(get(space.pull, i, zero), space.together) / mass
        put(space.pull, i, shift)
        for j in range(i + 1):
            total = window_sum(get(space.scatter, i * p + j, zero), space.together)
            if cost.ridged:
                total = fma(load, get(space.target, i * p + j, zero), total)
            put(space.scatter, i * p + j, fma(-mass * shift, get(space.pull, j, zero), total))
    if space.parts > 1:
        make_circular(space.scatter, p, 0.5)
    divisor = _divisor(space, cost, mass)
    unit = p / trace(space.scatter, p) if cost.scale_free else shrink / divisor
    for i in range(p):
        for j in range(i + 1):
            put(space.scatter, i * p + j, unit * get(space.scatter, i * p + j, zero))
    return mass / divisor


@compact
def _slopes(space: Space, stiffness: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The gradient's norm, and its products with the plain step and with the last one, now replaced."""
    p, zero = space.p, splat8(0.0)
    square = overlap = shift_square = shift_overlap = zero
    for i in range(p):
        for j in range(i + 1):
            excess, twice = get(space.scatter, i * p + j, zero) - 1.0 * (i == j), 2.0 - (i == j)
            square = fma(twice * excess, excess, square)
            overlap = fma(twice * excess, get(space.last_excess, i * p + j, zero), overlap)
            put(space.last_excess, i * p + j, excess)
        shift = get(space.pull, i, zero)
        shift_square = fma(shift, shift, shift_square)
        shift_overlap = fma(shift, get(space.last_shift, i, zero), shift_overlap)
        put(space.last_shift, i, shift)
    norm = math.sqrt(fma(stiffness * stiffness, shift_square, square))
    return norm, fma(stiffness, shift_square, 0.5 * square), fma(stiffness, shift_overlap, 0.5 * overlap)


@compact
def _move(space: Space, multiplier: Lanes) -> None:
    """Take this multiple of the plain step. Where it is 0, not a bit changes."""
    p, zero = space.p, splat8(0.0)
    for i in range(p):
        row = entry(space.whitener, i * p, zero)
        shift = (get(space.pull, i, zero) - lanes.dot(row, space.pull, 1, i, zero)) / get(row, i, zero)
        put(space.pull, i, shift)
        step = where_above(multiplier, 0.0, multiplier * shift, 0.0)
        put(space.location, i, get(space.location, i, zero) + step)
        for j in range(i + 1):
            plain = get(space.scatter, i * p + j, zero)
            reached = fma(multiplier - 1.0, get(space.last_excess, i * p + j, zero), plain)
            put(space.scatter, i * p + j, where_above(multiplier, 0.0, reached, 1.0 * (i == j)))
    lanes.cholesky(space.scatter, p, _PIVOT_FLOOR, zero)
    lanes.solve(space.scatter, space.whitener, p, zero)
    if space.parts > 1:
        # No later step would undo what rounding does to this form.
        make_circular(space.whitener, p, 0.0)


@compact
def unless_singular(space: Space, outcomes: Lanes) -> Lanes:
    """NO_MINIMISER where A is singular up to rounding. Leaves its factor in `spare`."""
    p, zero = space.p, splat8(0.0)
    lanes.invert(space.whitener, space.spare, p, zero)
    condition = lanes.condition(space.spare, space.whitener, p, zero)
    return where_above(lanes.singular_from(p), condition, outcomes, NO_MINIMISER)


@compact
def _judge(norm: Lanes, elapsed: Lanes, tol: float, iteration: int, steps_left: Lanes, in_doubt: bool) -> Lanes:
    """Each window's outcome, from its gradient's norm and the sum of its steps' multipliers."""
    stuck = _STUCK if in_doubt and iteration >= _LONG_RUN else math.inf
    verdict = where_above(steps_left, 0.0, RUNNING, where_above(norm * elapsed, stuck, NO_MINIMISER, MAX_ITER))
    levelling = where_above(elapsed, _ENDLESS if in_doubt else math.inf, NO_MINIMISER, verdict)
    verdict = where_above(
        norm * elapsed, _FASTER_THAN_LEVELLING, levelling, where_above(norm, tol, verdict, CONVERGED)
    )
    return where_above(math.inf, norm, verdict, NO_MINIMISER if iteration else OUT_OF_RANGE)


@compact
def iterate(
    space: Space, cost: Cost, tol: float, trust: float, outcomes: Lanes, steps_left: Lanes
) -> tuple[Lanes, Lanes]:
    """Move each RUNNING window's W and location until it has another outcome. Returns those, and steps left.

    If `trust` is finite, a window whose gradient begins above it goes to its `fallback` instead.
    """
    multiplier = elapsed = last_slope = zero = splat8(0.0)
    iteration, reach = 0, zero + _LONGEST_STEP
    while lane_max(outcomes) == RUNNING:
        stiffness = _sum_rows(space, cost)
        norm, slope, overlap = _slopes(space, stiffness)
        if trust < math.inf:
            # Tyler's gradient is blind to a start so large that lengths underflow, but his weights are not.
            trust, doubted = math.inf, where_above(trust, norm, where_above(stiffness, 1e100, 1.0, 0.0), 1.0)
            if lane_max(doubted) > 0.0:
                for i in range(space.p * (space.p + 1)):
                    before, given = get(space.fallback, i, zero), get(space.whitener, i, zero)
                    put(space.whitener, i, where_above(doubted, 0.0, before, given))
                continue
        verdict = _judge(norm, elapsed, tol, iteration, steps_left, not cost.ridged)
        iteration += 1
        if iteration % _STEPS_BETWEEN_CHECKS == 0:
            verdict = unless_singular(space, verdict)
        outcomes = where_above(outcomes, RUNNING - 0.5, verdict, outcomes)
        running = where_above(outcomes, RUNNING - 0.5, 1.0, 0.0)
        if lane_max(running) > 0.0:
            # A long step that overshot shortens the later ones, and one that did not wins a little back.
            reach *= where_above(multiplier, 1.0, where_above(-overlap, last_slope, 0.5, _RECOVERY), 1.0)
            reach, fall = smaller(reach, _LONGEST_STEP), last_slope - overlap
            guess = where_above(fall, 0.0, multiplier * fall / (fall + slope - overlap), 2.0 * multiplier)
            guess = smaller(guess, smaller(reach / norm, 2.0 * elapsed))
            multiplier = where_above(running, 0.0, larger(guess, 1.0), 0.0)
            _move(space, multiplier)
            steps_left, elapsed, last_slope = steps_left - running, elapsed + multiplier, slope
            if cost.rho.kind == LINEAR:
                # From the mean one step is exact, and a ridge bounds its rounding, so it needs no check.
                exact = running * ridge_of(space, cost) * tol
                outcomes = where_above(exact, 100.0 * space.p * DOUBLE, CONVERGED, outcomes)
    return outcomes, steps_left
