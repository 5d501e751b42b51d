"""A class's part of the solver's state: S_k, or the weights that give it."""

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, larger, load, smaller, store
from rgml_numba.covariance.mean_rho import weigh
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.linalg.dense import add_scaled, add_to_diagonal, dot, fill, scale, scale_rows, trace
from rgml_numba.methods.rgml.descent.coordinates import factorise, import_start
from rgml_numba.methods.rgml.descent.samples import MEASURE_BY_TARGET, measure, on_plain_rows, scatter_of
from rgml_numba.methods.rgml.descent.workspace import (
    OVERLAPS,
    REPORT_SIZE,
    Work,
    block_of,
    in_ring,
    ridge_of,
    scratch_of,
)
from rgml_numba.methods.rgml.pairs.indexed import sort_pairs, squared_lengths


@inner
def _extent(work: Work, k: int) -> tuple[int, int]:
    """How long the parts of a slot before class k's are, and its own."""
    block, square = block_of(work, k), work.size * work.size
    return (block.first_pair, block.pair_span) if work.by_weights else (k * square, square)


@inner
def state_of(work: Work, k: int, slot: int) -> Pointer:
    """Class k's part of a slot."""
    first, span = _extent(work, k)
    return at(work.states, first * work.state_slots + slot * span)


@inner
def measure_pairs(work: Work, k: int, root: Pointer, thread: int) -> None:
    """Leave each pair's sᵀA_k⁻¹s in the thread's `q`, ridge included, where A_k⁻¹ = root·rootᵀ."""
    block, scratch, size = block_of(work, k), scratch_of(work, thread), work.size
    measure(work, k, block.rows, root, scratch.rotated, scratch.q)
    (ridge, target), weighted = ridge_of(work, k), root
    if work.own_ridges:
        weighted = scratch.pulled
        scale_rows(target, root, weighted, size, size)
    add_scaled(
        ridge * dot(weighted, root, size * size), at(work.lengths, block.first_pair), scratch.q, block.pair_span
    )


@inner
def ridged_scatter(work: Work, k: int, weights: Pointer, out: Pointer, thread: int) -> None:
    """out = S_k for these weights."""
    block, (ridge, target), spread = block_of(work, k), ridge_of(work, k), 0.0
    scatter_of(work, k, block.rows, weights, out, scratch_of(work, thread).pulled)
    for i in range(work.p):
        spread += out[i * (work.size + 1)] / target[i]
    for i in range(work.p):
        out[i * (work.size + 1)] += ridge * spread * target[i]


@inner
def start_class(work: Work, k: int, thread: int) -> None:
    """The first state, at the starting A_k. For a linear loss it is final."""
    block, scratch = block_of(work, k), scratch_of(work, thread)
    if work.eigensolver and not work.plain_rows:  # narrower rows are all in the cache
        sort_pairs(block, scratch.rotated, scratch.q, scratch.slopes)
    if work.rho.kind == LINEAR:
        fill(scratch.q, block.pair_span, 1.0 / block.pair_count)
        ridged_scatter(work, k, scratch.q, state_of(work, k, 0), thread)
        return
    lengths, first = at(work.lengths, block.first_pair), state_of(work, k, work.accepted)
    if work.plain_rows:
        on_plain_rows(work, MEASURE_BY_TARGET, k, block.rows, lengths, lengths, scratch.rotated)
    else:
        squared_lengths(block.rows, block.pairs, lengths, block.pair_span, work.size)
    scale(1.0 + work.ridge, lengths, scratch.q, block.pair_span)
    guesses = work.by_weights and work.ridge > 0.0
    if work.start_count:
        import_start(work, k + 1, scratch.square, scratch.other)
    elif guesses:
        # Here a pass costs far less than a decomposition, so start from A_k ≈ (S_k + 2λI)/(1 + 2λ).
        weigh(work.rho, scratch.q, scratch.slopes, block.pair_count)
        ridged_scatter(work, k, scratch.slopes, scratch.square, thread)
        add_to_diagonal(2.0 * work.penalty.lam, scratch.square, work.p)
        scale(1.0 / (1.0 + 2.0 * work.penalty.lam), scratch.square, scratch.square, work.size * work.size)
    if work.start_count or guesses:
        factorise(work, scratch.square, scratch.other, scratch.spare)
        measure_pairs(work, k, scratch.spare, thread)
    weigh(work.rho, scratch.q, first if work.by_weights else scratch.slopes, block.pair_count)
    if not work.by_weights:
        ridged_scatter(work, k, scratch.slopes, first, thread)
    scale(1.0, first, state_of(work, k, work.newest), _extent(work, k)[1])


@inner
def mix_state(work: Work, k: int) -> Pointer:
    """The state on trial. Extrapolation may lower a weight at most tenfold, so they stay positive."""
    if work.rho.kind == LINEAR:
        return state_of(work, k, 0)
    out, span = state_of(work, k, work.trial), _extent(work, k)[1]
    fill(out, span, 0.0)
    for slot in range(work.history + 2):
        if work.state_mix[slot] != 0.0:
            add_scaled(work.state_mix[slot], state_of(work, k, slot), out, span)
    newest, accepted = state_of(work, k, work.newest), state_of(work, k, work.accepted)
    for i in range(0, span * work.by_weights, LANES):
        old = load(accepted, i)
        plain = larger(0.0, fma(1.0 / work.overshoot, load(newest, i) - old, old))
        store(out, i, larger(0.1 * smaller(plain, old), load(out, i)))
    return out


@inner
def record_update(work: Work, k: int, old: Pointer, new: Pointer) -> None:
    """Overshoot from `old` past `new`, in place. Keep the relative change, and report its overlaps."""
    span, incoming = _extent(work, k)[1], in_ring(work, work.newest + 1)
    residuals = state_of(work, k, work.history + 2)
    latest, by_weights, overshoot = at(residuals, incoming * span), work.by_weights, work.overshoot
    unit = 1.0 if work.by_weights else work.p / trace(new, work.p)
    for i in range(0, span, LANES):
        before, after = load(old, i), load(new, i)
        change = after - before
        store(latest, i, change / (after + before + 1e-300) if by_weights else unit * change)
        store(new, i, fma(overshoot, change, before))
    importance = 4.0 * (work.p / block_of(work, k).pair_count if work.by_weights else 1.0)
    for age in range(min(work.kept + 1, work.history)):
        slot = in_ring(work, incoming - age)
        work.reports[k * REPORT_SIZE + OVERLAPS + slot] = importance * dot(
            latest, at(residuals, slot * span), span
        )
