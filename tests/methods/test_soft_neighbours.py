"""MLKR, and the batches that make it, NCA and LMNN linear in the rows."""

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1

import rgml_numba as rg
from benchmarks import methods_costs as costs
from rgml_numba.evaluation import knn_error
from rgml_numba.methods.shared import all_pairs
from rgml_numba.methods.shared.training import prepare


@pytest.fixture(scope="module")
def friedman():
    return make_friedman1(200, 10, noise=0.5, random_state=0)


def test_mlkr_weighs_the_columns_that_the_target_depends_on(friedman):
    X, y = friedman
    metric = rg.fit(rg.MLKR(), X, rg.Continuous(y))
    weights = rg.mahalanobis_matrix(metric).diagonal()
    assert weights[:5].sum() > 4 * weights[5:].sum()
    assert metric.solution.cost == pytest.approx(costs.mlkr(metric.components, X, y) / y.var())


def test_mlkr_takes_floats_for_numbers_in_any_unit(friedman):
    X, y = friedman
    expected = rg.fit(rg.MLKR(2), X, rg.Continuous(y))
    for same in (y, y.tolist(), y * 2.0**600, rg.Continuous(np.column_stack([y, np.ones(200)]))):
        assert np.array_equal(rg.fit(rg.MLKR(2), X, same).components, expected.components)


def test_mlkr_warns_before_it_takes_whole_numbers_for_classes(friedman):
    with pytest.warns(rg.DataWarning, match="Continuous"):
        rg.fit(rg.MLKR(1, tol=0.5), friedman[0], (100 * friedman[1]).astype(int))


def test_mlkr_refuses_a_constant_target(friedman):
    with pytest.raises(ValueError, match="same in every row"):
        rg.fit(rg.MLKR(), friedman[0], np.ones(200))


@pytest.mark.parametrize("kind", [rg.LMNN, rg.NCA, rg.MLKR])
def test_small_batches_keep_most_of_what_all_pairs_gain(kind):
    X, y = make_classification(2000, 12, n_informative=3, n_redundant=0, n_classes=4, random_state=0)
    X[:, ::2] *= 4

    def error(method):
        Z = rg.transform(rg.fit(method, X[:1000], y[:1000]), X)
        return knn_error(Z[1000:], y[1000:], Z[:1000], y[:1000])

    plain = error(rg.Euclidean())
    assert plain - error(kind(batch_size=250)) > 0.7 * (plain - error(kind())) > 0.03


@pytest.mark.parametrize("kind", [rg.LMNN, rg.NCA])
@pytest.mark.filterwarnings("ignore::rgml_numba.ConvergenceWarning")
def test_no_row_of_a_large_table_meets_more_than_a_batch(kind, monkeypatch):
    sizes, rows = set(), all_pairs.Rows
    monkeypatch.setattr(all_pairs, "Rows", lambda *parts: sizes.add(len(parts[0])) or rows(*parts))
    rg.fit(kind(max_iter=1), *make_classification(12_000, 4, random_state=0))
    assert sizes == {2000}


def test_small_classes_stay_together_in_batches():
    codes = np.random.default_rng(0).permutation(np.arange(4000) // 4)
    training = prepare(rg.NCA(batch_size=400), np.arange(4000.0)[:, None], codes)
    order, count = all_pairs.dealt(training, np.arange(4000))
    batches = codes[order].reshape(count, 400)
    assert all(np.unique(batch, return_counts=True)[1].min() > 1 for batch in batches)
