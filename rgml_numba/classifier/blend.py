"""How much each expert counts, and how labels go wrong, fitted together to the labels as given.

P(class k | row) ∝ exp(offset_k + Σ_e weight_e · evidence_ek), and P(label j | class i) is the confusion matrix.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rgml_numba.classifier.experts.interface import check_fields
from rgml_numba.classifier.labels import Labelling
from rgml_numba.classifier.noise import (
    LEAST_CHANCE,
    NoiseModel,
    class_by_label,
    class_shares,
    given_labels,
    softmax,
    with_guesses,
)
from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, assemble

IDLE = 1e-6
"""The weight of an expert that has no say."""

_OFFSET_PULL = 10.0

_UNFORESEEN = 0.1
"""People who confuse some pairs of classes also make this share of mistakes that follow no pattern."""

_SHARP_START = 8.0
"""Vague experts explain wrong labels almost as well as noise does, so the search starts from sure ones."""

_FEW_CELLS = 4096
"""Up to this many rows × classes, the search runs to the last digit, which then takes few more steps.

The cost has flat valleys, in which rounding decides where a looser search stops.
"""


@storable("rgml.Blend")
@dataclass(frozen=True, eq=False)
class Blend(ArrayValue):
    """A weight for each expert, an offset for each class, and the confusion matrix."""

    weights: Floats
    offsets: Floats
    confusion: Floats

    def __post_init__(self) -> None:
        check_fields(self, weights="E", offsets="K", confusion="KK")


def class_probabilities(weights: Floats, offsets: Floats, evidence: Floats) -> Floats:
    """P(class | row), from the experts' evidence (E, n, K)."""
    return softmax((weights @ evidence.reshape(len(evidence), -1)).reshape(evidence.shape[1:]) + offsets)


@dataclass(frozen=True, eq=False)
class BlendCost:
    """Minus the log posterior of a blend, as a function of one vector.

    That holds the weights, how far the offsets lie from the log shares of the labels, and the noise's odds.
    """

    evidence: Floats
    labels: Labelling
    noise: NoiseModel

    def parts(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The weights, the shifts and the odds."""
        experts, _, classes = self.evidence.shape
        return x[:experts], x[experts : experts + classes], x[experts + classes :]

    def blend(self, x: Floats) -> Blend:
        """The blend that a vector stands for."""
        weights, shifts, odds = self.parts(x)
        offsets = np.log(self.noise.shares) + shifts
        return assemble(Blend, weights=weights, offsets=offsets, confusion=self.noise.confusion(odds))

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """The value and its gradient."""
        (weights, shifts, odds), blend, labels = self.parts(x), self.blend(x), self.labels
        probabilities = class_probabilities(weights, blend.offsets, self.evidence)
        posterior, likelihoods = given_labels(probabilities, labels, blend.confusion)
        excess = np.subtract(probabilities, posterior, out=probabilities)
        excess *= labels.weights[:, None]
        weight_cost, weight_slopes = _weight_prior(weights)
        noise_cost, noise_slopes = self.noise.cost(odds, blend.confusion, class_by_label(posterior, labels))
        priors = weight_cost + noise_cost + _OFFSET_PULL * shifts @ shifts / 2
        slopes = (
            self.evidence.reshape(len(weights), -1) @ excess.ravel() + weight_slopes,
            np.einsum("nk->k", excess) + _OFFSET_PULL * shifts,
            noise_slopes,
        )
        return float(priors - labels.weights @ np.log(likelihoods)), np.concatenate(slopes)


def fit_blend(
    evidence: Floats, labels: Labelling, doubt: float, hold_experts: bool = False, rate: float | None = None
) -> Blend:
    """The most probable blend. `doubt` is that of `NoiseModel`, and held experts keep a weight of 1.

    With a `rate`, the noise is known: that share of the labels is wrong at random.
    """
    from scipy.optimize import minimize

    experts, _, classes = evidence.shape
    n, shares = labels.weights.sum() + 1, class_shares(labels, classes)
    spreads = np.sqrt(evidence.var(axis=2).sum(axis=1) / n + 1)
    weights = np.ones(experts) if hold_experts else _SHARP_START / experts / spreads
    counts = class_by_label(class_probabilities(weights, np.log(shares), evidence), labels)
    cost = BlendCost(evidence, labels, NoiseModel.among(counts, shares, doubt))
    # In these units the cost curves about as much in every direction, which saves most of the iterations.
    units = np.concatenate([1 / spreads, 0.3 / np.sqrt(shares + _OFFSET_PULL / n), cost.noise.units])

    def scaled_cost(scaled: Floats) -> tuple[float, Floats]:
        value, slopes = cost(scaled * units)
        return value / n, slopes * units / n

    first = np.r_[weights, np.zeros(classes)]
    free = np.array([(IDLE / 2, np.inf)] * experts + [(-np.inf, np.inf)] * classes)
    starts, odds_bounds = cost.noise.starts(counts), cost.noise.bounds
    if rate is not None:
        starts = [np.r_[min(rate / (1 - rate + LEAST_CHANCE), odds_bounds[0, 1]), 0 * starts[0][1:]]]
        odds_bounds = np.c_[starts[0], starts[0]]
    bounds = np.r_[np.c_[first, first] if hold_experts else free, odds_bounds] / units[:, None]
    options: Any = {"maxcor": 50, "ftol": 1e-15 if evidence[0].size <= _FEW_CELLS else 1e-7, "gtol": 1e-8}
    search = partial(minimize, scaled_cost, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    tries = (search(np.r_[first, odds] / units) for odds in starts)
    best = cost.blend(min(tries, key=lambda found: found.fun).x * units)
    noise = 1 - float(shares @ best.confusion.diagonal())
    return replace(best, confusion=with_guesses(best.confusion, shares, _UNFORESEEN * noise))


def fit_confusion(probabilities: Floats, labels: Labelling, doubt: float) -> Floats:
    """The most probable confusion matrix, if P(class | row) is known."""
    evidence = np.log(probabilities / class_shares(labels, probabilities.shape[1]))[None]
    return fit_blend(evidence, labels, doubt, hold_experts=True).confusion


def _weight_prior(weights: Floats) -> tuple[float, Floats]:
    """Standard normal costs on each weight over their mean and on the log of their total, and the gradient."""
    total = weights.sum()
    ratios, level = weights * (len(weights) / total), math.log(total)
    squares = ratios @ ratios
    return (squares + level**2) / 2, (len(weights) * ratios - squares + level) / total
