"""Which directions matter to a target: those along which a smooth regression of it changes.

The mean outer product of the regression's gradients serves as its kernel's own metric in the next round.

This is the recursive feature machine of Radhakrishnan and others: ridge regression with Laplace's kernel, on
fewer landmarks past 1,500 rows.
"""

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.metric.feature_machine import gradient_products

_BANDWIDTH = 3.0
"""In root mean square distances from the centre."""
_DIAGONAL_SHARE = 0.4
"""A column's own relevance is better determined than a direction's, and keeps the matrix regular."""
_FAINTEST = 1e-6


def relevant_map(
    rows: Floats, targets: Floats, weights: Floats, ridge: float, rounds: int, start: Floats | None = None
) -> Floats:
    """A map L of standardised rows, for which LᵀL estimates the mean of ∇f ∇fᵀ, and |Lx|² has mean 1.

    Parameters
    ----------
    rows
        (n, p), with columns of variance about 1.
    targets
        (n, m), whose columns are each regressed on the rows.
    weights
        Positive. A row of less weight is fitted less closely.
    ridge
        How much of the targets is taken for noise, beside a kernel of height 1.
    rounds
        How many times the regression is fitted, each time in the metric from the time before.
    start
        The map of the first round, which by default is the identity.
    """
    weights = weights / weights.mean()
    rows, targets = (array - np.average(array, axis=0, weights=weights) for array in (rows, targets))
    mapping = of_unit_spread(np.eye(rows.shape[1]) if start is None else start, rows, weights)
    for _ in range(rounds):
        images = rows @ (mapping.T / _BANDWIDTH)
        products = mapping.T @ gradient_products(images, targets, weights, ridge) @ mapping
        if not (level := products.diagonal().mean()) > 0:
            break
        diagonal = _DIAGONAL_SHARE * products.diagonal() / level + _FAINTEST
        factor = np.linalg.cholesky((1 - _DIAGONAL_SHARE) / level * products + np.diag(diagonal))
        mapping = of_unit_spread(factor.T, rows, weights)
    return mapping


def of_unit_spread(mapping: Floats, centred: Floats, weights: Floats) -> Floats:
    """The map, scaled so that the rows' images have a mean squared length of 1."""
    images = centred @ mapping.T
    spread = np.sqrt(np.average(np.einsum("ij,ij->i", images, images), weights=weights))
    scaled: Floats = mapping / (spread or 1.0)
    return scaled
