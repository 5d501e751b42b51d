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

    This is `rg.NoiseAware` for scikit-learn. `transform` gives the rows in the metric that it learned.

    Parameters
    ----------
    random_state
        An integer, a `RandomState` or None, for the folds and the experts' samples.
    folds
        Into how many folds the rows are dealt. Each label is judged by experts trained on the other folds.
    columns
        An `rg.Columns` that says how to read a frame's columns, or None to go by their types.

    Attributes
    ----------
    label_trust_
        The probability that each training label is right.
    suggested_labels_
        Each training row's label if its trust is above ½, and otherwise the likeliest other.
    noise_rate_
        The expected share of wrong training labels.
    metric_
        The `Metric` that `transform` uses.
    model_
        The fitted `Classifier`, for `rg.save` and `rg.audit`.

    Examples
    --------
    >>> from rgml_numba.estimators import RGMLClassifier
    >>> classifier = RGMLClassifier(random_state=0).fit(X, rg.evaluation.mislabel(y, 0.2))
    >>> classifier.score(X, y) > 0.95, round(classifier.noise_rate_, 1)
    (True, 0.2)
    """

    def __init__(self, random_state: Any = None, folds: int = 5, columns: Any = None) -> None:
        self.random_state = random_state
        self.folds = folds
        self.columns = columns

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from rows `X` and labels `y`, of which some may be wrong."""
        rows, labels = validated(self, X, y)
        labels_given, labelled = read_labels(labels, len(labels), True)
        check_classification_targets(
            known := labels_given if labelled is None else label_array(labels_given[labelled].tolist())
        )
        model = fit(
            NoiseAware(self.folds),
            rows,
            labels,
            seed=seed_from(self.random_state),
            sample_weight=sample_weight,
            columns=self.columns,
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
