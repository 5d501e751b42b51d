"""Which experts a large table needs: those that raise the likelihood of held-out labels in a trial."""

from dataclasses import replace
from itertools import compress

import numpy as np

from rgml_numba.classifier.blend import IDLE, Blend, class_probabilities, fit_blend
from rgml_numba.classifier.crossfit import FEWEST_PER_CLASS, MOST_TRAINING_ROWS, OUTER_EFFORT, CrossValidation
from rgml_numba.classifier.ensemble import SMALL_TABLE_EXPERTS, evidence_of, train
from rgml_numba.classifier.experts.boosting import boosted
from rgml_numba.classifier.labels import Labelling
from rgml_numba.classifier.noise import given_labels
from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats

LARGE = 2500
"""Past this many rows, the fifth that is held out can tell 1 in 500 of a row's log likelihood: one nat in all.

That is an expert's price, and is worth about a tenth of a point of accuracy.
"""

_SHARES = 5
_CHEAP_TO_BOOST = 4096
"""Boosting's time grows with columns × classes. Past this, it is tried only if the forest is the best alone."""

_TURNS = ("ridge", "scaled ridge", "votes", "forest", "centres", "shapes", "boosting")
"""The order in which experts are judged. Of two that say the same, the earlier goes."""


def with_chosen_experts(cv: CrossValidation, progress: Progress = None) -> CrossValidation:
    """With the experts that are worth their price. A small table keeps those that it has."""
    used, trust = cv.labels.weights > 0, np.ones(len(cv.parts))
    if used.sum() <= LARGE:
        return cv
    held_out = cv.parts % _SHARES == 0
    judges = held_out & cv.sample(MOST_TRAINING_ROWS, 1)
    points, labels = cv.points.take(judges), cv.labels.take(judges)
    sample = cv.sample(2 * LARGE, FEWEST_PER_CLASS) & ~held_out
    experts = train(cv.training_set(sample, trust, OUTER_EFFORT, False), SMALL_TABLE_EXPERTS)
    evidence = dict(zip(SMALL_TABLE_EXPERTS, evidence_of(experts, points), strict=True))
    if points.columns.shape[1] * cv.class_count <= _CHEAP_TO_BOOST or _best_alone(evidence, labels) == "forest":
        # It gets every row, because it goes on gaining from them after the others have reached their size.
        training = cv.training_set(used & ~held_out, trust, OUTER_EFFORT, False)
        trees, path = boosted(replace(training, progress=progress), (points, labels))
        # With the held-out rows too, and with wrong labels doubted, it can go further before it overfits.
        evidence["boosting"], cv = trees.evidence(points), replace(cv, path=2 * path)
    # Boosting grows a tree for each class, beside which the others' time counts for less.
    price = max(_SHARES / LARGE / (cv.class_count - 1), 1 / judges.sum())
    kinds = worth_their_price(evidence, labels, price * (1 - LARGE / used.sum()))
    return replace(cv, kinds=kinds, inner_kinds=kinds)


def worth_their_price(evidence: dict[str, Floats], labels: Labelling, price: float) -> tuple[str, ...]:
    """Backward elimination: an expert goes if without it the mean log likelihood falls by less than this."""
    loss, weights = _blended(evidence, labels)
    for kind in sorted(evidence, key=_TURNS.index):
        if others := {name: each for name, each in evidence.items() if name != kind}:
            without = _blended(others, labels) if weights[kind] > IDLE else (loss, weights)
            if without[0] - loss < price:
                evidence, (loss, weights) = others, without
    return tuple(evidence)


def without_idle_experts(cv: CrossValidation, blend: Blend) -> tuple[tuple[str, ...], Blend]:
    """Of the experts that a large table chose, those that still have a say once all the folds are in."""
    if np.count_nonzero(cv.labels.weights) <= LARGE:
        return cv.kinds, blend
    kept = (blend.weights > IDLE) | (blend.weights == blend.weights.max())
    return tuple(compress(cv.kinds, kept)), replace(blend, weights=blend.weights[kept])


def _best_alone(evidence: dict[str, Floats], labels: Labelling) -> str:
    return min(evidence, key=lambda kind: _blended({kind: evidence[kind]}, labels)[0])


def _blended(evidence: dict[str, Floats], labels: Labelling) -> tuple[float, dict[str, float]]:
    """Minus the mean log likelihood of the labels under the best blend, and that blend's weights."""
    stack = np.array(list(evidence.values()))
    blend = fit_blend(stack, labels, doubt=0.0)
    probabilities = class_probabilities(blend.weights, blend.offsets, stack)
    logs = np.log(given_labels(probabilities, labels, blend.confusion)[1])
    return -float(np.average(logs, weights=labels.weights)), dict(zip(evidence, blend.weights, strict=True))
