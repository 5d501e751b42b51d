"""RGML and Auto on continuous, multi-label and hierarchical targets: python -m benchmarks.supervision

metric-learn 0.7 is installed in an environment of its own. Set RGML_CACHE_DIR to keep MLKR's fits between runs.
"""

from types import SimpleNamespace

import numpy as np
from sklearn import datasets
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data
from benchmarks.auto import cached, timed
from benchmarks.beside_metric_learn import peer_process
from benchmarks.timing import print_table

METHODS = {"RGML": rg.RGML(), "Auto": rg.Auto()}


def halves(X, y, split):
    return train_test_split(scale(X), y, test_size=0.5, random_state=split)


def diabetes(split):
    return halves(*datasets.load_diabetes(return_X_y=True), split)


def friedman(split, outlying=0.05):
    """Friedman's first problem with 15 columns of noise. Some training targets are off by ten spreads."""
    X, X_test, y, y_test = halves(*datasets.make_friedman1(800, 20, noise=1, random_state=split), split)
    rng = np.random.default_rng(split)
    return X, X_test, y + (rng.random(len(y)) < outlying) * rng.normal(0, 10 * y.std(), len(y)), y_test


@cached(ignore=["peer"])
def mlkr(peer, X, y):
    return peer("MLKR", SimpleNamespace(data=(X, y), options={}))


def spaces(X, X_test, y, split):
    """Each method's name, its training and test rows, and its seconds."""
    yield "standardising", X, X_test, 0.0
    for name, method in METHODS.items():
        model, seconds = timed(rg.fit, method, X, y, seed=split)
        yield name, rg.transform(model, X), rg.transform(model, X_test), seconds


def means(trials):
    """From a method's name and its scores for each split, to its mean scores."""
    figures = {}
    for name, *values in trials:
        figures.setdefault(name, []).append(values)
    return {name: np.mean(values, axis=0) for name, values in figures.items()}


def show(title, scores, trials):
    print_table([title, *scores], ([name, *(f"{x:.3g}" for x in row)] for name, row in means(trials).items()))


def regression(task, splits, peer=None):
    for split in range(splits):
        X, X_test, y, y_test = task(split)
        contenders = list(spaces(X, X_test, rg.Continuous(y), split))
        if peer is not None:
            components, seconds = mlkr(peer, X, y)
            contenders.append(("metric-learn's MLKR", X @ components.T, X_test @ components.T, seconds))
        for name, known, asked, seconds in contenders:
            misses = KNeighborsRegressor(5).fit(known, y).predict(asked) - y_test
            yield name, np.sqrt(np.mean(misses**2)), np.abs(misses).mean(), seconds


def tagged(splits):
    """Six labels, each set by two of eight columns, among 16 columns of noise."""
    for split in range(splits):
        rng = np.random.default_rng(split)
        X = rng.normal(size=(1200, 24))
        labels = X[:, :6] + np.abs(X[:, 2:8]) + rng.normal(0, 0.3, (1200, 6)) > 1.2
        X, X_test, labels, test_labels = halves(X, labels, split)
        for name, known, asked, _ in spaces(X, X_test, rg.MultiLabel(labels), split):
            guesses = KNeighborsClassifier(5).fit(known, labels).predict(asked)
            yield name, 100 * f1_score(test_labels, guesses, average="micro")


def made_up_tree(split):
    """Four branches of four leaves. Branches differ in 4 columns, leaves in 12 others, and 8 are noise."""
    rng = np.random.default_rng(split)
    leaves = rng.integers(16, size=1200)
    centres = np.hstack(
        [rng.normal(0, 0.8, (4, 4)).repeat(4, axis=0), rng.normal(0, 0.6, (16, 12)), np.zeros((16, 8))]
    )
    return rng.normal(centres[leaves]), np.column_stack([leaves // 4, leaves])


def letters(split):
    """1,600 of the letters, grouped by their strokes."""
    groups = ("AKMNVWXYZ", "EFHILT", "BDPR", "CGJOQSU")
    branches = np.array([next(k for k, g in enumerate(groups) if chr(65 + c) in g) for c in range(26)])
    X, y = data.load("letters")
    rows = np.random.default_rng(split).permutation(len(y))[:1600]
    return X[rows], np.column_stack([branches[y[rows]], y[rows]])


def hierarchy(task, splits):
    """A mistake has height 1 if it stays within the branch, and 2 if not."""
    for split in range(splits):
        X, X_test, paths, test_paths = halves(*task(split), split)
        branch_of = np.zeros(paths[:, 1].max() + 1, int)
        branch_of[paths[:, 1]] = paths[:, 0]
        for kind, y in (("flat labels", paths[:, 1]), ("Hierarchy", rg.Hierarchy(paths))):
            for name, known, asked, _ in list(spaces(X, X_test, y, split))[1:]:
                guesses = KNeighborsClassifier(5).fit(known, paths[:, 1]).predict(asked)
                wrong, far = guesses != test_paths[:, 1], branch_of[guesses] != test_paths[:, 0]
                yield f"{name}, {kind}", 100 * wrong.mean(), 100 * far.mean(), 1 + far.sum() / wrong.sum()


def main():
    with threadpool_limits(1), peer_process() as peer:
        X, _, y, _ = diabetes(0)
        list(spaces(X, X, rg.Continuous(y), 0))  # compiles before anything is timed
        scores = "RMSE of 5-NN", "mean absolute error", "seconds"
        for task, few in ((diabetes, 4), (friedman, 2)):  # MLKR is too slow for many splits
            show(f"{task.__name__}, 20 splits", scores, regression(task, 20))
            show(f"{task.__name__}, {few} splits", scores, regression(task, few, peer))
        show("six labels", ["micro-F1 of 5-NN, %"], tagged(5))
        scores = "5-NN error, %", "in the wrong branch, %", "mean height of a mistake"
        show("made-up tree", scores, hierarchy(made_up_tree, 5))
        show("Letters", scores, hierarchy(letters, 5))


if __name__ == "__main__":
    main()
