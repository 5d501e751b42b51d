"""Summarise each chunk where it lies, and merge the summaries up a tree."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np

from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Seed
from rgml_numba.dask import chunks
from rgml_numba.data.summary import Summary, merge, summarize

_FAN_IN = 4  # a merge holds this many summaries at once


def summarize_collection(
    X: Any, y: Any, *, seed: Seed = 0, sample_weight: Any = None, **bounds: int | None
) -> Summary:
    """`summarize` for a Dask array or data frame, with the same `rows_per_class` and `max_rows`.

    `y` and `sample_weight` are each a Dask array or series, values in memory, or the name of a column of `X`.
    """
    X = chunks.as_row_chunked(X)
    given = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
    named = {role: name for role, name in given.items() if _names_a_column(X, name, role)}
    apart = {role: values for role, values in given.items() if role not in named}
    row_chunks = chunks.split(X)
    lengths, pieces = _aligned(X, row_chunks, apart)
    first_rows = [None] * len(row_chunks) if lengths is None else chunks.first_rows(lengths)

    columns = X.shape[1] if chunks.is_array(X) else tuple(X.columns)
    summarize_chunk = dask.delayed(_Summarizer(columns, named, as_seed(seed), bounds).summarize_chunk)
    level = [
        summarize_chunk(chunk, index, first_row, **{role: pieces[role][index] for role in pieces})
        for index, (chunk, first_row) in enumerate(zip(row_chunks, first_rows, strict=True))
    ]
    while len(level) > 1:
        level = [dask.delayed(_join)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    with chunks.locating_unreadable(row_chunks, *pieces.values()):
        summary: Summary | None = level[0].compute()
    if summary is None:
        raise ValueError("X is empty: it has no rows")
    return summary


def _names_a_column(X: Any, name: object, role: str) -> bool:
    if chunks.is_array(X) or not isinstance(name, str | int):
        return False
    if name not in X.columns:
        raise ValueError(f"{role} names no column of X: {name!r} is not among {list(X.columns)}")
    return True


def _aligned(
    X: Any, row_chunks: list[Any], columns: dict[str, Any]
) -> tuple[tuple[int, ...] | None, dict[str, list[Any]]]:
    """Each column cut as X is, and the chunks' lengths, which cost a pass and are measured only if needed."""
    lazy = {role: column for role, column in columns.items() if dask.is_dask_collection(column)}
    for role, column in lazy.items():
        if getattr(column, "ndim", None) != 1:
            raise ValueError(f"{role} must be 1-dimensional: a Dask array or series")
    lengths = chunks.known_lengths(X)
    if lengths is None:
        pieces = {role: chunks.split(lazy[role]) for role in lazy if chunks.known_lengths(lazy[role]) is None}
        if all(len(pieces.get(role, ())) == len(row_chunks) for role in columns):
            return None, pieces
        lengths = chunks.measured_lengths(row_chunks)
    return lengths, {role: chunks.cut_to(lengths, column, role) for role, column in columns.items()}


@dataclass(frozen=True)
class _Summarizer:
    columns: tuple[Hashable, ...] | int  # a frame's names, or an array's count
    named: dict[str, Hashable]
    seed: int
    bounds: dict[str, Any]

    def summarize_chunk(self, X: Any, index: int, first_row: int | None, **given: Any) -> Summary | None:
        """The chunk's summary, with positions counted from the chunk's start, or None if it has no rows."""
        with chunks.inside_chunk(index, first_row):
            if not len(X) and not any(map(len, given.values())):
                return None
            columns = tuple(X.columns) if isinstance(self.columns, tuple) else X.shape[1]
            if columns != self.columns:
                raise ValueError(f"it has columns {columns}, but X has columns {self.columns}")
            if self.named:
                given |= {role: X[name] for role, name in self.named.items()}
                X = X.drop(columns=list(self.named.values()))
            seed = np.random.default_rng((self.seed, index)) if first_row is None else self.seed
            summary = summarize(X, seed=seed, first_row=first_row or 0, **given, **self.bounds)
        return replace(summary, positions=summary.positions - (first_row or 0))


def _join(*neighbours: Summary | None) -> Summary | None:
    """Merge summaries of consecutive runs of rows, counting positions from the start of the first."""
    summaries = [summary for summary in neighbours if summary is not None]
    if not summaries:
        return None
    first_rows = chunks.first_rows([summary.n_rows for summary in summaries])
    shifted = (
        replace(s, positions=s.positions + first) for s, first in zip(summaries, first_rows, strict=True)
    )
    try:
        return merge(*shifted)
    except ValueError as error:
        raise chunks.ChunkError(str(error)) from None
