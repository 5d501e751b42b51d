"""The expert that measures each class in its own metric: RGML's class matrices A_k."""

from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.experts.centres import DEGREES, fit_centres, log_student, pooled, squared_norms
from rgml_numba.classifier.experts.interface import Expert, Lesson, Points
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats, freeze
from rgml_numba.covariance.losses import Gaussian
from rgml_numba.methods.rgml.pairs.differences import Differences
from rgml_numba.methods.rgml.problem import Problem
from rgml_numba.methods.rgml.solving import BlockDescent, solve

_MOST_DIRECTIONS = 64
_RIDGE = 1e-3


@storable("rgml.Shapes")
@dataclass(frozen=True, eq=False)
class Shapes(Expert):
    """Student-t densities of `rows @ focus` about `means` (K, q), each with its own whitening (K, q, q)."""

    focus: Floats
    means: Floats
    whitenings: Floats
    log_dets: Floats
    degrees: float

    def __post_init__(self) -> None:
        q = self._keep("focus", None, None).shape[1]
        classes = len(self._keep("means", None, q))
        self._keep("whitenings", classes, q, q)
        self._keep("log_dets", classes)
        as_real(self.degrees, "degrees", above=0)

    def evidence(self, points: Points) -> Floats:
        rows, parts = points.spanned @ self.focus, zip(self.means, self.whitenings, strict=True)
        squares = np.column_stack([squared_norms((rows - mean) @ whitening) for mean, whitening in parts])
        return log_student(squares, rows.shape[1], self.degrees) - self.log_dets / 2


def focus_of(lesson: Lesson, count: int) -> Floats:
    """An orthonormal basis of the `count` directions in which the rows spread most, once they are whitened."""
    rows = lesson.points.spanned
    if rows.shape[1] <= count:
        return np.eye(rows.shape[1])
    whitening = fit_centres(lesson, 0.15, cautious=True).whitening
    directions = np.linalg.eigh(np.cov(rows @ whitening, rowvar=False, ddof=0))[1][:, -count:]
    return np.linalg.qr(whitening @ directions)[0]


def fit_shapes(lesson: Lesson, most: int = _MOST_DIRECTIONS, rgml: bool = True, borrow: float = 0.1) -> Shapes:
    """Each class borrows a few rows' worth of the pooled scatter, so that even an empty one has a shape."""
    focus, codes = focus_of(lesson, most), lesson.codes
    rows, p = lesson.points.spanned @ focus, focus.shape[1]
    shared = pooled(rows, lesson.members(lesson.masses), _RIDGE)
    residuals = np.sqrt(lesson.masses)[:, None] * (rows - shared.means[codes]) @ shared.whitening
    borrowed = 1 + p * borrow
    masses = np.bincount(codes, lesson.masses, lesson.class_count) + borrowed
    groups = (residuals[codes == code] for code in range(lesson.class_count))
    scatters = (np.array([group.T @ group for group in groups]) + borrowed * np.eye(p)) / masses[:, None, None]

    if rgml:
        # The Gaussian loss sees only the scatters, so the p rows of a factor stand for a class's pairs.
        data = Differences(np.linalg.cholesky(p * scatters, upper=True), masses)
        point = solve(BlockDescent(), Problem(data, Gaussian(), ridge=_RIDGE, target=np.eye(p)), 1e-2).point
        assert point is not None
        scatters = point.matrices[1:]
    factors = np.linalg.cholesky(scatters, upper=True)
    whitenings = freeze(shared.whitening @ np.linalg.inv(factors))
    log_dets = 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
    return Shapes(focus, shared.means, whitenings, log_dets, DEGREES)
