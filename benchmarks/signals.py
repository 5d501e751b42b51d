"""Accuracy and time from trials to decisions, beside pyRiemann's OAS and MDM: python -m benchmarks.signals

Scores are balanced accuracies in percent, over the held-out trials of `recordings.load`. A time is that of
fitting and predicting on all of a set's splits.
"""

from functools import partial

from benchmarks.timing import figure, interleaved, on_one_thread, print_table

if __name__ == "__main__":
    on_one_thread()

import numpy as np
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

from benchmarks import recordings
from rgml_numba.estimators import EpochCovariances, NearestMean

PIPELINES = make_pipeline(EpochCovariances(), NearestMean()), make_pipeline(Covariances("oas"), MDM())
SEEDS = range(3)


def score(pipeline, X, y, splits):
    predicted = [clone(pipeline).fit(X[train], y[train]).predict(X[test]) for train, test in splits]
    truth = [y[test] for _, test in splits]
    return 100 * balanced_accuracy_score(np.concatenate(truth), np.concatenate(predicted))


def rows():
    scores = []
    for name in recordings.NAMES:
        draws = ([recordings.load(name, bursts, seed) for seed in SEEDS] for bursts in (False, True))
        scores.append([np.mean([score(p, *each) for each in sets]) for sets in draws for p in PIPELINES])
        runs = (partial(score, pipeline, *recordings.load(name)) for pipeline in PIPELINES)
        ours, theirs = interleaved(*runs, rounds=5, is_warm=True)
        yield name, *(f"{value:.1f}" for value in scores[-1]), figure(1e3 * ours), figure(ours / theirs)
    yield "mean", *(f"{value:.1f}" for value in np.mean(scores, axis=0)), "", ""


if __name__ == "__main__":
    print_table(
        ("set", "ours", "pyRiemann", "ours, with bursts", "pyRiemann, with bursts", "ms", "ratio"), rows()
    )
