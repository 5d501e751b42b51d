"""How much each expert counts: P(class k | row) ∝ exp(offset_k + Σ_e weight_e · evidence_ek)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.noise import FIRST_NOISE, Verdict, given_label, noise_bounds, softmax, stray_slope
from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze

_USUAL_TOTAL, _TOTAL_PULL, _SAY_PULL = 2.5, 1.0, 4.0
_OFFSET_PULL = 10.0
_SMALL_NOISE, _SENSE_PULL, _RARE_PULL = 0.02, 2.0, 12.0

_SHARP_START = 8.0
"""With classes far apart, vague experts explain wrong labels almost as well as ε does: start from sure ones."""

_LEAST_WEIGHT = 1e-6
_FTOL = 1e-8


@storable("rgml.Blend")
@dataclass(frozen=True, eq=False)
class Blend(ArrayValue):
    """A weight per expert, and for each class an offset and the chance that another's row strays into it."""

    weights: Floats
    offsets: Floats
    strays: Floats


@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed of a blend before the labels are seen. It matters when rows are few."""

    say: Floats
    """The weights' proportions, which sum to 1."""
    shares: Floats
    """The classes' shares, near whose logs the offsets lie."""
    exposure: Floats
    """1, or for a class with less than half of an equal share of the labels, the part of that which it has.

    A small class that overlaps a large one could be explained away as that one's wrong labels. So strays into
    it are fewer by the square of this, and cost as if it had a few more rows that are known to be right.
    """
    doubt: float
    """How hard a small ε is pulled to zero, so that a few rows between two classes do not pass for noise."""


def class_probabilities(blend: Blend, evidence: Floats) -> Floats:
    """P(class | row), from the experts' evidence (E, n, K)."""
    scores = blend.weights @ evidence.reshape(len(evidence), -1)
    return softmax(scores.reshape(evidence.shape[1:]) + blend.offsets)


def judge(blend: Blend, evidence: Floats, codes: Ints) -> Verdict:
    """The verdict on each label. The only row of a class has nothing to be compared with, and is believed."""
    probabilities = class_probabilities(blend, evidence)
    alone = np.flatnonzero(~_has_classmates(codes))
    probabilities[alone] = 0
    probabilities[alone, codes[alone]] = 1
    return given_label(probabilities, codes, blend.strays)


def fit_blend(evidence: Floats, codes: Ints, shares: Floats, say: Floats, doubt: float) -> Blend:
    """The most probable blend given the labels. The last three arguments are the `Prior`'s."""
    from scipy.optimize import minimize

    experts, n, class_count = evidence.shape
    exposure = np.minimum(2 * class_count * np.bincount(codes, minlength=class_count).clip(1) / n, 1)
    prior = Prior(say / say.sum(), shares, exposure, doubt)
    # In these units the cost curves about as much in every direction, which saves most of the iterations.
    spreads = np.array([np.sqrt(table.var(axis=1).mean() + 1) for table in evidence])
    units = np.concatenate([1 / spreads, 0.3 / np.sqrt(shares + _OFFSET_PULL / n), [0.1]])
    if not (judged := _has_classmates(codes)).all():
        evidence, codes = evidence.compress(judged, axis=1), codes[judged]

    def scaled_cost(scaled: Floats) -> tuple[float, Floats]:
        value, slopes = blend_cost(scaled * units, prior, evidence, codes)
        return value / n, slopes * units / n

    start = np.concatenate([_SHARP_START * prior.say / spreads, np.zeros(class_count), [FIRST_NOISE]])
    bounds = [(_LEAST_WEIGHT, np.inf)] * experts + [(-np.inf, np.inf)] * class_count
    limits = np.array([*bounds, noise_bounds(class_count)]) / units[:, None]
    best = minimize(
        scaled_cost, start / units, jac=True, method="L-BFGS-B", bounds=limits, options={"ftol": _FTOL}
    )
    return _as_blend(best.x * units, prior)


def blend_cost(x: Floats, prior: Prior, evidence: Floats, codes: Ints) -> tuple[float, Floats]:
    """Minus the log posterior, and its gradient. `x` is the weights, the offsets' shifts, and ε."""
    blend, shifts, noise = _as_blend(x, prior), x[len(evidence) : -1], x[-1]
    probabilities = class_probabilities(blend, evidence)
    verdict = given_label(probabilities, codes, blend.strays)
    excess = probabilities - verdict.posterior
    weight_cost, weight_slopes = _weight_prior(blend.weights, prior.say)
    noise_cost, noise_slope = _noise_prior(noise, prior)
    cost = -np.log(verdict.likelihoods).sum() + weight_cost + _OFFSET_PULL * shifts @ shifts / 2 + noise_cost
    slopes = (
        evidence.reshape(len(evidence), -1) @ excess.ravel() + weight_slopes,
        excess.sum(axis=0) + _OFFSET_PULL * shifts,
        [noise_slope - stray_slope(verdict.trust, codes, blend.strays) / noise],
    )
    return float(cost), np.concatenate(slopes)


def _as_blend(x: Floats, prior: Prior) -> Blend:
    experts, strays = len(prior.say), x[-1] / (len(prior.shares) - 1) * prior.exposure**2
    return Blend(freeze(x[:experts].copy()), freeze(np.log(prior.shares) + x[experts:-1]), freeze(strays))


def _weight_prior(weights: Floats, say: Floats) -> tuple[float, Floats]:
    """A χ² cost on the weights' proportions and a log-normal one on their total, with its gradient."""
    total = weights.sum()
    ratios, level = weights / total / say, np.log(total / _USUAL_TOTAL)
    spread = say @ ratios**2
    slopes = (_SAY_PULL * (ratios - spread) + _TOTAL_PULL * level) / total
    return (_SAY_PULL * spread + _TOTAL_PULL * level**2) / 2, slopes


def _noise_prior(noise: float, prior: Prior) -> tuple[float, float]:
    """Three costs on ε, with their slope: a peak at zero, a wall before mere guessing, and rare classes."""
    guessing = 1 - 1 / len(prior.shares)
    sense = np.log1p(-noise / guessing)
    rare = _RARE_PULL * 2 / guessing * np.max(prior.exposure * (1 - prior.exposure))
    cost = prior.doubt * np.log(noise + _SMALL_NOISE) + _SENSE_PULL * sense**2 / 2 + rare * noise
    return cost, prior.doubt / (noise + _SMALL_NOISE) - _SENSE_PULL * sense / (guessing - noise) + rare


def _has_classmates(codes: Ints) -> NDArray[np.bool_]:
    return np.bincount(codes)[codes] > 1
