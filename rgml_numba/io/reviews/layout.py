"""A review's columns, and the notes in it that the reader understands."""

import pyarrow as pa

from rgml_numba.io.tables.names import unique_names
from rgml_numba.io.tables.table import Table

OWN_COLUMNS = ("row", "given", "suggested", "trust", "original", "decision", "action", "audit_note")
"""The list's columns that are not the table's. Those of the table stand after the first and before the last."""

MOST_COMPARED = 32
"""So many of the table's columns tell a row from others."""

CARRIED = {
    "": "Checked in an earlier round.",
    "unsure": "Marked unsure in an earlier round.",
    "remove": "Removed in an earlier round.",
}
"""By action, the note on a row that a list carries on. The label is in `suggested`, so it can be replaced."""

TRIAL = "This is a trial: --noise made some labels wrong on purpose."
COPIES = "are copies or near copies"
REPEATS = "The same values repeat up to row"
"""Without it, a row that was removed could not be told from its copy that moved up."""
FOLLOWED = "The next row is"
"""On a row that takes several lines, it tells how far its removal moves the later ones."""
LACKING = "Keep this note of the rows already removed:"
"""The table's first length and, by label, those rows' places follow in JSON. The random order rests on them."""
DECIDED = "Decided at"
"""The page notes each decision's time, since that of its file changes with every copy."""


def own_values(table: Table) -> dict[str, pa.Array]:
    """The table's columns but the label, those that are not features first, by their names in the list."""
    return {name: table.cells[own] for name, own in own_names(table).items()}


def own_names(table: Table) -> dict[str, str]:
    """For each name in `own_values`, the table's."""
    names = [*dict.fromkeys([*table.carried, *(name for name in table.cells if name != table.label_name)])]
    reserved = [name for name in OWN_COLUMNS if name != "original"]
    return dict(zip(unique_names([*reserved, *names])[len(reserved) :], names, strict=True))
