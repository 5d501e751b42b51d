"""Information-Theoretic Metric Learning."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rgml_numba.core.generic import Supervised
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_floats, as_real
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision import Pairs
from rgml_numba.methods.shared.coordinates import whitening
from rgml_numba.methods.shared.pairing import pair_differences
from rgml_numba.methods.shared.quadratic_forms import QuadraticForms
from rgml_numba.methods.shared.training import Training, as_metric, check_options, learner
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, minimise
from rgml_numba.solvers.solution import Solution

_PERCENTILES = (5, 95)


@storable("rgml.ITML")
@dataclass(frozen=True)
class ITML(Supervised[Metric]):
    """Information-Theoretic Metric Learning (Davis, Kulis, Jain, Sra and Dhillon, 2007). It minimises

        Tr(M M₀⁻¹) − log|M M₀⁻¹| − p + γ Σ (r − log r − 1)

    over the pairs that break their bound, with r the ratio of a pair's squared distance to that bound.
    M₀ is I, or the inverse covariance of all rows. `bounds` are the most that similar pairs' squared distances
    should be, and the least for dissimilar pairs. None takes the 5th and 95th percentiles of the pairs'
    distances under M₀, times the geometric mean of the columns' spreads under M₀.
    """

    prior: Literal["identity", "scm"] = "identity"
    gamma: float = 1.0
    bounds: tuple[float, float] | None = None
    n_pairs: int | None = None
    tol: float = 1e-9
    max_iter: int = 5000

    def __post_init__(self) -> None:
        if not isinstance(self.prior, str) or self.prior not in ("identity", "scm"):
            raise ValueError(f'prior must be "identity" or "scm", not {self.prior!r}')
        as_real(self.gamma, "gamma", above=0)
        if self.bounds is not None:
            bounds = as_floats(self.bounds, "bounds")
            if bounds.shape != (2,) or bounds.min() <= 0:
                raise ValueError(f"bounds must be two positive squared distances, not {self.bounds!r}")
            object.__setattr__(self, "bounds", tuple(bounds.tolist()))
        check_options(self, "n_pairs")


@learner(ITML, Pairs)
def _fit_itml(method: ITML, training: Training) -> Metric:
    unit, prior = _prior(training, method.prior)
    similar, weights, dissimilar = pair_differences(training, method.n_pairs)
    differences = np.vstack([similar, dissimilar]) @ prior.T
    gammas = method.gamma * np.concatenate([weights, np.ones(len(dissimilar))])
    if method.bounds is None:
        within, beyond = np.sqrt(np.percentile(np.linalg.norm(differences, axis=1), _PERCENTILES))
    else:
        within, beyond = np.sqrt(method.bounds) / unit
    differences[: len(similar)] /= within
    differences[len(similar) :] /= beyond
    if len(training.rows) >= len(prior):
        factor, solution = _solve(method, differences, len(similar), gammas)
    else:
        # Outside the span of the rows, the minimiser is the prior.
        span = np.linalg.qr(prior @ training.rows.T).Q
        inside, solution = _solve(method, differences @ span, len(similar), gammas)
        factor = np.eye(len(prior)) + span @ (inside - np.eye(len(inside))) @ span.T
    return as_metric(training, unit * factor @ prior, solution)


def _solve(method: ITML, differences: Floats, n_similar: int, gammas: Floats) -> tuple[Floats, Solution]:
    """The minimiser's factor, in coordinates where M₀ = I and each bound is 1."""
    size = differences.shape[1]
    # In this basis the cost's linear terms, were every bound broken, would add up to Tr M.
    root = np.linalg.qr(np.vstack([np.sqrt(gammas)[:, None] * differences, np.eye(size)]), mode="r")
    basis = np.linalg.inv(root).T
    objective = divergence_objective(differences @ basis.T, n_similar, basis, gammas)
    start = math.sqrt(1 + gammas.sum() / size) * np.eye(size)
    factor, solution = minimise([(objective, method.tol)], start, method.max_iter)
    return factor @ basis, solution


def _prior(training: Training, name: str) -> tuple[float, Floats]:
    """The prior's map of standardised rows, as a typical column's spread times a map of moderate size."""
    if name == "scm":
        return 1.0, whitening(training)
    unit = math.exp(np.log(training.spread).mean())
    return unit, np.diag(training.spread / unit)


def divergence_objective(differences: Floats, n_similar: int, basis: Floats, gammas: Floats) -> Objective:
    """ITML's cost for the prior M₀⁻¹ = basis·basisᵀ, bounds of 1 and a γ per pair, similar pairs first."""
    forms, inverse_prior = QuadraticForms(differences), basis @ basis.T
    constant = -2 * np.linalg.slogdet(basis).logabsdet - len(basis)

    def objective(factor: Floats) -> tuple[float, Floats]:
        ratios = forms(factor)
        np.maximum(ratios[:n_similar], 1.0, out=ratios[:n_similar])
        np.minimum(ratios[n_similar:], 1.0, out=ratios[n_similar:])
        sign, log_determinant = np.linalg.slogdet(factor)
        if sign == 0 or not ratios.min() > 0:
            return math.inf, inverse_prior
        inverse = np.linalg.inv(factor)
        divergence = np.vdot(factor @ inverse_prior, factor) - 2 * log_determinant + constant
        slack = gammas @ (ratios - 1 - np.log(ratios))
        gradient = inverse_prior - inverse @ inverse.T + forms.gradient(gammas - gammas / ratios)
        return divergence + slack, gradient

    return objective
