import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rgml_numba as rg
from rgml_numba.data.sampling.summary import in_proportion, weighted_rows


def summarize_in_chunks(X, y, step, **options):
    chunks = range(0, len(X), step)
    return reduce(
        rg.merge, (rg.summarize(X[i : i + step], y[i : i + step], first_row=i, **options) for i in chunks)
    )


def test_every_row_of_sorted_data_is_equally_likely_to_be_kept():
    X, y = np.zeros((60, 1)), np.repeat([0, 1], 30)
    kept = [summarize_in_chunks(X, y, 25, seed=seed, rows_per_class=5).positions for seed in range(400)]
    assert stats.chisquare(np.bincount(np.concatenate(kept), minlength=60)).pvalue > 0.01


def test_chunks_given_the_same_seed_and_place_are_sampled_independently():
    chunks = np.random.default_rng(0).normal(size=(20, 1000, 2))
    merged = rg.merge(*(rg.summarize(X, np.zeros(1000), rows_per_class=100) for X in chunks))
    assert len(set(merged.positions)) > 85  # one shared stream would keep the same 5 places in each


def test_a_few_heavy_rows_keep_their_share_of_the_weight():
    weights = np.where(np.arange(20_000) % 1000 == 0, 999.0, 1.0)  # 20 rows hold half of it
    summary = rg.summarize((weights > 1)[:, None], np.zeros(20_000), sample_weight=weights, rows_per_class=400)
    rows, _, kept = weighted_rows(summary)
    assert rows.sum() == 20
    assert np.average(rows[:, 0], weights=kept) == pytest.approx(0.5, abs=0.04)


def test_thousands_of_classes_share_the_bound():
    y = np.repeat(np.arange(3000), 20)
    summary = summarize_in_chunks(np.zeros((len(y), 2)), y, 7000, max_rows=10_000)
    assert np.bincount(summary.codes).tolist() == [3] * 3000
    assert summary.counts.tolist() == [20] * 3000


def test_labels_that_cannot_be_sorted_merge_in_any_order():
    first, second = (rg.summarize(np.eye(3), y) for y in ([1, "1", (2, 3)], [(2, 3), None, "a"]))
    assert rg.merge(first, second) == rg.merge(second, first)
    assert len(rg.merge(first, second).classes) == 5


def test_a_summary_is_a_frozen_value_that_owns_its_rows():
    X = np.eye(3)
    summary = rg.summarize(X, [0, 0, 1])
    X[:] = 7
    copy = pickle.loads(pickle.dumps(summary))
    assert copy == summary
    np.testing.assert_array_equal(copy.rows, np.eye(3))
    assert not summary.rows.flags.writeable
    assert not copy.rows.flags.writeable


def test_a_chunk_may_weigh_nothing_but_the_whole_may_not():
    nothing = rg.summarize(np.eye(3), [0, 0, 1], sample_weight=np.zeros(3))
    assert weighted_rows(rg.merge(nothing, rg.summarize(np.eye(3), [0, 2, 2])))[1].tolist() == [0, 2, 2]
    with pytest.raises(ValueError, match="all zero"):
        weighted_rows(nothing)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": [[0, 1], [2, np.inf], [4, 5]]}, "infinity at row 1001, column 1"),
        ({"X": [[0, 1], [2, 3], ["died at row 7", 5]]}, "died at row 7.* at row 1002, column 0"),
        ({"y": [0, np.nan, 1]}, "missing label .* at row 1001"),
        ({"sample_weight": [1, 1, -1]}, "negative at row 1002"),
        ({"y": [0, 1, 2], "max_rows": 2}, "3 classes or more"),
        ({"rows_per_class": 1}, "rows_per_class must be an integer of at least 2"),
    ],
)
def test_bad_chunks_are_refused_with_the_row_in_the_whole_data(change, cause):
    with pytest.raises(ValueError, match=cause):
        rg.summarize(**({"X": np.ones((3, 2)), "y": [0, 0, 1]} | change), first_row=1000)


def test_other_columns_do_not_merge():
    def summary(*names):
        return rg.summarize(pd.DataFrame(1.0, range(2), names), [0, 0])

    with pytest.raises(ValueError, match="3 columns"):
        rg.merge(summary("a", "b"), summary("a", "b", "c"))
    with pytest.raises(ValueError, match="column 1 is 'c' in one chunk, but 'b' in another"):
        rg.merge(summary("a", "b"), summary("a", "c"))
    with pytest.raises(ValueError, match="separate arguments"):
        rg.merge([summary("a")])


@pytest.mark.parametrize("method", [rg.RGML(), rg.GMML(), rg.NCA()], ids=["RGML", "GMML", "NCA"])
def test_data_within_the_bounds_gives_the_in_memory_fit(halves, method):
    (X, y), _ = halves("wine")
    frame = pd.DataFrame(X).add_prefix("x")
    assert rg.fit(method, summarize_in_chunks(frame, y, 20), seed=4) == rg.fit(method, frame, y, seed=4)


def test_a_sample_of_sorted_unequal_classes_is_as_good_as_all_the_rows():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [90_000, 10_000])
    X = rng.normal(size=(len(y), 2)) * np.array([[1, 3], [3, 1]])[y]
    summary = summarize_in_chunks(X, y, 9000, max_rows=8192)
    assert len(summary.rows) < len(X) / 10

    def error(metric):  # A is the classes' geometric mean, weighted 9 to 1, so its variances are as 1 to 9^0.8
        M = rg.mahalanobis_matrix(metric)
        return np.log(M[0, 0] / M[1, 1]) - 0.8 * np.log(9)

    method = rg.RGML(n_pairs=2048)
    sampled = [error(rg.fit(method, summary, seed=seed)) for seed in range(20)]
    whole = [error(rg.fit(method, X, y, seed=seed)) for seed in range(20)]
    assert np.linalg.norm(sampled) < 1.5 * np.linalg.norm(whole)


def test_rows_set_aside_are_named_by_their_place_in_the_data():
    X, y = np.random.default_rng(0).normal(size=(3000, 3)), np.repeat([0, 1], [2900, 100])
    X[2950] = 999999
    assert rg.fit(rg.RGML(), rg.summarize(X, y, rows_per_class=200)).set_aside.rows == (2950,)


def test_a_sample_in_proportion_keeps_the_shares_and_the_small_classes():
    y = np.repeat([0, 1, 2], [8000, 4000, 10])
    summary = rg.summarize(np.zeros((len(y), 1)), y, rows_per_class=400)
    assert np.bincount(summary.codes[in_proportion(summary)]).tolist() == [400, 200, 10]


def test_a_method_that_takes_no_weights_learns_from_a_sample_in_proportion():
    y = np.repeat([0, 1], [3000, 1000])
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 5 * y[:, None]

    class Centring(rg.Method):
        takes_weights = False

    @rg.fit.register
    def _(method: Centring, X, y=None, *, seed=0, sample_weight=None, start=None):
        assert (sample_weight, np.bincount(y).tolist()) == (None, [150, 50])
        return rg.Metric(np.eye(2), X.mean(axis=0))

    metric = rg.fit(Centring(), rg.summarize(X, y, rows_per_class=150))
    np.testing.assert_allclose(metric.offset, X.mean(axis=0), atol=0.2)
