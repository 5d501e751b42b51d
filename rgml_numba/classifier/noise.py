"""The model of wrong labels: a matrix of P(label j | true class i), and Bayes' rule.

The odds of a mistake have a term for any label alike, one that spares rare labels, and one for each of some
pairs of classes. A price keeps each at zero unless the data call for it. Mistakes that overlap could explain,
and those toward a rare label, cost more.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.labels import UNCHECKED, Labelling
from rgml_numba.core.values import Floats, Ints

FIRST_NOISE = 0.2
"""Where every search for the noise starts."""

LEAST_CHANCE = 1e-4
"""That a label is wrong, and that it is right. So a class whose labels are all doubted keeps its place."""

_SMALL_ODDS, _MOST_ODDS = 0.02, 0.8
_ONE_WAY_PRICE, _MUTUAL_PRICE = 0.5, 2.0
"""Overlap confuses two classes both ways, so such a pair needs more evidence to count as noise."""

_FOREIGN_COST = 8.0
_MOST_PAIRS, _FEWEST_IN_PAIR = 100, 3


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """A family of confusion matrices, and what is believed of them before the labels are seen.

    The odds of label j against the right label i are a sum: one term for any label alike, one that spares
    the rare labels, and one of its own if (i, j) is among the `pairs` of classes that may be confused.
    """

    shares: Floats
    pairs: tuple[Ints, Ints]
    one_way: NDArray[np.bool_]
    """Whether a pair is clearly commoner than its reverse."""
    doubt: float
    """How hard small odds are pulled to zero, lest a few rows between two classes pass for noise."""

    @classmethod
    def among(cls, counts: Floats, shares: Floats, doubt: float) -> Self:
        """With the pairs that are commonest in a first count (K, K) of rows by class and label."""
        wrong = (counts * (1 - np.eye(len(counts)))).ravel()
        cells = np.flatnonzero(wrong >= _FEWEST_IN_PAIR)
        cells = cells[np.argsort(-wrong[cells], kind="stable")[:_MOST_PAIRS]]
        classes, labels = np.divmod(cells, len(counts))
        forth, back = counts[classes, labels], counts[labels, classes]
        return cls(shares, (classes, labels), forth - back > 2 * np.sqrt(forth + back), doubt)

    @cached_property
    def spreads(self) -> Floats:
        """What the first two terms add to each label. One with under half of an equal share is rare."""
        classes = len(self.shares)
        exposures: Floats = np.array([np.ones(classes), np.minimum(2 * classes * self.shares, 1) ** 2])
        return exposures / (classes - 1)

    @cached_property
    def prices(self) -> tuple[Floats, Floats]:
        """Each term costs price · log(1 + odds / scale), so most stay at 0. Odds of a rarer label cost more."""
        (classes, labels), rarest = self.pairs, self.spreads[1].min() / self.spreads[0, 0]
        prices = np.r_[1 - rarest, 0, np.where(self.one_way, _ONE_WAY_PRICE, _MUTUAL_PRICE)]
        scales = np.r_[rarest, 1, np.minimum(self.shares[labels] / self.shares[classes], 1)]
        return self.doubt + prices, _SMALL_ODDS * scales

    @property
    def bounds(self) -> Floats:
        """Of each term: any label can be wrong, and still says something about the class."""
        most = _MOST_ODDS * (len(self.shares) - 1)
        return np.array([(LEAST_CHANCE, most), (0, most)] + [(0, _MOST_ODDS)] * len(self.pairs[0]))

    @property
    def units(self) -> Floats:
        """A step in each term that changes the likelihood about equally."""
        shares: Floats = np.r_[1, 1, self.shares[self.pairs[0]]]
        return 0.2 / np.sqrt(shares)

    def starts(self, counts: Floats) -> list[Floats]:
        """Uniform noise, and the pairs as they were counted: the cost often has a minimum near each."""
        own = counts[self.pairs] / (counts.diagonal()[self.pairs[0]] + 1)
        uniform = np.r_[FIRST_NOISE, 0, 0 * own]
        return [uniform, np.r_[LEAST_CHANCE, _SMALL_ODDS, own.clip(max=_MOST_ODDS)]] if len(own) else [uniform]

    def confusion(self, odds: Floats) -> Floats:
        """The matrix that these terms stand for."""
        table = (odds[:2] @ self.spreads)[None].repeat(len(self.shares), axis=0)
        table[self.pairs] += odds[2:]
        np.fill_diagonal(table, 1)
        table /= table.sum(axis=1, keepdims=True)
        return table

    def cost(self, odds: Floats, confusion: Floats, counts: Floats) -> tuple[float, Floats]:
        """Minus the log prior, and the gradient of that less Σ counts · log confusion.

        A rare class that overlaps a large one could be explained away as that one's wrong labels. So the
        share of each label's rows that are foreign to its class has a cost. So has noise that nears mere
        guessing, under which any confidence would fit the labels.
        """
        classes, inflows = len(self.shares), self.shares[:, None] * confusion / self.shares
        np.fill_diagonal(inflows, 0)
        foreign = inflows.sum(axis=0)
        guessing = foreign @ self.shares / (1 - 1 / classes)
        steepness = 2 * foreign / classes + 4 * guessing**3 * self.shares / (1 - 1 / classes)
        pulls = _FOREIGN_COST * steepness * inflows - counts
        cells = (pulls / confusion - pulls.sum(axis=1, keepdims=True)) * confusion.diagonal()[:, None]
        np.fill_diagonal(cells, 0)
        slopes = np.concatenate([self.spreads @ cells.sum(axis=0), cells[self.pairs]])
        prices, scales = self.prices
        cost = _FOREIGN_COST * (foreign @ foreign / classes + guessing**4) + prices @ np.log1p(odds / scales)
        return float(cost), slopes + prices / (odds + scales)


def with_guesses(confusion: Floats, shares: Floats | float, guessing: float) -> Floats:
    """The matrix when this share of the labels is drawn from the labels' `shares`, whatever the row."""
    return (1 - guessing) * confusion + guessing * shares


def given_labels(probabilities: Floats, labels: Labelling, confusion: Floats) -> tuple[Floats, Floats]:
    """P(class | row, label) (n, K) and P(label | row), from P(class | row). A verified class is certain."""
    joint = np.ascontiguousarray(confusion.T).take(labels.given, axis=0)
    joint *= probabilities
    if (checked := labels.verified != UNCHECKED).any():
        joint[checked] *= labels.verified[checked, None] == np.arange(len(confusion))
    likelihoods = row_sums(joint)
    joint /= likelihoods[:, None]
    return joint, likelihoods


def class_by_label(chances: Floats, labels: Labelling) -> Floats:
    """The weight (K, K) of the rows of class i that have label j, from each row's chances of each class."""
    classes = chances.shape[1]
    cells = labels.given[:, None] + classes * np.arange(classes)
    counts = np.bincount(cells.ravel(), (chances * labels.weights[:, None]).ravel(), classes**2)
    return counts.reshape(classes, classes).astype(np.float64, copy=False)


def class_shares(labels: Labelling, class_count: int) -> Floats:
    """The share of each label, never zero."""
    masses = np.bincount(labels.best, labels.weights, class_count) + 1.0
    return masses / float(masses.sum())


def softmax(scores: Floats) -> Floats:
    """Probabilities from each row of log odds, none of them zero."""
    odds: Floats = scores - scores[np.arange(len(scores)), scores.argmax(axis=1), None]
    np.exp(np.maximum(odds, -200, out=odds), out=odds)
    odds /= row_sums(odds)[:, None]
    return odds


def row_sums(table: Floats) -> Floats:
    """Several times as fast as `sum` on short rows."""
    return table @ np.ones(table.shape[1])
