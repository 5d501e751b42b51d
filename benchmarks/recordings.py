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


def in_bands(name, frequencies, most=None):
    """Up to `most` evenly spaced trials, with a band of 2 Hz about each frequency as channels of its own."""
    arrays = _arrays(name)
    X = arrays["X"][:: -(-len(arrays["X"]) // most) if most else 1].astype(np.float64)
    filters = (butter(4, (f - 1, f + 1), "band", fs=int(arrays["sfreq"]), output="sos") for f in frequencies)
    return np.concatenate([sosfiltfilt(each, X) for each in filters] or [X], axis=1)


def load(name, artefacts=False, seed=0):
    """Trials, labels and splits. Each subject is alone, and each recording is held out in turn.

    An SSVEP set comes `in_bands` about its frequencies.
    """
    arrays = _arrays(name)
    X, y = in_bands(name, _FLICKER.get(name, ())), arrays["y"]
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
