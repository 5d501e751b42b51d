"""Reviews: the audit's list with its decisions, as it comes back from the page or a spreadsheet."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from rgml_numba.cli.console import notice
from rgml_numba.cli.files import with_carried
from rgml_numba.io.tables.cells import as_text, is_missing
from rgml_numba.io.tables.reading import read_cells
from rgml_numba.io.tables.source import folded, listing
from rgml_numba.io.tables.table import Table

OWN_COLUMNS = ("row", "given", "suggested", "trust", "original", "decision", "audit_note")
"""The list's columns that are not the table's. Those of the table stand after the first and before the last."""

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
        columns = _read_list(path, ("row", "decision"))
        try:
            found = _decisions(columns, table, classes) if columns else {}
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if not found:
            notice(f"{path} has no decisions. Write each checked row's right label in its decision column.")
        decisions |= found
    return decisions


def require_no_decisions(path: Path, table: Table) -> None:
    """Refuse to write over a list in which someone has filled in `decision`, or a column of their own."""
    try:
        columns = _read_list(path, ("row", "given", "suggested"))
    except ValueError:
        # A line that someone has made longer than the header may be all that is wrong with it.
        with path.open("rb") as file:
            if not re.search(rb"(?i)given\W+suggested", file.read(1 << 16)):
                return
        raise ValueError(f"cannot write {path}: it is a list that was edited. Choose another name") from None
    names = [folded(name) for name in columns]
    if not ("suggested" in names or {"row", "decision"} <= {*names}):
        return
    known = {folded(name) for name in own_values(table)}
    others = [name for name in names if name not in OWN_COLUMNS]
    if 2 * len(known.intersection(others)) < len(others):  # a list of another table
        for first, last in ("row", "given"), ("decision", "audit_note"):
            if first in names and last in names:
                known.update(names[names.index(first) : names.index(last)])
    for (name, cells), key in zip(columns.items(), names, strict=True):
        if (key == "decision" or key not in (*OWN_COLUMNS, *known)) and any(cells):
            raise ValueError(
                f"cannot write {path}: someone has filled in its column {name!r}, and those decisions would be "
                "lost. Choose another name, and pass this file as --verified"
            )


def _read_list(path: Path, expected: tuple[str, ...]) -> dict[str, list[str]]:
    """The columns as text, or none for the list of an audit that doubted no row."""
    try:
        return {name: cells.to_pylist() for name, cells in read_cells(path, expected).items()}
    except ValueError as error:
        if str(error).endswith("no rows"):
            return {}
        raise


def _decisions(columns: Mapping[str, list[str]], table: Table, classes: Collection[Any]) -> dict[int, Any]:
    rows, decisions, listed = (_column(columns, name) for name in ("row", "decision", "given"))
    if rows is None or decisions is None:
        raise ValueError(f"a review needs the columns 'row' and 'decision', but has {listing(columns)}")
    given = table.y.tolist()
    position_of = {number: position for position, number in enumerate(table.row_numbers.tolist())}
    values = [
        (name, columns[name], as_text(cells)) for name, cells in own_values(table).items() if name in columns
    ][:_MOST_COMPARED]
    decided = {text: meanings(text, classes) for text in {*decisions} if text}
    labels = {text: meanings(text, {*given}) for text in {*(listed or ())}}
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
            raise ValueError(f"row {row}: the decision {decision!r} {problem} {listing(chosen or classes)}")
        if found.setdefault(position, chosen[0]) != chosen[0]:
            raise ValueError(f"row {row} has two decisions, {found[position]!r} and {chosen[0]!r}: keep one")
    return found


def _column(columns: Mapping[str, list[str]], name: str) -> list[str] | None:
    return columns.get(name, next((cells for other, cells in columns.items() if folded(other) == name), None))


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


def _plain(text: str) -> str:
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
