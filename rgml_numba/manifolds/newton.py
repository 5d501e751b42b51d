"""Newton's method for the mean, which minimises Σ w_k d²(A, A_k), and the median, which minimises Σ w_k d."""

import math

import numpy as np

from rgml_numba._compiler.kernels import Indices, OutMatrix, OutVector, Vector, compact, inlined, kernel
from rgml_numba._compiler.simd import Pointer, at, keep_alive
from rgml_numba.core.values import Floats
from rgml_numba.linalg import dense
from rgml_numba.linalg.definite import rounding_per_condition
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, dot, fill, padded, scale, transpose
from rgml_numba.linalg.lanes import AnyStack
from rgml_numba.linalg.one_matrix import condition_of
from rgml_numba.linalg.routines import cross, multiply
from rgml_numba.manifolds import surroundings
from rgml_numba.manifolds.surroundings import View, add_hessian, add_logarithm, look_around, view_space

FRESH, MOVED, ARRIVED, STALLED = range(4)
TOL, MAX_ITER = 1e-10, 100

_HALVINGS = 8
_COST_NOISE = 1e-10
_ONE_CUSP = 1e-3
"""Matrices that are this close to the nearest, as a share of its distance, make one cusp with it."""

_OWN_SQUARES = 4
"""The step and its temporaries, which come before the `View`."""

_rounding = inlined(rounding_per_condition)


@kernel
def new_memory(p: int, count: int, kept: int, syevd: int) -> Floats:
    """What `descend` works in, and keeps between calls."""
    return np.zeros(_OWN_SQUARES * padded(p) ** 2 + view_space(p, count, kept, syevd) + CACHE_LINE)


@compact
def _start(view: View, matrices: AnyStack, chosen: Indices, weights: Vector) -> None:
    """The arithmetic mean of the matrices, once each is scaled to the geometric mean of their sizes."""
    p, square, mean_log_size = view.p, padded(view.p) ** 2, 0.0
    for k in range(len(chosen)):
        surroundings.load_square(matrices, chosen[k], view.scratch)
        log_size = 0.0
        for i in range(p):
            log_size += math.log(matrices[chosen[k], i, i]) / p
        mean_log_size += weights[k] * log_size
        # In two halves, since the reciprocal of a tiny size overflows.
        scale(math.exp(-0.5 * log_size), view.scratch, view.scratch, square)
        add_scaled(weights[k] * math.exp(-0.5 * log_size), view.scratch, view.factor, square)
    dense.cholesky(view.factor, p)
    scale(math.exp(0.5 * mean_log_size), view.factor, view.factor, square)
    dense.invert_upper(view.factor, view.inverse, p)


@compact
def _solve(
    view: View, count: int, spare_share: float, flattening: float, allowed: float, step: Pointer
) -> None:
    """Solve H·step = pull by conjugate gradients, until the remainder is this short.

    H is a mean of Hessians: `spare_share` of that in the spare slot, and the rest from those that are kept.
    """
    square, kept, total = padded(view.p) ** 2, min(count, view.kept), 1e-300
    remainder, direction, image = at(step, square), at(step, 2 * square), at(step, 3 * square)
    for k in range(kept):
        total += view.shares[k]
    scale(1.0, view.pull, remainder, square)
    scale(1.0, view.pull, direction, square)
    fill(step, square, 0.0)
    left = dot(remainder, remainder, square)
    for _ in range(square if left else 0):
        fill(image, square, 0.0)
        for k in range(kept):
            add_hessian(view, k, (1.0 - spare_share) * (view.shares[k] / total), flattening, direction, image)
        if spare_share:
            add_hessian(view, view.kept, spare_share, flattening, direction, image)
        length = left / dot(direction, image, square)
        add_scaled(length, direction, step, square)
        add_scaled(-length, image, remainder, square)
        left, previous = dot(remainder, remainder, square), left
        if not left > allowed * allowed:
            break
        scale(left / previous, direction, direction, square)
        add_scaled(1.0, remainder, direction, square)


@compact
def _prepare_move(view: View, step: Pointer) -> None:
    """With step = Vᵀ diag(t) V, leave t, V·F and V·F⁻ᵀ in the three squares that follow it."""
    size = padded(view.p)
    square = size * size
    surroundings.decompose(view, step, 1, at(step, square), view.scratch)
    multiply(view.gemm, step, view.factor, at(step, 2 * square), size, size)
    transpose(view.inverse, view.scratch, size)
    multiply(view.gemm, step, view.scratch, at(step, 3 * square), size, size)


@compact
def _move(view: View, step: Pointer, share: float) -> None:
    """Go this share of the prepared step along the geodesic."""
    size = padded(view.p)
    square = size * size
    fill(view.scratch, square, 0.0)
    for i in range(view.p):
        stretch = math.exp(0.5 * share * step[square + i])
        scale(stretch, at(step, 2 * square + i * size), at(view.factor, i * size), size)
        scale(1.0 / stretch, at(step, 3 * square + i * size), at(view.scratch, i * size), size)
    transpose(view.scratch, view.inverse, size)


@compact
def _aim_at_mean(view: View, count: int, mean_distance: float, tol: float, step: Pointer) -> bool:
    """Find Newton's step. Returns whether what it leaves, which is of second order, needs no test."""
    size, log_size = padded(view.p), 0.0
    # Along the identity the cost is an exact parabola, so only the rest needs solving for.
    for i in range(view.p):
        log_size += view.pull[i * (size + 1)] / view.p
    dense.add_to_diagonal(-log_size, view.pull, view.p)
    rest = math.sqrt(dot(view.pull, view.pull, size * size))
    _solve(view, count, 0.0, 0.0, max(rest * min(0.01, 0.1 * rest), tol / 4), step)
    dense.add_to_diagonal(log_size, step, view.p)
    return view.kept == count and rest * rest * (1 + mean_distance) <= tol / 2


@compact
def _are_equal(matrices: AnyStack, first: int, second: int) -> bool:
    for i in range(matrices.shape[1]):
        for j in range(matrices.shape[1]):
            if matrices[first, i, j] != matrices[second, i, j]:
                return False
    return True


@compact
def _separation(view: View, matrices: AnyStack, chosen: Indices, k: int, other: int, out: Pointer) -> float:
    """out = logm(A_k) − logm(A_other). Returns its norm, which is how far apart the two look from A."""
    square = padded(view.p) ** 2
    fill(out, square, 0.0)
    if _are_equal(matrices, chosen[k], chosen[other]):
        return 0.0
    for one, sign in (k, 1.0), (other, -1.0):
        if one >= view.kept:
            surroundings.look_at(view, matrices, chosen, one, 1, view.kept)
        add_logarithm(view, min(one, view.kept), sign, out)
    return math.sqrt(dot(out, out, square))


@compact
def _aim_at_median(
    view: View, matrices: AnyStack, chosen: Indices, weights: Vector, touching: float, tol: float, step: Pointer
) -> tuple[bool, int]:
    """Find the next step. Returns whether A is the median already, and the index of a matrix that it is, or −1.

    The cost has a cusp at each A_k, which Newton's model cannot see. Where the nearest one matters, the step
    minimises its exact term plus Weiszfeld's bound on the others, and ends on it unless they outpull it.
    """
    square, nearest = padded(view.p) ** 2, 0
    gradient = math.sqrt(dot(view.pull, view.pull, square))
    for k in range(len(chosen)):
        nearest = k if view.distances[k] < view.distances[nearest] else nearest
    gap, own_weight, others = view.distances[nearest], 0.0, 1e-300
    reach, apart = _ONE_CUSP * gap, at(step, square)
    scale(1.0, view.pull, step, square)
    for k in range(len(chosen)):
        touches = view.distances[k] <= touching
        if touches or view.distances[k] <= gap + reach:
            separation = _separation(view, matrices, chosen, k, nearest, apart)
            if touches and separation:  # its direction is only rounding, so it pulls as the nearest does
                add_scaled(-view.shares[k], apart, step, square)
            if touches or separation <= reach:
                own_weight, view.shares[k] = own_weight + weights[k], 0.0
        others += view.shares[k]
    own = own_weight / max(gap, touching)
    surroundings.look_at(view, matrices, chosen, nearest, 1, view.kept)
    add_logarithm(view, view.kept, -own - others, step)
    surplus = math.sqrt(dot(step, step, square)) - own_weight
    if gap <= touching and surplus <= tol + others * touching:
        return True, chosen[nearest]
    if gap > touching and gradient <= tol + (own + others) * touching:
        return True, -1
    if surplus > 0.0 and (own < others or 2.0 * gap * others > surplus):
        scale(1.0 / (own + others), view.pull, view.pull, square)
        allowed = min(0.1, math.sqrt(gradient)) * gradient / (own + others)
        _solve(view, len(chosen), own / (own + others), 1.0 - min(gradient, 1.0), allowed, step)
    else:
        away = max(surplus, 0.0) / (max(surplus, 0.0) + own_weight)
        scale(away / others, step, view.pull, square)
        add_logarithm(view, view.kept, 1.0, view.pull)
        _solve(view, len(chosen), 1.0 - away, 0.0, 0.01 * math.sqrt(dot(view.pull, view.pull, square)), step)
    return False, -1


@compact
def _weighted_distance(view: View, weights: Vector) -> float:
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * view.distances[k]
    return total


@kernel
def descend(
    gemm: int,
    syevd: int,
    matrices: AnyStack,
    chosen: Indices,
    weights: Vector,
    kept: int,
    touching: float,
    tol: float,
    steps: int,
    state: int,
    memory: OutVector,
    out: OutMatrix,
) -> tuple[int, float]:
    """Take up to `steps` steps, from the `state` FRESH or MOVED. Returns the new one, and the gradient's norm.

    The chosen matrices are definite, and their weights are positive and sum to 1. `kept` is their number, or a
    multiple of `WIDTH`. `touching` is 0 for the mean; for the median, the distance that is lost in rounding.
    """
    p, size, count, step = len(out), padded(len(out)), len(chosen), aligned(memory)
    view = surroundings.carve(at(step, _OWN_SQUARES * size * size), gemm, syevd, p, count, kept)
    if state == FRESH:
        _start(view, matrices, chosen, weights)
        look_around(view, matrices, chosen, at(weights, 0), touching)
    gradient, found, state = math.sqrt(dot(view.pull, view.pull, size * size)), -1, MOVED
    while steps and state == MOVED and math.isfinite(gradient):
        steps, cost, done = steps - 1, _weighted_distance(view, weights), gradient <= tol
        final = False
        if touching:
            done, found = _aim_at_median(view, matrices, chosen, weights, touching, tol, step)
        elif not done:
            final = _aim_at_mean(view, count, cost, tol, step)
        if done:
            state = ARRIVED
            break
        # Among near copies the steps are tiny, and a fixed allowance would let every overshoot through.
        noise = max(touching, min(_COST_NOISE, _ONE_CUSP * math.sqrt(dot(step, step, size * size))))
        _prepare_move(view, step)
        for halving in range(_HALVINGS):
            _move(view, step, 0.5**halving)
            if final:
                state = ARRIVED
                break
            reached = look_around(view, matrices, chosen, at(weights, 0), touching)
            closer = _weighted_distance(view, weights) <= cost + noise
            if closer if touching else reached <= (1 - 0.25 * 0.5**halving) * gradient:
                gradient = reached
                break
        else:
            _move(view, step, 0.0)
            state = STALLED
    cross(gemm, view.factor, view.factor, step, size, size)
    if found >= 0:
        surroundings.load_square(matrices, found, step)
    for i in range(p):
        for j in range(i + 1):
            out[i, j] = out[j, i] = step[i * size + j]
    return (state if math.isfinite(gradient) else STALLED), gradient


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
        memory = new_memory(p, count, count, 0)
        state, gradient = descend(
            0, 0, matrices, chosen, weights, count, 0.0, TOL, MAX_ITER, FRESH, memory, out
        )
        usable = state == ARRIVED or gradient <= max(TOL, _rounding(p) * worst)
    for i in range(0 if usable else p):
        for j in range(p):
            out[i, j] = math.nan
    return out
