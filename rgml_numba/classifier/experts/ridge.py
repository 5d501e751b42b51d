"""The expert for smooth boundaries: kernel ridge regression on the classes' indicators."""

import math
from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.experts.interface import Expert, Lesson, Points, blocks_of
from rgml_numba.classifier.experts.scatters import squared_distances
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats

_RIDGE, _WIDTH = 0.2, 2.0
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

    @property
    def outputs(self) -> int:
        return int(self.coefficients.shape[1])

    def evidence(self, points: Points) -> Floats:
        rows = points.columns * self.scales
        blocks = blocks_of(len(rows), len(self.landmarks))
        return np.concatenate([_kernel(rows[block], self.landmarks) @ self.coefficients for block in blocks])


def fit_ridge(lesson: Lesson, scales: Floats | None = None) -> Ridge:
    """On a sample of the rows, if there are many for each landmark."""
    landmarks = math.ceil(_LANDMARKS * lesson.effort)
    rows, targets, masses = _sample(lesson, _ROWS_PER_LANDMARK * landmarks)
    return _regress(rows, np.ones(rows.shape[1]) if scales is None else scales, targets, masses, landmarks)


def fit_scaled_ridge(lesson: Lesson) -> Ridge:
    """With each column scaled by how steeply a first fit on a few rows changes along it.

    This is one diagonal step of Radhakrishnan, Beaglehole, Pandit and Belkin's recursive feature machine.
    """
    rows, targets, masses = _sample(lesson, _PILOT_ROWS)
    if lesson.class_count > _MOST_OUTPUTS:
        targets = targets @ np.random.default_rng(lesson.seed).normal(size=(lesson.class_count, _MOST_OUTPUTS))
    return fit_ridge(lesson, _steepness(_regress(rows, np.ones(rows.shape[1]), targets, masses, len(rows))))


def _sample(lesson: Lesson, count: int) -> tuple[Floats, Floats, Floats]:
    """Rows in a random order, their centred indicators, and their masses."""
    drawn = np.random.default_rng(lesson.seed).permutation(len(lesson.codes))[:count]
    targets, masses = _GAIN * (lesson.codes[drawn, None] == np.arange(lesson.class_count)), lesson.masses[drawn]
    return lesson.points.columns[drawn], targets - masses @ targets / masses.sum(), masses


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
        for block in blocks_of(len(rows), count):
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
