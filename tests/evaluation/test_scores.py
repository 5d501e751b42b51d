import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier

from rgml_numba import evaluation as ev
from rgml_numba.evaluation.scores import _sample_pairs


def blobs(n, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, n, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    return rng.normal(size=(n, 3)) + y[:, None], y


@pytest.mark.parametrize("k", [1, 4, 5])
def test_knn_error_is_scikit_learns(k):
    (Z, y), (references, labels) = blobs(200), blobs(100, classes=3, seed=1)
    names = np.array(list("dbca"))
    expected = 1 - KNeighborsClassifier(k).fit(references, names[labels]).score(Z, names[y])
    assert ev.knn_error(Z, names[y], references, names[labels], k) == pytest.approx(expected)


def test_knn_error_without_references_leaves_one_out():
    Z, y = blobs(40)
    assert ev.knn_error(Z, y) == pytest.approx(
        1 - cross_val_score(KNeighborsClassifier(), Z, y, cv=LeaveOneOut()).mean()
    )


def test_retrieval_of_a_worked_example():
    # The relevant references come 1st, 3rd and 5th. The query labelled "z" has none and is left out.
    scores = ev.retrieval([[0], [9]], ["a", "z"], [[5], [4], [3], [2], [1]], list("ababa"), k=2)
    assert (scores.precision_at_k, scores.recall_at_k, scores.hit_rate_at_k) == pytest.approx((1 / 2, 1 / 3, 1))
    assert scores.mean_average_precision == pytest.approx((1 + 2 / 3 + 3 / 5) / 3)
    assert scores.map_at_r == pytest.approx((1 + 2 / 3) / 3)


def test_mean_average_precision_is_scikit_learns():
    Z, y = blobs(60)
    table = cdist(Z, Z)
    each = [average_precision_score(np.delete(y == y[i], i), -np.delete(table[i], i)) for i in range(60)]
    assert ev.retrieval(Z, y).mean_average_precision == pytest.approx(np.mean(each))


def test_a_collapsed_space_earns_nothing():
    y = np.repeat([0, 1], 10)
    assert ev.retrieval(np.zeros((20, 2)), y).map_at_r == 0
    collapsed = ev.verification(np.zeros((20, 2)), y)
    assert (collapsed.auc, collapsed.equal_error_rate) == (0.5, 0.5)


def test_verification_over_all_pairs():
    Z, y = blobs(150)
    distances, alike = pdist(Z), pdist(y[:, None]) == 0
    result = ev.verification(Z, y)
    assert result.auc == pytest.approx(roc_auc_score(alike, -distances))
    threshold = np.quantile(distances[~alike], result.equal_error_rate)
    assert np.mean(distances[alike] > threshold) == pytest.approx(result.equal_error_rate, abs=1e-3)
    middle = len(result.thresholds) // 2
    accepted = distances[alike] <= result.thresholds[middle] + 1e-12
    assert accepted.mean() == pytest.approx(result.true_accept_rate[middle])


def test_separable_pairs_have_no_error():
    result = ev.verify_pairs([0.1, 0.2, 3, 4], [True, True, False, False])
    assert (result.auc, result.equal_error_rate) == (1, 0)


def test_sampled_pairs_are_uniform_within_each_kind():
    codes = np.array([1, 0, 2, 1, 0, 1])
    left, right = _sample_pairs(codes, 22_000, np.random.default_rng(0))
    counts = Counter(map(frozenset, zip(left, right, strict=True)))
    assert len(counts) == 15
    for (i, j), count in counts.items():
        assert count == pytest.approx(22_000 / (4 if codes[i] == codes[j] else 11), rel=0.1)


@pytest.mark.parametrize(("n", "rate", "changed"), [(89, 0.05, 5), (100, 0.07, 7), (30, 0, 0), (30, 1, 30)])
def test_mislabel_changes_an_exact_count(n, rate, changed):
    y = np.resize(["a", "b", "c"], n)
    noisy = ev.mislabel(y, rate, seed=3)
    assert ((noisy != y).sum(), set(noisy)) == (changed, set(y))
    np.testing.assert_array_equal(noisy, ev.mislabel(y, rate, seed=3))


def test_mislabel_spreads_evenly_over_the_other_classes_of_any_kind():
    y = [1, "1", None] * 2000
    counts = Counter(zip(y, ev.mislabel(y, 1), strict=True))
    assert list(counts.values()) == pytest.approx([1000] * 6, rel=0.1)


def test_split_rows_is_scikit_learns_and_trains_on_a_lone_row():
    y = blobs(50)[1]
    train, test = train_test_split(np.arange(50), test_size=0.5, stratify=y, random_state=7)
    split = ev.split_rows([*y, 99], seed=7)
    assert (split.train.tolist(), split.test.tolist()) == ([*train, 50], [*test])


def test_split_classes_keeps_each_class_on_one_side():
    y = np.arange(100) % 10
    train, test = ev.split_classes(y, 0.3)
    assert sorted([*train, *test]) == list(range(100))
    assert (len(set(y[train])), len(set(y[test]))) == (7, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ev.knn_error(np.eye(3), [0, 1]), "lengths must match"),
        (lambda: ev.knn_error(np.eye(3), [0, 1, 1], np.eye(3)), "together"),
        (lambda: ev.retrieval(np.eye(3), [0, 1, 2], k=1), "nothing to retrieve"),
        (lambda: ev.retrieval(np.eye(3), [0, 1, 1]), "5 of 2"),
        (lambda: ev.verification(np.eye(3), [0, 0, 0]), "two classes"),
        (lambda: ev.verify_pairs([1, 2], [1, 1]), "both true and false"),
        (lambda: ev.mislabel([0, 0], 0.5), "one class"),
        (lambda: ev.mislabel([0, 1], 15), "at most 1"),
        (lambda: ev.split_rows([0, 1, 2]), "label of its own"),
        (lambda: ev.split_rows([0, 0, 1, 1], 1), "below 1"),
        (lambda: ev.split_classes([0, 1, 2] * 5), "at least 4"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_importing_needs_no_scikit_learn():
    code = "import sys, rgml_numba.evaluation, rgml_numba.datasets; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_labels_match_the_references_whatever_their_spaces():
    assert ev.knn_error([[0], [9]], ["a ", "b"], [[1], [8]], ["a", " b"], k=1) == 0
