"""Random wrong labels that flexible experts have taken for an overlap of the classes.

Given enough rows, such experts learn P(label | row) with its noise. The blend's likelihood is then flat from no
noise up to the true rate, and falls only beyond it. So it bounds the noise from above, and cannot find it.
"""

import math

import numpy as np

from rgml_numba.classifier.blend import Blend, class_probabilities, fit_blend
from rgml_numba.classifier.crossfit import MOST_CELLS, CrossValidation
from rgml_numba.classifier.experts.scatters import pooled
from rgml_numba.classifier.labels import Labelling
from rgml_numba.classifier.selection import LARGE
from rgml_numba.core.values import Floats
from rgml_numba.metric.feature_machine import squared_distances


def with_absorbed_noise(
    cv: CrossValidation, evidence: Floats, blend: Blend, probabilities: Floats, doubt: float
) -> tuple[Blend, Floats]:
    """The blend and P(class | row), with the noise of the surest tenth of rows, if a linear model sees it too.

    Neither is enough alone: even the surest rows may overlap, and a linear model may only fit badly.
    """
    judged = probabilities.all(axis=1)
    rows = np.flatnonzero(judged & (cv.labels.weights > 0))
    if len(rows) <= LARGE:
        return blend, probabilities
    surest = rows[np.argsort(-probabilities[rows].max(axis=1), kind="stable")[: len(rows) // 10]]
    is_missed = probabilities[surest].argmax(axis=1) != cv.labels.given[surest]
    missed = float(np.average(is_missed, weights=cv.labels.weights[surest]))
    error = math.sqrt(missed * (1 - missed) / len(surest))
    noise = 1 - probabilities @ blend.confusion.diagonal()
    found = max(np.average(noise[some], weights=cv.labels.weights[some]) for some in (rows, surest))
    if missed - 2 * error <= found:
        return blend, probabilities
    fitted = judged & cv.sample(MOST_CELLS / cv.class_count, 1)
    labels = cv.labels.take(fitted)
    rate = missed - error
    if _linear_noise(cv.points.spanned[fitted], labels, cv.class_count, doubt) < rate / 2:
        return blend, probabilities
    blend = fit_blend(evidence[:, fitted], labels, doubt, rate=rate)
    refitted = class_probabilities(blend.weights, blend.offsets, evidence)
    return blend, np.where(judged[:, None], refitted, probabilities)


def _linear_noise(rows: Floats, labels: Labelling, class_count: int, doubt: float) -> float:
    """The share of random labels by Fisher's discriminant, whose direction they do not change.

    It cannot learn that a label's chance levels off. It has seen the rows, so it finds somewhat too little.
    """
    means, whitening = pooled(rows, np.eye(class_count)[labels.best] * labels.weights[:, None])
    evidence = -squared_distances(rows @ whitening, means @ whitening)[None] / 2
    return (class_count - 1) * float(fit_blend(evidence, labels, doubt).confusion.min())
