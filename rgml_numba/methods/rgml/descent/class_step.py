"""The classes' half of an iteration. Each class reads the shared centre and writes only its own memory."""

import math

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, larger, load, smaller, store
from rgml_numba.covariance.rho import LINEAR, apply_rho
from rgml_numba.linalg.dense import (
    add_scaled,
    add_to_diagonal,
    dot,
    fill,
    remove_trace,
    scale,
    scale_rows,
    set_identity,
    total,
    transpose,
)
from rgml_numba.linalg.jacobi import EPSILON, diagonalise_lanes, put_lane, take_lane
from rgml_numba.linalg.routines import congruence, cross, lapack_eigh, multiply
from rgml_numba.methods.rgml.descent.coordinates import export_class, factorise, import_start
from rgml_numba.methods.rgml.descent.workspace import (
    COST,
    CURVATURE,
    EXPORTING,
    HISTORY,
    NOISE,
    OVERLAPS,
    REPORT_SIZE,
    SLOTS,
    SQUARED_GRADIENT,
    STARTING,
    Block,
    Work,
    block_of,
    scratch_of,
    spectrum_of,
    square_of,
)
from rgml_numba.methods.rgml.pairs.indexed import squared_lengths, weighted_scatter
from rgml_numba.methods.rgml.penalty import mean_curvature, minimise_spectrum


@inner
def _weights(work: Work, block: Block, slot: int) -> Pointer:
    return at(work.weights, slot * work.pair_capacity + block.first_pair)


@inner
def _weigh(work: Work, block: Block, q: Pointer, weights: Pointer) -> float:
    """w = ρ′(q)/n, and zero on the padding. Returns mean ρ(q), and overwrites q."""
    apply_rho(work.rho, q, q, weights, block.pair_span)
    for i in range(block.pair_count, block.pair_span):
        q[i] = weights[i] = 0.0
    scale(1.0 / block.pair_count, weights, weights, block.pair_span)
    return total(q, block.pair_span) / block.pair_count


@inner
def _scatter(work: Work, block: Block, rows: Pointer, weights: Pointer, out: Pointer, spare: Pointer) -> None:
    weighted_scatter(
        work.gemm, rows, block.row_span, block.pairs, weights, block.pair_count, out, spare, work.size
    )


@inner
def _start_class(work: Work, k: int, thread: int) -> None:
    """The first weights, at the starting A_k. For a linear loss they are final, and so is S_k."""
    block, scratch, size = block_of(work, k), scratch_of(work, thread), work.size
    if work.rho.kind == LINEAR:
        scatter = square_of(work, work.scatters, k)
        fill(scratch.q, block.pair_span, 1.0 / block.pair_count)
        _scatter(work, block, block.rows, scratch.q, scatter, scratch.pulled)
        trace = 0.0
        for i in range(work.p):
            trace += scatter[i * (size + 1)]
        add_to_diagonal(work.ridge / work.p * trace, scatter, work.p)
        return
    lengths = at(work.lengths, block.first_pair)
    squared_lengths(block.rows, block.pairs, lengths, block.pair_span, size)
    scale(1.0 + work.ridge, lengths, scratch.q, block.pair_span)
    if work.start_count:
        import_start(work, k + 1, scratch.square, scratch.other)
        factorise(work, scratch.square, scratch.other, scratch.spare)
        multiply(work.gemm, block.rows, scratch.spare, scratch.rotated, block.row_span, size)
        squared_lengths(scratch.rotated, block.pairs, scratch.q, block.pair_span, size)
        inverse_trace = dot(scratch.spare, scratch.spare, size * size)
        add_scaled(work.ridge / work.p * inverse_trace, lengths, scratch.q, block.pair_span)
    _weigh(work, block, scratch.q, _weights(work, block, work.accepted))
    scale(1.0, _weights(work, block, work.accepted), _weights(work, block, work.newest), block.pair_span)


@inner
def _mix_weights(work: Work, block: Block) -> Pointer:
    """The trial's weights. Extrapolation may lower one at most tenfold, so they stay positive."""
    out = _weights(work, block, work.trial)
    fill(out, block.pair_span, 0.0)
    for slot in range(SLOTS):
        if work.weight_mix[slot] != 0.0:
            add_scaled(work.weight_mix[slot], _weights(work, block, slot), out, block.pair_span)
    newest, accepted = _weights(work, block, work.newest), _weights(work, block, work.accepted)
    for i in range(0, block.pair_span, LANES):
        store(out, i, larger(0.1 * smaller(load(newest, i), load(accepted, i)), load(out, i)))
    return out


@inner
def _whitened_scatter(work: Work, k: int, whitened: Pointer, out: Pointer, thread: int) -> None:
    """U⁻ᵀ S_k U⁻¹, ridge included. Leaves the class's rows times U⁻¹ in `whitened`."""
    block, scratch, size = block_of(work, k), scratch_of(work, thread), work.size
    if work.rho.kind == LINEAR:
        congruence(work.gemm, work.whitener, square_of(work, work.scatters, k), out, scratch.other, size)
        return
    weights = _mix_weights(work, block)
    multiply(work.gemm, block.rows, work.whitener, whitened, block.row_span, size)
    _scatter(work, block, whitened, weights, out, scratch.pulled)
    spread = dot(weights, at(work.lengths, block.first_pair), block.pair_span)
    add_scaled(work.ridge / work.p * spread, work.target, out, size * size)


@inner
def _decompose(work: Work, first: int, count: int, thread: int) -> bool:
    """Eigenvalues c and eigenvectors V of the whitened S_k, for up to `together` classes from `first` on."""
    p, size, scratch = work.p, work.size, scratch_of(work, thread)
    if work.syevd:
        vectors = square_of(work, work.eigenvectors, first)
        _whitened_scatter(work, first, scratch.whitened, vectors, thread)
        return lapack_eigh(work.syevd, vectors, spectrum_of(work, first).c, scratch.spare, p)
    matrices, rotations = scratch.spare, square_of(work, scratch.spare, LANES)
    if count < LANES:
        fill(matrices, 2 * LANES * size * size, 0.0)
    for lane in range(count):
        vectors = square_of(work, work.eigenvectors, first + lane)
        whitened = at(scratch.whitened, lane * work.row_span * size)
        _whitened_scatter(work, first + lane, whitened, scratch.square, thread)
        # The last eigenvectors nearly diagonalise the new matrix, which saves most of the sweeps.
        transpose(vectors, scratch.other, size)
        multiply(0, scratch.square, scratch.other, scratch.rotated, size, size)
        multiply(0, vectors, scratch.rotated, scratch.square, size, size)
        put_lane(scratch.square, size, p, matrices, lane)
        put_lane(vectors, size, p, rotations, lane)
    succeeded = diagonalise_lanes(matrices, rotations, p, max(EPSILON, min(1e-10, 1e-4 * work.tol)))
    for lane in range(count):
        take_lane(rotations, lane, p, square_of(work, work.eigenvectors, first + lane), size)
        for i in range(p):
            spectrum_of(work, first + lane).c[i] = matrices[i * (p + 1) * LANES + lane]
    return succeeded


@inner
def _record_residual(work: Work, k: int, old: Pointer, new: Pointer) -> None:
    """Keep the weights' relative change, and report its products with the earlier ones."""
    block, incoming = block_of(work, k), (work.newest + 1) % HISTORY
    residuals = at(work.weight_residuals, block.first_pair)
    latest = at(residuals, incoming * work.pair_capacity)
    for i in range(0, block.pair_span, LANES):
        store(latest, i, (load(new, i) - load(old, i)) / (load(new, i) + load(old, i) + 1e-300))
    for age in range(min(work.kept + 1, HISTORY)):
        slot = (incoming + HISTORY - age) % HISTORY
        overlap = dot(latest, at(residuals, slot * work.pair_capacity), block.pair_span)
        work.reports[k * REPORT_SIZE + OVERLAPS + slot] = 4.0 * work.p * overlap / block.pair_count


@inner
def _reweigh(work: Work, k: int, whitened: Pointer, moment: Pointer, thread: int) -> tuple[float, float]:
    """Pass over the pairs at the new A_k, and return mean ρ and a ratio r.

    Where A_k is the identity, the next S_k is `moment` plus r times this one. The ridge's part of either
    follows from the other, which saves turning the target into every class's eigenbasis.
    """
    block, scratch, spectrum, size = (
        block_of(work, k),
        scratch_of(work, thread),
        spectrum_of(work, k),
        work.size,
    )
    lengths, count = at(work.lengths, block.first_pair), block.pair_span
    old, new = _weights(work, block, work.trial), _weights(work, block, (work.newest + 1) % HISTORY)
    for i in range(0, size, LANES):
        store(scratch.spare, i, math.sqrt(load(spectrum.decay, i)))
    scale_rows(scratch.spare, square_of(work, work.eigenvectors, k), moment, size, size)
    transpose(moment, scratch.other, size)
    multiply(work.gemm, whitened, scratch.other, scratch.rotated, block.row_span, size)
    squared_lengths(scratch.rotated, block.pairs, scratch.q, count, size)
    spread = dot(old, lengths, count)
    if work.ridge > 0.0:
        ridge_trace = dot(spectrum.c, spectrum.decay, size) - dot(old, scratch.q, count)
        add_scaled(larger(0.0, ridge_trace) / spread, lengths, scratch.q, count)
    mean_rho = _weigh(work, block, scratch.q, new)
    ratio = dot(new, lengths, count) / spread if work.ridge > 0.0 else 0.0
    for i in range(0, count, LANES):
        store(scratch.slopes, i, fma(-ratio, load(old, i), load(new, i)))
    _scatter(work, block, scratch.rotated, scratch.slopes, moment, scratch.pulled)
    _record_residual(work, k, old, new)
    return mean_rho, ratio


@inner
def _settle_class(work: Work, k: int, whitened: Pointer, thread: int) -> None:
    """Find the best A_k from the decomposition. Report the class's cost, gradient and pull on the centre."""
    p, size, scratch, spectrum = work.p, work.size, scratch_of(work, thread), spectrum_of(work, k)
    largest = 0.0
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
    report[COST] = mean_rho + total(spectrum.t, size) + penalty
    # A cost that is read off the eigenvalues inherits their rounding error. One from the rows has its root.
    condition = largest * dot(spectrum.decay, work.live, size)
    if work.rho.kind != LINEAR and work.ridge == 0.0:
        condition = math.sqrt(p * condition)
    report[NOISE] = EPSILON * (8.0 * (abs(mean_rho) + penalty + p) + condition)
    report[SQUARED_GRADIENT] = dot(gradient, gradient, size * size)
    report[CURVATURE] = mean_curvature(spectrum, work.live, p)
    vectors = square_of(work, work.eigenvectors, k)
    scale_rows(spectrum.slope, vectors, scratch.other, size, size)
    cross(work.gemm, vectors, scratch.other, square_of(work, work.pulls, k), size, size)


@inner
def update_classes(work: Work, first: int, last: int, thread: int) -> None:
    """Do the current phase for classes `first` to `last` − 1. No result depends on how they are grouped."""
    for k in range(first, last):
        if work.phase == EXPORTING:
            export_class(work, k, thread)
        elif work.phase == STARTING:
            _start_class(work, k, thread)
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
