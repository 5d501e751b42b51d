"""Each expert alone, behind the interface that they share."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import datasets
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from rgml_numba.classifier.ensemble import EXPERTS
from rgml_numba.classifier.experts import ridge
from rgml_numba.classifier.experts.centroids import originals_of
from rgml_numba.classifier.experts.forest import fit_forest
from rgml_numba.classifier.experts.interface import Points, TrainingSet


def training_of(X, codes, class_count=None, trust=None):
    ones, count = np.ones(len(X)), class_count or codes.max() + 1
    trust = ones if trust is None else trust
    return TrainingSet(Points(X, X), originals_of(X), codes, count, ones, trust, 0, 1, True)


def guesses(expert, X):
    return expert.evidence(Points(X, X)).argmax(axis=1)


@pytest.fixture(scope="module")
def blobs():
    return datasets.make_blobs(150, centers=3 * np.eye(3), cluster_std=0.5, random_state=0)


@pytest.mark.parametrize("kind", EXPERTS)
def test_an_expert_follows_the_trusted_labels_and_scores_an_empty_class(blobs, kind):
    X, y = blobs
    wrong = np.arange(len(y)) % 5 < 3
    expert = EXPERTS[kind](training_of(X, np.where(wrong, (y + 1) % 3, y), 4, np.where(wrong, 1e-4, 1)))
    evidence = expert.evidence(Points(X, X))
    assert evidence.shape == (150, expert.outputs) == (150, 4)
    assert np.isfinite(evidence).all()
    assert np.mean(evidence[:, :3].argmax(axis=1) == y) > 0.97


@pytest.mark.parametrize("kind", ["forest", "scaled ridge"])
def test_a_few_columns_that_matter_are_found_among_many(kind):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 12))
    y = ((X[:, 0] > 0.2) & (X[:, 1] < 0.4)).astype(int)
    found, plain = (guesses(EXPERTS[name](training_of(X[:400], y[:400])), X[400:]) for name in (kind, "ridge"))
    assert np.mean(found != y[400:]) < 0.7 * np.mean(plain != y[400:])


def test_the_ridge_is_weighted_ridge_regression_on_nystroems_features(blobs):
    X, y = blobs
    trust = np.linspace(0.1, 1, len(y))
    expert = ridge.fit_ridge(training_of(X, y, trust=trust))
    nystroem = Nystroem(lambda a, b: np.exp(-np.linalg.norm(a - b)), n_components=len(expert.landmarks))
    features, targets = nystroem.fit(expert.landmarks).transform(X * expert.scales), ridge._GAIN * np.eye(3)[y]
    targets -= np.average(targets, axis=0, weights=trust)
    expected = Ridge(ridge._RIDGE, fit_intercept=False).fit(features, targets, trust).predict(features)
    assert expert.evidence(Points(X, X)) == pytest.approx(expected, abs=1e-3)


def test_some_landmarks_come_close_to_all(blobs, monkeypatch):
    X, y = blobs
    whole = ridge.fit_ridge(training_of(X, y)).evidence(Points(X, X))
    monkeypatch.setattr(ridge, "_LANDMARKS", 30)
    sparse = ridge.fit_ridge(training_of(X, y))
    assert len(sparse.landmarks) == 30
    assert np.abs(sparse.evidence(Points(X, X)) - whole).mean() < 0.05 * np.abs(whole).mean()


def test_rounding_does_not_choose_among_equally_pure_cuts(blobs):
    rng = np.random.default_rng(0)
    X, y, trust = blobs[0], rng.integers(3, size=150), rng.uniform(0.5, 1, 150)
    first, second = (fit_forest(training_of(X, y, trust=each)) for each in (trust, np.nextafter(trust, 0)))
    assert np.array_equal(first.tests, second.tests)


@pytest.mark.parametrize("size", [1, 2])
def test_the_trees_cannot_tell_just_where_the_rows_of_a_tiny_class_were(blobs, size):
    X, y = blobs[0], np.r_[[3] * size, blobs[1][size:]]
    moved = np.r_[(X[:size] + X[:size].round()) / 2, X[size:]]
    assert fit_forest(training_of(moved, y)) == fit_forest(training_of(X, y))


def test_the_forests_kernel_agrees_with_a_walk_in_python(blobs):
    X, y = blobs[0].round(), blobs[1]
    forest = fit_forest(replace(training_of(X, y), effort=0.05))
    shares = np.zeros((len(X), 3))
    for root in forest.roots:
        for row, votes in zip(X, shares, strict=True):
            node = root
            while forest.tests[node] >= 0:
                node = root + forest.links[node] + (row[forest.tests[node]] > forest.values[node])
            while node is not None:
                votes[-1 - forest.tests[node]] += float(forest.values[node]) / len(forest.roots)
                node = root + forest.links[node] if forest.links[node] else None
    assert shares.sum(axis=1) == pytest.approx(1)
    assert forest.evidence(Points(X, X)) == pytest.approx(np.log(shares + forest.floor))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("links", 0),
        ("links", -1),
        ("links", 10**6),
        ("tests", 3),
        ("tests", -4),
        ("roots", 1),
        ("roots", 10**6),
    ],
)
def test_a_damaged_forest_never_reaches_the_kernel(blobs, field, value):
    forest = fit_forest(replace(training_of(*blobs), effort=0.05))
    damaged = getattr(forest, field).astype(np.int64)
    damaged[0] = value
    with pytest.raises(ValueError, match=field[:-1]):
        replace(forest, **{field: damaged})
