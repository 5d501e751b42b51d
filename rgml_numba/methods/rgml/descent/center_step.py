"""The centre's half of an iteration: judge the trial by its cost, and propose the next."""

import math

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import Pointer, at
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.linalg.dense import (
    add_scaled,
    add_to_diagonal,
    cholesky,
    dot,
    fill,
    invert_upper,
    padded,
    remove_trace,
    scale,
    total,
)
from rgml_numba.linalg.routines import congruence, cross
from rgml_numba.methods.rgml.descent.coordinates import export_center, factorise
from rgml_numba.methods.rgml.descent.workspace import (
    CONVERGED,
    COST,
    CURVATURE,
    EXPORTING,
    FAILED,
    FINISHED,
    HISTORY,
    ITERATING,
    MAX_ITER,
    NOISE,
    OVERLAPS,
    OVERSHOOT,
    REPORT_SIZE,
    RESTORING,
    RUNNING,
    SLOTS,
    SQUARED_GRADIENT,
    STALLED,
    STARTING,
    Work,
    scratch_of,
    square_of,
)

_MAX_REJECTIONS = 20
_MAX_IDLE = 25
"""Iterations in a row that lower neither the cost, beyond rounding, nor the gradient norm."""
_ROUGH_FLOOR = 1e-6
"""Times p, the gradient norm from which single precision would slow the descent."""


@inner
def _weighted_report(work: Work, entry: int) -> float:
    result = 0.0
    for k in range(work.class_count):
        result += work.priors[k] * work.reports[k * REPORT_SIZE + entry]
    return result


@inner
def _gradient_norm(work: Work, pull: Pointer) -> float:
    """Eq. 19's norm of the whole gradient. Leaves minus the centre's, where A is the identity, in `pull`."""
    square, squared_norm = work.size * work.size, 0.0
    fill(pull, square, 0.0)
    for k in range(work.class_count):
        add_scaled(work.priors[k], square_of(work, work.pulls, k), pull, square)
        squared_norm += work.priors[k] * work.priors[k] * work.reports[k * REPORT_SIZE + SQUARED_GRADIENT]
    if work.unit_det:
        remove_trace(pull, work.p)
    return math.sqrt(squared_norm + dot(pull, pull, square))


@inner
def _record_plain_update(work: Work, step: Pointer) -> None:
    """Turn the pull into a step ξ, and keep it, the centre that it leads to, and its overlaps."""
    p, size, scratch, slot = work.p, work.size, scratch_of(work, 0), work.newest
    square = size * size
    length = math.sqrt(dot(step, step, square))
    rate = 1.0 / max(_weighted_report(work, CURVATURE), length / (2.0 * math.sqrt(p)), 1e-300)
    scale(rate, step, step, square)
    for age in range(work.kept):
        other = (slot + HISTORY - age) % HISTORY
        overlap = dot(step, square_of(work, work.center_residuals, other), square)
        if work.rho.kind != LINEAR:
            overlap += _weighted_report(work, OVERLAPS + other)
        work.overlaps[slot * HISTORY + other] = work.overlaps[other * HISTORY + slot] = overlap

    # Eq. 23's retraction of a short part of the step, squared until it covers all of it.
    squarings, part = 0, 1.0
    while part * rate * length > 1.0:
        squarings, part = squarings + 1, 0.5 * part
    moved, spare = scratch.square, scratch.other
    cross(work.gemm, step, step, moved, size, size)
    scale(0.5 * part * part, moved, moved, square)
    add_scaled(part, step, moved, square)
    add_to_diagonal(1.0, moved, p)
    for _ in range(squarings):
        cross(work.gemm, moved, moved, spare, size, size)
        moved, spare = spare, moved
    congruence(work.gemm, work.factor, moved, square_of(work, work.centers, slot), spare, size)


@inner
def _mix_between(mix: Pointer, work: Work, fraction: float) -> None:
    """The accepted state, moved this fraction of the way to its plain update."""
    fill(mix, padded(SLOTS), 0.0)
    mix[work.accepted], mix[work.newest] = 1.0 - fraction, fraction


@inner
def _mix_by_anderson(work: Work) -> None:
    """The combination of plain updates, with coefficients that sum to 1, whose residual is shortest."""
    count, width = work.kept, padded(work.kept)
    gram = scratch_of(work, 0).spare
    inverse, units = at(gram, HISTORY * HISTORY), at(gram, 2 * HISTORY * HISTORY)
    oldest = work.newest + HISTORY + 1 - count
    fill(gram, width * width, 0.0)
    for i in range(count):
        row = at(work.overlaps, (oldest + i) % HISTORY * HISTORY)
        units[i] = 1.0 / math.sqrt(row[(oldest + i) % HISTORY])
        for j in range(i + 1):
            gram[j * width + i] = units[i] * units[j] * row[(oldest + j) % HISTORY]
    add_to_diagonal(1e-10, gram, count)
    cholesky(gram, count)
    invert_upper(gram, inverse, count)
    fill(work.center_mix, padded(SLOTS), 0.0)
    for j in range(count):
        along = 0.0
        for i in range(j + 1):
            along += inverse[i * width + j] * units[i]
        for i in range(j + 1):
            work.center_mix[(oldest + i) % HISTORY] += units[i] * inverse[i * width + j] * along
    scale(1.0 / total(work.center_mix, padded(SLOTS)), work.center_mix, work.center_mix, padded(SLOTS))
    scale(1.0, work.center_mix, work.state_mix, padded(SLOTS))


@inner
def _propose(work: Work) -> bool:
    """Set up the next trial, and say whether its centre is positive definite.

    After a rejection comes the plain update, then shorter and shorter parts of it. The centre's part shrinks
    first, because for a concave ρ new weights alone never raise the cost.
    """
    if work.iterations < 0 or work.phase == RESTORING:
        _mix_between(work.center_mix, work, 0.0)
        _mix_between(work.state_mix, work, 0.0)
    elif work.kept > 1:
        _mix_by_anderson(work)
    else:
        _mix_between(work.center_mix, work, 1.0 / (1 << 2 * work.rejections))
        reach = 1.0 if work.iterations == 0 and not work.cold else 1.0 / OVERSHOOT
        _mix_between(work.state_mix, work, reach / (1 << max(0, work.rejections - 2)))
    square, center = work.size * work.size, square_of(work, work.centers, work.trial)
    fill(center, square, 0.0)
    for slot in range(SLOTS):
        if work.center_mix[slot] != 0.0:
            add_scaled(work.center_mix[slot], square_of(work, work.centers, slot), center, square)
    work.log_det = factorise(work, center, work.factor, work.whitener)
    if work.by_weights:
        cross(work.gemm, work.whitener, work.whitener, work.target, work.size, work.size)
    return not math.isnan(work.log_det)


@inner
def _sharpen(work: Work) -> None:
    """Go on in double precision, whose costs cannot be compared with those before."""
    work.rough, work.cost = False, math.inf


@inner
def _accept(work: Work, cost: float, gradient_norm: float, noise: float) -> None:
    improved = cost < work.cost - noise or gradient_norm < work.best_gradient
    work.idle = 0 if improved else work.idle + 1
    work.cost, work.noise, work.best_gradient = cost, noise, min(gradient_norm, work.best_gradient)
    work.iterations += 1
    work.trace[2 * work.iterations], work.trace[2 * work.iterations + 1] = cost, gradient_norm
    work.accepted, work.trial = work.trial, work.accepted
    work.newest, work.kept = (work.newest + 1) % HISTORY, min(work.kept + 1, HISTORY)
    work.rejections, work.cold = 0, False
    if work.rough:
        # Only a state that was judged in double precision may be the last.
        floor = max(10.0 * work.tol, _ROUGH_FLOOR * work.p)
        if work.idle or gradient_norm < floor or work.iterations + 1 >= work.max_iter:
            _sharpen(work)
    elif gradient_norm <= work.tol:
        work.status = CONVERGED
    elif work.iterations >= work.max_iter:
        work.status = MAX_ITER
    elif work.idle >= _MAX_IDLE:
        work.status = STALLED


@inner
def _reject(work: Work) -> None:
    work.rejections += work.kept <= 1
    work.kept, work.cold = min(work.kept, 1), True
    if work.rough and work.rejections:
        _sharpen(work)
        work.rejections = 0
    elif work.iterations < 0 or work.phase == RESTORING:
        work.status, work.phase = FAILED, FINISHED
    elif work.rejections > _MAX_REJECTIONS:
        # The classes hold the rejected trial, so they go through the accepted state once more.
        work.status, work.phase = STALLED, RESTORING


@inner
def advance(work: Work) -> None:
    """Move on, once every class has done the current phase."""
    if work.phase == EXPORTING:
        work.phase = FINISHED
    elif work.phase == STARTING:
        work.phase = ITERATING
    else:
        pull = square_of(work, work.center_residuals, (work.newest + 1) % HISTORY)
        cost = _weighted_report(work, COST) + work.log_det + work.frame_log_det
        noise = _weighted_report(work, NOISE) + 2.0**-51 * abs(cost)
        gradient_norm = _gradient_norm(work, pull)
        finite = abs(cost) + gradient_norm < math.inf
        if finite and work.phase == RESTORING:
            work.phase = EXPORTING
        # A wild trial has a large rounding error of its own, which must not excuse its cost.
        elif finite and cost <= work.cost + min(noise, 2.0 * work.noise):
            _accept(work, cost, gradient_norm, noise)
            if work.status == RUNNING:
                _record_plain_update(work, pull)
            else:
                work.phase = EXPORTING
        else:
            _reject(work)
    if work.phase == EXPORTING:
        export_center(work)
    while (work.phase == ITERATING or work.phase == RESTORING) and not _propose(work):
        _reject(work)
