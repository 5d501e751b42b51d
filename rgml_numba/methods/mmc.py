"""Mahalanobis Metric for Clustering."""

import math
from dataclasses import dataclass

import numpy as np

from rgml_numba.core.generic import Supervised
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision import Pairs
from rgml_numba.methods.shared.coordinates import leading_first, whitening
from rgml_numba.methods.shared.pairing import FALLBACK_RIDGE, is_singular, pair_differences, scatter
from rgml_numba.methods.shared.quadratic_forms import QuadraticForms
from rgml_numba.methods.shared.training import Training, as_metric, check_options, learner
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, minimise


@storable("rgml.MMC")
@dataclass(frozen=True)
class MMC(Supervised[Metric]):
    """Mahalanobis Metric for Clustering (Xing, Ng, Jordan and Russell, 2002).

    It minimises the mean squared distance of similar pairs, with the mean distance of dissimilar pairs held
    at 1. The minimiser usually has low rank. Where the similar pairs' scatter S is singular there would be no
    useful one, so a tenth of each column's variance is added to S.
    """

    n_pairs: int | None = None
    tol: float = 1e-10
    max_iter: int = 5000

    def __post_init__(self) -> None:
        check_options(self, "n_pairs")


@learner(MMC, Pairs)
def _fit_mmc(method: MMC, training: Training) -> Metric:
    similar, weights, dissimilar = pair_differences(training, method.n_pairs)
    span = whitening(training)
    S = scatter(similar @ span.T, weights / len(similar))
    if is_singular(S):
        S += FALLBACK_RIDGE * span @ span.T
    basis = np.linalg.solve(np.linalg.cholesky(S), span)
    forms = QuadraticForms(dissimilar @ basis.T)
    factor = np.eye(len(basis)) / math.sqrt(len(basis))
    factor, solution = minimise([(separation_objective(forms), method.tol)], factor, method.max_iter)
    return as_metric(training, leading_first(factor / np.sqrt(forms(factor)).mean(), basis), solution)


def separation_objective(dissimilar: QuadraticForms) -> Objective:
    """Tr M − 2·mean distance of the dissimilar pairs, for coordinates in which S = I.

    Its minimiser is a multiple of MMC's, and its minimum is −1 over MMC's.
    """

    def objective(factor: Floats) -> tuple[float, Floats]:
        distances = np.sqrt(dissimilar(factor))
        slopes = -1 / (len(distances) * np.maximum(distances, 1e-100))
        cost = np.vdot(factor, factor) - 2 * distances.mean()
        return float(cost), np.eye(factor.shape[1]) + dissimilar.gradient(slopes)

    return objective
