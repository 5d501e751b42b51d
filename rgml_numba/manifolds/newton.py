"""Newton's method for the mean, which minimises Σ w_k d²(A, A_k), and the median, which minimises Σ w_k d."""

import math

import numpy as np

from rgml_numba._compiler.kernels import Indices, OutMatrix, OutVector, Vector, compact, inlined, kernel
from rgml_numba._compiler.simd import Lanes, Pointer, at, keep_alive
from rgml_numba.core.outcomes import CONVERGED, RUNNING, STALLED
from rgml_numba.core.values import Floats
from rgml_numba.linalg import dense, lanes, triangular
from rgml_numba.linalg.definite import rounding_per_condition
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, dot, fill, padded, scale, transpose
from rgml_numba.linalg.jit_kernels import condition_of
from rgml_numba.linalg.lanes import AnyStack
from rgml_numba.linalg.routines import cross, multiply
from rgml_numba.manifolds import mean_derivatives as derivatives
from rgml_numba.manifolds.mean_derivatives import (
    HESSIANS,
    SCALED_MATRICES,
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

_OWN_SQUARES = 4
"""The step and its temporaries, which come before the `Workspace`."""

_rounding = inlined(rounding_per_condition)


@kernel
def new_memory(p: int, count: int, kept: int, syevd: int, threads: int) -> Floats:
    """What `descend` works in, and keeps between calls."""
    return np.zeros(
        _OWN_SQUARES * padded(p) ** 2 + derivatives.space_needed(p, count, kept, syevd, threads) + CACHE_LINE
    )


@compact
def _start(work: Workspace, matrices: AnyStack, chosen: Indices, weights: Vector) -> None:
    """The arithmetic mean of the matrices, once each is scaled to the geometric mean of their sizes."""
    p, size, shares = work.p, padded(work.p), at(weights, 0)
    add_up(Sum(SCALED_MATRICES, work, matrices, chosen, shares, 0.0, shares), 1.0, work.factor)
    triangular.factor(work.factor, p, size, work.scratch)
    scale(math.exp(0.5 * _weighted_distance(work, weights)), work.factor, work.factor, size * size)
    dense.invert_upper(work.factor, work.inverse, p)


@compact
def _solve(
    work: Workspace,
    matrices: AnyStack,
    chosen: Indices,
    spare_share: float,
    flattening: float,
    allowed: float,
    step: Pointer,
) -> None:
    """Solve H·step = log_sum by conjugate gradients, until the remainder is this short.

    H is a mean of Hessians: `spare_share` of that in the spare slot, and the rest from those that are kept.
    """
    square, total = padded(work.p) ** 2, 1e-300
    remainder, direction, image = at(step, square), at(step, 2 * square), at(step, 3 * square)
    hessians = Sum(HESSIANS, work, matrices, chosen, work.shares, flattening, direction)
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
def _aim_at_mean(
    work: Workspace, matrices: AnyStack, chosen: Indices, mean_distance: float, tol: float, step: Pointer
) -> bool:
    """Find Newton's step. Returns whether what it leaves, which is of second order, needs no test."""
    # Along the identity the cost is an exact parabola, so only the rest needs solving for.
    log_size = dense.trace(work.log_sum, work.p) / work.p
    dense.add_to_diagonal(-log_size, work.log_sum, work.p)
    rest = norm(work.log_sum, padded(work.p) ** 2)
    _solve(work, matrices, chosen, 0.0, 0.0, max(rest * min(0.01, 0.1 * rest), tol / 4), step)
    dense.add_to_diagonal(log_size, step, work.p)
    return work.kept == work.matrix_count and rest * rest * (1 + mean_distance) <= tol / 2


@compact
def _are_equal(matrices: AnyStack, first: int, second: int) -> bool:
    for i in range(matrices.shape[1]):
        for j in range(matrices.shape[1]):
            if matrices[first, i, j] != matrices[second, i, j]:
                return False
    return True


@compact
def _separation(
    work: Workspace, matrices: AnyStack, chosen: Indices, k: int, other: int, out: Pointer
) -> float:
    """out = logm(A_k) − logm(A_other). Returns its norm, which is how far apart the two look from A."""
    square = padded(work.p) ** 2
    fill(out, square, 0.0)
    if _are_equal(matrices, chosen[k], chosen[other]):
        return 0.0
    for one, sign in (k, 1.0), (other, -1.0):
        if one >= work.kept:
            derivatives.decompose_run(work, matrices, chosen, one, 1, work.kept)
        add_logarithm(work, min(one, work.kept), sign, out)
    return norm(out, square)


@compact
def _aim_at_median(
    work: Workspace,
    matrices: AnyStack,
    chosen: Indices,
    weights: Vector,
    floor: float,
    tol: float,
    step: Pointer,
) -> tuple[bool, int]:
    """Find the next step. Returns whether A is the median already, and the index of a matrix that it is, or −1.

    The cost has a cusp at each A_k, which Newton's model cannot see. Where the nearest one matters, the step
    minimises its exact term plus Weiszfeld's bound on the others, and ends on it unless they outweigh it.
    """
    square, nearest = padded(work.p) ** 2, 0
    gradient = norm(work.log_sum, square)
    for k in range(len(chosen)):
        nearest = k if work.distances[k] < work.distances[nearest] else nearest
    gap, own_weight, others = work.distances[nearest], 0.0, 1e-300
    reach, apart = _ONE_CUSP * gap, at(step, square)
    scale(1.0, work.log_sum, step, square)
    for k in range(len(chosen)):
        touches = work.distances[k] <= floor
        if touches or work.distances[k] <= gap + reach:
            separation = _separation(work, matrices, chosen, k, nearest, apart)
            if touches and separation:  # its direction is only rounding, so it pulls as the nearest does
                add_scaled(-work.shares[k], apart, step, square)
            if touches or separation <= reach:
                own_weight, work.shares[k] = own_weight + weights[k], 0.0
        others += work.shares[k]
    own = own_weight / max(gap, floor)
    derivatives.decompose_run(work, matrices, chosen, nearest, 1, work.kept)
    add_logarithm(work, work.kept, -own - others, step)
    surplus = norm(step, square) - own_weight
    if gap <= floor and surplus <= tol + others * floor:
        return True, chosen[nearest]
    if gap > floor and gradient <= tol + (own + others) * floor:
        return True, -1
    if surplus > 0.0 and (own < others or 2.0 * gap * others > surplus):
        scale(1.0 / (own + others), work.log_sum, work.log_sum, square)
        allowed = min(0.1, math.sqrt(gradient)) * gradient / (own + others)
        _solve(work, matrices, chosen, own / (own + others), 1.0 - min(gradient, 1.0), allowed, step)
    else:
        away = max(surplus, 0.0) / (max(surplus, 0.0) + own_weight)
        scale(away / others, step, work.log_sum, square)
        add_logarithm(work, work.kept, 1.0, work.log_sum)
        _solve(work, matrices, chosen, 1.0 - away, 0.0, 0.01 * norm(work.log_sum, square), step)
    return False, -1


@inlined
def _weighted_distance(work: Workspace, weights: Vector) -> Lanes:
    return lanes.dot(at(weights, 0), work.distances, 1, len(weights), 0.0)


@kernel
def descend(
    gemm: int,
    syevd: int,
    pool: int,
    threads: int,
    matrices: AnyStack,
    chosen: Indices,
    weights: Vector,
    kept: int,
    floor: float,
    tol: float,
    steps: int,
    fresh: bool,
    memory: OutVector,
    out: OutMatrix,
) -> tuple[int, float]:
    """Take up to `steps` steps, from a `fresh` memory or the last. Returns the outcome and the gradient's norm.

    The chosen matrices are definite, and their weights are positive and sum to 1. `kept` is their number, or a
    multiple of `WIDTH`. `floor` is 0 for the mean; for the median, the distance that is lost in rounding.
    The memory is for this many `threads`, of which only one works if `pool` is 0.
    """
    p, size, count, step = len(out), padded(len(out)), len(chosen), aligned(memory)
    work = derivatives.carve(
        at(step, _OWN_SQUARES * size * size), gemm, syevd, pool, threads, p, count, kept, 0
    )
    if fresh:
        _start(work, matrices, chosen, weights)
        evaluate(work, matrices, chosen, at(weights, 0), floor)
    gradient, found, outcome = norm(work.log_sum, size * size), -1, RUNNING
    while steps and outcome == RUNNING and math.isfinite(gradient):
        steps, cost, done = steps - 1, _weighted_distance(work, weights), gradient <= tol
        final = False
        if floor:
            done, found = _aim_at_median(work, matrices, chosen, weights, floor, tol, step)
        elif not done:
            final = _aim_at_mean(work, matrices, chosen, cost, tol, step)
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
            reached = evaluate(work, matrices, chosen, at(weights, 0), floor)
            closer = _weighted_distance(work, weights) <= cost + noise
            if closer if floor else reached <= (1 - 0.25 * 0.5**halving) * gradient:
                gradient = reached
                break
        else:
            _move(work, step, 0.0)
            outcome = STALLED
    cross(gemm, work.factor, work.factor, step, size, size)
    if found >= 0:
        derivatives.load_square(matrices, found, step)
    for i in range(p):
        for j in range(i + 1):
            out[i, j] = out[j, i] = step[i * size + j]
    return (outcome if math.isfinite(gradient) else STALLED), gradient


@kernel
def plain_mean(matrices: AnyStack) -> Floats:
    """The mean of unchecked matrices with equal weights, or NaN."""
    count, p, columns = matrices.shape
    if p != columns or matrices.size == 0:
        raise ValueError("As must have shape (count, p, p), and not be empty")
    chosen, weights, out = np.empty(count, np.int64), np.empty(count), np.empty((p, p))
    scratch, worst = np.empty(2 * p * p), 0.0
    for k in range(count):
        chosen[k], weights[k], worst = k, 1.0 / count, max(worst, condition_of(matrices[k], at(scratch, 0)))
    keep_alive(scratch)
    usable = worst < math.inf
    if usable:
        memory = new_memory(p, count, count, 0, 1)
        outcome, gradient = descend(
            0, 0, 0, 1, matrices, chosen, weights, count, 0.0, TOL, MAX_ITER, True, memory, out
        )
        usable = outcome == CONVERGED or gradient <= max(TOL, _rounding(p) * worst)
    if not usable:
        lanes.fill(at(out, 0), p * p, math.nan)
    return out
