"""The model of wrong labels, and the weights of the experts under it.

P(class k | row) ∝ exp(offset_k + Σ_e weight_e · evidence_ek). A label is the class with probability 1 − ε, and
otherwise any other class with equal chances.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rgml_numba.base.values import ArrayValue, Floats, Ints, freeze

_USUAL_TOTAL = 2.5
_TOTAL_PULL = 1.0
_SHARE_PULL = 4.0
_OFFSET_PULL = 10.0
_SMALL_NOISE = 0.02
_LEAST_NOISE = 1e-4
_LEAST_WEIGHT = 1e-6
_FTOL = 1e-8
FIRST_NOISE = 0.2


@dataclass(frozen=True, eq=False)
class Blend(ArrayValue):
    """A weight per expert, an offset per class, and ε."""

    weights: Floats
    offsets: Floats
    noise: float


class Verdict(NamedTuple):
    """P(class | row, label) (n, K), its entry for the label itself, and P(label | row)."""

    posterior: Floats
    trust: Floats
    likelihoods: Floats


def softmax(scores: Floats) -> Floats:
    """Probabilities from each row of log odds."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def class_probabilities(blend: Blend, evidence: Floats) -> Floats:
    """P(class | row), from the experts' evidence (E, n, K)."""
    scores = blend.weights @ evidence.reshape(len(evidence), -1)
    return softmax(scores.reshape(evidence.shape[1:]) + blend.offsets)


def given_label(probabilities: Floats, codes: Ints, noise: float) -> Verdict:
    """Bayes' rule: what the labels add to P(class | row)."""
    labelled = np.arange(len(codes)), codes
    right, stray = probabilities[labelled], noise / (probabilities.shape[1] - 1)
    likelihoods = (1 - noise) * right + stray * (1 - right)
    posterior = probabilities * (stray / likelihoods)[:, None]
    posterior[labelled] = trust = (1 - noise) * right / likelihoods
    return Verdict(posterior, trust, likelihoods)


def judge(blend: Blend, evidence: Floats, codes: Ints) -> Verdict:
    """The verdict on each label. The only row of a class has nothing to be compared with, and is believed."""
    probabilities = class_probabilities(blend, evidence)
    alone = np.flatnonzero(~_has_classmates(codes))
    probabilities[alone] = 0
    probabilities[alone, codes[alone]] = 1
    return given_label(probabilities, codes, blend.noise)


def bounded_noise(noise: float, class_count: int) -> float:
    """ε within the range in which a label can be wrong, and still says something about the class."""
    return min(max(noise, _LEAST_NOISE), 0.9 * (1 - 1 / class_count))


def class_shares(posterior: Floats) -> Floats:
    """The share of the rows in each class, never zero."""
    counts: Floats = posterior.sum(axis=0) + 1
    return counts / float(counts.sum())


def fit_blend(evidence: Floats, codes: Ints, shares: Floats, say: Floats, doubt: float) -> Blend:
    """The most probable blend given the labels.

    The prior matters when rows are few. It pulls the weights toward the proportions `say`, the offsets toward
    log `shares`, and, as hard as `doubt` says, a small ε toward zero, so that a few rows between two classes
    are not taken for wrong labels.
    """
    from scipy.optimize import minimize

    if not (judged := _has_classmates(codes)).all():
        evidence, codes = evidence.compress(judged, axis=1), codes[judged]
    experts, n, class_count = evidence.shape
    flat, usual, log_shares = evidence.reshape(experts, -1), say / say.sum(), np.log(shares)

    # In these units the cost curves about as much in every direction, which saves most of the iterations.
    spreads = np.array([np.sqrt(table.var(axis=1).sum() / (n + 1) + 1) for table in evidence])
    units = np.concatenate([1 / spreads, 0.3 / np.sqrt(shares + _OFFSET_PULL / (n + 1)), [0.1]])

    def unpack(x: Floats) -> Blend:
        return Blend(freeze(x[:experts].copy()), freeze(log_shares + x[experts:-1]), float(x[-1]))

    def cost(scaled: Floats) -> tuple[float, Floats]:
        x = scaled * units
        blend, shifts = unpack(x), x[experts:-1]
        probabilities = class_probabilities(blend, evidence)
        posterior, trust, likelihoods = given_label(probabilities, codes, blend.noise)
        excess, right = probabilities - posterior, trust.sum()
        weight_cost, weight_slope = _weight_prior(blend.weights, usual)
        noise_cost, noise_slope = (
            doubt * np.log(blend.noise + _SMALL_NOISE),
            doubt / (blend.noise + _SMALL_NOISE),
        )
        value = -np.log(likelihoods).sum() + weight_cost + _OFFSET_PULL * shifts @ shifts / 2 + noise_cost
        slopes = (
            flat @ excess.ravel() + weight_slope,
            excess.sum(axis=0) + _OFFSET_PULL * shifts,
            [right / (1 - blend.noise) - (n - right) / blend.noise + noise_slope],
        )
        return value / (n + 1), np.concatenate(slopes) * units / (n + 1)

    start = np.concatenate([usual / spreads, np.zeros(class_count), [FIRST_NOISE]])
    bounds = [(_LEAST_WEIGHT, np.inf)] * experts + [(-np.inf, np.inf)] * class_count
    bounds.append((bounded_noise(0, class_count), bounded_noise(1, class_count)))
    limits = np.array(bounds) / units[:, None]
    result = minimize(cost, start / units, jac=True, method="L-BFGS-B", bounds=limits, options={"ftol": _FTOL})
    return unpack(result.x * units)


def _weight_prior(weights: Floats, usual: Floats) -> tuple[float, Floats]:
    """A χ² cost on the weights' proportions and a log-normal one on their total, with its gradient."""
    total = weights.sum()
    ratios, level = weights / total / usual, np.log(total / _USUAL_TOTAL)
    spread = usual @ ratios**2
    slope = (_SHARE_PULL * (ratios - spread) + _TOTAL_PULL * level) / total
    return (_SHARE_PULL * spread + _TOTAL_PULL * level**2) / 2, slope


def _has_classmates(codes: Ints) -> NDArray[np.bool_]:
    return np.bincount(codes)[codes] > 1
