"""A user's table again, with some labels changed, some rows left out, and all else as it was."""

import codecs
import gzip
import re
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rgml_numba.core.atomic import atomic_path
from rgml_numba.io.tables import writing
from rgml_numba.io.tables.delimited import opened
from rgml_numba.io.tables.lines import cell_pattern
from rgml_numba.io.tables.reading import Reader
from rgml_numba.io.tables.retyping import retyped
from rgml_numba.io.tables.source import Source

_ROWS_AT_A_TIME = 1 << 14
# A sign before a plain word or figure, as in +ve or -1.2%, can call nothing and reach no other file.
_ACTIVE_FORMULA = r"(?s)^\s*(=|[-+@].*[(|!])"


def write_relabelled(
    path: Path, reader: Reader, labels: Mapping[int, Any], output: Path | None, removed: Collection[int] = ()
) -> None:
    """Write the table with new labels in some rows and without others, to a file or to standard output."""
    source, column, copies = reader.source, reader.roles.labels[0], _donors(reader, labels)
    if not _keeps_format(path, source, output):
        if source.format == "xlsx":
            warnings.warn(f"only the table is written: -o NAME{path.suffix} keeps the workbook", stacklevel=1)
        blocks = [block for block, _ in source.blocks(_ROWS_AT_A_TIME)]
        rows = np.concatenate([block.row_numbers for block in blocks])
        columns = {c: pa.concat_arrays([block.columns[c] for block in blocks]) for c in reader.roles.present}
        columns = retyped(path, reader, rows, columns, writing.format_of(output))
        columns[column] = columns[column].take(np.searchsorted(rows, [copies.get(r, r) for r in rows.tolist()]))
        kept = np.flatnonzero(~np.isin(rows, [*removed]))
        named = {reader.names[c]: cells.take(kept) for c, cells in columns.items()}
        writing.write_chunks(output, [named], formula=_ACTIVE_FORMULA)
    elif output is None:
        writing.print_bytes([_edited_text(path, source, column, copies, removed)[0]])
    else:
        with atomic_path(output) as temporary:
            if source.format == "xlsx":
                _edit_workbook(path, str(source.sheet), column, copies, removed, temporary)
            elif source.format == "parquet":
                from rgml_numba.io.tables.parquet import copy_values

                copy_values(path, source.header[column], copies, removed, temporary)
            else:
                contents, was_zipped = _edited_text(path, source, column, copies, removed)
                is_zipped = output.suffix.lower() == ".gz" or (was_zipped and output.suffix == path.suffix)
                temporary.write_bytes(gzip.compress(contents, mtime=0) if is_zipped else contents)


def _edit_workbook(
    path: Path, sheet: str, column: int, copies: Mapping[int, int], removed: Collection[int], output: Path
) -> None:
    from rgml_numba.io.tables import workbook_rows, workbooks

    with workbooks.edited(path, output) as parts:
        if copies:
            workbooks.copy_cells(parts, sheet, column + 1, copies)
        if removed:
            workbook_rows.remove_rows(parts, sheet, removed)
        if copies or removed:
            workbooks.ask_to_recalculate(parts, sheet)


def _keeps_format(path: Path, source: Source, output: Path | None) -> bool:
    """Text stays as it is unless the output's name asks for another separator, or for no text."""
    if source.format != "text":
        own = {"xlsx": [path.suffix.lower()], "parquet": [path.suffix.lower(), ".parquet"]}
        return output is not None and output.suffix.lower() in own.get(source.format, [])
    wanted = writing.suffix_of(output)
    separator = {".csv": ",", ".tsv": "\t"}.get(wanted, source.separator)
    return wanted == writing.suffix_of(path) or (
        writing.format_of(output) == "text" and separator == source.separator
    )


def _donors(reader: Reader, labels: Mapping[int, Any]) -> dict[int, int]:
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


def _edited_text(
    path: Path, source: Source, column: int, copies: Mapping[int, int], removed: Collection[int]
) -> tuple[bytes, bool]:
    """The file's bytes with labels replaced and rows left out, and whether they were gzipped."""
    assert source.separator
    assert source.encoding
    with opened(path, source.encoding) as (file, _):
        contents, is_zipped = bytes(file.buffer.read()), isinstance(file.buffer, gzip.GzipFile)
    encoding = _without_mark(source.encoding, contents)
    text = contents.decode(encoding, "surrogateescape")
    starts = [0, 0, *(end.end() for end in re.finditer(r"\r\n?|\n", text))]
    cell, spaced = cell_pattern(source.separator, source.unquoted), source.separator == " "
    margin, gap = (r"[ \t]*", r"[ \t]+") if spaced else ("", re.escape(source.separator))
    label = re.compile(f"\ufeff?{margin}(?:{cell}{gap}){{{column}}}({cell})")
    whole = re.compile(f"\ufeff?({margin}{cell}(?:{gap}{cell})*+[^\r\n]*(?:\r\n?|\n|$))")
    decoder, n_bytes, n_characters = codecs.getincrementaldecoder(encoding)("surrogateescape"), 0, 0

    def find(pattern: re.Pattern[str], row: int) -> re.Match[str]:
        found = pattern.match(text, starts[row])
        assert found, "the row was read by the same pattern"
        return found

    def byte_at(position: int) -> int:
        """Some encodings spell a character in two ways, so the text is never encoded again."""
        nonlocal n_bytes, n_characters
        while (step := position - n_characters) > 0:
            n_characters += len(
                decoder.decode(contents[n_bytes : (n_bytes := n_bytes + step)], n_bytes >= len(contents))
            )
        return n_bytes

    pieces, done = [], 0
    for row in sorted({*copies, *removed}):
        start, end = map(byte_at, find(whole if row in removed else label, row).span(1))
        pieces += [
            contents[done:start],
            b"" if row in removed else find(label, copies[row])[1].encode(encoding),
        ]
        done = end
    return b"".join([*pieces, contents[done:]]), is_zipped


def _without_mark(encoding: str, contents: bytes) -> str:
    """The encoding in the file's byte order. It takes a byte-order mark for a character, and writes none."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name not in ("utf-16", "utf-32"):
        return name
    return f"{name}-be" if contents.startswith("\ufeff".encode(f"{name}-be")) else f"{name}-le"
