"""The noise-aware classifier as a value, and what it computes for new rows."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.classifier.blend import Blend, class_probabilities
from rgml_numba.classifier.ensemble import evidence_of
from rgml_numba.classifier.experts.interface import Expert, as_indices, blocks_of
from rgml_numba.classifier.scaling import Scaling, scaled
from rgml_numba.core.generic import Model, Supervised, transform
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen, as_weights
from rgml_numba.core.values import Floats, Ints, Rows, freeze
from rgml_numba.data.boundary import read_for
from rgml_numba.data.supervision.labels import label_array
from rgml_numba.metric.linear import Metric, SetAside
from rgml_numba.solvers.solution import Solution


@storable("rgml.NoiseAware")
@dataclass(frozen=True)
class NoiseAware(Supervised["Classifier"]):
    """A classifier that tunes itself and estimates how far to trust each label.

    Six experts (class centres, RGML's class matrices, near clusters' votes, a forest and two kernel
    regressions) each give every class a score. Past 2,500 rows boosted trees join them, and only the experts
    that help are kept. A matrix T says how labels go wrong:

        P(class k | x) ∝ exp(b_k + Σ_e w_e · score_ek(x)),    P(label j | x) = Σ_k P(class k | x) · T_kj.

    w, b and T are fitted to the labels as given, with scores from experts that have not seen the row. Bayes'
    rule gives each label's trust, and the final experts count each row by it. `fit` returns a `Classifier`, and
    takes `sample_weight`: a whole weight is the same as so many copies of the row. It stores no training row.

    Parameters
    ----------
    folds
        Into how many folds the rows are dealt. Each row is judged by experts trained on the other folds.

    Examples
    --------
    >>> labels = rg.evaluation.mislabel(y, 0.2)
    >>> model = rg.fit(rg.NoiseAware(), X, labels)
    >>> round(model.noise_rate, 1), bool(np.mean(rg.predict(model, X) == y) > 0.95)
    (0.2, True)
    """

    folds: int = 5

    def __post_init__(self) -> None:
        object.__setattr__(self, "folds", as_count(self.folds, "folds", at_least=2))


@storable("rgml.Classifier")
@dataclass(frozen=True, eq=False)
class Classifier(Model):
    """What `fit(NoiseAware(), X, y)` returns, for `predict`, `predict_proba`, `transform` and `audit`.

    Parameters
    ----------
    method
        The `NoiseAware` that it was fitted with.
    classes
        The labels, in the order of `predict_proba`'s columns.
    set_aside
        Constant columns, and rows with no label or no weight. Wild rows are here too: they have no part in the
        columns' scales, but their labels are judged.
    label_trust
        The probability that each training label is right, if overlap between classes is not taken for noise.
        It is NaN for a row of a frame that had no label.
    suggested_codes
        `suggested_labels`, as positions in `classes`.
    metric
        What `transform` uses: the choice of `Auto` on the trusted labels.
    scaling
        The coordinates in which the experts see the rows.
    panel
        The fitted experts.
    blend
        The experts' `weights`, the classes' `offsets`, and the `confusion` matrix P(label j | class i).
    class_weights
        A factor on each class's probability in `predict` and `predict_proba`, or None. An audit ignores it.

    Examples
    --------
    >>> labels = y.copy()
    >>> labels[0] = 2
    >>> model = rg.fit(rg.NoiseAware(), X, labels)
    >>> int(model.label_trust.argmin()), int(model.suggested_labels[0])
    (0, 0)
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
    class_weights: Floats | None = None
    first_stage: ClassVar[str | None] = "metric"

    _shown = (
        "method",
        "noise_rate",
        "label_trust",
        "input_width",
        "classes",
        "set_aside",
        "feature_names",
        "schema",
    )

    def __post_init__(self) -> None:
        count, trust = len(self.classes), freeze(np.array(self.label_trust, np.float64))
        if trust.ndim != 1 or np.any((trust < 0) | (trust > 1)):
            raise ValueError("label_trust must be a vector of probabilities")
        codes = as_indices(self.suggested_codes, "suggested_codes", len(trust), count)
        as_indices(self.scaling.columns, "the scaling's columns", None, self.metric.input_width)
        as_frozen(self.blend.weights, "the blend's weights", len(self.panel))
        if not self.panel or not all(isinstance(expert, Expert) for expert in self.panel):
            raise ValueError("a classifier's panel must be a tuple of experts")
        if {len(self.blend.offsets), *(expert.outputs for expert in self.panel)} != {count}:
            raise ValueError(f"the blend and every expert must have the classifier's {count} classes")
        if self.class_weights is not None:
            vars(self)["class_weights"] = weights = as_frozen(self.class_weights, "class_weights", count)
            as_weights(weights, count, "class_weights")
        vars(self).update(label_trust=trust, suggested_codes=codes)

    @property
    def suggested_labels(self) -> NDArray[Any]:
        """Each training row's own label if its trust is above ½, and otherwise the likeliest other one."""
        return freeze(label_array(self.classes)[self.suggested_codes])

    @property
    def noise_rate(self) -> float:
        """The expected share of wrong training labels. `audit` also says how many more overlap could hide."""
        return 1 - float(np.nanmean(self.label_trust))

    @property
    def solution(self) -> Solution | None:
        """How RGML's solver ended on the trusted labels."""
        return self.metric.solution

    def with_unlabelled(self, labelled: NDArray[np.bool_], unlabelled: Rows) -> Self:
        trust, codes = np.full(len(labelled), np.nan), np.empty(len(labelled), np.int64)
        trust[labelled], codes[labelled] = self.label_trust, self.suggested_codes
        codes[~labelled] = probabilities_of(self, unlabelled).argmax(axis=1)
        return replace(self, label_trust=trust, suggested_codes=codes)


def predict_proba(model: Classifier, X: Any) -> Floats:
    """The probability (n, K) of each row's true class, in the order of `model.classes`.

    Parameters
    ----------
    model
        What `fit(NoiseAware(), ...)` or `load` returned.
    X
        A table of the kind that the model was fitted on. A row's result does not depend on the other rows.

    Examples
    --------
    >>> model = rg.fit(rg.NoiseAware(), X, y)
    >>> rg.predict_proba(model, X[:1]).round(1).tolist()
    [[1.0, 0.0, 0.0]]
    """
    if not isinstance(model, Classifier):
        raise ValueError(
            f"predicting needs a model from rg.fit(rg.NoiseAware(), ...), not a {type(model).__name__}"
        )
    probabilities = probabilities_of(model, read_for(model, X))
    if model.class_weights is not None:
        probabilities *= model.class_weights / model.class_weights.max()
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def probabilities_of(model: Classifier, X: Rows) -> Floats:
    """`predict_proba` for checked rows, without the class weights."""
    probabilities = np.empty((len(X), len(model.classes)))
    with single_threaded_blas():
        for block in blocks_of(len(X), max(X.shape[1], len(model.classes))):
            evidence = evidence_of(model.panel, scaled(model.scaling, X[block]))
            probabilities[block] = class_probabilities(model.blend.weights, model.blend.offsets, evidence)
    return probabilities


def predict(model: Classifier, X: Any) -> NDArray[Any]:
    """The likeliest class of each row.

    Parameters
    ----------
    model
        What `fit(NoiseAware(), ...)` or `load` returned.
    X
        A table of the kind that the model was fitted on.

    Examples
    --------
    >>> model = rg.fit(rg.NoiseAware(), X, np.array(["Barolo", "Grignolino", "Barbera"])[y])
    >>> rg.predict(model, X[[0, -1]]).tolist()
    ['Barolo', 'Barbera']
    """
    codes = predict_proba(model, X).argmax(axis=1)
    return np.asarray(label_array(model.classes)[codes])


@transform.register
def _transform(model: Classifier, X: Rows) -> Floats:
    """The metric is the first stage, and the only one."""
    return X
