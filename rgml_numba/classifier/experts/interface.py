"""What an expert is given, and what it must give back.

A new expert is one file with a storable subclass of `Expert` and a function from a `TrainingSet` to it, and one
line in `ensemble.py`. It must store no row, so it takes its points from the set's `means` or `clusters`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rgml_numba.classifier.experts.centroids import clusters_of, coarsened
from rgml_numba.core.progress import Progress
from rgml_numba.core.validation import as_count, as_frozen, as_real, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.data.sampling.folds import is_common
from rgml_numba.data.shares import FEWEST_ROWS, with_loans
from rgml_numba.data.supervision.subsets import means_by_code

_MEGABYTE = 1 << 20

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
    path: float = 1.0
    """How far boosting goes, as its rounds times their step, in units of LightGBM's default."""
    progress: Progress = None

    @property
    def masses(self) -> Floats:
        """How much each row counts in the class of its label."""
        return self.weights * self.trust

    @property
    def room(self) -> int:
        """How many numbers an expert may store: a megabyte, or a point for each parameter of a linear model."""
        p, classes = self.points.columns.shape[1], self.class_count
        return max(_MEGABYTE // 8, p * classes * (p + classes))

    @property
    def cut_columns(self) -> Floats:
        """The columns as a tree may see them."""
        return coarsened(self.points.columns, self.codes, self.masses) if self.is_kept else self.points.columns

    @cached_property
    def clusters(self) -> tuple[Points, Ints]:
        """The means of small clusters of rows, and each row's cluster. Doubted rows cluster among themselves.

        All experts share these, because the difference of two clusters that overlap could be a row.
        """
        firsts, numbers = np.unique(self.originals, return_index=True, return_inverse=True)[1:]
        groups = np.where(self.trust > 0.5, self.codes, self.class_count)[firsts]
        size = max(FEWEST_ROWS, len(firsts) * (self.points.columns.shape[1] + self.class_count) // self.room)
        clusters = clusters_of(self.points.columns[firsts], groups, size)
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

    axes: ClassVar[dict[str, str]]
    """A letter for each axis of each array of floats, as `check_fields` takes them. K counts the classes."""

    def __post_init__(self) -> None:
        check_fields(self, **self.axes)

    @abstractmethod
    def evidence(self, points: Points) -> Floats:
        """The log odds (n, K) of each class, up to a constant in each row."""

    @property
    def outputs(self) -> int:
        """K, which is the field `class_count` if no array has that axis."""
        sizes = (vars(self)[name].shape[axes.index("K")] for name, axes in self.axes.items() if "K" in axes)
        return int(vars(self).get("class_count") or next(sizes))


def check_fields(value: Any, **axes: str) -> None:
    """Make these arrays a value's own. Axes of one letter must be equally long, and its numbers positive."""
    sizes: dict[str, int] = {}
    for name, letters in axes.items():
        vars(value)[name] = array = as_frozen(getattr(value, name), name, *map(sizes.get, letters))
        sizes |= zip(letters, array.shape, strict=True)
    for field in fields(value):
        if field.type is float:
            as_real(getattr(value, field.name), field.name, above=0)
        elif field.type is int:
            as_count(getattr(value, field.name), field.name)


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
