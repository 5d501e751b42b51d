"""Keeping a whitening map from blowing up the columns that are mostly one value.

A column that leaves its usual value in a share q of the rows, by about r, has a variance of about q(1 − q)r².
So whitening throws those few rows 1/√q spreads away from all the others. No scaling of the column can prevent
that, as whitening undoes it. The map is mended afterwards instead, as if q were no less than `LEAST_SHARE`. A
column of continuous values has no usual one, and is left alone.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.validation import row_blocks
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.profile import groups_among, some_rows
from rgml_numba.data.rounding import OF_ZERO, rounding_errors

LEAST_SHARE = 0.4
"""Short of ½, so that the usual value is the median of any fair sample."""

_PROBES, _MOST_ROWS = 256, 4096
_EVEN = 4.0
"""A map whitens if three quarters of the variances that it leaves are within this factor of the largest."""


class Rarity(NamedTuple):
    """Each column's r, and the root of the variance that it lacks: 0 unless it is mostly one value."""

    steps: Floats
    lacks: Floats
    constant: Any
    """Which columns are one value throughout, up to rounding."""


@np.errstate(over="ignore")
def rarity_of(X: Rows, weights: Floats | None = None) -> Rarity | None:
    """None if no column is mostly one value."""
    weights = np.ones(len(X)) if weights is None else weights / weights.max()
    if not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    ends, near = np.cumsum(weights), 2 * rounding_errors(X)
    places = ends.searchsorted((some_rows(len(X), _PROBES) + 0.5) * (ends[-1] / len(X)))
    probes, half = np.sort(X[places].astype(np.float64), axis=0), len(places) // 2
    if not len(found := np.flatnonzero((probes[half:] - probes[: len(places) - half]).min(axis=0) <= near)):
        return None
    shares, steps, lacks = np.zeros((3, X.shape[1]))
    for block in row_blocks(X):
        gaps = np.abs(X[block, found] - probes[half, found])
        gaps *= gaps > near[found]
        shares[found] += weights[block] @ (gaps > 0) / ends[-1]
        units = gaps.max(axis=0) + np.finfo(float).tiny  # so that no square overflows
        steps[found] = np.hypot(steps[found], units * np.sqrt(weights[block] @ (gaps / units) ** 2 / ends[-1]))
    constant, rare = np.zeros(X.shape[1], bool), (shares > 0) & (shares < LEAST_SHARE)
    constant[found], steps = shares[found] == 0, steps / np.sqrt(np.where(rare, shares, np.inf))
    lacks[rare] = steps[rare] * np.sqrt(LEAST_SHARE * (1 - LEAST_SHARE) - (shares * (1 - shares))[rare])
    return Rarity(steps, lacks, constant) if (constant | rare).any() else None


def damped_spreads(X: Floats, weights: Floats) -> Floats:
    """Each column's standard deviation, with the variance that it lacks."""
    variances = np.average((X - np.average(X, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
    rarity = rarity_of(X, weights)
    return np.asarray(np.hypot(np.sqrt(variances), rarity.lacks if rarity else 0.0))


class Noise(NamedTuple):
    """A map L, a factor of L E Lᵀ, where the diagonal E is what the columns lack, and the rows' images."""

    components: Floats
    factor: Floats
    within: Floats
    """The images less their class's mean, scaled so that their Gram matrix is the covariance."""
    total: Floats
    """Likewise, less the mean of all."""


def noise_of(components: Floats, rarity: Rarity, X: Rows, groups: Ints, weights: Floats | None) -> Noise:
    """E is only for the share of a column that the classes leave unexplained: a rare sign of one counts."""
    rows = some_rows(len(X), max(_MOST_ROWS, 4 * X.shape[1]))
    weights = np.ones(len(X)) if weights is None else weights
    if not len(rows := rows[weights[rows] > 0]):
        rows = np.flatnonzero(weights)[:_MOST_ROWS]
    _, firsts, groups = np.unique(groups[rows], return_index=True, return_inverse=True)
    weights, total = weights[rows] / weights[rows].max(), X[rows].astype(np.float64)
    weights /= weights.sum()
    total -= total[0]
    total -= weights @ total
    units = np.where(rarity.steps > 0, rarity.steps, np.ptp(total, axis=0))
    units[units == 0] = 1.0
    total /= units
    sums = np.zeros((len(firsts), X.shape[1]))
    np.add.at(sums, groups, weights[:, None] * total)
    within = total - (sums / np.bincount(groups, weights)[:, None])[groups]
    within *= np.sqrt(weights * len(rows) / (len(rows) - len(firsts) + 1))[:, None]
    total *= np.sqrt(weights)[:, None]
    inside, overall = (len(rows) * np.einsum("ij,ij->j", each, each) for each in (within, total))
    # One row cannot vouch for a column, and each further row that has it halves the doubt.
    doubt = 0.5**overall
    steps = _on_equal_footing(components * units, total)
    factor = steps * (rarity.lacks / units * np.sqrt(((inside + doubt) / (overall + doubt)).clip(max=1)))
    return Noise(steps / units, factor[:, rarity.lacks > 0], within @ steps.T, total @ steps.T)


def _on_equal_footing(steps: Floats, rows: Floats) -> Floats:
    """The shortest map that gives these rows the same images.

    A category's indicators add up to 1, so a method may leave one out, or give their sum any weight.
    """
    if len(rows) <= np.count_nonzero(varies := rows.any(axis=0)):
        return steps
    variances, axes = np.linalg.eigh((rows.T @ rows)[np.ix_(varies, varies)])
    null = axes[:, variances <= OF_ZERO * variances.max(initial=0)]
    steps[:, varies] -= steps[:, varies] @ null @ null.T
    return steps


def damper(noise: Noise) -> Floats:
    """T, for which TL is the map of (M⁻¹ + E/s)⁻¹.

    s, the median variance within the classes along the axes of the learned space, makes M's own scale
    irrelevant.
    """
    if not len(variances := _variances(noise.within, noise.total)):
        return np.eye(len(noise.factor))
    factor = noise.factor / np.sqrt(np.median(variances))
    values, axes = np.linalg.eigh(factor @ factor.T)
    matrix: Floats = (axes / np.sqrt(1 + values.clip(0))) @ axes.T
    return matrix


def _variances(rows: Floats, total: Floats) -> Floats:
    """Along the axes in which the rows vary, in ascending order."""
    variances: Any = np.linalg.eigvalsh(rows.T @ rows)
    return np.asarray(variances[variances > OF_ZERO * np.median(np.square(total).sum(axis=1)) * len(total)])


def _whitens(components: Floats, noise: Noise) -> bool:
    """Whether a map mixes the columns so as to even out their variances, within the classes or over all."""
    spectra = (_variances(rows, noise.total) for rows in (noise.within, noise.total))
    mixes = np.count_nonzero(components, axis=1).max() > 1
    return mixes and any(len(each) and _EVEN * each[len(each) // 4] >= each[-1] for each in spectra)


def with_damping(model: Any, method: object, X: Rows, y: Any, weights: Floats | None) -> Any:
    """A model of X, mended as its method's `needs_damping` says."""
    method = getattr(model, "method", None) or method
    wanted, components = getattr(method, "needs_damping", None), np.asarray(getattr(model, "components", ()))
    if wanted is False or not hasattr(model, "set_aside") or components.shape[1:] != X.shape[1:]:
        return model
    with single_threaded_blas():
        if (rarity := rarity_of(X, weights)) is None:
            return model
        ignores_y = wanted and not getattr(method, "needs_labels", False)
        groups = groups_among(None if ignores_y else y, np.arange(len(X)), len(X))
        noise = noise_of(components * ~rarity.constant, rarity, X, groups, weights)
        if not (wanted or _whitens(components, noise)):
            return model
        damped = damper(noise) @ noise.components if rarity.lacks.any() else components * ~rarity.constant
        return replace(model, components=damped)
