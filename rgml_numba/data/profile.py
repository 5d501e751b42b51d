"""What was usual in a training frame's numeric columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_frozen
from rgml_numba.core.values import ArrayValue, Floats, assemble, freeze
from rgml_numba.data.notices import notify

_MOST_ROWS = 2048
_LONE_ROW_MARGIN = 5.0


@storable("rgml.Profile")
@dataclass(frozen=True, eq=False)
class Profile(ArrayValue):
    """The least, median and greatest value, as the rows of `quantiles`, of each of the columns `names`."""

    names: tuple[str, ...]
    quantiles: Floats

    def __post_init__(self) -> None:
        vars(self)["quantiles"] = as_frozen(self.quantiles, "quantiles", 3, len(self.names))

    @property
    def medians(self) -> Floats:
        return np.asarray(self.quantiles[1])


def spaced_rows(n_rows: int) -> slice:
    """A bounded number of rows from all over a table."""
    return slice(None, None, 1 + (n_rows - 1) // _MOST_ROWS)


def profile_of(names: tuple[str, ...], ordered: NDArray[Any]) -> Profile:
    """From finite values, each column sorted."""
    n = len(ordered)
    quantiles = np.empty((3, len(names)))
    quantiles[0], quantiles[2] = ordered[0], ordered[-1]
    quantiles[1] = ordered[(n - 1) // 2] / 2 + ordered[n // 2] / 2
    return assemble(Profile, names=names, quantiles=freeze(quantiles))


@np.errstate(over="ignore", invalid="ignore")
def notify_of_drift(profile: Profile, values: NDArray[Any]) -> None:
    """Name each column in which most rows lie outside the training range, widened if they are few."""
    low, _, high = profile.quantiles
    margin = (high - low) * (_LONE_ROW_MARGIN / len(values) ** 1.5)
    outside = ((values < low - margin) | (values > high + margin)).sum(axis=0)
    for j in np.flatnonzero((2 * outside > len(values)) & (low < high)).tolist():
        notify(
            f"column {profile.names[j]!r} lies far from the training data: its median is "
            f"{np.median(values[:, j]):.4g}, and training ran from {low[j]:.4g} to {high[j]:.4g}. "
            "Has its unit changed?",
            ("drift", profile.names[j]),
        )
