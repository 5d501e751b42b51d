"""Coordinates for standardised rows: whitened ones to solve in, and ordered ones to report in."""

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.methods.shared.pairing import FALLBACK_RIDGE, is_singular
from rgml_numba.methods.shared.training import Training
from rgml_numba.metric.linear import with_fixed_signs

_THINNEST = 1e-9
"""A direction whose spread is below this share of the widest is not in the rows' span."""


def whitening(training: Training, ridge: float = 0.0) -> Floats:
    """(r, q) coordinates of the rows' span, in which their covariance plus `ridge` is the identity."""
    triangle = np.linalg.qr(np.sqrt(training.weights)[:, None] * training.rows, mode="r")
    _, spreads, axes = np.linalg.svd(triangle, full_matrices=False)
    spanned = spreads > _THINNEST * spreads[0]
    return with_fixed_signs(axes[spanned] / np.sqrt(spreads[spanned, None] ** 2 + ridge))


def whitening_of(S: Floats, span: Floats, ridge: float = FALLBACK_RIDGE) -> Floats:
    """Coordinates in which a scatter S, given in those of `span`, is the identity. A singular S is ridged."""
    if is_singular(S):
        S = S + ridge * span @ span.T
    return np.linalg.solve(np.linalg.cholesky(S), span)


def discriminants(S: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """The variances of a scatter S in a basis, largest first, and the basis turned to their directions."""
    ratios, directions = np.linalg.eigh(S)
    return np.maximum(ratios[::-1], 0), with_fixed_signs(directions.T[::-1] @ basis)


def leading_first(factor: Floats, basis: Floats) -> Floats:
    """A map with the same distances as `factor @ basis`, whose outputs come in decreasing order of weight."""
    _, weights, directions = np.linalg.svd(factor, full_matrices=False)
    return with_fixed_signs(weights[:, None] * directions @ basis)
