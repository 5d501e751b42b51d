"""Shrinkage, damping, stretch and fewer components: what happens to RGML's centre after it is solved."""

from typing import Any

import numpy as np

from rgml_numba.core.values import Floats, Ints, Rows, assemble, freeze
from rgml_numba.data.damping import damped, noise_of
from rgml_numba.data.rarity import rarity_of
from rgml_numba.data.supervision.subsets import dense, means_by_code
from rgml_numba.methods.rgml.pairs.sampling import Unseen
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
    order = np.argsort(lengths)
    shares = np.cumsum(weights[order])
    return float(lengths[order[(shares / shares[-1]).searchsorted(0.5)]] / chdtri(whitened.shape[1], 0.5))


def reshaped(
    metric: Metric,
    X: Rows,
    codes: Ints,
    weights: Floats | None = None,
    has_mode: bool = True,
    unseen: Unseen | None = None,
) -> Metric:
    """A solved metric, with the map that its options and rows call for. The rows all have positive weight."""
    assert metric.solution is not None
    assert metric.solution.point is not None
    method, basis, matrices = metric.method, metric.basis, metric.solution.point.matrices
    shrinkage, turns = method.shrinkage, method.stretch or method.n_components
    if method.ridge:
        columns = X.shape[1] - len(metric.set_aside.columns)
        shrinkage = max(shrinkage, least_shrinkage(len(X), int(np.count_nonzero(np.bincount(codes))), columns))
    rarity = rarity_of(X, weights) if method.ridge and has_mode and not unseen else None
    rarity = rarity if rarity and rarity.lacks.any() else None
    if not (shrinkage or turns or rarity or unseen):
        return metric

    if unseen:
        matrices = matrices + np.vdot(unseen.gauge, matrices[0]) * unseen.scatter
    shares = np.ones(len(X)) if weights is None else weights
    if shrinkage or turns or unseen:
        variances = shares @ (X - metric.offset) ** 2 / shares.sum()
        components = shrunk_whitening(
            matrices[0], variances if basis is None else basis**2 @ variances, shrinkage
        )
    else:  # the solver's own map is finite even in units that make its matrix overflow
        components, basis = metric.components, None
    if rarity:
        whole = components if basis is None else components @ basis
        components = damped(components, noise_of(whole, rarity, X, codes, weights))
    if turns:
        rows = X - metric.offset if basis is None else (X - metric.offset) @ basis.T
        centers = _class_centers(matrices[0], rows, codes, shares) @ components.T
        between, directions = _leading(centers.T @ centers)
        components = np.sqrt(1 + method.stretch * between)[:, None] * (directions @ components)
        rank = min(len(centers) - 1, int(np.count_nonzero(between > 1e-12 * between[0])))
        if rank < min(method.n_components or 0, len(components)):
            components[rank:] = _most_different(matrices[1:], components[rank:])
    if basis is not None:
        components = components @ basis
    if turns:
        missing = max(0, (method.n_components or 0) - len(components))
        components = np.pad(with_fixed_signs(components[: method.n_components]), ((0, missing), (0, 0)))
    components = freeze(np.ascontiguousarray(components, dtype=np.float64))
    return assemble(Metric, **vars(metric) | {"components": components})


def _class_centers(center: Floats, rows: Floats, codes: Ints, weights: Floats) -> Floats:
    """Robust class centres, less their mean, in units of the data's scale and times √π.

    Their Gram matrix is B. They are weighted means whose weights fall as a Student-t's with distance.
    """
    order = np.argsort(codes, kind="stable")
    factor, codes, weights = np.linalg.cholesky(center), dense(codes)[order], weights[order]
    rows = (rows[order] - rows[0]) @ np.linalg.inv(factor).T

    # Tyler's A has no scale: give it the one at which the median of sᵀA⁻¹s/2 is that of χ²_p.
    first, count = codes.searchsorted(codes), np.bincount(codes)[codes]
    partners = (first + (np.arange(len(rows)) - first + count // 2) % count).astype(np.int64)
    rows /= np.sqrt(chi_squared_scale(rows - rows[partners], weights * weights[partners]) / 2)

    trust = weights
    for _ in range(_CENTER_STEPS):
        centers = means_by_code(rows, codes, trust)
        residuals = rows - centers[codes]
        trust = weights / (_CENTER_DOF + np.einsum("ij,ij->i", residuals, residuals))
    priors = np.bincount(codes, weights) / weights.sum()
    scaled: Floats = np.sqrt(priors)[:, None] * (centers - priors @ centers) @ factor.T
    return scaled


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
