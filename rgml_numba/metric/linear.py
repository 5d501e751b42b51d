"""The learned metric, and what can be computed from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.generic import transform
from rgml_numba.core.limits import require_memory
from rgml_numba.core.validation import require_finite, row_blocks
from rgml_numba.core.values import ArrayValue, Floats
from rgml_numba.data.rows import as_rows, column_names
from rgml_numba.solvers.solution import Solution


@dataclass(frozen=True)
class SetAside:
    """What a fit did not use: positions of rows and columns, and labels of classes."""

    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
    classes: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Metric(ArrayValue):
    """The map Z = (X − offset) Lᵀ, scaled to unit length if `normalize`, with L = `components` (d, p).

    `classes` holds every label seen. RGML's class matrices follow its order, less `set_aside.classes`, in the
    coordinates `basis @ x`, which are the features themselves where `basis` is None.
    """

    components: Floats
    offset: Floats
    normalize: bool = False
    method: Any = None
    solution: Solution | None = None
    classes: tuple[Any, ...] = ()
    feature_names: tuple[str, ...] | None = None
    set_aside: SetAside = SetAside()
    basis: Floats | None = None


@transform.register
def _transform_linear(metric: Metric, X: ArrayLike) -> Floats:
    rows = as_model_input(X, metric.components.shape[1], metric.feature_names)
    Z = np.empty((len(rows), len(metric.components)))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in row_blocks(rows):
            np.matmul(np.subtract(rows[block], metric.offset, order="C"), metric.components.T, out=Z[block])
            if metric.normalize:
                lengths = np.linalg.norm(Z[block], axis=1, keepdims=True)
                Z[block] /= np.where(lengths > 0, lengths, 1.0)
    require_finite(Z, "X is too large for this metric: the result")
    return Z


def as_model_input(X: ArrayLike, n_features: int, feature_names: tuple[str, ...] | None) -> Any:
    """Finite rows with a model's columns. A data frame's columns are matched by name."""
    names = column_names(X)
    if names is not None and feature_names is not None and names != feature_names:
        missing = [name for name in feature_names if name not in names]
        if missing:
            raise ValueError(f"X lacks columns that the model was fitted on: {', '.join(missing)}")
        X = X[list(feature_names)]  # type: ignore[index, call-overload]
    rows = as_rows(X)
    if rows.shape[1] != n_features:
        raise ValueError(f"X has {rows.shape[1]} columns (features), but the model was fitted on {n_features}")
    require_finite(rows, "X")
    return rows


def with_feature_names(model: Any, names: tuple[str, ...] | None) -> Any:
    """Any model, as if it had been fitted on a frame with these columns."""
    if names is None:
        return model
    if hasattr(model, "metric"):
        model = replace(model, metric=with_feature_names(model.metric, names))
    # A head reads its names from its metric.
    return model if model.feature_names == names else replace(model, feature_names=names)


def with_fixed_signs(components: Floats) -> Floats:
    """The same map, with the largest entry of each row positive."""
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=1, keepdims=True), axis=1)
    return np.where(largest < 0, -components, components)


def mahalanobis_matrix(metric: Metric) -> Floats:
    """M = LᵀL, so that d(x, y)² = (x − y)ᵀ M (x − y) before any normalising."""
    if not isinstance(metric, Metric):
        raise ValueError(f"only a Metric is a linear map with a matrix, not a {type(metric).__name__}")
    require_memory(8.0 * len(metric.offset) ** 2, "The Mahalanobis matrix", "use metric.components instead")
    return metric.components.T @ metric.components
