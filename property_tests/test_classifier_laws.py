import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import approx_fprime
from scipy.special import softmax

import rgml_numba as rg
from rgml_numba.classifier.blend import BlendCost
from rgml_numba.classifier.experts.centroids import clusters_of, originals_of
from rgml_numba.classifier.labels import UNCHECKED, Labelling
from rgml_numba.classifier.noise import NoiseModel, given_labels
from rgml_numba.data.shares import with_loans

seeds = st.integers(0, 2**32 - 1)


def some_labels(rng, n, classes):
    verified = np.where(rng.random(n) < 0.3, rng.integers(classes, size=n), UNCHECKED)
    return Labelling(rng.integers(classes, size=n), verified, rng.uniform(0.5, 2, n))


@given(seeds, st.integers(2, 6))
def test_the_verdict_is_bayes_rule(seed, classes):
    rng = np.random.default_rng(seed)
    probabilities, confusion = (softmax(3 * rng.normal(size=(n, classes)), axis=1) for n in (9, classes))
    labels = some_labels(rng, 9, classes)
    posterior, likelihoods = given_labels(probabilities, labels, confusion)
    for row, (label, checked) in enumerate(zip(labels.given, labels.verified, strict=True)):
        joint = [
            probabilities[row, k] * confusion[k, label] * (checked in (k, UNCHECKED)) for k in range(classes)
        ]
        assert likelihoods[row] == pytest.approx(sum(joint))
        assert posterior[row] == pytest.approx(np.divide(joint, sum(joint)))


@given(seeds, st.integers(2, 5))
def test_the_blends_gradient_matches_finite_differences(seed, classes):
    rng = np.random.default_rng(seed)
    mistakes = NoiseModel.among(
        rng.uniform(0, 9, (classes, classes)), softmax(rng.normal(size=classes) / 2), 0.7
    )
    cost = BlendCost(rng.normal(size=(3, 20, classes)), some_labels(rng, 20, classes), mistakes)
    x = rng.uniform(0.1, 0.4, 3 + classes + len(mistakes.units))
    assert cost(x)[1] == pytest.approx(approx_fprime(x, lambda x: cost(x)[0]), abs=1e-4, rel=1e-5)


@given(seeds, st.integers(3, 60), st.integers(1, 12))
def test_a_cluster_has_three_rows_or_more_even_among_ties(seed, n, groups):
    rng = np.random.default_rng(seed)
    rows, codes = rng.integers(3, size=(n, 2)).astype(float), rng.integers(groups, size=n)
    sizes = np.bincount(clusters_of(rows, codes))
    assert 3 <= sizes.min() <= sizes.max() <= 5


@given(seeds, st.integers(3, 20))
def test_no_row_has_more_than_two_fifths_of_a_class_mean(seed, n):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, 2))[np.r_[:n, rng.integers(n, size=n)]]
    members = rng.lognormal(0, 3, (2 * n, 4)) * (rng.random((2 * n, 4)) < 0.2)
    originals = originals_of(rows)
    for before, after in zip(members.T, with_loans(rows, members, originals).T, strict=True):
        assert np.bincount(originals, after).max() <= 0.4 * after.sum() * (1 + 1e-12)
        assert (after >= before).all()


@given(st.data(), st.integers(3, 14), st.integers(1, 4))
def test_any_small_table_gives_probabilities_or_a_clear_error(data, n, p):
    X = data.draw(
        arrays(float, (n, p), elements=st.sampled_from([0, 1, 2, -3.5, 1e-3, 1e7]), fill=st.nothing())
    )
    y = data.draw(arrays(int, n, elements=st.integers(0, 3), fill=st.nothing()))
    try:
        model = rg.fit(rg.NoiseAware(), X, y)
    except ValueError as error:
        cause = str(error)
    else:
        assert rg.predict_proba(model, X).sum(axis=1) == pytest.approx(1)
        assert ((model.label_trust >= 0) & (model.label_trust <= 1)).all()
        return
    assert any(known in cause for known in ("one class", "no usable pair", "constant")), cause
