"""Reviews: the audit's list with its decisions, as it comes back from the page or a spreadsheet."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.cli.console import notice
from rgml_numba.cli.files import with_carried
from rgml_numba.cli.review_files import OWN_COLUMNS, column_of, read_list
from rgml_numba.io.tables.cells import as_text, is_missing, is_numeric
from rgml_numba.io.tables.source import folded, listing
from rgml_numba.io.tables.table import Table

_MOST_COMPARED = 32
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?")
_DATE_OR_TIME = re.compile(r"\d[-/:]\w|\w[-/]\d|\d\.\s?\w+\.|\d\.? [a-z]{3}|[a-z]{3}\.? \d")


def own_values(table: Table) -> dict[str, pa.Array]:
    """The table's columns but the label, those that are not features first, by their names in the list."""
    rest = {name: cells for name, cells in table.cells.items() if name != table.label_name}
    reserved = dict.fromkeys(name for name in OWN_COLUMNS if name != "original")
    named = with_carried({**table.carried, **rest}, reserved)
    return {name: cells for name, cells in named.items() if name not in reserved}


def read_reviews(paths: Iterable[Path], table: Table, classes: Collection[Any]) -> dict[int, Any]:
    """The checked label for each position in `table`. A later review overrules an earlier one."""
    decisions: dict[int, Any] = {}
    for path in paths:
        columns = read_list(path, texts_beyond_ascii(table, classes))
        try:
            found = _decisions(columns, table, classes) if columns else {}
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if not found:
            notice(f"{path} has no decisions. Write each checked row's right label in its decision column.")
        decisions |= found
    return decisions


def texts_beyond_ascii(table: Table, classes: Collection[Any]) -> Iterator[str]:
    """The text that a review of this table may hold, and whose bytes depend on the encoding."""
    yield from (text for text in map(str, [*classes, *table.cells]) if not text.isascii())
    for cells in table.cells.values():
        if not is_numeric(cells.type):
            text = as_text(cells)
            yield from text.filter(pc.invert(pc.string_is_ascii(text))).unique().to_pylist()


def _decisions(columns: Mapping[str, list[str]], table: Table, classes: Collection[Any]) -> dict[int, Any]:
    rows, decisions, listed = (column_of(columns, name) for name in ("row", "decision", "given"))
    if rows is None or decisions is None:
        raise ValueError(f"a review needs the columns 'row' and 'decision', but has {listing(columns)}")
    given = table.y.tolist()
    position_of = {number: position for position, number in enumerate(table.row_numbers.tolist())}
    values = [
        (name, columns[name], as_text(cells)) for name, cells in own_values(table).items() if name in columns
    ][:_MOST_COMPARED]
    # Question marks alone may well be a reviewer's doubt.
    decided = {
        text: (_once_saved if text.strip("? ") else meanings)(text, classes) for text in {*decisions} if text
    }
    labels = {text: _once_saved(text, {*given}) for text in {*(listed or ())}}
    found: dict[int, Any] = {}
    for line, (row, decision) in enumerate(zip(rows, decisions, strict=True)):
        number = _number(re.sub(r"(?<=\d)[,. '\u00a0\u202f](?=\d{3}\b)", "", row))
        if number is None and not decision:  # a blank line, a remark or a total
            continue
        if (position := position_of.get(number)) is None:
            if number is None:
                raise ValueError(f"{row!r} is not a row number, where the decision is {decision!r}")
            raise ValueError(f"row {row} is not a labelled row of the table: is this a review of another file?")
        label, chosen = given[position], decided[decision] if decision else []
        pairs = [(name, cells[line], theirs[position].as_py()) for name, cells, theirs in values if cells[line]]
        if listed and (was := listed[line]) and label not in labels[was]:
            is_corrected_already = label in chosen and (labels[was] or pairs)
            if not is_corrected_already:
                raise _foreign(row, "the label", was, label)
        # One cell may have been mended since.
        if len(differing := [pair for pair in pairs if _differ(*pair[1:])]) >= min(2, len(pairs) or 1):
            raise _foreign(row, repr(differing[0][0]), *differing[0][1:])
        if not decision:
            continue
        if len(chosen) != 1:
            problem = "could be any of" if chosen else "is not one of the classes"
            advice = ". If letters were lost, save the review as CSV UTF-8 or xlsx" * ("?" in decision)
            raise ValueError(
                f"row {row}: the decision {decision!r} {problem} {listing(chosen or classes)}{advice}"
            )
        if found.setdefault(position, chosen[0]) != chosen[0]:
            raise ValueError(f"row {row} has two decisions, {found[position]!r} and {chosen[0]!r}: keep one")
    return found


def _foreign(row: str, what: str, in_review: Any, in_table: Any) -> ValueError:
    return ValueError(
        f"row {row}: {what} is {in_review!r:.60} here but {in_table!r:.60} in the table, so this is a review "
        "of another file, or rows have moved since the audit"
    )


def meanings(text: str, classes: Collection[Any]) -> list[Any]:
    """The classes that a cell may stand for, by the strictest reading that fits any."""
    readings = (str, lambda cell: cell.removeprefix("'"), _plain, lambda cell: _number(_plain(cell)))
    for read in readings:
        if (key := read(text)) is not None and (fits := [k for k in classes if read(str(k)) == key]):
            return fits
    return []


def _once_saved(text: str, classes: Collection[Any]) -> list[Any]:
    """`meanings`, given that Excel saves a letter which its code page lacks as a question mark."""
    if (fits := meanings(text, classes)) or "?" not in text:
        return fits
    pattern = re.escape(text.removeprefix("'")).replace(r"\?", r"[^\0-\x7f]")
    return [k for k in classes if re.fullmatch(pattern, str(k), re.IGNORECASE)]


def _plain(text: str) -> str:
    with suppress(UnicodeError):  # Excel takes UTF-8 that has no byte-order mark for its own code page
        # Python's Windows-1252 lacks five bytes, which a spreadsheet keeps as in Latin-1.
        text = b"".join(c.encode("latin-1" if ord(c) < 256 else "cp1252") for c in text).decode()
    return folded(text.removeprefix("'"))


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _differ(in_review: str, in_table: str | None) -> bool:
    """Whether two cells differ by more than a spreadsheet would change them."""
    if in_review == in_table:
        return False
    ours, theirs = _plain(in_review), _plain(in_table or "")
    left, right = _number(ours), _number(theirs)
    if left is not None and right is not None:
        with suppress(ArithmeticError):
            last_digit = Decimal(10) ** max(int(number.as_tuple().exponent) for number in (left, right))
            return abs(left - right) > last_digit / 2 + abs(right) / 10**6
    if is_missing(ours) or (left is None) != (right is None) or _DATE_OR_TIME.search(theirs):
        return False
    return re.sub("[^a-z0-9]", "", ours) != re.sub("[^a-z0-9]", "", theirs)
