"""Driving the compiled block solver: threads, and turns short enough for Ctrl-C and for progress."""

import math
import time
from contextlib import nullcontext
from functools import cache

import numpy as np

from rgml_numba._compiler.sharing import pool_for
from rgml_numba._compiler.threads import claim_threads, report_crowding
from rgml_numba.core.outcomes import CONVERGED, MAX_ITER, NOT_FINITE, OUTCOMES, RUNNING, STALLED
from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats, assemble, freeze
from rgml_numba.linalg.routines import gemm_for, is_wide
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.cost_options import Cost, CostOptions, kernel_cost
from rgml_numba.methods.rgml.descent.iteration import MOST_ITERATIONS, UNUSED, descend
from rgml_numba.methods.rgml.descent.workspace import WHOLE
from rgml_numba.methods.rgml.pairs.indexed import Blocks
from rgml_numba.solvers.solution import Solution, Status, Trace

_STATUS = {code: Status[OUTCOMES[code].name] for code in (CONVERGED, MAX_ITER, STALLED)}
_NO_START, _NO_MEMORY, _ONE_THREAD = np.empty((0, 0, 0)), np.empty(0), nullcontext(1)
_NO_RIDGES = np.empty((0, 0))

# Work is counted in units of about a nanosecond.
_WORTH_THREADS = 200_000
_PER_CALL = 100_000_000
_TIME_SLICE = 0.002
_MANY_CLASSES = 1000


@cache
def solver_routines(p: int) -> tuple[int, ...]:
    """How a `Plan` begins."""
    if not is_wide(p):
        return 0, 0, 0
    from rgml_numba.linalg.bisection import bisection_routines

    return gemm_for(p), *bisection_routines(p)


def minimise(
    blocks: Blocks, options: CostOptions, tol: float, max_iter: int, start: Floats | None, progress: Progress
) -> tuple[Solution, Floats]:
    """The solution, and L with LᵀL = A⁻¹. `start` is a centre, or a centre and every class matrix.

    The caller holds BLAS at one thread if the problem `is_wide`.
    """
    cost, first = kernel_cost(options, blocks.p), _NO_START if start is None else start
    outcome, iterations, matrices, components, trace = drive(blocks, cost, tol, max_iter, first, progress)
    if outcome == NOT_FINITE:
        advice = "check the loss and the scale of X" if start is None else "check the start and the loss"
        if options.ridge == 0:
            advice += ", or use a positive ridge, in case a class's differences do not span all features"
        where = "at the starting point" if iterations < 0 else f"after {iterations} iterations"
        raise ValueError(f"the cost is not finite {where}: {advice}")
    trace = freeze(trace[: iterations + 1].T.copy())
    return as_solution(freeze(matrices), trace[0], trace[1], outcome), components


def drive(
    blocks: Blocks,
    cost: Cost,
    tol: float,
    max_iter: int,
    start: Floats,
    progress: Progress,
    ridges: Floats = _NO_RIDGES,
    rule: tuple[int, int] = (WHOLE, 0),
) -> tuple[int, int, Floats, Floats, Floats]:
    """`descend` to the end: its outcome, iterations, matrices, components and trace. `rule` ends its plan."""
    p, count = blocks.p, blocks.class_count
    routines = solver_routines(p)
    matrices, components = np.empty((count + 1, p, p)), np.empty((p, p))
    trace = np.empty((min(max_iter, MOST_ITERATIONS) + 1, 2))
    work = count * p * p * (p + 30) + (len(blocks.rows) * (p + 8) + len(blocks.pairs) * (p + 16)) // 4
    most_turns, outcome, memory = _PER_CALL // work, RUNNING, _NO_MEMORY
    with claim_threads() if work >= _WORTH_THREADS and count > 1 else _ONE_THREAD as threads:
        threads = min(threads, count)
        batch = count if most_turns else threads * max(1, 4 * _PER_CALL * count // work)
        # Shared calls are timed, so the first only compiles and allocates, and the next ones are short.
        turns = 0 if threads > 1 else most_turns or 1
        if count >= _MANY_CLASSES:
            # NumPy asks for large pages, which saves most of the time that touching fresh memory takes.
            plan = *routines, 0, threads, batch, 0, *rule
            size = len(descend(blocks, cost, ridges, tol, start, plan, memory, matrices, components, trace)[3])
            memory = np.empty(size)
            memory[-1] = UNUSED
        while outcome == RUNNING:
            plan, began = (*routines, pool_for(threads), threads, batch, turns, *rule), time.perf_counter()
            outcome, iterations, _, memory = descend(
                blocks, cost, ridges, tol, start, plan, memory, matrices, components, trace
            )
            if threads > 1:
                seconds = time.perf_counter() - began
                if turns and seconds > _TIME_SLICE + 5e-9 * turns * work * batch / count:
                    report_crowding(seconds)
                    threads = 1
                turns = min(2 * turns, most_turns) or 1
            if progress:
                progress(_percent_done(trace[: iterations + 1, 1], tol, max_iter), 100)
    return outcome, iterations, matrices, components, trace


def _percent_done(norms: Floats, tol: float, max_iter: int) -> int:
    """Of the digits that the gradient's norm has to lose, or of the iterations allowed if that is more."""
    share = len(norms) / (max_iter + 1)
    if len(norms) and 0 < tol < norms[0]:
        share = max(share, math.log(norms[0] / max(norms.min(), tol)) / math.log(norms[0] / tol))
    return int(100 * share)


def as_solution(matrices: Floats, costs: Floats, norms: Floats, outcome: int) -> Solution:
    """From the solver's read-only results."""
    return assemble(
        Solution,
        point=assemble(Point, matrices=matrices),
        cost=costs.item(-1),
        gradient_norm=norms.item(-1),
        iterations=len(costs) - 1,
        status=_STATUS[outcome],
        trace=assemble(Trace, cost=costs, gradient_norm=norms),
    )
