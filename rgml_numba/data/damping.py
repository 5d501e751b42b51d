"""Keeping a whitening map from blowing up the columns that are mostly one value.

No scaling of such a column can prevent that, as whitening undoes it. So the map's matrix M is replaced
afterwards by (M⁻¹ + E/s)⁻¹. The diagonal E holds the variance that the columns lack. s, the median variance
within the classes along the axes of the learned space, makes M's own scale irrelevant.
"""

from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.generic import declared_by
from rgml_numba.core.values import Floats, Ints, Rows, assemble, freeze
from rgml_numba.data.profile import groups_among, some_rows
from rgml_numba.data.rarity import Rarity, rarity_of
from rgml_numba.data.rounding import OF_ZERO
from rgml_numba.data.supervision.subsets import dense, means_by_code

_MOST_ROWS, _CELLS_FOR_BLAS = 4096, 4096
_EVEN = 4.0
"""A map whitens if it mixes columns, and leaves ¾ of the variances within this factor of the largest."""


class Noise(NamedTuple):
    """A map L, and what it makes of the rows and of the variance that they lack."""

    components: Floats
    factor: Floats
    """Its product with its transpose is L E Lᵀ."""
    variances: Floats
    """Within the classes, along the axes in which they vary, in ascending order."""
    unit: float
    """s, which is infinite if nothing varies within the classes."""


def noise_of(components: Floats, rarity: Rarity, X: Rows, groups: Ints, weights: Floats | None) -> Noise:
    """E is only for the share of a column that the classes leave unexplained: a rare sign of one counts."""
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    rows = rows[some_rows(len(rows), max(_MOST_ROWS, 4 * X.shape[1]))]
    groups, total = dense(groups[rows] + 1), np.asarray(X[rows], np.float64)
    total -= total[0].copy()
    weights = np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].max()
    total -= (weights := weights / weights.sum()) @ total
    units = np.where(rarity.steps > 0, rarity.steps, 2 * weights @ np.abs(total))
    units[units == 0] = 1.0
    total /= units
    within = (-means_by_code(total, groups, weights)).take(groups, axis=0)
    within += total
    within *= np.sqrt(weights * len(rows) / (len(rows) - groups.max()))[:, None]
    total *= np.sqrt(weights)[:, None]
    inside, overall = (np.einsum("ij,ij->j", each, each) for each in (within, total))
    # One row cannot vouch for a column, and each further row that has it halves the doubt.
    doubt = 0.5 ** (len(rows) * overall) / len(rows)
    steps = _on_equal_footing(components * units, total, overall > 0)
    factor = steps * (rarity.lacks / units * np.sqrt(np.minimum((inside + doubt) / (overall + doubt), 1)))
    least, rare = OF_ZERO**2 * (steps**2 @ overall).sum(), rarity.lacks > 0
    variances = _variances(within @ steps.T, least)
    unit = _middle(variances)
    if 2 * np.count_nonzero(rare) > len(variances):
        # A robust map leaves rare columns far more variance than others, and here they would set the median.
        unit = min(unit, _middle(_variances(within[:, ~rare] @ steps[:, ~rare].T, least)))
    return Noise(steps / units, factor[:, rare], variances, unit)


def _variances(images: Floats, least: float) -> Floats:
    variances: Any = np.linalg.eigvalsh(images.T @ images)
    return np.asarray(variances[variances > max(least, OF_ZERO * variances.max(initial=0))])


def _middle(ordered: Floats) -> float:
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2 if len(ordered) else np.inf


def _on_equal_footing(steps: Floats, rows: Floats, varies: Any) -> Floats:
    """The shortest map that gives these rows the same images.

    A category's indicators add up to 1, so a method may leave one out, or give their sum any weight.
    """
    if not 0 < np.count_nonzero(varies) < len(rows):
        return steps
    scatter = (rows.T @ rows)[varies][:, varies]
    scatter.flat[:: len(scatter) + 1] -= OF_ZERO * scatter.diagonal().max()
    try:
        np.linalg.cholesky(scatter)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(scatter)
        steps[:, varies] -= steps[:, varies] @ (null := axes[:, variances <= 0]) @ null.T
    return steps


def damped(components: Floats, noise: Noise) -> Floats:
    """A map with the same outputs as that of `noise`, in any coordinates, damped."""
    added = noise.factor @ noise.factor.T / noise.unit
    added.flat[:: len(added) + 1] += 1 + OF_ZERO * added.diagonal()
    return np.asarray(np.linalg.solve(np.linalg.cholesky(added), components), np.float64)


def _is_even(variances: Floats) -> bool:
    return len(variances) > 0 and bool(_EVEN * variances[len(variances) // 4] >= variances[-1])


def with_damping(model: Any, method: object, X: Rows, y: Any, weights: Floats | None) -> Any:
    """A model of X, mended as its method's `needs_damping` says."""
    declared = declared_by(getattr(model, "method", None) or method)
    wanted, components = declared.needs_damping, getattr(model, "components", None)
    is_linear = isinstance(components, np.ndarray) and components.shape[1:] == X.shape[1:]
    if wanted is False or not is_linear or not hasattr(model, "set_aside"):
        return model
    with blas_guard(X.size > _CELLS_FOR_BLAS):
        if (rarity := rarity_of(X, weights)) is None:
            return model
        components = model.components * ~rarity.constant
        # A method that does not say may whiten the classes, or all the rows.
        for told in [y if declared.needs_labels else None] if wanted else [y, None]:
            noise = noise_of(components, rarity, X, groups_among(told, np.arange(len(X)), len(X)), weights)
            if wanted or (np.count_nonzero(components, axis=1).max() > 1 and _is_even(noise.variances)):
                mended = damped(noise.components, noise) if rarity.lacks.any() else components
                return assemble(type(model), **vars(model) | {"components": freeze(mended)})
    return model
