"""Driving the compiled block solver: threads, and turns short enough for Ctrl-C."""

import time

import numpy as np

from rgml_numba._compiler.sharing import pool_for
from rgml_numba._compiler.threads import blas_guard, claim_threads, report_crowding
from rgml_numba.core.values import Floats, assemble, freeze
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.linalg.routines import routines_for
from rgml_numba.linalg.single import single_routines
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.cost_options import CostOptions
from rgml_numba.methods.rgml.descent import workspace
from rgml_numba.methods.rgml.descent.iteration import begin, begin_roughly, descend
from rgml_numba.methods.rgml.pairs.blocks import Blocks
from rgml_numba.solvers.solution import Solution, Status, Trace

_STATUS = {
    workspace.CONVERGED: Status.CONVERGED,
    workspace.MAX_ITER: Status.MAX_ITER,
    workspace.STALLED: Status.STALLED,
}
_NO_START = np.empty((0, 0, 0))
_MOST_ITERATIONS = 1_000_000
_ROUGH_FROM = 256
"""The p from which early iterations take single precision, if a ridge keeps the classes well conditioned."""

# Work is counted in units of about a nanosecond.
_WORTH_THREADS = 200_000
_PER_CALL = 100_000_000
_TIME_SLICE = 0.002


def minimise(
    blocks: Blocks, p: int, options: CostOptions, tol: float, max_iter: int, start: Floats | None
) -> tuple[Solution, Floats]:
    """The solution, and L with LᵀL = A⁻¹. `start` is a centre, or a centre and every class matrix."""
    count = blocks.class_count
    work = count * p * p * (p + 30) + (len(blocks.rows) * (p + 8) + len(blocks.pairs) * (p + 16)) // 4
    if work < _WORTH_THREADS or count == 1:
        return _run(blocks, p, options, tol, max_iter, start, work, 1)
    with claim_threads() as threads:
        return _run(blocks, p, options, tol, max_iter, start, work, min(threads, count))


def _run(
    blocks: Blocks,
    p: int,
    options: CostOptions,
    tol: float,
    max_iter: int,
    start: Floats | None,
    work: int,
    threads: int,
) -> tuple[Solution, Floats]:
    count, loss, (gemm, syevd) = blocks.class_count, options.loss, routines_for(p)
    rho = loss._rho(p)
    matrices, components = np.empty((count + 1, p, p)), np.empty((p, p))
    history = np.empty((min(max_iter, _MOST_ITERATIONS) + 1, 2))
    turns = _PER_CALL // work
    batch = count if turns else threads * max(1, 4 * _PER_CALL * count // work)
    with blas_guard(syevd):
        header, _memory = begin(
            *rho, *options.divergence._penalty(options.lam), loss.scale_invariant, options.ridge,
            tol, gemm, syevd, threads, count, blocks.layout, blocks.priors, blocks.rows, blocks.pairs,
            blocks.frame, _NO_START if start is None else start, matrices, components, history,
        )  # fmt: skip
        if p >= _ROUGH_FROM and max_iter and options.ridge and rho.kind != LINEAR:
            begin_roughly(header, *single_routines())
        finished = False
        if threads > 1:
            finished, status, iterations = _descend_together(header, batch, threads, work * batch // count)
        while not finished:
            finished, status, iterations = descend(header, turns or 1, batch, 0, 1)
    if status == workspace.FAILED:
        advice = "check the loss and the scale of X" if start is None else "check the start and the loss"
        if options.ridge == 0:
            advice += ", or use a positive ridge, in case a class's differences do not span all features"
        where = "at the starting point" if iterations < 0 else f"after {iterations} iterations"
        raise ValueError(f"the cost is not finite {where}: {advice}")
    trace = freeze(history[: iterations + 1].T.copy())
    return as_solution(freeze(matrices), trace[0], trace[1], _STATUS[status]), components


def as_solution(matrices: Floats, costs: Floats, norms: Floats, status: Status) -> Solution:
    """From the solver's read-only results."""
    return assemble(
        Solution,
        point=assemble(Point, matrices=matrices),
        cost=costs.item(-1),
        gradient_norm=norms.item(-1),
        iterations=len(costs) - 1,
        status=status,
        trace=assemble(Trace, cost=costs, gradient_norm=norms),
    )


def _descend_together(header: Floats, batch: int, threads: int, work: int) -> tuple[bool, int, int]:
    """Take turns in parallel until the end, or until one is far slower than a single thread would be."""
    pool = pool_for(threads)
    state = descend(header, 0, batch, pool, threads)
    while not state[0]:
        began = time.perf_counter()
        state = descend(header, 1, batch, pool, threads)
        if (seconds := time.perf_counter() - began) > _TIME_SLICE + 5e-9 * work:
            report_crowding(seconds)
            break
    return state
