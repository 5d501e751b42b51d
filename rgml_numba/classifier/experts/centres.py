"""The expert that scores a row by its distance from each class's centre, in a metric that the classes share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.classifier.experts.interface import Expert, Points, TrainingSet
from rgml_numba.classifier.experts.scatters import DEGREES, TINY, log_student, pooled, whitened_gain
from rgml_numba.classifier.labels import UNCHECKED, Labelling
from rgml_numba.classifier.noise import FIRST_NOISE, given_labels, softmax, with_guesses
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.metric.feature_machine import squared_distances

_MOST_STEPS, _SETTLED = 8, 0.003


@storable("rgml.Centres")
@dataclass(frozen=True, eq=False)
class Centres(Expert):
    """`gain` times the log of Student-t densities about `means` (K, p), round in `rows @ whitening`."""

    means: Floats
    whitening: Floats
    degrees: float
    gain: float
    axes: ClassVar = {"means": "Kp", "whitening": "pq"}

    def evidence(self, points: Points) -> Floats:
        squares = _squares(points.spanned, self.means, self.whitening)
        return self.gain * log_student(squares, self.whitening.shape[1], self.degrees)


def fit_centres(training: TrainingSet) -> Centres:
    """By EM for a mixture of Student-t densities in which a label may be wrong.

    Where classes form clusters, this finds them even when a third of the labels are wrong.
    """
    rows, weights, noise = training.points.spanned, training.weights[:, None], FIRST_NOISE
    (n, p), classes = rows.shape, training.class_count
    labels = Labelling(training.codes, np.full(n, UNCHECKED), training.weights)
    kept = training.masses
    masses = members = training.members(kept)
    for _ in range(_MOST_STEPS):
        squares = _squares(rows, *pooled(rows, members, cautious=True))
        # A row is so many times further from a mean in which it does not count.
        inflation = 1 / np.maximum(1 - members / (members.sum(axis=0) + TINY), 1e-3)
        scores = log_student(squares * inflation**2, p, DEGREES) + np.log1p(masses.sum(axis=0))
        confusion = with_guesses(np.eye(classes), 1 / classes, noise / (1 - 1 / classes))
        masses = weights * given_labels(softmax(scores), labels, confusion)[0]
        members = masses * (DEGREES + p) / (DEGREES + squares)
        before, kept = kept, masses[np.arange(n), training.codes]
        if np.abs(kept - before).sum() < _SETTLED * weights.sum():
            break
        noise = np.clip(1 - kept.sum() / weights.sum(), 1e-6, 0.9 * (1 - 1 / classes))
    return Centres(training.means(rows, members), pooled(rows, members)[1], DEGREES, whitened_gain(p))


def _squares(rows: Floats, means: Floats, whitening: Floats) -> Floats:
    return squared_distances(rows @ whitening, means @ whitening)
