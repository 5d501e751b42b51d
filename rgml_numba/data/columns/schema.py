"""How a table becomes the matrix that a method sees."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import isfinite, isnan

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints, Rows, freeze
from rgml_numba.data.columns.amounts import numbers_among, plain_number, with_numbers
from rgml_numba.data.columns.cells import DATE, NUMBER, Cells, Column, Notation
from rgml_numba.data.columns.encodings import Category, Encoding, Number, in_both_precisions, unmarked
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.notices import gathered, notify_all
from rgml_numba.data.spelling import folded, spelling_of

_MOST_REMEMBERED = 4096


@storable("rgml.Schema")
@dataclass(frozen=True, eq=False, repr=False)
class Schema(ArrayValue):
    """What a model learned about a table's columns from its training rows, and applies to every later table.

    `rg.fit` makes it, and takes it as `columns=` to read another table in the same way.

    Parameters
    ----------
    encodings
        The reading of each column in use, in order.
    left_out
        The name of each other column, with the reason.
    header
        The names of all the training table's columns, in order.
    columns
        What the user said about them.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"alcohol": X[:, 0], "tint": np.where(X[:, 9] > 5, "dark", "pale")})
    >>> schema = rg.fit(rg.RGML(), frame, y).schema
    >>> schema.kinds, schema.encoded_names
    ({'alcohol': 'number', 'tint': 'category'}, ('alcohol', 'tint=pale'))
    """

    encodings: tuple[Encoding, ...]
    left_out: tuple[tuple[str, str], ...]
    header: tuple[str, ...]
    columns: Columns

    _shown = ("kinds", "left_out", "width")

    def __post_init__(self) -> None:
        if not self.encodings or not all(isinstance(encoding, Encoding) for encoding in self.encodings):
            raise ValueError("a schema needs the encoding of at least one column")

    def __repr__(self) -> str:
        kinds = list(self.kinds.values())
        counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
        return f"Schema({counts}, {len(self.left_out)} left out; {self.width} encoded columns)"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns in use."""
        return tuple(encoding.name for encoding in self.encodings)

    @property
    def kinds(self) -> dict[str, str]:
        """Whether each is a "number", "date", "ordered", "category" or "text"."""
        return {encoding.name: encoding.kind for encoding in self.encodings}

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """A name for each column of `rg.encode`'s result."""
        return tuple(name for encoding in self.encodings for name in encoding.names)

    @property
    def sources(self) -> tuple[str, ...]:
        """The table's column behind each of those."""
        return tuple(encoding.name for encoding in self.encodings for _ in encoding.names)

    @cached_property
    def width(self) -> int:
        """How many columns `rg.encode` gives."""
        return len(self.sources)

    @cached_property
    def _notations(self) -> dict[str, Notation]:
        return {encoding.name: encoding.notation for encoding in self.encodings if type(encoding) is Number}

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """Which of them each encoding makes."""
        starts = [0, *accumulate(len(encoding.names) for encoding in self.encodings)]
        return tuple(map(slice, starts, starts[1:]))

    @cached_property
    def _measurements(self) -> tuple[tuple[str, ...], Ints]:
        """The columns that have a unit, and their places in the matrix."""
        starts = [part.start for e, part in zip(self.encodings, self.slices, strict=True) if type(e) is Number]
        return tuple(self._notations), freeze(np.array(starts, np.int64))

    @cached_property
    def _marks(self) -> frozenset[float]:
        """Every number that is a gap in some column."""
        said = numbers_among([mark for name in self.names for mark in self.columns._gaps_of(name)])
        learned = [mark for encoding in self.encodings for mark in getattr(encoding, "gaps", ())]
        return frozenset(in_both_precisions([*said, *learned]))

    @cached_property
    def _remembered(self) -> dict[tuple[object, ...], list[float]]:
        """What `_encode_cell` has made of levels and gaps."""
        return {}


def encode(schema: Schema, cells: Cells) -> Floats:
    """The matrix of a table that has just the schema's columns, in order."""
    if len(cells) == 1 and (row := _encode_row(schema, cells)):
        return np.array([row])
    task = f"Encoding {len(cells):,} rows as {schema.width:,} columns"
    require_memory(8.0 * len(cells) * schema.width, task, "ignore some columns, or fit from rg.summarize")
    cells = with_numbers(without_gaps(cells, schema.columns), schema._notations)
    X = np.empty((len(cells), schema.width))
    for encoding, column, part in zip(schema.encodings, cells.columns(), schema.slices, strict=True):
        encoding.write(column, X[:, part])
    return X


def _encode_row(schema: Schema, cells: Cells) -> list[float] | None:
    """`encode` with no array for a plain number or a cell met before. None if a number is other text.

    Only such a number depends on the rest of its row, which may contradict its decimal mark.
    """
    kinds, levels, values = list(cells.header.kinds), cells.header.levels, cells.values[0].tolist()
    for j, encoding in enumerate(schema.encodings):
        if levels[j] and type(encoding) is Number:
            kinds[j], values[j] = NUMBER, None if isnan(values[j]) else plain_number(levels[j][int(values[j])])
            if values[j] is None or values[j] in schema._marks:
                return None
    row: list[float] = []
    for encoding, kind, texts, value in zip(schema.encodings, kinds, levels, values, strict=True):
        is_plain = kind in (NUMBER, DATE) and isfinite(value) and value not in schema._marks
        if is_plain and isinstance(encoding, Number) and kind == encoding.kind:
            row += (float(value), 0.0) if encoding.marked else (float(value),)
        else:
            key = encoding.name, kind, None if isnan(value) else texts[int(value)] if texts else value
            row += schema._remembered.get(key) or _encode_cell(schema, encoding, cells, key)
    return row


def _encode_cell(schema: Schema, encoding: Encoding, cells: Cells, key: tuple[object, ...]) -> list[float]:
    column, out = cells.column(schema.names.index(encoding.name)), np.empty((1, len(encoding.names)))
    with gathered() as notices:
        encoding.write(without_marks(column, schema.columns._gaps_of(column.name)), out)
    notify_all(notices)
    written: list[float] = out[0].tolist()
    if not notices and encoding.kind not in ("date", "text") and len(schema._remembered) < _MOST_REMEMBERED:
        schema._remembered[key] = written
    return written


def without_gaps(cells: Cells, columns: Columns) -> Cells:
    """The cells, less those that the user names as gaps."""
    if not columns.gaps:
        return cells
    return cells.with_columns(
        without_marks(column, columns._gaps_of(column.name)) for column in cells.columns()
    )


def without_marks(column: Column, marks: list[str]) -> Column:
    """The column with gaps for these marks, in any case. −999 and −999.0 are alike."""
    if not marks:
        return column
    if column.kind == NUMBER:
        return column._replace(values=unmarked(column.values, numbers_among(marks)))
    spelled, keys = column.spelled(), {folded(spelling_of(mark)) for mark in marks}
    is_gap = spelled.by_cell([folded(spelling_of(text)) in keys for text in spelled.levels], True)
    return column._replace(values=np.where(is_gap, np.nan, column.values))


def gaps_in(cells: Cells, schema: object) -> NDArray[np.bool_]:
    """Which cells, among the columns that a schema uses, are gaps to it. With no schema, the empty ones are."""
    if not isinstance(schema, Schema):
        return np.asarray(np.isnan(cells.values))
    used, none = dict(zip(schema.names, schema.encodings, strict=True)), np.zeros(len(cells), bool)
    columns = without_gaps(cells, schema.columns).columns()
    return np.array([used[c.name].gaps_in(c) if c.name in used else none for c in columns]).T


def with_drawn_levels(schema: object, X: Rows) -> Rows:
    """A training matrix, in which the cells of unknown level take levels in proportion to their shares.

    Their mean, which a later table gets, would make a rare level's indicator look like a small measurement with
    a few wild values. That takes several such cells, as when the schema is an earlier table's.
    """
    if not isinstance(schema, Schema):
        return X
    given = X
    for encoding, part in zip(schema.encodings, schema.slices, strict=True):
        if isinstance(encoding, Category) and 1 < len(rows := np.flatnonzero(X[:, part.start] % 1)) < len(X):
            turns = np.random.default_rng(part.start).permutation(len(rows)) + 0.5
            levels = np.cumsum(encoding.shares).searchsorted(turns / len(rows))
            X = X.copy() if X is given else X
            X[rows, part] = np.eye(len(encoding.levels))[levels, part.start - part.stop :]
    return X
