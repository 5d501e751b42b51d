"""Writing tables, whole or not at all. Text never becomes a spreadsheet formula."""

import gzip
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.core.atomic import atomic_path
from rgml_numba.io.tables.cells import as_text

Columns: TypeAlias = Mapping[str, Any]
"""Names and their lists, NumPy arrays or Arrow arrays."""

_FORMULA_START = r"^(\s*[-=+@]|[\t\r])"
_SIGNED_NUMBER = r"^[-+]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
_ROWS_AT_A_TIME, _CELLS_AT_A_TIME = 1 << 10, 1 << 18
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def write_chunks(path: Path, chunks: Iterable[Columns]) -> None:
    """Write one or more chunks with the same columns. The suffix picks the format, and CSV is the default."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    if suffixes[-1:] in ([".xls"], [".npy"], [".npz"], [".json"], [".ods"]):
        raise ValueError(f"cannot write {path}: tables are written as .csv, .tsv, .csv.gz, .xlsx or .parquet")
    with atomic_path(path) as temporary:
        if suffixes[-1:] == [".parquet"]:
            _write_parquet(temporary, map(_as_arrow, chunks))
        elif suffixes[-1:] == [".xlsx"]:
            _write_xlsx(temporary, map(_as_arrow, chunks))
        else:
            with gzip.open(temporary, "wb", 3) if suffixes[-1:] == [".gz"] else temporary.open("wb") as file:
                write_delimited(file, chunks, "\t" if ".tsv" in suffixes else ",")


def write_delimited(file: IO[bytes] | gzip.GzipFile, chunks: Iterable[Columns], separator: str = ",") -> None:
    """Write UTF-8 text. Numbers keep every digit, and text that would be a formula gets an apostrophe."""
    for index, table in enumerate(map(_as_arrow, chunks)):
        if index == 0:
            file.write(f"{separator.join(_as_field(pa.array(table.schema.names)).to_pylist())}\n".encode())
        step = max(_ROWS_AT_A_TIME, _CELLS_AT_A_TIME // table.num_columns)
        for start in range(0, len(table), step):
            lines = pc.binary_join_element_wise(*map(_as_field, table.slice(start, step).columns), separator)
            file.write(b"\n".join([*lines.cast(pa.binary()).to_pylist(), b""]))


def _as_arrow(columns: Columns) -> pa.RecordBatch:
    def as_array(values: Any) -> pa.Array:
        if isinstance(values, np.ndarray) and values.dtype == object:
            return pa.array([None if value is None else str(value) for value in values], pa.string())
        if isinstance(values, pa.ChunkedArray):
            return values.combine_chunks()
        return values if isinstance(values, pa.Array) else pa.array(values)

    return pa.record_batch({name: as_array(values) for name, values in columns.items()})


def _as_field(cells: pa.Array) -> pa.Array:
    text = as_text(cells).fill_null("")
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return text
    is_formula = pc.and_not(
        *(pc.match_substring_regex(text, rule) for rule in (_FORMULA_START, _SIGNED_NUMBER))
    )
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    # A spreadsheet may split on any of these, whichever we meant, and so start a new cell with a formula.
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), quoted, text)


def _write_parquet(path: Path, tables: Iterator[pa.RecordBatch]) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_batch(table)


def _write_xlsx(path: Path, tables: Iterator[pa.RecordBatch]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def as_cells(name: str, cells: pa.Array) -> list[Any]:
        if pa.types.is_floating(cells.type) or (pa.types.is_integer(cells.type) and _fits_a_float(cells)):
            # A sheet has no number for infinity, and would leave its cell empty.
            return [as_text_cell(name, str(x)) if x in (-np.inf, np.inf) else x for x in cells.to_pylist()]
        return [text and as_text_cell(name, text) for text in as_text(cells).to_pylist()]

    def as_text_cell(name: str, text: str) -> Any:
        if len(text.encode("utf-16-le")) > 2 * _CELL_CHARACTERS:
            raise ValueError(
                f"column {name[:60]!r} has a text of {len(text):,} characters ({text[:30]!r}...), and a "
                f"spreadsheet's cell holds {_CELL_CHARACTERS:,}: write .csv or .parquet"
            )
        cell = WriteOnlyCell(sheet, re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", text))
        cell.data_type = "s"
        return cell

    n_rows = 1
    try:
        for index, table in enumerate(tables):
            if (n_rows := n_rows + len(table)) > _SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
                raise ValueError("the table is too large for a spreadsheet: write .csv or .parquet")
            if index == 0:
                sheet.append([as_text_cell(name, name) for name in table.schema.names])
            for row in zip(*map(as_cells, table.schema.names, table.columns), strict=True):
                sheet.append(row)
    finally:
        book.save(path)  # on failure too: it is what removes openpyxl's own temporary file


def _fits_a_float(integers: pa.Array) -> bool:
    """Spreadsheets keep 15 digits, so a longer id is written as text."""
    return all(abs(bound or 0) < 10**15 for bound in pc.min_max(integers).as_py().values())
