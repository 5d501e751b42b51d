"""Targets: values that `fit` takes as `y` when each row has something richer than one label."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_floats, as_numbers, in_memory, place
from rgml_numba.core.values import ArrayValue, Floats, Ints, assemble, freeze
from rgml_numba.data.supervision.labels import encode_labels, is_missing, label_array
from rgml_numba.data.supervision.weak import Supervision, keep_index

_BINS, _MOST_COORDINATES = 8, 128


class Targets(ArrayValue, Supervision):
    """Supervision whose one field is an array with an entry for each row. `targets[rows]` takes a subset."""

    has_classes: ClassVar[bool] = False
    """Whether the `groups` are classes, and not just rows that are alike."""

    @property
    def _array(self) -> NDArray[Any]:
        return next(iter(vars(self).values()))  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, rows: slice | ArrayLike) -> Self:
        positions = np.arange(len(self))[rows]  # type: ignore[index]
        if positions.ndim != 1:
            raise TypeError(f"{type(self).__name__} is indexed by a slice, a mask or an array of positions")
        return assemble(type(self), **{next(iter(vars(self))): freeze(self._array[positions])})

    def require_within(self, n_rows: int) -> None:
        if len(self) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows but {type(self).__name__} has {len(self)}: their lengths must match"
            )

    def of_rows(self, rows: Ints, n_rows: int) -> Self:
        return self[rows]

    def points(self, rng: "np.random.Generator") -> Floats:
        """Points whose distance says how unlike two targets are, with mean 0 and mean squared length 1."""
        points = self._coordinates(rng)
        if not np.ptp(points, axis=0).any():
            raise ValueError(f"every row has the same {type(self).__name__} target: nothing can be learned")
        points = points - points.mean(axis=0)
        return np.asarray(points / np.sqrt(points.var(axis=0).sum()))

    def _coordinates(self, rng: "np.random.Generator") -> Floats:
        raise NotImplementedError


@storable("rgml.Continuous")
@dataclass(frozen=True, eq=False, init=False)
class Continuous(Targets):
    """A number for each row, or several, as in regression. Rows with near values belong together.

    Parameters
    ----------
    values
        Finite numbers of shape (n,), or (n, m) for several targets. RGML uses only their order in each column,
        so neither their units nor a few outlying values matter to it.

    Examples
    --------
    >>> alcohol = rg.Continuous(X[:, 0])
    >>> len(alcohol), alcohol[:2].values.tolist()
    (178, [14.23, 13.2])
    """

    values: Floats

    def __init__(self, values: ArrayLike) -> None:
        array = as_floats(values, "Continuous")
        if array.ndim not in (1, 2) or not array.size:
            raise ValueError(f"Continuous takes values of shape (n,) or (n, m), not {array.shape}")
        object.__setattr__(self, "values", freeze(array.copy()))
        keep_index(self, values)

    def groups(self, n_rows: int) -> Ints:
        values = self.values.reshape(n_rows, -1)[:, 0]
        return np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)

    def _coordinates(self, rng: "np.random.Generator") -> Floats:
        """The ranks, in which equal values share their mean."""
        columns = self.values.reshape(len(self), -1).T
        pairs = zip(np.sort(columns), columns, strict=True)
        return np.column_stack([(s.searchsorted(v, "left") + s.searchsorted(v, "right")) / 2 for s, v in pairs])


@storable("rgml.MultiLabel")
@dataclass(frozen=True, eq=False, init=False)
class MultiLabel(Targets):
    """Any number of labels for each row. Rows belong together to the extent that their sets of labels overlap.

    Parameters
    ----------
    indicator
        An (n, labels) table of 0 and 1, or of booleans, which may be sparse. A row may have no label.

    Examples
    --------
    >>> rg.MultiLabel([[1, 0, 1], [0, 0, 1]]).indicator.sum(axis=1).tolist()
    [2, 1]
    """

    indicator: NDArray[np.bool_]

    def __init__(self, indicator: Any) -> None:
        array = as_numbers(indicator.toarray() if hasattr(indicator, "toarray") else indicator, "MultiLabel")
        if array.ndim != 2 or not array.size:
            raise ValueError(f"MultiLabel takes an indicator of shape (n, labels), not {array.shape}")
        if (other := (array != 0) & (array != 1)).any():
            index = tuple(np.argwhere(other)[0])
            raise ValueError(f"MultiLabel holds {array[index]} at {place(index)}: an indicator is 0 or 1")
        object.__setattr__(self, "indicator", freeze(np.array(array, dtype=np.bool_, order="C")))
        keep_index(self, indicator)

    def groups(self, n_rows: int) -> Ints:
        return np.unique(self.indicator, axis=0, return_inverse=True)[1].ravel()

    def _coordinates(self, rng: "np.random.Generator") -> Floats:
        return self.indicator @ _directions(self.indicator.shape[1], rng)


@storable("rgml.Hierarchy")
@dataclass(frozen=True, eq=False, init=False)
class Hierarchy(Targets):
    """Each row's path in a tree of classes. Rows belong together to the extent that their paths start alike.

    Parameters
    ----------
    paths
        An (n, depth) table of labels, coarsest first. A node is named by its whole path, so two branches may
        reuse a label. A path may stop early, by being shorter or by ending in None, NaN, NA or a mask.

    Examples
    --------
    >>> tree = rg.Hierarchy([("animal", "cat"), ("animal", "dog"), ("plant",)])
    >>> tree.paths[2].tolist(), tree.nodes().tolist()
    (['plant', None], [[0, 0], [0, 1], [1, 2]])
    """

    paths: NDArray[Any]
    has_classes: ClassVar[bool] = True

    def __init__(self, paths: Any) -> None:
        # Here a masked label is allowed, as a missing one.
        rows = paths if isinstance(paths, np.ndarray | list | tuple) else in_memory(paths, "Hierarchy")
        rows = np.asanyarray(rows).tolist() if hasattr(rows, "__array__") else rows
        rows = list(rows) if isinstance(rows, Iterable) else []
        if not rows or not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
            raise ValueError("Hierarchy takes paths of shape (n, depth): a list of labels for each row")
        depth = max(1, *map(len, rows))
        padded = ([*row, *[None] * (depth - len(row))] for row in rows)
        cells = [
            None if label is np.ma.masked or is_missing(label) else label for row in padded for label in row
        ]
        known = np.array([label is not None for label in cells]).reshape(-1, depth)
        if (broken := ~known[:, 0] | (known[:, 1:] & ~known[:, :-1]).any(axis=1)).any():
            raise ValueError(
                f"Hierarchy has a missing label at row {np.argmax(broken)}: only a path's end may be missing"
            )
        object.__setattr__(self, "paths", freeze(label_array(cells).reshape(-1, depth)))
        self.nodes()  # refuses labels that are not hashable
        keep_index(self, paths)

    def nodes(self) -> Ints:
        """(n, depth) numbers for the nodes on each path, counted from 0 within each level."""
        nodes = np.zeros((len(self), self.paths.shape[1] + 1), np.int64)
        for level, labels in enumerate(self.paths.T):
            codes = encode_labels(labels, len(self))[0]
            nodes[:, level + 1] = np.unique(nodes[:, level] * len(self) + codes, return_inverse=True)[1]
        return nodes[:, 1:]

    def groups(self, n_rows: int) -> Ints:
        return self.nodes()[:, -1]

    def _coordinates(self, rng: "np.random.Generator") -> Floats:
        """The indicators of a path's nodes, each times its height in the tree."""
        levels = self.nodes().T
        return np.hstack([(len(levels) - k) * class_points(nodes, rng) for k, nodes in enumerate(levels)])


def class_points(codes: Ints, rng: "np.random.Generator") -> Floats:
    """A direction for each class, by row."""
    return _directions(int(codes.max()) + 1, rng)[codes]


def _directions(count: int, rng: "np.random.Generator") -> Floats:
    """Orthonormal rows or, if there are many, random ones, which are nearly so."""
    if count <= _MOST_COORDINATES:
        return np.eye(count)
    return rng.normal(0, _MOST_COORDINATES**-0.5, (count, _MOST_COORDINATES))
