"""What several experts share: the classes' pooled scatter, distances, and Student-t densities."""

import numpy as np

from rgml_numba.classifier.experts.interface import TrainingSet, weighted_means
from rgml_numba.core.values import Floats
from rgml_numba.methods.rgml.reshaping import least_shrinkage

DEGREES = 5.0
"""Of freedom in the Student-t densities: tails so heavy that no expert can veto a class."""

RIDGE = 1e-3
TINY = 1e-12

_CAUTIOUS_SHRINKAGE = 0.1
"""OAS alone shrinks many correlated columns too little, and the centres' EM then finds fewer wrong labels."""


def pooled(rows: Floats, members: Floats, cautious: bool = False) -> tuple[Floats, Floats]:
    """The class means, and the W that whitens their pooled scatter, once that is shrunk toward a round one.

    Scarce rows raise the shrinkage, and if `cautious` so does a scatter that is round within sampling error.
    `members` (n, K) says how much each row counts in each class.
    """
    from scipy.linalg.lapack import dtrtri

    masses, means = members.sum(axis=0), weighted_means(rows, members)
    scaled = rows * np.sqrt(members.sum(axis=1))[:, None]
    scatter = (scaled.T @ scaled - (means.T * masses) @ means) / (masses.sum() or 1)
    shrinkage = min(max(RIDGE, least_shrinkage(len(rows), len(means), len(scatter))), 1)
    if cautious:
        shrinkage = max(shrinkage, _CAUTIOUS_SHRINKAGE, _oracle_shrinkage(scatter, len(rows)))
    level = max(float(scatter.diagonal().mean()), TINY**0.5)
    shrunk = (1 - shrinkage) * scatter + shrinkage * level * np.eye(len(scatter))
    return means, np.ascontiguousarray(dtrtri(np.linalg.cholesky(shrunk).T)[0])


def _oracle_shrinkage(scatter: Floats, n: int) -> float:
    """Chen, Wiesel, Eldar and Hero's estimate (OAS) of the best shrinkage."""
    squares, trace = float(np.vdot(scatter, scatter)), float(scatter.trace())
    error, signal = (squares + trace**2) / (n + 1), squares - trace**2 / len(scatter)
    return error / signal if error < signal else 1.0


def focus_of(training: TrainingSet, count: int) -> Floats:
    """An orthonormal basis of the `count` directions in which the rows spread most, once they are whitened."""
    rows = training.points.spanned
    if rows.shape[1] <= count:
        return np.eye(rows.shape[1])
    whitening = pooled(rows, training.members(training.masses), cautious=True)[1]
    directions = np.linalg.eigh(np.cov(rows @ whitening, rowvar=False, ddof=0))[1][:, -count:]
    return np.linalg.qr(whitening @ directions)[0]


def log_student(squares: Floats, p: int, degrees: float) -> Floats:
    """The log density, up to a constant, at these squared distances in p dimensions."""
    return -(degrees + p) / 2 * np.log1p(squares / degrees)


def whitened_gain(p: int) -> float:
    """The factor on evidence from a whitened space, which deserves less credit the more dimensions it has."""
    return 40 / (DEGREES + p)
