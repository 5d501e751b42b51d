"""The expert that measures each class in its own metric: RGML's class matrices A_k."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.classifier.experts.interface import Expert, Points, TrainingSet
from rgml_numba.classifier.experts.scatters import DEGREES, RIDGE, focus_of, log_student, pooled, whitened_gain
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.covariance.losses import Gaussian
from rgml_numba.methods.rgml.pairs.differences import Differences
from rgml_numba.methods.rgml.problem import Problem
from rgml_numba.methods.rgml.solving import BlockDescent, solve

_MOST_DIRECTIONS = 32


@storable("rgml.Shapes")
@dataclass(frozen=True, eq=False)
class Shapes(Expert):
    """`gain` times the log of Student-t densities of `rows @ focus`, each with its own mean and whitening."""

    focus: Floats
    means: Floats
    whitenings: Floats
    log_dets: Floats
    degrees: float
    gain: float
    axes: ClassVar = {"focus": "pq", "means": "Kq", "whitenings": "Kqq", "log_dets": "K"}

    def evidence(self, points: Points) -> Floats:
        rows, parts = points.spanned @ self.focus, zip(self.means, self.whitenings, strict=True)
        squares = np.column_stack([_squared_norms((rows - mean) @ whitening) for mean, whitening in parts])
        return self.gain * (log_student(squares, rows.shape[1], self.degrees) - self.log_dets / 2)


def fit_shapes(training: TrainingSet) -> Shapes:
    """Each class borrows a few rows' worth of the pooled scatter, so that even an empty one has a shape."""
    focus, codes = focus_of(training, _MOST_DIRECTIONS), training.codes
    rows, p = training.points.spanned @ focus, focus.shape[1]
    means, shared = pooled(rows, training.members(training.masses))
    residuals = (rows - means[codes]) @ shared
    # Student's weights. With plain means, the table's mean less the large classes' would be a small class's.
    robust = training.masses / (DEGREES + _squared_norms(residuals))
    centres = training.means(rows, training.members(robust))
    residuals *= np.sqrt(training.masses)[:, None]
    borrowed = 1 + p / 10
    masses = np.bincount(codes, training.masses, training.class_count) + borrowed
    groups = (residuals[codes == code] for code in range(training.class_count))
    scatters = (np.array([group.T @ group for group in groups]) + borrowed * np.eye(p)) / masses[:, None, None]
    # A class whose centre had to borrow rows widens, alike in every direction, to reach its own.
    scatters += _squared_norms((centres - means) @ shared)[:, None, None] * np.eye(p) / p

    # The Gaussian loss sees only the scatters, so the p rows of a factor stand for a class's pairs.
    data = Differences(np.linalg.cholesky(p * scatters, upper=True), masses)
    point = solve(BlockDescent(), Problem(data, Gaussian(), ridge=RIDGE, target=np.eye(p)), 1e-2).point
    assert point is not None
    factors = np.linalg.cholesky(point.matrices[1:], upper=True)
    log_dets = 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
    return Shapes(focus, centres, shared @ np.linalg.inv(factors), log_dets, DEGREES, whitened_gain(p))


def _squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
