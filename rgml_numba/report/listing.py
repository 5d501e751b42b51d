"""The rows that a list or a page asks about, and what there is to say of them."""

import json
import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rgml_numba.auditing.findings import Audit, review_parts
from rgml_numba.core.values import Ints
from rgml_numba.io.reviews.layout import COPIES, FOLLOWED, LACKING, MOST_COMPARED, REPEATS, TRIAL, own_values
from rgml_numba.io.tables.cells import as_text
from rgml_numba.io.tables.table import Table

DRAWN = "Drawn at random."
GONE = -1
"""The number of a removed row that the file no longer has. It holds its place in the audit's random order."""
_MOST_NAMED = 5
_LONGEST_NOTE = 30_000  # a spreadsheet would cut a longer one


class Listing(NamedTuple):
    """Rows that are chosen for their rank, those that are drawn at random, and notes on any row."""

    ranked: Ints
    drawn: Ints
    notes: dict[int, str]
    common_note: str

    @property
    def rows(self) -> Ints:
        """All that are listed."""
        return np.concatenate([self.ranked, self.drawn])

    def note(self, row: int) -> str:
        """What there is to say of a row beyond its trust."""
        return f"{self.notes.get(row, '')} {self.common_note}".strip()

    def remark(self, row: int) -> str:
        """The row's own note, without what serves only to find the row again."""
        return re.sub(rf" ?({REPEATS}|{FOLLOWED}) \d+\.", "", self.notes.get(row, ""))


def listing_of(
    audit: Audit,
    table: Table,
    count: int | None,
    threshold: float | None,
    random: float | None,
    is_trial: bool = False,
) -> Listing:
    """The `count` rows to check next, or those of at most some trust, or else the doubtful ones."""
    ranked, drawn = audit.doubtful, audit.doubtful[:0]
    if threshold is not None:
        rows = audit.order[audit.trust[audit.order] <= threshold]
        ranked = rows if threshold == 1 else rows[~np.isin(rows, audit.unsure)]
    elif count is not None:
        ranked, drawn = review_parts(audit, count, random)
    notes: dict[int, str] = {}

    def note(some: Ints, text: str) -> None:
        notes.update({row: f"{notes.get(row, '')} {text}".lstrip() for row in some.tolist()})

    note(audit.verified, "Checked.")
    note(audit.unsure, "Marked unsure.")
    note(drawn, DRAWN)
    note(audit.unjudged, "The audit could not judge it.")
    note(audit.outliers, "An outlier.")
    for index, copies in enumerate(audit.duplicates):
        verdict = ", and their labels conflict" if index < len(audit.conflicts) else ""
        note(copies, f"Rows {_named(table.row_numbers[copies])} {COPIES}{verdict}.")
    for run in _repeats(table):
        note(run[:-1], f"{REPEATS} {table.row_numbers[run[-1]]}.")
    present = still_there(np.arange(len(table.y)), table)
    for place in np.flatnonzero(np.diff(table.row_numbers[present]) > 1):
        note(present[place : place + 1], f"{FOLLOWED} {table.row_numbers[present[place + 1]]}.")
    return Listing(ranked, drawn, notes, TRIAL * is_trial)


def still_there(rows: Ints, table: Table) -> Ints:
    """Those of the rows that the file has."""
    return np.extract(table.row_numbers[rows] != GONE, rows)


def gone_note(table: Table) -> str:
    """What lets a review stand in for those that removed rows, if there are any and a cell can hold it."""
    places: dict[str, list[int]] = {}
    for place in np.flatnonzero(table.row_numbers == GONE).tolist():
        places.setdefault(str(table.y[place]), []).append(place)
    note = f"{LACKING} {json.dumps([len(table.y), places])}"
    return note if places and len(note) <= _LONGEST_NOTE else ""


def _repeats(table: Table) -> list[Ints]:
    """Each run of rows that a review cannot tell apart."""
    present = still_there(np.arange(len(table.y)), table)
    rows = np.arange(len(present) - 1)
    for cells in [*own_values(table).values()][:MOST_COMPARED]:
        own, following = (as_text(cells.take(present[some])).fill_null("") for some in (rows, rows + 1))
        rows = rows[np.asarray(pc.equal(own, following), bool)]
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return [present[run[0] : run[-1] + 2] for run in runs if len(run)]


def _named(numbers: Ints) -> str:
    words = [*map(str, numbers[:_MOST_NAMED])]
    last = f"{len(numbers) - _MOST_NAMED:,} more" if len(numbers) > _MOST_NAMED else words.pop()
    return f"{', '.join(words)} and {last}"
