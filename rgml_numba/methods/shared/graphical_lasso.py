"""Minimising Tr(SM) − log|M| + Σ λ_ij |M_ij| over positive definite M, for a symmetric S with a unit diagonal.

It ascends the dual, log|W| + p over |W − S| ≤ λ, one column at a time (Friedman, Hastie and Tibshirani, 2008).
There is a minimiser exactly when one such W is positive definite, and S itself need not be.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutMatrix, kernel
from rgml_numba.core.values import Floats, freeze
from rgml_numba.solvers.solution import Solution, Status, Trace

_SINGULAR = 1e-13
_MOST_PASSES = 1000
_SETTLED = 1e-12


class NoMinimiser(ValueError):
    """The cost has no lower bound."""


def graphical_lasso(S: Floats, penalties: Floats, tol: float, max_iter: int) -> tuple[Floats, Solution]:
    """M, with exact zeros. It has converged when the cost is provably within `tol` of the least."""
    W = _feasible(S, penalties)
    M = np.linalg.inv(W).astype(np.float64)
    slopes = np.ascontiguousarray(np.eye(len(S)) - M / M.diagonal()[:, None])
    record, status, moved = [], Status.MAX_ITER, 1.0
    while True:
        cost = _linear_part(S, penalties, M) - _log_determinant(M)
        record.append((cost, float(np.linalg.norm(least_subgradient(S, penalties, M)))))
        if cost - _log_determinant(np.clip(W, S - penalties, S + penalties)) - len(S) <= tol:
            status = Status.CONVERGED
        elif moved < _SETTLED:
            status = Status.STALLED
        if status is not Status.MAX_ITER or len(record) > max_iter:
            costs, norms = (freeze(np.array(column)) for column in zip(*record, strict=True))
            return M, Solution(None, *record[-1], len(record) - 1, status, Trace(costs, norms))
        moved = _sweep(S, penalties, W, slopes, max(1e-4 * min(moved, penalties.max()), 1e-3 * _SETTLED))
        sparse = (np.eye(len(S)) - slopes) / (1 - np.einsum("ij,ij->i", W, slopes))[:, None]
        sparse = (sparse + sparse.T) / 2
        M = sparse if _linear_part(S, penalties, sparse) - _log_determinant(sparse) < cost else M


def least_subgradient(S: Floats, penalties: Floats, M: Floats) -> Floats:
    """The cost's gradient or, at the zeros of M, the subgradient nearest to 0."""
    smooth = S - np.linalg.inv(M)
    return np.where(M == 0, smooth - np.clip(smooth, -penalties, penalties), smooth + penalties * np.sign(M))


def _feasible(S: Floats, penalties: Floats) -> Floats:
    """A positive definite W within λ of S, found by ascending with a ridge that is then taken away."""
    lowest = np.linalg.eigvalsh(S)[0]
    ridge = 0.0 if lowest > _SINGULAR * len(S) else 1 - lowest
    W, slopes = S + ridge * np.eye(len(S)), np.zeros_like(S)
    for _ in range(_MOST_PASSES):
        if ridge == 0:
            return W
        _sweep(S, penalties, W, slopes, _SETTLED)
        lowest = np.linalg.eigvalsh(W)[0]
        # Along a positive definite matrix whose linear terms are negative, the cost falls for ever.
        if lowest < _SINGULAR or _linear_part(S, penalties, np.linalg.inv(W)) < 0:
            break
        ridge = max(0.0, ridge - 0.9 * lowest)
        np.fill_diagonal(W, 1 + ridge)
    raise NoMinimiser


def _linear_part(S: Floats, penalties: Floats, M: Floats) -> float:
    return float(np.vdot(S, M) + np.vdot(penalties, np.abs(M)))


def _log_determinant(M: Floats) -> float:
    try:
        return 2 * float(np.log(np.linalg.cholesky(M).diagonal()).sum())
    except np.linalg.LinAlgError:
        return -math.inf


@kernel
def _sweep(S: Matrix, penalties: Matrix, W: OutMatrix, slopes: OutMatrix, tol: float) -> float:
    """Raise log|W| in each column j, by the lasso with coefficients `slopes[j]`. Returns the largest move."""
    p, moved = len(S), 0.0
    fitted = np.empty(p)
    for j in range(p):
        for i in range(p):
            fitted[i] = 0.0
        for k in range(p):
            for i in range(p):
                fitted[i] += slopes[j, k] * W[k, i]
        for _ in range(_MOST_PASSES):
            largest = 0.0
            for k in range(p):
                free = S[j, k] - fitted[k] + W[k, k] * slopes[j, k]
                slope = math.copysign(max(abs(free) - penalties[j, k], 0.0), free) / W[k, k]
                step = slope - slopes[j, k]
                if k != j and step != 0.0:
                    slopes[j, k], largest = slope, max(largest, abs(step))
                    for i in range(p):
                        fitted[i] += step * W[k, i]
            if largest <= tol:
                break
        unexplained = W[j, j]
        for k in range(p):
            unexplained -= fitted[k] * slopes[j, k]
        # A lasso that stopped short could leave W indefinite, so its column waits for the next sweep.
        for k in range(p):
            if k != j:
                moved = max(moved, abs(fitted[k] - W[j, k]))
                if unexplained > 0.0:
                    W[j, k] = W[k, j] = fitted[k]
    return moved
