"""Weak supervision: values that `fit` takes in place of one label per row."""

from collections.abc import Hashable, Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_numbers, as_weights, in_memory, place
from rgml_numba.core.values import ArrayValue, Floats, Ints, assemble, freeze
from rgml_numba.data.supervision.labels import Labels, as_labels, encode_labels, is_missing

UNLABELLED = -1
"""The code of a row that has no class."""


class Supervision:
    """A value that `fit` takes as `y`."""

    def require_within(self, n_rows: int) -> None:
        """Raise unless the value suits a table of `n_rows`."""
        raise NotImplementedError

    def of_rows(self, rows: Ints, n_rows: int) -> Self:
        """The supervision of `X[rows]`, for an X of `n_rows`."""
        raise NotImplementedError

    def class_codes(self, n_rows: int) -> tuple[Ints, tuple[Any, ...]]:
        """Each row's place among the classes, or −1 if it has no label, and the classes."""
        return np.full(n_rows, UNLABELLED), ()

    def groups(self, n_rows: int) -> Ints:
        """A number for each row, which rows with the same target, or a near one, share. −1 is for no target."""
        return np.zeros(n_rows, np.int64)


class Tuples(ArrayValue, Supervision):
    """Supervision that names pairs or larger tuples of rows by position, in its two-dimensional fields."""

    def _positions(self) -> dict[str, Ints]:
        return {name: part for name, part in vars(self).items() if np.ndim(part) == 2}

    def named_rows(self) -> Ints:
        """The rows of every tuple, with repeats."""
        return np.concatenate([positions.ravel() for positions in self._positions().values()])

    def require_within(self, n_rows: int) -> None:
        for name, positions in self._positions().items():
            if positions.max(initial=0) >= n_rows:
                entry, column = np.argwhere(positions >= n_rows)[0]
                raise ValueError(
                    f"{type(self).__name__.lower() if name == 'indices' else name}[{entry}] names row "
                    f"{positions[entry, column]}, which is out of range: X has {n_rows} rows"
                )

    def of_rows(self, rows: Ints, n_rows: int) -> Self:
        """The tuples that lie wholly within `rows`."""
        places, fields = np.full(n_rows, -1), dict(vars(self))
        places[rows[::-1]] = np.arange(len(rows))[::-1]
        for name, positions in self._positions().items():
            within = (places[positions] >= 0).all(axis=1)
            fields[name] = freeze(places[positions[within]])
            if fields.get("weights") is not None:
                fields["weights"] = freeze(fields["weights"][within])
        if not len((kept := assemble(type(self), **fields)).named_rows()):
            raise ValueError(f"none of the {type(self).__name__} lies within these rows")
        return kept


def index_of(values: Any) -> Any:
    """The index of pandas values in memory, or None. A value that wraps them keeps it as `_row_index`."""
    if hasattr(type(values), "iloc") and not hasattr(type(values), "__dask_graph__"):
        return values.index
    return getattr(values, "_row_index", None)


def keep_index(wrapper: object, values: Any) -> None:
    """Let `index_of(wrapper)` give the index of the values that it was made from."""
    if (index := index_of(values)) is not None:
        vars(wrapper)["_row_index"] = index


@storable("rgml.Pairs")
@dataclass(frozen=True, eq=False, init=False)
class Pairs(Tuples):
    """Pairs of rows that belong together, and pairs that do not.

    Parameters
    ----------
    similar
        An (m, 2) array of the positions in X of rows that should be near each other.
    dissimilar
        The same for rows that should be far apart. RGML does not use them.

    Examples
    --------
    >>> pairs = rg.Pairs(similar=[(i, i + 1) for i in range(170) if y[i] == y[i + 1]])
    >>> rg.fit(rg.RGML(), X, pairs).components.shape
    (13, 13)
    """

    similar: Ints
    dissimilar: Ints

    def __init__(self, similar: ArrayLike, dissimilar: ArrayLike = ()) -> None:
        object.__setattr__(self, "similar", _as_positions(similar, 2, "similar"))
        object.__setattr__(self, "dissimilar", _as_positions(dissimilar, 2, "dissimilar"))
        if len(self.similar) + len(self.dissimilar) == 0:
            raise ValueError("Pairs is empty: give at least one similar or dissimilar pair")
        _require_distinct(self.dissimilar, "dissimilar")


@storable("rgml.Triplets")
@dataclass(frozen=True, eq=False, init=False)
class Triplets(Tuples):
    """Comparisons of the form "the anchor is more like this row than that one".

    Parameters
    ----------
    indices
        An (m, 3) array of the positions in X of (anchor, near, far).

    Examples
    --------
    >>> triplets = rg.Triplets([(i, i + 1, i + 100) for i in range(58)])
    >>> rg.fit(rg.LMNN(), X, triplets).components.shape
    (13, 13)
    """

    indices: Ints

    def __init__(self, indices: ArrayLike) -> None:
        object.__setattr__(self, "indices", _as_positions(indices, 3, "triplets"))
        if len(self.indices) == 0:
            raise ValueError("Triplets is empty: give at least one (anchor, near, far)")
        _require_distinct(self.indices, "triplets")

    def comparisons(self) -> tuple[Ints, Floats]:
        """Each triplet as the (a, b, c, d) of `Quadruplets`, and its weight."""
        return self.indices[:, [0, 1, 0, 2]], np.ones(len(self.indices))


@storable("rgml.Quadruplets")
@dataclass(frozen=True, eq=False, init=False)
class Quadruplets(Tuples):
    """Comparisons of the form "these two rows are more alike than those two": d(a, b) < d(c, d).

    Parameters
    ----------
    indices
        An (m, 4) array of the positions in X of (a, b, c, d).
    weights
        How much each comparison counts, or None if they all count alike.

    Examples
    --------
    >>> comparisons = rg.Quadruplets([(i, i + 1, i + 60, i + 120) for i in range(58)])
    >>> rg.fit(rg.LSML(), X, comparisons).components.shape
    (13, 13)
    """

    indices: Ints
    weights: Floats | None

    def __init__(self, indices: ArrayLike, weights: ArrayLike | None = None) -> None:
        object.__setattr__(self, "indices", _as_positions(indices, 4, "quadruplets"))
        if len(self.indices) == 0:
            raise ValueError("Quadruplets is empty: give at least one (a, b, c, d)")
        _require_distinct(self.indices[:, 2:], "quadruplets")
        checked = None if weights is None else freeze(as_weights(weights, len(self.indices), "weights").copy())
        object.__setattr__(self, "weights", checked)

    def comparisons(self) -> tuple[Ints, Floats]:
        """Each (a, b, c, d), and its weight as a share of the largest."""
        weights = np.ones(len(self.indices)) if self.weights is None else self.weights
        return self.indices, weights / weights.max()


@storable("rgml.PartlyLabelled")
@dataclass(frozen=True, init=False)
class PartlyLabelled(Supervision):
    """Labels for only some of the rows.

    Parameters
    ----------
    y
        A label for each row. In the field, the rows that have none hold None.
    unlabelled
        The label that marks a row as having none. None, NaN and NA always do.

    Examples
    --------
    >>> every_other = rg.PartlyLabelled(np.where(np.arange(178) % 2, y, -1))
    >>> rg.fit(rg.RGML(), X, every_other).classes
    (0, 1, 2)
    """

    y: tuple[Any, ...]
    unlabelled: Hashable

    def __init__(self, y: Labels, unlabelled: Hashable = -1) -> None:
        keep_index(self, y := in_memory(y, "y"))
        labels = as_labels(y, len(y) if isinstance(y, Sized) else 0)
        labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
        if not isinstance(unlabelled, Hashable):
            raise ValueError(f"unlabelled must be the one label that marks such rows, not {unlabelled!r}")
        try:
            distinct = set(labels)
        except TypeError:
            raise ValueError("y must be 1-dimensional and its labels hashable") from None
        marker = None if is_missing(unlabelled) else unlabelled
        unknown = {label for label in distinct if label is None or is_missing(label) or label == marker}
        if unknown == distinct:
            raise ValueError("y has no labelled row")
        known = tuple([None if label in unknown else label for label in labels])
        object.__setattr__(self, "y", known)
        object.__setattr__(self, "unlabelled", marker)

    def require_within(self, n_rows: int) -> None:
        as_labels(self.y, n_rows)

    def labelled(self, n_rows: int) -> tuple[Ints, list[Any]]:
        """The positions of the labelled rows of a table of `n_rows`, and their labels."""
        rows = [row for row, label in enumerate(as_labels(self.y, n_rows)) if label is not None]
        return np.array(rows, dtype=np.int64), [self.y[row] for row in rows]

    def of_rows(self, rows: Ints, n_rows: int) -> Self:
        return type(self)([self.y[row] for row in rows.tolist()], self.unlabelled)

    def class_codes(self, n_rows: int) -> tuple[Ints, tuple[Any, ...]]:
        (rows, labels), codes = self.labelled(n_rows), np.full(n_rows, UNLABELLED)
        codes[rows], classes = encode_labels(labels, len(rows))
        return codes, classes

    def groups(self, n_rows: int) -> Ints:
        return self.class_codes(n_rows)[0]


def _as_positions(values: ArrayLike, width: int, name: str) -> Ints:
    array = as_numbers(values, name)
    if array.shape in ((0,), (0, width)):
        return freeze(np.empty((0, width), dtype=np.int64))
    if array.ndim != 2 or array.shape[1] != width:
        raise ValueError(f"{name} must be row positions of shape (m, {width}), but has shape {array.shape}")
    if array.dtype.kind == "b":
        raise ValueError(f"{name} must be row positions, not booleans")
    valid = (array >= 0) & (array.astype(np.float64) < 2.0**53) & (array == np.round(array))
    if not valid.all():
        index = tuple(np.argwhere(~valid)[0])
        raise ValueError(
            f"{name} holds {array[index]} at {place(index)}: row positions are non-negative integers"
        )
    return freeze(np.array(array, dtype=np.int64, order="C"))


def _require_distinct(positions: Ints, name: str) -> None:
    """The last column is the row to be kept away from the others, so it cannot be one of them."""
    clashes = np.flatnonzero((positions[:, :-1] == positions[:, -1:]).any(axis=1))
    if len(clashes):
        raise ValueError(f"{name}[{clashes[0]}] sets row {positions[clashes[0], -1]} apart from itself")
