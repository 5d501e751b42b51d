"""The classes' half of an iteration. Each class reads the shared centre and writes only its own memory."""

import math

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, larger, load, store
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.linalg.dense import (
    add_scaled,
    dot,
    fill,
    remove_trace,
    scale_rows,
    set_identity,
    total,
    transpose,
)
from rgml_numba.linalg.jacobi import EPSILON, diagonalise_lanes, put_lane, take_lane
from rgml_numba.linalg.routines import GENERAL, SYMMETRIC, TRIANGULAR
from rgml_numba.linalg.single import SINGLE_EPSILON
from rgml_numba.methods.rgml.descent.class_state import (
    measure_pairs,
    mix_state,
    record_update,
    ridged_scatter,
    start_class,
    state_of,
    weigh,
)
from rgml_numba.methods.rgml.descent.coordinates import export_class
from rgml_numba.methods.rgml.descent.products import congruence, eigh, product, scatter
from rgml_numba.methods.rgml.descent.workspace import (
    COST,
    CURVATURE,
    EXPORTING,
    HISTORY,
    NOISE,
    REPORT_SIZE,
    SQUARED_GRADIENT,
    STARTING,
    Work,
    block_of,
    scratch_of,
    spectrum_of,
    square_of,
)
from rgml_numba.methods.rgml.pairs.indexed import squared_lengths
from rgml_numba.methods.rgml.penalty import mean_curvature, minimise_spectrum


@inner
def _whitened_scatter(work: Work, k: int, whitened: Pointer, out: Pointer, thread: int) -> None:
    """U⁻ᵀ S_k U⁻¹. From weights, it leaves the class's rows times U⁻¹ in `whitened`."""
    block, state = block_of(work, k), mix_state(work, k)
    if not work.by_weights:
        congruence(work, work.whitener, state, out, thread)
        return
    product(work, TRIANGULAR, block.rows, work.whitener, whitened, block.row_span, thread)
    scatter(work, block, whitened, state, out, thread)
    spread = dot(state, at(work.lengths, block.first_pair), block.pair_span)
    add_scaled(work.ridge / work.p * spread, work.target, out, work.size * work.size)


@inner
def _jacobi_tolerance(work: Work) -> float:
    """What Jacobi leaves off the diagonal may follow the gradient down, where that is measured afresh."""
    if work.by_weights or work.rho.kind == LINEAR:
        return max(EPSILON, min(1e-10, 1e-4 * work.tol))
    # A start may already be as good as is asked.
    gradient = work.tol if work.start_count and work.iterations < 0 else min(work.best_gradient, 1.0)
    return max(EPSILON, 0.01 * gradient / work.p / (1 << 2 * work.rejections))


@inner
def _decompose(work: Work, first: int, count: int, thread: int) -> bool:
    """Eigenvalues c and eigenvectors V of the whitened S_k, for up to `together` classes from `first` on."""
    p, size, scratch = work.p, work.size, scratch_of(work, thread)
    if work.syevd:
        vectors = square_of(work, work.eigenvectors, first)
        _whitened_scatter(work, first, scratch.whitened, vectors, thread)
        return eigh(work, vectors, spectrum_of(work, first).c, thread)
    matrices, rotations = scratch.spare, square_of(work, scratch.spare, LANES)
    if count < LANES:
        fill(matrices, 2 * LANES * size * size, 0.0)
    for lane in range(count):
        vectors = square_of(work, work.eigenvectors, first + lane)
        whitened = at(scratch.whitened, lane * work.row_span * size)
        _whitened_scatter(work, first + lane, whitened, scratch.square, thread)
        # The last eigenvectors nearly diagonalise the new matrix, which saves most of the sweeps.
        transpose(vectors, scratch.other, size)
        congruence(work, scratch.other, scratch.square, scratch.square, thread)
        put_lane(scratch.square, size, p, matrices, lane)
        put_lane(vectors, size, p, rotations, lane)
    succeeded = diagonalise_lanes(matrices, rotations, p, _jacobi_tolerance(work))
    for lane in range(count):
        take_lane(rotations, lane, p, square_of(work, work.eigenvectors, first + lane), size)
        for i in range(p):
            spectrum_of(work, first + lane).c[i] = matrices[i * (p + 1) * LANES + lane]
    return succeeded


@inner
def _reweigh(work: Work, k: int, whitened: Pointer, moment: Pointer, thread: int) -> tuple[float, float]:
    """Pass over the pairs at the new A_k, record the next state, and return mean ρ and a ratio r.

    Where A_k is the identity, the next S_k is `moment` plus r times this one. From weights, the ridge's part
    of either follows from the other, which saves turning the target into every class's eigenbasis.
    """
    block, scratch, spectrum = block_of(work, k), scratch_of(work, thread), spectrum_of(work, k)
    size, count = work.size, block.pair_span
    old, new = state_of(work, k, work.trial), state_of(work, k, (work.newest + 1) % HISTORY)
    for i in range(0, size, LANES):
        store(scratch.spare, i, math.sqrt(load(spectrum.decay, i)))
    scale_rows(scratch.spare, square_of(work, work.eigenvectors, k), moment, size, size)
    transpose(moment, scratch.other, size)
    ratio = 0.0
    if work.by_weights:
        product(work, GENERAL, whitened, scratch.other, scratch.rotated, block.row_span, thread)
        squared_lengths(scratch.rotated, block.pairs, scratch.q, count, size)
        lengths = at(work.lengths, block.first_pair)
        spread = dot(old, lengths, count)
        if work.ridge > 0.0:
            ridge_trace = dot(spectrum.c, spectrum.decay, size) - dot(old, scratch.q, count)
            add_scaled(larger(0.0, ridge_trace) / spread, lengths, scratch.q, count)
        mean_rho = weigh(work, block, scratch.q, new)
        ratio = dot(new, lengths, count) / spread if work.ridge > 0.0 else 0.0
        for i in range(0, count, LANES):
            store(scratch.slopes, i, fma(-ratio, load(old, i), load(new, i)))
        scatter(work, block, scratch.rotated, scratch.slopes, moment, thread)
    else:
        root = scratch.spare
        product(work, GENERAL, work.whitener, scratch.other, root, size, thread)
        measure_pairs(work, block, root, thread)
        mean_rho = weigh(work, block, scratch.q, scratch.slopes)
        ridged_scatter(work, block, scratch.slopes, new, thread)
        congruence(work, root, new, moment, thread)
    record_update(work, k, old, new)
    return mean_rho, ratio


@inner
def _settle_class(work: Work, k: int, whitened: Pointer, thread: int) -> None:
    """Find the best A_k from the decomposition. Report the class's cost, gradient and pull on the centre."""
    p, size, scratch, spectrum = work.p, work.size, scratch_of(work, thread), spectrum_of(work, k)
    # Extrapolation can carry S_k past zero, and no short step from there leads back.
    largest, overshot = 0.0, total(spectrum.c, size) < 0.0
    for i in range(p):
        spectrum.c[i] = larger(0.0, spectrum.c[i])
        largest = larger(largest, spectrum.c[i])
    penalty = minimise_spectrum(work.penalty, work.unit_det, spectrum, work.live, scratch.spare, p)

    # Minus the gradient, where A_k is the identity: S_k − I − λψ′(t).
    gradient, mean_rho, ratio = scratch.square, dot(spectrum.c, spectrum.decay, size), 1.0
    if work.rho.kind == LINEAR:
        fill(gradient, size * size, 0.0)
    else:
        mean_rho, ratio = _reweigh(work, k, whitened, gradient, thread)
    for i in range(p):
        gradient[i * (size + 1)] += ratio * spectrum.c[i] * spectrum.decay[i] - 1.0 - spectrum.slope[i]
    if work.unit_det:
        remove_trace(gradient, p)

    report = at(work.reports, k * REPORT_SIZE)
    report[COST] = math.nan if overshot else mean_rho + total(spectrum.t, size) + penalty
    # A cost that is read off the eigenvalues inherits their rounding error. One from the rows has its root.
    condition = largest * dot(spectrum.decay, work.live, size)
    if work.rho.kind != LINEAR and work.ridge == 0.0:
        condition = math.sqrt(p * condition)
    rounding = SINGLE_EPSILON if work.rough else EPSILON
    # A Kullback-Leibler penalty is a small difference of terms of size λp.
    cancelled = work.penalty.lam * p * abs(work.penalty.direction)
    report[NOISE] = rounding * (8.0 * (abs(mean_rho) + penalty + cancelled + p) + condition)
    report[SQUARED_GRADIENT] = dot(gradient, gradient, size * size)
    report[CURVATURE] = mean_curvature(spectrum, work.live, p)
    vectors = square_of(work, work.eigenvectors, k)
    scale_rows(spectrum.slope, vectors, scratch.other, size, size)
    product(work, SYMMETRIC, vectors, scratch.other, square_of(work, work.pulls, k), size, thread)


@inner
def update_classes(work: Work, first: int, last: int, thread: int) -> None:
    """Do the current phase for classes `first` to `last` − 1. No result depends on how they are grouped."""
    for k in range(first, last):
        if work.phase == EXPORTING:
            export_class(work, k, thread)
        elif work.phase == STARTING:
            start_class(work, k, thread)
        elif work.cold:
            set_identity(square_of(work, work.eigenvectors, k), work.p)
            fill(spectrum_of(work, k).c, 2 * work.size, 0.0)
    if work.phase == EXPORTING or work.phase == STARTING:
        return
    whitened = scratch_of(work, thread).whitened
    for group in range(first, last, work.together):
        count = min(work.together, last - group)
        succeeded = _decompose(work, group, count, thread)
        for lane in range(count):
            _settle_class(work, group + lane, at(whitened, lane * work.row_span * work.size), thread)
            if not succeeded:
                work.reports[(group + lane) * REPORT_SIZE + COST] = math.nan
