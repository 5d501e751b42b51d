"""Choosing λ by how well each half of a window predicts the other.

Neighbouring samples are alike, so a held-out half partly repeats the fitted one, and flatters a small λ. That
share of it is replaced by the scatter that the windows have in common.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from rgml_numba.core.outcomes import MAX_ITER
from rgml_numba.core.values import Floats
from rgml_numba.signals.pooling import together
from rgml_numba.signals.scales import common_scale, factors_of, own_scales, pulled_scales, scale_lam
from rgml_numba.signals.trials import Trials

_MOST, _FIRST = 8, 1
"""Powers of two. At λ = 256, a half keeps 0.2% of its difference from the centre."""
_TOL, _STEPS = 0.02, 20
_FAR = 10.0
"""Past so many times the median squared length, a row counts no more, and a window only by its logarithm."""
_WILD = 1e4
"""And a window with so many times a channel's usual variance has no say."""


@np.errstate(all="ignore")
def choose_lam(sample: Trials, guess: Floats, least: float) -> float:
    """From the λ ≥ `least` with the best Gaussian likelihood of the held-out halves of these windows.

    The best λ is the ratio of a window's sampling variance to that between windows, so more rows need less.
    """
    if not (half := sample.windows.n // 2):
        return 2.0**_MOST
    variances = sample.variances[sample.chosen]
    levels = (variances / np.median(variances, axis=0)).max(axis=1)
    sample = sample[levels <= _WILD * np.median(levels)]
    halves = [replace(sample, stretch=part) for part in (slice(half), slice(-half, None))]
    factor = np.linalg.cholesky(guess, upper=True)
    scatters = _scatters_of(halves, np.linalg.inv(factor))

    @cache
    def score(power: int) -> float:
        total = 0.0
        for fitted, both in zip(halves, scatters, strict=True):
            fit = together(fitted, lam := 2.0**power, guess, _TOL, _STEPS)
            if (failed := fit.outcomes > MAX_ITER).any() and not failed.all():
                fitted, both = fitted[~failed], both[:, ~failed]
                fit = together(fitted, lam, guess, _TOL, _STEPS)
            inverses, log_determinants, regular = factors_of(fit.matrices)
            if not (regular.all() and (fit.outcomes <= MAX_ITER).all()):
                return math.inf
            logs = np.zeros(len(fitted))
            if sample.loss.scale_invariant:
                own, pull = own_scales(fitted, fit.matrices), scale_lam(sample, lam)
                logs = pulled_scales(own, pull, common_scale(own, pull)) if np.isfinite(own).all() else own
            inverses = factor @ inverses
            q = ((both @ inverses) * inverses).sum(axis=(2, 3)) * np.exp(-logs)
            far = _FAR * np.median(q, axis=1, keepdims=True)
            seen, unseen = np.where(q > far, far * (1 + np.log(q / far)), q).mean(axis=1)
            # A robust matrix is no covariance under heavy tails, so all get the factor that their own rows ask.
            total += float(sample.p * (unseen / seen + np.log(seen) + logs.mean()) + log_determinants.mean())
        return total if math.isfinite(total) else math.inf

    power = _FIRST
    while power < _MOST and not score(power) < score(power + 1):
        power += 1
    while power <= _FIRST and 2.0**power > least and score(power - 1) < score(power):
        power -= 1
    below, here, above = map(score, (power - 1, power, min(power + 1, _MOST)))
    is_bowl = here < min(below, above) and math.isfinite(below + above)
    vertex = (below - above) / (2 * (below + above) - 4 * here) if is_bowl else 0.0
    return max(least, 2.0 ** (power + vertex) * half / (sample.windows.n - (not sample.centered)))


def _scatters_of(halves: list[Trials], whitener: Floats) -> Floats:
    """For each half, its own whitened scatter matrices, and those of the other half that it is scored on.

    For normal rows, the covariance of two stretches' scatters goes as the sum of the squared autocorrelations
    of their pairs of rows. That gives the share that one half repeats of the other.
    """
    count, p, n = len(halves[0]), halves[0].p, halves[0].stretch.stop
    scatters, spectra = np.empty((2, count, p, p)), np.empty((count, 2 * n + 1))

    @np.errstate(all="ignore")
    def fill(run: slice) -> None:
        rows = np.stack([half[run].rows() @ whitener for half in halves])
        lengths = np.einsum("hkij,hkij->hki", rows, rows)
        limits = _FAR * np.median(lengths, axis=(0, 2), keepdims=True)
        rows *= np.sqrt(np.where((lengths > limits) & (limits > 0), limits / lengths, 1.0))[..., None]
        scatters[:, run] = rows.mT @ rows / rows.shape[2]
        whole = np.concatenate(rows.reshape(2, -1, n, rows.shape[2] // n * p), axis=1)
        power = np.square(np.abs(np.fft.rfft(whole, 4 * n, axis=1))).sum(axis=2)
        spectra[run] = np.nan_to_num(power / power.sum(axis=1, keepdims=True))

    halves[0].in_runs(fill, 8)
    lags = np.arange(2 * n)
    squares = np.square(np.fft.irfft(spectra.sum(axis=0))[: 2 * n] / (2 * n - lags))
    within, across = 2 * np.maximum(n - lags, 0) - n * (lags == 0), n - np.abs(n - lags)
    shared = min(1.0, float((across @ squares) / (within @ squares)))
    sizes = scatters.trace(0, 2, 3).mean(axis=0)[:, None, None]
    common = np.nan_to_num(scatters / sizes).mean(axis=1, keepdims=True)
    return np.stack([scatters, ((1 - shared) * scatters + shared * sizes * common)[::-1]], axis=1)
