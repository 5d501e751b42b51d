"""The front doors that choose between layers."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core import generic
from rgml_numba.core.values import Seed

if TYPE_CHECKING:
    from rgml_numba.data.summary import Summary


def fit(
    method: object,
    X: Any,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Any:
    """Learn a model from rows `X` and labels `y`. Warns with `ConvergenceWarning` if the solver stops short."""
    if type(X) is np.ndarray:
        model = generic.fit(method, X, y, seed=seed, sample_weight=sample_weight, start=start)
    else:
        model = _fit_other(method, X, y, seed, sample_weight, start)
    generic.warn_if_unconverged(model)
    return model


def transform(model: object, X: Any) -> Any:
    """Map rows to the space in which Euclidean distance is the learned distance. Dask input stays lazy."""
    if _is_dask(X):
        from rgml_numba.dask import transform_collection

        return transform_collection(model, X)
    return generic.transform(model, X)


def summarize(
    X: Any,
    y: Any,
    *,
    seed: Seed = 0,
    sample_weight: Any = None,
    first_row: int = 0,
    rows_per_class: int | None = None,
    max_rows: int | None = None,
) -> "Summary":
    """A bounded sample of each class, which `merge` joins with others and `fit` takes in place of X and y."""
    options: dict[str, Any] = {
        "sample_weight": sample_weight,
        "rows_per_class": rows_per_class,
        "max_rows": max_rows,
    }
    if not _is_dask(X):
        from rgml_numba.data import summary

        return summary.summarize(X, y, seed=seed, first_row=first_row, **options)
    from rgml_numba.dask import summarize_collection

    if first_row:
        raise ValueError("first_row numbers the rows of one chunk; a Dask collection numbers its own")
    return summarize_collection(X, y, seed=seed, **options)


def _fit_other(method: object, X: Any, y: Any, seed: Seed, sample_weight: Any, start: Any) -> Any:
    from rgml_numba.data.summary import Summary, fit_summary

    if _is_dask(X):
        from rgml_numba.dask.chunks import one_label
        from rgml_numba.methods.scm import needs_labels

        if y is None and not needs_labels(method):
            return replace(_fit_other(method, X, one_label(X), seed, sample_weight, start), classes=())
        return fit_summary(
            method, summarize(X, y, seed=seed, sample_weight=sample_weight), seed=seed, start=start
        )
    if not isinstance(X, Summary):
        return generic.fit(method, X, y, seed=seed, sample_weight=sample_weight, start=start)
    if y is not None or sample_weight is not None:
        raise ValueError("a Summary holds its own labels and weights: pass neither y nor sample_weight")
    return fit_summary(method, X, seed=seed, start=start)


def _is_dask(X: object) -> bool:
    return hasattr(X, "__dask_graph__")
