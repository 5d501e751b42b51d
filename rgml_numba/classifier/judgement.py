"""What the blend and the model of noise say about each label, and about the table as a whole."""

from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.cases import UNCHECKED, Labelling
from rgml_numba.classifier.noise import class_by_label, given_labels
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze

DOUBTFUL = 0.5
"""At this trust or less, a label is likelier wrong than right."""

_SURE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Judgement(ArrayValue):
    """The verdict on a table's labels."""

    probabilities: Floats
    """P(true class | row) (n, K), from experts that have not seen the row."""
    posterior: Floats
    """The same given the row's label, and certain for a verified row."""
    trust: Floats
    """The probability that each given label is right."""
    suggested_codes: Ints
    """The verified class, or the likeliest other class of a doubtful row, or the given label."""
    confusion: Floats
    """P(label j | true class i) (K, K)."""
    order: Ints
    """Every row, the least trusted first."""
    doubtful: Ints
    """The unverified rows that are worth checking: the first so many of them in `order`."""
    noise_rate: float
    """The expected share of wrong labels."""
    noise_bounds: tuple[float, float]
    """The least share of wrong labels that the data allows, and the most that overlap could hide."""


def judge(probabilities: Floats, labels: Labelling, confusion: Floats) -> Judgement:
    """From P(class | row), by experts that have not seen the rows."""
    rows, unchecked = np.arange(len(probabilities)), labels.verified == UNCHECKED
    posterior = given_labels(probabilities, labels, confusion)[0]
    trust = posterior[rows, labels.given]
    others = posterior.copy()
    others[rows, labels.given] = 0
    # Trust rounds to 1 long before the other classes' chances round to 0.
    order = np.lexsort((-others.sum(axis=1), trust))
    count = max(
        np.count_nonzero(unchecked & (trust <= DOUBTFUL)), _worth_checking(probabilities, labels, confusion)
    )
    doubtful = order[unchecked[order]][:count]
    suggested = labels.best
    suggested[doubtful] = others[doubtful].argmax(axis=1)
    rate = 1 - float(trust.mean())
    low, high = _noise_bounds(probabilities, labels)
    arrays = probabilities, posterior, trust, suggested, confusion, order, doubtful
    return Judgement(*map(freeze, arrays), rate, (min(low, rate), max(high, rate)))


def _worth_checking(probabilities: Floats, labels: Labelling, confusion: Floats) -> int:
    """How many labels would be likelier wrong than right, if half of the classes' overlap were noise."""
    counts = class_by_label(probabilities, labels) + confusion
    wary = (confusion + counts / counts.sum(axis=1, keepdims=True)) / 2
    trust = given_labels(probabilities, labels, wary)[0][np.arange(len(probabilities)), labels.given]
    return int(np.count_nonzero((trust <= DOUBTFUL) & (labels.verified == UNCHECKED)))


def _noise_bounds(probabilities: Floats, labels: Labelling) -> tuple[float, float]:
    """Limits on how often labels disagree with the experts: where those are surest, and on all rows."""
    from scipy.special import betaincinv

    n, agreement = len(probabilities), probabilities[np.arange(len(probabilities)), labels.given]
    sure = np.argsort(-probabilities.max(axis=1), kind="stable")[: int(np.ceil(_SURE_SHARE * n))]
    wrong = np.count_nonzero(probabilities[sure].argmax(axis=1) != labels.given[sure])
    low = betaincinv(wrong, len(sure) - wrong + 1, 0.025) if wrong else 0.0
    disagreeing = n - agreement.sum()
    return float(low), float(betaincinv(disagreeing + 1, max(n - disagreeing, 1e-9), 0.975))
