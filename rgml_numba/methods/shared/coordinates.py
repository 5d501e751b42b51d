"""Coordinates for standardised rows: whitened ones to solve in, and ordered ones to report in."""

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.methods.shared.pairing import FALLBACK_RIDGE, SINGULAR, is_singular
from rgml_numba.methods.shared.training import Training
from rgml_numba.metric.linear import with_fixed_signs

_ROUNDING = 1e-15
_THINNEST = 1e-9
"""A direction whose spread is below this share of the widest is not in the rows' span."""


def whitening(training: Training, ridge: float = 0.0) -> Floats:
    """(r, q) coordinates of the rows' span, in which their covariance plus `ridge` is the identity."""
    triangle = np.linalg.qr(np.sqrt(training.weights)[:, None] * training.rows, mode="r")
    _, spreads, axes = np.linalg.svd(triangle, full_matrices=False)
    spanned = spreads > _THINNEST * spreads[0]
    return with_fixed_signs(axes[spanned] / np.sqrt(spreads[spanned, None] ** 2 + ridge))


def whitening_of(S: Floats, span: Floats) -> Floats:
    """Coordinates in which a scatter S, given in those of `span`, is the identity. A singular S is ridged."""
    if is_singular(S):
        S = S + FALLBACK_RIDGE * span @ span.T
    return np.linalg.solve(np.linalg.cholesky(S), span)


def discriminants(between: Floats, within: Floats, ridge: float) -> tuple[Floats, Floats]:
    """The λ of S_b φ = λ S_w φ, largest first, and as rows the φ with φᵀS_w φ = 1, in the scatters' span.

    If S_w is singular there, it first gets `ridge` added to its diagonal.
    """
    variances, axes = np.linalg.eigh(between + within)
    spanned = variances > SINGULAR * variances[-1]
    span = (axes[:, spanned] / np.sqrt(variances[spanned])).T
    shares, turns = np.linalg.eigh(span @ within @ span.T)
    # Rounding in S_w grows by the condition number of the span.
    if shares[0] > max(SINGULAR, _ROUNDING * variances[-1] / variances[spanned][0]):
        return np.maximum(1 / shares - 1, 0), with_fixed_signs((turns / np.sqrt(shares)).T @ span)
    basis = np.linalg.solve(np.linalg.cholesky(span @ within @ span.T + ridge * span @ span.T), span)
    ratios, turns = np.linalg.eigh(basis @ between @ basis.T)
    return np.maximum(ratios[::-1], 0), with_fixed_signs(turns.T[::-1] @ basis)


def leading_first(factor: Floats, basis: Floats) -> Floats:
    """A map with the same distances as `factor @ basis`, whose outputs come in decreasing order of weight."""
    _, weights, directions = np.linalg.svd(factor, full_matrices=False)
    return with_fixed_signs(weights[:, None] * directions @ basis)
