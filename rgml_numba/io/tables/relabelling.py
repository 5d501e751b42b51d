"""A user's table again, with some labels changed and all else as it was."""

import gzip
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rgml_numba.core.atomic import atomic_path
from rgml_numba.io.tables.delimited import opened
from rgml_numba.io.tables.lines import cell_pattern
from rgml_numba.io.tables.reading import Reader
from rgml_numba.io.tables.source import Source
from rgml_numba.io.tables.writing import Columns

_ROWS_AT_A_TIME = 1 << 14


def donors(reader: Reader, labels: Mapping[int, Any]) -> dict[int, int]:
    """For each row number whose label changes, that of a row with the new label.

    Copying the cell keeps the file's own type and spelling for the class.
    """
    (column,) = reader.roles.labels
    first_with: dict[str, int] = {}
    given = {}
    for block, _ in reader.source.blocks(_ROWS_AT_A_TIME):
        for row, label in zip(block.row_numbers.tolist(), reader.labels(block, column), strict=True):
            if label is not None:
                first_with.setdefault(str(label), row)
            if row in labels:
                given[row] = None if label is None else str(label)
    for row, label in labels.items():
        if row not in given or str(label) not in first_with:
            cause = f"no row has the label {label!r}" if row in given else "the table has no such row"
            raise ValueError(f"cannot change {reader.source.unit} {row}: {cause}")
    return {row: first_with[str(label)] for row, label in labels.items() if given[row] != str(label)}


def relabelled_chunks(reader: Reader, copies: Mapping[int, int]) -> Iterator[Columns]:
    """All the table's cells, for writing in another format. `copies` is what `donors` gives."""
    (column,) = reader.roles.labels
    parts = [(block.row_numbers, block.columns[column]) for block, _ in reader.source.blocks(_ROWS_AT_A_TIME)]
    numbers, cells = zip(*parts, strict=True)
    rows, start = np.concatenate(numbers), 0
    labels = pa.chunked_array(cells).take(
        np.searchsorted(rows, [copies.get(row, row) for row in rows.tolist()])
    )
    for block, _ in reader.source.blocks(_ROWS_AT_A_TIME):
        own = labels[start : (start := start + len(block.row_numbers))]
        yield {reader.names[c]: own if c == column else block.columns[c] for c in reader.roles.present}


def edit_copy(path: Path, reader: Reader, copies: Mapping[int, int], output: Path) -> None:
    """Write the text, xlsx or Parquet file again, with nothing changed but the `copies` that `donors` gives."""
    edit = {"text": _edit_text, "xlsx": _edit_xlsx, "parquet": _edit_parquet}[reader.source.format]
    with atomic_path(output) as temporary:
        edit(path, reader.source, reader.roles.labels[0], copies, temporary)


def _edit_text(path: Path, source: Source, column: int, copies: Mapping[int, int], output: Path) -> None:
    assert source.separator
    assert source.encoding
    with opened(path, source.encoding, newline="") as (file, _):
        text, is_zipped = file.read(), isinstance(file.buffer, gzip.GzipFile)
    starts = [0, 0, *(end.end() for end in re.finditer(r"\r\n?|\n", text))]
    cell, spaced = cell_pattern(source.separator, source.unquoted), source.separator == " "
    margin, gap = (r"[ \t]*", r"[ \t]+") if spaced else ("", re.escape(source.separator))
    label = re.compile(f"\ufeff?{margin}(?:{cell}{gap}){{{column}}}({cell})")

    def label_in(row: int) -> re.Match[str]:
        found = label.match(text, starts[row])
        assert found, "the row was read by the same pattern"
        return found

    pieces, done = [], 0
    for row in sorted(copies):
        start, end = label_in(row).span(1)
        pieces += [text[done:start], label_in(copies[row])[1]]
        done = end
    contents = "".join([*pieces, text[done:]]).encode(source.encoding)
    output.write_bytes(gzip.compress(contents) if is_zipped else contents)


def _edit_xlsx(path: Path, source: Source, column: int, copies: Mapping[int, int], output: Path) -> None:
    import openpyxl

    with path.open("rb") as file:
        values = openpyxl.load_workbook(file, data_only=True)[source.sheet]
        book = openpyxl.load_workbook(file, rich_text=True)
    for row, donor in copies.items():
        cell, new = book[source.sheet].cell(row, column + 1), values.cell(donor, column + 1)
        cell.value, cell.data_type = new.value, new.data_type  # in this order, so that text stays text
    book.save(output)
    if any(cell.data_type == "f" for sheet in book.worksheets for row in sheet.iter_rows() for cell in row):
        warnings.warn(
            "the formulas are kept, but have no values until a spreadsheet saves the file", stacklevel=1
        )


def _edit_parquet(path: Path, source: Source, column: int, copies: Mapping[int, int], output: Path) -> None:
    import pyarrow.parquet as pq

    table, name = pq.read_table(path), source.header[column]
    rows = np.arange(len(table))
    rows[[row - 1 for row in copies]] = [donor - 1 for donor in copies.values()]
    index = table.schema.get_field_index(name)
    pq.write_table(table.set_column(index, table.field(index), table[name].take(rows)), output)
