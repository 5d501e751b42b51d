"""Sparse Distance Metric Learning."""

import math
from dataclasses import dataclass

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.weak import Pairs
from rgml_numba.methods.shared.graphical_lasso import NoMinimiser, graphical_lasso
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.pairing import pair_differences, scatter
from rgml_numba.methods.shared.priors import Prior, prior_map
from rgml_numba.methods.shared.training import Training, as_metric, learner, posed_units
from rgml_numba.metric.linear import Metric

_USUAL_BALANCE, _SHARE_OF_LIMIT = 0.5, 0.9
_CERTAIN_ZERO = 4.0
"""Entries of a correlation matrix differ by at most 2, so a larger penalty changes nothing."""


@storable("rgml.SDML")
@dataclass(frozen=True)
class SDML(Learner[Metric]):
    """Sparse Distance Metric Learning (Qi, Tang, Zha, Chua and Zhang, 2009). It minimises

        Tr((M₀⁻¹ + ηB) M) − log|M| + λ Σ_{i≠j} |M_ij|

    where B is the sum of vvᵀ over the differences v of similar pairs, less that over dissimilar pairs. Many
    entries of M come out as 0. It takes labels or `Pairs`. `solution.cost` is that of columns rescaled to give
    M₀⁻¹ + ηB a unit diagonal, which changes it by a constant.

    Parameters
    ----------
    sparsity
        λ. The larger it is, the more entries are 0.
    balance
        η, the weight of the pairs against the prior. Too large an η leaves the cost with no minimiser, which is
        a ValueError. None is 0.5 or, if less, 0.9 of the largest η that keeps M₀⁻¹ + ηB positive definite.
    prior
        M₀: "identity", "scm" for the inverse covariance of all rows, a positive definite matrix, or a `Metric`.
    standardize
        Whether "identity" and λ refer to standardised columns. None is true for labels only.
    n_pairs
        How many pairs of each kind to draw from labels. None chooses as `MMC` does.
    tol
        It has converged when the dual problem proves the cost to be within this much of the least.
    max_iter
        The most sweeps over the columns.

    Examples
    --------
    >>> M = rg.mahalanobis_matrix(rg.fit(rg.SDML(sparsity=0.1), X, y))
    >>> bool(np.mean(abs(M) < 1e-12) > 0.5)
    True
    """

    sparsity: float = 0.01
    balance: float | None = None
    prior: Prior = "identity"
    standardize: bool | None = None
    n_pairs: int | None = None
    tol: float = 1e-8
    max_iter: int = 1000


@learner(SDML, Pairs)
def _fit_sdml(method: SDML, training: Training) -> Metric:
    units = posed_units(training)
    unit, prior = prior_map(training, method.prior, units)
    prior = unit * prior
    similar, weights, dissimilar = pair_differences(training, method.n_pairs, needs_both=False)
    B = scatter(similar, weights * len(dissimilar) / len(similar) if training.classes else weights)
    B -= scatter(dissimilar, 1.0)
    root = np.linalg.inv(prior) if len(prior) == len(units) else np.linalg.pinv(prior)
    with np.errstate(over="ignore", invalid="ignore"):
        inverse_prior, relative = root @ root.T, prior @ B @ prior.T
    if not (np.isfinite(inverse_prior).all() and np.isfinite(relative).all()):
        raise ValueError("the values in X are too small or too large for the prior: pass standardize=True")
    balance = method.balance
    if balance is None:
        balance = min(_USUAL_BALANCE, _SHARE_OF_LIMIT * _largest_balance(relative))
    S = inverse_prior + balance * B
    try:
        if not S.diagonal().min() > 0:
            raise NoMinimiser
        scales = 1 / np.sqrt(S.diagonal())
        S = scales[:, None] * S * scales
        penalties = np.minimum(method.sparsity * np.outer(scales / units, scales / units), _CERTAIN_ZERO)
        np.fill_diagonal(penalties, 0.0)
        np.fill_diagonal(S, 1.0)
        M, solution = graphical_lasso((S + S.T) / 2, penalties, method.tol, method.max_iter, training.progress)
    except NoMinimiser:
        limit = _largest_balance(relative)
        advice = f"lower balance to under {limit:.3g}" if balance >= limit else "raise sparsity"
        raise NoMinimiser(f"SDML's cost has no minimiser, as M₀⁻¹ + ηB is not definite: {advice}") from None
    return as_metric(training, np.linalg.cholesky(M).T * scales, solution)


def _largest_balance(B: Floats) -> float:
    """The η up to which I + ηB is positive definite."""
    lowest = float(np.linalg.eigvalsh(B)[0])
    return -1 / lowest if lowest < 0 else math.inf
