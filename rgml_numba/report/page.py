"""What the page shows. Jinja escapes every value, so labels and cells stay text."""

from collections import Counter
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rgml_numba.classifier import Classifier, doubtful_rows
from rgml_numba.core.atomic import atomic_path
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.boundary import transform
from rgml_numba.data.labels import encode_labels
from rgml_numba.io.tables.table import Table
from rgml_numba.metric.neighbours import nearest

_MOST_CASES, _MOST_POINTS, _MOST_PAIRS, _MOST_FEATURES = 1000, 3000, 15, 16
_NEIGHBOURS = 5
_MAP_SIZE, _MAP_MARGIN = np.array([720, 440]), 14


def write_report(
    path: Path, model: Classifier, table: Table, title: str, threshold: float, injected: float
) -> None:
    """Write the audit of `table`, to which `model` was fitted, whole or not at all.

    `injected` is the share of its labels that were made wrong on purpose.
    """
    codes, doubtful = encode_labels(table.y, len(table.y))[0], doubtful_rows(model, threshold)
    Z, cases = transform(model, table.X), doubtful[:_MOST_CASES]
    pairs = Counter(zip(codes[doubtful].tolist(), model.suggested_codes[doubtful].tolist(), strict=True))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(files(__package__).joinpath("audit.html").read_text("utf-8")).render(
        title=title,
        model=model,
        table=table,
        codes=codes,
        threshold=threshold,
        injected=injected,
        doubtful_count=len(doubtful),
        sizes=np.bincount(codes),
        doubts=np.bincount(codes[doubtful], minlength=len(model.classes)),
        pairs=[(*pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]][:_MOST_PAIRS],
        features=table.feature_names[:_MOST_FEATURES],
        cases=_with_neighbours(Z, cases),
        map_size=_MAP_SIZE,
        **_map(transform(replace(model.metric, normalize=False), table.X), cases, model.set_aside.rows),
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")


def _with_neighbours(Z: Floats, rows: Ints) -> list[tuple[int, list[tuple[int, float]]]]:
    """Each row with its nearest other rows and their distances."""
    if not len(rows):
        return []
    indices, squares = nearest(Z[rows], Z, min(_NEIGHBOURS + 1, len(Z)))
    return [
        (row, [pair for pair in zip(near, distances, strict=True) if pair[0] != row][:_NEIGHBOURS])
        for row, near, distances in zip(rows.tolist(), indices.tolist(), np.sqrt(squares).tolist(), strict=True)
    ]


def _map(Z: Floats, cases: Ints, wild: tuple[int, ...]) -> dict[str, Any]:
    """A sample of the other rows, and every row's place on the page. Rows beyond the sample sit at the edge."""
    sample = np.random.default_rng(0).permutation(np.delete(np.arange(len(Z)), wild))[:_MOST_POINTS]
    directions = np.linalg.svd(Z[sample] - Z[sample].mean(axis=0), full_matrices=False)[2]
    plane = Z @ np.resize(directions, (2, Z.shape[1])).T
    low, span = plane[sample].min(axis=0), np.ptp(plane[sample], axis=0)
    shares = np.clip((plane - low) / np.where(span > 0, span, 1), 0, 1)
    places = _MAP_MARGIN + shares * (_MAP_SIZE - 2 * _MAP_MARGIN)
    return {"background": sample[~np.isin(sample, cases)], "places": places.round(1)}
