"""A row beside its neighbours and its classes, with the columns that drive the doubt first."""

from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.columns.cells import NUMBER
from rgml_numba.data.columns.schema import gaps_in
from rgml_numba.data.supervision.subsets import dense, means_by_code
from rgml_numba.io.tables.cells import as_text
from rgml_numba.io.tables.table import Table
from rgml_numba.metric.neighbours import nearest

MOST_COLUMNS, MOST_CHARACTERS = 40, 600
_NEIGHBOURS, _MOST_CARRIED = 5, 6


def comparisons(
    table: Table,
    schema: object,
    X: Floats,
    sources: Ints,
    Z: Floats,
    given: Ints,
    best: Ints,
    rivals: dict[int, int],
) -> dict[int, dict[str, Any]]:
    """The table that the page shows for each row of `rivals`, which names the other class that it may be.

    Column j of X encodes the feature `sources[j]`, Z is X in the learned metric, and `best` corrects `given`.
    Columns are numbered with the features first and the carried columns after them.
    """
    if not rivals:
        return {}
    features, rows = table.feature_names, np.array([*rivals])
    texts = [as_text(table.cells[name]).fill_null("") for name in (*features, *table.carried)]
    gaps = gaps_in(table.X, schema).T
    carried = [c for c in range(len(features), len(texts)) if pc.any(pc.not_equal(texts[c], "")).as_py()]
    members = [np.flatnonzero(best == code) for code in range(max(given.max(), best.max()) + 1)]
    pulls = _pulls(X, best, len(members), rows, given[rows], np.array([*rivals.values()]))
    neighbours = nearest(Z[rows], Z, min(_NEIGHBOURS + 1, len(Z)))[0]

    def cell(row: int, column: int) -> str | None:
        if column < len(gaps) and gaps[column][row]:
            return None
        text: str = texts[column][row].as_py()
        return text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "…"

    @cache
    def usual(code: int, column: int) -> str:
        """The median of a class's numbers, or else its commonest value if that is common."""
        if column >= len(gaps):
            return ""
        own = members[code]
        known = own[~gaps[column][own]]
        if 2 * len(known) < len(own):
            return f"empty ({1 - len(known) / len(own):.0%})"
        if table.X.header.kinds[column] == NUMBER:
            return cell(known[np.argsort(table.X.values[known, column])[len(known) // 2]], column) or ""
        value, times = Counter(texts[column].take(known).to_pylist()).most_common(1)[0]
        return f"{value:.60} ({times / len(own):.0%})" if times > max(len(own) / 10, 1) else ""

    def compare(row: int, others: list[int], pull: Floats) -> dict[str, Any]:
        near = [other for other in others if other != row][:_NEIGHBOURS]
        compared = [code for code in dict.fromkeys([int(given[row]), rivals[row]]) if len(members[code])]
        pull = np.bincount(sources, pull, len(texts)).astype(np.float64)
        bars = (100 * pull.clip(0) / max(pull.max(), 1)).round().astype(int).tolist()
        columns = np.argsort(-pull[: len(features)], kind="stable")[:MOST_COLUMNS].tolist()
        lines = [
            [c, bars[c], cell(row, c), *(usual(k, c) for k in compared), *(cell(other, c) for other in near)]
            for c in [*carried[:_MOST_CARRIED], *columns]
        ]
        beside = [(int(table.row_numbers[other]), int(given[other])) for other in near]
        return {"compared": compared, "neighbours": beside, "lines": lines}

    return {row: compare(row, *rest) for row, *rest in zip(rivals, neighbours.tolist(), pulls, strict=True)}


def _pulls(X: Floats, best: Ints, class_count: int, rows: Ints, given: Ints, rivals: Ints) -> Floats:
    """How much nearer each cell is to its rival class's mean than to its given class's, in squared spreads.

    A row with no rival gets its distance from its own class. Columns count one by one, since a share of a
    Mahalanobis distance would blame a column for its correlation with another.
    """
    low, high = np.quantile(X[:: len(X) // 5000 + 1], [0.005, 0.995], axis=0, method="nearest")
    tame = np.where(low < high, X.clip(low, high), X)
    means = np.tile(tame.mean(axis=0), (class_count, 1))
    means[np.unique(best)] = means_by_code(tame, dense(best), np.ones(len(X)))
    spreads = np.sqrt(np.square(tame - means[best]).mean(axis=0) + 0.1 * tame.var(axis=0))
    from_given, from_rival = (
        ((X[rows] - means[codes]) / np.where(spreads > 0, spreads, np.inf)).clip(-1e6, 1e6) ** 2
        for codes in (given, rivals)
    )
    return np.asarray(from_given - from_rival * (given != rivals)[:, None])
