"""The types that a table's columns get in a format that has types."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.core.values import Ints
from rgml_numba.data.columns.cells import Notation
from rgml_numba.data.columns.kinds import are_bare_numbers, exact_floats
from rgml_numba.data.spelling import MISSING_MARKS
from rgml_numba.io.tables.cells import as_column
from rgml_numba.io.tables.formats import rows_of, sheets_of
from rgml_numba.io.tables.reading import Reader


def retyped(
    path: Path, reader: Reader, rows: Ints, columns: dict[int, pa.Array], wanted: str
) -> dict[int, pa.Array]:
    """The cells of the rows with these numbers, in the types that the `wanted` format should hold."""
    source = reader.source
    if wanted == "text" or source.format not in ("text", "xlsx"):
        return columns
    body = []
    if source.sheet:
        with sheets_of(path) as sheets:
            sheet = rows_of(sheets[source.sheet])
        body = [sheet[row - 1] for row in rows.tolist()]

    def typed(column: int, cells: pa.Array) -> pa.Array:
        values = [row[column] if column < len(row) else None for row in body]
        if body and (own := _from_sheet(values, wanted == "xlsx")) is not None:
            return own
        if (numbers := _from_text(reader, column, cells)) is None:
            return pc.if_else(pc.equal(cells, ""), None, cells)
        if wanted == "xlsx" and numbers.null_count:  # a sheet can keep each gap as it was written
            pairs = zip(numbers.to_pylist(), cells.to_pylist(), strict=True)
            return _mixed([text if number is None else number for number, text in pairs])
        return numbers

    return {column: typed(column, cells) for column, cells in columns.items()}


def _from_sheet(values: Sequence[Any], may_mix: bool) -> pa.Array | None:
    """A sheet's column in its own type, if its cells have only one or the output is a sheet too."""
    kinds = {*map(type, values)} - {type(None)}
    with suppress(pa.ArrowException, OverflowError):
        if kinds <= {int, float} or kinds in ({str}, {bool}, {datetime}, {time}):
            return pa.array(values)
        if may_mix:
            return _mixed(values)
    return None


def _from_text(reader: Reader, column: int, cells: pa.Array) -> pa.Array | None:
    """The numbers of a column whose other cells are all gaps, unless they are codes."""
    roles, notation = reader.roles, reader.roles.notations.get(column)
    marks = (
        [""] if column in roles.labels else [*MISSING_MARKS, *(m.strip().lower() for m in reader.options.gap)]
    )
    cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(marks)), None, cells)
    if not are_bare_numbers(texts := as_column("", cells)):
        return None
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    floats = exact_floats(
        texts, notation or Notation(""), reader.shown, bool(notation and column in roles.features)
    )
    return None if floats is None else pa.array(floats, from_pandas=True)


def _mixed(values: Sequence[Any]) -> pa.Array:
    """A column for a sheet, in which each cell has a type of its own."""
    kinds = [*dict.fromkeys(map(type, values))]
    fields = [pa.array([value if type(value) is kind else None for value in values]) for kind in kinds]
    return pa.UnionArray.from_sparse(pa.array([kinds.index(type(v)) for v in values], pa.int8()), fields)
