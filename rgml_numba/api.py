"""The public doors to `fit`, `transform` and `summarize`: in memory, or through Dask."""

from typing import Any

from numpy.typing import ArrayLike

from rgml_numba.core import generic
from rgml_numba.core.generic import Fitted, Method, Model, door_to
from rgml_numba.core.values import Floats, Seed
from rgml_numba.data import boundary, summary
from rgml_numba.data.summary import Summary


@door_to(generic.fit)
def fit(
    method: Method[Fitted],
    X: Any,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Fitted:
    """Learn a model from a table. `@rg.fit.register` adds a `Method` of your own.

    A solver that stops short gives a `ConvergenceWarning`, and says why in the model's `solution`.

    Parameters
    ----------
    method
        How to learn, such as `rg.RGML()`. Its type decides that of the model.
    X
        The rows: an array (n, p), a data frame, a Dask collection or a `Summary`.
    y
        A label for each row, or other supervision such as `Pairs`.
    seed
        An integer or a NumPy `Generator`. The same seed gives the same model.
    sample_weight
        A non-negative weight for each row.
    start
        An earlier model to start from, for the methods that can.

    Examples
    --------
    >>> metric = rg.fit(rg.RGML(), X, y)
    >>> metric.components.shape, metric.solution.converged
    ((13, 13), True)
    """
    model: Fitted
    if _is_dask(X):
        from rgml_numba.dask.chunks import one_label

        generic.implementation_of(method)
        boundary.require_labels(method, y)
        sample = summarize(X, one_label(X) if y is None else y, seed=seed, sample_weight=sample_weight)
        model = boundary.fit_summary(method, sample, seed=seed, start=start, labelled=y is not None)
    else:
        model = boundary.fit(method, X, y, seed=seed, sample_weight=sample_weight, start=start)
    generic.warn_if_unconverged(model)
    return model


@door_to(generic.transform)
def transform(model: Model, X: Any) -> Floats:
    """Map rows to the space in which Euclidean distance is the learned distance.

    `@rg.transform.register` adds a `Model` of your own, whose implementation gets X as a finite array.

    Parameters
    ----------
    model
        What `fit` or `load` returned.
    X
        The rows. A frame's columns are matched by name, and a Dask collection gives a lazy one.

    Examples
    --------
    >>> rg.transform(rg.fit(rg.RGML(n_components=2), X, y), X).shape
    (178, 2)
    """
    if _is_dask(X):
        from rgml_numba.dask import transform_collection

        return transform_collection(model, X)  # type: ignore[no-any-return]
    return boundary.transform(model, X)


def summarize(
    X: Any,
    y: Any,
    *,
    seed: Seed = 0,
    sample_weight: Any = None,
    first_row: int = 0,
    rows_per_class: int | None = None,
    max_rows: int | None = None,
) -> Summary:
    """A bounded sample of each class, which `merge` joins with others and `fit` takes in place of X and y."""
    options: dict[str, Any] = {
        "sample_weight": sample_weight,
        "rows_per_class": rows_per_class,
        "max_rows": max_rows,
    }
    if not _is_dask(X):
        return summary.summarize(X, y, seed=seed, first_row=first_row, **options)
    from rgml_numba.dask import summarize_collection

    if first_row:
        raise ValueError("first_row numbers the rows of one chunk; a Dask collection numbers its own")
    return summarize_collection(X, y, seed=seed, **options)


def _is_dask(X: object) -> bool:
    return hasattr(X, "__dask_graph__")
