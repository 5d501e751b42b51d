"""Ways of making labels wrong that imitate people, who err on the hard rows, and faulty processes."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from rgml_numba.evaluation import mislabel


def at_random(X, y, rate, seed):
    """Any row, to any other class."""
    return mislabel(y, rate, seed)


def next_class(X, y, rate, seed):
    """Any row, to the next class."""
    return np.where(mislabel(y, rate, seed) != y, (y + 1) % (y.max() + 1), y)


def glance(X, y, rate, seed):
    """Someone who knows the classes, but sees each row blurred: the least clear rows go to a close class."""
    generator, X = np.random.default_rng(seed), scale(X)
    expert = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1).fit(X, y)
    scores = expert.predict_log_proba(X + generator.standard_normal(X.shape))
    own = scores[np.arange(len(y)), y].copy()
    scores[np.arange(len(y)), y] = -np.inf
    return _changed(y, scores.argmax(axis=1), scores.max(axis=1) - own, rate)


def novices(X, y, rate, seed):
    """Ten people share the rows, and each goes by two examples of every class. Their errors are consistent."""
    generator, X = np.random.default_rng(seed), scale(X)
    answers = y.copy()
    for rows in np.array_split(generator.permutation(len(y)), 10):
        examples = np.concatenate([generator.choice(np.flatnonzero(y == k), 2) for k in np.unique(y)])
        answers[rows] = KNeighborsClassifier(1).fit(X[examples], y[examples]).predict(X[rows])
    return _changed(y, answers, (answers != y) + generator.random(len(y)), rate)


def segment(X, y, rate, seed):
    """A whole segment, cut by one column, is always recorded as one class. A model learns that as the truth."""
    generator = np.random.default_rng(seed)
    column, label = generator.choice(np.flatnonzero(X.std(axis=0))), generator.choice(y)
    ranks = np.lexsort((generator.random(len(y)), X[:, column])).argsort()
    return _changed(y, label, np.where(y == label, -1, ranks), rate)


def mixed(X, y, rate, seed):
    """Uniform, human-like and systematic mistakes, in random proportions."""
    given, rates = y, rate * np.random.default_rng(seed).dirichlet(np.ones(3))
    for kind, part in zip((at_random, glance, segment), rates, strict=True):
        given = np.where(given == y, kind(X, y, part, seed), given)
    return given


def _changed(y, answers, urge, rate):
    """The labels, with the answers of the rows that have the most urge."""
    return np.where(urge > np.quantile(urge, 1 - rate), answers, y)
