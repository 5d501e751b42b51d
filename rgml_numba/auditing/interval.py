"""The share of wrong labels, once some rows are checked.

People check the doubtful rows first, so the share that is wrong among checked rows says little about the rest.
But they choose by the doubt, which we have: a checked row speaks for the rows that are about as doubtful.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, expit, logit, softmax

from rgml_numba.core.values import Floats, Ints

_BAND_WIDTH, _MOST_LOG_ODDS = 0.5, 20.0
_SLOPES = (0.35, 0.6, 1.0, 1.7, 3.0, 6.0)
_HIDDEN = (0.002, 0.01, 0.04, 0.12, 0.3)
"""Parts of the wrong labels that the doubt may miss altogether."""
_LIKENESS = 10.0
"""A curve says as much about a band as this many checks in it would."""
_TAIL = 0.03
_DRAWS = 4000


class Share(NamedTuple):
    """An estimate of the share of wrong labels, inside its 95% interval."""

    low: float
    estimate: float
    high: float


def after_checks(before: Share, doubt: Floats, checked: NDArray[np.bool_], wrong: NDArray[np.bool_]) -> Share:
    """The model's own share, narrowed or overruled by the `checked` rows, of which some were `wrong`.

    `doubt` is each label's chance of being wrong if its own check is left out.
    """
    shares = _draw_shares(before, doubt, checked, wrong)
    low, lower, upper, high = np.quantile(shares, [0.02, 0.25, 0.75, 0.98], method="nearest").tolist()
    # An end of the model's interval stands until the checks put a quarter of the chances past it.
    low = max(low, before.low) if before.low <= lower else low
    high = min(high, before.high) if upper <= before.high else high
    return Share(low, min(max(before.estimate, lower), upper), high)


def _draw_shares(before: Share, doubt: Floats, checked: NDArray[np.bool_], wrong: NDArray[np.bool_]) -> Floats:
    """Draws from the posterior of the share.

    Rows fall into bands by their doubt. Each band's rate of wrong labels is a beta variable about an unknown
    curve, which is one of a grid.
    """
    n, scores = len(doubt), logit(doubt).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    levels, bands = np.unique(np.round(scores / _BAND_WIDTH), return_inverse=True)
    sizes, checks, found = (np.bincount(bands[rows], minlength=len(levels)) for rows in (..., checked, wrong))
    curves = _curves(levels * _BAND_WIDTH, sizes / n)
    unchecked = _LIKENESS * curves, _LIKENESS * (1 - curves)
    after = unchecked[0] + found, unchecked[1] + checks - found
    evidence = (betaln(*after) - betaln(*unchecked)).sum(axis=1)
    generator, totals = np.random.default_rng(0), curves @ sizes / n
    prior = _plausibility(totals, before, n) / _crowding(totals)
    drawn = generator.choice(len(curves), _DRAWS, p=softmax(evidence + np.log(prior)))
    unseen = generator.binomial(sizes - checks, generator.beta(after[0][drawn], after[1][drawn]))
    return np.asarray((found.sum() + unseen.sum(axis=1)) / n)


def _curves(scores: Floats, shares: Floats) -> Floats:
    """Rates for the bands: logistic in the doubt's log odds, over a floor of wrong labels that it misses."""
    middles = np.arange(scores[0], scores[-1] + 8, _BAND_WIDTH)
    middle, slope, hidden = (grid.reshape(-1, 1) for grid in np.meshgrid(middles, _SLOPES, _HIDDEN))
    seen = expit(slope * (scores - middle))
    return np.asarray(seen + (1 - seen) * hidden * (seen @ shares)[:, None]).clip(1e-9, 1 - 1e-4)


def _crowding(totals: Floats) -> Floats:
    """How thickly the grid lies about each total. Dividing by it gives a prior near Jeffreys's."""
    cells: Ints = (np.sqrt(totals) * 40).astype(np.int64)
    return np.bincount(cells)[cells].astype(np.float64)


def _plausibility(shares: Floats, before: Share, n: int) -> Floats:
    """Even within the model's interval. Past them it falls, but slowly enough for the checks to overrule it."""
    low, _, high = before
    beyond = np.maximum(low - shares, shares - high).clip(0) / max(high - low, 2 / n)
    return np.asarray(1 / (1 + (beyond / _TAIL) ** 2))
