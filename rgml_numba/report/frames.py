"""A table in memory as the commands get one from a file, so that both share the page and the reader."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.auditing.findings import Audit
from rgml_numba.auditing.indexes import require_audited_order
from rgml_numba.auditing.labels import coded_labels
from rgml_numba.core.validation import as_count
from rgml_numba.data.columns.cells import NUMBER, Cells, Column
from rgml_numba.data.columns.frames import is_frame, read_array
from rgml_numba.data.columns.records import are_dicts, as_later_table
from rgml_numba.data.columns.reduction import is_sparse
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.notices import notify
from rgml_numba.data.supervision.labels import label_array
from rgml_numba.data.supervision.weak import index_of
from rgml_numba.data.tables import as_source
from rgml_numba.io.reviews.reading import read_reviews
from rgml_numba.io.tables.names import unique_names
from rgml_numba.io.tables.table import Table


def as_table(X: Any, given: NDArray[Any], first_row: int, audit: Audit | None) -> Table:
    """X with its labels. Its index, and columns that the audit's model does not use, are carried as ids are."""
    require_audited_order(audit, X)
    cells, model = _cells_of(X), getattr(audit, "model", None)
    if len(cells) != len(given):
        raise ValueError(
            f"X has {len(cells):,} rows, but there are {len(given):,} labels: pass the audited rows"
        )
    header = cells.header
    names = unique_names(name if header.named else f"column {name}" for name in header.names)
    shown = dict(zip(header.names, names, strict=True))
    used = getattr(getattr(model, "schema", None), "names", None) or getattr(model, "feature_names", None)
    features = cells.select(used) if used and shown.keys() >= {*used} else cells
    texts = _ids(index_of(audit if index_of(X) is None else X), names)
    texts |= zip(names, map(_as_arrow, cells.columns()), strict=True)
    numbers = np.arange(len(cells)) + as_count(first_row, "first_row", at_least=0)
    return Table(features, None, given, (), {}, texts, tuple(shown[n] for n in features.header.names), numbers)


def _ids(index: Any, taken: Sequence[str]) -> dict[str, pa.Array]:
    """Each level of a pandas index, unless it only counts the rows."""
    if index is None or index.tolist() == [*range(len(index))]:
        return {}
    names = unique_names([*taken, *("index" if name is None else str(name) for name in index.names)])
    return {
        name: pa.array([str(key).encode(errors="replace").decode() for key in index.get_level_values(level)])
        for level, name in enumerate(names[len(taken) :])
    }


def _cells_of(X: Any) -> Cells:
    if is_sparse(X) and is_sparse(X := as_source(X)):
        raise ValueError(
            "a wide sparse matrix has nothing to show: pass the texts or the table that it was made of"
        )
    if not (is_frame(X) or are_dicts(X)):
        is_flat = np.ndim(X if hasattr(X, "ndim") else np.asarray(X, object)) == 1
        X = as_later_table([*X], ("text",), True) if is_flat else X
    return as_source(X) if is_frame(X) or are_dicts(X) else read_array(X)


def _as_arrow(column: Column) -> pa.Array:
    if column.kind == NUMBER:
        with np.errstate(over="ignore"):
            short = column.values.astype(np.float32)  # 0.1, not 0.10000000149
        is_single = np.array_equal(short, column.values, equal_nan=True) and not (np.abs(short) > 2**23).any()
        return pa.array(short if is_single else column.values, from_pandas=True)
    column = column.spelled()
    levels = (level.encode(errors="replace").decode().strip() for level in column.levels)
    return pa.array([*levels, None], pa.string()).take(column.codes)


def decisions_in(paths: list[Path], X: Any, y: Any, first_row: int) -> dict[int, Any]:
    """`read_review`."""
    if isinstance(y, Audit):
        given, classes = y.given, y.classes
    else:
        notify_if_reordered(X, y=y)
        coded = coded_labels(y, len(_cells_of(X)), None, None, False)
        given, classes = label_array((*coded.labels, None))[coded.given], coded.classes
    table = as_table(X, given, first_row, y if isinstance(y, Audit) else None)
    try:
        found = read_reviews(paths, table, classes)
    except ValueError as error:
        advice = ". If the command wrote it for a CSV file, pass first_row=2" * (
            "another file" in str(error) and not first_row
        )
        raise ValueError(f"{error}{advice}") from None
    if found.corrected:
        notify(
            f"y already has {len(found.corrected):,} of the review's corrections, which an audit takes for "
            "right labels: pass it the labels as they were given"
        )
    return found.verified
