"""Block descent's entry points: `begin`, then `descend` until the phase is FINISHED.

`begin` keeps pointers into its arguments, so the caller holds on to them, and to both results, until the end.
"""

import math
from typing import Any

import numpy as np

from rgml_numba._compiler.kernels import (
    IndexTable,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    brief_kernel,
    inner,
    kernel,
)
from rgml_numba._compiler.linking import address_of
from rgml_numba._compiler.sharing import share_of, share_out
from rgml_numba._compiler.simd import at
from rgml_numba.covariance.rho import Rho
from rgml_numba.linalg.dense import CACHE_LINE, address, aligned, padded
from rgml_numba.methods.rgml.descent.center_step import advance
from rgml_numba.methods.rgml.descent.class_step import update_classes
from rgml_numba.methods.rgml.descent.coordinates import import_start
from rgml_numba.methods.rgml.descent.workspace import (
    FINISHED,
    HISTORY,
    RUNNING,
    STARTING,
    WORK_SIZE,
    carve,
    square_of,
    work_at,
)
from rgml_numba.methods.rgml.penalty import Penalty


@brief_kernel
def begin(
    kind: int,
    factor: float,
    shift: float,
    knee: float,
    value_address: int,
    slope_address: int,
    lam: float,
    direction: float,
    scale_free: bool,
    unit_det: bool,
    ridge: float,
    tol: float,
    gemm: int,
    syevd: int,
    threads: int,
    class_count: int,
    layout: IndexTable,
    priors: Vector,
    rows: Vector,
    pairs: IndexTable,
    frame: Matrix,
    start: Stack,
    matrices: OutStack,
    components: OutMatrix,
    trace: OutMatrix,
) -> tuple[Any, Any]:
    """Allocate and fill in the record and its memory. `trace` has a row for the start and each iteration."""
    header = np.empty(WORK_SIZE, np.float64)
    work = work_at(address(header))
    work.rho = Rho(kind, factor, shift, knee, value_address, slope_address)
    work.penalty, work.unit_det, work.ridge = Penalty(lam, direction, scale_free), unit_det, ridge
    work.p, work.size, work.class_count = len(components), padded(len(components)), class_count
    work.layout, work.priors, work.rows, work.pairs = at(layout, 0), at(priors, 0), aligned(rows), at(pairs, 0)
    work.tol, work.max_iter, work.gemm, work.syevd = tol, len(trace) - 1, gemm, syevd
    work.rough, work.noise = False, math.inf
    work.frame, work.start, work.start_count = at(frame, 0), at(start, 0), len(start)
    work.matrices, work.components, work.trace = at(matrices, 0), at(components, 0), at(trace, 0)
    work.phase, work.status, work.next_class, work.iterations = STARTING, RUNNING, 0, -1
    work.cost, work.best_gradient, work.idle, work.rejections, work.cold = math.inf, math.inf, 0, 0, True
    work.accepted, work.trial, work.newest, work.kept = HISTORY, HISTORY + 1, 0, 0
    memory = np.empty(carve(work, at(header, 0), threads) + CACHE_LINE, np.float64)
    carve(work, aligned(memory), threads)
    work.frame_log_det = 0.0
    for i in range(work.size):
        work.live[i] = i < work.p
        work.frame_log_det += 2.0 * math.log(frame[i, i]) if i < work.p else 0.0
    import_start(work, 0, square_of(work, work.centers, work.accepted), work.scratch)
    return header, memory


@brief_kernel
def begin_roughly(header: OutVector, sgemm: int, ssyevd: int) -> None:
    """After `begin` with BLAS, take the early iterations in single precision, by these routines."""
    work = work_at(address(header))
    work.rough, work.sgemm, work.ssyevd = True, sgemm, ssyevd


@inner
def _update_share(header: int, thread: int, threads: int) -> None:
    work = work_at(header)
    first, last = share_of(min(work.batch, work.class_count - work.next_class), thread, threads)
    update_classes(work, work.next_class + first, work.next_class + last, thread)


_updating = address_of(_update_share)


@kernel
def descend(header: OutVector, turns: int, batch: int, pool: int, threads: int) -> tuple[bool, int, int]:
    """Take up to `turns` turns of `batch` classes. Returns whether it is done, status and iterations."""
    work = work_at(address(header))
    work.batch = batch
    while turns > 0 and work.phase != FINISHED:
        share_out(_updating(), address(header), pool, threads)
        work.next_class += batch
        if work.next_class >= work.class_count:
            work.next_class = 0
            advance(work)
        turns -= 1
    return work.phase == FINISHED, work.status, work.iterations
