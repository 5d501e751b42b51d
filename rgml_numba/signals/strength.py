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
from rgml_numba.covariance.losses import Gaussian
from rgml_numba.signals.pooling import together
from rgml_numba.signals.scales import common_scale, factors_of, own_scales, pulled_scales
from rgml_numba.signals.trials import Trials

_MOST, _FIRST = 6, 1
"""Powers of two. At λ = 64, a window keeps under 1% of its difference from the centre."""
_TOL, _STEPS = 0.02, 20
_FAR = 10.0
"""Under a robust loss, a held-out row counts for at most so many times its window's median squared length."""
_WILD = 1e4
"""And a window with so many times the usual variance has no say."""


@np.errstate(all="ignore")
def choose_lam(sample: Trials, guess: Floats, least: float) -> float:
    """The λ ≥ `least` with the best Gaussian likelihood of the held-out halves of these windows."""
    if not (half := sample.windows.n // 2):
        return 2.0**_MOST
    if type(sample.loss) is not Gaussian:
        levels = np.log(sample.variances[sample.chosen]).mean(axis=1)
        sample = sample[levels <= np.median(levels) + math.log(_WILD)]
    halves = [replace(sample, stretch=part) for part in (slice(half), slice(-half, None))]
    factor = np.linalg.cholesky(guess, upper=True)
    scatters = _held_out_scatters(halves, np.linalg.inv(factor))

    @cache
    def score(power: int) -> float:
        total = 0.0
        for fitted, held_out in zip(halves, scatters[::-1], strict=True):
            fit = together(fitted, lam := 2.0**power, guess, _TOL, _STEPS)
            if (failed := fit.outcomes > MAX_ITER).any() and not failed.all():
                fitted, held_out = fitted[~failed], held_out[~failed]
                fit = together(fitted, lam, guess, _TOL, _STEPS)
            inverses, log_determinants, regular = factors_of(fit.matrices)
            if not (regular.all() and (fit.outcomes <= MAX_ITER).all()):
                return math.inf
            logs = np.zeros(len(fitted))
            if sample.loss.scale_invariant:
                own = own_scales(fitted, fit.matrices)
                logs = pulled_scales(own, lam, common_scale(own, lam)) if np.isfinite(own).all() else own
            inverses = factor @ inverses
            q = ((held_out @ inverses) * inverses).sum(axis=(1, 2))
            fit_term = np.mean(q * np.exp(-logs))
            if not (type(sample.loss) is Gaussian or sample.loss.scale_invariant):
                # Such a loss need not estimate the covariance's scale, so one factor for all is left free.
                fit_term = sample.p * np.log(fit_term)
            total += float(fit_term + sample.p * logs.mean() + log_determinants.mean())
        return total if math.isfinite(total) else math.inf

    power = _FIRST
    while power < _MOST and not score(power) < score(power + 1):
        power += 1
    while power <= _FIRST and 2.0**power > least and score(power - 1) < score(power):
        power -= 1
    if power == _MOST:
        return 2.0**power
    below, here, above = map(score, (power - 1, power, power + 1))
    is_bowl = here < below and math.isfinite(below + above)
    vertex = (below - above) / (2 * (below + above) - 4 * here) if is_bowl else 0.0
    return max(least, 2.0 ** (power + vertex))


def _held_out_scatters(halves: list[Trials], whitener: Floats) -> Floats:
    """The whitened scatter matrices that the halves are scored on.

    For normal rows, the covariance of two stretches' scatters goes as the sum of the squared autocorrelations
    of their pairs of rows. That gives the share that one half repeats of the other.
    """
    count, p, n = len(halves[0]), halves[0].p, halves[0].stretch.stop
    scatters, spectra = np.empty((2, count, p, p)), np.empty((count, 2 * n + 1))

    @np.errstate(all="ignore")
    def fill(run: slice) -> None:
        rows = np.stack([half[run].rows() @ whitener for half in halves])
        if type(halves[0].loss) is not Gaussian:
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
    mixed: Floats = (1 - shared) * scatters + shared * sizes * common
    return mixed
