"""RGML across trials, beside OAS and Ledoit-Wolf, and its time: python -m benchmarks.trials [likelihood|time]

A window is cut from the start or the middle of each trial, and the samples after it are held out. Both lose
their own mean. The score is the mean of xᵀA⁻¹x + log|A| over those, less that of the better of the two peers,
so a negative score is a win. Student's matrices are scatters, not covariances, so they and the peers' first get
the best common factor. For a shape, each matrix gets the best scale for its own held-out samples.
"""

import sys
import time
from functools import partial

from benchmarks.timing import figure, interleaved, on_one_thread, print_table

if __name__ == "__main__":
    on_one_thread()

import numpy as np
from sklearn.covariance import ledoit_wolf, oas

import rgml_numba as rg
from benchmarks import recordings

RECORDINGS = {
    "SSVEP, 3 bands": ("ssvep_exoskeleton", (13, 17, 21), (24, 48, 96)),
    "SSVEP, unfiltered": ("ssvep_exoskeleton", (), (24, 48, 96)),
    "Muse SSVEP, 2 bands": ("ssvep_muse", (20, 30), (32, 64, 128)),
    "Muse SSVEP, unfiltered": ("ssvep_muse", (), (16, 32, 64)),
    "Muse P300": ("p300_muse", (), (12, 25, 50)),
    "Racket sports": ("racket_sports", (), (8, 15)),
    "ERing": ("ering", (), (10, 20, 32)),
}
LOSSES = rg.Gaussian(), rg.Huber(), rg.StudentT(), rg.Tyler()


def trials_of(name, bands, most=1000):
    """(trials, times, channels)."""
    return recordings.in_bands(name, bands, most).mT


def cut(trials, n, middle):
    first = (trials.shape[1] - 2 * n) // 2 if middle else 0
    parts = trials[:, first : first + n], trials[:, first + n : first + 2 * n if middle else None]
    return [part - part.mean(axis=1, keepdims=True) for part in parts]


def scores(matrices, held_out):
    """Of the matrices, of their best common multiple, and of their shapes."""
    q, p = ((held_out @ np.linalg.inv(matrices)) * held_out).sum(axis=2).mean(axis=1), held_out.shape[2]
    logs = np.linalg.slogdet(matrices)[1]
    return np.array([q.mean(), p * np.log(q.mean()), p * np.log(q).mean()]) + logs.mean()


def best_peer(windows, held_out):
    found = ([peer(window, assume_centered=True)[0] for window in windows] for peer in (oas, ledoit_wolf))
    return np.min([scores(np.array(matrices), held_out) for matrices in found], axis=0)


def likelihoods():
    for title, (name, bands, lengths) in RECORDINGS.items():
        trials = trials_of(name, bands)
        cuts = [(n, False) for n in lengths] + [(n, True) for n in lengths if 3 * n <= trials.shape[1]]
        for n, middle in sorted(cuts):
            windows, held_out = cut(trials, n, middle)
            results, peer = (
                [rg.covariances(windows, loss, lam="auto") for loss in LOSSES],
                best_peer(windows, held_out),
            )
            gaussian, huber, student, tyler = (scores(each.matrices, held_out) - peer for each in results)
            cells = [f"{gap:+.2f}" for gap in (gaussian[0], huber[0], student[1], tyler[0], tyler[2])]
            yield title, n, "middle" if middle else "start", figure(results[0].lam), *cells


def times():
    rng = np.random.default_rng(0)
    for count, n, p in (10_000, 48, 8), (10_000, 24, 4), (1000, 96, 22), (100, 256, 64):
        own = np.eye(p) + 0.4 / p**0.5 * rng.standard_normal((count, p, p))
        run = partial(rg.covariances, rng.standard_normal((count, n, p)) @ own @ rng.standard_normal((p, p)))
        pulled = [
            partial(run, lam=0.5),
            partial(run, lam="auto"),
            partial(run, lam=0.5, center=run(lam=0.5).center),
        ]
        separate, *others = interleaved(run, *pulled, rounds=5, clock=time.process_time)
        yield f"{count:,} × {n} × {p}", figure(1e3 * separate), *(figure(each / separate) for each in others)


if __name__ == "__main__":
    if "time" not in sys.argv:
        names = [type(loss).__name__ for loss in LOSSES]
        print_table(["recording", "rows", "cut", "λ, Gaussian", *names, "Tyler's shape"], likelihoods())
    if "likelihood" not in sys.argv:
        print_table(
            ["windows, Tyler", "separate (ms)", "lam=0.5 (×)", 'lam="auto" (×)', "center= (×)"], times()
        )
