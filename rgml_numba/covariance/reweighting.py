"""The fixed point A = mean ρ′(xᵀA⁻¹x)·x·xᵀ, with x measured from the location, for the windows in a `Space`.

Each pass whitens the rows by the present estimate, so their weighted scatter S gives the Riemannian gradient,
I − S. The plain step is to S. Near the end it is lengthened by Barzilai and Borwein's rule.
"""

import math
from typing import NamedTuple

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import Lanes, Pointer, at, fma, lane_max, larger, smaller, splat8, where_above
from rgml_numba.covariance.interleaved import BLOCK, Space, window_sum
from rgml_numba.covariance.rho import Rho, apply_rho
from rgml_numba.linalg import lanes
from rgml_numba.linalg.lanes import WIDTH, entry, get, put

CONVERGED, MAX_ITER, NO_MINIMISER, OUT_OF_RANGE, TOO_FEW_ROWS, NOT_FINITE, RUNNING = range(7)
MOST_STEPS = 10_000

# Tyler's loss has a pole at every row, so his location is the spatial median instead, with weights 1/√q. It is
# apt to land on a row, which then has no direction. So no row may outweigh all the others by more than this.
_DOMINANCE = 4.0
_FIRST_CEILING = 1e7

_LONGEST_STEP = 0.5
_PIVOT_FLOOR = 1e-14

# Where the cost only levels off toward a singular matrix, the gradient still falls below any tolerance, but
# no faster than 1/t, for t the sum of the steps' multipliers. Toward a minimiser it falls exponentially.
_FASTER_THAN_LEVELLING = 0.02
_ENDLESS = 1e8
_LONG_RUN, _STUCK = 100, 20.0
_STEPS_BETWEEN_CHECKS = 16


class Cost(NamedTuple):
    """The loss and its options."""

    rho: Rho
    scale_free: bool
    centered: bool
    ridge: float


@inlined
def _four(memory: Pointer, first: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    zero, start = splat8(0.0), at(memory, first * WIDTH)
    return get(start, 0, zero), get(start, 1, zero), get(start, 2, zero), get(start, 3, zero)


@inlined
def _put_four(memory: Pointer, first: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    put(memory, first, a)
    put(memory, first + 1, b)
    put(memory, first + 2, c)
    put(memory, first + 3, d)


@compact
def _whiten(rows: Pointer, location: Pointer, whitener: Pointer, p: int, block: Pointer, out: Pointer) -> None:
    """block = W·(x − location) for a block of rows, and `out` their squared lengths."""
    zero = splat8(0.0)
    for j in range(p):
        (x0, x1, x2, x3), centre = _four(rows, BLOCK * j), get(location, j, zero)
        _put_four(block, BLOCK * j, x0 - centre, x1 - centre, x2 - centre, x3 - centre)
    q0 = q1 = q2 = q3 = zero
    for i in range(p - 1, -1, -1):
        z0 = z1 = z2 = z3 = zero
        for j in range(i + 1):
            (x0, x1, x2, x3), w = _four(block, BLOCK * j), get(whitener, i * p + j, zero)
            z0, z1, z2, z3 = fma(w, x0, z0), fma(w, x1, z1), fma(w, x2, z2), fma(w, x3, z3)
        _put_four(block, BLOCK * i, z0, z1, z2, z3)
        q0, q1, q2, q3 = fma(z0, z0, q0), fma(z1, z1, q1), fma(z2, z2, q2), fma(z3, z3, q3)
    _put_four(out, 0, q0, q1, q2, q3)


@compact
def _add_block(block: Pointer, weights: Pointer, p: int, scatter: Pointer, pull: Pointer) -> None:
    """scatter += Σ w·z·zᵀ and pull += Σ v·z, where `weights` holds the w and then the v."""
    zero = splat8(0.0)
    for i in range(p):
        z0, z1, z2, z3 = _four(block, BLOCK * i)
        v0, v1, v2, v3 = _four(weights, BLOCK)
        put(pull, i, fma(v3, z3, fma(v2, z2, fma(v1, z1, fma(v0, z0, get(pull, i, zero))))))
        w0, w1, w2, w3 = _four(weights, 0)
        y0, y1, y2, y3, row = w0 * z0, w1 * z1, w2 * z2, w3 * z3, entry(scatter, i * p, zero)
        for j in range(i + 1):
            z0, z1, z2, z3 = _four(block, BLOCK * j)
            put(row, j, fma(y3, z3, fma(y2, z2, fma(y1, z1, fma(y0, z0, get(row, j, zero))))))


@compact
def _weigh(cost: Cost, q: Pointer, live: Pointer, ceiling: Lanes, weights: Pointer) -> None:
    """A block's weights in the scatter, then in the location. A length that overflowed gives NaN."""
    zero = splat8(0.0)
    if not cost.scale_free:
        apply_rho(cost.rho, q, entry(weights, BLOCK, zero), weights, BLOCK * WIDTH)
    for r in range(BLOCK):
        length, w, v = get(q, r, zero), get(weights, r, zero), zero
        if not cost.scale_free:
            v = w
        elif cost.centered:
            w = where_above(length, 1e-300, 1.0 / length, 0.0)
        else:
            v = smaller(ceiling, 1.0 / math.sqrt(length))
            w = v * v
        put(weights, r, where_above(get(live, r, zero), 0.0, fma(0.0, length, w), 0.0))
        put(weights, BLOCK + r, where_above(get(live, r, zero), 0.0, v, 0.0))


@compact
def _trace(a: Pointer, p: int) -> Lanes:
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
    return _trace(space.target, p)


@compact
def _ridge_size(space: Space, row: Pointer) -> Lanes:
    """xᵀT⁻¹x/p for one row of a block."""
    total = zero = splat8(0.0)
    for j in range(space.p):
        cell = (get(row, BLOCK * j, zero) - get(space.location, j, zero)) / get(space.scales, j, zero)
        total = fma(cell, cell, total)
    return total / space.p


@compact
def _sum_rows(space: Space, cost: Cost) -> Lanes:
    """Fill in `lengths`, the scatter S, and in `pull` the plain step of the location.

    Returns the factor that turns that step into the location's gradient. With a ridge, each x·xᵀ is
    (x·xᵀ + (ridge/p)(xᵀT⁻¹x)·T) / (1 + ridge), which has the same mean when T has the shape of the data.
    """
    p, zero, shrink = space.p, splat8(0.0), 1.0 / (1.0 + cost.ridge)
    sizes, ridged = entry(space.weights, 2 * BLOCK, zero), entry(space.weights, 3 * BLOCK, zero)
    target_trace = _whiten_target(space) if cost.ridge else zero
    lanes.fill(space.scatter, p * p, zero)
    lanes.fill(space.pull, p, zero)
    mass, load, uncapped, ceiling = zero, zero, zero, get(space.ceilings, 0, zero)
    for first in range(0, space.depth, BLOCK):
        rows, q = entry(space.rows, first * p, zero), entry(space.lengths, first, zero)
        _whiten(rows, space.location, space.whitener, p, space.block, q)
        for r in range(BLOCK if cost.ridge else 0):
            put(sizes, r, cost.ridge * _ridge_size(space, entry(rows, r, zero)))
            put(ridged, r, shrink * fma(get(sizes, r, zero), target_trace, get(q, r, zero)))
        _weigh(cost, ridged if cost.ridge else q, entry(space.live, first, zero), ceiling, space.weights)
        _add_block(space.block, space.weights, p, space.scatter, space.pull)
        for r in range(BLOCK):
            v = get(space.weights, BLOCK + r, zero)
            mass, uncapped = mass + v, fma(v, ceiling - v, uncapped)
            load = fma(get(space.weights, r, zero), get(sizes, r, zero), load)
    mass, load = window_sum(mass, space.together), window_sum(load, space.together)
    uncapped = window_sum(uncapped, space.together) / ceiling
    put(space.ceilings, 1, where_above(uncapped, 0.0, _DOMINANCE * uncapped, _FIRST_CEILING))
    for i in range(p):
        total = window_sum(get(space.pull, i, zero), space.together)
        put(space.pull, i, zero if cost.centered else total / mass)
        # A weighted mean moves the scatter with it. A spatial median has other weights, and does not.
        moved = zero if cost.scale_free else -mass * get(space.pull, i, zero)
        for j in range(i + 1):
            total = window_sum(get(space.scatter, i * p + j, zero), space.together)
            if cost.ridge:
                total = fma(load, get(space.target, i * p + j, zero), total)
            put(space.scatter, i * p + j, fma(moved, get(space.pull, j, zero), total))
    unit = p / _trace(space.scatter, p) if cost.scale_free else zero + shrink / space.n
    for i in range(p):
        for j in range(i + 1):
            put(space.scatter, i * p + j, unit * get(space.scatter, i * p + j, zero))
    return mass * ((math.sqrt(p) if cost.scale_free else 1.0) / space.n)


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
        put(
            space.location,
            i,
            get(space.location, i, zero) + where_above(multiplier, 0.0, multiplier * shift, 0.0),
        )
        for j in range(i + 1):
            plain = get(space.scatter, i * p + j, zero)
            reached = fma(multiplier - 1.0, get(space.last_excess, i * p + j, zero), plain)
            put(space.scatter, i * p + j, where_above(multiplier, 0.0, reached, 1.0 * (i == j)))
    put(
        space.ceilings,
        0,
        where_above(multiplier, 0.0, get(space.ceilings, 1, zero), get(space.ceilings, 0, zero)),
    )
    lanes.cholesky(space.scatter, p, _PIVOT_FLOOR, zero)
    lanes.solve(space.scatter, space.whitener, p, zero)


@compact
def unless_singular(space: Space, outcomes: Lanes) -> Lanes:
    """NO_MINIMISER where A is singular up to rounding. Leaves its factor in `spare`."""
    p, zero = space.p, splat8(0.0)
    lanes.invert(space.whitener, space.spare, p, zero)
    condition = lanes.condition(space.spare, space.whitener, p, zero)
    return where_above(lanes.singular_from(p), condition, outcomes, NO_MINIMISER)


@compact
def _judge(norm: Lanes, elapsed: Lanes, tol: float, iteration: int, max_iter: int) -> Lanes:
    """Each window's outcome, from its gradient's norm and the sum of its steps' multipliers."""
    verdict = splat8(RUNNING)
    if iteration == max_iter:
        verdict = where_above(
            norm * elapsed, _STUCK if iteration >= _LONG_RUN else math.inf, NO_MINIMISER, MAX_ITER
        )
    levelling = where_above(elapsed, _ENDLESS, NO_MINIMISER, verdict)
    verdict = where_above(
        norm * elapsed, _FASTER_THAN_LEVELLING, levelling, where_above(norm, tol, verdict, CONVERGED)
    )
    return where_above(math.inf, norm, verdict, NO_MINIMISER if iteration else OUT_OF_RANGE)


@compact
def iterate(space: Space, cost: Cost, tol: float, max_iter: int, outcomes: Lanes) -> tuple[Lanes, Lanes]:
    """Move each RUNNING window's W and location until it has another outcome. Returns those, and the steps."""
    steps = multiplier = elapsed = last_slope = zero = splat8(0.0)
    iteration, reach = 0, zero + _LONGEST_STEP
    put(space.ceilings, 0, zero + _FIRST_CEILING)
    while lane_max(outcomes) == RUNNING:
        norm, slope, overlap = _slopes(space, _sum_rows(space, cost))
        verdict = _judge(norm, elapsed, tol, iteration, min(max_iter, MOST_STEPS))
        iteration += 1
        if iteration % _STEPS_BETWEEN_CHECKS == 0:
            verdict = unless_singular(space, verdict)
        outcomes = where_above(outcomes, RUNNING - 0.5, verdict, outcomes)
        running = where_above(outcomes, RUNNING - 0.5, 1.0, 0.0)
        if lane_max(running) > 0.0:
            # A long step that overshot shortens all later ones, so that at worst the plain steps are left.
            reach *= where_above(multiplier, 1.0, where_above(-overlap, last_slope, 0.5, 1.0), 1.0)
            guess = where_above(last_slope, overlap, multiplier * last_slope / (last_slope - overlap), math.inf)
            guess = smaller(guess, smaller(reach / norm, 2.0 * elapsed))
            multiplier = where_above(running, 0.0, larger(guess, 1.0), 0.0)
            _move(space, multiplier)
            steps, elapsed, last_slope = steps + running, elapsed + multiplier, slope
    return outcomes, steps
