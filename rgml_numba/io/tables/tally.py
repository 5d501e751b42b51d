"""What the user is told once a table has been read: the rows left out, and labels that look like slips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Ints
from rgml_numba.data.spelling import MISSING_MARKS
from rgml_numba.io.tables.source import counted, listing

_SHOWN = 5


@dataclass
class Rows:
    """How many rows there are of some kind, and the numbers of the first few."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, numbers: Ints) -> None:
        """Count these rows too."""
        self.count += len(numbers)
        self.first = [*self.first, *numbers[:_SHOWN].tolist()][:_SHOWN]

    def where(self, unit: str) -> str:
        """The first few, for a message."""
        return f"{unit} {listing(self.first)}{', ...' * (self.count > _SHOWN)}"


@dataclass
class Tally:
    """Counts over the chunks of one reading."""

    unit: str
    n_kept: int = 0
    n_filled: int = 0
    unlabelled: Rows = field(default_factory=Rows)
    dropped: Rows = field(default_factory=Rows)
    gaps: Counter[str] = field(default_factory=Counter)
    classes: Counter[Any] = field(default_factory=Counter)

    def drop(self, numbers: Ints, names: Sequence[str], gaps: NDArray[np.bool_]) -> None:
        """Count the rows that have `gaps` as dropped, and each column's gaps."""
        self.dropped.add(numbers[gaps.any(axis=1)])
        self.gaps += Counter(dict(zip(names, gaps.sum(axis=0).tolist(), strict=True)))

    def notes(self) -> list[str]:
        """A sentence or two for each thing to tell."""
        notes = []
        if count := self.unlabelled.count:
            notes.append(
                f"Set aside {counted(count, 'row')} with no label ({self.unlabelled.where(self.unit)})."
            )
        if count := self.dropped.count:
            worst = ", ".join(f"{name!r} ({gaps:,})" for name, gaps in self.gaps.most_common(_SHOWN))
            notes.append(
                f"Dropped {counted(count, 'row')} with a missing cell ({self.dropped.where(self.unit)}), which "
                f"leaves {self.n_kept:,}. Most gaps are in {worst}; --ignore leaves out a column, and "
                "--missing impute keeps the rows."
            )
        if self.n_filled:
            notes.append(f"Filled {counted(self.n_filled, 'missing cell')}.")
        return notes + _doubts_about(self.classes)


def _doubts_about(classes: Counter[Any]) -> list[str]:
    """Notes on labels that are probably not what the user meant."""
    texts = [label for label in classes if isinstance(label, str)]
    notes = []
    if marks := [text for text in texts if text.lower() in MISSING_MARKS]:
        notes.append(f"Counted as a class: {listing(marks)}. A missing label is empty, or is named by --gap.")
    if not texts and len(classes) > max(20, classes.total() / 4):
        notes.append(
            f"The label has {len(classes):,} values. For measurements, use rgml fit --target continuous."
        )
    elif lone := [label for label, count in classes.items() if count == 1]:
        notes.append(f"These labels have a single row, and may be slips or totals: {listing(lone)}.")
    return notes
