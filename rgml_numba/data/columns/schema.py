"""How a table becomes the matrix that a method sees."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import isinf, isnan

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints, Rows, freeze
from rgml_numba.data.columns.amounts import numbers_among, with_numbers
from rgml_numba.data.columns.cells import DATE, NUMBER, OTHER, Cells, Column, Notation
from rgml_numba.data.columns.encodings import Category, Encoding, Number, in_both_precisions, unmarked
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.notices import gathered, notify_all
from rgml_numba.data.spelling import folded, spelling_of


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
    def _named_gaps(self) -> tuple[frozenset[str | float], ...]:
        """For each column, the keys and the numbers by which `without_marks` finds the user's marks."""
        return tuple(
            frozenset([*map(_key_of, marks), *in_both_precisions(numbers_among(marks))])
            for marks in map(self.columns._gaps_of, self.names)
        )


def encode(schema: Schema, cells: Cells) -> Floats:
    """The matrix of a table that has just the schema's columns, in order."""
    if len(cells) == 1:
        with gathered() as notices:
            row = _encode_row(schema, cells)
        if row is not None:
            notify_all(notices)
            return np.array([row])
    task = f"Encoding {len(cells):,} rows as {schema.width:,} columns"
    require_memory(8.0 * len(cells) * schema.width, task, "ignore some columns, or fit from rg.summarize")
    cells = with_numbers(without_gaps(cells, schema.columns), schema._notations)
    X = np.empty((len(cells), schema.width))
    for encoding, column, part in zip(schema.encodings, cells.columns(), schema.slices, strict=True):
        encoding.write(column, X[:, part])
    return X


def _encode_row(schema: Schema, cells: Cells) -> list[float] | None:
    """`encode` for one row, with no arrays. None if a cell may be refused, or may depend on the others."""
    header, row = cells.header, list[float]()
    columns = zip(schema.encodings, header.kinds, header.levels, schema._named_gaps, strict=True)
    for (encoding, kind, texts, marks), value in zip(columns, cells.values[0].tolist(), strict=True):
        cell = None if isnan(value) else texts[int(value)] if texts else float(value)
        is_typed = cell is None or texts or (kind == DATE) == (encoding.kind == DATE)
        if kind == OTHER or isinf(value) or not is_typed or (marks and kind == DATE):
            return None
        if marks and (_key_of(cell) if isinstance(cell, str) else cell) in marks:
            cell = None
        if (part := encoding.row_of(cell)) is None:
            return None
        row += part
    return row


def _key_of(text: str) -> str:
    return folded(spelling_of(text))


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
    spelled, keys = column.spelled(), {*map(_key_of, marks)}
    is_gap = spelled.by_cell([_key_of(text) in keys for text in spelled.levels], True)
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
