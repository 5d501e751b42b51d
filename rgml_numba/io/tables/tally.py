"""What the user is told once a table has been read: the rows left out, and labels that look like slips."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from rgml_numba.core.values import Ints
from rgml_numba.data.notices import counted, listed
from rgml_numba.data.spelling import MISSING_MARKS

_SHOWN = 5


@dataclass
class Tally:
    """Counts over the chunks of one reading."""

    unit: str
    counts: Counter[str] = field(default_factory=Counter)
    """Of the rows "kept", "unlabelled" and "dropped", and of the cells "filled"."""
    firsts: dict[str, list[int]] = field(default_factory=dict)
    gaps: Counter[str] = field(default_factory=Counter)
    classes: Counter[Any] = field(default_factory=Counter)

    def add(self, fate: str, numbers: Ints) -> None:
        """Count these rows, and note the numbers of the first few."""
        self.counts[fate] += len(numbers)
        self.firsts[fate] = [*self.firsts.get(fate, ()), *numbers[:_SHOWN].tolist()][:_SHOWN]

    def notes(self) -> list[str]:
        """A sentence or two for each thing to tell."""
        notes = []
        if self.counts["unlabelled"]:
            notes.append(f"Set aside {self._rows('unlabelled', 'no label')}.")
        if self.counts["dropped"]:
            worst = ", ".join(f"{name!r} ({gaps:,})" for name, gaps in self.gaps.most_common(_SHOWN))
            notes.append(
                f"Dropped {self._rows('dropped', 'a missing cell')}, which leaves {self.counts['kept']:,}. "
                f"Most gaps are in {worst}; --ignore leaves out a column, and --missing impute keeps the rows."
            )
        if count := self.counts["filled"]:
            notes.append(f"Filled {counted(count, 'missing cell')}.")
        if marks := [label for label in self.classes if str(label).lower() in MISSING_MARKS]:
            notes.append(
                f"Counted as a class: {listed(marks)}. A missing label is empty, or is named by --gap."
            )
        if lone := [label for label, count in self.classes.items() if count == 1]:
            notes.append(f"These labels have a single row, and may be slips or totals: {listed(lone)}.")
        return notes

    def _rows(self, fate: str, cause: str) -> str:
        where = listed(self.firsts[fate]) + ", ..." * (self.counts[fate] > _SHOWN)
        return f"{counted(self.counts[fate], 'row')} with {cause} ({self.unit} {where})"
