"""Whether windows were passed with their times and channels swapped.

Smoothness cannot tell, as neighbouring channels are correlated too. But a step from one time to the next is
about as large as the step before, while channels have gains, offsets and neighbours of their own.
"""

import numpy as np
from scipy.special import fdtrc

from rgml_numba.core.values import Floats

_GROUPS, _CHANCE = 8, 1e-5
_CHANNELS_PER_ROW = 5
"""From here on, windows are in doubt if their values show nothing either way."""


@np.errstate(all="ignore")
def _unevenness(windows: Floats) -> float:
    """The mean square log ratio of successive steps along the last axis, if it is the same in all windows."""
    groups, count = min(len(windows), _GROUPS), windows.shape[2] - 2
    if groups < 2 or count < 1:
        return 0.0
    ratios = np.diff(np.log(np.abs(np.diff(windows[len(windows) % groups :]))))
    means = np.where(np.isfinite(ratios), ratios, 0.0).reshape(groups, -1, count).mean(axis=1)
    shared, noise = np.square(means.mean(axis=0)).mean(), means.var(axis=0, ddof=1).mean() / groups
    # An analysis of variance. Successive ratios have a step in common, so only half of them count.
    is_clear = fdtrc(count / 2, (groups - 1) * count / 2, shared / noise) < _CHANCE
    return float(shared - noise) if is_clear else 0.0


def seem_swapped(sample: Floats) -> bool:
    """For some windows (count, n, p) that have more channels than rows."""
    channels, times = _unevenness(sample), _unevenness(sample.mT)
    return times > channels if times or channels else sample.shape[2] >= _CHANNELS_PER_ROW * sample.shape[1]
