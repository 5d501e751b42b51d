"""Random wrong labels that flexible experts have taken for an overlap of the classes.

Given enough rows, such experts learn P(label | row) with its noise. The blend's likelihood is then flat from no
noise up to the true rate, and falls only beyond it. So it bounds the noise from above, and cannot find it.
The labels of a class that is never certain may likewise be called far more often wrong than they are.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.blend import Blend, class_probabilities, fit_blend
from rgml_numba.classifier.crossfit import MOST_CELLS, CrossValidation
from rgml_numba.classifier.experts.scatters import pooled
from rgml_numba.classifier.noise import given_labels
from rgml_numba.classifier.selection import LARGE
from rgml_numba.core.values import Floats
from rgml_numba.metric.feature_machine import squared_distances


def with_absorbed_noise(
    cv: CrossValidation, evidence: Floats, blend: Blend, probabilities: Floats, doubt: float
) -> tuple[Blend, Floats]:
    """The blend and P(class | row), with the surest rows' noise, if the blend or a linear model sees half.

    Neither is enough alone: even the surest rows may overlap, and a linear model may only fit badly. A
    blend that has that much noise for some class stands if it explains the labels plainly better.
    """
    judged = probabilities.min(axis=1) > 0
    rows = np.flatnonzero(judged & (cv.labels.weights > 0))
    if len(rows) <= LARGE:
        return blend, probabilities
    of_labels = probabilities @ blend.confusion
    surest = rows[np.argsort(-of_labels[rows].max(axis=1), kind="stable")[: len(rows) // 10]]
    is_missed = of_labels[surest].argmax(axis=1) != cv.labels.given[surest]
    missed = float(np.average(is_missed, weights=cv.labels.weights[surest]))
    error = math.sqrt(missed * (1 - missed) / len(surest))
    found = 1 - np.average(probabilities[rows] @ blend.confusion.diagonal(), weights=cv.labels.weights[rows])
    rate = missed - error
    if abs(rate - found) <= error or rate <= error:
        return blend, probabilities
    fitted = judged & cv.sample(MOST_CELLS / cv.class_count, 1)
    labels = cv.labels.take(fitted)
    least = rate / 2 / (cv.class_count - 1)
    if blend.confusion.min() < least and _linear_confusion(cv, fitted, doubt).min() < least:
        return blend, probabilities
    uniform = fit_blend(evidence[:, fitted], labels, doubt, rate=rate)
    refitted = class_probabilities(uniform.weights, uniform.offsets, evidence)
    before = given_labels(probabilities[fitted], labels, blend.confusion)[1]
    after = given_labels(refitted[fitted], labels, uniform.confusion)[1]
    # Schwarz's price for the two terms of noise that the first blend was free to choose.
    is_better = labels.weights @ np.log(before / after) > math.log(len(after))
    if is_better and 1 - blend.confusion.diagonal().min() > rate:
        return blend, probabilities
    return uniform, np.where(judged[:, None], refitted, probabilities)


def _linear_confusion(cv: CrossValidation, fitted: NDArray[np.bool_], doubt: float) -> Floats:
    """The confusion by Fisher's discriminant, whose direction random labels do not change.

    It cannot learn that a label's chance levels off. It has seen the rows, so it finds somewhat too little.
    """
    rows, labels = cv.points.spanned[fitted], cv.labels.take(fitted)
    means, whitening = pooled(rows, np.eye(cv.class_count)[labels.best] * labels.weights[:, None])
    evidence = -squared_distances(rows @ whitening, means @ whitening)[None] / 2
    return fit_blend(evidence, labels, doubt).confusion
