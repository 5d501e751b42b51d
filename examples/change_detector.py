"""Find where a signal's correlations change, with a `prange` loop of your own.

At each time, the detector compares Tyler's shape matrix of the rows just before with that of the rows just
after. Spikes and changes of loudness do not move it. Run `python examples/change_detector.py`.
"""

import numba
import numpy as np

from rgml_numba import jit


@numba.njit(parallel=True, cache=True)
def change_scores(signal: np.ndarray, width: int) -> np.ndarray:
    """The distance between the windows on either side of each time, or NaN where either has no estimate."""
    scores = np.full(len(signal), np.nan)
    for time in numba.prange(width, len(signal) - width + 1):
        before, has_before = jit.tyler(signal[time - width : time])
        after, has_after = jit.tyler(signal[time : time + width])
        if has_before and has_after:
            scores[time] = jit.distance(before, after)
    return scores


def peaks(scores: np.ndarray, width: int) -> list[int]:
    """The times whose score is the highest within a window's width, and over twice the usual score."""
    high = np.flatnonzero(scores > 2 * np.nanmedian(scores))
    return [int(time) for time in high if scores[time] == np.nanmax(scores[time - width : time + width])]


def main() -> None:
    generator, width = np.random.default_rng(0), 150
    signal = generator.standard_normal((4000, 4)) / np.sqrt(generator.chisquare(1, (4000, 1)))
    signal[1000:2500, 1] += 2 * signal[1000:2500, 0]  # two channels are coupled for a while
    signal[3000:] *= 50  # only louder
    signal[3500, 2] = np.nan  # a lost sample
    scores = change_scores(signal, width)
    print("changes at", *peaks(scores, width))
    print("times with no score:", np.isnan(scores).sum())


if __name__ == "__main__":
    main()
