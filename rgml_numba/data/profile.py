"""What was usual in a training table: the statistics that fill gaps, reveal drift and rank the columns."""

from contextlib import suppress
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_frozen
from rgml_numba.core.values import ArrayValue, Floats, Ints, Rows, assemble, freeze, freeze_fields
from rgml_numba.data.rows import first_copies
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.data.shares import FEWEST_ROWS, MOST_SHARE, capped
from rgml_numba.data.supervision.subsets import groups_of, of_rows
from rgml_numba.data.supervision.weak import Tuples

FEW_ROWS, MANY_ROWS = 1 << 10, 1 << 14
"""The rows that are looked at: in a plain table, whose fit may be very quick, and in one that is encoded."""

_RANGE_BITS = 2
_GOLDEN = (5**0.5 - 1) / 2


@storable("rgml.Profile")
@dataclass(frozen=True, eq=False)
class Profile(ArrayValue):
    """Statistics of a bounded sample of the training rows.

    The rows of `landmarks` hold, for each of a frame's numeric columns `names`, a rough lower bound, the
    median, a rough upper bound, and the rough size of its other values. The rest are of the matrix that the
    method saw: its mean, its standard deviations and, in those units, a factor C of the scatter CᵀC of its
    class means. Models are shared, so none of these may give a row away.

    They take longer than a small fit, so `profile_of` keeps a copy of the sample until one is first needed.
    """

    names: tuple[str, ...]
    landmarks: Floats
    center: Floats
    spreads: Floats
    contrasts: Floats

    def __post_init__(self) -> None:
        width = len(center := as_frozen(self.center, "center", None))
        vars(self).update(
            landmarks=as_frozen(self.landmarks, "landmarks", 4, len(self.names)),
            center=center,
            spreads=as_frozen(self.spreads, "spreads", width),
            contrasts=as_frozen(self.contrasts, "contrasts", None, width),
        )

    @property
    def medians(self) -> Floats:
        return np.asarray(self.landmarks[1])

    def settled(self) -> Self:
        """The profile, with its statistics worked out and its sample let go."""
        if (sample := vars(self).get("_sample")) is not None:
            vars(self).update(freeze_fields(_statistics(sample)), _sample=None)
        return self

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self.settled() if name in self.__dataclass_fields__ else self, name)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class _Sample(NamedTuple):
    X: Rows
    y: Any
    weights: Floats | None
    named: Any
    """The columns of X that `Profile.names` stands for."""


def profile_of(
    X: Rows, y: Any, weights: Floats | None, names: tuple[str, ...] = (), named: Any = (), most: int = FEW_ROWS
) -> Profile:
    """The profile of a checked matrix, of which the columns at `named` are a frame's `names`."""
    if len(X) < most + FEWEST_ROWS:  # the mean of all rows, less the sample's, would give the others
        most = len(X)
    if len(X) <= most and type(y) is np.ndarray and weights is None:
        sample = _Sample(X.copy(), y.copy(), None, named)
    else:
        rows = some_rows(len(X), most)
        sample = _Sample(
            X[rows], _of_sample(y, rows, len(X)), None if weights is None else weights[rows], named
        )
    return assemble(Profile, names=names, _sample=sample)


def groups_among(y: Any, rows: Ints, n_rows: int) -> Ints:
    """`groups_of` for some of the rows."""
    return groups_of(_of_sample(y, rows, n_rows), len(rows))


def _of_sample(y: Any, rows: Ints, n_rows: int) -> Any:
    with suppress(ValueError):  # the sample may hold no labelled row
        return None if isinstance(y, Tuples) else of_rows(y, rows, n_rows)
    return None


@lru_cache(maxsize=8)
def some_rows(n_rows: int, most: int = FEW_ROWS) -> Ints:
    """A row of each of `most` equal runs. Its place varies, or labels that take turns could hide a class."""
    count = min(n_rows, most)
    edges: Ints = np.arange(count + 1) * n_rows // count
    places: Ints = (np.arange(count) ** 2 * _GOLDEN % 1 * np.diff(edges)).astype(np.int64)
    return freeze(edges[:-1] + places)


@np.errstate(over="ignore", invalid="ignore")
def _statistics(sample: _Sample) -> dict[str, Any]:
    X = np.ascontiguousarray(sample.X, np.float64)
    landmarks = _landmarks(X[:, list(sample.named)])
    scale = np.maximum(np.abs(X).max(axis=0), np.finfo(float).tiny)  # so that no square overflows
    X, groups = X / scale, groups_of(sample.y, len(X))
    weights = (
        ~find_wild_rows(X, groups + 1) * (groups >= 0) * (1.0 if sample.weights is None else sample.weights)
    )
    weights = capped(X, weights / weights.sum()) if weights.any() else np.full(len(X), 1 / len(X))
    center = (weights[:, None] * X).sum(axis=0)
    spreads = np.sqrt((weights[:, None] * (X - center) ** 2).sum(axis=0)) * (np.ptp(X[weights > 0], axis=0) > 0)
    shares = np.bincount(groups := _pooled(X, groups.clip(0), weights), weights)
    sums = np.zeros((len(shares), X.shape[1]))
    np.add.at(sums, groups, weights[:, None] * (X - center) / np.where(spreads > 0, spreads, np.inf))
    contrasts = sums[shares > 0] / np.sqrt(shares[shares > 0, None])
    if len(contrasts) > X.shape[1] + 1:
        contrasts = np.asarray(np.linalg.qr(contrasts, "r"))
    return {
        "landmarks": landmarks,
        "center": center * scale,
        "spreads": spreads * scale,
        "contrasts": contrasts if np.count_nonzero(shares) > 1 else contrasts[:0],
    }


@np.errstate(all="ignore")
def _landmarks(values: Floats) -> Floats:
    """One row may be the least or the greatest in every column, so the bounds lie on a coarse grid."""
    low, medians, high = np.quantile(values / 2, (0, 0.5, 1), axis=0)
    step, medians = 2 ** np.floor(np.log2(high - low) - _RANGE_BITS), 2 * medians
    bounds = 2 * np.where(step > 0, [np.floor(low / step) * step, np.ceil(high / step) * step], [low, high])
    sizes = 2 ** (np.round(2 * np.log2(usual_sizes(values, medians)[0])) / 2)
    return np.asarray(np.nan_to_num([bounds[0], medians, bounds[1], sizes]))


def _pooled(X: Floats, groups: Ints, weights: NDArray[Any]) -> Ints:
    """The groups, with those of too few distinct rows, or with too heavy a row, joined to others.

    To drop or reweigh them would not do: the mean of all rows, less the other groups, would give them back.
    """
    masses = np.bincount(groups, weights)
    distinct = np.unique((groups * len(X) + first_copies(X))[weights > 0]) // len(X)
    sizes, heaviest = np.bincount(distinct, minlength=len(masses)), np.zeros(len(masses))
    np.maximum.at(heaviest, groups, weights)
    target = np.arange(len(masses))
    while np.count_nonzero(masses) > 1:
        exposed = np.flatnonzero((masses > 0) & ((sizes < FEWEST_ROWS) | (heaviest > MOST_SHARE * masses)))
        if not 0 < len(exposed) <= X.shape[1] + 1:  # of so many, only their scatter is kept
            break
        group = exposed[0]
        mass, masses[group] = masses[group], 0
        target[target == group] = other = exposed[1] if len(exposed) > 1 else masses.argmax()
        masses[other] += mass
        sizes[other] += sizes[group]
        heaviest[other] = heaviest[[group, other]].max()
    return target[groups]


def usual_sizes(values: NDArray[Any], medians: Floats) -> tuple[Floats, Ints]:
    """The median size of each column's values, and their number, less those that are 0 or its training median.

    Those would say nothing of the unit, and are most of the values in some columns.
    """
    telling = (values != medians) & (values != 0)
    counts, sizes = telling.sum(axis=0), np.sort(np.where(telling, np.abs(values), 0.0), axis=0)
    return sizes[len(values) - 1 - counts // 2, np.arange(len(counts))], counts
