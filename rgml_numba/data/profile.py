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
from rgml_numba.data.notices import notify
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.data.subsets import groups_of, is_about_tuples, of_rows

FEW_ROWS, MANY_ROWS = 1 << 10, 1 << 14
"""The rows that are looked at: in a plain table, whose fit may be very quick, and in one that is encoded."""

_LONE_ROW_MARGIN = 5.0
_GOLDEN = (5**0.5 - 1) / 2


@storable("rgml.Profile")
@dataclass(frozen=True, eq=False)
class Profile(ArrayValue):
    """Statistics of a bounded sample of the training rows.

    The rows of `quantiles` are the least, median and greatest value of each of a frame's numeric columns,
    `names`. The rest are of the matrix that the method saw: its mean, its standard deviations and, in those
    units, a factor C of the scatter CᵀC of its class means.

    They take longer than a small fit, so `profile_of` keeps a copy of the sample until one is first needed.
    """

    names: tuple[str, ...]
    quantiles: Floats
    center: Floats
    spreads: Floats
    contrasts: Floats

    def __post_init__(self) -> None:
        width = len(center := as_frozen(self.center, "center", None))
        vars(self).update(
            quantiles=as_frozen(self.quantiles, "quantiles", 3, len(self.names)),
            center=center,
            spreads=as_frozen(self.spreads, "spreads", width),
            contrasts=as_frozen(self.contrasts, "contrasts", None, width),
        )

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
    if len(X) <= most and type(y) is np.ndarray and weights is None:
        sample = _Sample(X.copy(), y.copy(), None, named)
    else:
        rows = np.arange(len(X)) if len(X) <= most else _scattered(len(X), most)
        own = None
        with suppress(ValueError):  # the sample may hold no labelled row
            own = None if is_about_tuples(y) else of_rows(y, rows, len(X))
        sample = _Sample(X[rows], own, None if weights is None else weights[rows], named)
    return assemble(Profile, names=names, _sample=sample)


def some_rows(n_rows: int, most: int = FEW_ROWS) -> Any:
    """An index of a bounded number of rows from all over a table."""
    return slice(None) if n_rows <= most else _scattered(n_rows, most)


@lru_cache(maxsize=8)
def _scattered(n_rows: int, count: int) -> Ints:
    """One row of each of `count` equal runs. Its place varies, or labels that take turns could hide a class."""
    edges = np.arange(count + 1) * n_rows // count
    return freeze(edges[:-1] + (np.arange(count) ** 2 * _GOLDEN % 1 * np.diff(edges)).astype(np.int64))


@np.errstate(over="ignore", invalid="ignore")
def _statistics(sample: _Sample) -> dict[str, Any]:
    X = np.ascontiguousarray(sample.X, np.float64)
    quantiles = 2 * np.quantile(X[:, list(sample.named)] / 2, (0, 0.5, 1), axis=0)
    scale = np.maximum(np.abs(X).max(axis=0), np.finfo(float).tiny)  # so that no square overflows
    X, groups = X / scale, groups_of(sample.y, len(X))
    weights = (
        ~find_wild_rows(X, groups + 1) * (groups >= 0) * (1.0 if sample.weights is None else sample.weights)
    )
    weights = weights / weights.sum() if weights.any() else np.full(len(X), 1 / len(X))
    center = (weights[:, None] * X).sum(axis=0)
    spreads = np.sqrt((weights[:, None] * (X - center) ** 2).sum(axis=0)) * (np.ptp(X[weights > 0], axis=0) > 0)
    shares = np.bincount(groups := groups.clip(0), weights)
    sums = np.zeros((len(shares), X.shape[1]))
    np.add.at(sums, groups, weights[:, None] * (X - center) / np.where(spreads > 0, spreads, np.inf))
    contrasts = sums[shares > 0] / np.sqrt(shares[shares > 0, None])
    if len(contrasts) > X.shape[1] + 1:
        contrasts = np.linalg.qr(contrasts, "r")
    return {
        "quantiles": quantiles,
        "center": center * scale,
        "spreads": spreads * scale,
        "contrasts": contrasts if np.count_nonzero(shares) > 1 else contrasts[:0],
    }


@np.errstate(over="ignore", invalid="ignore")
def notify_of_drift(profile: Profile, values: NDArray[Any]) -> None:
    """Name each column in which most rows lie outside the training range, widened if they are few."""
    low, _, high = profile.quantiles
    margin = (high - low) * (_LONE_ROW_MARGIN / len(values) ** 1.5)
    outside = ((values < low - margin) | (values > high + margin)).sum(axis=0)
    for j in np.flatnonzero((2 * outside > len(values)) & (low < high)).tolist():
        notify(
            f"column {profile.names[j]!r} lies far from the training data: its median is "
            f"{np.nanmedian(values[:, j]):.4g}, and training ran from {low[j]:.4g} to {high[j]:.4g}. "
            "Has its unit changed?",
            ("drift", profile.names[j]),
        )
