"""Records and lists of texts, as the `Cells` that a frame of them would give."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from rgml_numba.data.columns.cells import OTHER, Cells, Header, require_distinct
from rgml_numba.data.columns.frames import is_frame, read_object, read_objects
from rgml_numba.data.notices import listed
from rgml_numba.data.supervision.weak import index_of


def are_dicts(X: object) -> bool:
    """Whether X is a list of dicts, going by its first item."""
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def read_records(rows: Sequence[Any], wanted: tuple[str, ...] = ()) -> Cells:
    """A column for each key, with a gap where a record lacks it. All must have a `wanted` key if one does."""
    records = [*map(_as_mapping, rows)]
    if None in records:
        row = records.index(None)
        raise ValueError(f"X is a list of records, but row {row} is {rows[row]!r:.60}")
    if not (keys := dict.fromkeys(chain.from_iterable(records))):
        raise ValueError("X is empty: it has no keys")
    for row, record in enumerate(records):
        if missing := [name for name in wanted if name in keys and name not in record]:
            raise ValueError(f"row {row} of X lacks the keys {listed(missing)}: give None for no value")
    chosen = wanted if wanted and keys.keys() >= set(wanted) else keys
    columns = [read_objects(str(key), [record.get(key) for record in records]) for key in chosen]
    require_distinct(names := [column.name for column in columns], names)
    return Cells.of(columns, all(isinstance(key, str) for key in chosen))


def as_later_table(X: Any, wanted: tuple[str, ...], is_text: bool) -> Any:
    """The cells of one record, of several, or of texts for a model that `is_text`. Anything else is itself."""
    record = _as_mapping(X) if not is_text or (index := index_of(X)) is None or wanted[0] in index else None
    if record is not None:
        return _read_record(record, wanted)
    if isinstance(X, list | tuple) and X and (first := _as_mapping(X[0])) is not None:
        # Named tuples and series are rows of an array too, and are read so if their names are not the model's.
        return read_records(X, wanted) if first is X[0] or (wanted and first.keys() >= set(wanted)) else X
    if is_text and not is_frame(X) and getattr(X, "ndim", 1) == 1:
        texts = np.atleast_1d(np.asarray(X, object))
        if texts.ndim == 1 and any(isinstance(text, str | None) for text in texts):
            return Cells.of([read_objects(wanted[0], texts.tolist())], True)
    return X


def _as_mapping(row: Any) -> Any:
    """A dict, a named tuple or a pandas series by its keys, or else None."""
    if isinstance(row, dict | Mapping):
        return row
    if hasattr(type(row), "_asdict"):
        return row._asdict()
    if hasattr(type(row), "iloc") and row.ndim == 1 and (index := index_of(row)) is not None:
        require_distinct(keys := index.tolist(), keys)
        return dict(zip(keys, row.tolist(), strict=True))
    return None


def _read_record(record: Mapping[Any, Any], wanted: tuple[str, ...]) -> Cells:
    """`read_records` for one record, with no array for each column."""
    if not wanted or not all(map(record.__contains__, wanted)):
        return read_records([record], wanted)
    parts = [read_object(record[name]) for name in wanted]
    kinds, values, levels = zip(*parts, strict=True)
    if OTHER in kinds and all(np.ndim(record[name]) == 1 for name in wanted):
        raise ValueError("a dict is one record, but this one holds columns: make a data frame of it")
    return Cells(Header(wanted, kinds, levels, True), np.array([values], np.float64))
