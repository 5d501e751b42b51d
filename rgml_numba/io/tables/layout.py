"""Where the table is among rows of text: its width, its header, and what stands above and below it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from math import isclose
from typing import NamedTuple

from rgml_numba.data.columns.amounts import is_number_like, numbers_among
from rgml_numba.data.notices import counted
from rgml_numba.data.spelling import MISSING_MARKS
from rgml_numba.io.tables.lines import Record
from rgml_numba.io.tables.source import name_key

_FIRST_ROWS = 200
_FIRST_CELLS = 40_000
_FIGURE = re.compile(r"[\W_]*\d[\W\dTZ]*")  # also a date, a time or <0.1
_QUALTRICS, _SURVEY_MONKEY = '{"ImportId"', {"Response", "Open-Ended Response"}
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.*[/%°µμ²³$€£¥].*|[kmcdn]?(m[23]?|g|l|s|pa|hz|wh?|v|j|mol|bar)|in|ft|lbs?|oz|min|h|mmhg"
    r"|deg ?[cf]?|mph|pp[mb]|[rb]pm|usd|eur|gbp|(year|month|day|hour|minute|second|unit|count)s?"
)
_NOTE = re.compile(
    r"(?i)[*†‡#©]|[-=_`]{3}|\(\d+ rows?\b|(data )?(sources?|(foot)?notes?|quelle|fuente|fonte)\b ?[:.]"
    r"|(generated|exported|downloaded|printed|updated|last updated|copyright|end of)[ :]|[注来資]\w{0,3}[:：]"
)
_TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(total[es]?|totaal|sum(me)?|gesamt|итого|合計|合计|总计"
    r"|mean|average|median|std|sd|all):?(?P<more> .*)?"
)


class Layout(NamedTuple):
    """The column names (empty where there is none), the lines that hold the data, and notes for the user."""

    header: tuple[str, ...]
    start: int
    end: int | None
    """The last line, if something follows the table."""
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

    def words(self, record: Record) -> list[str]:
        return [cell for cell in self.numeric_cells(record) if _is_word(cell)]

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.width and not any(cells[self.width :])

    def is_full(self, record: Record) -> bool:
        """Whether the row has most of a row's numbers."""
        return self.fits(record.cells) and 2 * len(self.numbers(record)) > len(self.numeric)

    def numeric_cells(self, record: Record) -> list[str]:
        return [record.cells[column] for column in self.numeric if column < len(record.cells)]

    def word_counts(self, records: Sequence[Record]) -> dict[int, Counter[str]]:
        """The contents of each column that is not numeric."""
        rows = [cells for _, cells in records if self.fits(cells)]
        others = set(range(self.width)) - set(self.numeric)
        return {column: Counter(filter(None, (cells[column] for cells in rows))) for column in others}


def first_few(rows: Iterable[Record], header_line: int | None = None) -> Iterator[Record]:
    """Enough of the first rows, from `header_line` on, to tell the layout by."""
    for count, row in enumerate((row for row in rows if row.line >= (header_line or 0)), 1):
        yield row
        if count >= min(_FIRST_ROWS, max(20, _FIRST_CELLS // len(row.cells))):
            return


def usual_width(rows: Sequence[Record]) -> int:
    """The number of cells in the rows that hold most of the numbers."""
    votes: Counter[int] = Counter()
    for row in rows:
        votes[len(row.cells)] += 1 + 10 * sum(map(is_number_like, row.cells))
    return votes.most_common(1)[0][0]


def find_layout(
    rows: Sequence[Record], last_rows: Sequence[Record], header_line: int | None, expected: Collection[str]
) -> Layout:
    """The table, by the `first_few` rows and as many of the last. Its header may hold the `expected` names."""
    if not rows:
        raise ValueError(f"there is nothing from line {header_line} on" if header_line else "it is empty")
    if header_line and rows[0].line != header_line:
        raise ValueError(f"--header {header_line} names a blank line; the next row is on line {rows[0].line}")
    shape, known = _shape(rows), {*map(name_key, expected)}
    first, depth = (0, 1) if header_line else _find_start(rows, shape, known, header_line is None)
    tops = range(0 if header_line == 0 else first + depth)
    first, depth, top = _find_tall_header(rows, tops, shape, known) or (first, depth, rows[first])
    if not (body := rows[first + depth :]):
        raise ValueError("the table has a header but no rows")
    if not (header := _fitted(top.cells, shape, body) if depth else [""] * shape.width):
        raise ValueError(
            f"line {top.line} has {counted(len(top.cells), 'name')}, but the rows below have "
            f"{counted(shape.width, 'cell')}: correct it, or pass --separator, or --header 0 if it is a title"
        )
    footer = _find_footer(body, [row for row in last_rows if row.line > body[0].line], shape)
    notes = []
    if first:
        notes.append(f"Skipped {counted(first, 'line')} above the table, which starts on line {top.line}.")
    if depth > 1:
        notes.append(f"The header has {depth} rows, so the data start on line {body[0].line}.")
    if footer:
        where = f"from line {footer[0].line} on ({_quoted(footer[0])})"
        notes.append(f"Skipped {counted(len(footer), 'line')} under the table, {where}.")
    return Layout(tuple(header), body[0].line, footer[0].line - 1 if footer else None, tuple(notes))


def wrong_width(row: Record, width: int) -> ValueError:
    """The error for a row that has too few cells, or too many."""
    return ValueError(
        f"line {row.line} has {counted(len(row.cells), 'cell')}, but the table has "
        f"{counted(width, 'column')} ({_quoted(row)}): correct or delete the line"
    )


def _quoted(row: Record) -> str:
    return repr(", ".join(row.cells).rstrip(", ")[:60])


def _is_word(cell: str) -> bool:
    return not is_number_like(cell) and cell.lower() not in MISSING_MARKS


def _repeats(row: Record, counts: dict[int, Counter[str]]) -> int:
    """How many of the row's words come back in their columns."""
    return sum(row.cells[column] in words for column, words in counts.items() if column < len(row.cells))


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
    numeric = [column for column, vote in enumerate(votes) if 2 * sum(vote) >= max(1, len(vote))]
    return _Shape(width, padded - width, numeric)


def _find_start(
    rows: Sequence[Record], shape: _Shape, expected: set[str], may_have_header: bool
) -> tuple[int, bool]:
    """The first row of the table, and whether it is a header."""
    data = next((index for index, row in enumerate(rows) if shape.is_full(row)), None)
    if data is None:
        return _find_start_among_words(rows, shape, expected, may_have_header)
    words_below = shape.word_counts(rows[data:])

    def repeats_a_word(row: Record) -> bool:
        return shape.fits(row.cells) and _repeats(row, words_below) > 0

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
            return first - 1, True  # a header of the wrong length, which is reported
    return first, _is_header(rows[first], rows[first + 1 :], shape, expected)


def _find_start_among_words(
    rows: Sequence[Record], shape: _Shape, expected: set[str], may_have_header: bool
) -> tuple[int, bool]:
    """With no numbers to go by, a header is a full row whose words do not come back in their columns."""
    fitting = [index for index, row in enumerate(rows) if shape.fits(row.cells)] or [0]
    first = next((i for i in fitting[:10] if 2 * len({*rows[i].cells} - {""}) > shape.width), fitting[0])
    if may_have_header and (named := [i for i in fitting[:10] if _has_name(rows[i], expected)]):
        return named[0], True
    recurs = 2 * _repeats(rows[fitting[0]], shape.word_counts(rows[fitting[0] + 1 :])) >= shape.width
    return (first, True) if may_have_header and not recurs else (fitting[0], False)


def _has_name(row: Record, expected: set[str]) -> bool:
    return not expected.isdisjoint(map(name_key, row.cells))


def _is_header(row: Record, body: Sequence[Record], shape: _Shape, expected: set[str]) -> bool:
    numbers, words = shape.numbers(row), shape.words(row)
    if len(words) > len(numbers) or _has_name(row, expected):
        return True
    # pandas names columns 0, 1, 2, ..., and its index not at all.
    names = row.cells[0 if row.cells[0] else 1 : shape.width]
    numbered = len(names) > 2 and names[:-1] == [str(position) for position in range(len(names) - 1)]
    if numbered and (words or names[-1] == str(len(names) - 1)):
        return True
    if not (words or (numbered and len(names) > 4) or _starts_no_class(row, body, shape)):
        return False
    values = numbers_among(numbers)
    rising, whole = all(a < b for a, b in pairwise(values)), all(map(str.isdecimal, numbers))
    if rising and whole and len(numbers) > 3:
        return True  # years, wavelengths, or numbered features
    if not (words or whole or rising or all(a > b for a, b in pairwise(values))):
        return False  # measurements, in a class of one row
    raise ValueError(
        f"line {row.line} could be column names or data ({_quoted(row)}): "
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


def _find_tall_header(
    rows: Sequence[Record], tops: range, shape: _Shape, expected: set[str]
) -> tuple[int, int, Record] | None:
    """A header of several rows that starts at one of `tops`: where, how many, and its names."""
    for first in tops:
        depth = 1
        while first + depth + 1 < len(rows) and _is_more_header(rows[first:], depth, shape, expected):
            depth += 1
        if depth > 1:
            (line, upper), lower = rows[first : first + 2]
            if spanned := _spanned(upper, lower.cells):
                groups = _filled_right(upper)
                upper = [name or item for name, item in zip(upper, lower.cells, strict=False)]
                for column in spanned:
                    item = lower.cells[column]
                    upper[column] = item if name_key(item) in expected else f"{groups[column]}: {item}"
            elif _has_name(lower, expected - {*map(name_key, upper)}):
                upper = lower.cells
            return first, depth, Record(line, upper)
    return None


def _filled_right(names: list[str]) -> list[str]:
    return [*accumulate(names, lambda group, name: name or group, initial="")][1:]


def _spanned(upper: list[str], lower: list[str]) -> set[int]:
    """The columns that share a name, written once or in each, and that the row below tells apart."""
    groups = zip(pairwise(_filled_right(upper)), pairwise(lower), strict=False)
    starts = (c for c, ((a, b), (one, other)) in enumerate(groups) if "" != a == b and "" != one != other != "")
    return {column for start in starts for column in (start, start + 1)}


def _is_more_header(rows: Sequence[Record], depth: int, shape: _Shape, expected: set[str]) -> bool:
    """Whether `rows[depth]` says more of the columns that the first row names: questions, items or units."""
    top, row, below = rows[0], rows[depth], [row for row in rows[depth + 1 :] if shape.fits(row.cells)]
    if not (below and shape.fits(top.cells) and shape.fits(row.cells) and len({*top.cells} - {""}) > 1):
        return False
    pairs = [*zip(top.cells[: shape.width], row.cells, strict=False)]
    recurs = [sum(cell == other.cells[c] for other in below) for c, (_, cell) in enumerate(pairs)]
    is_new = [n <= (0 if cell else len(below) / 10) for n, (_, cell) in zip(recurs, pairs, strict=True)]
    new = {*compress(row.cells, is_new)}
    is_named = all(name for name, cell in pairs[1:] if cell)
    if is_named and any(cells[0].startswith(_QUALTRICS) for _, cells in (row, below[0])):
        return True
    if new & _SURVEY_MONKEY and is_new[0] and row.cells[0] in ("", top.cells[0]):
        return True
    if any(is_number_like(cell) or _FIGURE.fullmatch(cell) for cell in row.cells):
        return False
    if spanned := _spanned(top.cells, row.cells):
        # The items of a question may come back as its answers. A title has one or two cells.
        alone = [(c, name, cell) for c, (name, cell) in enumerate(pairs) if name and c not in spanned]
        is_tall = any(cell in ("", name) and is_new[c] for c, name, cell in alone)
        return is_tall and any(top.cells[2:]) and all(is_new[c] for c, _, cell in alone if cell)
    asked = (c for c, (_, cell) in enumerate(pairs) if cell.endswith("?"))
    questions = [row.cells[c] for c in asked if not any(other.cells[c].endswith("?") for other in below)]
    words, counts = shape.words(row) or questions, shape.word_counts(below)
    if not is_named or _repeats(top, counts) or _repeats(row, counts) or not new.issuperset(words):
        return False
    if 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words):
        return True
    restates = any(name and name.replace(" ", "") == cell.replace(" ", "") for name, cell in pairs)
    describes = len("".join(row.cells)) > 2 * len("".join(top.cells)) and shape.width > 2
    is_no_title = describes or not all(row.cells[1 : shape.width])
    return row.line == top.line + depth and (restates or (len({*words}) > 1 and is_no_title))


def _find_footer(body: Sequence[Record], last_rows: Sequence[Record], shape: _Shape) -> Sequence[Record]:
    """The notes and totals that end the table. A row that may be data stays, and so do all above it."""
    start, known = len(last_rows), dict([*body, *last_rows])
    seen = [Record(line, cells) for line, cells in known.items() if shape.fits(cells) and any(cells[1:])]
    for index, row in reversed([*enumerate(last_rows)]) if shape.width > 1 else ():
        above = [other for other in seen if other.line < row.line]
        text = next(filter(None, row.cells), "")
        recurs = _is_word(text) and any(text in cells for _, cells in above)
        if recurs or _repeats(row, shape.word_counts(above)):
            break
        has_cells = shape.numbers(row) or 2 * sum(map(bool, row.cells)) > shape.width
        is_like_data = has_cells and shape.fits(row.cells) and not shape.words(row)
        if _is_total(row, above, shape):
            start = index
        elif is_like_data or shape.is_full(row) or not _is_word(text) or _FIGURE.fullmatch(text):
            break
        elif _is_note(row, text, above, shape):
            start = index
    return last_rows[start:]


def _is_note(row: Record, text: str, above: Sequence[Record], shape: _Shape) -> bool:
    """Whether a row that has no data starts with a text that its column could not hold."""
    is_alone, is_free = {*row.cells} <= {text, ""}, not shape.fits(row.cells)
    if text in shape.words(row):
        return is_alone or bool(_NOTE.match(text)) or (is_free and " " in text)
    longest = max((len(cells[row.cells.index(text) % shape.width].split()) for _, cells in above), default=99)
    if _NOTE.match(text):
        return is_free or longest < 4 or ":" in text or not any(map(str.isalpha, text))
    is_set_off = bool(above) and row.line > above[-1].line + 1 and text == row.cells[0]
    return is_alone and (is_set_off or len(text.split()) > (1 if is_free else 2 * longest))


def _is_total(row: Record, above: Sequence[Record], shape: _Shape) -> bool:
    """Whether a row is called a total, and is no row of that name: it is out of place, or it adds up."""
    words = [*filter(_is_word, row.cells)]
    if not (above and shape.fits(row.cells) and len({*words}) == 1 and (name := _TOTAL.fullmatch(words[0]))):
        return False
    adds_up = []
    for cell, column in zip(row.cells, zip(*(cells for _, cells in above), strict=False), strict=False):
        if not cell and all(column[: len(column) // 2 + 1]) and not name["more"]:
            return True
        if (values := numbers_among(column)) and (own := numbers_among([cell])):
            is_exact = any(isclose(own[0], sum(values) / n, abs_tol=0.01) for n in (1, len(values)))
            adds_up.append(is_exact or abs(own[0]) > max(map(abs, [*values, sum(values)])))
    return bool(shape.words(row)) or 2 * sum(adds_up) > len(adds_up)
