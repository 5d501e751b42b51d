"""What the page shows. Jinja escapes every value, and the script sets only text, so cells stay text."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.auditing.findings import Audit, percent, remarks
from rgml_numba.core import generic
from rgml_numba.core.atomic import atomic_path
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data import boundary, notices
from rgml_numba.io.tables.cells import as_text
from rgml_numba.io.tables.table import Table
from rgml_numba.metric.linear import Metric
from rgml_numba.report.comparing import MOST_CHARACTERS, MOST_COLUMNS, comparisons

_MOST_LISTED, _MOST_OTHERS, _MOST_RINGED, _MOST_POINTS, _RECORD_COLUMNS = 2000, 300, 1000, 3000, 8
_MAP_SIZE, _MAP_MARGIN = np.array([720, 400]), 14


def write_report(
    path: Path,
    audit: Audit,
    table: Table,
    listed: Ints,
    notes: Mapping[int, str],
    values: Mapping[str, pa.Array],
    title: str,
    injected: float,
) -> None:
    """Write the audit of `table` as one page, whole or not at all.

    `listed` are the rows to review, with `notes` on some. `values` are the table's columns as a review names
    them, and `injected` is the share of the labels that were made wrong on purpose.
    """
    classes = [*dict.fromkeys(map(str, [*audit.classes, *audit.given.tolist()]))]
    code_of = {name: code for code, name in enumerate(classes)}
    given, best = (np.array([code_of[str(k)] for k in y.tolist()]) for y in (audit.given, audit.suggested))
    with notices.gathered():  # the audit has given them
        X = np.asarray(boundary.read_for(audit.model, table.X), np.float64)
    sources = audit.model.schema.sources if audit.model.schema else audit.model.feature_names
    place_of = {name: place for place, name in enumerate(table.X.header.names)}
    origins = np.array([place_of[name] for name in sources]) if sources else np.arange(X.shape[1])

    kinds, queues = _queues(audit, listed)
    rivals = {row: int(best[row]) for rows in queues.values() for row in rows}
    Z = generic.transform(audit.model, X)
    compared = comparisons(table, audit.model.schema, X, origins, Z, given, best, rivals)
    texts = {name: as_text(cells).fill_null("") for name, cells in [*values.items()][:_RECORD_COLUMNS]}

    def record(row: int) -> dict[str, Any]:
        """A line of the review, with enough of the row's own cells to tell it from another file's."""
        cells = {name: text for name in texts if len(text := texts[name][row].as_py()) <= MOST_CHARACTERS}
        return {"row": int(table.row_numbers[row]), "given": classes[given[row]], **cells}

    cases = [
        {
            "row": int(table.row_numbers[row]),
            "kinds": [kind for kind, rows in queues.items() if row in rows],
            "given": int(given[row]),
            "suggested": int(best[row]),
            "trust": round(float(audit.trust[row]), 4),
            "note": notes.get(row, ""),
            "record": record(row),
            **compared[row],
        }
        for row in rivals
    ]
    data = {
        "key": f"rgml review {_digest(table, classes, given)}",
        "earlierKey": f"rgml audit {_sampled_digest(table, classes, given, [*texts])}",
        "review": f"{Path(title).stem}-review.csv",
        "header": ["row", "given", "decision", *texts],
        "classes": classes,
        "columns": [*table.feature_names, *table.carried],
        "cases": cases,
        "verified": {
            int(table.row_numbers[row]): record(row) | {"decision": classes[best[row]]}
            for row in audit.verified.tolist()
        },
    }
    page = _render(
        title=title,
        audit=audit,
        remarks=remarks(audit),
        percent=percent,
        injected=injected,
        data=data,
        kinds=kinds,
        on_page=rivals,
        numbers=table.row_numbers,
        given=given,
        classes=_class_lines(given, best, audit.doubtful),
        cut=MOST_COLUMNS * (len(table.feature_names) > MOST_COLUMNS),
        **_map(audit, X, [*queues["listed"]][:_MOST_RINGED]),
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace", newline="\n")


def _render(**values: Any) -> str:
    template, style, script = (
        files(__package__).joinpath(f"audit.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return environment.from_string(template).render(style=style, script=script, script_digest=digest, **values)


def _digest(table: Table, classes: list[str], given: Ints) -> str:
    """What tells this table from every other, in whichever round it is audited."""
    digest = sha256(repr((classes, [*table.cells])).encode() + table.row_numbers.tobytes() + given.tobytes())
    for cells in table.cells.values():
        text = as_text(cells).fill_null("")
        digest.update(np.asarray(pc.binary_length(text)).tobytes())
        digest.update(pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text), "")[0].as_buffer())
    return digest.hexdigest()


def _sampled_digest(table: Table, classes: list[str], given: Ints, names: list[str]) -> str:
    """The digest under which earlier pages stored whole lines of the review. It must never change."""
    sample = np.arange(0, len(given), len(given) // 200 + 1)
    cells = [as_text(cells.take(sample)).to_pylist() for cells in table.cells.values()]
    parts = repr((classes, names)).encode(), table.row_numbers.tobytes(), given.tobytes(), repr(cells).encode()
    return sha256(b"".join(parts)).hexdigest()


def _queues(audit: Audit, listed: Ints) -> tuple[list[tuple[str, str, int, int]], dict[str, dict[int, None]]]:
    """The page's lists of unverified rows: a name and two counts for each, and the rows that it holds."""
    kinds, queues, conflicts = [], {}, np.concatenate([listed[:0], *audit.conflicts])
    for kind, name, rows, most in (
        ("listed", "Rows to check", listed, _MOST_LISTED),
        ("conflict", "Copies whose labels conflict", conflicts, _MOST_OTHERS),
        ("outlier", "Outliers", audit.outliers, _MOST_OTHERS),
    ):
        unchecked = rows[~np.isin(rows, audit.verified)]
        if len(unchecked) or kind == "listed":
            queues[kind] = dict.fromkeys(unchecked[:most].tolist())
            kinds.append((kind, name, len(queues[kind]), len(unchecked)))
    return kinds, queues


def _class_lines(given: Ints, best: Ints, doubtful: Ints) -> list[tuple[int, int, int, list[tuple[int, int]]]]:
    """Each given class, its numbers of rows and of doubtful rows, and what those are most often taken for."""
    lines = []
    for code, rows in zip(*np.unique(given, return_counts=True), strict=True):
        instead = Counter(best[doubtful[given[doubtful] == code]].tolist())
        lines.append((int(code), int(rows), instead.total(), instead.most_common(2)))
    return sorted(lines, key=lambda line: -line[2])


def _map(audit: Audit, X: Floats, ringed: list[int]) -> dict[str, Any]:
    """A sample of the other rows, and every row's place on the page. Rows beyond the sample sit at the edge."""
    metric: Metric = replace(audit.model.metric, normalize=False)
    Z = generic.transform(metric, X)
    sample = np.random.default_rng(0).permutation(np.delete(np.arange(len(Z)), audit.outliers))[:_MOST_POINTS]
    directions = np.linalg.svd(Z[sample] - Z[sample].mean(axis=0), full_matrices=False)[2]
    plane = Z @ np.resize(directions, (2, Z.shape[1])).T
    # A class that lies far out would otherwise squeeze the others into a dot.
    lower, middle, upper = np.quantile(plane[sample], [0.25, 0.5, 0.75], axis=0)
    plane = np.arcsinh((plane - middle) / np.where(upper > lower, upper - lower, 1))
    low, span = plane[sample].min(axis=0), np.ptp(plane[sample], axis=0)
    shares = np.clip((plane - low) / np.where(span > 0, span, 1), 0, 1)
    places = (_MAP_MARGIN + shares * (_MAP_SIZE - 2 * _MAP_MARGIN)).round(1)
    background = sample[~np.isin(sample, ringed)]
    return {"ringed": ringed, "background": background, "places": places, "map_size": _MAP_SIZE}
