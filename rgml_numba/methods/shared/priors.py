"""What ITML, LSML and SDML share: a prior metric M₀, and the divergence from it."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from rgml_numba.core.precision import DOUBLE, negligible, precision_of
from rgml_numba.core.validation import as_floats
from rgml_numba.core.values import Floats
from rgml_numba.data.rarity import rarity_of
from rgml_numba.linalg.definite import require_definite, symmetric_part
from rgml_numba.linalg.rounding import is_roughly_symmetric
from rgml_numba.methods.shared.coordinates import whitening, whitening_of
from rgml_numba.methods.shared.training import Training, standardised_map
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective

Prior: TypeAlias = Literal["identity", "scm"] | Metric | Floats


def as_prior(prior: Any, name: str) -> str | Metric:
    """The name of a prior, or its `Metric`, which unlike an array compares as one value."""
    if isinstance(prior, Metric) or (isinstance(prior, str) and prior in ("identity", "scm")):
        return prior
    if isinstance(prior, str) or not hasattr(prior, "__len__"):
        raise ValueError(f'{name} must be "identity", "scm", a matrix or a Metric, not {prior!r}')
    M, precision = as_floats(prior, name), precision_of(prior)
    if M.ndim != 2 or not M.size or not is_roughly_symmetric(M, precision):
        raise ValueError(f"{name} must be a square, symmetric matrix, and this one of shape {M.shape} is not")
    try:
        return Metric(require_definite(symmetric_part(M[None]), name, precision).factor[0], np.zeros(len(M)))
    except ValueError:
        raise ValueError(f"{name} must be positive definite, by more than its rounding") from None


def prior_map(training: Training, prior: Prior, units: Floats) -> tuple[float, Floats]:
    """The prior's map of standardised rows, as a typical column's spread times a map of moderate size.

    `units` are the columns' spreads in the units that the identity refers to.
    """
    if isinstance(prior, Metric):
        mapping = standardised_map(training, prior, "prior")
        units, mapping = np.hypot.reduce(mapping, axis=0), np.asarray(np.linalg.qr(mapping, mode="r"))
        thinnest = np.linalg.svd(mapping / units, compute_uv=False).min() if units.all() else 0.0
        if len(mapping) < len(units) or thinnest <= negligible(DOUBLE, mapping.size):
            raise ValueError("prior must be positive definite, but it gives no weight to some direction")
    elif prior == "scm":
        span = whitening(training)
        if rarity := rarity_of(training.rows, training.weights):
            span = whitening_of(np.eye(len(span)) + (span * rarity.lacks**2) @ span.T, span)
        return 1.0, span
    else:
        mapping = np.diag(units)
    unit = math.exp(np.log(units).mean())
    return unit, mapping / unit


def split_by_span(training: Training, prior: Floats) -> tuple[Floats, Floats]:
    """The prior's map in two parts: onto the span of the rows, and onto the rest, where M stays the prior."""
    if (n := len(training.rows)) < len(prior):
        prior = np.linalg.qr(prior @ training.rows.T, "complete").Q.T @ prior
    return prior[:n], prior[n:]


def balanced_basis(differences: Floats, weights: Floats) -> Floats:
    """Coordinates in which Tr M + Σ weight·vᵀMv, the cost's linear terms at their largest, would be Tr M."""
    stacked = np.vstack([np.sqrt(weights)[:, None] * differences, np.eye(differences.shape[1])])
    return np.linalg.inv(np.linalg.qr(stacked, mode="r")).T


def near_prior(loss: Objective, basis: Floats) -> Objective:
    """A loss plus Tr(M M₀⁻¹) − log|M M₀⁻¹| − p, for M₀⁻¹ = basis·basisᵀ."""
    inverse_prior, constant = basis @ basis.T, -2 * np.linalg.slogdet(basis).logabsdet - len(basis)

    def objective(factor: Floats) -> tuple[float, Floats]:
        sign, log_determinant = np.linalg.slogdet(factor)
        if sign == 0:
            return math.inf, inverse_prior
        inverse, (cost, gradient) = np.linalg.inv(factor), loss(factor)
        divergence = np.vdot(factor @ inverse_prior, factor) - 2 * log_determinant + constant
        return divergence + cost, inverse_prior - inverse @ inverse.T + gradient

    return objective
