"""The rows to fit on: all of a small table, or a bounded sample of each class of a large one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from rgml_numba.core.values import Ints
from rgml_numba.data.columns.cells import STRING
from rgml_numba.data.sampling.summary import Summary, in_proportion, merge, summarize
from rgml_numba.io.tables.table import Table, concatenate

_HELD_CELLS = 1 << 22
_CELLS_PER_WORD = 16
"""About how many numbers a category or a text turns into."""


@dataclass(frozen=True)
class Training:
    """`table` holds those of `n_rows` rows that were kept. With a `summary`, they need its weights."""

    table: Table
    n_rows: int
    summary: Summary | None = None

    def row_numbers(self, positions: Iterable[int]) -> Ints:
        """The numbers in the file of kept rows, given their positions as a fitted model records them."""
        kept = self.summary.positions if self.summary else np.arange(len(self.table.X))
        return self.table.row_numbers[np.searchsorted(kept, list(positions))]

    def unweighted(self) -> "Training":
        """A smaller sample that needs no weights, since each class has its share of the rows."""
        if self.summary is None:
            return self
        return Training(self.table.take(in_proportion(self.summary)), self.n_rows)


def gather(chunks: Iterable[Table], seed: int, max_rows: int | None = None) -> Training:
    """Hold the chunks if they fit in `max_rows` (by default 32 MB), and summarise them if not."""
    first = next(chunks := iter(chunks))
    n_words = first.X.header.kinds.count(STRING)
    most_held = max_rows or _HELD_CELLS // (first.X.shape[1] + (_CELLS_PER_WORD - 1) * n_words)
    # The summary's own bound is for plain numbers: rare levels and words need all the rows that can be held.
    max_rows = most_held if n_words else max_rows
    summary, kept = None, list[Table]()
    for table, is_full in _batches(chain([first], chunks), most_held):
        if summary is None and not is_full:
            return Training(table, len(table.X))
        first_row = summary.n_rows if summary else 0
        # Other targets have no classes to keep apart, so their sample is uniform.
        classes = table.y if table.y.ndim == 1 else np.zeros(len(table.y), dtype=np.int64)
        bounds: dict[str, Any] = {"first_row": first_row, "rows_per_class": max_rows, "max_rows": max_rows}
        part = summarize(table.X, classes, seed=seed, columns=table.columns, **bounds)
        positions = np.append(summary.positions, part.positions) if summary else part.positions
        summary = merge(summary, part) if summary else part
        both = concatenate([*kept, table.take(part.positions - first_row)])
        kept = [both.take(np.searchsorted(positions, summary.positions))]
    assert summary is not None
    return Training(kept[0], summary.n_rows, summary if table.y.ndim == 1 else None)


def _batches(chunks: Iterable[Table], most_held: int) -> Iterator[tuple[Table, bool]]:
    """Chunks joined until they pass the bound, since each merge copies the sample. The last may fall short."""
    held: list[Table] = []
    n_rows = 0
    for chunk in chunks:
        held.append(replace(chunk, cells={}))
        n_rows += len(chunk.X)
        if n_rows > most_held:
            table, held, n_rows = concatenate(held), [], 0
            yield table, True
    if held:
        yield concatenate(held), False
