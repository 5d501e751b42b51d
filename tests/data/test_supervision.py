"""Pairs, triplets and partly labelled rows in place of labels."""

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from benchmarks.methods_costs import draw_pairs
from rgml_numba.evaluation import knn_error


def wine_error(halves, method, supervise):
    (X, y), (X_test, y_test) = halves("wine")
    metric = rg.fit(method, X, supervise(y))
    return knn_error(rg.transform(metric, X_test), y_test, rg.transform(metric, X), y)


@pytest.mark.parametrize("method", [rg.GMML(), rg.ITML(), rg.MMC()], ids=repr)
def test_pairs_teach_a_metric(halves, method):
    assert wine_error(halves, method, lambda y: rg.Pairs(*draw_pairs(y, 300))) < 0.1


def test_triplets_teach_a_metric(halves):
    def triplets(y):
        drawn = np.random.default_rng(0).integers(len(y), size=(5000, 3))
        return rg.Triplets(drawn[(y[drawn[:, 0]] == y[drawn[:, 1]]) & (y[drawn[:, 0]] != y[drawn[:, 2]])])

    assert wine_error(halves, rg.LMNN(), triplets) < 0.1


@pytest.mark.parametrize("method", [rg.GMML(), rg.ITML(), rg.MMC(), rg.LMNN(), rg.NCA()], ids=repr)
def test_partly_labelled_rows_teach_a_metric(halves, method):
    assert (
        wine_error(halves, method, lambda y: rg.PartlyLabelled(np.where(np.arange(len(y)) % 3, y, -1))) < 0.15
    )


def test_unlabelled_rows_form_no_class(halves):
    (X, y), _ = halves("wine")
    partly = rg.fit(rg.GMML(), X, rg.PartlyLabelled([*y[:60], *["?"] * 29], unlabelled="?"))
    assert partly.classes == (0, 1, 2)
    alone = rg.mahalanobis_matrix(rg.fit(rg.GMML(), X[:60], y[:60]))
    np.testing.assert_allclose(rg.mahalanobis_matrix(partly), alone, rtol=1e-7)


@pytest.mark.parametrize("marker", [-1, None, np.nan, pd.NA], ids=repr)
def test_missing_values_are_unlabelled_whatever_the_marker(marker):
    rows, labels = rg.PartlyLabelled(["a", None, np.nan, marker, "b", pd.NA], marker).labelled(6)
    assert (rows.tolist(), labels) == ([0, 4], ["a", "b"])


def test_positions_are_copied_and_frozen():
    positions = np.array([[0, 1]])
    pairs = rg.Pairs(positions)
    positions[0, 0] = 5
    assert pairs == rg.Pairs([(0, 1)], [])
    assert not pairs.similar.flags.writeable


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: rg.Pairs([], []), "empty"),
        (lambda: rg.Pairs([0, 1]), r"shape \(m, 2\)"),
        (lambda: rg.Pairs([[0, -1]]), "-1 at row 0, column 1"),
        (lambda: rg.Pairs([[0, 1.5]]), "non-negative integers"),
        (lambda: rg.Pairs([[0, np.nan]]), "non-negative integers"),
        (lambda: rg.Pairs([[True, False]]), "booleans"),
        (lambda: rg.Pairs([[0, 1]], [[0, 1], [2, 2]]), r"dissimilar\[1\] sets row 2 apart from itself"),
        (lambda: rg.Quadruplets([]), "empty"),
        (lambda: rg.Quadruplets([[0, 1, 2]]), r"shape \(m, 4\)"),
        (lambda: rg.Quadruplets([[0, 1, 2, 2]]), "apart from itself"),
        (lambda: rg.Quadruplets([[0, 1, 2, 3]], [-1]), "weights is negative"),
        (lambda: rg.Triplets([]), "empty"),
        (lambda: rg.Triplets([[0, 1]]), r"shape \(m, 3\)"),
        (lambda: rg.Triplets([[0, 1, 1]]), "apart from itself"),
        (lambda: rg.PartlyLabelled([-1, None]), "no labelled row"),
        (lambda: rg.PartlyLabelled([[0, 1], [1, 0]]), "hashable"),
        (lambda: rg.PartlyLabelled([0, 1], unlabelled=[0]), "the one label"),
    ],
)
def test_bad_supervision_names_its_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


@pytest.mark.parametrize(
    ("method", "y", "cause"),
    [
        (rg.ITML(), rg.Pairs([[0, 4]], [[0, 2]]), r"similar\[0\] names row 4"),
        (rg.LMNN(), rg.Triplets([[0, 1, 9]]), "X has 4 rows"),
        (rg.LSML(), rg.Quadruplets([[0, 1, 2, 9]]), "X has 4 rows"),
        (rg.MMC(), rg.Pairs([[0, 2]]), "no usable dissimilar pair: there is none"),
        (rg.ITML(), rg.Pairs([[0, 2]], [[0, 1]]), "dissimilar pair: each one joins identical rows"),
        (rg.MMC(), rg.Triplets([[0, 1, 2]]), "needs labels or Pairs as y, not Triplets"),
        (rg.LMNN(), rg.Pairs([[0, 1]]), "needs labels or Triplets as y, not Pairs"),
        (rg.NCA(), rg.PartlyLabelled([0, 1, -1]), "lengths must match"),
    ],
)
def test_supervision_must_suit_the_method_and_the_rows(method, y, cause):
    with pytest.raises(ValueError, match=cause):
        rg.fit(method, [[0, 0], [0, 0], [1, 2], [3, 1]], y)


def test_pairs_take_no_row_weights():
    with pytest.raises(ValueError, match="sample_weight cannot be combined with Pairs"):
        rg.fit(rg.MMC(), np.eye(3), rg.Pairs([[0, 1]], [[0, 2]]), sample_weight=[1, 1, 1])


def test_triplets_that_can_all_be_met_stop_early_and_near_the_minimum():
    rng, anchors = np.random.default_rng(0), np.arange(3000)
    X = rng.normal(size=(3000, 40)) + 0.8 * rng.normal(size=(30, 40))[anchors % 30]
    steps = np.c_[0 * anchors, 30 * rng.integers(1, 100, 3000), rng.integers(1, 30, 3000)]
    triplets = rg.Triplets((anchors[:, None] + steps) % 3000)
    default, strict = (rg.fit(method, X, triplets).solution for method in (rg.LMNN(), rg.LMNN(tol=5e-7)))
    assert default.iterations < 0.8 * strict.iterations
    assert default.cost == pytest.approx(strict.cost, rel=0.02)


def test_partial_labels_take_weights_as_labels_do():
    rows, labels = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 4 - 1
    weights, known = 1.0 + np.arange(60) % 5, labels >= 0
    partial = rg.fit(rg.GMML(), rows, rg.PartlyLabelled(labels), sample_weight=weights)
    alone = rg.fit(rg.GMML(), rows[known], labels[known], sample_weight=weights[known])
    np.testing.assert_allclose(rg.mahalanobis_matrix(partial), rg.mahalanobis_matrix(alone))
