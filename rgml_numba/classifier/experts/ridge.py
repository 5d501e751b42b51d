"""The expert for smooth boundaries: kernel ridge regression on the classes' indicators."""

import math
from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.experts.interface import Expert, Lesson, Points, blocks_of
from rgml_numba.classifier.experts.scatters import squared_distances
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats

_RIDGE, _WIDTH = 0.2, 0.7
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
    """The f that minimises Σ mass · ‖f(row) − target‖² + ridge · ‖f‖², among those built on clusters' means."""
    count = math.ceil(_LANDMARKS * lesson.effort)
    rows, targets, masses = _sample(lesson, _ROWS_PER_LANDMARK * count)
    landmarks = np.random.default_rng(lesson.seed).permutation(lesson.clusters[0].columns)[:count]
    scales = _to_width(rows, np.ones(rows.shape[1]) if scales is None else scales)
    rows, landmarks = rows * scales, landmarks * scales
    system, roots = _RIDGE * _gram(landmarks), np.sqrt(masses)[:, None]
    sides = np.zeros((len(landmarks), lesson.class_count))
    for block in blocks_of(len(rows), len(landmarks)):
        features = _kernel(rows[block], landmarks)
        features *= roots[block]
        system += features.T @ features
        sides += features.T @ (targets[block] * roots[block])
    # Landmarks that the scales bring together would leave the system singular.
    return Ridge(scales, landmarks, _solve(system, 1e-9 * system.diagonal().max(), sides))


def fit_scaled_ridge(lesson: Lesson) -> Ridge:
    """With each column scaled by how steeply a first fit on a few rows changes along it.

    This is one diagonal step of Radhakrishnan, Beaglehole, Pandit and Belkin's recursive feature machine.
    """
    rows, targets, masses = _sample(lesson, _PILOT_ROWS)
    if lesson.class_count > _MOST_OUTPUTS:
        targets = targets @ np.random.default_rng(lesson.seed).normal(size=(lesson.class_count, _MOST_OUTPUTS))
    rows = rows * _to_width(rows, np.ones(rows.shape[1]))
    return fit_ridge(lesson, _steepness(rows, _solve(_gram(rows), _RIDGE / masses, targets)))


def _sample(lesson: Lesson, count: int) -> tuple[Floats, Floats, Floats]:
    """Rows in a random order, their centred indicators, and their masses."""
    drawn = np.random.default_rng(lesson.seed).permutation(len(lesson.codes))[:count]
    targets, masses = _GAIN * (lesson.codes[drawn, None] == np.arange(lesson.class_count)), lesson.masses[drawn]
    return lesson.points.columns[drawn], targets - masses @ targets / masses.sum(), masses


def _to_width(rows: Floats, scales: Floats) -> Floats:
    """The multiple of the scales under which the kernel is `_WIDTH` times as wide as the rows lie apart."""
    return scales / (_WIDTH * math.sqrt(2 * scales**2 @ rows.var(axis=0)) or 1)


def _solve(system: Floats, diagonal: Floats | float, sides: Floats) -> Floats:
    from scipy.linalg import cho_factor, cho_solve

    system.flat[:: len(system) + 1] += diagonal + 1e-6
    factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, sides, check_finite=False))


def _steepness(points: Floats, coefficients: Floats) -> Floats:
    """The root of the sum of a fit's squared slopes along each column, at some of the points it is built on."""
    probes = points[:_PROBES]
    distances = np.sqrt(squared_distances(probes, points))
    decays = np.divide(np.exp(-distances), distances, out=np.zeros_like(distances), where=distances > 1e-6)
    squares = np.zeros(points.shape[1])
    for output in coefficients.T:
        pulls = decays * output
        squares += ((pulls @ points - pulls.sum(axis=1, keepdims=True) * probes) ** 2).sum(axis=0)
    return np.sqrt(squares)


def _kernel(rows: Floats, landmarks: Floats) -> Floats:
    """Laplace's kernel."""
    table = squared_distances(rows, landmarks)
    return np.exp(np.negative(np.sqrt(table, out=table), out=table), out=table)


def _gram(points: Floats) -> Floats:
    """The kernel among points. The root would turn the rounding of a zero distance into 1e-8."""
    table = _kernel(points, points)
    np.fill_diagonal(table, 1)
    return table
