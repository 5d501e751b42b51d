"""The noise-aware classifier as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from rgml_numba.api import fit
from rgml_numba.classifier import NoiseAware, predict_proba
from rgml_numba.core.values import Floats
from rgml_numba.data.labels import label_array, read_labels
from rgml_numba.estimators.common import LearnedDistance, seed_from, validated


class RGMLClassifier(ClassifierMixin, LearnedDistance):  # type: ignore[misc]
    """A classifier that tunes itself and estimates how far to trust each training label.

    Each row's label is judged by experts trained on the other `folds`.

    Attributes
    ----------
    label_trust_ : the probability that each training label is right.
    suggested_labels_ : each training row's label if its trust is above ½, and otherwise the likeliest other.
    noise_rate_ : the expected share of wrong training labels.
    metric_ : the `Metric` that `transform` uses.
    model_ : the fitted `Classifier`, for `rg.save`.
    """

    def __init__(self, random_state: Any = None, folds: int = 5, columns: Any = None) -> None:
        self.random_state = random_state
        self.folds = folds
        self.columns = columns

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows `X` and labels `y`, of which some may be wrong."""
        rows, labels = validated(self, X, y)
        labels_given, labelled = read_labels(labels, len(labels), True)
        check_classification_targets(
            known := labels_given if labelled is None else label_array(labels_given[labelled].tolist())
        )
        model = fit(
            NoiseAware(self.folds), rows, labels, seed=seed_from(self.random_state), columns=self.columns
        )
        self.metric_, self.model_, self.classes_ = model.metric, model, np.unique(known)
        self.label_trust_ = model.label_trust
        self.suggested_labels_ = self.classes_[model.suggested_codes]
        self.noise_rate_ = model.noise_rate
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each row's true class, in the order of `classes_`."""
        check_is_fitted(self)
        return predict_proba(self.model_, validated(self, X, reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row."""
        codes = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[codes]
        return labels
