"""Writing tables, whole or not at all. Text never becomes a spreadsheet formula."""

import codecs
import gzip
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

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


def suffix_of(path: Path | None) -> str:
    """The suffix that tells a file's format, under any .gz."""
    return "" if path is None else Path(path.name.lower().removesuffix(".gz")).suffix


def format_of(path: Path | None) -> str:
    """Whether a table of this name is written as "xlsx", "parquet" or "text"."""
    if (suffix := path.suffix.lower() if path else "") in (".xls", ".xlsm", ".npy", ".npz", ".json", ".ods"):
        raise ValueError(f"cannot write {path}: tables are written as .csv, .tsv, .csv.gz, .xlsx or .parquet")
    return suffix[1:] if suffix in (".xlsx", ".parquet") else "text"


def write_chunks(
    path: Path | None, chunks: Iterable[Columns], *, formula: str = _FORMULA_START, marked: bool = False
) -> None:
    """Write one or more chunks with the same columns, in the format of the suffix or as CSV to standard output.

    In text, a cell that matches `formula` gets an apostrophe. A .csv or .tsv file that is `marked` starts
    with the byte-order mark by which Excel knows UTF-8.
    """
    kind, tables = format_of(path), map(_as_arrow, chunks)
    pieces = _as_delimited(tables, "\t" if suffix_of(path) == ".tsv" else ",", formula)
    if path is None:
        print_bytes(pieces)
        return
    with atomic_path(path) as temporary:
        if kind != "text":
            (_write_xlsx if kind == "xlsx" else _write_parquet)(temporary, tables)
        else:
            with (
                gzip.open(temporary, "wb", 3) if path.suffix.lower() == ".gz" else temporary.open("wb") as file
            ):
                if marked and suffix_of(path) in (".csv", ".tsv"):
                    file.write(codecs.BOM_UTF8)
                file.writelines(pieces)


def print_bytes(pieces: Iterable[bytes]) -> None:
    """Write to standard output. Nothing appears unless every piece is made."""
    with tempfile.SpooledTemporaryFile(max_size=1 << 24) as spool:
        for piece in pieces:
            spool.write(piece)
        spool.seek(0)
        sys.stdout.flush()
        shutil.copyfileobj(spool, sys.stdout.buffer)


def _as_delimited(tables: Iterable[pa.RecordBatch], separator: str, formula: str) -> Iterator[bytes]:
    """Lines in UTF-8. Numbers keep every digit."""
    for index, table in enumerate(tables):
        if index == 0:
            yield f"{separator.join(_as_field(pa.array(table.schema.names), formula).to_pylist())}\n".encode()
        step = max(_ROWS_AT_A_TIME, _CELLS_AT_A_TIME // table.num_columns)
        for start in range(0, len(table), step):
            fields = (_as_field(cells, formula) for cells in table.slice(start, step).columns)
            lines = pc.binary_join_element_wise(*fields, separator)
            yield b"\n".join([*lines.cast(pa.binary()).to_pylist(), b""])


def _as_arrow(columns: Columns) -> pa.RecordBatch:
    def as_array(values: Any) -> pa.Array:
        if isinstance(values, np.ndarray) and values.dtype == object:
            return pa.array([None if value is None else str(value) for value in values], pa.string())
        if isinstance(values, pa.ChunkedArray):
            return values.combine_chunks()
        return values if isinstance(values, pa.Array) else pa.array(values)

    return pa.record_batch({name: as_array(values) for name, values in columns.items()})


def _as_field(cells: pa.Array, formula: str) -> pa.Array:
    text = as_text(cells).fill_null("")
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return text
    is_formula = pc.and_not(*(pc.match_substring_regex(text, rule) for rule in (formula, _SIGNED_NUMBER)))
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
        return [as_text_cell(name, x) if x and isinstance(x, str) else x for x in _for_a_sheet(cells)]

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


def _for_a_sheet(cells: pa.Array) -> list[Any]:
    """Numbers, truth values and dates as they are, and as text whatever a sheet would change."""
    if pa.types.is_union(cells.type):
        fields = [_for_a_sheet(cells.field(code)) for code in cells.type.type_codes]
        return [fields[code][row] for row, code in enumerate(cells.type_codes.to_pylist())]
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    kind = cells.type
    if pa.types.is_floating(kind):
        cells = as_text(cells).cast(pa.float64()) if kind == pa.float32() else cells  # 0.1, not 0.100000001
        # A sheet has no number for infinity, and would leave its cell empty.
        return [str(x) if x in (-np.inf, np.inf) else x for x in cells.to_pylist()]
    if pa.types.is_integer(kind):  # a sheet keeps 15 digits, which a long id exceeds
        fits = all(abs(bound or 0) < 10**15 for bound in pc.min_max(cells).as_py().values())
    elif pa.types.is_decimal(kind):
        fits = all(Decimal(f"{x:.15g}") == x for x in cells.drop_null().to_pylist())
    elif pa.types.is_date(kind) or pa.types.is_timestamp(kind):  # it has no time zones, and starts in 1900
        fits = not getattr(kind, "tz", None) and (pc.min(pc.year(cells)).as_py() or 0) > 1900
    else:
        fits = pa.types.is_boolean(kind) or pa.types.is_time(kind)
    return list((cells if fits else as_text(cells)).to_pylist())
