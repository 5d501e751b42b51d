"""What the page shows. Jinja escapes every value, and the scripts set only text, so cells stay text."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.auditing.findings import Audit, percent, remarks, review_parts, shares
from rgml_numba.core.atomic import atomic_path
from rgml_numba.core.values import Ints
from rgml_numba.io.reviews.layout import MOST_COMPARED, own_names
from rgml_numba.io.tables.cells import as_text
from rgml_numba.io.tables.table import Table
from rgml_numba.report.comparing import MOST_COLUMNS, MOST_COPIES, Shown, comparisons, copies_side_by_side
from rgml_numba.report.listing import DRAWN, GONE, Listing, gone_note, still_there
from rgml_numba.report.space import map_of, space_of

_MOST_LISTED, _MOST_OTHERS, _MOST_SETS, _MOST_RINGED, _OFFERED_AT_RANDOM = 2000, 300, 200, 1000, 100
_UNSURE, _REMOVE = -2, -3  # as in common.js
_SCRIPTS = ("common", "decisions", "download", "evidence", "chooser", "review", "controls")


class Origin(NamedTuple):
    """Where an audit came from."""

    title: str
    stem: str
    """Of the review's file name."""
    times: Mapping[int, str | None] | None
    """For the command, when each earlier decision was made. None from Python."""
    first_row: int = 0


def write_page(path: Path, audit: Audit, table: Table, listing: Listing, origin: Origin) -> None:
    """Write the audit of `table` as one page, whole or not at all."""
    others = audit.alternative if len(audit.alternative) else audit.suggested  # an earlier release stored none
    classes, (given, best, alternative) = _coded(audit, audit.given, audit.suggested, others)
    reviewed = {row: int(best[row]) for row in audit.verified.tolist()}
    reviewed |= dict.fromkeys(audit.unsure.tolist(), _UNSURE) | dict.fromkeys(
        still_there(audit.removed, table).tolist(), _REMOVE
    )
    checked = given.copy()
    checked[audit.verified], checked[audit.removed] = best[audit.verified], -1
    sets, numbers = audit.duplicates[:_MOST_SETS], table.row_numbers.tolist()
    kinds, queues = _queues(audit, listing, sets, [*reviewed])
    asked = dict.fromkeys(row for rows in (*queues.values(), sorted(reviewed)[:_MOST_LISTED]) for row in rows)
    rivals = {row: int((alternative if best[row] == given[row] else best)[row]) for row in asked}

    space = space_of(audit.model, table)
    shown, set_of = Shown(table, space.schema), {row: k for k, rows in enumerate(sets) for row in rows.tolist()}
    copies = {row: sets[set_of[row]] for row in asked if row in set_of}
    compared = comparisons(shown, space, given, checked, best, rivals, copies)
    record = [(name, shown.names.index(own)) for name, own in [*own_names(table).items()][:MOST_COMPARED]]
    shown.add([*asked, *reviewed], [column for _, column in record])
    side_by_side = [copies_side_by_side(shown, rows) for rows in sets]
    drawn = {*queues.get("random", ())} - {*listing.drawn.tolist()}
    rows = {
        numbers[row]: found
        | {"given": int(given[row]), "note": f"{DRAWN * (row in drawn)} {listing.note(row)}".strip()}
        for row, found in shown.rows().items()
    }
    cases = [
        {
            "row": numbers[row],
            "suggested": int((given if row in reviewed else best)[row]),
            "trust": None
            if row in reviewed or np.isnan(audit.trust[row])
            else round(float(audit.trust[row]), 4),
            "remark": listing.remark(row),
            "set": set_of.get(row),
            **compared[row],
        }
        for row in asked
    ]
    (digest, whole), times = _digests(table, classes, given), origin.times or {}
    earlier_names = [{"action (2)": "action"}.get(name, name) for name, _ in record[:8]]
    data = {
        "gone": (gone := gone_note(table)),
        "key": f"rgml decisions {digest}",
        "codesKey": f"rgml review {whole}",
        "linesKey": f"rgml audit {_sampled_digest(table, classes, given, earlier_names)}",
        "review": (review := f"{origin.stem}-review.csv"),
        "note": listing.common_note,
        "classes": classes,
        "choosable": len(audit.classes),
        "columns": shown.names,
        "record": record,
        "rows": rows,
        "cases": cases,
        "sets": side_by_side,
        "queues": {kind: [numbers[row] for row in some] for kind, some in queues.items()},
        "verified": {numbers[row]: (code, times.get(row)) for row, code in reviewed.items()},
    }
    page = _render(
        title=origin.title,
        steps=_steps(origin, review, GONE in numbers and not gone),
        audit=audit,
        remarks=remarks(audit),
        shares=shares(audit),
        percent=percent,
        data=data,
        kinds=kinds,
        numbers=numbers,
        n_rows=len(numbers) - len(audit.removed),
        given=given,
        classes=_class_lines(given, best, audit),
        cut=MOST_COLUMNS * (len(table.feature_names) > MOST_COLUMNS),
        is_learned=space.is_learned,
        **map_of(space.flat, np.r_[audit.outliers, audit.removed], queues["listed"][:_MOST_RINGED]),
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace", newline="\n")


def _coded(audit: Audit, *labels: Any) -> tuple[list[str], list[Ints]]:
    """The classes and then any other labels, with "" for none, and the labels as positions among them."""
    texts = [["" if label is None else str(label) for label in some.tolist()] for some in labels]
    classes = [*dict.fromkeys([*map(str, audit.classes), *(text for some in texts for text in some)])]
    code_of = {name: code for code, name in enumerate(classes)}
    return classes, [np.array([code_of[text] for text in some]) for some in texts]


def _steps(origin: Origin, review: str, lacks_rows: bool) -> list[tuple[str, str]]:
    """What to do with the download."""
    if origin.times is None:
        first = f", first_row={origin.first_row}" * bool(origin.first_row)
        return [("For the next round", f"rg.audit(…, verified=rg.read_review({review!r}, X, y{first}))")]
    table, review = quote(origin.title), quote(review)
    earlier = ", with the reviews that removed rows before it" * lacks_rows
    return [
        (f"For the next round{earlier}", f"rgml audit {table} … --verified {review}"),
        ("For the corrected table", f"rgml correct {table} {review} …"),
    ]


def _render(**values: Any) -> str:
    def read(name: str) -> str:
        return files(__package__).joinpath("static", name).read_text("utf-8")

    script = "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    digest, template = (
        b64encode(sha256(script.encode()).digest()).decode(),
        environment.from_string(read("audit.html")),
    )
    return template.render(style=read("audit.css"), script=script, script_digest=digest, **values)


def _digests(table: Table, classes: list[str], given: Ints) -> tuple[str, str]:
    """What tells this table from every other, in whichever round it is audited. Neither may ever change.

    The first stays when labels are corrected in the file. Earlier pages stored decisions under the second.
    """
    start = repr((classes, [*table.cells])).encode() + table.row_numbers.tobytes() + given.tobytes()
    digests = sha256(start), sha256(start)
    for name, cells in table.cells.items():
        text = as_text(cells).fill_null("")
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text), "")[0].as_buffer()
        for digest in digests[name == table.label_name :]:
            digest.update(np.asarray(pc.binary_length(text)).tobytes())
            digest.update(joined)
    return digests[0].hexdigest(), digests[1].hexdigest()


def _sampled_digest(table: Table, classes: list[str], given: Ints, names: list[str]) -> str:
    """The digest under which earlier pages stored whole lines of the review. It must never change."""
    sample = np.arange(0, len(given), len(given) // 200 + 1)
    cells = [as_text(cells.take(sample)).to_pylist() for cells in table.cells.values()]
    parts = repr((classes, names)).encode(), table.row_numbers.tobytes(), given.tobytes(), repr(cells).encode()
    return sha256(b"".join(parts)).hexdigest()


def _queues(
    audit: Audit, listing: Listing, sets: tuple[Ints, ...], reviewed: list[int]
) -> tuple[list[tuple[str, str, int]], dict[str, list[int]]]:
    """The page's lists: the name and the whole length of each, and the rows that it holds."""
    ranked, outliers = (rows[~np.isin(rows, reviewed)] for rows in (listing.ranked, audit.outliers))
    drawn = listing.drawn if len(listing.drawn) else review_parts(audit, _OFFERED_AT_RANDOM, random=1.0)[1]
    copies = np.concatenate([ranked[:0], *(rows[:MOST_COPIES] for rows in sets)])
    lists = {
        "listed": (
            "Rows to check",
            np.r_[ranked[:_MOST_LISTED], listing.drawn],
            len(ranked) + len(listing.drawn),
        ),
        "random": ("Drawn at random", drawn, len(drawn)),
        "copies": ("Copies", copies, sum(map(len, audit.duplicates))),
        "outlier": ("Outliers", outliers[:_MOST_OTHERS], len(outliers)),
    }
    kinds = [(kind, name, total) for kind, (name, _, total) in lists.items() if total or kind == "listed"]
    return kinds, {kind: lists[kind][1].tolist() for kind, _, _ in kinds}


def _class_lines(given: Ints, best: Ints, audit: Audit) -> list[tuple[int, int, int, list[tuple[int, int]]]]:
    """Each given class, its numbers of rows and of doubtful rows, and what those are most often taken for."""
    lines, doubtful = [], audit.doubtful
    for code, rows in zip(*np.unique(np.delete(given, audit.removed), return_counts=True), strict=True):
        instead = best[doubtful[given[doubtful] == code]]
        lines.append(
            (int(code), int(rows), len(instead), Counter(instead[instead != code].tolist()).most_common(2))
        )
    return sorted(lines, key=lambda line: -line[2])
