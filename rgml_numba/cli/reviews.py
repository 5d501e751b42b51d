"""Reviews: the audit's list with its decisions, as it comes back from the page or a spreadsheet."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.cli.console import notice
from rgml_numba.cli.files import with_carried
from rgml_numba.cli.review_files import OWN_COLUMNS, column_of, read_list
from rgml_numba.data.notices import listed
from rgml_numba.data.spelling import MISSING_MARKS
from rgml_numba.data.supervision.labels import label_in
from rgml_numba.io.tables.cells import as_text, is_numeric
from rgml_numba.io.tables.source import name_key
from rgml_numba.io.tables.table import Table

CARRIED = "Checked in an earlier round."
"""The note on a row that a list carries on. Its decision is in `suggested`, so the list can be replaced."""

_MOST_COMPARED = 32
_THOUSANDS = re.compile(r"(?<=\d)[,. '\u00a0\u202f](?=\d{3}\b)")
_FOREIGN = "this is a review of another file, or rows have moved since the audit"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?")
_DATE_OR_TIME = re.compile(r"\d[-/:]\w|\w[-/]\d|\d\.\s?\w+\.|\d\.? [a-z]{3}|[a-z]{3}\.? \d")


def own_values(table: Table) -> dict[str, pa.Array]:
    """The table's columns but the label, those that are not features first, by their names in the list."""
    rest = {name: cells for name, cells in table.cells.items() if name != table.label_name}
    reserved = dict.fromkeys(name for name in OWN_COLUMNS if name != "original")
    named = with_carried({**table.carried, **rest}, reserved)
    return {name: cells for name, cells in named.items() if name not in reserved}


class _Line(NamedTuple):
    """What a review says of one row."""

    position: int
    given: Any
    decision: Any
    is_written: bool
    objection: str | None
    """Why the line is refused, unless some review's decision explains the table's label."""


def read_reviews(
    paths: Iterable[Path], table: Table, classes: Collection[Any]
) -> tuple[dict[int, Any], dict[int, Any]]:
    """The checked label for each position in `table`, and the given label where it has been corrected since.

    A later decision overrules an earlier one, and the earliest review tells what was given.
    """
    lines: list[tuple[Path, _Line]] = []
    for path in paths:
        columns = read_list(path, texts_beyond_ascii(table, classes))
        try:
            found = [*_lines(columns, table, classes)] if columns else []
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if all(line.decision is None for line in found):
            notice(f"{path} has no decisions. Write each checked row's right label in its decision column.")
        lines += [(path, line) for line in found]
    # A decision that is only carried on yields to a written one, unless the table already has it.
    ranked = sorted(
        (line for _, line in lines), key=lambda line: line.is_written or line.decision == table.y[line.position]
    )
    decided = [(line.position, line.decision) for line in ranked if line.decision is not None]
    applied = {position for position, decision in decided if decision == table.y[position]}
    given: dict[int, Any] = {}
    for path, line in lines:
        if line.objection and line.position not in applied:
            raise ValueError(f"{path}: {line.objection}")
        if line.given is not None:
            given.setdefault(line.position, line.given)
    return dict(decided), {position: label for position, label in given.items() if label != table.y[position]}


def texts_beyond_ascii(table: Table, classes: Collection[Any]) -> Iterator[str]:
    """The text that a review of this table may hold, and whose bytes depend on the encoding."""
    yield from (text for text in map(str, [*classes, *table.cells]) if not text.isascii())
    for cells in table.cells.values():
        if not is_numeric(cells.type):
            text = as_text(cells)
            yield from text.filter(pc.invert(pc.string_is_ascii(text))).unique().to_pylist()


def _lines(columns: Mapping[str, list[str]], table: Table, classes: Collection[Any]) -> Iterator[_Line]:
    names = "row", "decision", "given", "suggested", "audit_note"
    rows, decisions, shown, suggested, notes = (column_of(columns, name) for name in names)
    if rows is None or decisions is None:
        raise ValueError(f"a review needs the columns 'row' and 'decision', but has {listed(columns)}")
    written = decisions
    if suggested and notes:
        lines = zip(written, suggested, notes, strict=True)
        decisions = [own or (earlier if note == CARRIED else "") for own, earlier, note in lines]
    # A list has every column but the one that was judged.
    is_of_others = table.label_name in {*columns} - {*OWN_COLUMNS}
    given = table.y.tolist()
    position_of = {number: position for position, number in enumerate(table.row_numbers.tolist())}
    values = [
        (name, columns[name], as_text(cells)) for name, cells in own_values(table).items() if name in columns
    ][:_MOST_COMPARED]
    # Question marks alone may well be a reviewer's doubt.
    decided = {
        text: (_once_saved if text.strip("? ") else _meanings)(text, classes) for text in {*decisions} if text
    }
    labels = {text: _once_saved(text, {*given}) for text in {*(shown or ())}}
    found: dict[int, Any] = {}
    for line, (row, decision) in enumerate(zip(rows, decisions, strict=True)):
        number = _number(_THOUSANDS.sub("", row))
        if number is None and not decision:  # a blank line, a remark or a total
            continue
        if (position := position_of.get(number)) is None:
            if number is None:
                raise ValueError(f"{row!r} is not a row number, where the decision is {decision!r}")
            cause = _other_labels(table, True) if is_of_others else "is this a review of another file?"
            raise ValueError(f"row {row} is not a labelled row of the table: {cause}")
        label, chosen = given[position], decided[decision] if decision else []
        pairs = [(name, cells[line], theirs[position].as_py()) for name, cells, theirs in values if cells[line]]
        # One cell may have been mended since.
        if len(differing := [pair for pair in pairs if _differ(*pair[1:])]) >= min(2, len(pairs) or 1):
            raise ValueError(_mismatch(row, repr(differing[0][0]), *differing[0][1:]))
        was, objection = label if shown and shown[line] else None, None
        if shown and (text := shown[line]) and label not in labels[text]:
            cause = _other_labels(table, is_of_others) if is_of_others or pairs else _FOREIGN
            objection = _mismatch(row, "the label", text, label, cause)
            if not (labels[text] or pairs):
                raise ValueError(objection)
            # The table no longer has a label whose rows have all been corrected.
            was = (labels[text] or [label_in(text.removeprefix("'"), isinstance(label, int))])[0]
        yield _Line(position, was, chosen[0] if chosen else None, bool(written[line]), objection)
        if not decision:
            continue
        if len(chosen) != 1:
            problem = "could be any of" if chosen else "is not one of the classes"
            advice = ". If letters were lost, save the review as CSV UTF-8 or xlsx" * ("?" in decision)
            raise ValueError(
                f"row {row}: the decision {decision!r} {problem} {listed(chosen or classes)}{advice}"
            )
        if found.setdefault(position, chosen[0]) != chosen[0]:
            raise ValueError(f"row {row} has two decisions, {found[position]!r} and {chosen[0]!r}: keep one")


def _mismatch(row: str, what: str, in_review: Any, in_table: Any, cause: str = _FOREIGN) -> str:
    return f"row {row}: {what} is {in_review!r:.60} here but {in_table!r:.60} in the table, so {cause}"


def _other_labels(table: Table, is_certain: bool) -> str:
    """The cause and the cure when the rows are the table's, but the labels are not."""
    name = repr(table.label_name) if table.label_name else "these labels"
    changed = "" if is_certain else "the label has changed since (pass any review that changed it too), or "
    return (
        f"{changed}the audit did not judge {name} but the annotators' commonest answer or another column. "
        "Pass the audit's own --label. If it had only --annotators, there is no column to correct: repeat "
        "it with --verified REVIEW --threshold 1, and 'suggested' holds every row's final label"
    )


def _meanings(text: str, classes: Collection[Any]) -> list[Any]:
    """The classes that a cell may stand for, by the strictest reading that fits any."""
    readings = (str, lambda cell: cell.removeprefix("'"), _plain, lambda cell: _number(_plain(cell)))
    for read in readings:
        if (key := read(text)) is not None and (fits := [k for k in classes if read(str(k)) == key]):
            return fits
    return []


def _once_saved(text: str, classes: Collection[Any]) -> list[Any]:
    """`_meanings`, given that Excel saves a letter which its code page lacks as a question mark."""
    if (fits := _meanings(text, classes)) or "?" not in text:
        return fits
    pattern = re.escape(text.removeprefix("'")).replace(r"\?", r"[^\0-\x7f]")
    return [k for k in classes if re.fullmatch(pattern, str(k), re.IGNORECASE)]


def _plain(text: str) -> str:
    with suppress(UnicodeError):  # Excel takes UTF-8 that has no byte-order mark for its own code page
        # Python's Windows-1252 lacks five bytes, which a spreadsheet keeps as in Latin-1.
        text = b"".join(c.encode("latin-1" if ord(c) < 256 else "cp1252") for c in text).decode()
    return name_key(text.removeprefix("'"))


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _differ(in_review: str, in_table: str | None) -> bool:
    """Whether two cells differ by more than a spreadsheet would change them."""
    if in_review == in_table:
        return False
    ours, theirs = _plain(in_review), _plain(in_table or "")
    left, right = _number(ours), _number(theirs)
    if left is not None and right is not None:
        if left == _number(_THOUSANDS.sub("", theirs)):
            return False
        with suppress(ArithmeticError):
            last_digit = Decimal(10) ** max(int(number.as_tuple().exponent) for number in (left, right))
            return abs(left - right) > last_digit / 2 + abs(right) / 10**6
    if ours in MISSING_MARKS or (left is None) != (right is None) or _DATE_OR_TIME.search(theirs):
        return False
    return re.sub("[^a-z0-9]", "", ours) != re.sub("[^a-z0-9]", "", theirs)
