"""Geometric Mean Metric Learning."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.weak import Pairs
from rgml_numba.linalg.functions import eigh
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.pairing import (
    FALLBACK_RIDGE,
    class_moments,
    is_singular,
    pair_differences,
    scatter,
)
from rgml_numba.methods.shared.training import Training, as_metric, labelled_by_class, learner
from rgml_numba.metric.linear import Metric


@storable("rgml.GMML")
@dataclass(frozen=True)
class GMML(Learner[Metric]):
    """Geometric Mean Metric Learning (Zadeh, Hosseini and Sra, 2016), a closed form:

        M = (S + λV)⁻¹ #ₜ (D + λV)

    S and D are the mean outer products of the differences of similar and of dissimilar pairs, V holds the
    columns' variances, and #ₜ follows the geodesic between two matrices. It takes labels or `Pairs`.

    Parameters
    ----------
    t
        The place on the geodesic, from 0 to 1. At 0 it whitens the classes, as LDA does. Above 0 the columns'
        units matter, so standardise them.
    regularization
        λ. None is 0, or 0.1 if S or D is singular.
    n_pairs
        How many pairs of each kind to draw from labels. None uses them all, through the classes' moments.

    Examples
    --------
    >>> rg.fit(rg.GMML(), X, y).components.shape
    (13, 13)
    """

    t: float = 0.0
    regularization: float | None = None
    n_pairs: int | None = None
    needs_damping: ClassVar[bool | None] = True


@learner(GMML, Pairs)
def _fit_gmml(method: GMML, training: Training) -> Metric:
    if training.y or method.n_pairs is not None:
        similar, weights, dissimilar = pair_differences(training, method.n_pairs)
        S, D = scatter(similar, weights / len(similar)), scatter(dissimilar, 1 / len(dissimilar))
    else:
        S, D = _scatters_of_all_pairs(training)
    return as_metric(training, _geodesic_root(*_regularized(method, S, D), training.spread, method.t))


def _scatters_of_all_pairs(training: Training) -> tuple[Floats, Floats]:
    """S, with each class counting by its weight, and D, both from the classes' moments."""
    order, weights = labelled_by_class(training)
    rows = training.rows.take(order, axis=0)
    codes, totals, means, centred = class_moments(rows, training.codes[order], weights)
    distinct, whole = 1 - np.bincount(codes, (weights / totals[codes]) ** 2), totals.sum()
    if not (centred.any() and distinct.max() > 0):
        raise ValueError("GMML has no usable similar pair: each one joins identical rows")
    S = scatter(centred, weights / np.where(distinct > 0, distinct, np.inf)[codes])
    D = scatter(centred, weights * (whole - totals)[codes]) + scatter(means, whole * totals)
    return 2 * S / totals[distinct > 0].sum(), 2 * D / (totals @ (whole - totals))


def _regularized(method: GMML, S: Floats, D: Floats) -> tuple[Floats, Floats]:
    for ridge in (0.0, FALLBACK_RIDGE) if method.regularization is None else (method.regularization,):
        similar, dissimilar = S + ridge * np.eye(len(S)), D + ridge * np.eye(len(S))
        if not (is_singular(similar) or (method.t > 0 and is_singular(dissimilar))):
            return similar, dissimilar
    raise ValueError(
        "the pairs' differences are singular (too few pairs, or dependent columns): "
        f"regularization={ridge:g} is too small"
    )


def _geodesic_root(S: Floats, D: Floats, spread: Floats, t: float) -> Floats:
    """L with LᵀL = S⁻¹ #ₜ D = R⁻¹ (R D Rᵀ)ᵗ R⁻ᵀ, where S = RᵀR (eq. 6).

    All three are in standardised coordinates, but for t > 0 the mean depends on the features' own units.
    """
    if t == 0:
        return np.linalg.inv(np.linalg.cholesky(S))
    # With the widest columns first R D Rᵀ is graded, so Jacobi keeps its small eigenvalues accurate.
    order, unit = np.argsort(-spread), math.sqrt(spread.max()) * math.sqrt(spread.min())
    R = np.linalg.cholesky(S[np.ix_(order, order)], upper=True)
    half = R * (spread[order] / unit) ** 2 @ np.linalg.cholesky(D[np.ix_(order, order)])
    values, vectors = eigh(half @ half.T)
    root: Floats = (unit**t * values ** (t / 2) * np.linalg.solve(R, vectors) * unit**t).T
    return np.ascontiguousarray(root[::-1, np.argsort(order)])
