"""`Auto` as a method for `fit`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgml_numba.core.generic import fit
from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats, Rows
from rgml_numba.data.supervision.targets import Continuous, Hierarchy, MultiLabel
from rgml_numba.methods.auto.candidates import SEED, TrainingSet, as_base, first_map, reshaped
from rgml_numba.methods.auto.choice import Choice
from rgml_numba.methods.auto.search import choose
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.shared.class_rows import sampled_training
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.training import Training, as_metric
from rgml_numba.metric.linear import Metric

_FEWEST_TO_HOLD_OUT = 4
_SEARCHING = 0.8  # its share of the progress
_WIDE = 512
"""A table with more columns than this, and than rows, is searched in the span of its rows."""


@storable("rgml.Auto")
@dataclass(frozen=True)
class Auto(Learner[Metric]):
    """A metric that tunes itself. Use it when you just want a good metric.

    The candidates start from standardising, from the columns' own units, from RGML with Tyler's loss, from the
    shrunk covariance within the classes (the Gaussian loss), or from the relevance of each direction to a
    kernel regression. Each may be stretched along the class centres, cut to fewer dimensions, scaled to unit
    length, or refined on a proxy loss. Rows that were held out of a candidate's fit score it by

        0.7 · (precision at 10) + 0.3 · (accuracy of a vote of the 5 nearest).

    The winner has the largest gain, less half its standard error, over the best of standardising, the own units
    and plain RGML. It is fitted again on all the rows, and returned as an ordinary `Metric` whose
    `method.chosen` describes it.

    `fit` takes labels as `y`, or `PartlyLabelled`, `Continuous`, `MultiLabel` or `Hierarchy`.

    A long table is sampled down to about 20,000 rows, or 16 for each column, of which about 4,000 are scored in
    three folds. With fewer than about 16 rows the result is standardising. RGML is not tried past Kp³ = 2·10⁸,
    for K classes and p columns, and refining starts at 8 classes and 8 columns. With `unseen_classes` the
    candidates are milder, and none is refined. `solution` is None unless RGML won or the map was refined.

    Parameters
    ----------
    unseen_classes
        Whether the metric is meant for classes that `y` does not hold. The folds then hold out whole classes,
        which takes at least four of them.
    chosen
        A `Choice` to fit with no search. So `fit(metric.method, ...)` repeats an earlier choice on new rows.

    Examples
    --------
    >>> metric = rg.fit(rg.Auto(), X, y)
    >>> chosen = metric.method.chosen
    >>> chosen.score > chosen.standardised_score, len(rg.transform(metric, X))
    (True, 178)
    """

    unseen_classes: bool = False
    chosen: Choice | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.chosen, Choice | None):
            raise ValueError(f"chosen must be an rg.Choice or None, not {self.chosen!r:.60}")


@fit.register
def _fit_auto(method: Auto, X: Rows, y: Any = None, progress: Progress = None, **options: Any) -> Metric:
    training = sampled_training(method, X, y, (Continuous, MultiLabel, Hierarchy), **options)
    training_set, span = _training_set(training)
    if method.unseen_classes and method.chosen is None:
        _require_classes_to_hold_out(training_set)
    choice = method.chosen or choose(training_set, method.unseen_classes, stage(progress, 0, _SEARCHING))
    solved = None
    if choice.base == "units" and span is not None:
        # New rows must meet the span at right angles in those units.
        units = _units(training)
        training = replace(training, rows=training.rows * units, spread=training.spread / units)
        training_set, span = _training_set(training)
    if choice.base == "rgml":
        solved = fit(RGML(), X, y, progress=stage(progress, _SEARCHING, 1), **options | {"seed": training.seed})
        first = solved.components[:, training.columns] * training.spread
        first = first if span is None else first @ span.T
    else:
        first = first_map(training_set, choice)
    base = as_base(training_set, first)
    if method.chosen and (choice.n_components or 0) > len(base.axes):
        raise ValueError(
            f"chosen.n_components is {choice.n_components}, but these classes differ in at most "
            f"{len(base.axes)} directions"
        )
    mapping, refinement = reshaped(training_set, base, choice)
    mapping = mapping if span is None else mapping @ span
    metric = as_metric(training, mapping, refinement, len(mapping))
    if solved is not None and refinement is None:
        metric = replace(solved, components=metric.components, offset=metric.offset)
    return replace(metric, method=replace(method, chosen=choice), normalize=choice.normalize)


def _training_set(training: Training) -> tuple[TrainingSet, Floats | None]:
    """The rows to learn from, and the orthonormal axes that they are given in, if those are not the columns."""
    rows, targets = training.rows, training.y
    points = None if targets is None else targets.points(np.random.default_rng(SEED))
    span, ranges, units = None, np.ptp(rows, axis=0), _units(training)
    if rows.shape[1] > max(len(rows), _WIDE):
        span = np.linalg.qr(rows.T)[0].T
        rows, ranges = rows @ span.T, np.ones(len(span))
    own = np.diag(units) if span is None else np.linalg.qr((span * units).T).R
    return TrainingSet(rows, training.codes, training.weights, targets, points, ranges, own), span


def _units(training: Training) -> Floats:
    """The columns' spreads, with a mean square of 1 as standardised columns have."""
    units = training.spread / training.spread.max()
    return np.asarray(units / np.sqrt(np.mean(units**2)))


def _require_classes_to_hold_out(training_set: TrainingSet) -> None:
    if training_set.targets and not training_set.targets.has_classes:
        raise ValueError(
            f"unseen_classes needs labels or a Hierarchy as y, not {type(training_set.targets).__name__}"
        )
    if (count := np.count_nonzero(np.bincount(training_set.codes) > 1)) < _FEWEST_TO_HOLD_OUT:
        raise ValueError(
            f"unseen_classes holds out whole classes, so it needs at least {_FEWEST_TO_HOLD_OUT} that have two "
            f"rows or more, but y has {count}"
        )
