"""Lines of text to columns of cells.

Arrow does the parsing. It neither numbers lines nor objects to a stray quote, so it is given whole, tidy rows.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_QUOTED = r'"(?:[^"]++|"")*+"'
_UNDECODED = re.compile("[\udc80-\udcff]")
_LONGEST_CELL = 1 << 17


class Line(NamedTuple):
    """A row that is not blank: the line on which it starts, its text, and how many cells that holds."""

    number: int
    text: str
    width: int


class Record(NamedTuple):
    """A row that is not blank, and the line on which it starts."""

    line: int
    cells: list[str]


class QuoteError(ValueError):
    """A quoted cell does not end where it should."""


def cell_pattern(separator: str, unquoted: bool = False) -> str:
    """One cell as it is written, with any spaces around it."""
    if unquoted:
        return r"[^ \t\r\n]++" if separator == " " else rf"[^{re.escape(separator)}\r\n]*+"
    if separator == " ":
        return rf'(?:{_QUOTED}|[^" \t\r\n][^ \t\r\n]*+)'
    return rf'(?: *+{_QUOTED} *+|(?! *+")[^{re.escape(separator)}\r\n]*+)'


def logical_lines(
    lines: Iterable[str], separator: str, unquoted: bool = False, first: int = 1
) -> Iterator[Line]:
    """The rows among the lines. One goes on to the next line where a quoted cell does."""
    mark, cell = re.escape(separator), cell_pattern(separator)
    gap = r"[ \t]++" if separator == " " else mark
    whole, spaced = re.compile(f"{cell}(?:{gap}{cell})*+"), re.compile(cell)
    quoted = re.compile(f"(?<![^{mark}]) *+({_QUOTED}) *(?={mark}|$)")
    tidy = re.compile(f'(?:[^"]*+(?<![^{mark}]){_QUOTED}(?![^{mark}]))*+[^"]*+')
    blank, margin = f'{separator} \t\xa0"', " \t\n" if separator == " " else "\n"
    numbered = enumerate(lines, first)
    for number, line in numbered:
        line = bare = line.removeprefix("\ufeff").strip(margin)
        if '"' in line and unquoted:
            line = separator.join(f'"{cell}"' for cell in re.split(gap, line.replace('"', '""')))
        if '"' in line and separator != " " and tidy.fullmatch(line):  # the usual case, at a third of the cost
            bare = "".join(line.split('"')[::2])
        elif '"' in line or (separator == " " and ("  " in line or "\t" in line)):
            room = _LONGEST_CELL + len(line)
            while not whole.fullmatch(line):
                line += _up_to_a_quote(numbered, number, room - len(line)).rstrip(margin)
            line = " ".join(spaced.findall(line)) if separator == " " else quoted.sub(r"\1", line)
            bare = quoted.sub("", line)
        if not line.isascii() and _UNDECODED.search(line):
            raise ValueError(f"line {number} is not in the encoding of the first lines: pass --encoding")
        if "\0" in line and 4 * line.count("\0") > len(line):
            raise ValueError("it is not a table, or its text is in an encoding that --encoding must name")
        if line.lstrip(blank):
            yield Line(number, line, bare.count(separator) + 1)


def _up_to_a_quote(numbered: Iterator[tuple[int, str]], start: int, room: int) -> str:
    text = "\n"
    for _, line in numbered:
        if len(text := text + line) > room:
            break
        if '"' in line:
            return text
    raise QuoteError(
        f'line {start} has a quote (") that is not closed at the end of its cell: correct it, or pass '
        "--unquoted if the file's quotes are ordinary characters"
    )


def records(lines: Iterable[str], separator: str, unquoted: bool, first: int = 1) -> Iterator[Record]:
    """The rows among the lines, of whatever width, as cells."""
    return (split(line, separator) for line in logical_lines(lines, separator, unquoted, first))


def split(line: Line, separator: str) -> Record:
    """One row's trimmed cells. The `csv` module would refuse a long one."""
    mark = re.escape(separator)
    cells = re.findall(f"(?:({_QUOTED})|([^{mark}]*)){mark}", line.text + separator)
    return Record(line.number, [(bare or quoted[1:-1].replace('""', '"')).strip() for quoted, bare in cells])


def parse(rows: Sequence[str], separator: str, width: int) -> list[pa.Array]:
    """The trimmed columns of rows that all have `width` cells."""
    data, names = "\n".join([*rows, ""]).encode(), [str(column) for column in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(data) + 1, 1 << 30)),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [pc.utf8_trim_whitespace(cells).combine_chunks() for cells in table.columns]
