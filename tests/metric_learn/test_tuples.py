"""`Constraints`, and the classifiers of pairs, triplets and quadruplets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, fbeta_score, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from benchmarks import data
from benchmarks import methods_costs as costs
from rgml_numba import metric_learn as ml
from rgml_numba.metric_learn.constraints import wrap_pairs

X, y = data.load("iris")
ENDS = ml.Constraints(y).positive_negative_pairs(100, random_state=0)
PAIRS, SIGNS = wrap_pairs(X, ENDS)
SOME = np.where(np.arange(150) % 3, y, -1 - y)


@pytest.mark.parametrize("estimator", [ml.ITML(), ml.MMC(), ml.SDML(5e-4)], ids=repr)
@pytest.mark.parametrize("scoring", [None, "f1", "roc_auc"])
def test_pair_classifiers_cross_validate(estimator, scoring):
    assert cross_val_score(estimator, PAIRS, SIGNS, scoring=scoring, cv=2).min() > 0.8


def test_a_grid_search_takes_indicators():
    search = GridSearchCV(ml.ITML(preprocessor=X), {"gamma": [1e-9, 1.0]}, cv=2)
    assert search.fit(*wrap_pairs(np.arange(150), ENDS)).best_params_ == {"gamma": 1.0}


def test_a_pair_is_similar_up_to_the_threshold():
    fitted = ml.MMC().fit(PAIRS, SIGNS)
    distances = fitted.pair_distance(PAIRS)
    assert fitted.score(PAIRS, SIGNS) == roc_auc_score(SIGNS, -distances)
    assert_array_equal(
        fitted.set_threshold(distances[5]).predict(PAIRS), np.where(distances > distances[5], -1, 1)
    )
    for wrong in ("near", None, [1, 2], np.nan):
        with pytest.raises(ValueError, match="one real number"):
            fitted.set_threshold(wrong)
    with pytest.raises(NotFittedError):
        ml.MMC().set_threshold(1.0)


def rate_if_other_holds(label):
    return lambda truth, guess: (
        recall_score(truth, guess, pos_label=label) * (recall_score(truth, guess, pos_label=-label) >= 0.7)
    )


@pytest.mark.parametrize(
    ("options", "merit"),
    [
        ({}, accuracy_score),
        ({"strategy": "f_beta", "beta": 0.3}, lambda truth, guess: fbeta_score(truth, guess, beta=0.3)),
        ({"strategy": "max_tpr", "min_rate": 0.7}, rate_if_other_holds(1)),
        ({"strategy": "max_tnr", "min_rate": 0.7}, rate_if_other_holds(-1)),
    ],
)
def test_no_threshold_beats_the_calibrated_one(options, merit):
    pairs, signs = np.round(PAIRS[::5]), SIGNS[::5] * np.resize([1, 1, 1, -1], 40)
    fitted = ml.SDML(1e-5).fit(pairs, signs, calibration_params=options)
    assert fitted.threshold_ == fitted.calibrate_threshold(pairs, signs, **options).threshold_
    distances = fitted.pair_distance(pairs)
    best = max(merit(signs, np.where(distances <= limit, 1, -1)) for limit in np.unique(distances))
    assert merit(signs, fitted.predict(pairs)) == pytest.approx(best)


def test_calibration_may_reject_every_pair():
    fitted = ml.MMC().fit(PAIRS, SIGNS).calibrate_threshold(PAIRS[:150], -SIGNS[:150], "max_tnr", 0.0)
    assert set(fitted.predict(X[[[0, 0], [0, 1]]])) == {-1}


@pytest.mark.parametrize(
    "options", [{"strategy": "best"}, {"strategy": "max_tpr"}, {"strategy": "f_beta", "beta": "1"}]
)
def test_a_bad_strategy_is_refused_before_the_fit(options):
    with pytest.raises(ValueError, match=r"strategy|min_rate|beta"):
        ml.ITML().fit(None, None, calibration_params=options)


@pytest.mark.parametrize(
    ("estimator", "tuples", "far"),
    [
        (ml.SCML(n_basis=40, random_state=0), ml.Constraints(y).generate_knntriplets(X, 2, 2), [0, 2]),
        (ml.LSML(), np.column_stack(ENDS), [2, 3]),
    ],
    ids=["triplets", "quadruplets"],
)
def test_comparisons_are_judged_by_their_margin(estimator, tuples, far):
    fitted = clone(estimator).set_params(preprocessor=X).fit(tuples)
    margins = fitted.pair_distance(tuples[:, far]) - fitted.pair_distance(tuples[:, :2])
    assert_allclose(fitted.decision_function(X[tuples]), margins)
    assert_array_equal(fitted.predict(tuples), np.where(margins > 0, 1, -1))
    assert fitted.score(tuples) == np.mean(margins > 0) > 0.9
    assert_array_equal(clone(estimator).fit(X[tuples]).components_, fitted.components_)


def test_scml_takes_a_basis_and_triplets_whose_points_coincide():
    triplets = np.vstack([ml.Constraints(y).generate_knntriplets(X, 1, 1), [(0, 1, 0), (0, 1, 1)]])
    fitted = ml.SCML(basis=np.eye(4)).fit(X[triplets])
    M = fitted.get_mahalanobis_matrix()
    assert_allclose(M, np.diag(M.diagonal()), atol=1e-9)
    assert costs.scml(fitted.components_, X, triplets) < costs.scml(np.eye(4), X, triplets)


def test_lsml_weights_count_as_repeats():
    fours, counts = X[np.column_stack(ENDS)[:, ::-1]], np.arange(100) % 3
    weighted, repeated = ml.LSML().fit(fours, counts), ml.LSML().fit(np.repeat(fours, counts, axis=0))
    assert_allclose(weighted.components_, repeated.components_, atol=1e-5)
    assert_allclose(weighted.w_, counts / counts.sum())


def test_pairs_use_known_labels_and_follow_the_seed():
    a, b, c, d = drawn = ml.Constraints(SOME).positive_negative_pairs(300, random_state=1)
    assert np.all((SOME[a] == SOME[b]) & (SOME[c] != SOME[d]) & (SOME[np.array(drawn)] >= 0))
    assert_array_equal(
        drawn, ml.Constraints(SOME).positive_negative_pairs(300, False, np.random.RandomState(1))
    )


def test_a_small_class_gets_its_share_of_the_pairs():
    labels = np.repeat([0, 1], [900, 100])
    first = ml.Constraints(labels).positive_negative_pairs(2000, random_state=0)[0]
    assert labels[first].mean() == pytest.approx(0.1, abs=0.02)


def test_too_few_pairs_are_all_taken_with_a_warning():
    for same_length, lengths in ((False, [2, 2, 4, 4]), (True, [2] * 4)):
        with pytest.warns(UserWarning, match="2 similar and 4 dissimilar"):
            assert [*map(len, ml.Constraints([0, 0, 1]).positive_negative_pairs(9, same_length))] == lengths


def test_triplets_name_rows_of_the_whole_table():
    rows = X + np.random.default_rng(0).normal(0, 1e-3, X.shape)
    anchors, near, far = ml.Constraints(SOME).generate_knntriplets(rows, 1, 1).T
    apart = np.where((SOME >= 0) & ~np.eye(150, dtype=bool), cdist(rows, rows), np.inf)[anchors]
    assert sorted(anchors) == np.flatnonzero(SOME >= 0).tolist()
    for found, allowed in ((near, y[anchors, None] == y), (far, y[anchors, None] != y)):
        assert_array_equal(found, np.where(allowed, apart, np.inf).argmin(axis=1))
    with pytest.warns(UserWarning, match="49 classmates"):
        assert len(ml.Constraints(y).generate_knntriplets(X, 60, 1)) == 150 * 49


def test_chunks_hold_known_classmates():
    chunks = ml.Constraints(SOME).chunks(20, 3, random_state=0)
    assert np.bincount(chunks + 1).tolist() == [90] + [3] * 20
    assert all(np.ptp(SOME[chunks == chunk]) == 0 <= SOME[chunks == chunk][0] for chunk in range(20))
