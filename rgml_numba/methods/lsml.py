"""Least Squared-residual Metric Learning."""

import math
from dataclasses import dataclass

import numpy as np

from rgml_numba._compiler.kernels import OutVector, Vector, kernel
from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.weak import Quadruplets, Triplets
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.pairing import pair_differences, row_differences
from rgml_numba.methods.shared.priors import Prior, balanced_basis, near_prior, prior_map, split_by_span
from rgml_numba.methods.shared.quadratic_forms import QuadraticForms
from rgml_numba.methods.shared.training import Training, as_metric, learner, posed_units
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, minimise

_GAMMA_FOR_LABELS = 100.0
_PATIENCE = 3
"""The cost is smooth and the prior curves it, so slow iterations come only near the minimiser."""


@storable("rgml.LSML")
@dataclass(frozen=True)
class LSML(Learner[Metric]):
    """Least Squared-residual Metric Learning (Liu, Guo, Zhang, Jojic and Wang, 2012). It minimises

        Tr(M M₀⁻¹) − log|M M₀⁻¹| − p + γ · mean max(0, d(a, b) − d(c, d))²

    over comparisons which say that a is nearer to b than c is to d. Here d is the distance, not its square. It
    takes `Quadruplets`, whose weights weight the mean, or `Triplets`. From labels it compares similar pairs
    with dissimilar ones.

    Parameters
    ----------
    prior
        M₀: "identity", "scm" for the inverse covariance of all rows, a positive definite matrix, or a `Metric`.
    gamma
        γ, the weight of the comparisons against the prior. None is 1 for given comparisons and 100 for labels.
    standardize
        Whether "identity" refers to standardised columns. None is true for labels only.
    n_pairs
        How many comparisons to draw from labels. None chooses as `MMC` does.
    tol
        It has converged when three iterations lower the cost by less than this share.
    max_iter
        The most iterations.

    Examples
    --------
    >>> comparisons = rg.Quadruplets([(i, i + 1, i, i + 100) for i in range(58)])
    >>> rg.fit(rg.LSML(), X, comparisons).solution.converged
    True
    """

    prior: Prior = "identity"
    gamma: float | None = None
    standardize: bool | None = None
    n_pairs: int | None = None
    tol: float = 1e-6
    max_iter: int = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gamma is not None:
            as_real(self.gamma, "gamma", above=0)


@learner(LSML, Quadruplets, Triplets)
def _fit_lsml(method: LSML, training: Training) -> Metric:
    unit, prior = prior_map(training, method.prior, posed_units(training))
    differences, weights = _comparisons(method, training)
    gamma = method.gamma or (_GAMMA_FOR_LABELS if training.classes else 1.0)
    inside, outside = split_by_span(training, prior)
    differences, weights = differences @ (unit * inside.T), gamma * weights / weights.sum()
    basis = balanced_basis(differences[: len(weights)], weights)
    stages = [(near_prior(residual_objective(differences @ basis.T, weights), basis), method.tol)]
    start, progress = np.eye(len(basis)), training.progress
    factor, solution = minimise(stages, start, method.max_iter, patience=_PATIENCE, progress=progress)
    return as_metric(training, unit * np.vstack([factor @ basis @ inside, outside]), solution)


def _comparisons(method: LSML, training: Training) -> tuple[Floats, Floats]:
    """The m differences that should be shorter, above the m that should be longer, and m weights."""
    if not training.y:
        similar, weights, dissimilar = pair_differences(training, method.n_pairs)
        return np.vstack([similar, np.resize(dissimilar, similar.shape)]), weights
    ends, weights = training.y.comparisons()
    task = f"LSML on {len(ends):,} comparisons"
    require_memory(8.0 * 12 * len(ends) * (len(training.columns) + 4), task, "use fewer")
    return row_differences(training.rows, np.vstack([ends[:, :2], ends[:, 2:]])), weights


def residual_objective(differences: Floats, weights: Floats) -> Objective:
    """Σ weight·max(0, |Lu| − |Lv|)², with the u in the first half of `differences` and the v in the second."""
    forms = QuadraticForms(differences)

    def objective(factor: Floats) -> tuple[float, Floats]:
        slopes = forms(factor)
        return _squared_residuals(weights, slopes), forms.gradient(slopes)

    return objective


@kernel
def _squared_residuals(weights: Vector, lengths: OutVector) -> float:
    """The cost of these squared lengths, each of which is replaced by the cost's derivative in it."""
    count, cost = len(weights), 0.0
    for i in range(count):
        near, far = math.sqrt(lengths[i]), math.sqrt(lengths[count + i])
        pull = weights[i] * max(near - far, 0.0)
        cost += pull * (near - far)
        lengths[i] = pull / near if near > 0 else 0.0
        lengths[count + i] = -pull / far if far > 0 else 0.0
    return cost
