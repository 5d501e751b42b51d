"""Large tables of several shapes, each as its training and its test rows."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from benchmarks import data
from benchmarks.classifier_peers import one_hot
from rgml_numba.evaluation import split_rows


def _halves(name):
    frame = pd.read_csv(data.DATA_DIR / "large" / f"{name}.csv", na_values=[" "])
    y = np.unique(frame.pop(frame.columns[-1]), return_inverse=True)[1]
    train, test = split_rows(y, seed=0)
    X = one_hot(frame.drop(columns="customerID", errors="ignore"), train)
    return (X[train], y[train]), (X[test], y[test])


def _cut(X, y, n):
    return (X[:n], y[:n]), (X[n:], y[n:])


def _drawn(scores, rng):
    return (3 * scores + rng.logistic(size=len(scores)) > 0).astype(int)


def interactions():
    """20,000 rows of 30 columns, and two classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 30))
    X[:, 20:] = X[:, 20:] > 0.5
    a, b, c, d, e, f = X.T[:6]
    scores = 2 * np.sign(a * b) * X[:, 20] + 2 * (c > 0.5) * (d < 0) + np.sin(3 * e) + f * X[:, 21] - 0.5
    return _cut(X, _drawn(scores, rng), 20_000)


def wide():
    """12,000 rows of 200 columns, and two classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(22_000, 200))
    scores = X[:, :40] @ rng.normal(size=40) / 4 + 2 * (X[:, 41] > 0.5) * (X[:, 42] > 0) - 0.3
    return _cut(X, _drawn(scores, rng), 12_000)


def long():
    """120,000 rows of 20 columns, and three bands of Friedman's first function."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(150_000, 20))
    a, b, c, d, e = X.T[:5]
    scores = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(X))
    return _cut(X, np.digitize(scores, [12, 17]), 120_000)


def clusters():
    """12,000 rows of 40 columns, and five classes of three clusters each."""
    shape = {"n_informative": 12, "n_redundant": 4, "n_classes": 5, "n_clusters_per_class": 3}
    return _cut(*make_classification(32_000, 40, **shape, flip_y=0, random_state=0), 12_000)


def boxes():
    """12,000 rows of 20 columns, and 24 classes between thresholds."""
    X = np.random.default_rng(0).normal(size=(22_000, 20))
    a, b, c, d, e, f = X.T[:6]
    y = (
        12 * (a > 0)
        + 4 * np.digitize(b + f / 10, [-0.5, 0.5])
        + np.digitize(np.where(e > 0, c, d), [-0.7, 0, 0.7])
    )
    return _cut(X, y, 12_000)


LARGE_TABLES = {
    "adult": lambda: _halves("adult"),
    "telco": lambda: _halves("telco"),
    "letters": lambda: data.halves("letters"),
    "banking77": data.banking77,
} | {made.__name__: made for made in (interactions, wide, long, clusters, boxes)}
