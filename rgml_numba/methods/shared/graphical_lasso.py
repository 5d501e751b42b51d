"""Minimising Tr(SM) − log|M| + Σ λ_ij |M_ij| over positive definite M, for a symmetric S with a unit diagonal.

It ascends the dual, log|W| + p over |W − S| ≤ λ, one column at a time (Friedman, Hastie and Tibshirani, 2008).
There is a minimiser exactly when one such W is positive definite, and S itself need not be.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutMatrix, inner, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats
from rgml_numba.linalg.dense import cholesky, dot, fill, invert_upper, padded
from rgml_numba.solvers.semidefinite import solution_of
from rgml_numba.solvers.solution import Solution, Status

_SINGULAR = 1e-13
_MOST_PASSES = 1000
_SETTLED = 1e-12


class NoMinimiser(ValueError):
    """The cost has no lower bound."""


def graphical_lasso(
    S: Floats, penalties: Floats, tol: float, max_iter: int, progress: Progress = None
) -> tuple[Floats, Solution]:
    """M, with exact zeros. It has converged when the cost is provably within `tol` of the least."""
    W, M = S.copy(), np.empty_like(S)
    if not _invert(W, M):
        W = _feasible(S, penalties)
        if not _invert(W, M):
            raise NoMinimiser
    slopes = np.eye(len(S)) - M / M.diagonal()[:, None]
    record, status, moved, largest = [], Status.MAX_ITER, 1.0, penalties.max()
    while True:
        cost, steepness, bound = _assess(S, penalties, W, slopes, M)
        record.append((cost, steepness))
        if cost - bound <= tol:
            status = Status.CONVERGED
        elif moved < _SETTLED:
            status = Status.STALLED
        if status is not Status.MAX_ITER or len(record) > max_iter:
            return M, solution_of(record, status)
        moved = _sweep(S, penalties, W, slopes, max(1e-4 * min(moved, largest), 1e-3 * _SETTLED))
        if progress:
            progress(len(record), max_iter)


def _feasible(S: Floats, penalties: Floats) -> Floats:
    """A positive definite W within λ of S, found by ascending with a ridge that is then taken away."""
    ridge = 1 - np.linalg.eigvalsh(S)[0]
    W: Floats = S + ridge * np.eye(len(S))
    slopes = np.zeros_like(S)
    for _ in range(_MOST_PASSES):
        if ridge == 0:
            return W
        _sweep(S, penalties, W, slopes, _SETTLED)
        lowest = np.linalg.eigvalsh(W)[0]
        # Along a positive definite matrix whose linear terms are negative, the cost falls for ever.
        if lowest < _SINGULAR or np.vdot(S, M := np.linalg.inv(W)) + np.vdot(penalties, np.abs(M)) < 0:
            break
        ridge = max(0.0, ridge - 0.9 * lowest)
        np.fill_diagonal(W, 1 + ridge)
    raise NoMinimiser


@kernel
def _invert(A: Matrix, out: OutMatrix) -> bool:
    """out = A⁻¹, if A is positive definite and not singular up to rounding."""
    p, size = len(A), padded(len(A))
    root, inverse_root = np.empty((size, size)), np.zeros((size, size))
    if math.isnan(_log_determinant(A, root)):
        return False
    invert_upper(at(root, 0), at(inverse_root, 0), p)
    largest = 0.0
    for i in range(p):
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot(at(inverse_root, i * size), at(inverse_root, j * size), size)
        largest = max(largest, out[i, i] * A[i, i])
    return largest * _SINGULAR < 1


@inner
def _log_determinant(A: Matrix, root: OutMatrix) -> float:
    """log|A|, or NaN if A is not definite. `root` is padded, and gets the Cholesky factor."""
    fill(at(root, 0), root.size, 0.0)
    for i in range(len(A)):
        for j in range(len(A)):
            root[i, j] = A[i, j]
    return cholesky(at(root, 0), len(A))


@inner
def _cost(S: Matrix, penalties: Matrix, M: Matrix, root: OutMatrix) -> float:
    linear = 0.0
    for i in range(len(S)):
        for j in range(len(S)):
            linear += S[i, j] * M[i, j] + penalties[i, j] * abs(M[i, j])
    return linear - _log_determinant(M, root)


@kernel
def _assess(
    S: Matrix, penalties: Matrix, W: Matrix, slopes: Matrix, M: OutMatrix
) -> tuple[float, float, float]:
    """Replace M by the sparse matrix that `slopes` imply, if that costs no more.

    Returns M's cost, the norm of its subgradient nearest to 0, and the lower bound that W gives.
    """
    p = len(S)
    other, root = np.zeros((p, p)), np.empty((padded(p), padded(p)))
    for i in range(p):
        unexplained = 1.0
        for j in range(p):
            unexplained -= W[i, j] * slopes[i, j]
        for j in range(p):
            half = 0.5 * ((i == j) - slopes[i, j]) / unexplained
            other[i, j] += half
            other[j, i] += half
    cost, sparse_cost = _cost(S, penalties, M, root), _cost(S, penalties, other, root)
    if sparse_cost <= cost:
        cost = sparse_cost
        for i in range(p):
            for j in range(p):
                M[i, j] = other[i, j]
    _invert(M, other)
    squares = 0.0
    for i in range(p):
        for j in range(p):
            smooth, most = S[i, j] - other[i, j], penalties[i, j]
            kink = min(max(-smooth, -most), most) if M[i, j] == 0 else math.copysign(most, M[i, j])
            squares += (smooth + kink) ** 2
            other[i, j] = min(max(W[i, j], S[i, j] - most), S[i, j] + most)
    return cost, math.sqrt(squares), _log_determinant(other, root) + p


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
