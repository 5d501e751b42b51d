"""Notices that a later table is unlike the training table."""

from typing import Any

import numpy as np

from rgml_numba.core.values import Rows
from rgml_numba.data.columns.gap_marks import gap_marks
from rgml_numba.data.notices import notify
from rgml_numba.data.profile import Profile, some_rows, usual_sizes

_LONE_ROW_MARGIN = 5.0
_OTHER_UNIT, _CHANCE = 5.0, 8.0
"""Sizes that differ by this factor, and by exp(_CHANCE/√rows) more, suggest another unit."""
_DRIFT_ROWS, _FEWEST_SIZES = 256, 5


@np.errstate(all="ignore")
def notify_of_drift(profile: Profile, X: Rows, named: Any = slice(None)) -> None:
    """Name each column that lies mostly outside the training range, has another size, or has a new gap mark."""
    landmarks, values = profile.landmarks, (X if len(X) == 1 else X[some_rows(len(X), _DRIFT_ROWS)])[:, named]
    if len(X) == 1 and all(map(_is_near, values[0].tolist(), *landmarks[::2].tolist())):
        return
    low, medians, high, usual = landmarks
    sizes, counts = usual_sizes(values, medians)
    margin = (high - low) * (_LONE_ROW_MARGIN / counts.clip(1) ** 1.5)
    outside = ((values < low - margin) | (values > high + margin)).sum(axis=0)
    resized = (counts >= _FEWEST_SIZES) & (
        np.abs(np.log(sizes / usual)) > np.log(_OTHER_UNIT) + _CHANCE / np.sqrt(counts)
    )
    moved = ((2 * outside > counts) | resized) & (low < high)
    for j in np.flatnonzero(moved | (outside > 1)).tolist():
        name, column = profile.names[j], values[:, j]
        if new := [mark for mark in gap_marks(column) if not low[j] <= mark <= high[j]]:
            notify(
                f"column {name!r} repeats {new[0]:g} far from all its other values. Training had no such "
                "value, so it is used as a number: if it stands for a gap, replace it with NaN",
                ("drift", name),
            )
        elif moved[j]:
            notify(
                f"column {name!r} lies far from the training data: it runs from {column.min():.4g} to "
                f"{column.max():.4g}, and lay between {low[j]:.4g} and {high[j]:.4g}. Has its unit changed?",
                ("drift", name),
            )


def _is_near(value: float, low: float, high: float) -> bool:
    return low == high or low - (margin := (high - low) * _LONE_ROW_MARGIN) <= value <= high + margin
