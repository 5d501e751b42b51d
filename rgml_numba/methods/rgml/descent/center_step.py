"""The centre's half of an iteration: judge the trial by its cost, and propose the next."""

import math

from rgml_numba._compiler.kernels import compact, inner
from rgml_numba._compiler.simd import Pointer, at, larger
from rgml_numba.core.outcomes import CONVERGED, MAX_ITER, NO_MINIMISER, NOT_FINITE, RUNNING, STALLED
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.linalg.dense import add_scaled, add_to_diagonal, dot, fill, padded, remove_trace, scale
from rgml_numba.linalg.routines import cross
from rgml_numba.methods.rgml.descent.anderson import anderson_weights
from rgml_numba.methods.rgml.descent.coordinates import export_center, factorise
from rgml_numba.methods.rgml.descent.triangles import upper_congruence
from rgml_numba.methods.rgml.descent.workspace import (
    COST,
    CURVATURE,
    EACH_CLASS,
    FIXED_CENTER,
    HISTORY,
    NOISE,
    OVERLAPS,
    REPORT_SIZE,
    SLOTS,
    SQUARED_GRADIENT,
    WHOLE,
    Work,
    in_ring,
    scratch_of,
    square_of,
)

_MAX_REJECTIONS = 20
_MAX_IDLE = 25
"""Iterations in a row that lower neither the cost, beyond rounding, nor the gradient norm."""
_RUNAWAY = 1e18
"""The `spread_of` a centre that is singular in float64, and on its way out of range."""


@compact
def spread_of(work: Work) -> float:
    """Tr(A)·Tr(A⁻¹), where the target is the identity."""
    square = work.size * work.size
    return dot(work.factor, work.factor, square) * dot(work.whitener, work.whitener, square)


@compact
def _weighted_report(work: Work, entry: int) -> float:
    result = 0.0
    for k in range(work.class_count):
        result += work.priors[k] * work.reports[k * REPORT_SIZE + entry]
    return result


@compact
def total_cost(work: Work) -> float:
    """Eq. 13: Σ π_k times each `class_cost`, which lacks only log|A|."""
    return _weighted_report(work, COST) + work.log_det + work.target_log_det


@inner
def center_descent(priors: Pointer, pulls: Pointer, count: int, unit_det: bool, out: Pointer, p: int) -> None:
    """out = Σ π_k·2λ·Log_A(A_k), minus the gradient of eq. 11 times λ, where A is the identity."""
    square = padded(p) * padded(p)
    fill(out, square, 0.0)
    for k in range(count):
        add_scaled(priors[k], at(pulls, k * square), out, square)
    if unit_det:
        remove_trace(out, p)


@compact
def gradient_norm(work: Work, of_center: Pointer) -> float:
    """Eq. 19's norm of the whole gradient, from the centre's part and the classes' reports.

    Unless the rule is WHOLE, the worst class counts in full, and a small λ does not hide the centre's error.
    """
    squared_norm, worst, center = 0.0, 0.0, dot(of_center, of_center, work.size * work.size)
    for k in range(work.class_count):
        own = work.reports[k * REPORT_SIZE + SQUARED_GRADIENT]
        squared_norm, worst = squared_norm + work.priors[k] * work.priors[k] * own, larger(own, worst)
    if work.rule == WHOLE or math.isnan(squared_norm):
        return math.sqrt(squared_norm + center)
    unit = min(1.0, 2.0 * work.penalty.lam)
    return math.sqrt(worst + center / (unit * unit))


@compact
def _record_plain_update(work: Work, step: Pointer) -> None:
    """Turn the pull into a step ξ, and keep it, the centre that it leads to, and its overlaps."""
    p, size, scratch, slot = work.p, work.size, scratch_of(work, 0), work.newest
    square = size * size
    length = math.sqrt(dot(step, step, square))
    rate = 1.0 / max(_weighted_report(work, CURVATURE), length / (2.0 * math.sqrt(p)) + 1e-300)
    scale(rate, step, step, square)
    for age in range(work.kept):
        other = in_ring(work, slot - age)
        overlap = dot(step, square_of(work, work.center_residuals, other), square)
        if work.rho.kind != LINEAR:
            overlap += _weighted_report(work, OVERLAPS + other)
        work.overlaps[slot * HISTORY + other] = work.overlaps[other * HISTORY + slot] = overlap
    if work.rule == FIXED_CENTER:
        return

    # The retraction of a short part of the step, squared until it covers all of it.
    squarings, part = 0, 1.0
    while part * rate * length > 1.0:
        squarings, part = squarings + 1, 0.5 * part
    moved, spare = scratch.square, scratch.other
    # At the identity, eq. 23 is ½(I + (I + ξ)²).
    scale(math.sqrt(0.5) * part, step, spare, square)
    add_to_diagonal(math.sqrt(0.5), spare, p)
    cross(work.gemm, spare, spare, moved, size, size)
    add_to_diagonal(0.5, moved, p)
    for _ in range(squarings):
        cross(work.gemm, moved, moved, spare, size, size)
        moved, spare = spare, moved
    upper_congruence(work.gemm, work.factor, moved, square_of(work, work.centers, slot), spare, size)


@compact
def _mix_between(mix: Pointer, work: Work, fraction: float) -> None:
    """The accepted state, moved this fraction of the way to its plain update."""
    fill(mix, padded(SLOTS), 0.0)
    mix[work.accepted], mix[work.newest] = 1.0 - fraction, fraction


@compact
def _mix_kept_updates(work: Work) -> None:
    """The combination of the kept plain updates that `anderson_weights` gives."""
    count, width, gram = work.kept, padded(work.kept), scratch_of(work, 0).spare
    oldest = work.newest + 1 - count
    fill(gram, width * width, 0.0)
    for i in range(count):
        for j in range(count):
            gram[i * width + j] = work.overlaps[in_ring(work, oldest + i) * HISTORY + in_ring(work, oldest + j)]
    anderson_weights(gram, count, work.state_mix)
    fill(work.center_mix, padded(SLOTS), 0.0)
    for i in range(count):
        work.center_mix[in_ring(work, oldest + i)] = work.state_mix[i]
    scale(1.0, work.center_mix, work.state_mix, padded(SLOTS))


@inner
def _must_stand(work: Work) -> bool:
    """Whether the trial is the accepted state itself: at the start, and for the classes after a stall."""
    return work.iterations < 0 or work.rejections > _MAX_REJECTIONS


@compact
def _mix_center(work: Work) -> bool:
    """Choose the trial's shares of the slots, and say whether its centre is positive definite.

    After a rejection comes the plain update, then shorter and shorter parts of it. The centre's part shrinks
    first, because for a concave ρ new weights alone never raise the cost.
    """
    if _must_stand(work):
        _mix_between(work.center_mix, work, 0.0)
        _mix_between(work.state_mix, work, 0.0)
    elif work.kept > 1:
        _mix_kept_updates(work)
    else:
        _mix_between(work.center_mix, work, 1.0 / (1 << 2 * work.rejections))
        reach = 1.0 if work.iterations == 0 and not work.cold else 1.0 / work.overshoot
        _mix_between(work.state_mix, work, reach / (1 << max(0, work.rejections - 2)))
    if work.rule == FIXED_CENTER and work.iterations >= 0:
        return True
    square, center = work.size * work.size, square_of(work, work.centers, work.trial)
    fill(center, square, 0.0)
    for slot in range(SLOTS):
        if work.center_mix[slot] != 0.0:
            add_scaled(work.center_mix[slot], square_of(work, work.centers, slot), center, square)
    work.log_det = factorise(work, center, work.factor, work.whitener)
    if work.by_weights:
        cross(work.gemm, work.whitener, work.whitener, work.target, work.size, work.size)
    return not math.isnan(work.log_det)


@compact
def _accept(work: Work, cost: float, norm: float, noise: float) -> None:
    improved = cost < work.cost - noise or norm < work.best_gradient
    work.idle = 0 if improved else work.idle + 1
    work.cost, work.noise, work.best_gradient = cost, noise, min(norm, work.best_gradient)
    work.iterations += 1
    work.trace[2 * work.iterations], work.trace[2 * work.iterations + 1] = cost, norm
    work.accepted, work.trial = work.trial, work.accepted
    work.newest, work.kept = in_ring(work, work.newest + 1), min(work.kept + 1, work.history)
    work.rejections, work.cold = 0, False
    if norm <= work.tol:
        work.outcome = CONVERGED
    elif work.iterations >= work.max_iter:
        work.outcome = MAX_ITER
    elif work.idle >= _MAX_IDLE:
        work.outcome = STALLED
    elif work.rule == EACH_CLASS and spread_of(work) > _RUNAWAY:
        work.outcome = NO_MINIMISER


@compact
def _reject(work: Work) -> None:
    if _must_stand(work):
        work.outcome, work.finished = NOT_FINITE, True
    work.rejections += work.kept <= 1
    work.kept, work.cold = min(work.kept, 1), True


@inner
def propose(work: Work) -> None:
    """Set up the next trial whose centre is positive definite."""
    while not (work.finished or _mix_center(work)):
        _reject(work)


@inner
def advance(work: Work) -> None:
    """Judge the trial, once every class has reported on it."""
    pull = square_of(work, work.center_residuals, in_ring(work, work.newest + 1))
    pulling = 0 if work.rule == FIXED_CENTER else work.class_count
    center_descent(work.priors, work.pulls, pulling, work.penalty.unit_det, pull, work.p)
    cost, norm = total_cost(work), gradient_norm(work, pull)
    noise = _weighted_report(work, NOISE) + 2.0**-51 * abs(cost)
    finite = abs(cost) + norm < math.inf
    if finite and work.rejections > _MAX_REJECTIONS:
        work.outcome = STALLED
    # A wild trial has a large rounding error of its own, which must not excuse its cost.
    elif finite and cost <= work.cost + min(noise, 2.0 * work.noise):
        _accept(work, cost, norm, noise)
        if work.outcome == RUNNING:
            _record_plain_update(work, pull)
    else:
        _reject(work)
    if work.outcome == RUNNING:
        propose(work)
    elif not work.finished:
        export_center(work)
