"""The `Input` of a fit whose X is more than a plain array: a frame, a sparse matrix or a `Summary`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.generic import Model
from rgml_numba.core.validation import as_weights
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.arguments import Input, Rereadable, read_per_row
from rgml_numba.data.columns.cells import Cells
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.schema import with_drawn_levels
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.notices import gathered
from rgml_numba.data.rows import require_width, rows_among
from rgml_numba.data.sampling.summary import Summary, chunk_weights, in_proportion, is_unweighted, weighted_rows
from rgml_numba.data.supervision.labels import label_array, notify_of_unlabelled, read_labels
from rgml_numba.data.supervision.subsets import of_rows
from rgml_numba.data.tables import as_source, learn, read_as

_ENCODED_CELLS = 1 << 22


def of_table(X: Any, y: Any, sample_weight: ArrayLike | None, reader: Model | None, columns: Any) -> Input:
    """A frame's rows that have no label play no part, not even in the schema."""
    notify_if_reordered(X, y=y, sample_weight=sample_weight)
    source = as_source(X, columns if reader is None else reader.schema)
    y, weights, labelled = read_per_row(y, sample_weight, source.shape[0], isinstance(source, Cells))
    if labelled is None:
        return _encoded(source, y, weights, reader, columns)
    notify_of_unlabelled(len(y) - int(labelled.sum()), len(y))
    y = label_array(y[labelled].tolist()) if y.dtype.hasobject else y[labelled]
    weights = None if weights is None else as_weights(weights[labelled], len(y))
    with rows_among(np.flatnonzero(labelled)):
        given = _encoded(source[labelled], y, weights, reader, columns)
    with rows_among(np.flatnonzero(~labelled)), gathered():
        return given._replace(labelled=labelled, unlabelled=read_as(Model(**given.columns), source[~labelled]))


def of_summary(
    summary: Summary, y: Any, weighted: bool, reader: Model | None, columns: Any
) -> tuple[Input, Ints]:
    """The sample, from which the schema is learned too, and its rows' places in the data.

    Unless it may be `weighted`, or the data came with weights, it is thinned to the classes' true proportions.
    `y` is `...` for the summary's own labels, and otherwise None or supervision of the whole data.
    """
    if summary.n_unlabelled:
        notify_of_unlabelled(summary.n_unlabelled, summary.n_rows)
    table, positions, (_, labels, weights) = summary._table, summary.positions, weighted_rows(summary)
    if y is not ...:
        y, weights = of_rows(y, positions, summary.n_rows), None if (summary.weights == 1).all() else weights
    else:
        y = labels
        if not weighted and is_unweighted(summary):
            kept = in_proportion(summary)
            table, y, weights, positions = table[kept], y[kept], None, positions[kept]
    with rows_among(positions):
        return _encoded(as_source(table, columns), y, weights, reader, columns), positions


def with_all_rows(given: Input, summary: Summary, sum_over: Callable[[Any], Any]) -> Input:
    """A summary's `Input`, with a y through which a method can read the rows that the summary dropped.

    `sum_over(task)` adds up `task(X, y, sample_weight, index)` over the data's own chunks.
    """
    if len(summary.rows) == summary.counts.sum():
        return given
    model, counts = Model(**given.columns), dict(zip(summary.classes, summary.counts.tolist(), strict=True))

    def sum_over_encoded(task: Any) -> Any:
        return sum_over(_OnEncoded(task, model, summary.columns, max(1, _ENCODED_CELLS // given.X.shape[1])))

    return given._replace(y=Rereadable(given.y, summary.positions, counts, sum_over_encoded), positions=None)


class _OnEncoded(NamedTuple):
    """A task on numbers, as one on a chunk, which it encodes `step` rows at a time."""

    task: Any
    model: Model
    columns: Any
    step: int

    def __call__(self, X: Any, y: Any, sample_weight: ArrayLike | None, index: int) -> Any:
        with gathered():  # the first reading has given its notices
            source = as_source(X, self.columns)
            labels, labelled = read_labels(y, n_rows := source.shape[0], True)
            weights = None if sample_weight is None else chunk_weights(sample_weight, n_rows)
            if labelled is not None:
                labels, weights = (
                    labels.astype(object),
                    np.where(labelled, 1.0 if weights is None else weights, 0.0),
                )
                labels[~labelled] = None
            total = None
            for first in range(0, n_rows, self.step):
                rows = slice(first, first + self.step)
                part = read_as(self.model, source[rows])
                sums = self.task(
                    part, labels[rows], None if weights is None else weights[rows], hash((index, first))
                )
                total = total + sums if total else sums
        return total


def _encoded(source: Any, y: Any, weights: Floats | None, reader: Model | None, columns: Any) -> Input:
    if reader is None:
        X, fields = learn(source, columns, y, weights)
        return Input(X, y, weights, fields)
    require_width(X := read_as(reader, source), reader.input_width)
    X = with_drawn_levels(reader.schema, X)
    fields = {"feature_names": reader.feature_names, "schema": reader.schema, "profile": reader.profile}
    knows_columns = reader.feature_names is not None or reader.schema is not None
    if not knows_columns and isinstance(source, Cells) and source.header.is_numeric:
        fields = learn(source, Columns(numbers=source.header.names), y, weights)[1]
    return Input(X, y, weights, fields)
