"""A review's lines, before they are set against the table's rows."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from rgml_numba.auditing.labels import Action
from rgml_numba.data.notices import listed, notify
from rgml_numba.io.reviews.cells import differ, meanings, once_saved, row_number
from rgml_numba.io.reviews.files import column_of
from rgml_numba.io.reviews.layout import CARRIED, LACKING, MOST_COMPARED, TRIAL, own_names
from rgml_numba.io.tables.cells import as_text
from rgml_numba.io.tables.source import name_key
from rgml_numba.io.tables.table import Table

_ACTIONS = {action.value: action for action in Action}


class Line(NamedTuple):
    """What a review says of one row."""

    number: int
    given: str
    labels: list[Any]
    """The table's labels that `given` may stand for."""
    decision: Any
    """A class, an `Action` or None."""
    is_written: bool
    """False if a list only carries the decision on."""
    note: str
    place: int
    columns: list[tuple[str, list[str], pa.Array]]
    """The name of each column of the rows' own values, the review's cells, and the table's."""

    @property
    def cells(self) -> list[tuple[str, str, pa.Array]]:
        """`columns` with just this line's cell, where that is not empty."""
        return [(name, text, theirs) for name, ours, theirs in self.columns if (text := ours[self.place])]

    def differences(self, position: int) -> Iterator[tuple[str, str, str | None]]:
        """The name and both texts of each cell that is not that of the table's row at this position."""
        pairs = ((name, text, theirs[position].as_py()) for name, text, theirs in self.cells)
        return (pair for pair in pairs if differ(*pair[1:]))

    @property
    def tolerance(self) -> int:
        """How many cells may differ. One may have been mended since, but a row is removed only if none does."""
        return int(len(self.cells) > 1 and self.decision is not Action.REMOVE)


def lines_of(columns: Mapping[str, list[str]], table: Table, classes: Collection[Any]) -> Iterator[Line]:
    """The lines that name a row. One whose decision cannot be read raises."""
    rows, decisions = column_of(columns, "row"), column_of(columns, "decision")
    actions = _action_column(columns, table)
    if rows is None or (decisions is None and actions is None):
        raise ValueError(f"a review needs the columns 'row' and 'decision', but has {listed(columns)}")
    others = (column_of(columns, name) for name in ("given", "suggested", "audit_note"))
    parts = (cells or [""] * len(rows) for cells in (rows, decisions, actions, *others))
    names = [(name, own) for name, own in own_names(table).items() if name in columns]
    values = [
        (name, columns[name], as_text(table.cells[own]))
        for name, own in names[:MOST_COMPARED]
        if columns[name] is not actions
    ]
    labels = {*table.y.tolist()} - {None}
    labels_of: dict[str, list[Any]] = {
        text: once_saved(text, labels) for text in {*(column_of(columns, "given") or ())}
    } | {"": []}
    carried = {note: action for action, note in CARRIED.items()}
    meant: dict[str, Any] = {}
    found: dict[int, Any] = {}
    for line, (row, text, action, given, suggested, note) in enumerate(zip(*parts, strict=True)):
        is_written = bool(text or action)
        earlier = carried.get(note.removesuffix(TRIAL).partition(LACKING)[0].strip())
        if not is_written and earlier is not None:
            text, action = suggested, earlier
        if (number := row_number(row)) is None or number % 1:
            if text or action:
                raise ValueError(f"{row!r} is not a row number, where the decision is {text or action!r}")
            continue  # a blank line, a remark or a total
        if (decision := _ACTIONS.get(name_key(action))) is None and action:
            problem = f"the action {action!r:.60} is neither 'unsure' nor 'remove'"
            if not text:
                raise ValueError(f"row {row}: {problem}. If that column is your own, rename it")
            notify(f"row {row}: {problem}, so its decision counts", "actions")
        if decision is None and text:
            decision = meant[text] = meant[text] if text in meant else _class_of(row, text, classes)
        if decision is not None and (first := found.setdefault(int(number), decision)) != decision:
            both = (getattr(each, "value", each) for each in (first, decision))
            raise ValueError(f"row {row} has two decisions, {' and '.join(map(repr, both))}: keep one")
        yield Line(int(number), given, labels_of[given], decision, is_written, note, line, values)


def _class_of(row: str, text: str, classes: Collection[Any]) -> Any:
    # Question marks alone may well be a reviewer's doubt.
    chosen = (once_saved if text.strip("? ") else meanings)(text, classes)
    if len(chosen) == 1:
        return chosen[0]
    problem = "could be any of" if chosen else "is not one of the classes"
    advice = ". If letters were lost, save the review as CSV UTF-8 or xlsx" * ("?" in text)
    advice += ". Write it in a column named 'action'" * (name_key(text) in _ACTIONS)
    raise ValueError(f"row {row}: the decision {text!r} {problem} {listed(chosen or classes)}{advice}")


def _action_column(columns: Mapping[str, list[str]], table: Table) -> list[str] | None:
    """The review's own `action`. In one from before there were actions, that name may be the table's column."""
    cells = column_of(columns, "action")
    for name, own in own_names(table).items():
        if cells is None or name_key(own) != "action" or columns.get(name, cells) is not cells:
            continue
        words = _ACTIONS.keys() & map(name_key, cells)
        if words - {*map(name_key, as_text(table.cells[own]).drop_null().unique().to_pylist())}:
            break
        if words and column_of(columns, "given") is None:
            raise ValueError(
                f"its column 'action' could be the table's: add an empty column {name!r} if it is not"
            )
        return None
    return cells
