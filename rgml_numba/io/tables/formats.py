"""Opening a file of any supported format as a `Source`."""

import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgml_numba.io.tables.cells import is_number_like
from rgml_numba.io.tables.delimited import open_delimited
from rgml_numba.io.tables.layout import Record, as_block, find_layout
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.source import Block, Source, listing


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
        return _open_parquet(path)
    if start == b"PK\x03\x04" or suffix in (".npz", ".xlsx"):
        with _reading_as("xlsx or npz"), zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        is_npz = all(name.endswith(".npy") for name in members)
        if not is_npz and "[Content_Types].xml" not in members:
            raise ValueError(f"it is a zip archive of {listing(members, 4)}, not xlsx or npz: unpack it first")
        return _open_npz(path, options.sheet) if is_npz else _open_xlsx(path, options, expected)
    return open_delimited(path, options, expected)


def from_arrays(X: NDArray[Any], names: Sequence[str] | None, others: dict[str, NDArray[Any]]) -> Source:
    """The columns of `X`, followed by some named vectors, which are not features."""

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        for start in range(0, len(X), n_rows):
            stop = min(start + n_rows, len(X))
            vectors = [
                *np.ascontiguousarray(X[start:stop].T),
                *(other[start:stop] for other in others.values()),
            ]
            columns = [_plain(pa.array(v.astype(v.dtype.newbyteorder("="), copy=False))) for v in vectors]
            yield Block(columns, np.arange(start + 1, stop + 1)), stop / len(X)

    return Source((*(names or [""] * X.shape[1]), *others), blocks, most_features=X.shape[1])


@contextmanager
def _reading_as(kind: str) -> Iterator[None]:
    """The libraries raise errors of a dozen types on a damaged file."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind} ({error})") from None


def _plain(cells: pa.Array) -> pa.Array:
    """One type for each kind of value: categories are decoded and text is trimmed."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.type in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return cells.cast(pa.float32()) if cells.type == pa.float16() else cells


def _open_parquet(path: Path) -> Source:
    import pyarrow.parquet as pq

    def batches(n_rows: int) -> Iterator[tuple[pa.RecordBatch, float]]:
        done = 0
        with _reading_as("Parquet"):
            file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
        with file:
            stream = file.iter_batches(n_rows)
            while done < file.metadata.num_rows:
                with _reading_as(f"Parquet from row {done + 1} on"):
                    batch = next(stream)
                done += len(batch)
                yield batch, done / file.metadata.num_rows

    first, _ = next(batches(1), (None, 0))
    if first is None:
        raise ValueError("the table has no rows")
    lengths = [_vector_length(column) for column in first.columns]
    header = [
        f"{name}[{entry}]" if length else name
        for name, length in zip(first.schema.names, lengths, strict=True)
        for entry in range(length or 1)
    ]

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        done = 0
        for batch, share_read in batches(n_rows):
            rows = np.arange(done + 1, (done := done + len(batch)) + 1)
            columns = []
            for name, cells, length in zip(batch.schema.names, batch.columns, lengths, strict=True):
                columns += _entries(cells, length, name, rows) if length else [cells]
            yield Block([*map(_plain, columns)], rows), share_read

    return Source(tuple(header), blocks)


def _vector_length(cells: pa.Array) -> int:
    """The length of the first cell in a column of lists of floats, such as embeddings; otherwise 0."""
    is_list = pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")
    return len(cells[0].as_py() or ()) if is_list and pa.types.is_floating(cells.type.value_type) else 0


def _entries(cells: pa.Array, length: int, name: str, rows: NDArray[Any]) -> list[pa.Array]:
    lengths = np.asarray(pc.list_value_length(cells).fill_null(length))
    if (wrong := np.flatnonzero(lengths != length)).size:
        raise ValueError(f"row {rows[wrong[0]]}, column {name!r} has {lengths[wrong[0]]} entries, not {length}")
    return [pc.list_element(cells, entry) for entry in range(length)]


def _open_npz(path: Path, wanted: str | None) -> Source:
    with _reading_as("npz"), np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    if any(array.ndim == 2 and array.shape[1] > 1 for array in arrays.values()):
        arrays = {name: array[:, 0] if array.shape[1:] == (1,) else array for name, array in arrays.items()}
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "fiub"]
    if not matrices:
        raise ValueError(f"none of its arrays is a matrix of numbers: {listing(arrays)}")
    usual = (name for name in matrices if name.lower() in ("x", "x_train") or len(matrices) == 1)
    name = wanted or next(usual, "")
    if name not in matrices:
        raise ValueError(f"which array holds the rows? Pass --sheet with one of {listing(matrices)}")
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
        raise ValueError(f"{name!r} has {len(X)} rows, but none of {listing(own)} has that length")
    return _noting(from_arrays(X, names, vectors), "array", name, matrices, wanted)


def _open_xlsx(path: Path, options: Options, expected: Collection[str]) -> Source:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        with _reading_as("xlsx"):
            sheets = {
                s.title: s for s in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            }
        visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
        if options.sheet not in sheets and (options.sheet or not visible):
            raise ValueError(f"pass --sheet with one of {listing(sheets)}")
        for name in [options.sheet] if options.sheet else visible:
            with _reading_as("xlsx"):
                sheets[name].reset_dimensions()  # some programs record them wrongly
                records = _sheet_records(sheets[name].iter_rows(values_only=True), options.decimal or ".")
            if sum(map(_is_table_row, records)) > 1:
                break
    layout = find_layout(records, options.header, expected)
    body = [record for record in records if record.line >= layout.first_line]

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        rows = iter(body)
        while block := as_block(islice(rows, n_rows), len(layout.header)):
            yield block, block.row_numbers[-1] / body[-1].line

    return _noting(Source(layout.header, blocks, notes=layout.notes), "sheet", name, visible, options.sheet)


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


def _noting(source: Source, kind: str, name: str, names: Sequence[str], wanted: str | None) -> Source:
    if wanted or len(names) == 1:
        return source
    others = listing(other for other in names if other != name)
    return source.noting(f"Read the {kind} {name!r}; --sheet chooses another: {others}.")
