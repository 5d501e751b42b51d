"""The rows to fit on: all of a small table, or a bounded sample of each class of a large one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rgml_numba.base.values import Ints
from rgml_numba.methods.summary import Summary, merge, summarize
from rgml_numba.tables.reading import Table, concatenate

_HELD_CELLS = 1 << 22


@dataclass(frozen=True)
class Training:
    """`table` holds the rows that were kept, and `summary` is None if that is simply all of them."""

    table: Table
    summary: Summary | None

    @property
    def n_rows(self) -> int:
        """How many rows were read."""
        return self.summary.n_rows if self.summary else len(self.table.X)

    def row_numbers(self, positions: Iterable[int]) -> Ints:
        """The numbers in the file of kept rows, given their positions among all the rows that were read."""
        kept = self.summary.positions if self.summary else np.arange(self.n_rows)
        return self.table.row_numbers[np.searchsorted(kept, list(positions))]


def as_frame(table: Table) -> pd.DataFrame:
    """The features with their names, which a fit then records."""
    return pd.DataFrame(table.X, columns=list(table.feature_names), copy=False)


def gather(chunks: Iterable[Table], seed: int, max_rows: int | None = None) -> Training:
    """Hold the chunks if they fit in `max_rows` (by default 32 MB), and summarise them if not."""
    summary, numbers = None, np.empty(0, dtype=np.int64)
    for table, is_full in _batches(chunks, max_rows):
        if summary is None and not is_full:
            return Training(table, None)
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
    return Training(replace(table, X=summary.rows, y=labels, row_numbers=numbers), summary)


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
