"""Finding wild rows, such as those filled with a sentinel like 999999."""

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.rounding import rounding_errors

WILD = 100.0
"""A value is wild when it lies this many robust spreads from the rest of its column."""

_FEW_ROWS, _SMALL_SHARE = 10, 0.1
_MOST_WILD = 0.25
_CELLS_AT_ONCE = 1 << 15


class Screen:
    """What is usual in some rows, by which they and any others of their table are judged.

    A row is wild if it has a value far from the rest of its column, and far from the rest of its class too. A
    column's spread is the upper quartile of its deviations from the median, less those that rounding explains.
    A rare 0/1 column thus has spread 1, and is not wild.
    """

    def __init__(self, X: Floats, codes: Ints) -> None:
        self._X, self._codes = X, codes
        self._classes: dict[int, tuple[Floats, Floats] | None] = {}
        errors, width = rounding_errors(X), max(1, _CELLS_AT_ONCE // len(X))
        parts = [slice(first, first + width) for first in range(0, X.shape[1], width)]
        self.median, self.spread, largest = np.hstack(
            map_in_threads(lambda j: _usual(X[:, j], errors[j]), parts)
        )
        self.limit, self.wild = WILD, np.zeros(len(X), bool)
        if (largest > WILD).any():
            excess = self.excess(X, codes)
            # With many heavy-tailed columns, being far out in one of them is ordinary.
            self.limit = max(WILD, float(np.quantile(excess, 1 - _MOST_WILD)))
            self.wild = excess > self.limit

    def excess(self, X: Floats, codes: Ints) -> Floats:
        """How many spreads each row lies out. It is wild past `limit`."""
        excess: Floats = (np.abs(X - self.median) / self.spread).max(axis=1)
        # A whole class may lie far out, or be far wider than the others. A few rows cannot vouch for it.
        for code in np.unique(codes[excess > WILD]).tolist():
            if code not in self._classes:
                self._classes[code] = self._median_and_spread(self._X[self._codes == code])
            if usual := self._classes[code]:
                members = np.flatnonzero((codes == code) & (excess > WILD))
                excess[members] = np.minimum(
                    excess[members], (np.abs(X[members] - usual[0]) / usual[1]).max(axis=1)
                )
        return excess

    def _median_and_spread(self, rows: Floats) -> tuple[Floats, Floats] | None:
        if len(rows) < max(3, min(_FEW_ROWS, _SMALL_SHARE * len(self._X))):
            return None
        median = np.median(rows, axis=0)
        return median, np.maximum(np.median(np.abs(rows - median), axis=0), self.spread)


@np.errstate(all="ignore")
def _usual(X: Floats, errors: Floats) -> Floats:
    """Each column's median, its spread, and its largest deviation in spreads."""
    columns = np.array(X.T, order="C")
    columns.sort()
    median = columns[:, (len(X) - 1) // 2 : len(X) // 2 + 1].mean(axis=1)
    columns -= median[:, None]
    np.abs(columns, out=columns).sort()
    nonzero = np.count_nonzero(columns > 2 * errors[:, None], axis=1)
    spread = np.where(nonzero, columns[np.arange(len(columns)), len(X) - 1 - nonzero // 4], np.inf)
    return np.array([median, spread, columns[:, -1] / spread])


def find_wild_rows(X: Floats, codes: Ints) -> NDArray[np.bool_]:
    """Which rows of a table are wild, by its own `Screen`."""
    return Screen(X, codes).wild
