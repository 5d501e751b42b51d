"""Shrinkage, damping, stretch and fewer components: what happens to RGML's centre after it is solved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.damping import damped, noise_of
from rgml_numba.data.rarity import Rarity, rarity_of
from rgml_numba.methods.rgml.pairs.sampling import Sample
from rgml_numba.metric.linear import Metric, with_fixed_signs

_ROWS_PER_FEATURE = 3
_CENTER_DOF = 4.0
_CENTER_STEPS = 8


def least_shrinkage(n_rows: int, class_count: int, n_features: int) -> float:
    """What scarce rows call for: none from 3 spare rows a feature on, and nearly 1 with next to none.

    With few rows some directions are constant within each class whatever the labels, and must not be trusted.
    The power is 3 because the widest direction can be p times the average, and may itself tell classes apart.
    """
    return max(0.0, 1 - ((n_rows - class_count) / (_ROWS_PER_FEATURE * n_features)) ** 3)


def chi_squared_scale(whitened: Floats, weights: Floats) -> float:
    """The median squared length of the non-zero rows, over the median of χ²_p."""
    from scipy.special import chdtri

    lengths = np.einsum("ij,ij->i", whitened, whitened)
    if not (weights := weights * (lengths > 0)).any():
        return 1.0
    return float(
        np.quantile(lengths, 0.5, weights=weights, method="inverted_cdf") / chdtri(whitened.shape[1], 0.5)
    )


@dataclass(frozen=True, eq=False)
class Fitted:
    """A solved fit and the rows behind it, in the coordinates `basis @ x`."""

    matrices: Floats
    basis: Floats | None
    rows: Floats
    codes: Ints
    weights: Floats
    variances: Floats
    """D, the diagonal that shrinkage moves toward."""
    floor: float
    """The least shrinkage."""
    X: Rows
    """The same rows in the table's own columns."""
    rarity: Rarity | None
    """What those columns need damping for."""

    @cached_property
    def class_centers(self) -> Floats:
        """Robust class centres, less their mean, in units of the data's scale and times √π.

        Their Gram matrix is B. They are weighted means whose weights fall as a Student-t's with distance.
        """
        order = np.argsort(self.codes, kind="stable")
        _, starts, counts = np.unique(self.codes[order], return_index=True, return_counts=True)
        factor, weights = np.linalg.cholesky(self.matrices[0]), self.weights[order]
        rows = (self.rows[order] - self.rows[0]) @ np.linalg.inv(factor).T

        # Tyler's A has no scale: give it the one at which the median of sᵀA⁻¹s/2 is that of χ²_p.
        first, count = np.repeat(starts, counts), np.repeat(counts, counts)
        partners = (first + (np.arange(len(rows)) - first + count // 2) % count).astype(np.int64)
        rows /= np.sqrt(chi_squared_scale(rows - rows[partners], weights * weights[partners]) / 2)

        trust = weights
        for _ in range(_CENTER_STEPS):
            centers = np.add.reduceat(trust[:, None] * rows, starts) / np.add.reduceat(trust, starts)[:, None]
            residuals = rows - np.repeat(centers, counts, axis=0)
            trust = weights / (_CENTER_DOF + np.einsum("ij,ij->i", residuals, residuals))
        priors = np.add.reduceat(weights, starts) / weights.sum()
        scaled: Floats = np.sqrt(priors)[:, None] * (centers - priors @ centers) @ factor.T
        return scaled


def fitted_on(metric: Metric, X: Rows, sample: Sample) -> Fitted:
    """From an RGML metric and the rows that it used, all of positive weight."""
    assert metric.solution is not None
    assert metric.solution.point is not None
    codes, weights = sample.codes, np.ones(len(X)) if sample.weights is None else sample.weights
    centred, basis = X - metric.offset, metric.basis
    variances = weights @ centred**2 / weights.sum()
    columns = X.shape[1] - len(metric.set_aside.columns)
    floor = (
        least_shrinkage(len(X), int(np.count_nonzero(np.bincount(codes))), columns)
        if metric.method.ridge
        else 0.0
    )
    if basis is not None:
        centred, variances = centred @ basis.T, basis**2 @ variances
    matrices, rarity = metric.solution.point.matrices, None
    if sample.unseen:
        matrices = matrices + np.vdot(sample.unseen.gauge, matrices[0]) * sample.unseen.scatter
    elif (
        sample.has_mode
        and metric.method.ridge
        and (found := rarity_of(X, sample.weights))
        and found.lacks.any()
    ):
        rarity = found
    return Fitted(matrices, basis, centred, codes, weights, variances, floor, X, rarity)


def reshape(
    fitted: Fitted, shrinkage: float = 0.0, stretch: float = 0.0, n_components: int | None = None
) -> Floats:
    """The components L, of shape (d, p), for these options."""
    components = shrunk_whitening(fitted.matrices[0], fitted.variances, max(shrinkage, fitted.floor))
    if fitted.rarity:
        whole = components if fitted.basis is None else components @ fitted.basis
        components = damped(components, noise_of(whole, fitted.rarity, fitted.X, fitted.codes, fitted.weights))
    if stretch or n_components:
        centers = fitted.class_centers @ components.T
        between, directions = _leading(centers.T @ centers)
        components = np.sqrt(1 + stretch * between)[:, None] * (directions @ components)
        rank = min(len(centers) - 1, int(np.count_nonzero(between > 1e-12 * between[0])))
        if n_components and rank < min(n_components, len(components)):
            components[rank:] = _most_different(fitted.matrices[1:], components[rank:])
    if fitted.basis is not None:
        components = components @ fitted.basis
    if stretch or n_components:
        missing = max(0, (n_components or 0) - len(components))
        components = np.pad(with_fixed_signs(components[:n_components]), ((0, missing), (0, 0)))
    return np.ascontiguousarray(components, dtype=np.float64)


def shrunk_whitening(matrix: Floats, diagonal: Floats, shrinkage: float) -> Floats:
    """L with (LᵀL)⁻¹ = (1 − α)·A + α·c·D, where c is such that Tr(D⁻¹A) is unchanged."""
    level = np.mean(matrix.diagonal() / diagonal)
    shrunk = (1 - shrinkage) * matrix + shrinkage * level * np.diag(diagonal)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(shrunk)), np.float64)


def symmetric_twin(components: Floats) -> Floats:
    """The symmetric map with the same distances as a square one."""
    _, lengths, axes = np.linalg.svd(components)
    twin: Floats = (axes.T * lengths) @ axes
    return twin


def _most_different(classes: Floats, components: Floats) -> Floats:
    """The components, turned so that the class matrices differ most along the first."""
    mean, spread = classes.mean(axis=0), np.zeros((len(components),) * 2)
    for matrix in classes:
        gap = components @ (matrix - mean) @ components.T
        spread += gap @ gap
    turned: Floats = _leading(spread)[1] @ components
    return turned


def _leading(matrix: Floats) -> tuple[Any, Any]:
    """Eigenvalues from the largest down, and their eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0.0), vectors.T[::-1]
