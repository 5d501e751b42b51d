"""The weighted Riemannian mean and median of positive definite matrices."""

import time
import warnings
from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.sharing import pool_for
from rgml_numba._compiler.threads import blas_guard, claim_threads, report_crowding
from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.outcomes import CONVERGED, RUNNING
from rgml_numba.core.validation import as_count, as_real, as_weights
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch, require_all_definite
from rgml_numba.linalg.definite import rounding_per_condition
from rgml_numba.linalg.eigen import require_in_range
from rgml_numba.linalg.lanes import WIDTH
from rgml_numba.linalg.routines import routines_for
from rgml_numba.manifolds import newton
from rgml_numba.manifolds.newton import MAX_ITER, TOL

_KEPT_CELLS = 1 << 20
_WORTH_THREADS, _CROWDED = 1_000_000, 5e-9
"""Work in units of about a nanosecond, and the seconds for each unit that mean the cores are taken."""


def riemannian_mean(
    matrices: ArrayLike, weights: ArrayLike | None = None, *, tol: float = TOL, max_iter: int = MAX_ITER
) -> Floats:
    """The matrix A that minimises Σ w_k d²(A, A_k) (eq. 11), found by Newton's method.

    Parameters
    ----------
    matrices
        The positive definite matrices A_k, of shape (count, p, p).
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
    return find_centre("mean", matrices, "matrices", weights, tol, max_iter)


def find_centre(
    kind: str, matrices: ArrayLike, name: str, weights: ArrayLike | None, tol: float, max_iter: int
) -> Floats:
    """The "mean" or the "median" of a user's matrices, which messages call `name`."""
    batch, tol = Batch.of(matrices, name, leading=1), as_real(tol, "tol", above=0)
    count, p, max_iter = batch.count, batch.p, as_count(max_iter, "max_iter")
    if count == 0:
        raise ValueError(f"{name} is empty: the {kind} needs at least one matrix")
    shares = np.ones(count) if weights is None else as_weights(weights, count, "weights")
    shares = shares / shares.max()
    chosen, kept = _choose(shares, p)
    shares, routines = shares[chosen] / shares.sum(), routines_for(p)
    work, centre = len(chosen) * (300 + 10 * p * p + p**3 // 2), np.empty((p, p))
    with blas_guard(routines.syevd), claim_threads() if work >= _WORTH_THREADS else nullcontext(1) as threads:
        roundings = require_all_definite(batch, np.arange(count))[chosen]
        floor = _distance_floor(roundings, shares, p) if kind == "median" else 0.0
        problem = np.require(batch.array, np.float64, "A"), chosen, shares, kept, floor, tol
        threads = min(threads, len(chosen))
        pool, memory = pool_for(threads), newton.new_memory(p, len(chosen), kept, routines.syevd, threads)
        for iteration in range(max_iter):
            began = time.perf_counter()
            outcome, gradient = newton.descend(
                routines.gemm, routines.syevd, pool, threads, *problem, 1, iteration == 0, memory, centre
            )
            if outcome != RUNNING:
                break
            # The first call may compile.
            if pool and iteration and (seconds := time.perf_counter() - began) > _CROWDED * work:
                report_crowding(seconds)
                pool = 0
    require_in_range(centre)
    if outcome != CONVERGED and not gradient <= max(tol, roundings.max()):
        message = f"the {kind} stopped with a gradient of {gradient:.2g}, above tol = {tol:g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return centre


def _distance_floor(roundings: Floats, shares: Floats, p: int) -> float:
    """The distance that is lost in rounding near the median. A few ill-conditioned outliers must not set it."""
    usual = np.quantile(roundings, 0.5, weights=shares, method="inverted_cdf")
    return float(max(usual, np.sqrt(rounding_per_condition(p) * roundings.max())))


def _choose(shares: Floats, p: int) -> tuple[Ints, int]:
    """The matrices that have weight, and how many at the front of that list stand for all in the Hessian."""
    chosen, room = np.flatnonzero(shares), WIDTH * max(4, _KEPT_CELLS // (WIDTH * (p + 4) ** 2))
    if len(chosen) <= room:
        return chosen, len(chosen)
    chosen = np.random.default_rng(0).permutation(chosen)
    front, rest = np.split(chosen[np.argsort(-shares[chosen], kind="stable")], [room])
    return np.concatenate([front, np.sort(rest)]), room
