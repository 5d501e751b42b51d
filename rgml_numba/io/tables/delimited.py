"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import gzip
import io
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, NamedTuple

import chardet
import numpy as np

from rgml_numba.data.columns.amounts import is_number_like
from rgml_numba.io.tables.layout import find_layout, first_few, usual_width, wrong_width
from rgml_numba.io.tables.lines import Line, QuoteError, Record, logical_lines, parse, records, split
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.source import Block, Source, name_key

_SEPARATORS = ("\t", ";", "|", ",", " ")
_NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def open_delimited(path: Path, options: Options, expected: Collection[str]) -> Source:
    """The table in a text file, which may be gzipped."""
    encoding = options.encoding or _encoding(path)
    separator = _SEPARATOR_NAMES.get(options.separator or "", options.separator)
    with opened(path, encoding) as (text, _):
        first_line = name_key(text.readline().strip('\ufeff"\n '))
    if separator is None and not options.labelled and first_line in map(name_key, expected):
        separator = _NO_SEPARATOR  # one column, such as of sentences to look up
    elif separator is None:
        separator = _find_separator(path, encoding, options.unquoted)
    elif len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ValueError(f"--separator must be one character of ASCII, 'tab' or 'space', not {separator!r}")

    with opened(path, encoding) as (text, _):
        head = [*first_few(records(text, separator, options.unquoted), options.header)]
    tail = _last_few(path, encoding, separator, options.unquoted, len(head) + 20)
    layout = find_layout(head, tail, options.header, expected)
    width, size = len(layout.header), path.stat().st_size

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        with opened(path, encoding) as (text, file):
            rest = logical_lines(
                islice(text, layout.start - 1, layout.end), separator, options.unquoted, layout.start
            )
            while True:
                numbers, rows = [], []
                for line in islice(rest, n_rows):
                    numbers.append(line.number)
                    rows.append(line.text if line.width == width else _cut_to(width, line, separator))
                if not rows:
                    return
                yield Block(parse(rows, separator, width), np.array(numbers)), file.tell() / size

    is_guessed = not (options.encoding or encoding.startswith("utf"))
    notes = (f"Read the text as {encoding}; pass --encoding if names look wrong.",) * is_guessed + layout.notes
    return Source(layout.header, blocks, "text", separator, encoding, options.unquoted, notes=notes)


@contextmanager
def opened(path: Path, encoding: str) -> Iterator[tuple[io.TextIOWrapper, IO[bytes]]]:
    """The file's text, and the file itself, whose position tells how much has been read."""
    with path.open("rb") as file:
        contents = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        with io.TextIOWrapper(contents, encoding, "surrogateescape") as text:
            yield text, file


def _chunks(text: IO[str]) -> Iterator[str]:
    """Many whole lines at a time, which is far quicker than one by one."""
    return iter(lambda: text.read(1 << 16) + text.readline(), "")


def _encoding(path: Path) -> str:
    """What chardet makes of the first words that are not ASCII. The digits of a table would drown them."""
    with opened(path, "latin-1") as (text, _):
        chunks = filterfalse(str.isascii, _chunks(text))
        start = "".join(islice(chunks, 16)).partition("\0")[0]  # UTF-16 cannot be cut into words
    words = "\n".join(filterfalse(str.isascii, dict.fromkeys(re.findall("[@-\xff]+", start)))).encode("latin-1")
    return chardet.detect(words, prefer_superset=True, compat_names=False)["encoding"] or "utf-8"


def _last_few(path: Path, encoding: str, separator: str, unquoted: bool, n_lines: int) -> list[Record]:
    """The rows among the last lines, of which the first may be the end of a quoted cell."""
    with suppress(QuoteError), opened(path, encoding) as (text, _):
        n_ends, end = 0, deque[str](maxlen=2)
        for chunk in _chunks(text):
            n_ends += chunk.count("\n")
            end.append(chunk)
        lines = "".join(end).rsplit("\n", n_lines)[1:]
        odd = [index for index, line in enumerate(lines) if line.count('"') % 2 and not unquoted]
        lines = lines[odd[0] + 1 :] if len(odd) % 2 else lines
        return [*records((f"{line}\n" for line in lines), separator, unquoted, n_ends + 2 - len(lines))]
    return []


def _cut_to(width: int, line: Line, separator: str) -> str:
    """The line without its cells past `width`, which must be empty."""
    extra = line.width - width
    if extra < 0 or not (end := re.match(f'(?:(?:""| *){re.escape(separator)}){{{extra}}}', line.text[::-1])):
        raise wrong_width(split(line, separator), width)
    return line.text[: -end.end()]


class _Split(NamedTuple):
    """How well a separator parts the first rows."""

    regularity: float
    """The share of rows, titles aside, that have the usual width."""
    coverage: float
    """The same share, with the rows above counted."""
    numbers: float
    has_comma_in_text: bool


def _find_separator(path: Path, encoding: str, unquoted: bool) -> str:
    """Of the separators that give rows of one width, the one that sets free the most numbers."""
    splits = {}
    for separator in _SEPARATORS:
        rows: list[Record] = []
        # A quote that ends in the wrong place may only mean that the separator is another.
        with suppress(QuoteError), opened(path, encoding) as (text, _):
            rows += first_few(records(text, separator, unquoted))
        if rows and (width := usual_width(rows)) > 1:
            regular = [index for index, row in enumerate(rows) if len(row.cells) == width]
            words = [cell for index in regular for cell in rows[index].cells if not is_number_like(cell)]
            splits[separator] = _Split(
                len(regular) / (len(rows) - regular[0]),
                len(regular) / len(rows),
                (width * len(regular) - len(words)) / len(rows),
                2 * sum("," in word for word in words) >= len(regular),
            )
    # Spaces also occur within cells, so they yield to any other sound separator but a decimal comma.
    if spaces := splits.get(" "):
        is_outdone = any(split.coverage > spaces.coverage for split in splits.values())
        rivals = [splits[mark] for mark in "\t;|" + "," * spaces.has_comma_in_text if mark in splits]
        is_matched = any(split.numbers and split.regularity >= spaces.regularity for split in rivals)
        if is_outdone or is_matched or not spaces.numbers:
            del splits[" "]
    enough = 0.75 * max((split.regularity for split in splits.values()), default=0)
    plausible = [mark for mark, split in splits.items() if split.regularity >= enough]
    return max(plausible, key=lambda mark: splits[mark].numbers, default=";")
