"""The rows to fit on: all of a small table, or a bounded sample of each class of a large one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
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
    found_later: dict[int, int] = field(default_factory=dict)
    """The numbers in the file of the wild rows that `sum_over` met, by their positions."""

    def row_numbers(self, positions: Iterable[int]) -> Ints:
        """The numbers in the file of rows, given their positions as a fitted model records them."""
        kept = self.summary.positions if self.summary else np.arange(len(self.table.X))
        later, held = self.found_later, self.table.row_numbers
        numbers = (later[i] if i in later else held[kept.searchsorted(i)] for i in positions)
        return np.fromiter(numbers, np.int64)

    def sum_over(self, read: Callable[[], Iterable[Table]], task: Any) -> Any:
        """Read the table again, and add up a task over runs of rows that do not depend on its chunks."""
        total, done = None, 0
        for table in _runs(read(), max(1, _HELD_CELLS // 4 // self.table.X.shape[1])):
            sums = task(table.X, table.y, None, done)
            self.found_later.update({done + i: table.row_numbers[i] for i in sums.wild_rows.tolist()})
            total, done = total + sums if total else sums, done + len(table.X)
        if done != self.n_rows:
            raise ValueError(f"the table changed while it was read, from {self.n_rows:,} rows to {done:,}")
        return total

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
    summary, kept = None, list[Table]()
    for table, is_full in _batches(chain([first], chunks), most_held):
        if summary is None and not is_full:
            return Training(table, len(table.X))
        first_row = summary.n_rows if summary else 0
        # Other targets have no classes to keep apart, so their sample is uniform.
        classes = table.y if table.y.ndim == 1 else np.zeros(len(table.y), dtype=np.int64)
        part = summarize(
            table.X, classes, seed=seed, columns=table.columns, first_row=first_row, max_rows=most_held
        )
        positions = np.append(summary.positions, part.positions) if summary else part.positions
        summary = merge(summary, part) if summary else part
        both = concatenate([*kept, table.take(part.positions - first_row)])
        kept = [both.take(np.searchsorted(positions, summary.positions))]
    assert summary is not None
    return Training(kept[0], summary.n_rows, summary if table.y.ndim == 1 else None)


def _runs(chunks: Iterable[Table], length: int) -> Iterator[Table]:
    """Runs of exactly `length` rows, and then the rest."""
    rest: list[Table] = []
    for table, _ in _batches(chunks, length):
        table = concatenate([*rest, table])
        *whole, last = np.split(np.arange(len(table.X)), range(length, len(table.X), length))
        yield from map(table.take, whole)
        rest = [table.take(last)]
    yield from rest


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
