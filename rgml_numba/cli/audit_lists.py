"""An audit as the command line gives it: a list of rows, a summary for programs, and one in words."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.auditing.findings import Audit
from rgml_numba.core.values import Ints
from rgml_numba.io.reviews.layout import CARRIED, own_values
from rgml_numba.io.tables.table import Table
from rgml_numba.report.listing import GONE, Listing, gone_note, still_there


def with_reviewed(audit: Audit, table: Table, listing: Listing) -> Listing:
    """With all the reviewed rows too, since a corrected table no longer tells what their labels were."""
    parts = {"": audit.verified, "unsure": audit.unsure, "remove": still_there(audit.removed, table)}
    carried = {row: CARRIED[action] for action, rows in parts.items() for row in rows.tolist()}
    others = np.setdiff1d(np.array([*carried], np.int64), listing.rows)
    whole = listing._replace(drawn=np.r_[listing.drawn, others], notes=listing.notes | carried)
    for last in whole.rows[-1:].tolist():
        whole.notes[last] = f"{whole.notes.get(last, '')} {gone_note(table)}".strip()
    return whole


def list_of(audit: Audit, table: Table, listing: Listing, original: NDArray[Any] | None) -> dict[str, Any]:
    """The list's columns. The features follow `decision`, so that it is in sight however many they are."""
    rows = listing.rows
    values = [(name, cells.take(rows)) for name, cells in own_values(table).items()]
    findings = {
        "given": audit.given[rows],
        "suggested": audit.suggested[rows],
        "trust": pa.array(audit.trust[rows].round(4), from_pandas=True),
    }
    if original is not None:
        findings["original"] = original[rows]
    return {
        "row": table.row_numbers[rows],
        **dict(values[: len(table.carried)]),
        **findings,
        "decision": pa.nulls(len(rows), pa.string()),
        "action": pa.nulls(len(rows), pa.string()),
        **{name: cells for name, cells in values[len(table.carried) :] if name not in findings},
        "audit_note": pa.array([listing.note(row) or None for row in rows.tolist()], pa.string()),
    }


def summary(audit: Audit, table: Table, rows: Ints) -> dict[str, Any]:
    """What `--json` prints before the rows."""
    numbers = table.row_numbers
    return {
        "rows": int(np.sum(numbers != GONE)),
        "doubtful": len(rows),
        "noise_rate": audit.noise_rate,
        "noise_interval": audit.noise_interval,
        "model_interval": audit.model_interval,
        "checks_to_halve": audit.checks_to_halve,
        "uncertain_outcome": audit.uncertain_outcome,
        "verified": len(audit.verified),
        "sample": len(audit.sample),
        "unsure": numbers[audit.unsure],
        "removed": numbers[still_there(audit.removed, table)],
        "unjudged": numbers[audit.unjudged],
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
