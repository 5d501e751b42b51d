"""Newton's method for the mean, which minimises Σ w_k d²(A, A_k), and the median, which minimises Σ w_k d.

Steps come from conjugate gradients, and a sample of a large stack gives the Hessian. A complex matrix is taken
as the real one of twice the size that acts as it does.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import (
    Indices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    compact,
    inlined,
    kernel,
)
from rgml_numba._compiler.sharing import header_of
from rgml_numba._compiler.simd import Lanes, Pointer, at
from rgml_numba.core.outcomes import CONVERGED, RUNNING, STALLED
from rgml_numba.core.values import Floats
from rgml_numba.linalg import dense, lanes, triangular
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, dot, fill, padded, scale, transpose
from rgml_numba.linalg.lanes import AnyStack
from rgml_numba.linalg.routines import cross, multiply
from rgml_numba.manifolds import mean_derivatives as derivatives
from rgml_numba.manifolds.mean_derivatives import (
    HESSIANS,
    SCALED_MATRICES,
    AnyStack32,
    Source,
    Sum,
    Workspace,
    add_hessian,
    add_logarithm,
    add_up,
    evaluate,
    norm,
)

TOL, MAX_ITER = 1e-10, 100

_HALVINGS = 8
_COST_NOISE = 1e-10
_ONE_CUSP = 1e-3
"""Matrices that are this close to the nearest, as a share of its distance, make one cusp with it."""

_NEAR_MEAN, _NEAR_MEDIAN = 4.0, 0.5
"""A start with a longer gradient is dropped. It would save nothing, and a long way parts F from F⁻¹."""

_OWN_SQUARES = 4
"""The step and its temporaries, which come before the `Workspace`."""


@inlined
def space_for(p: int, count: int, kept: int, syevd: int, threads: int) -> int:
    """How many values `descend_one` works in."""
    return _OWN_SQUARES * padded(p) ** 2 + padded(derivatives.space_needed(p, count, kept, syevd, threads))


@kernel
def new_memory(p: int, count: int, kept: int, syevd: int, threads: int) -> Floats:
    """What `descend` works in, and keeps between calls."""
    return np.empty(space_for(p, count, kept, syevd, threads) + CACHE_LINE)


@compact
def _start(work: Workspace, weights: Pointer, given: bool) -> None:
    """Factor the matrix that is `given` in `factor`, or else an arithmetic mean.

    That is of the matrices once each is scaled to the geometric mean of their sizes.
    """
    p, size = work.p, padded(work.p)
    if not given:
        add_up(Sum(SCALED_MATRICES, work, weights, 0.0, weights), 1.0, work.factor)
    triangular.factor(work.factor, p, size, work.scratch)
    scale(math.exp(0.5 * _weighted_distance(work, weights)), work.factor, work.factor, size * size)
    dense.invert_upper(work.factor, work.inverse, p)


@compact
def _solve(work: Workspace, spare_share: float, flattening: float, allowed: float, step: Pointer) -> None:
    """Solve H·step = log_sum by conjugate gradients, until the remainder is this short.

    H is a mean of Hessians: `spare_share` of that in the spare slot, and the rest from those that are kept.
    """
    square, total = padded(work.p) ** 2, 1e-300
    remainder, direction, image = at(step, square), at(step, 2 * square), at(step, 3 * square)
    hessians = Sum(HESSIANS, work, work.shares, flattening, direction)
    for k in range(work.kept):
        total += work.shares[k]
    scale(1.0, work.log_sum, remainder, square)
    scale(1.0, work.log_sum, direction, square)
    fill(step, square, 0.0)
    left = dot(remainder, remainder, square)
    for _ in range(square if left else 0):
        add_up(hessians, (1.0 - spare_share) / total, image)
        if spare_share:
            add_hessian(work, work.kept, spare_share, flattening, direction, image)
        length = left / dot(direction, image, square)
        add_scaled(length, direction, step, square)
        add_scaled(-length, image, remainder, square)
        left, previous = dot(remainder, remainder, square), left
        if not left > allowed * allowed:
            break
        scale(left / previous, direction, direction, square)
        add_scaled(1.0, remainder, direction, square)


@compact
def _prepare_move(work: Workspace, step: Pointer) -> None:
    """With step = Vᵀ diag(t) V, leave t, V·F and V·F⁻ᵀ in the three squares that follow it."""
    size = padded(work.p)
    square = size * size
    derivatives.decompose(work, step, 1, at(step, square), work.scratch)
    multiply(work.gemm, step, work.factor, at(step, 2 * square), size, size)
    transpose(work.inverse, work.scratch, size)
    multiply(work.gemm, step, work.scratch, at(step, 3 * square), size, size)


@compact
def _move(work: Workspace, step: Pointer, share: float) -> None:
    """Go this share of the prepared step along the geodesic."""
    size = padded(work.p)
    square = size * size
    fill(work.scratch, square, 0.0)
    for i in range(work.p):
        stretch = math.exp(0.5 * share * step[square + i])
        scale(stretch, at(step, 2 * square + i * size), at(work.factor, i * size), size)
        scale(1.0 / stretch, at(step, 3 * square + i * size), at(work.scratch, i * size), size)
    transpose(work.scratch, work.inverse, size)


@compact
def _aim_at_mean(work: Workspace, mean_distance: float, tol: float, step: Pointer) -> bool:
    """Find Newton's step. Returns whether what it leaves, which is of second order, needs no test."""
    # Along the identity the cost is an exact parabola, so only the rest needs solving for.
    log_size = dense.trace(work.log_sum, work.p) / work.p
    dense.add_to_diagonal(-log_size, work.log_sum, work.p)
    rest = norm(work.log_sum, padded(work.p) ** 2)
    _solve(work, 0.0, 0.0, max(rest * min(0.01, 0.1 * rest), tol / 4), step)
    dense.add_to_diagonal(log_size, step, work.p)
    return work.kept == work.matrix_count and rest * rest * (1 + mean_distance) <= tol / 2


@compact
def _are_equal(work: Workspace, first: int, second: int) -> bool:
    square, equal = padded(work.p) ** 2, True
    derivatives.load_square(work, first, work.scratch)
    derivatives.load_square(work, second, at(work.scratch, square))
    for i in range(square):
        equal &= work.scratch[i] == work.scratch[square + i]
    return equal


@compact
def _separation(work: Workspace, k: int, other: int, out: Pointer) -> float:
    """out = logm(A_k) − logm(A_other). Returns its norm, which is how far apart the two look from A."""
    square = padded(work.p) ** 2
    fill(out, square, 0.0)
    if k == other or _are_equal(work, k, other):
        return 0.0
    for one, sign in (k, 1.0), (other, -1.0):
        if one >= work.kept:
            derivatives.decompose_run(work, one, 1, work.kept)
        add_logarithm(work, min(one, work.kept), sign, out)
    return norm(out, square)


@compact
def _aim_at_median(
    work: Workspace, weights: Pointer, floor: float, tol: float, step: Pointer
) -> tuple[bool, int]:
    """Find the next step. Returns whether A is the median already, and the index of a matrix that it is, or −1.

    The cost has a cusp at each A_k, which Newton's model cannot see. Where the nearest one matters, the step
    minimises its exact term plus Weiszfeld's bound on the others, and ends on it unless they outweigh it.
    """
    square, nearest = padded(work.p) ** 2, 0
    gradient = norm(work.log_sum, square)
    for k in range(work.matrix_count):
        nearest = k if work.distances[k] < work.distances[nearest] else nearest
    gap, own_weight, others = work.distances[nearest], 0.0, 1e-300
    reach, apart = _ONE_CUSP * gap, at(step, square)
    scale(1.0, work.log_sum, step, square)
    for k in range(work.matrix_count):
        touches = work.distances[k] <= floor
        if touches or work.distances[k] <= gap + reach:
            separation = _separation(work, k, nearest, apart)
            if touches and separation:  # its direction is only rounding, so it pulls as the nearest does
                add_scaled(-work.shares[k], apart, step, square)
            if touches or separation <= reach:
                own_weight, work.shares[k] = own_weight + weights[k], 0.0
        others += work.shares[k]
    own = own_weight / max(gap, floor)
    derivatives.decompose_run(work, nearest, 1, work.kept)
    add_logarithm(work, work.kept, -own - others, step)
    surplus = norm(step, square) - own_weight
    if gap <= floor and surplus <= tol + others * floor:
        return True, nearest
    if gap > floor and gradient <= tol + (own + others) * floor:
        return True, -1
    if surplus > 0.0 and (own < others or 2.0 * gap * others > surplus):
        scale(1.0 / (own + others), work.log_sum, work.log_sum, square)
        allowed = min(0.1, math.sqrt(gradient)) * gradient / (own + others)
        _solve(work, own / (own + others), 1.0 - min(gradient, 1.0), allowed, step)
    else:
        away = max(surplus, 0.0) / (max(surplus, 0.0) + own_weight)
        scale(away / others, step, work.log_sum, square)
        add_logarithm(work, work.kept, 1.0, work.log_sum)
        _solve(work, 1.0 - away, 0.0, 0.01 * norm(work.log_sum, square), step)
    return False, -1


@inlined
def _weighted_distance(work: Workspace, weights: Pointer) -> Lanes:
    return lanes.dot(weights, work.distances, 1, work.matrix_count, 0.0)


@compact
def descend_one(
    problem: tuple[int, ...], weights: Pointer, floor: float, tol: float, steps: int, fresh: bool,
    start: Pointer, start_size: int, step: Pointer, out: Pointer, parts: int,
) -> tuple[int, float]:  # fmt: skip
    """Take up to `steps` steps, from a `fresh` memory or the last. Returns the outcome and the gradient's norm.

    The matrices are definite, and their weights are positive and sum to 1. `floor` is 0 for the mean; for the
    median, the distance that is lost in rounding. The memory begins at `step`.
    """
    _, syevd, _, threads, _, p, count, kept = problem
    size = padded(p)
    work = derivatives.carve(at(step, _OWN_SQUARES * size * size), problem, 0)
    while fresh:
        fill(step, space_for(p, count, kept, syevd, threads), 0.0)
        for i in range(start_size):
            lanes.copy_strided(at(start, i * p), 1, at(work.factor, i * size), 1, p)
        _start(work, weights, start_size > 0)
        is_near = evaluate(work, weights, floor) <= (_NEAR_MEDIAN if floor else _NEAR_MEAN)
        fresh, start_size = start_size > 0 and not is_near, 0
    gradient, found, outcome = norm(work.log_sum, size * size), -1, RUNNING
    while steps and outcome == RUNNING and math.isfinite(gradient):
        steps, cost, done = steps - 1, _weighted_distance(work, weights), gradient <= tol
        final = False
        if floor:
            done, found = _aim_at_median(work, weights, floor, tol, step)
        elif not done:
            final = _aim_at_mean(work, cost, tol, step)
        if done:
            outcome = CONVERGED
            break
        # Among near copies the steps are tiny, and a fixed allowance would let every overshoot through.
        noise = max(floor, min(_COST_NOISE, _ONE_CUSP * norm(step, size * size)))
        _prepare_move(work, step)
        for halving in range(_HALVINGS):
            _move(work, step, 0.5**halving)
            if final:
                outcome = CONVERGED
                break
            reached = evaluate(work, weights, floor)
            closer = _weighted_distance(work, weights) <= cost + noise
            if closer if floor else reached <= (1 - 0.25 * 0.5**halving) * gradient:
                gradient = reached
                break
        else:
            _move(work, step, 0.0)
            outcome = STALLED
    cross(work.gemm, work.factor, work.factor, step, size, size)
    if found >= 0:
        derivatives.load_square(work, found, step)
    _write(step, p // parts, parts, out)
    return (outcome if math.isfinite(gradient) else STALLED), gradient


@compact
def _write(square: Pointer, p: int, parts: int, out: Pointer) -> None:
    """The exactly symmetric p×p matrix that a padded square is, or that it is the `real_form` of."""
    size = padded(parts * p)
    for i in range(p):
        for j in range(i + 1):
            block, lower, upper = at(square, parts * (i * size + j)), parts * (i * p + j), parts * (j * p + i)
            out[lower] = out[upper] = block[0] + 0.5 * (block[(parts - 1) * (size + 1)] - block[0])
            if parts == 2:
                out[lower + 1] = (i > j) * (block[1] - 0.5 * (block[size] + block[1]))
                out[upper + 1] = 0.0 - out[lower + 1]


@kernel
def descend(
    gemm: int, syevd: int, pool: int, threads: int, room: int,
    real: AnyStack, imaginary: AnyStack, real32: AnyStack32, imaginary32: AnyStack32,
    chosen: Indices, weights: Vector, bounds: Indices, floors: Vector, starts: Stack, tol: float,
    groups: Indices, steps: int, fresh: bool, memory: OutVector, out: OutStack, ends: OutMatrix,
) -> None:  # fmt: skip
    """`descend_one` in each of some groups. Group g has the `chosen` and the `weights` from `bounds[g]` on.

    `out` gets its centre as float64 values, and `ends` its outcome and gradient. There are no `starts`, one, or
    one for each group. `room`, a multiple of `WIDTH`, is the most matrices that the Hessian keeps. The memory
    is for this many `threads`, of which only one works if `pool` is 0.
    """
    _, rows, p = out.shape
    for g in groups:
        first, count = bounds[g], bounds[g + 1] - bounds[g]
        source = header_of(Source(real, imaginary, real32, imaginary32, chosen[first:]))
        problem = gemm, syevd, pool, threads, source, p, count, min(count, room)
        start, centre = at(starts, min(g, len(starts) - 1) * p * p), at(out, g * rows * p)
        ends[g, 0], ends[g, 1] = descend_one(
            problem, at(weights, first), floors[g], tol, steps, fresh,
            start, p if len(starts) else 0, aligned(memory), centre, p // rows,
        )  # fmt: skip
