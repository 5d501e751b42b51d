"""Judging labels by a user's own out-of-fold probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgml_numba.auditing.labels import NONE
from rgml_numba.classifier.crossfit import MOST_CELLS, blend_sample
from rgml_numba.classifier.labels import LabelledRows
from rgml_numba.classifier.quality import TAIL, LabelQuality, judge
from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import as_numbers
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.data.columns.frames import is_frame, names_of
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.supervision.labels import encode_labels, label_array, matched
from rgml_numba.data.supervision.weak import keep_index

_ROUNDING = 0.005
"""How far each probability may be off, as it is when written with two decimals."""

_TOO_GOOD = 0.05
"""A model that makes only this share of the errors that it expects has probably seen the labels."""

_SHARPER = 8.0
"""Wrong labels make a model vague. Where the data cannot tell, the blend so blames them, and not an overlap."""


@tagged("rgml.Predictions")
@dataclass(frozen=True, eq=False, init=False)
class Predictions(ArrayValue):
    """Your own model's probabilities for each row, which `audit` takes in place of `NoiseAware()`.

    They must come from models that have not seen the row, as those of scikit-learn's `cross_val_predict` do.
    They need not be calibrated: the audit fits their sharpness and the classes' shares together with the noise.

    Parameters
    ----------
    probabilities
        An array or a frame of shape (rows, classes), each of whose rows sums to 1. A row of NaN has no
        prediction, and is not judged.
    classes
        The class of each column, such as a model's `classes_`. The default is the frame's column names. If
        both name the same classes, the columns are matched by name.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_predict
    >>> from sklearn.naive_bayes import GaussianNB
    >>> labels = y.copy()
    >>> labels[[5, 150]] = 1
    >>> probabilities = cross_val_predict(GaussianNB(), X, labels, method="predict_proba")
    >>> found = rg.audit(rg.Predictions(probabilities, [0, 1, 2]), X, labels)
    >>> {5, 150} <= set(found.order[:5].tolist())
    True
    """

    probabilities: Floats
    classes: tuple[Any, ...]

    def __init__(self, probabilities: Any, classes: Any = None) -> None:
        table = np.array(as_numbers(probabilities, "probabilities"), np.float64, order="C")
        if table.ndim != 2 or table.shape[1] < 2 or not len(table):
            raise ValueError(
                f"probabilities must have shape (rows, classes), but has shape {table.shape}. For the "
                "probability p of the second of two classes, pass np.column_stack([1 - p, p])"
            )
        names = names_of(probabilities)[0] if is_frame(probabilities) else ()
        classes = _as_classes(names or None if classes is None else classes, table.shape[1])
        if names and {*(named := matched(label_array(names), classes).tolist())} == {*classes}:
            table = table[:, [*map(named.index, classes)]]
        vars(self).update(probabilities=freeze(_normalised(table)), classes=classes)
        keep_index(self, probabilities)


def _as_classes(classes: Any, count: int) -> tuple[Any, ...]:
    if isinstance(classes, str | bytes | set | frozenset) or not np.iterable(classes):
        raise ValueError(f"classes must list the class of each column in order, not {classes!r:.60}")
    if len(classes := [*classes]) != count:
        raise ValueError(f"there are {len(classes)} classes for {count} columns of probabilities")
    try:
        codes, found = encode_labels([k.item() if isinstance(k, np.generic) else k for k in classes], count)
    except ValueError:
        raise ValueError(f"each of classes must be one label, but they are {classes!r:.60}") from None
    if len(found) < count:
        raise ValueError(f"classes names {found[np.bincount(codes).argmax()]!r} more than once")
    return tuple(found[code] for code in codes)


def _normalised(table: Floats) -> Floats:
    given, sums = ~np.isnan(table).all(axis=1), table.sum(axis=1)
    slack = _ROUNDING * np.sqrt(2 * table.shape[1])
    for bad, problem in (
        (~np.isfinite(sums), "holds NaN or infinity. A row with no prediction must be NaN throughout"),
        ((table < 0).any(axis=1), "holds a negative number: for logits, pass scipy.special.softmax(logits, 1)"),
        (
            np.abs(sums - 1) > slack,
            "does not sum to 1: is a class missing, or are these scores or percentages?",
        ),
    ):
        if len(rows := np.flatnonzero(bad & given)):
            raise ValueError(f"row {rows[0]} of probabilities {problem}")
    if not given.any():
        raise ValueError("probabilities holds no prediction: every row is NaN")
    return np.asarray(table / sums[:, None])


def judge_by_predictions(probabilities: Floats, data: LabelledRows) -> LabelQuality:
    """The user's model is the one expert of a blend, which so calibrates it."""
    known, n = ~np.isnan(probabilities[:, 0]), len(probabilities)
    # Zeros come of counting votes or of rounding, and n rows cannot show a chance of less than 1/n.
    evidence = np.log(np.nan_to_num(probabilities) + 1 / (n * len(data.classes)))
    # The blend starts from the labels' shares, whichever shares the model was trained or weighted for.
    evidence -= np.log(np.exp(evidence[known]).mean(axis=0))
    sampled = np.random.default_rng(0).permutation(n) < MOST_CELLS / len(data.classes)
    blend, calibrated = blend_sample(_SHARPER * evidence[None], data.labels, known, sampled, doubt=0.0)
    return judge(calibrated, data.labels, blend.confusion)


def check_against_labels(probabilities: Floats, codes: Ints, classes: Sequence[Any]) -> None:
    """Refuse columns in the wrong order, and warn of a model that seems to have seen the labels."""
    from scipy.optimize import linear_sum_assignment
    from scipy.special import bdtr

    if len(probabilities) != len(codes):
        raise ValueError(
            f"X has {len(codes)} rows but the probabilities have {len(probabilities)}: they must match"
        )
    known, count = ~np.isnan(probabilities[:, 0]) & (codes != NONE), len(classes)
    if not known.any():
        raise ValueError("no row has both a label and a prediction")
    guesses, codes = probabilities[known].argmax(axis=1), codes[known]
    # The best order for half of the rows is put to the test on the other half, lest chance alone favour it.
    half = np.random.default_rng(0).permutation(len(codes)) % 2 == 0
    table = np.bincount(guesses[half] * count + codes[half], minlength=count**2).reshape(count, count)
    better = linear_sum_assignment(table + np.eye(count) / count, maximize=True)[1]
    ours, theirs = (better[guesses] == codes)[~half], (guesses == codes)[~half]
    if (differing := int(np.sum(ours != theirs))) and bdtr(np.sum(theirs & ~ours), differing, 0.5) < TAIL**2:
        raise ValueError(
            f"the columns of probabilities seem to be in another order than classes: they agree with "
            f"{theirs.mean():.0%} of the labels, but with {ours.mean():.0%} if they stand for "
            f"{listed([classes[code] for code in better.tolist()])}. Pass the model's own classes_"
        )
    if np.mean(guesses != codes) <= _TOO_GOOD * np.mean(1 - probabilities[known].max(axis=1)):
        notify(
            f"the probabilities agree with {np.mean(guesses == codes):.1%} of the labels. If their model was "
            "fitted on these rows, it hides every wrong label: pass those of cross_val_predict"
        )
