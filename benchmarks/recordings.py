"""The shared recordings as (trials, channels, times), and their splits into training and test trials."""

from functools import cache

import numpy as np
from scipy.signal import butter, sosfiltfilt
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold

from benchmarks.data import DATA_DIR

NAMES = "ssvep_exoskeleton", "ssvep_muse", "p300_muse", "racket_sports", "ering"
_FLICKER = {"ssvep_exoskeleton": (13, 17, 21), "ssvep_muse": (20, 30)}
_RECORDING = {"ssvep_exoskeleton": "session", "ssvep_muse": "run", "p300_muse": "session"}


@cache
def _arrays(name):
    return dict(np.load(DATA_DIR / "signals" / f"{name}.npz"))


def load(name, artefacts=False, seed=0):
    """Trials, labels and splits. Each subject is alone, and each recording is held out in turn.

    The bands around an SSVEP set's frequencies, 2 Hz wide, are stacked as channels.
    """
    arrays = _arrays(name)
    X, y = arrays["X"].astype(np.float64), arrays["y"]
    if name in _FLICKER:
        bands = (
            butter(4, (f - 1, f + 1), "band", fs=int(arrays["sfreq"]), output="sos") for f in _FLICKER[name]
        )
        X = np.concatenate([sosfiltfilt(band, X) for band in bands], axis=1)
    X = with_bursts(X, seed) if artefacts else np.ascontiguousarray(X)
    if name not in _RECORDING:
        return X, y, list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y))
    subjects, splits = arrays.get("subject", np.zeros(len(y))), []
    for own in (np.flatnonzero(subjects == subject) for subject in np.unique(subjects)):
        parts = LeaveOneGroupOut().split(own, groups=arrays[_RECORDING[name]][own])
        splits += [(own[train], own[test]) for train, test in parts]
    return X, y, splits


def with_bursts(X, seed):
    """In a fifth of the trials, a run of a tenth of the times gets noise of 20σ on each channel."""
    rng, X, (count, p, n) = np.random.default_rng(seed), X.copy(), X.shape
    sizes, length = 20 * X.std(axis=(0, 2))[:, None], n // 10
    for trial in rng.permutation(count)[: count // 5]:
        first = rng.integers(n - length + 1)
        X[trial, :, first : first + length] += sizes * rng.standard_normal((p, length))
    return X
