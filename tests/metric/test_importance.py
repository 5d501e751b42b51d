from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from benchmarks.data import mixed_table

RNG = np.random.default_rng(0)
Y = np.arange(4096) % 2
X = RNG.normal(size=(4096, 4)) + np.outer(Y, [0, 2, 0, 1])


@pytest.mark.parametrize("method", [rg.RGML(), rg.RGML(n_components=2), rg.GMML(), rg.NoiseAware()], ids=repr)
def test_it_speaks_in_the_users_columns(method):
    frame, y = mixed_table(600)
    frame = frame.assign(town=np.random.default_rng(1).integers(20, size=600), same="x", secret=0.5)
    shares = rg.feature_importance(
        rg.fit(method, frame, y, columns=rg.Columns(categories="town", ignore="secret"))
    )
    assert shares.keys() == {*frame} - {"secret"}
    assert (sum(shares.values()), shares["same"]) == (pytest.approx(1), 0)
    assert shares["size"] + shares["colour"] > 0.9


def test_the_shares_are_those_of_the_squared_gaps_between_the_classes():
    shares = rg.feature_importance(rg.fit(rg.RGML(), X, Y))
    assert list(shares)[:2] == [1, 3]
    assert shares == pytest.approx({0: 0, 1: 0.8, 2: 0, 3: 0.2}, abs=0.07)
    assert rg.feature_importance(rg.fit(rg.RGML(), X * [1e6, 1e-6, 1, 1], Y)) == pytest.approx(shares, abs=1e-6)


def test_near_copies_share_their_credit_and_a_wild_row_earns_none():
    table = np.column_stack([X, X[:, :2] + 0.05 * RNG.normal(size=(4096, 2))])[:1000]
    table[5, 2] = 999_999
    shares = rg.feature_importance(rg.fit(rg.RGML(), table, Y[:1000]))
    assert min(shares[1], shares[5]) > 0.25
    assert shares[0] + shares[2] + shares[4] < 0.03


@pytest.mark.parametrize(
    "y",
    [
        rg.Continuous(X[:, 1]),
        rg.PartlyLabelled(np.where(np.arange(4096) < 2000, -1, Y)),
        rg.Hierarchy(Y[:, None]),
    ],
)
def test_other_supervision_counts_as_classes(y):
    assert rg.feature_importance(rg.fit(rg.RGML(), pd.DataFrame(X, columns=[5, 6, 7, 8]), y))[6] > 0.7


def test_later_changes_to_the_training_array_do_not_reach_the_model():
    table, labels = X[:300].copy(), Y[:300].copy()
    model = rg.fit(rg.RGML(), table, labels)
    table[:], labels[:] = 0, 0
    assert rg.feature_importance(model) == rg.feature_importance(model, X[:300], Y[:300])


def test_a_metric_built_by_hand_needs_a_table_to_know_the_units():
    metric = rg.Metric(np.diag([1.0, 2.0]), np.zeros(2))
    with pytest.warns(rg.DataWarning, match="its own unit"):
        assert rg.feature_importance(metric) == pytest.approx({1: 0.8, 0: 0.2})
    assert rg.feature_importance(metric, [[0, 0], [2, 1]]) == pytest.approx({0: 0.5, 1: 0.5})


def test_a_model_of_the_users_own_is_probed():
    @dataclass(frozen=True, eq=False)
    class Squashed(rg.Model):
        pass

    rg.transform.register(Squashed, lambda model, X: np.tanh(X[:, 2:]))
    assert rg.feature_importance(Squashed(), X, Y)[3] > 0.99
