"""The expert for smooth boundaries: kernel ridge regression in a metric that it learns.

This is one step of the recursive feature machine of Radhakrishnan, Beaglehole, Pandit and Belkin.
"""

import math
from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.experts.centres import squared_distances
from rgml_numba.classifier.experts.interface import Expert, Lesson, Points
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import row_blocks
from rgml_numba.core.values import Floats

_RIDGE, _WIDTH = 0.1, 2.0
_GAIN = 5.0
"""Turns fitted shares into evidence of the same size as the other experts'."""

_LANDMARKS, _ROWS_PER_LANDMARK = 2000, 8
_PILOT_ROWS, _PROBES, _MOST_OUTPUTS = 512, 128, 16


@storable("rgml.Ridge")
@dataclass(frozen=True, eq=False)
class Ridge(Expert):
    """The evidence is Σ_l exp(−‖row · scales − landmark_l‖) · coefficients_l."""

    scales: Floats
    landmarks: Floats
    coefficients: Floats

    def __post_init__(self) -> None:
        self._keep("coefficients", len(self._keep("landmarks", None, len(self._keep("scales", None)))), None)

    def evidence(self, points: Points) -> Floats:
        rows = points.columns * self.scales
        blocks = _blocks(len(rows), len(self.landmarks))
        return np.concatenate([_kernel(rows[block], self.landmarks) @ self.coefficients for block in blocks])


def fit_ridge(lesson: Lesson) -> Ridge:
    """A first fit on a few rows shows how much each column matters, and the second is scaled by that."""
    generator, landmarks = np.random.default_rng(lesson.seed), math.ceil(_LANDMARKS * lesson.effort)
    drawn = generator.permutation(len(lesson.codes))[: _ROWS_PER_LANDMARK * landmarks]
    rows, masses = lesson.points.columns[drawn], lesson.masses[drawn]
    targets = np.eye(lesson.class_count)[lesson.codes[drawn]]
    targets -= masses @ targets / masses.sum()
    outputs = targets[:_PILOT_ROWS]
    if lesson.class_count > _MOST_OUTPUTS:
        outputs = outputs @ generator.normal(size=(lesson.class_count, _MOST_OUTPUTS))
    pilot = _regress(rows[:_PILOT_ROWS], np.ones(rows.shape[1]), outputs, masses[:_PILOT_ROWS], _PILOT_ROWS)
    return _regress(rows, _steepness(pilot), _GAIN * targets, masses, landmarks)


def _regress(rows: Floats, scales: Floats, targets: Floats, masses: Floats, count: int) -> Ridge:
    """The f that minimises Σ mass · ‖f(row) − target‖² + ridge · ‖f‖², among those built on the first rows."""
    from scipy.linalg import cho_factor, cho_solve

    scales = scales / (_WIDTH * math.sqrt(2 * scales**2 @ rows.var(axis=0)) or 1)
    rows = rows * scales
    landmarks = rows[:count]
    system = _kernel(landmarks, landmarks)
    if len(rows) <= count:
        system.flat[:: len(system) + 1] += _RIDGE / masses + 1e-6
    else:
        system *= _RIDGE
        roots, sides = np.sqrt(masses)[:, None], np.zeros((count, targets.shape[1]))
        for block in _blocks(len(rows), count):
            features = _kernel(rows[block], landmarks) * roots[block]
            system += features.T @ features
            sides += features.T @ (targets[block] * roots[block])
        # Landmarks that the scales bring together would leave the system singular.
        system.flat[:: count + 1] += 1e-9 * system.diagonal().max() + 1e-6
        targets = sides
    factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return Ridge(scales, landmarks, cho_solve(factor, targets, check_finite=False))


def _steepness(ridge: Ridge) -> Floats:
    """The root of the sum of the fit's squared slopes along each column, at some of its landmarks."""
    points, probes = ridge.landmarks, ridge.landmarks[:_PROBES]
    distances = np.sqrt(squared_distances(probes, points))
    decays = np.divide(np.exp(-distances), distances, out=np.zeros_like(distances), where=distances > 1e-6)
    squares = np.zeros(points.shape[1])
    for output in ridge.coefficients.T:
        pulls = decays * output
        squares += ((pulls @ points - pulls.sum(axis=1, keepdims=True) * probes) ** 2).sum(axis=0)
    return np.sqrt(squares)


def _kernel(rows: Floats, landmarks: Floats) -> Floats:
    """Laplace's kernel."""
    table = squared_distances(rows, landmarks)
    return np.exp(np.negative(np.sqrt(table, out=table), out=table), out=table)


def _blocks(n: int, width: int) -> list[slice]:
    return list(row_blocks(np.broadcast_to(0.0, (n, width))))
