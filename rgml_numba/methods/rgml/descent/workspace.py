"""The block solver's memory: one allocation, carved into named parts, that outlives each compiled call.

The solver's state is a centre A and each class's S_k = Σ w·s·sᵀ, which give the best A_k in closed form. S_k is
held as a matrix, or as its weights w where those are far fewer. States are kept in slots: `HISTORY` for the
updates of the latest ones, then two that take turns as the accepted state and the one on trial. Every trial is
a combination of slots. A class's slots lie together, and the residuals of its updates come after them.
"""

from typing import NamedTuple

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.signatures import reader_of, size_of, struct
from rgml_numba._compiler.simd import LANES, Pointer, at
from rgml_numba.covariance.rho import LINEAR, Rho
from rgml_numba.linalg.dense import CACHE_LINE
from rgml_numba.linalg.lanes import WIDTH
from rgml_numba.methods.rgml.pairs.indexed import Block, IndexPointer, block_at
from rgml_numba.methods.rgml.penalty import Penalty, Spectrum

HISTORY = 8
SLOTS = HISTORY + 2
SHORT_HISTORY = 4
"""Among thousands of classes, a longer one takes more time to read than its iterations save."""

OVERSHOOT = 4.0 / 3.0
"""An update of S_k goes this far along the reweighting step, whose rates of contraction lie in about [0, ½]."""

# What each class reports. The products of its residual with those in each slot come last.
COST, NOISE, SQUARED_GRADIENT, CURVATURE, OVERLAPS = range(5)
REPORT_SIZE = 16

WHOLE, EACH_CLASS, FIXED_CENTER = range(3)
"""What `tol` is held to: eq. 19's norm, that of every class however many there are, or the classes' alone."""


@struct
class Work:
    """Squares are `size` × `size`, in the coordinates where the ridge's target is the identity."""

    # The problem.
    rho: Rho
    penalty: Penalty
    ridge: float
    ridges: Pointer
    own_ridges: bool
    p: int
    size: int
    class_count: int
    layout: IndexPointer
    priors: Pointer
    rows: Pointer
    pairs: IndexPointer
    factors: Pointer
    target_log_det: float
    # How to solve it.
    tol: float
    rule: int
    max_iter: int
    header: int
    plain_rows: int
    gemm: int
    eigensolver: int
    stedc: int
    batch: int
    by_weights: bool
    # The caller's arrays, in its own coordinates and without padding.
    start: Pointer
    start_count: int
    matrices: Pointer
    components: Pointer
    trace: Pointer
    # Progress. Once there is an outcome, the classes take one more turn to write their matrices.
    outcome: int
    finished: bool
    next_class: int
    iterations: int
    cost: float
    noise: float
    best_gradient: float
    idle: int
    rejections: int
    cold: bool
    # The centre on trial, A = UᵀU: U, U⁻¹, U⁻ᵀU⁻¹ and log|A|.
    factor: Pointer
    whitener: Pointer
    target: Pointer
    log_det: float
    # The slots, and Anderson acceleration over them.
    history: int
    overshoot: float
    accepted: int
    trial: int
    newest: int
    kept: int
    centers: Pointer
    center_residuals: Pointer
    states: Pointer
    state_slots: int
    overlaps: Pointer
    center_mix: Pointer
    state_mix: Pointer
    # One per class or pair.
    reports: Pointer
    spectra: Pointer
    eigenvectors: Pointer
    pulls: Pointer
    lengths: Pointer
    # Sizes and scratch.
    live: Pointer
    row_span: int
    pair_span: int
    together: int
    scratch_span: int
    scratch: Pointer
    taken: int


WORK_SIZE, work_at = size_of(Work), reader_of(Work)


class Scratch(NamedTuple):
    """One thread's temporaries. `whitened` has room for `together` classes, and `spare` for the eigensolver."""

    square: Pointer
    other: Pointer
    spare: Pointer
    whitened: Pointer
    rotated: Pointer
    pulled: Pointer
    q: Pointer
    slopes: Pointer


@inlined
def _take(work: Work, memory: Pointer, count: int) -> Pointer:
    part = at(memory, work.taken)
    work.taken += (count + CACHE_LINE - 1) & -CACHE_LINE
    return part


@inlined
def _spare_size(work: Work) -> int:
    return 2 * work.together * work.size * work.size + 16 * work.size + 2 * HISTORY * HISTORY


@compact
def carve(work: Work, memory: Pointer, threads: int) -> int:
    """Point the record at parts of `memory`, without touching it, and return how many values they take."""
    size, count, linear = work.size, work.class_count, work.rho.kind == LINEAR
    square = size * size
    work.row_span, work.pair_span, work.taken, pair_capacity = size, 0, 0, 0
    for k in range(count):
        block = block_of(work, k)
        work.row_span, work.pair_span = max(work.row_span, block.row_span), max(work.pair_span, block.pair_span)
        pair_capacity = block.first_pair + block.pair_span
    work.history, work.overshoot = HISTORY, OVERSHOOT
    if work.rule != WHOLE:
        # The penalty divides those rates by 1 + 2λ.
        work.history, work.overshoot = SHORT_HISTORY, 2.0 / (2.0 - 0.5 / (1.0 + 2.0 * work.penalty.lam))
    work.together = 1 if work.eigensolver else WIDTH if work.rule == EACH_CLASS else LANES
    # With no ridge S_k can be nearly singular, and then its rows know it to twice the digits that it does.
    work.by_weights = not linear and (work.ridge == 0.0 or count * square > 4 * pair_capacity)
    span = 2 * square + _spare_size(work) + (work.together + 2) * work.row_span * size + 2 * work.pair_span
    work.scratch_span = (span + CACHE_LINE - 1) & -CACHE_LINE

    work.factor, work.whitener = _take(work, memory, square), _take(work, memory, square)
    work.target, work.live = _take(work, memory, square), _take(work, memory, size)
    work.centers = _take(work, memory, SLOTS * square)
    work.center_residuals = _take(work, memory, HISTORY * square)
    work.overlaps = _take(work, memory, HISTORY * HISTORY)
    work.center_mix, work.state_mix = _take(work, memory, SLOTS), _take(work, memory, SLOTS)
    work.reports, work.spectra = _take(work, memory, count * REPORT_SIZE), _take(work, memory, count * 7 * size)
    work.eigenvectors, work.pulls = _take(work, memory, count * square), _take(work, memory, count * square)
    work.lengths = _take(work, memory, pair_capacity * (not linear))
    # A linear loss has fixed weights, so its S_k never leave the first slot.
    work.state_slots = 1 if linear else 2 * work.history + 2
    work.states = _take(work, memory, work.state_slots * (pair_capacity if work.by_weights else count * square))
    work.scratch = _take(work, memory, threads * work.scratch_span)
    return work.taken


@inlined
def scratch_of(work: Work, thread: int) -> Scratch:
    """A thread's temporaries."""
    square, rows = work.size * work.size, work.row_span * work.size
    first = at(work.scratch, thread * work.scratch_span)
    whitened = at(first, 2 * square + _spare_size(work))
    rotated = at(whitened, work.together * rows)
    q = at(rotated, 2 * rows)
    other, spare, pulled = at(first, square), at(first, 2 * square), at(rotated, rows)
    return Scratch(first, other, spare, whitened, rotated, pulled, q, at(q, work.pair_span))


@inlined
def block_of(work: Work, k: int) -> Block:
    """Class k's rows and pairs."""
    return block_at(work.layout, k, work.rows, work.pairs, work.size)


@inlined
def in_ring(work: Work, place: int) -> int:
    """The slot at this place in the ring of updates, whose length is a power of two."""
    return place & (work.history - 1)


@inlined
def ridge_of(work: Work, k: int) -> tuple[float, Pointer]:
    """Class k's ridge over p, and the diagonal of its target."""
    if not work.own_ridges:
        return work.ridge / work.p, work.live
    own = at(work.ridges, k * (work.size + 1))
    return own[work.size] / work.p, own


@inlined
def eigenvalues_of(work: Work, k: int) -> Pointer:
    """c, the eigenvalues of A⁻¹S_k. Class k's spectrum comes right after them."""
    return at(work.spectra, k * 7 * work.size)


@inlined
def spectrum_of(work: Work, k: int) -> Spectrum:
    """Class k's spectrum."""
    t, size = at(eigenvalues_of(work, k), work.size), work.size
    return Spectrum(work.p, work.live, t, at(t, size), at(t, 2 * size), at(t, 3 * size), at(t, 4 * size))


@inlined
def square_of(work: Work, squares: Pointer, index: int) -> Pointer:
    """One of a run of squares."""
    return at(squares, index * work.size * work.size)
