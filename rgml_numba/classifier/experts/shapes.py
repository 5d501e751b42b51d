"""The expert that measures each class in its own metric: RGML's class matrices A_k."""

from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.experts.centres import LEAST_REST, Centres, log_student, recoil, squared_norms
from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.covariance.losses import Gaussian
from rgml_numba.methods.rgml.pairs.differences import Differences
from rgml_numba.methods.rgml.problem import Problem
from rgml_numba.methods.rgml.solving import BlockDescent, solve

_BORROWED_ROWS = 1.0
_BORROWED_ROWS_PER_FEATURE = 0.1
_RIDGE = 1e-3
_TOL = 1e-2


@storable("rgml.Shapes")
@dataclass(frozen=True, eq=False)
class Shapes(ArrayValue):
    """Student-t densities about `means` (K, p), with one whitening (K, p, p) each, from `masses` (K,) rows."""

    means: Floats
    whitenings: Floats
    log_dets: Floats
    masses: Floats


def fit_shapes(rows: Floats, codes: Ints, trust: Floats, pooled: Centres) -> tuple[Shapes, Floats]:
    """The classes' shapes, and the whitening by RGML's centre A.

    Each class borrows a few rows' worth of the pooled scatter, so that even an empty one has a shape.
    """
    class_count, p = pooled.means.shape
    residuals = np.sqrt(trust)[:, None] * (rows - pooled.means[codes]) @ pooled.whitening
    borrowed = _BORROWED_ROWS + _BORROWED_ROWS_PER_FEATURE * p
    masses = np.bincount(codes, trust, class_count) + borrowed
    groups = (residuals[codes == code] for code in range(class_count))
    scatters = (np.array([group.T @ group for group in groups]) + borrowed * np.eye(p)) / masses[:, None, None]

    # The Gaussian loss sees only the scatters, so p rows of each one's factor stand for all of a class's pairs.
    data = Differences(np.linalg.cholesky(p * scatters, upper=True), masses)
    point = solve(BlockDescent(), Problem(data, Gaussian(), ridge=_RIDGE, target=np.eye(p)), _TOL).point
    assert point is not None
    factors = np.linalg.cholesky(point.matrices, upper=True)
    whitenings = freeze(pooled.whitening @ np.linalg.inv(factors))
    log_dets = 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
    return Shapes(pooled.means, whitenings[1:], freeze(log_dets[1:]), freeze(masses)), whitenings[0]


def shape_evidence(shapes: Shapes, rows: Floats, members: Floats | None = None) -> Floats:
    """Log densities (n, K), up to a constant."""
    p, log_dets = rows.shape[1], shapes.log_dets
    parts = zip(shapes.means, shapes.whitenings, strict=True)
    squares = np.column_stack([squared_norms((rows - mean) @ whitening) for mean, whitening in parts])
    if members is not None:
        # Sherman and Morrison's formula, for a scatter that loses one row.
        further, share = recoil(members), members / shapes.masses
        kept = np.maximum(1 - share * further * squares, LEAST_REST)
        squares = squares * further**2 * (1 - share) / kept
        log_dets = log_dets + np.log(kept) - p * np.log1p(-share)
    return log_student(squares, p) - log_dets / 2
