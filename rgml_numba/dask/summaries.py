"""Summarise each chunk where it lies, and merge the summaries up a tree."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.callbacks import Callback

from rgml_numba.core.generic import implementation_of
from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.validation import as_seed, require_fixed_order
from rgml_numba.core.values import Seed
from rgml_numba.dask import chunks
from rgml_numba.dask.cluster import memory_per_thread
from rgml_numba.data.boundary import fit, read_summary, require_labels
from rgml_numba.data.notices import gathered, notify, notify_all
from rgml_numba.data.sampling.summary import SUMMARY_BYTES, Summary, merge, rows_that_fill, summarize
from rgml_numba.data.sources import with_all_rows
from rgml_numba.data.supervision.weak import PartlyLabelled, Supervision, Tuples, index_of
from rgml_numba.methods.rgml.method import reads_every_row, sampling_seed

_FAN_IN = 4  # a merge holds this many summaries at once
_ROWS_WITH_TARGETS = 1 << 16
_ROWS_BEFORE_REREADING = 1 << 15  # of each class
_SAMPLES_IN_MEMORY = 32
"""A merge holds about nine samples, which leaves most of a worker to its libraries and its chunks."""
_READING = 0.5  # its share of a fit's progress


class _Part(NamedTuple):
    """What is known of a run of chunks. A warning on a worker would not reach the user."""

    result: Any
    notices: dict[Hashable, str]


def fit_collection(
    method: object, X: Any, y: Any, *, seed: Seed, start: Any, progress: Progress = None, **options: Any
) -> Any:
    """`rg.fit` on a sample: of each class, of all rows, or of just those that pairs or triplets name.

    RGML then reads the collection again, to learn from the rows that its sample lacks.
    """
    implementation_of(method)
    require_labels(method, y)
    are_labels = isinstance(y, PartlyLabelled) or not isinstance(y, Supervision | None)
    labels, y = (y, ...) if are_labels else (chunks.one_label(X), y)
    if isinstance(y, Supervision):
        y.require_within(n_rows := sum(chunks.lengths_of(X := chunks.as_row_chunked(X))))
        require_fixed_order(X)
        _notify_if_unsorted(X, y=y)
        options["rows_per_class"] = _ROWS_WITH_TARGETS
    if isinstance(y, Tuples):
        if options["sample_weight"] is not None:
            raise ValueError(f"{type(y).__name__} of a Dask collection take no sample_weight")
        named = np.zeros(n_rows, bool)
        named[y.named_rows()] = True
        options |= {"sample_weight": named, "rows_per_class": n_rows + 1, "max_rows": n_rows + 1}
    if rereads := are_labels and reads_every_row(method):
        options["rows_per_class"] = _ROWS_BEFORE_REREADING
    first_end = _READING / 2 if rereads else _READING
    with _counting_tasks(stage(progress, 0, first_end)):
        data = _Chunks(X, labels, options.pop("sample_weight"))
        summary = _summary_of(data, sampling_seed(method, as_seed(seed)), options)
    given = read_summary(method, summary, y, start)

    def sum_over(task: Any) -> Any:
        with _counting_tasks(stage(progress, first_end, _READING)):
            return data.sum_over(task)

    given = with_all_rows(given, summary, sum_over) if rereads else given
    return fit(method, given, seed=seed, start=start, progress=stage(progress, _READING, 1))


def _counting_tasks(progress: Any) -> Any:
    """Dask calls this after each task, unless a cluster runs them."""

    def report(key: object, result: object, graph: object, state: Any, worker: object) -> None:
        done, left = len(state["finished"]), sum(len(state[kind]) for kind in ("waiting", "ready", "running"))
        if isinstance(result, _Part):  # and not the length of a chunk, which an earlier pass may measure
            progress(done, done + left)

    return nullcontext() if progress is None else Callback(posttask=report)


def summarize_collection(
    X: Any, y: Any, *, seed: Seed = 0, sample_weight: Any = None, **options: Any
) -> Summary:
    """`rg.summarize` for a Dask array or data frame.

    Parameters
    ----------
    X
        The collection.
    y, sample_weight
        Each is a Dask array or series, values in memory, or the name of a column of `X`.
    seed
        The same seed, chunks and `max_rows` give the same summary, on any scheduler.
    **options
        `rows_per_class`, `max_rows` and `columns`, as for `rg.summarize`. Small workers lower the default of
        `max_rows`.

    Examples
    --------
    >>> import dask.array as da
    >>> from rgml_numba.dask import summarize_collection
    >>> summarize_collection(da.from_array(X, chunks=50), y, rows_per_class=10)
    Summary(30 of 178 rows, 13 features, 3 classes)
    """
    if options.pop("first_row", 0):
        raise ValueError("first_row numbers the rows of one chunk; a Dask collection numbers its own")
    return _summary_of(_Chunks(X, y, sample_weight), as_seed(seed), options)


class _Chunks:
    """A collection's chunks, each with its labels and weights."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        X = chunks.as_row_chunked(X)
        _notify_if_unsorted(X, y=y, sample_weight=sample_weight)
        self.may_lack = isinstance(y, PartlyLabelled)
        given = {"y": y.y if self.may_lack else y} | (
            {} if sample_weight is None else {"sample_weight": sample_weight}
        )
        self.named = {role: name for role, name in given.items() if _names_a_column(X, name, role)}
        apart = {role: chunks.unwrapped(values) for role, values in given.items() if role not in self.named}
        self.rows, self.columns = chunks.split(X), X.shape[1] if chunks.is_array(X) else tuple(X.columns)
        lengths, self.pieces = _aligned(X, self.rows, apart)
        for role in apart:
            chunks.require_same_shuffles(self.rows, self.pieces[role], role)
        self.first_rows = [None] * len(self.rows) if lengths is None else chunks.first_rows(lengths)

    def reduce(self, task: Callable[..., Any], join: Callable[..., Any]) -> Any:
        """Run `task(X, y, sample_weight, index, first_row)` on each chunk that has rows, and join up a tree."""
        # As a node of the graph, the task and the sample that it holds reach each worker once.
        work, run = (
            dask.delayed(_OnChunk(self.columns, self.named, task), traverse=False),
            dask.delayed(_OnChunk.run),
        )
        level = [
            run(work, chunk, index, first, **{role: pieces[index] for role, pieces in self.pieces.items()})
            for index, (chunk, first) in enumerate(zip(self.rows, self.first_rows, strict=True))
        ]
        while len(level) > 1:
            level = [
                dask.delayed(_joined)(join, *level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        with chunks.locating_unreadable(self.rows, *self.pieces.values()):
            whole: _Part = level[0].compute()
        notify_all(whole.notices)
        if whole.result is None:
            raise ValueError("X is empty: it has no rows")
        return whole.result

    def sum_over(self, task: Callable[..., Any]) -> Any:
        # Our own sample makes this graph large. The first reading has warned of any data in it.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return self.reduce(partial(_without_first_row, task), _added)


def _summary_of(data: _Chunks, seed: int, options: dict[str, Any]) -> Summary:
    options = options | {"may_lack": data.may_lack}
    if options.get("max_rows") is None and (room := memory_per_thread() / _SAMPLES_IN_MEMORY) < SUMMARY_BYTES:
        width = data.columns if isinstance(data.columns, int) else len(data.columns)
        options["max_rows"] = rows_that_fill(int(room), width)
    summary: Summary = data.reduce(partial(_summarize, seed, options), _merged)
    return summary


def _notify_if_unsorted(X: Any, **per_row: Any) -> None:
    for role, values in per_row.items() if getattr(X, "known_divisions", False) else ():
        if (index := index_of(values)) is not None and not index.is_monotonic_increasing:
            notify(f"the index of X is sorted and that of {role} is not, but their rows are paired by position")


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
    lazy = {role: chunks.as_column(c, role) for role, c in columns.items() if dask.is_dask_collection(c)}
    columns = columns | lazy
    lengths = chunks.known_lengths(X)
    if lengths is None:
        pieces = {role: chunks.split(lazy[role]) for role in lazy if chunks.known_lengths(lazy[role]) is None}
        if all(len(pieces.get(role, ())) == len(row_chunks) for role in columns):
            return None, pieces
        lengths = chunks.measured_lengths(row_chunks)
    return lengths, {role: chunks.cut_to(lengths, column, role) for role, column in columns.items()}


@dataclass(frozen=True)
class _OnChunk:
    columns: tuple[Hashable, ...] | int  # a frame's names, or an array's count
    named: dict[str, Hashable]
    task: Callable[..., Any]

    def run(self, X: Any, index: int, first_row: int | None, **given: Any) -> _Part:
        with chunks.inside_chunk(index, first_row), gathered() as notices:
            if not len(X) and not any(map(len, given.values())):
                return _Part(None, {})
            columns = tuple(X.columns) if isinstance(self.columns, tuple) else X.shape[1]
            if columns != self.columns:
                raise ValueError(f"it has columns {columns}, but X has columns {self.columns}")
            if self.named:
                given |= {role: X[name] for role, name in self.named.items()}
                X = X.drop(columns=list(self.named.values()))
            return _Part(self.task(X, given["y"], given.get("sample_weight"), index, first_row), notices)


def _summarize(
    seed: int, options: dict[str, Any], X: Any, y: Any, weights: Any, index: int, first_row: int | None
) -> Summary:
    """The chunk's summary, with positions counted from the chunk's start."""
    own = np.random.default_rng((seed, index)) if first_row is None else seed
    summary = summarize(X, y, seed=own, sample_weight=weights, first_row=first_row or 0, **options)
    return replace(summary, positions=summary.positions - (first_row or 0))


def _without_first_row(task: Callable[..., Any], *arguments: Any) -> Any:
    return task(*arguments[:-1])


def _added(results: list[Any]) -> Any:
    return sum(results[1:], results[0])


def _joined(join: Callable[[list[Any]], Any], *neighbours: _Part) -> _Part:
    results = [part.result for part in neighbours if part.result is not None]
    notices = {key: message for part in neighbours[::-1] for key, message in part.notices.items()}
    return _Part(join(results) if results else None, notices)


def _merged(summaries: list[Summary]) -> Summary:
    """Of consecutive runs of rows, with positions counted from the start of the first."""
    first_rows = chunks.first_rows([summary.n_rows for summary in summaries])
    shifted = (
        replace(s, positions=s.positions + first) for s, first in zip(summaries, first_rows, strict=True)
    )
    try:
        return merge(*shifted)
    except ValueError as error:
        raise chunks.ChunkError(str(error)) from None
