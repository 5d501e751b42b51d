"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import codecs
import csv
import gzip
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rgml_numba.io.tables.cells import is_number_like
from rgml_numba.io.tables.layout import Record, as_block, find_layout, first_rows, usual_width
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.source import Block, Source

_Line: TypeAlias = tuple[int, str]

_SEPARATORS = ("\t", ";", "|", ",", " ")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 1 << 22
_UNDECODED = re.compile("[\udc80-\udcff]")


class _QuoteError(ValueError):
    """A quoted cell does not end where it should, which may only mean that the separator is another."""


def open_delimited(path: Path, options: Options, expected: Collection[str]) -> Source:
    """The table in a text file, which may be gzipped."""
    encoding = _encoding(path, options.encoding)
    if options.separator is None:
        separator = _find_separator(path, encoding)
    elif len(separator := _SEPARATOR_NAMES.get(options.separator, options.separator)) != 1:
        raise ValueError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
    with _opened(path, encoding) as (text, _):
        layout = find_layout(_records(enumerate(text, 1), separator), options.header, expected)
    width, size = len(layout.header), path.stat().st_size

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        with _opened(path, encoding) as (text, file):
            rest = islice(enumerate(text, 1), layout.first_line - 1, None)
            while lines := list(islice(rest, n_rows)):
                # A quoted cell may run on past these lines.
                records = _records(chain(lines, rest), separator, last_line=lines[-1][0])
                if block := _regular_block(lines, separator, width) or as_block(records, width):
                    yield block, file.tell() / size

    source = Source(layout.header, blocks, separator, layout.notes)
    if encoding == "cp1252" and options.encoding is None:
        return source.noting("Read the text as Windows-1252; pass --encoding if names look wrong.")
    return source


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[tuple[io.TextIOWrapper, IO[bytes]]]:
    """The file's text, and the file itself, whose position tells how much has been read."""
    with path.open("rb") as file:
        contents = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        with io.TextIOWrapper(contents, encoding, errors="surrogateescape") as text:
            yield text, file


def _encoding(path: Path, given: str | None) -> str:
    if given is not None:
        try:
            "".encode(given)
            return codecs.lookup(given).name
        except LookupError:
            raise ValueError(f"--encoding {given} is not known; examples are utf-8, cp1252 and gbk") from None
    with _opened(path, "latin-1") as (text, _):
        sample = bytes(text.buffer.read(_SAMPLE_BYTES))
    whole_lines = sample if len(sample) < _SAMPLE_BYTES else sample[: sample.rfind(b"\n")]
    # The first that can decode it: among so many digits, a ranking by language garbles even UTF-8.
    found = charset_normalizer.from_bytes(
        whole_lines, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    best = min(found, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if best is None or 10 * str(best).count("\0") > len(sample):
        raise ValueError("it is not a table, or not text in UTF-8, UTF-16 or Windows-1252: pass --encoding")
    return best.encoding


class _Split(NamedTuple):
    """How well a separator parts the first rows."""

    regularity: float
    """The share of rows, titles aside, that have the usual width."""
    numbers: float
    has_comma_in_text: bool


def _find_separator(path: Path, encoding: str) -> str:
    """Of the separators that give rows of one width, the one that sets free the most numbers."""
    splits = {}
    for separator in _SEPARATORS:
        with suppress(_QuoteError), _opened(path, encoding) as (text, _):
            rows = first_rows(_records(enumerate(text, 1), separator, strict=False))
            if rows and (width := usual_width(rows)) > 1:
                regular = [index for index, row in enumerate(rows) if len(row.cells) == width]
                words = [cell for index in regular for cell in rows[index].cells if not is_number_like(cell)]
                splits[separator] = _Split(
                    len(regular) / (len(rows) - regular[0]),
                    (width * len(regular) - len(words)) / len(rows),
                    2 * sum("," in word for word in words) >= len(regular),
                )
    # Spaces also occur within cells, so they yield to any other sound separator but a decimal comma.
    if spaces := splits.get(" "):
        rivals = [
            split for mark, split in splits.items() if mark != " " and (mark != "," or spaces.has_comma_in_text)
        ]
        if not spaces.numbers or any(
            split.numbers and split.regularity >= spaces.regularity for split in rivals
        ):
            del splits[" "]
    enough = 0.75 * max((split.regularity for split in splits.values()), default=0)
    plausible = [mark for mark, split in splits.items() if split.regularity >= enough]
    return max(plausible, key=lambda mark: splits[mark].numbers, default=";")


def _records(
    lines: Iterable[_Line], separator: str, last_line: float = math.inf, *, strict: bool = True
) -> Iterator[Record]:
    """The rows that start no later than `last_line`. No line is taken that they do not need."""
    space_after_quote = re.compile(f'(?<!")" +(?={re.escape(separator)}|$)')
    taken: list[int] = []

    def cleaned() -> Iterator[str]:
        for number, line in lines:
            if not line.isascii() and _UNDECODED.search(line):
                raise ValueError(f"line {number} is not in the encoding of the first lines: pass --encoding")
            taken.append(number)
            line = line.removeprefix("\ufeff")
            yield _spaced(line) if separator == " " else space_after_quote.sub('"', line)

    try:
        for cells in csv.reader(cleaned(), delimiter=separator, skipinitialspace=True, strict=strict):
            if "".join(cells).strip():
                yield Record(taken[0], cells)
            if taken[-1] >= last_line:
                return
            taken.clear()
    except csv.Error as error:
        raise _QuoteError(
            f'line {taken[0]} has a quote (") that is not closed at the end of its cell ({error}): correct it'
        ) from None


def _spaced(line: str) -> str:
    return line.replace("\t", " ").strip() + "\n"


def _regular_block(lines: list[_Line], separator: str, width: int) -> Block | None:
    """What `_records` would give, from Arrow's faster parser; None unless each line is plainly one full row."""
    text = "".join([_spaced(line) if separator == " " else line for _, line in lines])
    if separator == " " and "  " in text:
        return None
    mark = rf"\x{{{ord(separator):x}}}"
    cell = rf'("([^"\n]|"")*"|[^"\n{mark}]*)'
    names = [str(column) for column in range(width)]
    try:
        data = text.encode()
        if '"' in text and not pc.match_substring_regex(text, rf"^({cell}[\n{mark}])*{cell}$").as_py():
            return None
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(data) + 1, 1 << 30)
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except ValueError:
        return None
    columns = [pc.utf8_trim_whitespace(cells).combine_chunks() for cells in table.columns]
    has_blank_row = pc.any(reduce(pc.and_, (pc.equal(cells, "") for cells in columns))).as_py()
    if has_blank_row or len(table) != len(lines):
        return None
    return Block(columns, np.arange(len(lines)) + lines[0][0])
