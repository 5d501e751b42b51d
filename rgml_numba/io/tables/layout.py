"""Where the table is among rows of text: its width, its header, and the titles above it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from rgml_numba.data.spelling import MISSING_MARKS
from rgml_numba.io.tables.cells import is_number_like
from rgml_numba.io.tables.source import counted, folded

_FIRST_ROWS = 200
_FIRST_CELLS = 40_000
_Row = TypeVar("_Row")


class Record(NamedTuple):
    """A row that is not blank, and the line on which it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """The column names (empty where there is none), the first line of data, and notes for the user."""

    header: tuple[str, ...]
    first_line: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Shape:
    width: int
    padding: int
    """The empty cells that end each row, past `width`."""
    numeric: list[int]
    """The columns that hold mostly numbers."""

    def numbers(self, record: Record) -> list[str]:
        return [cell for cell in self.numeric_cells(record) if is_number_like(cell)]

    def words(self, record: Record) -> int:
        return sum(
            not is_number_like(cell) and cell.lower() not in MISSING_MARKS
            for cell in self.numeric_cells(record)
        )

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.width and not any(cells[self.width :])

    def numeric_cells(self, record: Record) -> list[str]:
        return [record.cells[column] for column in self.numeric if column < len(record.cells)]

    def word_counts(self, records: Sequence[Record]) -> dict[int, Counter[str]]:
        """The contents of each column that is not numeric."""
        rows = [cells for _, cells in records if self.fits(cells)]
        others = set(range(self.width)) - set(self.numeric)
        return {column: Counter(filter(None, (cells[column] for cells in rows))) for column in others}


def first_few(rows: Iterable[_Row], width: Callable[[_Row], int]) -> Iterator[_Row]:
    """Enough of the first rows to tell the layout by."""
    for count, row in enumerate(rows, 1):
        yield row
        if count >= min(_FIRST_ROWS, max(20, _FIRST_CELLS // width(row))):
            return


def usual_width(rows: Sequence[Record]) -> int:
    """The number of cells in the rows that hold most of the numbers."""
    votes: Counter[int] = Counter()
    for row in rows:
        votes[len(row.cells)] += 1 + 10 * sum(map(is_number_like, row.cells))
    return votes.most_common(1)[0][0]


def find_layout(rows: Sequence[Record], header_line: int | None, expected: Collection[str]) -> Layout:
    """The table among the first few rows from `header_line` on. Its header may hold the `expected` names."""
    if not rows:
        raise ValueError(f"there is nothing from line {header_line} on" if header_line else "it is empty")
    if header_line and rows[0].line != header_line:
        raise ValueError(f"--header {header_line} names a blank line; the next row is on line {rows[0].line}")
    shape = _shape(rows)
    first, is_header = (
        (0, True) if header_line else _find_start(rows, shape, {*map(folded, expected)}, header_line is None)
    )
    if not (body := rows[first + is_header :]):
        raise ValueError("the table has a header but no rows")
    header = _names(rows[first], shape, body) if is_header else [""] * shape.width
    note = f"Skipped {counted(first, 'line')} above the table, which starts on line {rows[first].line}."
    return Layout(tuple(header), body[0].line, (note,) if first else ())


def wrong_width(row: Record, width: int) -> ValueError:
    """The error for a row that has too few cells, or too many."""
    return ValueError(
        f"line {row.line} has {counted(len(row.cells), 'cell')}, but the table has "
        f"{counted(width, 'column')} ({', '.join(row.cells)[:60]!r}): correct or delete the line"
    )


def _shape(rows: Sequence[Record]) -> _Shape:
    width = padded = usual_width(rows)
    body = [row.cells for row in rows if len(row.cells) == width]
    # Titles and names come first, but a few numbers far down a column of words do not make it numeric.
    first = next((index for index, cells in enumerate(body) if any(map(is_number_like, cells))), 0)
    body = body[min(first, len(body) // 2) :]
    votes = [
        [is_number_like(cell) for cell in column if cell.lower() not in MISSING_MARKS]
        for column in zip(*body, strict=True)
    ]
    # Spreadsheets leave separators after the last column.
    while width > 1 and not any(any(cells[width - 1 :]) for _, cells in rows):
        width -= 1
    return _Shape(
        width,
        padded - width,
        [column for column, vote in enumerate(votes) if 2 * sum(vote) >= max(1, len(vote))],
    )


def _find_start(
    rows: Sequence[Record], shape: _Shape, expected: set[str], may_have_header: bool
) -> tuple[int, bool]:
    """The first row of the table, and whether it is a header."""
    full = (i for i, row in enumerate(rows) if 2 * len(shape.numbers(row)) > len(shape.numeric))
    data = next((i for i in full if shape.fits(rows[i].cells)), None)
    if data is None:
        return _find_start_among_words(rows, shape, expected, may_have_header)
    words_below = shape.word_counts(rows[data:])

    def repeats_a_word(row: Record) -> bool:
        return shape.fits(row.cells) and any(
            row.cells[column] in words for column, words in words_below.items()
        )

    def is_ragged_data(row: Record) -> bool:
        return not shape.words(row) and (repeats_a_word(row) or any(shape.numeric_cells(row)))

    def rank_as_header(index: int) -> tuple[bool, bool, int, int]:
        row = rows[index]
        return not repeats_a_word(row), _has_name(row, expected), len({*row.cells} - {""}), index

    filled = sum(map(bool, rows[data].cells))
    wordy = [i for i in range(data) if shape.words(rows[i]) and 2 * sum(map(bool, rows[i].cells)) > filled]
    fitting = [i for i in wordy if _fitted(rows[i].cells, shape, rows[data:])]
    first = data
    while first and is_ragged_data(rows[first - 1]):
        first -= 1
    if not may_have_header:
        return min([first, *(i for i in fitting if shape.numbers(rows[i]) or repeats_a_word(rows[i]))]), False
    if fitting:
        first = max(fitting, key=rank_as_header)
    elif first - 1 in wordy:
        line, cells = rows[first - 1]
        if line + 1 == rows[first].line and not cells[0].startswith("#"):
            return first - 1, True  # a header of the wrong length, which `_names` reports
    return first, _is_header(rows[first], rows[first + 1 :], shape, expected)


def _find_start_among_words(
    rows: Sequence[Record], shape: _Shape, expected: set[str], may_have_header: bool
) -> tuple[int, bool]:
    """With no numbers to go by, a header is a full row whose words do not come back in their columns."""
    fitting = [index for index, row in enumerate(rows) if shape.fits(row.cells)] or [0]
    first = next((i for i in fitting[:10] if 2 * len({*rows[i].cells} - {""}) > shape.width), fitting[0])
    if may_have_header and (named := [i for i in fitting[:10] if _has_name(rows[i], expected)]):
        return named[0], True
    if not may_have_header or _recurs(rows[fitting[0]], rows[fitting[0] + 1 :], shape):
        return fitting[0], False
    return first, True


def _recurs(row: Record, body: Sequence[Record], shape: _Shape) -> bool:
    """Whether at least half of the row's cells come back in their columns."""
    counts = shape.word_counts(body).items()
    return (
        shape.fits(row.cells) and 2 * sum(row.cells[column] in words for column, words in counts) >= shape.width
    )


def _has_name(row: Record, expected: set[str]) -> bool:
    return not expected.isdisjoint(map(folded, row.cells))


def _is_header(row: Record, body: Sequence[Record], shape: _Shape, expected: set[str]) -> bool:
    numbers, words = shape.numbers(row), shape.words(row)
    if words > len(numbers) or _has_name(row, expected):
        return True
    # pandas names columns 0, 1, 2, ..., and its index not at all.
    names = row.cells[0 if row.cells[0] else 1 : shape.width]
    numbered = len(names) > 2 and names[:-1] == [str(position) for position in range(len(names) - 1)]
    if numbered and (words or names[-1] == str(len(names) - 1)):
        return True
    if not (words or (numbered and len(names) > 4) or _starts_no_class(row, body, shape)):
        return False
    values = [float(cell) for cell in numbers if re.fullmatch(r"-?\d+\.?\d*", cell)]
    ordered = sorted({*values}) if len(values) == len(numbers) else None
    rising, whole = values == ordered, all(map(str.isdecimal, numbers))
    if rising and whole and len(numbers) > 3:
        return True  # years, wavelengths, or numbered features
    if not (words or whole or rising or values[::-1] == ordered):
        return False  # measurements, in a class of one row
    raise ValueError(
        f"line {row.line} could be column names or data ({', '.join(row.cells)[:60]!r}): "
        f"pass --header {row.line} if it is names, or --header 0 if it is data"
    )


def _starts_no_class(row: Record, body: Sequence[Record], shape: _Shape) -> bool:
    """Whether the row has a word of its own in a column whose other words all repeat."""
    return shape.fits(row.cells) and any(
        min(words.values(), default=0) > 2 and row.cells[column] not in {"", *words}
        for column, words in shape.word_counts(body).items()
    )


def _fitted(cells: list[str], shape: _Shape, body: Sequence[Record]) -> list[str] | None:
    """One name for each column, if the cells can be read so."""
    if shape.padding and not any(cells[-shape.padding :]):
        cells = cells[: -shape.padding]
    if cells[0] == "#" and not shape.fits(cells):
        cells = cells[1:]
    if shape.fits(cells):
        return [cells[0].removeprefix("# "), *cells[1 : shape.width]]
    # R, and some UCI files, give no name to a first column of row names or labels.
    counts_rows = all(row.cells[0] == str(number) for number, row in enumerate(body, 1))
    if len(cells) == shape.width - 1 and (0 not in shape.numeric or counts_rows):
        return ["", *cells]
    return None


def _names(row: Record, shape: _Shape, body: Sequence[Record]) -> list[str]:
    if names := _fitted(row.cells, shape, body):
        return names
    raise ValueError(
        f"line {row.line} has {counted(len(row.cells), 'name')}, but the rows below have "
        f"{counted(shape.width, 'cell')}: correct it, or pass --separator, or --header 0 if it is a title"
    )
