"""What an expert is given, and what it must give back.

A new expert is one file with a storable subclass of `Expert` and a function from a `TrainingSet` to it, and one
line in `ensemble.py`. It must store no row, so it takes its points from the set's `means` or `clusters`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rgml_numba.classifier.experts.centroids import clusters_of
from rgml_numba.core.validation import as_frozen, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.data.folds import is_common
from rgml_numba.data.shares import with_loans
from rgml_numba.data.subsets import means_by_code

FLOOR = 0.02
"""Added to a share of the votes before its logarithm is taken, so that no expert can veto a class."""


class Points(NamedTuple):
    """Standardised rows: column by column, and `spanned`, in orthonormal axes of the training rows' span."""

    columns: Floats
    spanned: Floats

    def take(self, rows: Any) -> "Points":
        """Some of the rows."""
        return Points(self.columns[rows], self.spanned[rows])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Training rows with their labels' codes, their positive weights, and the trust in each label."""

    points: Points
    originals: Ints
    """Equal for rows that are copies of one another."""
    codes: Ints
    class_count: int
    weights: Floats
    trust: Floats
    seed: int
    effort: float
    """From 0 to 1. An expert that averages random parts needs fewer of them to score a fold."""
    is_kept: bool
    """Whether the expert goes into the model. One that only scores a fold need not hide a small class."""

    @property
    def masses(self) -> Floats:
        """How much each row counts in the class of its label."""
        return self.weights * self.trust

    @cached_property
    def clusters(self) -> tuple[Points, Ints]:
        """The means of small clusters of rows, and each row's cluster. Doubted rows cluster among themselves.

        All experts share these, because the difference of two clusters that overlap could be a row.
        """
        firsts, numbers = np.unique(self.originals, return_index=True, return_inverse=True)[1:]
        groups = np.where(self.trust > 0.5, self.codes, self.class_count)[firsts]
        clusters = clusters_of(self.points.columns[firsts], groups)
        means = (means_by_code(part, clusters, np.ones(len(firsts))) for part in self.points.take(firsts))
        return Points(*means), clusters[numbers]

    def members(self, masses: Floats) -> Floats:
        """(n, K), with each row's mass under its label."""
        members = np.zeros((len(self.codes), self.class_count))
        members[np.arange(len(self.codes)), self.codes] = masses
        return members

    def means(self, rows: Floats, members: Floats) -> Floats:
        """The class means (K, p), as they may be stored."""
        # Where common values fill a class, loans move its mean so far that the blend must see that too.
        if self.is_kept or is_common(self.originals).any():
            members = with_loans(rows, members, self.originals)
        return weighted_means(rows, members)


def weighted_means(rows: Floats, members: Floats) -> Floats:
    """The class means (K, p) where a row may count in several classes. An empty class sits at the origin."""
    means: Floats = members.T @ rows / np.maximum(members.sum(axis=0), 1e-300)[:, None]
    return means


class Expert(ArrayValue, ABC):
    """A fitted value that stores everything on which its evidence depends."""

    @abstractmethod
    def evidence(self, points: Points) -> Floats:
        """The log odds (n, K) of each class, up to a constant in each row."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """K."""

    def _keep(self, name: str, *shape: int | None) -> Floats:
        """Check a field's shape, and make it the value's own."""
        vars(self)[name] = array = as_frozen(getattr(self, name), name, *shape)
        return array


def blocks_of(n: int, width: int) -> Iterator[slice]:
    """Runs of n rows, so short that a table of this width for one of them is small."""
    return row_blocks(np.broadcast_to(0.0, (n, width)))


def as_indices(values: Any, name: str, length: int | None, stop: int, dtype: Any = np.int64) -> Any:
    """A value's own read-only vector of whole numbers from 0 to below `stop`."""
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "iu" or length not in (None, len(array)):
        raise ValueError(f"{name} must be a vector of {length or 'some'} integers, but has shape {array.shape}")
    if array.size and not 0 <= array.min() <= array.max() < stop:
        raise ValueError(f"{name} must lie between 0 and {stop - 1}")
    return freeze(array.astype(dtype))
