"""The rows whose labels are to be judged, and all that is known about them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.labels import same_labels

UNCHECKED = -1


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Checked rows `X`, with their given labels as `codes` into `classes`. A class may have no row.

    Rows with equal `groups` stay in one fold. `verified` holds the code that a person found for a row, or
    `UNCHECKED`. A row of weight zero teaches nothing, but its label is judged.
    """

    X: Rows
    codes: Ints
    classes: tuple[Any, ...]
    groups: Ints | None = None
    verified: Ints | None = None
    weights: Floats | None = None

    @property
    def labels(self) -> "Labelling":
        """The labels, with every default filled in."""
        n = len(self.codes)
        verified = np.full(n, UNCHECKED) if self.verified is None else self.verified
        weights = np.ones(n) if self.weights is None else self.weights
        return Labelling(np.asarray(self.codes, np.int64), np.asarray(verified, np.int64), weights)


@dataclass(frozen=True, eq=False)
class Labelling:
    """Each row's given code, its verified code or `UNCHECKED`, and its weight."""

    given: Ints
    verified: Ints
    weights: Floats

    @property
    def best(self) -> Ints:
        """The verified code where there is one, and otherwise the given one."""
        return np.where(self.verified == UNCHECKED, self.given, self.verified)

    def take(self, rows: Any) -> "Labelling":
        """Some of the rows."""
        return Labelling(self.given[rows], self.verified[rows], self.weights[rows])


def spelled_as(classes: Collection[Any], labels: Collection[Any]) -> list[Any]:
    """The labels, each as the `classes` spell it if a fit would have taken the two for one class."""
    others = {label for label in labels if isinstance(label, str)}.difference(classes)
    same = same_labels([*classes, *others])
    class_of = {same[name]: name for name in classes if name in same}
    own = {text: class_of[same[text]] for text in others if same.get(text) in class_of}
    return [own.get(label, label) if isinstance(label, str) else label for label in labels]
