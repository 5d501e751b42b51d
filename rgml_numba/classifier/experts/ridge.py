"""The expert for smooth boundaries: kernel ridge regression on the classes' indicators."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.classifier.experts.interface import Expert, Points, TrainingSet, blocks_of
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.metric.feature_machine import gradient_squares, laplace_kernel, nystroem_ridge

_RIDGE = 0.2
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
    axes: ClassVar = {"scales": "p", "landmarks": "lp", "coefficients": "lK"}

    def evidence(self, points: Points) -> Floats:
        rows = points.columns * self.scales
        blocks = (rows[block] for block in blocks_of(len(rows), len(self.landmarks)))
        return np.concatenate([laplace_kernel(block, self.landmarks) @ self.coefficients for block in blocks])


def fit_ridge(training: TrainingSet, scales: Floats | None = None) -> Ridge:
    """The f that minimises Σ mass · ‖f(row) − target‖² + ridge · ‖f‖², among those built on clusters' means."""
    count = math.ceil(_LANDMARKS * training.effort)
    rows, targets, masses = _sample(training, _ROWS_PER_LANDMARK * count)
    landmarks = np.random.default_rng(training.seed).permutation(training.clusters[0].columns)[:count]
    scales = _to_width(rows, np.ones(rows.shape[1]) if scales is None else scales)
    rows, landmarks = rows * scales, landmarks * scales
    gram = laplace_kernel(landmarks, landmarks)
    np.fill_diagonal(gram, 1)  # the root would turn the rounding of a zero distance into 1e-8
    blocks = blocks_of(len(rows), len(landmarks))
    parts = ((laplace_kernel(rows[block], landmarks), targets[block], masses[block]) for block in blocks)
    return Ridge(scales, landmarks, nystroem_ridge(parts, _RIDGE * gram))


def fit_scaled_ridge(training: TrainingSet) -> Ridge:
    """With each column scaled by how steeply a first fit on a few rows changes along it."""
    rows, targets, masses = _sample(training, _PILOT_ROWS)
    if (count := training.class_count) > _MOST_OUTPUTS:
        targets = targets @ np.random.default_rng(training.seed).normal(size=(count, _MOST_OUTPUTS))
    rows = (rows - rows.mean(axis=0)) * _to_width(rows, np.ones(rows.shape[1]))
    return fit_ridge(training, np.sqrt(gradient_squares(rows, targets, masses, _RIDGE, _PROBES)))


def _sample(training: TrainingSet, count: int) -> tuple[Floats, Floats, Floats]:
    """Rows in a random order, their centred indicators, and their masses."""
    drawn = np.random.default_rng(training.seed).permutation(len(training.codes))[:count]
    targets = _GAIN * (training.codes[drawn, None] == np.arange(training.class_count))
    masses = training.masses[drawn]
    return training.points.columns[drawn], targets - masses @ targets / masses.sum(), masses


def _to_width(rows: Floats, scales: Floats) -> Floats:
    """The multiple of the scales under which the kernel is as wide as the rows lie from their mean."""
    return scales / (math.sqrt(scales**2 @ rows.var(axis=0)) or 1)
