"""The classes' half of an iteration. Each class reads the shared centre and writes only its own memory."""

import math

from rgml_numba._compiler.foreign import call_kernel
from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.pointers import CHECKED
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, larger, load, store
from rgml_numba.core.outcomes import RUNNING
from rgml_numba.core.precision import DOUBLE
from rgml_numba.covariance.mean_rho import weigh
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.linalg.dense import (
    add_scaled,
    dot,
    fill,
    padded,
    remove_trace,
    scale,
    scale_rows,
    set_identity,
    total,
    transpose,
)
from rgml_numba.linalg.jacobi import diagonalise_lanes, put_lane, take_lane
from rgml_numba.linalg.routines import congruence, cross, multiply
from rgml_numba.methods.rgml.descent.class_state import (
    measure_pairs,
    mix_state,
    record_update,
    ridged_scatter,
    start_class,
    state_of,
)
from rgml_numba.methods.rgml.descent.coordinates import export_class
from rgml_numba.methods.rgml.descent.samples import SWEEP, WHITEN, measure, on_plain_rows, scatter_of
from rgml_numba.methods.rgml.descent.triangles import times_upper, upper_congruence, upper_times
from rgml_numba.methods.rgml.descent.workspace import (
    COST,
    CURVATURE,
    FIXED_CENTER,
    NOISE,
    REPORT_SIZE,
    SQUARED_GRADIENT,
    WHOLE,
    Work,
    block_of,
    eigenvalues_of,
    in_ring,
    ridge_of,
    scratch_of,
    spectrum_of,
    square_of,
)
from rgml_numba.methods.rgml.penalty import Spectrum, best_class_spectrum, mean_curvature


@inner
def _whitened_scatter(work: Work, k: int, whitened: Pointer, out: Pointer, thread: int) -> None:
    """U⁻ᵀ S_k U⁻¹. From weights, it leaves the class's rows times U⁻¹ in `whitened`."""
    block, state, scratch, size = block_of(work, k), mix_state(work, k), scratch_of(work, thread), work.size
    if not work.by_weights:
        upper_congruence(work.gemm, work.whitener, state, out, scratch.rotated, size)
        return
    if work.plain_rows:
        on_plain_rows(work, WHITEN, k, block.rows, work.whitener, whitened, whitened)
    else:
        times_upper(work.gemm, block.rows, work.whitener, whitened, block.row_span, size)
    scatter_of(work, k, whitened, state, out, scratch.pulled)
    ridge, diagonal = ridge_of(work, k)
    if work.own_ridges:
        scale_rows(diagonal, work.whitener, scratch.pulled, size, size)
        cross(work.gemm, work.whitener, scratch.pulled, scratch.rotated, size, size)
    spread = dot(state, at(work.lengths, block.first_pair), block.pair_span)
    add_scaled(ridge * spread, scratch.rotated if work.own_ridges else work.target, out, size * size)


@inner
def _skew(work: Work) -> float:
    """An error in the eigenvectors that the gradient's norm, at the tolerance, would not show."""
    return max(DOUBLE, min(1e-10, 1e-4 * work.tol))


@inner
def _jacobi_tolerance(work: Work) -> float:
    """What Jacobi leaves off the diagonal may follow the gradient down, where that is measured afresh."""
    if work.rho.kind == LINEAR or (work.by_weights and (not work.plain_rows or work.ridge > 0.0)):
        return _skew(work)
    # A start may already be as good as is asked.
    may_be_done = work.iterations < 0 and work.start_count > (work.rule != WHOLE)
    gradient = work.tol if may_be_done else min(work.best_gradient, 1.0)
    return max(DOUBLE, 0.01 * gradient / work.p / (1 << 2 * work.rejections))


@inner
def _decompose(work: Work, first: int, count: int, thread: int) -> bool:
    """Eigenvalues c and eigenvectors V of the whitened S_k, for up to `together` classes from `first` on."""
    p, size, scratch = work.p, work.size, scratch_of(work, thread)
    if work.eigensolver:
        values, vectors = eigenvalues_of(work, first), square_of(work, work.eigenvectors, first)
        _whitened_scatter(work, first, scratch.whitened, scratch.square, thread)
        failed = call_kernel(work.eigensolver, (work.stedc, scratch.square, p, values, vectors, _skew(work)))
        if failed and CHECKED:
            raise IndexError("the eigensolver reached outside an array")
        return not (failed or math.isnan(values[0]))
    width = work.together
    matrices, rotations = scratch.spare, square_of(work, scratch.spare, width)
    if count < width:
        fill(matrices, 2 * width * size * size, 0.0)
    for lane in range(count):
        vectors = square_of(work, work.eigenvectors, first + lane)
        whitened = at(scratch.whitened, lane * work.row_span * size)
        _whitened_scatter(work, first + lane, whitened, scratch.square, thread)
        # The last eigenvectors nearly diagonalise the new matrix, which saves most of the sweeps.
        transpose(vectors, scratch.other, size)
        congruence(work.gemm, scratch.other, scratch.square, scratch.square, scratch.rotated, size)
        put_lane(scratch.square, size, p, at(matrices, lane), width)
        put_lane(vectors, size, p, at(rotations, lane), width)
    scratch.q[0] = _jacobi_tolerance(work)
    if width == LANES:
        succeeded = diagonalise_lanes(matrices, rotations, p, scratch.q[0])
    else:
        on_plain_rows(work, SWEEP, first, matrices, rotations, scratch.q, scratch.q)
        succeeded = scratch.q[0] > 0.0
    for lane in range(count):
        take_lane(at(rotations, lane), width, p, square_of(work, work.eigenvectors, first + lane), size)
        for i in range(p):
            eigenvalues_of(work, first + lane)[i] = matrices[i * (p + 1) * width + lane]
    return succeeded


@inner
def _reweigh(work: Work, k: int, whitened: Pointer, moment: Pointer, thread: int) -> tuple[float, float]:
    """Pass over the pairs at the new A_k, record the next state, and return mean ρ and a ratio r.

    Where A_k is the identity, the next S_k is `moment` plus r times this one. From weights, the ridge's part
    of either follows from the other, which saves turning the target into every class's eigenbasis.
    """
    block, scratch, spectrum = block_of(work, k), scratch_of(work, thread), spectrum_of(work, k)
    size, count = work.size, block.pair_span
    old, new = state_of(work, k, work.trial), state_of(work, k, in_ring(work, work.newest + 1))
    for i in range(0, size, LANES):
        store(scratch.spare, i, math.sqrt(load(spectrum.decay, i)))
    scale_rows(scratch.spare, square_of(work, work.eigenvectors, k), moment, size, size)
    transpose(moment, scratch.other, size)
    ratio = 0.0
    if work.by_weights:
        measure(work, k, whitened, scratch.other, scratch.rotated, scratch.q)
        lengths = at(work.lengths, block.first_pair)
        spread = dot(old, lengths, count)
        if work.ridge > 0.0:
            ridge_trace = dot(eigenvalues_of(work, k), spectrum.decay, size) - dot(old, scratch.q, count)
            add_scaled(larger(0.0, ridge_trace) / spread, lengths, scratch.q, count)
        mean_rho = weigh(work.rho, scratch.q, new, block.pair_count)
        ratio = dot(new, lengths, count) / spread if work.ridge > 0.0 else 0.0
        for i in range(0, count, LANES):
            store(scratch.slopes, i, fma(-ratio, load(old, i), load(new, i)))
        scatter_of(work, k, scratch.rotated, scratch.slopes, moment, scratch.pulled)
    else:
        root = scratch.spare
        upper_times(work.gemm, work.whitener, scratch.other, root, size)
        measure_pairs(work, k, root, thread)
        mean_rho = weigh(work.rho, scratch.q, scratch.slopes, block.pair_count)
        ridged_scatter(work, k, scratch.slopes, new, thread)
        congruence(work.gemm, root, new, moment, scratch.rotated, size)
    record_update(work, k, old, new)
    return mean_rho, ratio


@inner
def class_cost(mean_rho: float, spectrum: Spectrum, penalty: float) -> float:
    """Eq. 10's L_k(A_k) + λ·d²(A, A_k), where A is the identity and so log|A_k| = Σt."""
    return mean_rho + total(spectrum.t, padded(spectrum.p)) + penalty


@inner
def class_descent(ratio: float, c: Pointer, spectrum: Spectrum, unit_det: bool, out: Pointer) -> None:
    """out = S_k − I − λψ′(t), minus eq. 10's gradient where A_k is I. `out` holds S_k − ratio·diag(c·e⁻ᵗ)."""
    for i in range(spectrum.p):
        out[i * (padded(spectrum.p) + 1)] += ratio * c[i] * spectrum.decay[i] - 1.0 - spectrum.slope[i]
    if unit_det:
        remove_trace(out, spectrum.p)


@inner
def _report_on_class(work: Work, k: int, decomposed: bool, whitened: Pointer, thread: int) -> None:
    """Find the best A_k from the decomposition. Report the class's cost, gradient and pull on the centre."""
    p, size, scratch = work.p, work.size, scratch_of(work, thread)
    c, spectrum, report = eigenvalues_of(work, k), spectrum_of(work, k), at(work.reports, k * REPORT_SIZE)
    # Extrapolation can carry S_k past zero, and no short step from there leads back.
    largest, usable = 0.0, decomposed and not total(c, size) < 0.0
    for i in range(p):
        c[i] = larger(0.0, c[i])
        largest = larger(largest, c[i])
    penalty = best_class_spectrum(c, work.penalty, spectrum)
    descent, mean_rho, ratio = scratch.square, dot(c, spectrum.decay, size), 1.0
    if work.rho.kind == LINEAR:
        fill(descent, size * size, 0.0)
    else:
        mean_rho, ratio = _reweigh(work, k, whitened, descent, thread)
    class_descent(ratio, c, spectrum, work.penalty.unit_det, descent)
    report[COST] = class_cost(mean_rho, spectrum, penalty) if usable else math.nan
    report[SQUARED_GRADIENT], report[CURVATURE] = (
        dot(descent, descent, size * size),
        mean_curvature(c, spectrum),
    )

    # A cost that is read off the eigenvalues inherits their rounding error. One from the rows has its root.
    condition = largest * dot(spectrum.decay, work.live, size)
    if work.rho.kind != LINEAR and work.ridge == 0.0:
        condition = math.sqrt(p * condition)
    # A Kullback-Leibler penalty is a small difference of terms of size λp.
    cancelled = work.penalty.lam * p * abs(work.penalty.direction)
    report[NOISE] = DOUBLE * (8.0 * (abs(mean_rho) + penalty + cancelled + p) + condition)
    vectors = square_of(work, work.eigenvectors, k)
    if work.rule == FIXED_CENTER:
        return
    if work.rule == WHOLE or work.rho.kind == LINEAR:
        scale_rows(spectrum.slope, vectors, scratch.other, size, size)
    else:
        # Add what the new weights will add to the pull. A centre that waits for them lags a turn behind.
        scale(2.0 * work.penalty.lam / (1.0 + 2.0 * work.penalty.lam), descent, descent, size * size)
        for i in range(p):
            descent[i * (size + 1)] += spectrum.slope[i]
        multiply(work.gemm, descent, vectors, scratch.other, size, size)
    cross(work.gemm, vectors, scratch.other, square_of(work, work.pulls, k), size, size)


@inner
def update_classes(work: Work, first: int, last: int, thread: int) -> None:
    """Take the turn of classes `first` to `last` − 1. No result depends on how they are grouped."""
    if work.outcome != RUNNING:
        for k in range(first, last):
            export_class(work, k, thread)
        return
    for k in range(first, last):
        if work.iterations < 0:
            start_class(work, k, thread)
        if work.cold:
            set_identity(square_of(work, work.eigenvectors, k), work.p)
            fill(eigenvalues_of(work, k), 2 * work.size, 0.0)
    whitened = scratch_of(work, thread).whitened
    for group in range(first, last, work.together):
        count = min(work.together, last - group)
        decomposed = _decompose(work, group, count, thread)
        for lane in range(count):
            _report_on_class(
                work, group + lane, decomposed, at(whitened, lane * work.row_span * work.size), thread
            )
