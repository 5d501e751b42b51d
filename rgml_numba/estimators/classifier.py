"""The noise-aware classifier as a scikit-learn estimator."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from rgml_numba.api import fit
from rgml_numba.classifier import NoiseAware, predict_proba
from rgml_numba.core.validation import as_weights
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.labels import as_label_array, label_array, read_labels, spelled_as
from rgml_numba.estimators.common import LearnedDistance, seed_from, validated


@dataclass(eq=False, repr=False)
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
    class_weight
        How much an error on each class costs: a dict from labels to weights, "balanced" for the inverse of each
        label's total weight, or None for all alike. The weights multiply the predicted probabilities, and
        leave the trust in the labels as it is.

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

    random_state: Any = None
    folds: int = 5
    columns: Any = None
    class_weight: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from rows `X` and labels `y`, of which some may be wrong."""
        rows, labels = validated(self, X, y)
        given, labelled = read_labels(labels, len(labels), True)
        known = given if labelled is None else label_array(given[labelled].tolist())
        check_classification_targets(known)
        classes, codes = np.unique(known, return_inverse=True)
        if isinstance(wanted := self.class_weight, dict):
            wanted = dict(zip(spelled_as(classes.tolist(), wanted), wanted.values(), strict=True))
        weights = compute_class_weight(wanted, classes=classes, y=known)
        as_weights(weights, len(classes), "class_weight")
        if wanted == "balanced" and sample_weight is not None:
            masses = as_weights(sample_weight, len(labels))[slice(None) if labelled is None else labelled]
            totals = np.bincount(codes, masses / masses.max())
            weights = np.divide(1, totals, out=np.zeros(len(classes)), where=totals > 0)
        method, seed = NoiseAware(self.folds), seed_from(self.random_state)
        model = fit(method, rows, labels, seed=seed, sample_weight=sample_weight, columns=self.columns)
        self.model_ = replace(model, class_weights=weights) if wanted else model
        self.metric_, self.classes_, self.noise_rate_ = model.metric, classes, model.noise_rate
        self.label_trust_, self.suggested_labels_ = model.label_trust, classes[model.suggested_codes]
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each row's true class, in the order of `classes_`."""
        self._require_fitted()
        return predict_proba(self.model_, validated(self, X, reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row."""
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[codes])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows whose label is predicted. As in `fit`, outer spaces do not set labels apart."""
        predicted = self.predict(X)
        if (labels := as_label_array(y, len(predicted))).dtype.kind in "OUT":
            labels = label_array(spelled_as(self.classes_.tolist(), labels.tolist()))
        return float(accuracy_score(labels, predicted, sample_weight=sample_weight))
