"""The decisions of some reviews, once each line is known to be about the table's own row."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.compute as pc

from rgml_numba.auditing.labels import Action
from rgml_numba.data.notices import notify
from rgml_numba.data.supervision.labels import label_in
from rgml_numba.io.reviews.cells import once_saved
from rgml_numba.io.reviews.files import read_list
from rgml_numba.io.reviews.layout import DECIDED, LACKING, OWN_COLUMNS, TRIAL
from rgml_numba.io.reviews.lines import Line, lines_of
from rgml_numba.io.reviews.moves import Numbering, numberings
from rgml_numba.io.tables.cells import as_text, is_numeric
from rgml_numba.io.tables.table import Table

_TIME = re.compile(rf"{DECIDED} ([-:.\dT]+Z)")
_FOREIGN = "this is a review of another file, or rows have moved since the audit"
_OF_A_TRIAL = (
    "this is the review of a trial, in which --noise made some labels wrong on purpose. It fits only an "
    "audit with the same --noise and --seed: audit the table without --noise to review its own labels"
)


class Decisions(NamedTuple):
    """What the reviews say, by the rows' positions in the table."""

    verified: dict[int, Any]
    """The checked label, or an `Action`."""
    corrected: dict[int, Any]
    """The label that was given, where the table has another by now."""
    times: dict[int, str | None]
    """When each decision was made on a page, if its line says so."""
    gone: dict[int, Any]
    """The removed rows that the table no longer has: the position that each once had, and its label or None."""
    listed: list[list[int]]
    """The rows of each review, decided or not."""


class _Placed(NamedTuple):
    path: Path
    line: Line
    position: int
    given: Any
    objection: str | None
    """Why the line is refused, unless some review's decision explains the table's label."""


def read_reviews(paths: Sequence[Path], table: Table, classes: Collection[Any]) -> Decisions:
    """A later decision overrules an earlier one, and the earliest review tells what was given."""
    files, reviews = [read_list(path, texts_beyond_ascii(table, classes)) for path in paths], []
    for path, columns in zip(paths, files, strict=True):
        with _naming(path):
            reviews.append([*lines_of(columns, table, classes)] if columns else [])
        if all(line.decision is None for line in reviews[-1]):
            notify(f"{path} has no decisions. Write each checked row's right label in its decision column.")
    placed, found = list[_Placed](), numberings(reviews, table)
    for path, columns, lines, numbering in zip(paths, files, reviews, found, strict=True):
        with _naming(path):
            placed += _placed(path, columns, lines, numbering, table)
    # A decision that is only carried on yields to a written one, unless the table already has it.
    ranked = sorted(placed, key=lambda p: p.line.is_written or p.line.decision == table.y[p.position])
    decided = [p for p in ranked if p.line.decision is not None]
    applied = {p.position for p in decided if p.line.decision == table.y[p.position]}
    given: dict[int, Any] = {}
    for p in placed:
        if p.objection and p.position not in applied:
            raise ValueError(f"{p.path}: {p.objection}")
        if p.given is not None:
            given.setdefault(p.position, p.given)
    once = max(map(_at_first, reviews, found), key=len, default=[])
    labels = {*table.y.tolist()} - {None}
    was = {text: _given_of(text, once_saved(text, labels), table) for text in {*once} if text}
    return Decisions(
        {p.position: p.line.decision for p in decided},
        {position: label for position, label in given.items() if label != table.y[position]},
        {p.position: (time := _TIME.search(p.line.note)) and time[1] for p in decided},
        {place: was.get(text) for place, text in enumerate(once) if text is not None},
        [[*dict.fromkeys(p.position for p in placed if p.path == path)] for path in paths],
    )


def _at_first(lines: list[Line], numbering: Numbering) -> list[str | None]:
    """For each row that a review knows the table to have had, None if it still does, and else its label."""
    rows = [row.given if isinstance(row := numbering[number], Line) else None for number in sorted(numbering)]
    for note in (line.note.partition(LACKING)[2] for line in lines if LACKING in line.note):
        with suppress(ValueError, TypeError, AttributeError):  # someone has edited it
            length, places = json.JSONDecoder().raw_decode(note.strip())[0]
            gone, kept = {place: text for text, some in places.items() for place in some}, iter(rows)
            if length == len(rows) + len(gone) and gone.keys() <= {*range(length)}:
                return [gone[place] if place in gone else next(kept) for place in range(length)]
    return rows


def texts_beyond_ascii(table: Table, classes: Collection[Any]) -> Iterator[str]:
    """The text that a review of this table may hold, and whose bytes depend on the encoding."""
    yield from (text for text in map(str, [*classes, *table.cells]) if not text.isascii())
    for cells in table.cells.values():
        if not is_numeric(cells.type):
            text = as_text(cells)
            yield from text.filter(pc.invert(pc.string_is_ascii(text))).unique().to_pylist()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _placed(
    path: Path, columns: Mapping[str, list[str]], lines: list[Line], numbering: Numbering, table: Table
) -> Iterator[_Placed]:
    # A list has every column but the one that was judged.
    is_of_others, y = table.label_name in {*columns} - {*OWN_COLUMNS}, table.y.tolist()
    is_trial = "original" in columns.keys() - table.cells.keys() or any(TRIAL in line.note for line in lines)
    for line in lines:
        if line.number not in numbering:
            cause = _other_labels(table, True) if is_of_others else "is this a review of another file?"
            raise ValueError(f"row {line.number} is not a labelled row of the table: {cause}")
        if isinstance(position := numbering[line.number], Line):
            continue
        if len(differing := [*line.differences(position)]) > line.tolerance:
            name, ours, theirs = differing[0]
            is_near = len(differing) == 1 < len(line.cells)
            cause = "it may not be the row to remove: mend that cell of the review" if is_near else _FOREIGN
            raise ValueError(_mismatch(line.number, repr(name), ours, theirs, cause))
        label = y[position]
        was, objection = label if line.given else None, None
        if line.given and label not in line.labels:
            cause = _other_labels(table, is_of_others) if is_of_others or line.cells else _FOREIGN
            objection = _mismatch(
                line.number, "the label", line.given, label, _OF_A_TRIAL if is_trial else cause
            )
            if is_trial or not (line.labels or line.cells):
                raise ValueError(objection)
            was = _given_of(line.given, line.labels, table)
        if line.decision is Action.REMOVE and not line.cells:
            notify(
                f"{path} removes rows by number alone: do not use it on a table that is already without them",
                path,
            )
        yield _Placed(path, line, position, was, objection)


def _given_of(text: str, labels: list[Any], table: Table) -> Any:
    """The table no longer has a label whose rows have all been corrected or removed."""
    if labels or not text:
        return next(iter(labels), None)
    return label_in(text.removeprefix("'"), isinstance(table.y[:1].tolist()[0], int))


def _mismatch(row: int, what: str, in_review: Any, in_table: Any, cause: str) -> str:
    return f"row {row}: {what} is {in_review!r:.60} here but {in_table!r:.60} in the table, so {cause}"


def _other_labels(table: Table, is_certain: bool) -> str:
    """The cause and the cure when the rows are the table's, but the labels are not."""
    name = repr(table.label_name) if table.label_name else "these labels"
    changed = (
        ""
        if is_certain
        else "the label has changed since (pass any review that changed it too), or the audit was a "
        "trial with --noise, or "
    )
    return (
        f"{changed}the audit did not judge {name} but the annotators' commonest answer or another column. "
        "Pass the audit's own --label. If it had only --annotators, there is no column to correct: repeat "
        "it with --verified REVIEW --threshold 1, and 'suggested' holds every row's final label"
    )
