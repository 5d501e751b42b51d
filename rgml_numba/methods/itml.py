"""Information-Theoretic Metric Learning."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_floats, as_real
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.weak import Pairs
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.pairing import pair_differences
from rgml_numba.methods.shared.priors import Prior, balanced_basis, near_prior, prior_map, split_by_span
from rgml_numba.methods.shared.quadratic_forms import QuadraticForms
from rgml_numba.methods.shared.training import Training, as_metric, learner
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, minimise
from rgml_numba.solvers.solution import Status

_PERCENTILES = (5, 95)
_RISING_PRICES, _HARD = (1.0, 1e2, 1e4, 1e6), 1e-3
"""The values of γ that lead to hard bounds, and the share by which those may still be broken."""


@storable("rgml.ITML")
@dataclass(frozen=True)
class ITML(Learner[Metric]):
    """Information-Theoretic Metric Learning (Davis, Kulis, Jain, Sra and Dhillon, 2007). It minimises

        Tr(M M₀⁻¹) − log|M M₀⁻¹| − p + γ Σ (r − log r − 1)

    over the pairs that break their bound, with r the ratio of a pair's squared distance to that bound. It takes
    labels or `Pairs`.

    Parameters
    ----------
    prior
        M₀: "identity", "scm" for the inverse covariance of all rows, a positive definite matrix, or a `Metric`.
    gamma
        γ, the price of breaking a bound. `math.inf` makes the bounds hard, to one part in a thousand. If no
        metric can meet them all, the result breaks them least and its status is "stalled".
    bounds
        The most that similar pairs' squared distances should be, and the least for dissimilar pairs. None takes
        the 5th and 95th percentiles of the pairs' distances under M₀, times the geometric mean of the columns'
        spreads under M₀.
    n_pairs
        How many pairs of each kind to draw from labels. None chooses as `MMC` does.
    tol
        It has converged when ten iterations lower the cost by less than this share.
    max_iter
        The most iterations.

    Examples
    --------
    >>> rg.fit(rg.ITML(prior="scm"), X, y).solution.converged
    True
    """

    prior: Prior = "identity"
    gamma: float = 1.0
    bounds: tuple[float, float] | None = None
    n_pairs: int | None = None
    tol: float = 1e-9
    max_iter: int = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.gamma, float) and self.gamma == math.inf):
            as_real(self.gamma, "gamma", above=0)
        if self.bounds is not None:
            bounds = as_floats(self.bounds, "bounds")
            if bounds.shape != (2,) or bounds.min() <= 0:
                raise ValueError(f"bounds must be two positive squared distances, not {self.bounds!r}")
            object.__setattr__(self, "bounds", tuple(bounds.tolist()))


@learner(ITML, Pairs)
def _fit_itml(method: ITML, training: Training) -> Metric:
    unit, prior = prior_map(training, method.prior, training.spread)
    similar, weights, dissimilar = pair_differences(training, method.n_pairs, needs_both=False)
    inside, outside = split_by_span(training, prior)
    differences = np.vstack([similar, dissimilar]) @ inside.T
    weights = np.concatenate([weights, np.ones(len(dissimilar))])
    if method.bounds is None:
        within, beyond = np.sqrt(np.percentile(np.linalg.norm(differences, axis=1), _PERCENTILES))
    else:
        within, beyond = np.sqrt(method.bounds) / unit
    differences[: len(similar)] /= within
    differences[len(similar) :] /= beyond

    # From here on M₀ = I, and each bound is 1.
    prices = _RISING_PRICES if method.gamma == math.inf else (method.gamma,)
    basis = balanced_basis(differences, prices[0] * weights)
    mapped = differences @ basis.T
    stages = [
        (divergence_objective(mapped, len(similar), basis, price * weights), method.tol) for price in prices
    ]
    start = math.sqrt(1 + (prices[0] * weights).sum() / len(basis)) * np.eye(len(basis))
    factor, solution = minimise(stages, start, method.max_iter, progress=training.progress)
    if method.gamma == math.inf and solution.converged:
        ratios = _ratios(QuadraticForms(mapped), factor, len(similar))
        solution = solution if abs(ratios - 1).max() < _HARD else replace(solution, status=Status.STALLED)
    return as_metric(training, unit * np.vstack([factor @ basis @ inside, outside]), solution)


def _ratios(forms: QuadraticForms, factor: Floats, n_similar: int) -> Floats:
    """Each pair's r, which is 1 if it keeps its bound."""
    ratios = forms(factor)
    np.maximum(ratios[:n_similar], 1.0, out=ratios[:n_similar])
    np.minimum(ratios[n_similar:], 1.0, out=ratios[n_similar:])
    return ratios


def divergence_objective(differences: Floats, n_similar: int, basis: Floats, gammas: Floats) -> Objective:
    """ITML's cost for the prior M₀⁻¹ = basis·basisᵀ, bounds of 1 and a γ per pair, similar pairs first."""
    forms = QuadraticForms(differences)

    def slack(factor: Floats) -> tuple[float, Floats]:
        ratios = _ratios(forms, factor, n_similar)
        if not ratios.min() > 0:
            return math.inf, basis
        return float(gammas @ (ratios - 1 - np.log(ratios))), forms.gradient(gammas - gammas / ratios)

    return near_prior(slack, basis)
