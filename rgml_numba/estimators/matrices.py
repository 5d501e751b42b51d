"""scikit-learn steps on covariance matrices: their tangent vectors, and the nearest mean of a class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from rgml_numba import spd
from rgml_numba.core.validation import as_weights
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.labels import is_missing
from rgml_numba.estimators.epochs import EpochCovariances, OnTrials
from rgml_numba.methods.shared.training import check_choice

_AFFINE_INVARIANT = spd.AffineInvariant()
_TOL = 1e-6
"""Far below the error of any estimated mean, and a step sooner than `spd.mean`'s default."""


class _OnMatrices(ClassNamePrefixFeaturesOutMixin, TransformerMixin, OnTrials):  # type: ignore[misc]
    """X holds covariance matrices, or the trials themselves, which then go through `EpochCovariances()`."""

    geometry: Any
    covariances_: EpochCovariances | None

    def _fit_matrices(self, X: ArrayLike) -> tuple[NDArray[Any], EpochCovariances | None]:
        """The matrices, and the step that made them. Nothing is kept yet, in case the fit fails."""
        trials = self._trials(X, reset=True)
        step = None if trials.shape[1] == trials.shape[2] else EpochCovariances()
        return trials if step is None else step.fit_transform(trials), step

    def _matrices(self, X: ArrayLike) -> NDArray[Any]:
        trials = self._trials(X, reset=False)
        if (self.covariances_ is None) != (trials.shape[1] == trials.shape[2]):
            wanted = "covariance matrices" if self.covariances_ is None else "trials, and not their matrices"
            raise ValueError(f"X has shape {trials.shape}, but the fit was given {wanted}")
        return trials if self.covariances_ is None else self.covariances_.transform(trials)


@dataclass(eq=False, repr=False)
class TangentSpace(_OnMatrices):
    """Each covariance matrix as its tangent vector at the training matrices' mean, for any model of rows.

    X has shape (trials, channels, channels). Given (trials, channels, times), it first applies
    `EpochCovariances()`. The vectors are those of `spd.tangent_vectors`, so they need no standardising.
    Only those of `spd.BuresWasserstein()` have units, which are the signal's.

    Parameters
    ----------
    geometry
        A geometry of `spd`, such as `spd.LogEuclidean()`.

    Attributes
    ----------
    base_
        The mean of the training matrices.

    Examples
    --------
    >>> from rgml_numba.estimators import TangentSpace
    >>> TangentSpace().fit_transform([np.eye(2), np.diag([np.e**2, 1.0])]).round(6).tolist()
    [[-1.0, 0.0, 0.0], [1.0, 0.0, 0.0]]
    """

    geometry: Any = _AFFINE_INVARIANT

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the mean of the matrices."""
        self._fit(X, sample_weight)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Floats:
        """Fit, and return the tangent vectors."""
        return self._vectors(self._fit(X, sample_weight))

    def transform(self, X: ArrayLike) -> Floats:
        """One row for each matrix, of p(p + 1)/2 numbers, or p² if the fit was given complex matrices."""
        return self._vectors(self._matrices(X))

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The matrices that have these tangent vectors."""
        check_is_fitted(self)
        return spd.from_tangent_vectors(X, self.base_, geometry=self.geometry)

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> NDArray[Any]:
        matrices, step = self._fit_matrices(X)
        weights = None if sample_weight is None else as_weights(sample_weight, len(matrices))
        self.base_ = spd.mean(matrices, weights, geometry=self.geometry, tol=_TOL)
        p = self.n_channels_ = len(self.base_)
        self._n_features_out = p * p if np.iscomplexobj(self.base_) else p * (p + 1) // 2
        self.covariances_ = step
        return matrices

    def _vectors(self, matrices: NDArray[Any]) -> Floats:
        if np.iscomplexobj(matrices) and not np.iscomplexobj(self.base_):
            raise ValueError("X is complex, but the fit was given real matrices")
        return spd.tangent_vectors(matrices, self.base_, geometry=self.geometry)


@dataclass(eq=False, repr=False)
class NearestMean(ClassifierMixin, _OnMatrices):  # type: ignore[misc]
    """Gives each covariance matrix the class whose mean is nearest: the minimum distance to the mean (MDM).

    X has shape (trials, channels, channels). Given (trials, channels, times), it first applies
    `EpochCovariances()`.

    Parameters
    ----------
    geometry
        A geometry of `spd`, such as `spd.LogEuclidean()`.
    center
        "mean", or "median", which spoilt or wrongly labelled trials cannot drag far.

    Attributes
    ----------
    centers_
        The matrix of each of `classes_`.

    Examples
    --------
    >>> from rgml_numba.estimators import NearestMean
    >>> model = NearestMean().fit([[[1.0]], [[4.0]], [[50.0]]], ["rest", "rest", "move"])
    >>> model.centers_.round(6).tolist(), model.predict([[[8.0]], [[12.0]]]).tolist()
    ([[[50.0]], [[2.0]]], ['rest', 'move'])
    """

    geometry: Any = _AFFINE_INVARIANT
    center: str = "mean"

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find each class's mean or median. A class whose trials all have no weight is left out."""
        find = spd.mean if check_choice(self.center, "center", "mean", "median") == "mean" else spd.median
        (matrices, step), labels, weights = self._fit_matrices(X), column_or_1d(y), None
        if len(labels) != len(matrices):
            raise ValueError(f"X has {len(matrices):,} trials, but y has {len(labels):,} labels")
        if labels.dtype.kind not in "iub":  # scikit-learn's check takes as long as a small fit
            if missing := [i for i, label in enumerate(labels.tolist()) if label is None or is_missing(label)]:
                raise ValueError(f"y has no label for trial {missing[0]}")
            check_classification_targets(labels)
        if sample_weight is not None:
            weights = as_weights(sample_weight, len(labels))
            if not (kept := np.isin(labels, labels[weights > 0])).all():
                matrices, labels, weights = matrices[kept], labels[kept], weights[kept]
        classes, codes = np.unique(labels, return_inverse=True)
        self.centers_ = find(matrices, weights, groups=codes, geometry=self.geometry, tol=_TOL)
        self.classes_, self.covariances_ = classes, step
        self._n_features_out, self.n_channels_ = self.centers_.shape[:2]
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The distance from each matrix to each of `centers_`."""
        return self._distances(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of the nearest centre."""
        codes = self._distances(X).argmin(axis=1)
        return np.asarray(self.classes_[codes])

    def decision_function(self, X: ArrayLike) -> Floats:
        """Minus the squared distances, or for two classes the second's score less the first's."""
        scores: Floats = -np.square(self._distances(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The softmax of minus the squared distances. It is not calibrated, and may round to 0 or 1."""
        return np.asarray(softmax(-np.square(self._distances(X)), axis=1))

    def _distances(self, X: ArrayLike) -> Floats:
        """An array, whatever `set_output` does to `transform`."""
        return spd.pairwise(self._matrices(X), self.centers_, geometry=self.geometry)
