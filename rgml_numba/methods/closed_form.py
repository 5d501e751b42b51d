"""The metrics that need no iteration: Euclidean, the sample covariance, and the geometric mean (GMML)."""

from dataclasses import dataclass
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.base.validation import as_real, as_rows, column_names, require_finite
from rgml_numba.base.values import Floats, Seed, freeze
from rgml_numba.methods.generic import fit
from rgml_numba.methods.metric import Metric
from rgml_numba.methods.pairing import pair_differences
from rgml_numba.methods.supervision import Pairs, Triplets
from rgml_numba.methods.training import (
    Training,
    as_metric,
    class_weights,
    prepare,
    principal_axes,
    read_labels,
    refuse,
)

_ANY_SUPERVISION = (NoneType, Pairs, Triplets)
_SINGULAR = 1e-12
_FALLBACK_REGULARIZATION = 0.1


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

    t: float = 0.5
    regularization: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "t", as_real(self.t, "t", at_least=0, at_most=1))
        if self.regularization is not None:
            as_real(self.regularization, "regularization", at_least=0)


@fit.register
def _fit_euclidean(
    method: Euclidean,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Metric:
    rows = as_rows(X)
    require_finite(rows, "X")
    n, p = rows.shape
    _, classes = read_labels(method, y, n, _ANY_SUPERVISION)
    return Metric(
        freeze(np.eye(p)), freeze(np.zeros(p)), method=method, classes=classes, feature_names=column_names(X)
    )


@fit.register
def _fit_scm(
    method: SCM,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Metric:
    refuse(method, start=start)
    training = prepare(method, X, y, sample_weight, _ANY_SUPERVISION)
    return as_metric(training, whitening(training))


def whitening(training: Training) -> Floats:
    """The symmetric inverse square root, on their span, of the covariance of the standardised rows."""
    lengths, axes = principal_axes(np.sqrt(training.weights)[:, None] * training.rows)
    root: Floats = (axes.T / lengths) @ axes
    return root


@fit.register
def _fit_gmml(
    method: GMML,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Metric:
    refuse(method, start=start)
    training = prepare(method, X, y, sample_weight, (Pairs,))
    if isinstance(y, Pairs):
        S, D = (part.T @ part / len(part) for part in pair_differences(training, y))
    else:
        S, D = _scatters_of_all_pairs(training)
    ridge = _regularization(method, S, D) * np.eye(len(S))
    return as_metric(training, _geodesic_root(S + ridge, D + ridge, training.spread, method.t))


def _scatters_of_all_pairs(training: Training) -> tuple[Floats, Floats]:
    """S, with each class counting by its weight, and D, both from the classes' moments."""
    totals = class_weights(training)
    present, whole = np.flatnonzero(totals), totals.sum()
    S, D = np.zeros((2, training.rows.shape[1], training.rows.shape[1]))
    means, paired = np.empty((len(present), len(S))), 0.0
    for mean, code in zip(means, present, strict=True):
        members = training.codes == code
        shares = training.weights[members] / totals[code]
        mean[:] = shares @ training.rows[members]
        centred = training.rows[members] - mean
        scatter = totals[code] * (centred.T * shares) @ centred
        D += (whole - totals[code]) * scatter
        if (distinct := 1 - shares @ shares) > 0:
            S += scatter / distinct
            paired += totals[code]
    means -= totals[present] @ means / whole
    D += whole * (means.T * totals[present]) @ means
    if np.trace(S) <= np.finfo(np.float64).eps ** 1.5:
        raise ValueError("GMML has no usable similar pair: each one joins identical rows")
    return 2 * S / paired, 2 * D / (totals @ (whole - totals))


def _regularization(method: GMML, S: Floats, D: Floats) -> float:
    ridge = method.regularization or 0.0
    spectra = np.linalg.eigvalsh([S, D] if method.t else [S]) + ridge
    if (spectra[:, 0] > _SINGULAR * spectra[:, -1]).all():
        return ridge
    if method.regularization is None:
        return _FALLBACK_REGULARIZATION
    raise ValueError(
        "the pairs' differences are singular (too few pairs, or dependent columns): "
        f"regularization={ridge:g} is too small"
    )


def _geodesic_root(S: Floats, D: Floats, spread: Floats, t: float) -> Floats:
    """L with LᵀL = S⁻¹ #ₜ D = R⁻¹ (R D Rᵀ)ᵗ R⁻ᵀ, where S = RᵀR (eq. 6).

    All three are in standardised coordinates, but for t > 0 the mean depends on the features' own units.
    """
    R = np.linalg.cholesky(S, upper=True)
    if t == 0:
        return np.linalg.inv(R).T
    scaled = R * (spread / spread.max()) ** 2
    axes, lengths, _ = np.linalg.svd(scaled @ np.linalg.cholesky(D))
    root: Floats = spread.max() ** (2 * t) * (lengths**t * np.linalg.solve(R, axes)).T
    return root
