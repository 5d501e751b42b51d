"""What the blend and the model of noise say about each label, and about the table as a whole."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.labels import UNCHECKED, Labelling
from rgml_numba.classifier.noise import class_shares, given_labels, row_sums, with_guesses
from rgml_numba.core.values import ArrayValue, Floats, Ints

DOUBTFUL = 0.5
"""At this trust or less, a label is likelier wrong than right."""

_LISTED_DISPUTES, _USUAL_DISPUTES = 0.9, 0.015
"""The list is this share of the disputes, less the share of rows that even a clean table has in dispute."""


@dataclass(frozen=True, eq=False)
class LabelQuality(ArrayValue):
    """How far a table's labels can be trusted."""

    probabilities: Floats
    """P(true class | row) (n, K), from experts that have not seen the row."""
    posterior: Floats
    """The same given the row's label, and certain for a verified row."""
    trust: Floats
    """The probability that each given label is right."""
    doubt: Floats
    """The probability that it is wrong, if its own check is left out."""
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


def judge(probabilities: Floats, labels: Labelling, confusion: Floats) -> LabelQuality:
    """From P(class | row), by experts that have not seen the rows, and the confusion that was fitted to it.

    People err on the hard rows, where a wrong label looks like overlap, so the fitted noise is near the least
    that the data allows. The list also covers the rows that the experts dispute, and the confusion is raised
    until half of so long a list is expected to be wrong.
    """
    (n, classes), unchecked = probabilities.shape, labels.verified == UNCHECKED
    shares = class_shares(labels, classes)
    least_doubts = chance_of_others(given_labels(probabilities, labels, confusion)[0], labels.given)
    disputes = np.count_nonzero(_disputed(probabilities, labels, shares) & unchecked)
    count = max(
        int(np.count_nonzero(unchecked & (least_doubts >= 1 - DOUBTFUL))),
        int(_LISTED_DISPUTES * disputes - _USUAL_DISPUTES * unchecked.sum()),
    )

    def shortfall(guessing: float) -> float:
        posterior = given_labels(probabilities, labels, with_guesses(confusion, shares, guessing))[0]
        return count / 2 - float(chance_of_others(posterior, labels.given)[unchecked].sum())

    confusion = with_guesses(confusion, shares, _least_root(shortfall))
    posterior = given_labels(probabilities, labels, confusion)[0]
    trust, doubts = posterior[np.arange(n), labels.given], chance_of_others(posterior, labels.given)
    order = np.lexsort((-doubts, trust))
    doubtful = order[unchecked[order]][: max(count, np.count_nonzero(unchecked & (trust <= DOUBTFUL)))]
    suggested = labels.best
    suggested[doubtful] = likeliest_other(posterior[doubtful], labels.given[doubtful])
    rate = 1 - float(trust.mean())
    low, high = _least_noise(probabilities, labels, least_doubts.mean()), _most_noise(probabilities, labels)
    bounds = min(low, rate), max(high, rate)
    doubt = chance_of_others(probabilities * confusion.T[labels.given], labels.given)
    return LabelQuality(
        probabilities, posterior, trust, doubt, suggested, confusion, order, doubtful, rate, bounds
    )


def likeliest_other(chances: Floats, codes: Ints) -> Ints:
    """Each row's likeliest class apart from its label."""
    others: Ints = np.where(codes[:, None] == np.arange(chances.shape[1]), -1, chances).argmax(axis=1)
    return others


def chance_of_others(odds: Floats, codes: Ints) -> Floats:
    """Summed over the other classes, because a label's chance rounds to 1 long before theirs round to 0."""
    return np.asarray(odds.sum(axis=1, where=codes[:, None] != np.arange(odds.shape[1])) / row_sums(odds))


def _disputed(probabilities: Floats, labels: Labelling, shares: Floats) -> NDArray[np.bool_]:
    """Whether another class is likelier than the label, and not merely by being commoner."""
    own = probabilities[np.arange(len(probabilities)), labels.given]
    rivals = probabilities * np.minimum(shares[labels.given, None] / shares, 1)
    disputed: NDArray[np.bool_] = rivals.max(axis=1) > own
    return disputed


def _least_root(falling: Callable[[float], float]) -> float:
    """The first point from 0 to ½ at which a function is not positive, or ½."""
    from scipy.optimize import brentq

    return 0.0 if falling(0) <= 0 else 0.5 if falling(0.5) >= 0 else float(brentq(falling, 0, 0.5, rtol=1e-3))


def _least_noise(probabilities: Floats, labels: Labelling, fitted: float) -> float:
    """Below both the fitted rate and the disagreement on the clearer half, by more where classes overlap."""
    from scipy.special import betaincinv

    n, certainty = len(probabilities), probabilities.max(axis=1)
    clear = np.argsort(-certainty, kind="stable")[: (n + 1) // 2]
    wrong = np.count_nonzero(probabilities[clear].argmax(axis=1) != labels.given[clear])
    seen = betaincinv(wrong, len(clear) - wrong + 1, 0.025) if wrong else 0.0
    return float(max(min(seen, fitted - 2 * np.sqrt(fitted / n)) - (1 - certainty.mean()) / 4, 0))


def _most_noise(probabilities: Floats, labels: Labelling) -> float:
    """The upper 95% limit of the chance that a class drawn from the experts is not the row's label."""
    from scipy.special import betaincinv

    n = len(probabilities)
    agreeing = probabilities[np.arange(n), labels.given].sum()
    return float(betaincinv(n - agreeing + 1, max(agreeing, 1e-9), 0.975))
