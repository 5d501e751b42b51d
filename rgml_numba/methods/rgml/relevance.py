"""Which directions matter to a target: those along which a smooth regression of it changes.

The regression is kernel ridge with Laplace's kernel, and the measure is the mean outer product of its
gradients, which then serves as the kernel's own metric (Radhakrishnan and others' recursive feature machine).
"""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from rgml_numba.core.values import Floats
from rgml_numba.data.profile import some_rows

_SHORT = 1500
_WORK = _SHORT**3 / 3
"""A long table's rows times its landmarks squared, which is about the work of a short table's regression."""

_BANDWIDTH = 3.0
"""In root mean square distances from the centre."""
_ROUNDED_TIP = 1e-4
"""Added to squared distances, so that the kernel has a gradient where two rows coincide."""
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
        products = mapping.T @ gradient_products(rows @ mapping.T, targets, weights, ridge) @ mapping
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


def gradient_products(rows: Floats, targets: Floats, weights: Floats, ridge: float) -> Floats:
    """Σᵢ wᵢ Σ_c ∇f_c(xᵢ) ∇f_c(xᵢ)ᵀ, where f_c = Σⱼ a_jc exp(−|x − zⱼ| / h) is the ridge fit of column c.

    The landmarks z are all the rows of a short table. A longer one has fewer (Nyström's method), but every row
    is still fitted, by a function as smooth as a short table's.
    """
    (n, p), roots = rows.shape, np.sqrt(weights)[:, None]
    chosen = some_rows(n, n if n <= _SHORT else int(math.sqrt(_WORK / n)))
    landmarks = rows[chosen]
    distances = rows @ (-2 * landmarks.T)
    distances += np.einsum("ij,ij->i", landmarks, landmarks) + _ROUNDED_TIP
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    np.sqrt(distances, out=distances)
    kernel = np.multiply(distances, -1 / _BANDWIDTH)
    np.exp(kernel, out=kernel)
    slopes = np.divide(kernel, distances, out=distances)
    slopes *= roots / _BANDWIDTH
    if n <= _SHORT:
        kernel.flat[:: n + 1] += ridge / weights
    else:
        penalty = ridge * n / _SHORT * kernel[chosen] + _FAINTEST * np.eye(len(chosen))
        kernel *= roots
        kernel, targets = kernel.T @ kernel + penalty, kernel.T @ (roots * targets)
    loads = cho_solve(cho_factor(kernel.T, overwrite_a=True, check_finite=False), targets, check_finite=False)

    # With S the slopes, the gradients of f_c at all the rows are S diag(a_c) Z − diag(S a_c) X.
    totals, products = slopes @ loads, np.zeros((p, p))
    if targets.shape[1] * p < len(landmarks):
        for load, total in zip(loads.T, totals.T, strict=True):
            gradients = slopes @ (load[:, None] * landmarks) - total[:, None] * rows
            products += gradients.T @ gradients
        return products
    # For many targets it is cheaper to sum over them first.
    half: Floats = landmarks.T @ ((slopes.T @ slopes) * (loads @ loads.T)) @ landmarks / 2
    slopes *= totals @ loads.T
    half += rows.T @ (np.einsum("ij,ij->i", totals, totals)[:, None] / 2 * rows - slopes @ landmarks)
    return half + half.T
