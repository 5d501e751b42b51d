"""Which experts a large table needs: those that raise the likelihood of held-out labels in a trial.

Up to 5,000 rows only an expert that is idle or does harm goes. The price then rises toward 0.002 a row, or less
with more classes, and the same rule is applied again once the folds are done. The trial also sets how far
boosting goes, and the inner folds are skipped if it finds no wrong label. Given these choices, a label still
has no effect on its own row's scores.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rgml_numba.classifier.blend import IDLE, class_probabilities, fit_blend
from rgml_numba.classifier.crossfit import (
    FEWEST_PER_CLASS,
    MOST_CELLS,
    MOST_TRAINING_ROWS,
    OUTER_EFFORT,
    CrossValidation,
)
from rgml_numba.classifier.ensemble import SMALL_TABLE_EXPERTS, evidence_of, train
from rgml_numba.classifier.experts.boosting import boosted
from rgml_numba.classifier.labels import Labelling
from rgml_numba.classifier.noise import given_labels
from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats

LARGE, _SHARES = 2500, 5
"""A trial holds out a fifth of the rows. In 500, one nat is 0.002 a row, or a tenth of a point of accuracy."""

_CHEAP_TO_BOOST = 4096
"""Boosting's time grows with columns × classes. Past this, it is tried only if the forest is the best alone."""

_FURTHER = 1.5
"""With all the rows, boosting goes this many times as far as was best in the trial."""

_TURNS = ("ridge", "scaled ridge", "votes", "forest", "centres", "shapes", "boosting")
"""The order in which experts are judged. Of two that say the same, the earlier goes."""


class Trial(NamedTuple):
    """What the best blend of some experts makes of held-out labels."""

    loss: float
    """Minus their mean log likelihood."""
    weights: dict[str, float]
    blur: float
    """How many times as far a row's label varies as its class does."""
    wrong: float
    """How many of the labels it takes for wrong."""


def with_chosen_experts(cv: CrossValidation, progress: Progress = None) -> CrossValidation:
    """With the experts that are worth their price. A small table keeps those that it has."""
    if (price := _price(cv)) is None:
        return cv
    used, trust, held_out = cv.labels.weights > 0, np.ones(len(cv.parts)), cv.parts % _SHARES == 0
    judges = held_out & cv.sample(MOST_TRAINING_ROWS, 1)
    points, labels, path = cv.points.take(judges), cv.labels.take(judges), cv.path
    sample = cv.sample(2 * LARGE, FEWEST_PER_CLASS) & ~held_out
    experts = train(cv.training_set(sample, trust, OUTER_EFFORT, False), SMALL_TABLE_EXPERTS)
    evidence = dict(zip(SMALL_TABLE_EXPERTS, evidence_of(experts, points), strict=True))
    if points.columns.shape[1] * cv.class_count <= _CHEAP_TO_BOOST or _best_alone(evidence, labels) == "forest":
        # It gets every row, because it goes on gaining from them after the others have reached their size.
        training = cv.training_set(used & ~held_out, trust, OUTER_EFFORT, False)
        trees, path = boosted(replace(training, progress=progress), (points, labels))
        evidence["boosting"] = trees.evidence(points)
    trial = worth_their_price(evidence, labels, price)
    # Once wrong labels are doubted, they no longer stop it early. Long steps would be too coarse.
    kinds, path = tuple(trial.weights), min(_FURTHER * trial.blur * path, 2 * cv.path)
    inner = {kind: evidence[kind] for kind in kinds if trial.wrong >= 1}
    # The inner folds only have to find wrong labels, and boosting would take most of their time.
    if len(inner) > 1 and "boosting" in inner and _best_alone(inner, labels) != "boosting":
        del inner["boosting"]
    return replace(cv, kinds=kinds, inner_kinds=tuple(inner), path=path)


def without_idle_experts(cv: CrossValidation, evidence: Floats) -> tuple[CrossValidation, Floats]:
    """The same rule again, on the evidence of all the folds, whose experts knew which labels to doubt."""
    if (price := _price(cv)) is None or len(cv.kinds) == 1:
        return cv, evidence
    judges = cv.sample(min(MOST_CELLS / cv.class_count, MOST_TRAINING_ROWS), 1)
    by_kind = dict(zip(cv.kinds, evidence[:, judges], strict=True))
    kinds = tuple(worth_their_price(by_kind, cv.labels.take(judges), price).weights)
    return replace(cv, kinds=kinds), evidence[np.isin(cv.kinds, kinds)]


def worth_their_price(evidence: dict[str, Floats], labels: Labelling, price: float) -> Trial:
    """Backward elimination: an expert goes if without it the mean log likelihood falls by less than this."""
    trial = _try(evidence, labels)
    # One expert often does for all, which saves judging each of the others.
    last = max(evidence, key=_TURNS.index)
    if (alone := _try({last: evidence[last]}, labels)).loss < trial.loss + price:
        return alone
    for kind in sorted(evidence, key=_TURNS.index):
        if others := {name: weight for name, weight in trial.weights.items() if name != kind}:
            if trial.weights[kind] <= IDLE:
                trial = trial._replace(weights=others)
            elif (without := _try({name: evidence[name] for name in others}, labels)).loss < trial.loss + price:
                trial = without
    return trial


def _price(cv: CrossValidation) -> float | None:
    """What an expert must add to a row's log likelihood, or None for a small table.

    It starts below 0, since a few held-out rows would drop good experts by chance.
    With more classes it falls, down to one nat in the whole trial, since boosting takes a tree for each.
    """
    n = int(np.count_nonzero(cv.labels.weights))
    full = _SHARES / min(LARGE * (cv.class_count - 1), n, MOST_TRAINING_ROWS)
    return full * (1 - (2 * LARGE / n) ** 2) if n > LARGE else None


def _best_alone(evidence: dict[str, Floats], labels: Labelling) -> str:
    return min(evidence, key=lambda kind: _try({kind: evidence[kind]}, labels).loss)


def _try(evidence: dict[str, Floats], labels: Labelling) -> Trial:
    stack = np.array(list(evidence.values()))
    blend = fit_blend(stack, labels, doubt=0.0)
    chances = class_probabilities(blend.weights, blend.offsets, stack)
    loss = -np.average(np.log(given_labels(chances, labels, blend.confusion)[1]), weights=labels.weights)
    of_labels, of_classes = (np.vdot(each, 1 - each) + 1 for each in (chances @ blend.confusion, chances))
    weights, wrong = dict(zip(evidence, blend.weights, strict=True)), chances @ (1 - blend.confusion.diagonal())
    return Trial(float(loss), weights, math.sqrt(of_labels / of_classes), float(wrong.sum()))
