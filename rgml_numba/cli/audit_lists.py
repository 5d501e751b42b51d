"""An audit as the command line gives it: a list of rows, a summary for programs, and one in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.auditing.findings import Audit, review_parts
from rgml_numba.cli.reviews import CARRIED, own_values
from rgml_numba.core.values import Ints
from rgml_numba.io.tables.table import Table

_MOST_NAMED = 5


def chosen_rows(
    audit: Audit, table: Table, count: int | None, threshold: float | None, seed: int
) -> tuple[Ints, dict[int, str]]:
    """The rows to list, and a note on each row of which there is more to say than its trust."""
    rows, drawn = audit.doubtful, audit.doubtful[:0]
    if threshold is not None:
        rows = audit.order[audit.trust[audit.order] <= threshold]
        rows = np.concatenate([rows, audit.unjudged]) if threshold == 1 else rows
    elif count is not None:
        ranked, drawn = review_parts(audit, count)
        rows = np.concatenate([ranked, drawn])
    notes: dict[int, str] = {}

    def note(some: Ints, text: str) -> None:
        notes.update({row: f"{notes.get(row, '')} {text}".lstrip() for row in some.tolist()})

    note(audit.verified, "Checked.")
    note(drawn, "Drawn at random.")
    note(audit.outliers, "An outlier.")
    for index, copies in enumerate(audit.duplicates):
        verdict = ", and their labels conflict" if index < len(audit.conflicts) else ""
        note(copies, f"Rows {_named(table.row_numbers[copies])} are copies or near copies{verdict}.")
    return rows, notes


def with_checked(audit: Audit, rows: Ints, notes: Mapping[int, str]) -> tuple[Ints, dict[int, str]]:
    """The rows and then all other checked ones, whose given labels a corrected table no longer tells."""
    others = np.setdiff1d(audit.verified, rows)
    return np.concatenate([rows, others]), {**notes, **dict.fromkeys(audit.verified.tolist(), CARRIED)}


def list_of(
    audit: Audit, table: Table, rows: Ints, notes: Mapping[int, str], original: NDArray[Any] | None
) -> dict[str, Any]:
    """The list's columns. The features follow `decision`, so that it is in sight however many they are."""
    values = [(name, cells.take(rows)) for name, cells in own_values(table).items()]
    findings = {
        "given": audit.given[rows],
        "suggested": audit.suggested[rows],
        "trust": audit.trust[rows].round(4),
    }
    if original is not None:
        findings["original"] = original[rows]
    return {
        "row": table.row_numbers[rows],
        **dict(values[: len(table.carried)]),
        **findings,
        "decision": pa.nulls(len(rows), pa.string()),
        **{name: cells for name, cells in values[len(table.carried) :] if name not in findings},
        "audit_note": pa.array([notes.get(row) for row in rows.tolist()], pa.string()),
    }


def summary(audit: Audit, table: Table, rows: Ints) -> dict[str, Any]:
    """What `--json` prints before the rows."""
    numbers = table.row_numbers
    return {
        "rows": len(numbers),
        "doubtful": len(rows),
        "noise_rate": audit.noise_rate,
        "noise_interval": audit.noise_interval,
        "verified": len(audit.verified),
        "classes": audit.classes,
        "confusion": audit.confusion.round(4),
        "duplicates": [numbers[copies] for copies in audit.duplicates],
        "conflicts": [numbers[copies] for copies in audit.conflicts],
        "outliers": numbers[audit.outliers],
        "annotators": [
            {"name": a.name, "answers": a.answers, "accuracy": a.accuracy} for a in audit.annotators
        ],
    }


def in_words(audit: Audit) -> str:
    """The summary, and the table of the annotators with the least accurate first."""
    lines = [str(audit)]
    if audit.annotators:
        width = max(len("annotator"), *(len(str(annotator.name)) for annotator in audit.annotators))
        lines.append(f"{'annotator':{width}}  answers  accuracy")
        for annotator in sorted(audit.annotators, key=lambda annotator: annotator.accuracy):
            lines.append(f"{annotator.name!s:{width}}  {annotator.answers:7,}  {annotator.accuracy:8.1%}")
    return "\n".join(lines)


def _named(numbers: Ints) -> str:
    words = [*map(str, numbers[:_MOST_NAMED])]
    last = f"{len(numbers) - _MOST_NAMED:,} more" if len(numbers) > _MOST_NAMED else words.pop()
    return f"{', '.join(words)} and {last}"
