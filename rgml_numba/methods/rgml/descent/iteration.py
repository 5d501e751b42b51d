"""Block descent's one entry point, which `fit`, `fit_many` and `jit.rgml` all call."""

import math
from typing import Annotated, TypeAlias

import numpy as np
from numba import types

from rgml_numba._compiler.kernels import Matrix, OutMatrix, OutStack, OutVector, Stack, compact, inner, kernel
from rgml_numba._compiler.linking import address_of
from rgml_numba._compiler.sharing import share_of, share_out
from rgml_numba._compiler.simd import Pointer, at
from rgml_numba.core.outcomes import RUNNING
from rgml_numba.core.values import Floats
from rgml_numba.linalg.dense import CACHE_LINE, address, aligned, padded
from rgml_numba.methods.rgml.cost_options import Cost
from rgml_numba.methods.rgml.descent.center_step import advance, propose, spread_of
from rgml_numba.methods.rgml.descent.class_step import update_classes
from rgml_numba.methods.rgml.descent.coordinates import import_start
from rgml_numba.methods.rgml.descent.workspace import WHOLE, WORK_SIZE, Work, carve, square_of, work_at
from rgml_numba.methods.rgml.pairs.indexed import Blocks

MOST_ITERATIONS = 1_000_000
"""The longest trace that a caller allocates."""

Plan: TypeAlias = Annotated[tuple[int, ...], types.UniTuple(types.int64, 9)]
"""How one call works: (gemm, *bisection_routines(p), pool, threads, batch, turns, rule, plain_rows), or 0s.

A call takes `turns` turns of `batch` classes each. The tuple is plain because Numba takes a microsecond to
recognise a named one, which a small fit would notice.
"""

UNUSED = 1.0
"""The last value of memory in which no descent has begun."""

AT_ONCE = 0, 0, 0, 0, 1, 1 << 32, 1 << 62, WHOLE, 0
"""To the end in one call, on one thread and by our own loops, as compiled callers need."""


@compact
def _carve_for(work: Work, blocks: Blocks, cost: Cost, plan: Plan, memory: Pointer) -> int:
    """Put the problem in the record, and return what `carve` does."""
    work.p, work.size, work.class_count = blocks.p, padded(blocks.p), blocks.class_count
    work.layout, work.priors, work.factors = at(blocks.layout, 0), at(blocks.priors, 0), at(blocks.factors, 0)
    work.rows, work.pairs = aligned(blocks.rows), at(blocks.pairs, 0)
    work.rho, work.penalty, work.ridge = cost
    work.gemm, work.eigensolver, work.stedc, _, threads, _, _, work.rule, work.plain_rows = plan
    return carve(work, memory, threads)


@compact
def _begin(work: Work) -> None:
    """Go to the starting centre."""
    work.finished, work.outcome, work.next_class, work.iterations = False, RUNNING, 0, -1
    work.cost = work.noise = work.best_gradient = math.inf
    work.idle, work.rejections, work.cold = 0, 0, True
    work.accepted, work.trial, work.newest, work.kept = work.history, work.history + 1, 0, 0
    work.target_log_det = 0.0
    for i in range(work.size):
        work.live[i] = i < work.p
        work.target_log_det += 2.0 * math.log(work.factors[i * (work.size + 1)]) if i < work.p else 0.0
    import_start(work, 0, square_of(work, work.centers, work.accepted), work.scratch)
    propose(work)


@inner
def _update_share(header: int, thread: int, threads: int) -> None:
    work = work_at(header)
    first, last = share_of(min(work.batch, work.class_count - work.next_class), thread, threads)
    update_classes(work, work.next_class + first, work.next_class + last, thread)


_updating = address_of(_update_share)


@kernel
def descend(
    blocks: Blocks,
    cost: Cost,
    ridges: Matrix,
    tol: float,
    start: Stack,
    plan: Plan,
    memory: OutVector,
    matrices: OutStack,
    components: OutMatrix,
    trace: OutMatrix,
) -> tuple[int, int, float, Floats]:
    """Minimise the cost from a `start` that is empty, a centre, or a centre and every class matrix.

    It fills in A and the A_k, an L with LᵀL = A⁻¹, and the cost and gradient norm in a row of `trace` for the
    start and for each iteration that there is room for. Returns the outcome, the iterations, Tr(A)·Tr(A⁻¹)
    where the target is the identity, and its memory.

    If the plan has the address of `plain_rows.run_task`, the rows are the vectors s, and there are no pairs.
    Then `ridges` may give each class a row: the padded diagonal of a target of its own, and its ridge. That
    needs a `start`, and a cost with some ridge.

    `memory` is at first empty, or long enough and `UNUSED`. While the outcome is RUNNING, call again with the
    memory that came back and with the same arrays, into which it holds pointers. Later plans may have fewer
    threads.
    """
    if not len(memory):
        memory = np.empty(WORK_SIZE, np.float64)
        size = _carve_for(work_at(address(memory)), blocks, cost, plan, at(memory, 0))
        memory = np.empty(WORK_SIZE + size + CACHE_LINE + 1, np.float64)
        memory[-1] = UNUSED
    if memory[-1] == UNUSED:
        memory[-1] = 0.0
        work = work_at(address(memory))
        _carve_for(work, blocks, cost, plan, at(aligned(memory), WORK_SIZE))
        work.tol, work.max_iter, work.start, work.start_count = tol, len(trace) - 1, at(start, 0), len(start)
        work.matrices, work.components, work.trace = at(matrices, 0), at(components, 0), at(trace, 0)
        work.header, work.ridges, work.own_ridges = address(memory), at(ridges, 0), len(ridges) > 0
        _begin(work)
    work = work_at(address(memory))
    _, _, _, pool, threads, work.batch, turns, _, _ = plan
    while turns > 0 and not work.finished:
        share_out(_updating(), address(memory), pool, threads)
        work.next_class += work.batch
        if work.next_class >= work.class_count:
            work.next_class, work.finished = 0, work.outcome != RUNNING
            if not work.finished:
                advance(work)
        turns -= 1
    return work.outcome if work.finished else RUNNING, work.iterations, spread_of(work), memory
