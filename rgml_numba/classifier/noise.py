"""The model of wrong labels.

A row of any other class gets label j with probability `strays[j]`, and otherwise keeps its own. With uniform
noise of rate ε, every entry is ε/(K − 1).
"""

from typing import NamedTuple

import numpy as np

from rgml_numba.core.values import Floats, Ints

FIRST_NOISE = 0.2
"""Where every search for ε starts."""

_LEAST_NOISE = 1e-4


class Verdict(NamedTuple):
    """P(class | row, label) (n, K), its entry for the label itself, and P(label | row)."""

    posterior: Floats
    trust: Floats
    likelihoods: Floats


def given_label(probabilities: Floats, codes: Ints, strays: Floats) -> Verdict:
    """Bayes' rule: what the labels add to P(class | row)."""
    labelled = np.arange(len(codes)), codes
    right, stray = probabilities[labelled], strays[codes]
    kept = _stays(strays)[codes] * right
    likelihoods = kept + stray * (1 - right)
    posterior = probabilities * (stray / likelihoods)[:, None]
    posterior[labelled] = trust = kept / likelihoods
    return Verdict(posterior, trust, likelihoods)


def stray_slope(trust: Floats, codes: Ints, strays: Floats) -> float:
    """The slope of Σ log P(label | row) in the log of a factor on all `strays`."""
    return float(len(codes) - np.sum(trust / _stays(strays)[codes]))


def uniform_strays(noise: float, class_count: int) -> Floats:
    """`strays` for a rate ε, which is first brought within `noise_bounds`."""
    return np.full(class_count, np.clip(noise, *noise_bounds(class_count)) / (class_count - 1))


def noise_bounds(class_count: int) -> tuple[float, float]:
    """The range of ε in which a label can be wrong, and still says something about the class."""
    return _LEAST_NOISE, 0.9 * (1 - 1 / class_count)


def class_shares(posterior: Floats) -> Floats:
    """The share of the rows in each class, never zero."""
    counts: Floats = posterior.sum(axis=0) + 1
    return counts / float(counts.sum())


def softmax(scores: Floats) -> Floats:
    """Probabilities from each row of log odds."""
    odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _stays(strays: Floats) -> Floats:
    return 1 - float(strays.sum()) + strays
