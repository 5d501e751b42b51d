"""The metrics that need no iteration: Euclidean, the sample covariance, and the geometric mean (GMML)."""

import math
from dataclasses import dataclass
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.base.limits import require_memory
from rgml_numba.base.validation import as_count, as_real, as_rows, as_weights, column_names, require_finite
from rgml_numba.base.values import Floats, Seed, freeze
from rgml_numba.geometry.linalg import eigh
from rgml_numba.methods.bases import whitening
from rgml_numba.methods.generic import fit
from rgml_numba.methods.metric import Metric
from rgml_numba.methods.pairing import FALLBACK_RIDGE, is_singular, pair_differences, scatter
from rgml_numba.methods.supervision import Pairs, Triplets
from rgml_numba.methods.training import Training, as_metric, labelled_by_class, learner, read_labels, refuse

_ANY_SUPERVISION = (NoneType, Pairs, Triplets)


@dataclass(frozen=True)
class Euclidean:
    """The plain distance between rows: M = I."""


@dataclass(frozen=True)
class SCM:
    """Whitening by the sample covariance Σ of all rows, whatever their labels: M = Σ⁻¹, on the rows' span."""


@dataclass(frozen=True)
class GMML:
    """Geometric Mean Metric Learning (Zadeh, Hosseini and Sra, 2016): M = (S + λV)⁻¹ #ₜ (D + λV).

    S and D are the mean outer products of differences over similar and dissimilar pairs, and V holds the
    columns' variances. λ is `regularization`; None is 0, or 0.1 if S or D is singular. From labels, S and D
    are taken over all pairs unless `n_pairs` asks for a sample of that many of each kind.
    """

    t: float = 0.0
    regularization: float | None = None
    n_pairs: int | None = None

    def __post_init__(self) -> None:
        as_real(self.t, "t", at_least=0, at_most=1)
        if self.regularization is not None:
            as_real(self.regularization, "regularization", at_least=0)
        if self.n_pairs is not None:
            as_count(self.n_pairs, "n_pairs")


@fit.register(Euclidean)
def _fit_euclidean(
    method: Euclidean,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Metric:
    refuse(method, start=start)
    rows = as_rows(X)
    require_finite(rows, "X")
    n, p = rows.shape
    require_memory(8.0 * p * p, f"A metric of {p:,} features", "use fewer features")
    if sample_weight is not None:
        as_weights(sample_weight, n)
    _, classes = read_labels(method, y, n, _ANY_SUPERVISION)
    return Metric(
        freeze(np.eye(p)), freeze(np.zeros(p)), method=method, classes=classes, feature_names=column_names(X)
    )


@learner(SCM, *_ANY_SUPERVISION)
def _fit_scm(method: SCM, training: Training) -> Metric:
    return as_metric(training, whitening(training))


@learner(GMML, Pairs)
def _fit_gmml(method: GMML, training: Training) -> Metric:
    if isinstance(training.y, Pairs) or method.n_pairs is not None:
        similar, weights, dissimilar = pair_differences(training, method.n_pairs)
        S, D = scatter(similar, weights / len(similar)), scatter(dissimilar, 1 / len(dissimilar))
    else:
        S, D = _scatters_of_all_pairs(training)
    return as_metric(training, _geodesic_root(*_regularized(method, S, D), training.spread, method.t))


def _scatters_of_all_pairs(training: Training) -> tuple[Floats, Floats]:
    """S, with each class counting by its weight, and D, both from the classes' moments."""
    order, weights = labelled_by_class(training)
    rows = training.rows[order]
    _, starts, sizes = np.unique(training.codes[order], return_index=True, return_counts=True)
    totals, whole = np.add.reduceat(weights, starts), weights.sum()
    shares = weights / np.repeat(totals, sizes)
    # Measured from a class's first row, identical rows stay exactly identical.
    centred = rows - np.repeat(rows[starts], sizes, axis=0)
    shifts = np.add.reduceat(shares[:, None] * centred, starts)
    centred -= np.repeat(shifts, sizes, axis=0)
    means = rows[starts] + shifts - weights @ rows / whole
    distinct = 1 - np.add.reduceat(shares**2, starts)
    if not (centred.any() and distinct.max() > 0):
        raise ValueError("GMML has no usable similar pair: each one joins identical rows")
    S = scatter(centred, weights / np.repeat(np.where(distinct > 0, distinct, np.inf), sizes))
    D = scatter(centred, weights * np.repeat(whole - totals, sizes)) + scatter(means, whole * totals)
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


def needs_labels(method: object) -> bool:
    """Whether `fit` must be given labels, pairs or triplets for this method."""
    return not isinstance(method, Euclidean | SCM)
