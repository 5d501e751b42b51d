"""A fitted model applied lazily, chunk by chunk."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.dask import chunks
from rgml_numba.data.boundary import output_width, read_for, transform
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.notices import gathered
from rgml_numba.data.rows import rows_counted_from
from rgml_numba.metric.linear import Metric


def transform_collection(model: object, X: Any) -> Any:
    """`rg.transform` for a Dask array or data frame. Nothing is computed yet.

    An array gives an array, and a data frame gives one with the same index and the columns z1, z2, ...

    Parameters
    ----------
    model
        What `fit` or `load` returned.
    X
        The collection.

    Examples
    --------
    >>> import dask.array as da
    >>> from rgml_numba.dask import transform_collection
    >>> transform_collection(rg.fit(rg.RGML(n_components=2), X, y), da.from_array(X, chunks=50)).shape
    (178, 2)
    """
    from rgml_numba.classifier import Classifier  # here, so that workers need not load Numba

    X = chunks.as_row_chunked(X)
    # Wrong columns are refused before any work starts.
    with gathered():
        blank = np.full((1, X.shape[1]), None if isinstance(getattr(model, "schema", None), Schema) else 0.0)
        read_for(model, blank if chunks.is_array(X) else _frame(blank, None, X.columns))
    width = output_width(model, X.shape[1])
    # The model travels with every task, so leave behind the large parts that transform does not read.
    model = model.metric if isinstance(model, Classifier) else model
    model = replace(model, solution=None) if type(model) is Metric else model
    empty = np.empty((0, width))
    if chunks.is_array(X):
        return X.map_blocks(partial(_transform_block, model, width), chunks=(X.chunks[0], (width,)), meta=empty)
    return X.map_partitions(partial(_transform_partition, model, width), meta=_as_frame(empty, None))


def _transform_block(model: object, width: int, X: Any, block_info: Any) -> Floats:
    index, first_row = block_info[0]["chunk-location"][0], block_info[0]["array-location"][0][0]
    is_known = not np.isnan(block_info[0]["shape"][0])
    return _transform_chunk(X, model, width, index, int(first_row) if is_known else None)


def _transform_partition(model: object, width: int, X: Any, partition_info: Any) -> Any:
    return _as_frame(_transform_chunk(X, model, width, partition_info["number"], None), X.index)


def _transform_chunk(X: Any, model: object, width: int, index: int, first_row: int | None) -> Floats:
    with chunks.inside_chunk(index, first_row), rows_counted_from(first_row or 0):
        return transform(model, X) if len(X) else np.empty((0, width))


def _as_frame(Z: Floats, index: Any) -> Any:
    return _frame(Z, index, [f"z{column + 1}" for column in range(Z.shape[1])])


def _frame(values: Any, index: Any, columns: Any) -> Any:
    import pandas as pd  # here, since it costs each worker on an array 60 MB

    return pd.DataFrame(values, index, columns)
