"""What the blend and the model of noise say about each label, and about the table as a whole.

A list holds most of the disputed rows, or all that are likelier wrong than right if those are more. Random
guesses are mixed into the confusion matrix until half of the listed rows count as wrong. After checks, the list
holds the rows that are still as doubtful as its last row would have been.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.labels import UNCHECKED, Labelling
from rgml_numba.classifier.noise import FIRST_NOISE, class_by_label, class_shares, row_sums, with_guesses
from rgml_numba.core.values import ArrayValue, Floats, Ints

DOUBTFUL = 0.5
"""At this trust or less, a label is likelier wrong than right."""

TAIL = 0.025
"""The chance that is left beyond each end of an interval."""

_LISTED_DISPUTES, _USUAL_DISPUTES = 0.9, 0.015
"""The list is this share of the disputes, less the share of rows that even a clean table has in dispute."""


@dataclass(frozen=True, eq=False)
class LabelQuality(ArrayValue):
    """How far a table's labels can be trusted."""

    probabilities: Floats
    """P(true class | row) (n, K), from experts that have not seen the row."""
    posterior: Floats
    """The same given the row's label, and certain for a verified row."""
    doubt: Floats
    """The probability that each given label is wrong, if its own check is left out."""
    judged: NDArray[np.bool_]
    """The rows of which the experts can say anything. The labels of the others are believed."""
    listed: NDArray[np.bool_]
    """The unverified rows that are worth checking."""
    labels: Labelling
    noise_bounds: tuple[float, float]
    """The least share of wrong labels that the data allows, and the most that overlap could hide."""

    @property
    def trust(self) -> Floats:
        """The probability that each given label is right."""
        return self.posterior[np.arange(len(self.posterior)), self.labels.given]

    @property
    def suggested_codes(self) -> Ints:
        """The given label if it is likelier right than wrong, and otherwise the likeliest other class."""
        given = self.labels.given
        return np.where(self.trust > DOUBTFUL, given, likeliest_other(self.posterior, given))

    @property
    def confusion(self) -> Floats:
        """P(label j | true class i) (K, K). A class with no row keeps its label."""
        counts = class_by_label(self.posterior, self.labels)
        counts += np.diag(row_sums(counts) == 0)
        return counts / row_sums(counts)[:, None]

    @property
    def order(self) -> Ints:
        """Every row, the least trusted first."""
        own = self.probabilities[np.arange(len(self.doubt)), self.labels.given]  # weak evidence still ranks
        return np.lexsort((own, -self.doubt, self.trust))

    @property
    def doubtful(self) -> Ints:
        """The listed rows, in that order."""
        return (order := self.order)[self.listed[order]]

    @property
    def noise_rate(self) -> float:
        """The expected share of wrong labels, with the rows that are not judged taken to be like the others."""
        wrong, known = 1 - self.trust, self.judged | (self.labels.verified != UNCHECKED)
        usual = wrong[self.judged].mean() if self.judged.any() else FIRST_NOISE
        return float(np.where(known, wrong, usual).mean())


def judge(probabilities: Floats, labels: Labelling, confusion: Floats, is_new: bool = False) -> LabelQuality:
    """From P(class | row), by experts that have not seen the rows, and the confusion that was fitted to it.

    People err on the hard rows, where a wrong label looks like overlap, so the fitted noise is near the least
    that the data allows. The list also covers the rows that the experts dispute, and the confusion is raised
    until half of so long a list is expected to be wrong. The checks then correct that guess. Experts must show
    their skill on these rows, unless the rows are a batch that `is_new` to a fitted model.
    """
    classes, checked = probabilities.shape[1], labels.verified != UNCHECKED
    judged = probabilities.min(axis=1) > 0
    if not is_new:
        codes = labels.best[judged]
        judged &= len(np.unique(codes)) > 1 and _mean_limits(_skills(probabilities[judged], codes))[0] > 0
    posterior, doubt, listed = np.eye(classes)[labels.best], np.zeros(len(judged)), np.zeros(len(judged), bool)
    low = high = 0.0
    if judged.any():
        chances, some = probabilities[judged], labels.take(judged)
        joint, doubt[judged], count, least = _before_checks(chances, some, confusion)
        followed = _following_checks(doubt[judged], some, count)
        joint *= (followed / doubt[judged])[:, None]
        joint[np.arange(len(joint)), some.given] = 1 - followed
        posterior[judged & ~checked] = joint[~checked[judged]]
        listed[judged] = followed >= np.sort(doubt[judged])[len(joint) - count :].min(initial=DOUBTFUL)
        low, high = _least_noise(chances, some, least), _most_noise(chances, some)
    share = float(judged.mean())
    bounds = low * share, high * share + 1 - share
    return LabelQuality(probabilities, posterior, doubt, judged, listed & ~checked, labels, bounds)


def believing(probabilities: Floats, codes: Ints, strange: NDArray[np.bool_] | None) -> Floats:
    """With the `strange` rows believed, if the experts do plainly worse on them and no better than chance."""
    if strange is None or strange.all() or strange.sum() < 2:
        return probabilities
    skills = _skills(probabilities, codes)
    low, high = _mean_limits(skills[strange])
    believed = strange & (low <= 0) & (high < skills[~strange].mean())
    return np.where(believed[:, None], np.eye(probabilities.shape[1])[codes], probabilities)


def _skills(probabilities: Floats, codes: Ints) -> Floats:
    """How much more probability each label gets on its own row than on any row. By chance the mean is 0."""
    gaps = probabilities - probabilities[0]  # so that constant probabilities give 0, and not rounding
    return np.asarray(gaps[np.arange(len(codes)), codes] - gaps.mean(axis=0)[codes])


def _mean_limits(values: Floats) -> tuple[float, float]:
    """Student's interval for the mean."""
    from scipy.special import stdtrit

    margin = stdtrit(len(values) - 1, 1 - TAIL) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)


def _before_checks(
    probabilities: Floats, labels: Labelling, confusion: Floats
) -> tuple[Floats, Floats, int, float]:
    """P(class | row, label), each label's doubt, the list's length, and the fitted share of wrong labels."""
    shares = class_shares(labels, len(confusion))

    def joint(guessing: float) -> Floats:
        return probabilities * with_guesses(confusion, shares, guessing).T[labels.given]

    least = chance_of_others(joint(0), labels.given)
    disputes = np.count_nonzero(_disputed(probabilities, labels, shares))
    count = max(int(np.sum(least >= DOUBTFUL)), int(_LISTED_DISPUTES * disputes - _USUAL_DISPUTES * len(least)))
    odds = joint(
        _least_root(lambda guessing: count / 2 - chance_of_others(joint(guessing), labels.given).sum())
    )
    return odds / row_sums(odds)[:, None], chance_of_others(odds, labels.given), count, float(least.mean())


def _following_checks(doubt: Floats, labels: Labelling, count: int) -> Floats:
    """The isotonic regression of the checks' outcomes on the doubt, with the doubt itself for the other rows.

    A label that proves right so lowers the doubt of the rows ranked below it, and one that proves wrong raises
    that of the rows above. A list of `count` rows weighs as much as √count checks.
    """
    from scipy.optimize import isotonic_regression

    if not (checked := labels.verified != UNCHECKED).any():
        return doubt
    levels = np.unique(doubt, return_inverse=True)[1]
    weights = np.where(checked, 1, 1 / np.sqrt(count + 1))
    outcomes, masses = np.where(checked, labels.best != labels.given, doubt), np.bincount(levels, weights)
    return np.asarray(
        isotonic_regression(np.bincount(levels, weights * outcomes) / masses, weights=masses).x[levels]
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
    seen = betaincinv(wrong, len(clear) - wrong + 1, TAIL) if wrong else 0.0
    return float(max(min(seen, fitted - 2 * np.sqrt(fitted / n)) - (1 - certainty.mean()) / 4, 0))


def _most_noise(probabilities: Floats, labels: Labelling) -> float:
    """The upper 95% limit of the chance that a class drawn from the experts is not the row's label."""
    from scipy.special import betaincinv

    n = len(probabilities)
    agreeing = probabilities[np.arange(n), labels.given].sum()
    return float(betaincinv(n - agreeing + 1, max(agreeing, 1e-9), 1 - TAIL))
