"""The rows to fit on: all of a small table, or a bounded sample of each class of a large one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rgml_numba.core.values import Ints
from rgml_numba.data.summary import Summary, in_proportion, merge, summarize
from rgml_numba.io.tables.reading import Table, concatenate

_HELD_CELLS = 1 << 22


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
        table, kept = self.table, in_proportion(self.summary)
        return Training(
            replace(table, X=table.X[kept], y=table.y[kept], row_numbers=table.row_numbers[kept]), self.n_rows
        )


def as_frame(table: Table) -> pd.DataFrame:
    """The features with their names, which a fit then records."""
    return pd.DataFrame(table.X, columns=list(table.feature_names), copy=False)


def gather(chunks: Iterable[Table], seed: int, max_rows: int | None = None) -> Training:
    """Hold the chunks if they fit in `max_rows` (by default 32 MB), and summarise them if not."""
    summary, numbers = None, np.empty(0, dtype=np.int64)
    for table, is_full in _batches(chunks, max_rows):
        if summary is None and not is_full:
            return Training(table, len(table.X))
        first_row = summary.n_rows if summary else 0
        part = summarize(
            as_frame(table), table.y, seed=seed, first_row=first_row, rows_per_class=max_rows, max_rows=max_rows
        )
        positions = np.append(summary.positions, part.positions) if summary else part.positions
        summary = merge(summary, part) if summary else part
        numbers = np.append(numbers, table.row_numbers[part.positions - first_row])
        numbers = numbers[np.searchsorted(positions, summary.positions)]
    assert summary is not None, "a reader yields at least one chunk"
    labels = np.array(summary.classes, dtype=object)[summary.codes]
    return Training(replace(table, X=summary.rows, y=labels, row_numbers=numbers), summary.n_rows, summary)


def _batches(chunks: Iterable[Table], max_rows: int | None) -> Iterator[tuple[Table, bool]]:
    """Chunks joined until they pass the bound, since each merge copies the sample. The last may fall short."""
    held: list[Table] = []
    n_rows = 0
    for chunk in chunks:
        held.append(replace(chunk, carried={}))
        n_rows += len(chunk.X)
        if n_rows > (max_rows or _HELD_CELLS // chunk.X.shape[1]):
            table, held, n_rows = concatenate(held), [], 0
            yield table, True
    if held:
        yield concatenate(held), False
