"""Keeping a whitening map from blowing up rare levels.

An indicator that is 1 in a share q of the rows has variance q(1 − q), so whitening throws those few rows 1/√q
spreads away from all the others. No scaling of the column can prevent that, as whitening undoes it. So the map
is mended afterwards, as if every indicator had the variance of a fair coin.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.values import Floats, Rows
from rgml_numba.data.profile import groups_among, some_rows
from rgml_numba.data.schema import Schema

COIN = 0.25
_MOST_ROWS = 4096


def with_rare_levels_damped(model: Any, schema: object, X: Rows, y: Any) -> Any:
    """A model of the matrix X that `schema` made, mended if its method whitens."""
    if isinstance(schema, Schema) and getattr(getattr(model, "method", None), "_whitens", False):
        return replace(model, components=damped(model.components, schema, X, y))
    return model


def damped(components: Floats, schema: Schema, X: Rows, y: Any) -> Floats:
    """The L of (M⁻¹ + E/s)⁻¹, where E is diagonal and holds what each indicator's variance lacks of ¼.

    s, the median variance within the classes along the axes of the learned space, makes M's own scale
    irrelevant.
    """
    if not (indicators := schema.indicators).any():
        return components
    components, rows = components.copy(), some_rows(len(X), _MOST_ROWS)
    # A category's indicators add up to 1, so this changes no distance. It puts every level on the same footing.
    for encoding, columns in zip(schema.encodings, schema.slices, strict=True):
        if encoding.kind == "category" and columns.stop - columns.start > 1:
            components[:, columns] -= components[:, columns].mean(axis=1, keepdims=True)
    with single_threaded_blas():
        if not (unit := _median_variance(X[rows] @ components.T, groups_among(y, rows, len(X)) + 1)):
            return components
        added = components[:, indicators] * np.sqrt((COIN - X[rows][:, indicators].var(axis=0)).clip(0) / unit)
        values, axes = np.linalg.eigh(added @ added.T)
        return np.asarray((axes / np.sqrt(1 + values.clip(0))) @ (axes.T @ components))


def _median_variance(Z: Floats, groups: Any) -> float:
    sums = np.zeros((groups.max() + 1, Z.shape[1]))
    np.add.at(sums, groups, Z)
    within = Z - (sums / np.bincount(groups).clip(1)[:, None])[groups]
    variances = np.linalg.eigvalsh(within.T @ within / len(Z))
    real = variances[variances > 1e-12 * np.median(np.square(Z - Z.mean(axis=0)).sum(axis=1))]
    return float(np.median(real)) if len(real) else 0.0
