import numpy as np
import pytest

import rgml_numba as rg


def test_classes_get_equal_pairs_and_weights_by_rows():
    y = np.repeat([0, 1, 2], [10, 30, 60])
    X = np.column_stack([np.arange(100.0) ** 2, y])
    data = rg.sample_differences(X, y, n_pairs=302)
    assert [len(group) for group in data.groups] == [101, 101, 100]
    np.testing.assert_allclose(data.weights, [0.1, 0.3, 0.6])
    assert not np.concatenate(data.groups)[:, 1].any()


def test_the_seed_decides_the_pairs(halves):
    (X, y), _ = halves("iris")
    assert rg.sample_differences(X, y, seed=3) == rg.sample_differences(X, y, seed=3)
    assert rg.sample_differences(X, y, seed=3) != rg.sample_differences(X, y, seed=4)
    first, second = (rg.sample_differences(X, y, seed=np.random.default_rng(1)) for _ in range(2))
    assert first == second


@pytest.mark.parametrize("weights", [None, np.array([1.0, 2, 0, 5])], ids=["plain", "weighted"])
def test_pairs_are_drawn_in_proportion_to_the_product_of_weights(weights):
    X = np.array([[0.0], [1], [3], [7]])
    (drawn,) = rg.sample_differences(X, [0] * 4, 200_000, sample_weight=weights).groups
    w = np.ones(4) if weights is None else weights
    expected = np.outer(w, w) * (1 - np.eye(4))
    observed = np.array([[np.mean(drawn == a - b) for b in X] for a in X])
    np.testing.assert_allclose(observed, expected / expected.sum(), atol=0.004)


def test_a_class_with_one_distinct_row_in_thousands_terminates():
    X = np.zeros((2000, 1))
    X[777] = 1
    (drawn,) = rg.sample_differences(X, np.zeros(2000, int), 500).groups
    assert np.abs(drawn).tolist() == [[1.0]] * 500


def test_rows_equal_up_to_rounding_are_not_paired():
    X = np.repeat(np.random.default_rng(0).normal(size=(5, 2)), 4, axis=0)
    X[::2] *= 1 + 1e-15
    assert np.linalg.norm(rg.sample_differences(X, [0] * 20).groups[0], axis=1).min() > 0.01


@pytest.mark.parametrize("count", [2, 61, 62, 63, 64, 200])
def test_any_number_of_integer_labels(count):
    y = np.arange(4 * count) % count
    assert rg.fit(rg.RGML(), np.random.default_rng(0).normal(size=(len(y), 2)), y).classes == tuple(
        range(count)
    )


@pytest.mark.parametrize(
    "names",
    [["b", "a", "c"], [(1, 2), (0, 5), (3,)], [1, "1", None], [-7, 10**12, 3], [5, 3, 4], [2.5, 0.5, 1.5]],
)
def test_renaming_the_labels_changes_nothing(halves, names):
    (X, y), _ = halves("iris")
    labels = [names[code] for code in y]
    metric = rg.fit(rg.RGML(), X, np.array(labels) if all(type(name) is int for name in names) else labels)
    assert set(metric.classes) == set(names)
    np.testing.assert_allclose(metric.components, rg.fit(rg.RGML(), X, y).components, atol=1e-9)


def test_large_classes_are_thinned_but_keep_their_share():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [90_000, 10_000])
    X = rng.normal(size=(100_000, 2)) * [1, 10]
    np.testing.assert_allclose(rg.sample_differences(X, y).weights, [0.9, 0.1])
    np.testing.assert_allclose(rg.mahalanobis_matrix(rg.fit(rg.RGML(), X, y)).diagonal(), [10, 0.1], rtol=0.1)
    X[54_321, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 54321, column 1"):
        rg.fit(rg.RGML(), X, y)
