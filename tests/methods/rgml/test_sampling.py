import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.methods.rgml.pairs.blocks import target_factors, whitened_differences
from rgml_numba.methods.rgml.pairs.sampling import draw, pair_positions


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


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "p", "count"), [(300, 5, 11), (9000, 10, 11), (900, 130, 3)])
def test_rows_are_whitened_by_the_target_however_the_table_is_cut(n, p, count, weighted):
    rng = np.random.default_rng(0)
    # Class 1 is empty, and the rows take several chunks.
    codes = rng.choice(np.delete(np.arange(count), 1), n)
    X = rng.normal(size=(n, p)) * (1 + codes[:, None]) + rng.normal(size=(count, p))[codes]
    w = rng.uniform(0.1, 1, n) if weighted else np.ones(n)
    means = {k: np.average(X[codes == k], 0, w[codes == k]) for k in set(codes)}
    within, total = (np.cov(rows.T, aweights=w, ddof=0) for rows in (X - [means[k] for k in codes], X))

    sample = draw(X, codes, count, w, 0, 0, drop_wild=True)
    factor, inverse = target_factors(sample.blocks)
    np.testing.assert_allclose(factor.T @ factor, 2 * (within + 1e-3 * total), atol=1e-10)
    np.testing.assert_allclose(sample.mean, np.average(X, 0, w), atol=1e-12)
    for pairs, whitened in zip(pair_positions(sample), whitened_differences(sample.blocks), strict=True):
        np.testing.assert_allclose(whitened, np.subtract(*X[pairs.T]) @ inverse, atol=1e-12)


def test_dates_stay_dates_and_missing_labels_are_refused(halves):
    (X, y), _ = halves("iris")
    days = y.astype("datetime64[D]").astype("datetime64[ns]")
    assert rg.fit(rg.RGML(), X, days).classes == tuple(np.unique(days))
    assert not isinstance(rg.fit(rg.RGML(), X, days).classes[0], int)
    days[7] = np.datetime64("NaT", "ns")
    for labels in days, days.astype("datetime64[D]"), np.ma.array(y, mask=np.arange(len(y)) == 7):
        with pytest.raises(ValueError, match=r"missing .* at row 7"):
            rg.fit(rg.RGML(), X, labels)


def test_weights_on_unlabelled_rows_alone_are_refused(halves):
    (X, y), _ = halves("iris")
    unlabelled = np.arange(len(y)) % 2
    with pytest.raises(ValueError, match="every labelled row has a sample_weight of 0"):
        rg.fit(rg.RGML(), X, rg.PartlyLabelled(np.where(unlabelled, -1, y)), sample_weight=unlabelled)
