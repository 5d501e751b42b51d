"""Opening a file of any supported format as a `Source`."""

import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.data.columns.amounts import is_number_like
from rgml_numba.data.notices import listed
from rgml_numba.io.tables.cells import plain
from rgml_numba.io.tables.delimited import open_delimited
from rgml_numba.io.tables.layout import find_layout, first_few, wrong_width
from rgml_numba.io.tables.lines import Record
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.source import Block, Source, reading_as

_OTHER_FORMATS = ("arrow", "bz2", "feather", "h5", "json", "jsonl", "npy", "pkl", "sqlite", "xz", "zst")


def open_source(path: Path, options: Options, expected: Collection[str] = ()) -> Source:
    """The table in a file, whose first bytes tell its format. `expected` helps to recognise a header."""
    if path.exists() and not path.is_file():
        raise ValueError("it is a folder or a pipe, not a file")
    with path.open("rb") as file:
        start = file.read(4)
    suffix = path.suffix.lower()
    if start == b"\xd0\xcf\x11\xe0":
        raise ValueError("it is an old .xls or a password-protected workbook: save it as plain .xlsx or CSV")
    if start == b"PAR1" or suffix == ".parquet":
        from rgml_numba.io.tables.parquet import open_parquet

        return open_parquet(path, options.ignore)
    if start == b"PK\x03\x04" or suffix in (".npz", ".xlsx"):
        with reading_as("xlsx or npz"), zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        is_npz = all(name.endswith(".npy") for name in members)
        if not is_npz and "[Content_Types].xml" not in members:
            raise ValueError(f"it is a zip archive of {listed(members, 4)}, not xlsx or npz: unpack it first")
        return _open_npz(path, options.sheet) if is_npz else _open_xlsx(path, options, expected)
    if suffix[1:] in _OTHER_FORMATS:
        raise ValueError(f"{suffix} files are not read: save the table as CSV, csv.gz, xlsx, Parquet or npz")
    return open_delimited(path, options, expected)


def from_arrays(X: NDArray[Any], names: Sequence[str] | None, others: dict[str, NDArray[Any]]) -> Source:
    """The columns of `X`, followed by some named vectors, which are not features."""

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        for start in range(0, len(X), n_rows):
            stop = min(start + n_rows, len(X))
            vectors = [*np.ascontiguousarray(X[start:stop].T), *(v[start:stop] for v in others.values())]
            columns = [plain(pa.array(v.astype(v.dtype.newbyteorder("="), copy=False))) for v in vectors]
            yield Block(columns, np.arange(start + 1, stop + 1)), stop / len(X)

    return Source((*(names or [""] * X.shape[1]), *others), blocks, "arrays", most_features=X.shape[1])


def _open_npz(path: Path, wanted: str | None) -> Source:
    with reading_as("npz"), np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    if any(array.ndim == 2 and array.shape[1] > 1 for array in arrays.values()):
        arrays = {name: array[:, 0] if array.shape[1:] == (1,) else array for name, array in arrays.items()}
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "fiub"]
    if not matrices:
        raise ValueError(f"none of its arrays is a matrix of numbers: {listed(arrays)}")
    usual = (name for name in matrices if name.lower() in ("x", "x_train") or len(matrices) == 1)
    name = wanted or next(usual, "")
    if name not in matrices:
        raise ValueError(f"which array holds the rows? Pass --sheet with one of {listed(matrices)}")
    X = arrays.pop(name)
    given = arrays.pop("feature_names", np.empty(0))
    names = [str(name) for name in given] if given.shape == X.shape[1:] else None
    # y_test goes with X_test, even if y_train has the same length.
    foreign = {other.partition("_")[2] for other in matrices} - {name.partition("_")[2]}
    own = {
        key: array
        for key, array in arrays.items()
        if array.ndim == 1 and array.dtype.kind not in "cV" and key.partition("_")[2] not in foreign
    }
    vectors = {key: v.astype(str) if v.dtype.kind == "S" else v for key, v in own.items() if len(v) == len(X)}
    if own and not vectors:
        raise ValueError(f"{name!r} has {len(X)} rows, but none of {listed(own)} has that length")
    return replace(from_arrays(X, names, vectors), notes=_choice("array", name, matrices, wanted))


@contextmanager
def sheets_of(path: Path) -> Iterator[dict[str, Any]]:
    """A workbook's sheets by name, which `rows_of` can read while the block lasts."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        with reading_as("xlsx"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield {sheet.title: sheet for sheet in book.worksheets}


def rows_of(sheet: Any) -> list[Sequence[object]]:
    """The values of every row from the first, in their own types. A merged cell's fills its range."""
    from rgml_numba.io.tables.workbooks import merged_ranges

    with reading_as("xlsx"), sheet._get_source() as xml:  # a sheet that streams does not tell its merged cells
        sheet.reset_dimensions()  # some programs record them wrongly
        rows = [*sheet.iter_rows(values_only=True)]
        for left, top, right, bottom in merged_ranges(xml.read().decode("latin-1")):
            first = rows[top - 1] if top <= len(rows) else ()
            is_title = left < right and sum(cell is not None for cell in first) == 1
            for row in range(top - 1, min(bottom, len(rows))) if left <= len(first) and not is_title else ():
                rows[row] = cells = [*rows[row], *[None] * (right - len(rows[row]))]
                cells[left - 1 : right] = [first[left - 1]] * (right - left + 1)
    return rows


def _open_xlsx(path: Path, options: Options, expected: Collection[str]) -> Source:
    with sheets_of(path) as sheets:
        visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
        if options.sheet not in sheets and (options.sheet or not visible):
            raise ValueError(f"pass --sheet with one of {listed(sheets)}")
        found = {}
        for name in [options.sheet] if options.sheet else visible:
            found[name] = records = _sheet_records(rows := rows_of(sheets[name]), options.decimal or ".")
            if sum(map(_is_table_row, records)) > 1:
                break
        else:  # no sheet has numbers
            name, records = max(found.items(), key=lambda sheet: sum(len(row.cells) for row in sheet[1]))
    head = [*first_few(records, options.header)]
    layout = find_layout(head, records[-len(head) :], options.header, expected)
    width, end = len(layout.header), layout.end or records[-1].line
    body = [record for record in records if layout.start <= record.line <= end]
    if wide := next((record for record in body if any(record.cells[width:])), None):
        raise wrong_width(wide, width)

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        for start in range(0, len(body), n_rows):
            lines, rows = zip(*body[start : start + n_rows], strict=True)
            columns = [pa.array([row[column] for row in rows], pa.string()) for column in range(width)]
            yield Block(columns, np.array(lines)), lines[-1] / body[-1].line

    pointed = frozenset(c for row in rows for c, cell in enumerate(row) if isinstance(cell, float))
    notes = _choice("sheet", name, visible, options.sheet) + layout.notes
    return Source(layout.header, blocks, "xlsx", sheet=name, pointed=pointed, notes=notes)


def _is_table_row(record: Record) -> bool:
    return sum(map(bool, record.cells)) > 1 and any(map(is_number_like, record.cells))


def _sheet_records(rows: Iterable[Sequence[object]], decimal: str) -> list[Record]:
    """Cells as text, so that a sheet is read by the same rules as a CSV file."""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).replace(".", decimal)
        return "" if cell is None else str(cell).strip()

    table = [[*map(text, row)] for row in rows]
    width = max(map(len, table), default=0)
    return [
        Record(line, cells + [""] * (width - len(cells))) for line, cells in enumerate(table, 1) if any(cells)
    ]


def _choice(kind: str, name: str, names: Sequence[str], wanted: str | None) -> tuple[str, ...]:
    """A note on which sheet or array was read, if that was a guess."""
    if wanted or not (others := listed(other for other in names if other != name)):
        return ()
    return (f"Read the {kind} {name!r}; --sheet chooses another: {others}.",)
