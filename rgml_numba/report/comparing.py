"""A row beside the nearest rows of two classes, with the columns that drive the doubt first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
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
from rgml_numba.report.space import Space

MOST_COLUMNS, MOST_COPIES = 40, 6
_NEIGHBOURS, _MOST_CARRIED = 3, 6


class Shown:
    """The cells that the page shows, each held once. Columns are numbered with the features first."""

    def __init__(self, table: Table, schema: object) -> None:
        self.table, self.names = table, [*table.feature_names, *table.carried]
        self.texts = [as_text(table.cells[name]).fill_null("") for name in self.names]
        self.gaps = gaps_in(table.X, schema).T
        others = range(len(self.gaps), len(self.names))
        self.carried = [c for c in others if pc.any(pc.not_equal(self.texts[c], "")).as_py()][:_MOST_CARRIED]
        self._rows, self._wanted = set[int](), defaultdict[int, set[int]](set)

    def add(self, rows: Iterable[int], columns: Iterable[int]) -> list[int]:
        """Show these cells. It returns the rows' numbers."""
        rows = [*rows]
        for column in columns:
            self._wanted[column].update(rows)
        self._rows.update(rows)
        return [*self.table.row_numbers[rows].tolist()]

    def rows(self) -> dict[int, dict[str, Any]]:
        """For each position, the texts of the cells by column, and which of them are gaps."""
        found: dict[int, dict[str, Any]] = {row: {"cells": {}} for row in sorted(self._rows)}
        for column in sorted(self._wanted):
            rows = sorted(self._wanted[column])
            for row, text in zip(rows, self.texts[column].take(np.array(rows, int)).to_pylist(), strict=True):
                found[row]["cells"][column] = text
                if column < len(self.gaps) and self.gaps[column][row]:
                    found[row].setdefault("gaps", []).append(column)
        return found


def copies_side_by_side(shown: Shown, rows: Ints) -> dict[str, Any]:
    """The first rows of a set of copies, with the columns in which they differ first."""
    some = rows[:MOST_COPIES]
    values = shown.table.X.values[some]
    is_alike = (values == values[0]).all(axis=0) | np.isnan(values).all(axis=0)
    columns = [*shown.carried, *np.argsort(is_alike, kind="stable")[:MOST_COLUMNS].tolist()]
    differing = [shown.names[column] for column in np.flatnonzero(~is_alike)[:4]]
    return {
        "rows": shown.add(some.tolist(), columns),
        "columns": columns,
        "differing": differing,
        "more": len(rows) - len(some),
    }


def comparisons(
    shown: Shown,
    space: Space,
    given: Ints,
    checked: Ints,
    best: Ints,
    rivals: dict[int, int],
    copies: dict[int, Ints],
) -> dict[int, dict[str, Any]]:
    """What the page shows beside each row of `rivals`, which names the other class that it may be.

    `checked` is `given` after the reviews, with -1 for a removed row, and `best` also follows the audit.
    """
    if not rivals:
        return {}
    rows, others, X = np.array([*rivals]), np.array([*rivals.values()]), shown.table.X
    pulls = _pulls(space.X, best, max(given.max(), best.max(), others.max()) + 1, rows, given[rows], others)
    near = {-1: _nearest_among(space.Z, rows, np.flatnonzero(checked >= 0))}
    for code in {*given[rows].tolist(), *rivals.values()}:
        asking = rows[(given[rows] == code) | (others == code)]
        near[code] = _nearest_among(space.Z, asking, np.flatnonzero(checked == code))

    @cache
    def usual(code: int, column: int) -> str:
        """The median of a class's numbers, or else its commonest value if that is common."""
        if column >= len(shown.gaps) or not len(own := np.flatnonzero(best == code)):
            return ""
        known, texts = own[~shown.gaps[column][own]], shown.texts[column]
        if 2 * len(known) < len(own):
            return f"empty ({1 - len(known) / len(own):.0%})"
        if X.header.kinds[column] == NUMBER:
            return str(texts[known[np.argsort(X.values[known, column])[len(known) // 2]]].as_py())
        value, times = Counter(texts.take(known).to_pylist()).most_common(1)[0]
        return f"{value:.60} ({times / len(own):.0%})" if times > max(len(own) / 10, 1) else ""

    def compare(row: int, pull: Floats) -> dict[str, Any]:
        pull = np.bincount(space.sources, pull, len(shown.names)).astype(np.float64)
        bars = (100 * pull.clip(0) / max(pull.max(), 1)).round().astype(int).tolist()
        columns = [*shown.carried, *np.argsort(-pull[: len(shown.gaps)], kind="stable")[:MOST_COLUMNS].tolist()]
        shown.add(seen := {row, *copies.get(row, rows[:0])[:MOST_COPIES].tolist()}, columns)

        def beside(code: int) -> list[int]:
            return [other for other in near[code][row] if other not in seen][:_NEIGHBOURS]

        codes = [*dict.fromkeys([int(given[row]), rivals[row]])]
        return {
            "columns": [(column, bars[column]) for column in columns],
            "classes": [
                {"code": k, "usual": [usual(k, c) for c in columns], "rows": shown.add(beside(k), columns)}
                for k in codes
            ],
            "others": shown.add((other for other in beside(-1) if checked[other] not in codes), columns),
        }

    return {row: compare(row, pull) for row, pull in zip(rivals, pulls, strict=True)}


def _nearest_among(Z: Floats, rows: Ints, members: Ints) -> dict[int, list[int]]:
    """For each row, enough of the nearest members to leave out itself and its copies."""
    if not len(members):
        return defaultdict(list)
    found = nearest(Z[rows], Z[members], min(_NEIGHBOURS + MOST_COPIES + 1, len(members)))[0]
    return dict(zip(rows.tolist(), members[found].tolist(), strict=True))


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
