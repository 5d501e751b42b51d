"""The weighted Riemannian mean and median of positive definite matrices."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.foreign import kernel_address
from rgml_numba._compiler.sharing import pool_for
from rgml_numba._compiler.threads import blas_guard, claim_threads, report_crowding
from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.outcomes import CONVERGED, RUNNING
from rgml_numba.core.validation import as_count, as_real, as_weights
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch, allocate, require_alike, require_all_definite
from rgml_numba.linalg.definite import rounding_per_condition, symmetric_part
from rgml_numba.linalg.eigen import require_in_range
from rgml_numba.linalg.eigensolvers import SINGLE_LANES_UP_TO
from rgml_numba.linalg.hermitian import is_complex, real_form
from rgml_numba.linalg.hermitian_ql import decompose_real_form
from rgml_numba.linalg.lanes import WIDTH
from rgml_numba.linalg.routines import BLAS_FROM, gemm_for, routines_for
from rgml_numba.linalg.runs import in_runs
from rgml_numba.manifolds import newton
from rgml_numba.manifolds.newton import MAX_ITER, TOL

_KEPT_CELLS = 1 << 20
_WORTH_THREADS, _CROWDED = 1_000_000, 5e-9
"""Work in units of about a nanosecond, and the seconds for each unit that mean the cores are taken."""

_USUAL_STEPS = 4


def riemannian_mean(
    matrices: ArrayLike, weights: ArrayLike | None = None, *, tol: float = TOL, max_iter: int = MAX_ITER
) -> Floats:
    """The matrix A that minimises Σ w_k d²(A, A_k) (eq. 11), found by Newton's method.

    Parameters
    ----------
    matrices
        The positive definite matrices A_k, real or complex, of shape (count, p, p).
    weights
        One non-negative weight for each, equal by default. They need not sum to 1.
    tol
        The result is within this Riemannian distance of the mean, or as near as rounding allows.
    max_iter
        The most steps to take. If they are too few, a `ConvergenceWarning` says so.

    Returns
    -------
    ndarray
        A, of shape (p, p).

    Examples
    --------
    >>> rg.riemannian_mean([np.diag([1.0, 2.0]), np.diag([9.0, 8.0])]).round(9).tolist()
    [[3.0, 0.0], [0.0, 4.0]]
    """
    count = (batch := Batch.of(matrices, "matrices", leading=1)).count
    shares = None if weights is None or count == 0 else as_weights(weights, count, "weights")
    centre: Floats = find_centres("mean", batch, np.arange(count), np.array([0, count]), shares, tol, max_iter)[
        0
    ]
    return centre


def find_centres(
    kind: str,
    batch: Batch,
    members: Ints,
    bounds: Ints,
    weights: Floats | None,
    tol: float,
    max_iter: int,
    start: Batch | None = None,
    stacklevel: int = 3,
) -> Floats:
    """The "mean" or the "median" of each group. Group g has the positions `members[bounds[g]:bounds[g + 1]]`.

    `weights` are not negative, and go with `members`. `start` holds one matrix, or one for each group.
    """
    tol, max_iter = as_real(tol, "tol", above=0), as_count(max_iter, "max_iter")
    out, ends = allocate((len(bounds) - 1, batch.p, batch.p), batch.dtype), np.empty((len(bounds) - 1, 2))
    if not len(out):
        return out
    if np.count_nonzero(bounds[1:] - bounds[:-1]) < len(out):
        raise ValueError(f"{batch.name} is empty: the {kind} needs at least one matrix")
    parts = 1 + is_complex(out)
    p, starts = parts * batch.p, _as_starts(start, batch, len(out))
    room = WIDTH * max(4, _KEPT_CELLS // (WIDTH * (p + 4) ** 2))
    order, shares, bounds = _choose(weights, bounds, room)
    roundings, floors = require_all_definite(batch, members)[order] * parts**2, np.zeros(len(out))
    for g in range(len(out) if kind == "median" else 0):
        own = slice(bounds[g], bounds[g + 1])
        floors[g] = _distance_floor(roundings[own], shares[own], p)
    problem = *_parts_of(batch), members[order], shares, bounds, floors, starts, tol
    _descend(problem, bounds, room, max_iter, out, ends)
    if np.count_nonzero(short := ends[:, 0] != CONVERGED):
        allowed = np.maximum(np.maximum.reduceat(roundings, bounds[:-1]), tol)
        short &= ~(ends[:, 1] <= allowed)
    require_in_range(out)
    if np.count_nonzero(short):
        which, gradient = f" of group {short.argmax()}" * (len(out) > 1), ends[short.argmax(), 1]
        message = f"the {kind}{which} stopped with a gradient of {gradient:.2g}, above tol = {tol:g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
    return out


def _descend(
    problem: tuple[Any, ...], bounds: Ints, room: int, max_iter: int, out: Floats, ends: Floats
) -> None:
    """Threads share the small groups, and then the matrices of each large one."""
    results, p = (out.view(np.float64), ends), out.shape[1] * (1 + is_complex(out))
    gemm, syevd = _routines(p, is_complex(out))
    descend: Any = partial(newton.descend, gemm, syevd)
    counts, work = bounds[1:] - bounds[:-1], 300 + 10 * p * p + p**3 // 2
    is_large = counts >= _WORTH_THREADS / work
    small, most = (~is_large).nonzero()[0], max(counts[~is_large].tolist(), default=1)

    def whole(run: slice) -> None:
        memory = newton.new_memory(p, most, min(most, room), syevd, 1)
        descend(0, 1, room, *problem, small[run], max_iter, True, memory, *results)

    def step_by_step(group: Ints, count: int, threads: int) -> None:
        pool, memory = pool_for(threads), newton.new_memory(p, count, min(count, room), syevd, threads)
        for step in range(max_iter):
            began = time.perf_counter()
            descend(pool, threads, room, *problem, group, 1, step == 0, memory, *results)
            if ends[group[0], 0] != RUNNING:
                break
            # The first call may compile.
            if pool and step and (seconds := time.perf_counter() - began) > _CROWDED * work * count:
                report_crowding(seconds)
                pool = 0

    with blas_guard(max(gemm, syevd) > 0):
        in_runs(whole, len(small), _USUAL_STEPS * work * most, 1, in_lanes=False)
        for k in is_large.nonzero()[0]:
            with claim_threads() as threads:
                step_by_step(np.array([k]), int(counts[k]), min(threads, int(counts[k])))


def _routines(p: int, hermitian: bool) -> tuple[int, int]:
    """`routines_for`, but that a wide `real_form` is solved as the complex matrix, for half of the work."""
    if not hermitian or p <= 2 * SINGLE_LANES_UP_TO:
        return routines_for(p)
    return gemm_for(p) if p >= BLAS_FROM else 0, -kernel_address(decompose_real_form)


def _parts_of(batch: Batch) -> tuple[NDArray[Any], ...]:
    """The arrays of a `Source`. Only a dtype that is neither single nor double precision is converted."""
    array, p = batch.array.reshape(-1, batch.p, batch.p), batch.p
    is_single = np.can_cast(array.dtype, np.complex64)
    dtype = (np.complex64 if is_complex(array) else np.float32) if is_single else batch.dtype
    array = array.astype(dtype, copy=not array.flags.aligned)
    own = array.real, array.imag if is_complex(array) else array
    none = (np.empty((0, p, p), np.float64 if is_single else np.float32),) * 2
    return none + own if is_single else own + none


def _as_starts(start: Batch | None, batch: Batch, groups: int) -> Floats:
    """Real matrices of the size that the kernel works in."""
    if start is None:
        return np.empty((0, 0, 0))
    require_alike(batch, start)
    if start.count not in (1, groups):
        wanted = "one matrix" if groups == 1 else f"one matrix or {groups}"
        raise ValueError(f"{start.name} must hold {wanted}, but has shape {start.array.shape}")
    require_all_definite(start, every := np.arange(start.count))
    stack = symmetric_part(start.take(every))
    return real_form(stack) if is_complex(batch.array) else np.ascontiguousarray(stack.real)


def _distance_floor(roundings: Floats, shares: Floats, p: int) -> float:
    """The distance that is lost in rounding near the median. A few ill-conditioned outliers must not set it."""
    rising = roundings.argsort(kind="stable")
    usual = roundings[rising[shares[rising].cumsum().searchsorted(0.5)]]
    return float(max(usual, np.sqrt(rounding_per_condition(p) * roundings[rising[-1]])))


def _choose(weights: Floats | None, bounds: Ints, room: int) -> tuple[Ints, Floats, Ints]:
    """The members that have weight, their shares of their groups, and the bounds of the groups among them.

    In a group of more than `room`, that many at the front stand for all in the Hessian.
    """
    counts = bounds[1:] - bounds[:-1]
    if weights is None:
        order, shares = np.arange(bounds[-1]), (1.0 / counts).repeat(counts)
    else:
        if not (largest := np.maximum.reduceat(weights, bounds[:-1])).all():
            raise ValueError(f"weights is all zero in group {largest.argmin()}: at least one must be positive")
        shares = weights / largest.repeat(counts)
        shares /= np.add.reduceat(shares, bounds[:-1]).repeat(counts)
        order = shares.nonzero()[0]
        bounds = order.searchsorted(bounds)
    for g in (bounds[1:] - bounds[:-1] > room).nonzero()[0]:
        chosen = np.random.default_rng(0).permutation(own := order[bounds[g] : bounds[g + 1]])
        own[:] = chosen[np.argsort(-shares[chosen], kind="stable")]
        own[room:].sort()
    return order, shares[order], bounds
