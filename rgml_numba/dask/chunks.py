"""Collections as lists of chunks of rows, and errors that say which chunk is at fault."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask
import dask.array
import numpy as np

from rgml_numba.core.validation import in_memory, is_shuffle_barrier
from rgml_numba.data.supervision.labels import as_labels

_READING_ERRORS = (OSError, ValueError, EOFError, KeyError)


class ChunkError(ValueError):
    """A fault in the data whose place is known."""


def is_array(collection: object) -> bool:
    return isinstance(collection, dask.array.Array)


def unwrapped(values: Any) -> Any:
    """The array inside an xarray one. Anything else is itself."""
    return values.data if hasattr(type(values), "coords") else values


def as_column(values: Any, name: str) -> Any:
    """A collection of one value per row, from one that may have a single column instead."""
    if getattr(values, "ndim", None) == 2 and values.shape[1] == 1:
        return values[:, 0] if is_array(values) else values[values.columns[0]]
    if getattr(values, "ndim", None) != 1:
        raise ValueError(f"{name} must be 1-dimensional: a Dask array or series")
    return values


def require_same_shuffles(row_chunks: Sequence[Any], pieces: Sequence[Any], name: str) -> None:
    """Raise unless X and a column come out of the very same shuffles: each run orders the rows anew."""
    if _shuffles(row_chunks) != _shuffles(pieces):
        raise ValueError(
            f"X and {name} do not come out of the same shuffle or merge, so their rows would be in different "
            f"orders: pass the data frame itself with the name of the column as {name}, or persist() it first"
        )


def _shuffles(chunks: Sequence[Any]) -> set[Any]:
    """The tasks that hand out a shuffle's rows, in their order of arrival, once it has waited for them all."""
    graph = dict(chunks[0].dask)
    if not (barriers := list(filter(is_shuffle_barrier, graph))):
        return set()
    dependents = dask.core.get_deps(graph)[1]
    return {key[0] if isinstance(key, tuple) else key for barrier in barriers for key in dependents[barrier]}


def as_row_chunked(X: Any) -> Any:
    """A two-dimensional collection whose chunks hold whole rows."""
    X = unwrapped(X)
    if getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a 2-dimensional Dask array or data frame, not {X!r:.100}")
    if not is_array(X):
        return X
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: call X.compute_chunk_sizes() first")
    return X.rechunk({1: -1})


def one_label(X: Any) -> Any:
    """The label 0 for every row, cut as X is."""
    X = as_row_chunked(X)
    blocks = X if is_array(X) else X.index.to_dask_array()[:, None]
    return blocks.map_blocks(lambda rows: np.zeros(len(rows), np.int64), drop_axis=1, dtype=np.int64)


def split(collection: Any) -> list[Any]:
    """One delayed value per chunk."""
    # Optimising X and y apart would read their file twice, and could fuse their partitions unequally.
    chunks = collection.to_delayed(optimize_graph=False)
    return list(chunks.ravel() if is_array(collection) else chunks)


def known_lengths(collection: Any) -> tuple[int, ...] | None:
    """The number of rows in each chunk, if Dask knows them without reading the data."""
    return collection.chunks[0] if is_array(collection) and not np.isnan(collection.shape[0]) else None


def lengths_of(X: Any) -> tuple[int, ...]:
    """The same, at the cost of a pass if need be."""
    return known_lengths(X) or measured_lengths(split(X))


def measured_lengths(chunks: Sequence[Any]) -> tuple[int, ...]:
    with locating_unreadable(chunks):
        return _lengths(chunks)


def first_rows(lengths: Sequence[int]) -> list[int]:
    return [int(first) for first in np.cumsum((0, *lengths[:-1]))]


def cut_to(lengths: tuple[int, ...], column: Any, name: str) -> list[Any]:
    """Delayed pieces, of the given lengths, of one value per row in memory or in a collection."""
    if not dask.is_dask_collection(column):
        if hasattr(column := in_memory(column, name), "__len__") and not isinstance(column, str):
            _require_rows(len(column), sum(lengths), name)
        values = as_labels(column, sum(lengths))
        pieces = (values[first : first + n] for first, n in zip(first_rows(lengths), lengths, strict=True))
        return [dask.delayed(piece, traverse=False) for piece in pieces]
    if known_lengths(column) is None:
        chunks = split(column)
        column = dask.array.concatenate(
            [
                dask.array.from_delayed(dask.delayed(_as_objects)(chunk), (n,), object)
                for chunk, n in zip(chunks, measured_lengths(chunks), strict=True)
            ]
        )
    _require_rows(len(column), sum(lengths), name)
    return split(column.rechunk((lengths,)))


@contextmanager
def inside_chunk(index: int, first_row: int | None) -> Iterator[None]:
    """Add the chunk's place to an error in its rows. `first_row` is None where Dask does not know it."""
    try:
        yield
    except ValueError as error:
        extent = "rows counted from its start" if first_row is None else f"which starts at row {first_row}"
        raise ChunkError(f"chunk {index} ({extent}): {error}") from None


@contextmanager
def locating_unreadable(*collections: Sequence[Any]) -> Iterator[None]:
    """If a task that produces these chunks fails, say for which chunk. Dask does not, so find it by halving."""
    try:
        yield
    except ChunkError:
        raise
    except _READING_ERRORS:
        low, high = 0, len(collections[0])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if _reading_error(collections, low, middle) else (middle, high)
        if error := _reading_error(collections, low, high):
            raise ChunkError(f"chunk {low} cannot be read: {type(error).__name__}: {error}") from error
        raise


def _reading_error(collections: Sequence[Sequence[Any]], low: int, high: int) -> Exception | None:
    try:
        _lengths([chunk for chunks in collections for chunk in chunks[low:high]])
    except _READING_ERRORS as error:
        return error
    return None


def _as_objects(chunk: Any) -> Any:
    return np.asarray(as_labels(chunk, len(chunk)), object)


def _lengths(chunks: Sequence[Any]) -> tuple[int, ...]:
    return tuple(dask.compute(*map(dask.delayed(len), chunks)))


def _require_rows(n_values: int, n_rows: int, name: str) -> None:
    if n_values != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {n_values}: their lengths must match")
