"""`fit`, `transform` and `summarize` as users call them: on a table in memory, or through Dask."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core import generic
from rgml_numba.core.generic import Fitted, Method, Model, entry_point_for
from rgml_numba.core.progress import Progress, reported
from rgml_numba.core.values import Floats, Seed
from rgml_numba.data import boundary

if TYPE_CHECKING:
    from rgml_numba.data.columns.options import Columns
    from rgml_numba.data.columns.schema import Schema
    from rgml_numba.data.sampling.summary import Summary


@entry_point_for(generic.fit)
def fit(
    method: Method[Fitted],
    X: Any,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
    columns: "Columns | Schema | None" = None,
    progress: Progress = None,
) -> Fitted:
    """Learn a model from a table. `@rg.fit.register` adds a `Method` of your own.

    A solver that stops short gives a `ConvergenceWarning`, and says why in the model's `solution`.

    Parameters
    ----------
    method
        How to learn, such as `rg.RGML()`. Its type decides that of the model.
    X
        The rows: an array (n, p), a SciPy sparse matrix, a Dask collection, a `Summary`, a list of dicts,
        or a pandas, polars or Arrow frame, which may have categories, dates, text and gaps.
    y
        A label for each row, or other supervision such as `Pairs`. A frame's rows that have no label are set
        aside, with a `DataWarning`.
    seed
        An integer or a NumPy `Generator`. The same seed gives the same model.
    sample_weight
        A non-negative weight for each row.
    start
        An earlier model to start from, for the methods that can.
    columns
        `Columns`, to say how some columns are to be read, or an earlier model's `schema`, to read them as it
        does.
    progress
        A function `progress(done, total)`, which a long fit calls as it goes, and any fit at its end. `done`
        never falls, and only the last call has `done == total`. An exception in it stops the fit. The
        reading of a Dask collection is reported too, unless a cluster does it.

    Examples
    --------
    >>> metric = rg.fit(rg.RGML(), X, y)
    >>> metric.components.shape, metric.solution.converged
    ((13, 13), True)
    """
    fit_table: Any = boundary.fit
    if type(X) is not np.ndarray and _is_dask(X):
        from rgml_numba.dask.summaries import fit_collection as fit_table
    if progress is not None:
        fit_table = partial(reported, progress, fit_table)
    model: Fitted = fit_table(
        method, X, y, seed=seed, sample_weight=sample_weight, start=start, columns=columns
    )
    generic.warn_if_unconverged(model)
    return model


@entry_point_for(generic.transform)
def transform(model: Model, X: Any) -> Floats:
    """Map rows to the space in which Euclidean distance is the learned distance.

    `@rg.transform.register` adds a `Model` of your own, whose implementation gets X as a finite array.

    Parameters
    ----------
    model
        What `fit` or `load` returned.
    X
        The rows, or one record: a dict, a named tuple or a pandas row. Columns and keys are matched by name. A
        model of one text column also takes strings, and a Dask collection gives a lazy one.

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
    columns: "Columns | Schema | None" = None,
) -> "Summary":
    """A bounded sample of each class, which `merge` joins with others and `fit` takes in place of X and y.

    Parameters
    ----------
    X
        A table of any kind that `fit` takes, or a chunk of one. The schema is learned later, from the sample.
    y
        A label for each row, or `PartlyLabelled`. For a Dask data frame, it may be the name of a column.
    seed
        Use one integer for all the chunks of a table.
    sample_weight
        A non-negative weight for each row. Heavier rows are likelier to be kept, and those of weight 0 never
        are.
    first_row
        The chunk's place in the whole table. With it, errors and `set_aside.rows` count rows over the whole,
        and the merged sample does not depend on where the table was cut.
    rows_per_class
        The most rows that a class keeps. By default only `max_rows` bounds it.
    max_rows
        The most rows in all. The default is as many as fill 128 MB.
    columns
        As for `fit`. The summary remembers it, and keeps no cell of a column that it ignores.

    Examples
    --------
    >>> summary = rg.summarize(X, y, rows_per_class=40)
    >>> summary
    Summary(120 of 178 rows, 13 features, 3 classes)
    >>> rg.fit(rg.RGML(), summary).classes
    (0, 1, 2)
    """
    if _is_dask(X):
        from rgml_numba.dask import summarize_collection as summarize_table
    else:
        from rgml_numba.data.sampling.summary import summarize as summarize_table  # type: ignore[assignment]
    options = {"rows_per_class": rows_per_class, "max_rows": max_rows, "columns": columns}
    return summarize_table(X, y, seed=seed, sample_weight=sample_weight, first_row=first_row, **options)


def _is_dask(X: object) -> bool:
    """xarray has Dask's methods whatever it holds."""
    return hasattr(type(X), "__dask_graph__") and (
        not hasattr(type(X), "coords") or _is_dask(getattr(X, "data", None))
    )
