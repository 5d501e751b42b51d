"""The separate estimate of each window: python -m benchmarks.windows [ridge|recordings|time]

`ridge` gives the error of ridge="auto" over that of the best fixed ridge in hindsight, and over that of OAS, on
simulated windows. The error is the Riemannian distance to the true matrix at the best scale. `recordings` gives
the held-out score of `benchmarks.trials` for a shape, less that of OAS or Ledoit-Wolf: negative is a win.
"""

import sys
import time
from functools import partial
from itertools import product

from benchmarks.timing import figure, interleaved, on_one_thread, print_table

if __name__ == "__main__":
    on_one_thread()

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.covariance import oas

import rgml_numba as rg
from benchmarks import trials
from benchmarks.cases.matrices import their_tyler, windows
from rgml_numba.jit import tyler

SIZES = (48, 8), (480, 8), (250, 22)
timed = partial(interleaved, rounds=5, clock=time.process_time)


def error(matrices, truth):
    return np.log(np.linalg.eigvals(np.linalg.solve(truth, matrices)).real).std(axis=1).mean()


def simulated(condition, memory):
    """The ratios to the best ridge and to OAS, for each size and loss."""
    for n, p in (12, 4), (48, 8), (12, 22), (44, 22), (250, 22):
        rng = np.random.default_rng(n)
        frame = np.linalg.qr(rng.standard_normal((p, p))).Q * np.geomspace(1, condition, p) ** 0.5
        X = lfilter([1], [1, -memory], rng.standard_normal((24, n + 50, p)), axis=1)[:, 50:] @ frame.T
        theirs = error(np.array([oas(window)[0] for window in X]), truth := frame @ frame.T)
        for loss in trials.LOSSES:
            found = (rg.covariances(X, loss, ridge=r, tol=1e-3) for r in ("auto", *np.geomspace(1e-5, 10, 13)))
            auto, *fixed = (error(result.matrices, truth) for result in found)
            yield auto / min(fixed), auto / theirs


def ridge():
    def rows():
        for memory, condition in product((0, 0.9), (3, 100, 10_000)):
            ratios = np.array(list(simulated(condition, memory))).T
            yield memory, condition, *(f"{np.median(each):.2f} ({each.max():.2f})" for each in ratios)

    print_table(["autocorrelation", "condition", "over the best: median (worst)", "over OAS"], rows())


def held_out_scores(X, held_out):
    peer = trials.best_peer(X, held_out)[1]
    for loss in rg.Gaussian(), rg.Tyler():
        found = (rg.covariances(X, loss, ridge=r, tol=1e-3) for r in ("auto", *np.geomspace(1e-3, 10, 9)))
        auto, *fixed = (trials.scores(result.matrices, held_out)[1] - peer for result in found)
        yield from (f"{auto:.2f}", f"{min(fixed):.2f}")


def recordings():
    def rows():
        for title, (name, bands, lengths) in trials.RECORDINGS.items():
            for n in lengths:
                X, held_out = trials.cut(trials.trials_of(name, bands, 300), n, True)
                yield title, f"{n} × {X.shape[2]}", *held_out_scores(X, held_out)

    print_table(["recording", "window", "Gaussian auto", "best fixed", "Tyler auto", "best fixed"], rows())


@numba.njit
def slide(X, n, warm):
    A = tyler(X[:n])[0]
    for first in range(1, len(X) - n + 1):
        A = tyler(X[first : first + n], start=A if warm else A[:0])[0]
    return A


def cost_of_auto(n, p):
    X = windows(400, n, p)
    for loss in rg.Gaussian(), rg.Tyler():
        auto, fixed, plain = timed(*(partial(rg.covariances, X, loss, ridge=r) for r in ("auto", 0.1, 0)))
        yield from (auto / fixed, auto / plain)


def cost_of_a_start(n, p):
    signal = windows(1, n + 400, p)[0]
    X = sliding_window_view(signal, n, axis=0).mT
    earlier = rg.covariances(X[:-1])
    for calls in (
        [partial(slide, signal, n, warm) for warm in (True, False)],
        [partial(rg.covariances, X[1:], start=start) for start in (earlier, None)],
    ):
        yield np.divide(*timed(*calls))


def cost_of_complex(n, p):
    X = windows(40, n, 2 * p).view(complex)
    calls = partial(rg.covariances, X, centered=True), lambda: [tyler(x) for x in X], partial(their_tyler, X)
    *ours, theirs = timed(*calls)
    return np.divide(ours, theirs)


def times():
    for header, costs, sizes in (
        (["Gaussian auto / fixed", "/ none", "Tyler auto / fixed", "/ none"], cost_of_auto, SIZES),
        (["warm / cold: jit.tyler", "covariances"], cost_of_a_start, SIZES),
        (["complex / pyRiemann: covariances", "jit.tyler"], cost_of_complex, [(12, 3), (66, 22), *SIZES]),
    ):
        print_table(["window", *header], ((f"{n} × {p}", *map(figure, costs(n, p))) for n, p in sizes))


if __name__ == "__main__":
    for name in sys.argv[1:] or ("ridge", "recordings", "time"):
        {"ridge": ridge, "recordings": recordings, "time": times}[name]()
