"""The audit's list as a file: reading it as a spreadsheet saved it, and never writing over decisions."""

import codecs
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from gzip import BadGzipFile
from pathlib import Path

from rgml_numba.io.reviews.layout import CARRIED, OWN_COLUMNS
from rgml_numba.io.tables.delimited import opened
from rgml_numba.io.tables.reading import read_cells, read_header
from rgml_numba.io.tables.source import name_key

_EXPECTED = ("row", "decision", "suggested")
_RESULTS = {"z1", "predicted", "query"}  # a column each of transform, predict and similar
# Those in which Excel saves "CSV", "CSV (Macintosh)" and "CSV (MS-DOS)" around the world.
_CODE_PAGES = (
    *(f"cp{number}" for number in (1252, 1250, 1251, *range(1253, 1259), 874, 932, 936, 949, 950)),
    *("mac_roman", "mac_latin2", "mac_cyrillic", "cp850", "cp437", "cp852", "cp866"),
)


def read_list(path: Path, known: Iterable[str] = ()) -> dict[str, list[str]]:
    """The columns as text, or none for the list of an audit that doubted no row.

    `known` is text that the list may hold, such as the classes.
    """
    try:
        columns = read_cells(path, _EXPECTED, _code_page(path, known))
    except ValueError as error:
        if str(error).endswith("no rows"):
            return {}
        raise
    # A spreadsheet that was told another encoding keeps the byte-order mark as three letters.
    return {name.removeprefix("ï»¿"): cells.to_pylist() for name, cells in columns.items()}


def column_of(columns: Mapping[str, list[str]], name: str) -> list[str] | None:
    """The column of this name or, if there is none, of another spelling of it."""
    return columns.get(name, next((cells for other, cells in columns.items() if name_key(other) == name), None))


def _code_page(path: Path, known: Iterable[str]) -> str | None:
    """For text that is not Unicode, the code page that gives most of the known words.

    The few letters of one decision are too little for chardet.
    """
    contents = _contents(path)
    if contents.startswith((b"PK\x03\x04", b"PAR1", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    with suppress(UnicodeDecodeError):
        contents.decode()
        return None
    wanted, counts = _words(" ".join(known)), {}
    for page in _CODE_PAGES:
        with suppress(UnicodeDecodeError):
            counts[page] = len(wanted & _words(contents.decode(page)))
    return max(counts, key=counts.__getitem__)


def _words(text: str) -> set[str]:
    return {name_key(word) for word in {*re.split(r"""[\s,;|"']""", text)} if not word.isascii()}


def _contents(path: Path, size: int = -1) -> bytes:
    with suppress(EOFError, zlib.error, BadGzipFile), opened(path, "latin-1") as (text, _):
        return bytes(text.buffer.read(size))
    return b""


def require_no_decisions(path: Path, table: Path | None, table_columns: Collection[str] = ()) -> None:
    """Refuse to write over a list in which someone has filled in `decision`, or a column of their own."""
    work = _work_in(path.resolve(), {*map(name_key, table_columns)})
    if work and not (table and _is_result(path.resolve(), table)):
        raise ValueError(f"cannot write {path}: it is a review, and {work} would be lost. Choose another name")


def _is_result(path: Path, table: Path) -> bool:
    """Whether the file looks like a list only because a command gave it the table's own columns."""
    with suppress(ValueError, OSError):
        header, own = _header(path), _header(table)
        n_sheets, names = _glance(path)
        return (
            _is_list(header)
            and (header == own or bool(_RESULTS & (header - own)))
            and names | header.intersection(OWN_COLUMNS) <= own | {"row"}
            and n_sheets <= max(1, _glance(table)[0])
        )
    return False


def _header(path: Path) -> set[str]:
    return {*map(name_key, read_header(path, _EXPECTED))}


def _work_in(path: Path, known: set[str]) -> str | None:
    """What someone has added to the file, if it is a list."""
    n_sheets, names = _glance(path)
    if n_sheets and not _is_list(names):  # to read a large workbook takes long
        return None
    if n_sheets > 1:
        return "its sheets"
    try:
        if not _is_list(names | _header(path)):
            return None
        columns = read_list(path)
    except ValueError as error:
        # A line that someone has made longer than the header may be all that is wrong with it.
        return "its edits" if _is_list(names) and not str(error).endswith("no rows") else None
    keys = [*map(name_key, columns)]
    if columns and not _is_list(keys):
        return "its edits"
    others = [key for key in keys if key not in OWN_COLUMNS]
    if 2 * len(known.intersection(others)) < len(others):  # a list of another table
        for first, last in ("row", "given"), ("decision", "audit_note"):
            if first in keys and last in keys:
                known.update(keys[keys.index(first) : keys.index(last)])
    decisions = column_of(columns, "decision")
    for (name, cells), key, before in zip(columns.items(), keys, ["", *keys], strict=False):
        is_theirs = cells is decisions or key not in (*OWN_COLUMNS, *known)
        if key == "action":  # elsewhere than after `decision`, it may be the table's
            is_theirs = before == "decision" or any(cell and name_key(cell) in CARRIED for cell in cells)
        if is_theirs and any(cells):
            return f"what someone has written in its column {name!r}"
    return None


def _is_list(names: Collection[str]) -> bool:
    return sum(name in names for name in _EXPECTED) > 1 or ("given" in names and "suggested" in names)


def _glance(path: Path) -> tuple[int, set[str]]:
    """How many sheets a file has, and which of the list's names stand alone in a cell, without parsing it."""
    names = "|".join(OWN_COLUMNS).encode()
    if not zipfile.is_zipfile(path):
        start = _contents(path, 1 << 16).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
        if start.startswith(b"\xd0\xcf\x11\xe0"):  # an old .xls, where each text follows its length and flags
            return 0, {*map(bytes.decode, re.findall(rb"\0\0(%b)" % names, _contents(path).lower()))}
        cell = re.compile(rb'(?:^|[,;|\t])[ "]*(%b)[ "]*(?=[,;|\t]|$)' % names)
        lines = (line for line in start.lower().splitlines() if not line.startswith(b"<"))  # not our own page
        return 0, max(({*map(bytes.decode, cell.findall(line))} for line in lines), key=len, default=set())
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        found = [
            name for part in parts for name in re.findall(rb"(?i)>\s*(%b)\s*<" % names, archive.read(part))
        ]
        return sum("worksheets/" in part for part in parts), {name.decode().lower() for name in found}
    return 0, set()
