"""Mahalanobis Metric for Clustering."""

import math
from dataclasses import dataclass

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.weak import Pairs
from rgml_numba.methods.shared.coordinates import leading_first, whitening, whitening_of
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.pairing import FALLBACK_RIDGE, is_singular, pair_differences, scatter
from rgml_numba.methods.shared.quadratic_forms import DiagonalForms, QuadraticForms
from rgml_numba.methods.shared.training import Training, as_metric, learner
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, minimise


@storable("rgml.MMC")
@dataclass(frozen=True)
class MMC(Learner[Metric]):
    """Mahalanobis Metric for Clustering (Xing, Ng, Jordan and Russell, 2002).

    It minimises the mean squared distance of similar pairs, with the mean distance of dissimilar pairs held
    at 1. The minimiser usually has low rank. Where the similar pairs' scatter S is singular there would be no
    useful one, so a tenth of each column's variance is added to S. It takes labels or `Pairs`.

    `solution.cost` is −1 over the minimum.

    Parameters
    ----------
    n_pairs
        How many pairs of each kind to draw from labels. None is 75K(K − 1) for K classes, held between 1,000
        and 20,000, and at least 20 for each class and for each dimension of the data.
    tol
        It has converged when ten iterations lower the cost by less than this share.
    max_iter
        The most iterations.
    diagonal
        Whether to learn only a weight for each column.

    Examples
    --------
    >>> weights = rg.fit(rg.MMC(diagonal=True), X, y).components.diagonal()
    >>> int(np.argmax(weights * X.std(axis=0)))  # flavanoids
    6
    """

    n_pairs: int | None = None
    tol: float = 1e-10
    max_iter: int = 5000
    diagonal: bool = False


@learner(MMC, Pairs)
def _fit_mmc(method: MMC, training: Training) -> Metric:
    similar, weights, dissimilar = pair_differences(training, method.n_pairs)
    forms: QuadraticForms | DiagonalForms
    identity: Floats
    if method.diagonal:
        variances = weights @ similar**2 / len(similar)
        basis = 1 / np.sqrt(variances + FALLBACK_RIDGE * is_singular(np.diag(variances)))
        forms, identity = DiagonalForms(dissimilar * basis), np.ones(len(basis))
    else:
        span = whitening(training)
        basis = whitening_of(scatter(similar @ span.T, weights / len(similar)), span)
        forms, identity = QuadraticForms(dissimilar @ basis.T), np.eye(len(basis))
    stages, start = [(separation_objective(forms), method.tol)], identity / math.sqrt(len(basis))
    factor, solution = minimise(stages, start, method.max_iter, progress=training.progress)
    factor = factor / np.sqrt(forms(factor)).mean()
    if not method.diagonal:
        return as_metric(training, leading_first(factor, basis), solution)
    mapping = np.zeros((len(training.offset), len(basis)))
    mapping[training.columns] = np.diag(np.abs(factor) * basis)
    return as_metric(training, mapping, solution)


def separation_objective(dissimilar: QuadraticForms | DiagonalForms) -> Objective:
    """Tr M − 2·mean distance of the dissimilar pairs, for coordinates in which S = I.

    Its minimiser is a multiple of MMC's, and its minimum is −1 over MMC's.
    """

    def objective(factor: Floats) -> tuple[float, Floats]:
        distances = np.sqrt(dissimilar(factor))
        slopes = -1 / (len(distances) * np.maximum(distances, 1e-100))
        cost = np.vdot(factor, factor) - 2 * distances.mean()
        return float(cost), (1 if factor.ndim == 1 else np.eye(factor.shape[1])) + dissimilar.gradient(slopes)

    return objective
