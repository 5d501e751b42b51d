"""The rows whose labels are to be judged, and all that is known about them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints, Rows

UNCHECKED = -1


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Checked rows `X`, with their given labels as `codes` into `classes`. A class may have no row.

    Rows with equal `groups` stay in one fold. `verified` holds the code that a person found for a row, or
    `UNCHECKED`. A row of weight zero teaches nothing, but its label is judged. The `pooled` rows have a
    level too rare to be told from others.
    """

    X: Rows
    codes: Ints
    classes: tuple[Any, ...]
    groups: Ints | None = None
    verified: Ints | None = None
    weights: Floats | None = None
    pooled: NDArray[np.bool_] | None = None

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
