"""The weighted Riemannian mean of positive definite matrices, by Newton's method."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.validation import as_count, as_real, as_weights
from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import Definite, require_definite, symmetric_part
from rgml_numba.linalg.eigen import gram_spectrum, spectrum
from rgml_numba.manifolds.values import as_stack

_HALVINGS = 8


class _Estimate(NamedTuple):
    """A = FᵀF, and in the coordinates that whiten it, logm(A_k) = V_kᵀ diag(logs_k) V_k."""

    factor: Floats
    inverse_factor: Floats
    logs: Floats
    vectors: Floats
    pull: Floats
    """Σ w_k logm(A_k): minus the gradient of ½ Σ w_k d²(A, A_k)."""
    residual: float
    """The norm of `pull`, which bounds the distance from A to the mean."""


def riemannian_mean(
    matrices: ArrayLike, weights: ArrayLike | None = None, *, tol: float = 1e-10, max_iter: int = 100
) -> Floats:
    """The (p, p) matrix A that minimises Σ w_k d²(A, A_k) (eq. 11), for a (count, p, p) stack of A_k.

    Weights are equal by default, and need not sum to 1. The result is within a Riemannian distance `tol` of
    the mean, or as near as rounding allows; if `max_iter` steps are too few, a `ConvergenceWarning` says so.
    """
    tol, max_iter = as_real(tol, "tol", above=0), as_count(max_iter, "max_iter")
    given = require_definite(as_stack(matrices, "matrices"), "matrices")
    count = len(given.matrices)
    shares = np.ones(count) if weights is None else as_weights(weights, count, "weights")
    shares = shares / shares.max()
    factor, shortfall = _descend(given, shares / shares.sum(), tol, max_iter)
    if shortfall:
        message = f"the mean stopped up to {shortfall:.2g} from its limit, above tol = {tol:g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    mean: Floats = symmetric_part((factor.T @ factor)[None])[0]
    return mean


@np.errstate(all="ignore")
def _descend(given: Definite, weights: Floats, tol: float, max_iter: int) -> tuple[Floats, float]:
    """Newton steps, halved until the residual falls. Returns F, and the residual if it stopped short, or 0."""
    start = require_definite(_first_guess(given, weights), "the mean")
    estimate = _evaluate(given, weights, start.factor[0], start.inverse_factor[0])
    for _ in range(max_iter):
        if estimate.residual <= tol:
            break
        step = _newton_step(estimate, weights, tol)
        if estimate.residual**2 * (1 + np.abs(estimate.logs).max()) <= tol / 2:
            # What is left after this step is of second order, so it needs neither expm nor a test.
            return estimate.factor + 0.5 * step @ estimate.factor, 0.0
        values, vectors = spectrum(step[None])
        factor, inverse = vectors[0] @ estimate.factor, estimate.inverse_factor @ vectors[0].T
        for halving in range(_HALVINGS):
            stretch = np.exp(values[0] / 2 ** (halving + 1))
            trial = _evaluate(given, weights, stretch[:, None] * factor, inverse / stretch)
            if trial.residual <= (1 - 0.25 / 2**halving) * estimate.residual:
                estimate = trial
                break
        else:
            tol = max(tol, given.rounding().max())
            break
    return estimate.factor, 0.0 if estimate.residual <= tol else estimate.residual


def _first_guess(given: Definite, weights: Floats) -> Floats:
    """The arithmetic mean of the shapes A_k / |A_k|^(1/p), at the geometric mean of the sizes."""
    log_sizes = given.log_determinant / given.matrices.shape[1]
    shapes = given.matrices * np.exp(-log_sizes)[:, None, None]
    guess: Floats = np.einsum("k,kij->ij", weights, shapes)[None] * math.exp(weights @ log_sizes)
    return guess


def _evaluate(given: Definite, weights: Floats, factor: Floats, inverse_factor: Floats) -> _Estimate:
    values, vectors = gram_spectrum(given.factor @ inverse_factor)
    logs, rows = np.log(values), vectors.reshape(-1, len(factor))
    pull = rows.T @ ((weights[:, None] * logs).reshape(-1, 1) * rows)
    return _Estimate(factor, inverse_factor, logs, vectors, pull, math.sqrt(np.vdot(pull, pull)))


def _newton_step(estimate: _Estimate, weights: Floats, tol: float) -> Floats:
    """Solve H ξ = pull by conjugate gradients.

    In A_k's eigenbasis, the Hessian of ½ d²(A, A_k) multiplies ξ_ij by r / tanh r, r = ½(log_i − log_j).
    """
    vectors, logs = estimate.vectors, estimate.logs
    gaps = 0.5 * np.abs(logs[:, :, None] - logs[:, None, :]) + 1e-100
    curvature = weights[:, None, None] * gaps / np.tanh(gaps)
    step, remainder, direction = np.zeros_like(estimate.pull), estimate.pull, estimate.pull
    rows, size = vectors.reshape(-1, logs.shape[1]), estimate.residual**2
    # Newton's own error is about residual², so a closer solve would be wasted.
    enough = max(min(1e-4 * size, 1e-2 * size**2), (tol / 4) ** 2)
    while size > enough:
        in_eigenbases = (rows @ direction).reshape(vectors.shape) @ vectors.mT
        image = rows.T @ (curvature * in_eigenbases @ vectors).reshape(rows.shape)
        length = size / np.vdot(direction, image)
        step, remainder = step + length * direction, remainder - length * image
        size, previous = np.vdot(remainder, remainder), size
        direction = remainder + size / previous * direction
    return step
