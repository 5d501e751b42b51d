"""The noise-aware classifier as a value, and what it computes for new rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.classifier.blend import Blend, class_probabilities
from rgml_numba.classifier.experts.interface import Expert
from rgml_numba.classifier.judgement import DOUBTFUL
from rgml_numba.classifier.panel import evidence_of
from rgml_numba.classifier.scaling import Scaling, scaled
from rgml_numba.core.generic import Model, Supervised, transform
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, row_blocks
from rgml_numba.core.values import Floats, Ints, Rows, freeze
from rgml_numba.data.boundary import read_for
from rgml_numba.data.labels import label_array
from rgml_numba.metric.linear import Metric, SetAside
from rgml_numba.solvers.solution import Solution


@storable("rgml.NoiseAware")
@dataclass(frozen=True)
class NoiseAware(Supervised["Classifier"]):
    """A classifier that tunes itself and estimates how far to trust each label.

    The rows are dealt into `folds`, and each row's label is judged by experts trained on the other folds.
    """

    folds: int = 5

    def __post_init__(self) -> None:
        object.__setattr__(self, "folds", as_count(self.folds, "folds", at_least=2))


@storable("rgml.Classifier")
@dataclass(frozen=True, eq=False)
class Classifier(Model):
    """What `fit(NoiseAware(), X, y)` returns, for `predict`, `predict_proba` and `transform`.

    `label_trust` is the probability that each training label is right, and `metric` is what `transform` uses.
    The wild rows of `set_aside` have no part in the columns' scales, but their labels are judged too.
    """

    method: NoiseAware
    classes: tuple[Any, ...]
    set_aside: SetAside
    label_trust: Floats
    suggested_codes: Ints
    metric: Metric
    scaling: Scaling
    panel: tuple[Expert, ...]
    blend: Blend

    @property
    def suggested_labels(self) -> NDArray[Any]:
        """Each training row's own label if its trust is above ½, and otherwise the likeliest other one."""
        return freeze(label_array(self.classes)[self.suggested_codes])

    @property
    def noise_rate(self) -> float:
        """The expected share of wrong training labels."""
        return 1 - float(np.nanmean(self.label_trust))

    @property
    def solution(self) -> Solution | None:
        """How the solver of `metric` ended."""
        return self.metric.solution

    @property
    def _width(self) -> int:
        return self.metric._width

    def _with_columns(self, **columns: Any) -> Self:
        return super()._with_columns(**columns, metric=self.metric._with_columns(**columns))

    def _over_all_rows(self, labelled: NDArray[np.bool_], unlabelled: Rows) -> Self:
        """With an entry for each row of a frame. One that has no label gets the trust NaN, and a prediction."""
        trust, codes = np.full(len(labelled), np.nan), np.empty(len(labelled), np.int64)
        trust[labelled], codes[labelled] = self.label_trust, self.suggested_codes
        with single_threaded_blas():
            codes[~labelled] = probabilities_of(self, unlabelled).argmax(axis=1)
        return replace(self, label_trust=freeze(trust), suggested_codes=freeze(codes))


def predict_proba(model: Classifier, X: Any) -> Floats:
    """The probability (n, K) of each row's true class, in the order of `model.classes`."""
    if not isinstance(model, Classifier):
        raise ValueError(
            f"predicting needs a model from rg.fit(rg.NoiseAware(), ...), not a {type(model).__name__}"
        )
    X = read_for(model, X)
    with single_threaded_blas():
        return probabilities_of(model, X)


def probabilities_of(model: Classifier, X: Rows) -> Floats:
    """`predict_proba` for checked rows."""
    probabilities = np.empty((len(X), len(model.classes)))
    for block in row_blocks(probabilities):
        evidence = evidence_of(model.panel, scaled(model.scaling, X[block]))
        probabilities[block] = class_probabilities(model.blend.weights, model.blend.offsets, evidence)
    return probabilities


def predict(model: Classifier, X: Any) -> NDArray[Any]:
    """The likeliest class of each row."""
    codes = predict_proba(model, X).argmax(axis=1)
    labels: NDArray[Any] = label_array(model.classes)[codes]
    return labels


def doubtful_rows(model: Classifier, threshold: float = DOUBTFUL) -> Ints:
    """The training rows whose trust is at most `threshold`, worst first."""
    order = np.argsort(model.label_trust, kind="stable")
    return order[model.label_trust[order] <= threshold]


@transform.register
def _transform(model: Classifier, X: Rows) -> Floats:
    return transform(model.metric, X)
