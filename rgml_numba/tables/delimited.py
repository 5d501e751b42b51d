"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from rgml_numba.tables.cells import is_number_like
from rgml_numba.tables.layout import Record, from_records, survey, usual_width
from rgml_numba.tables.options import Options
from rgml_numba.tables.source import Source

_SEPARATORS = ("\t", ";", "|", ",", " ")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_BYTES = 1 << 22


def open_delimited(path: Path, options: Options, expected: Collection[str]) -> Source:
    """The table in a text file, which may be gzipped."""
    encoding = _encoding(path, options.encoding)
    if options.separator is None:
        separator = _find_separator(path, encoding)
    elif len(separator := _SEPARATOR_NAMES.get(options.separator, options.separator)) != 1:
        raise ValueError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
    return from_records(partial(_records, path, encoding, separator), options.header, expected, separator)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file's contents, and the file itself, whose position tells how much has been read."""
    with path.open("rb") as file:
        yield cast(IO[bytes], gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file), file  # noqa: SIM115


def _encoding(path: Path, given: str | None) -> str:
    if given is not None:
        try:
            "".encode(given)
            return codecs.lookup(given).name
        except LookupError:
            raise ValueError(f"--encoding {given} is not known; examples are utf-8, cp1252 and gbk") from None
    with _opened(path) as (contents, _):
        sample = contents.read(_SAMPLE_BYTES)
    whole_lines = sample if len(sample) < _SAMPLE_BYTES else sample[: sample.rfind(b"\n")]
    # Numbers say nothing of a code page, so an open choice would garble names at random.
    found = charset_normalizer.from_bytes(whole_lines, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    if (best := found.best()) is None:
        raise ValueError("it is not a table, or not text in UTF-8, UTF-16 or Windows-1252: pass --encoding")
    return best.encoding


def _find_separator(path: Path, encoding: str) -> str:
    """Of the separators that give rows of one width, the one that sets free the most numbers."""
    scores = {}
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            rows = survey(_records(path, encoding, separator, strict=False))
            if rows and (width := usual_width(rows)) > 1:
                regular = [row.cells for row in rows if len(row.cells) == width]
                numbers = sum(is_number_like(cell) for cells in regular for cell in cells)
                scores[separator] = len(regular) / len(rows), numbers / len(rows)
    enough = 0.75 * max((share for share, _ in scores.values()), default=0)
    plausible = [
        name for name, (share, numbers) in scores.items() if share >= enough and (numbers or name != " ")
    ]
    return max(plausible, key=lambda separator: scores[separator][1], default=";")


def _records(path: Path, encoding: str, separator: str, *, strict: bool = True) -> Iterator[Record]:
    size, line = path.stat().st_size, 1
    with _opened(path) as (contents, file):
        text = io.TextIOWrapper(contents, encoding, errors="surrogateescape")
        reader = csv.reader(_lines(text, separator), delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield Record(line, cells, file.tell() / size)
                line = reader.line_num + 1
        except csv.Error as error:
            if not strict:
                raise
            raise ValueError(
                f'line {line} has a quote (") that is not closed at the end of its cell ({error}): correct it'
            ) from None


def _lines(text: io.TextIOWrapper, separator: str) -> Iterator[str]:
    space_after_quote = re.compile(f'(?<!")" +(?={re.escape(separator)}|$)')
    undecoded = re.compile("[\udc80-\udcff]")
    for number, line in enumerate(text, 1):
        if not line.isascii():
            if undecoded.search(line):
                raise ValueError(f"line {number} is not {text.encoding} text: pass --encoding, such as cp1252")
            line = line.removeprefix("\ufeff")
        if separator == " ":
            yield line.replace("\t", " ").strip() + "\n"
        else:
            yield space_after_quote.sub('"', line) if '" ' in line else line
