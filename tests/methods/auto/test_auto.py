"""Auto: what it chooses, what it records, and the tables that it must survive."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.preprocessing import scale

import rgml_numba as rg
from benchmarks import data
from rgml_numba import testing
from rgml_numba.evaluation import knn_error, mislabel, retrieval
from rgml_numba.methods.auto import retrieval as scoring
from rgml_numba.methods.auto.candidates import TrainingSet
from rgml_numba.methods.auto.proxies import proxy_loss
from rgml_numba.methods.shared.class_rows import class_sample

X, y = data.load("wine")


def test_auto_keeps_the_laws_of_a_method():
    assert testing.check_method(rg.Auto(), examples=2)


@pytest.mark.parametrize("rate", [0, 0.2])
@pytest.mark.parametrize("name", ["breast_cancer", "vehicle"])
def test_it_retrieves_better_than_standardising_and_rgml(halves, name, rate):
    """Standardising is the better of the two on Breast Cancer, and RGML on Vehicle."""
    (X, y), (X_test, y_test) = halves(name)
    auto, *plain = (
        retrieval(rg.transform(metric, X_test), y_test, rg.transform(metric, X), y, k=10).precision_at_k
        for method in (rg.Auto(), rg.Auto(chosen=rg.Choice()), rg.RGML())
        for metric in [rg.fit(method, X, mislabel(y, rate))]
    )
    assert auto > max(plain) - 0.005


def test_it_finds_columns_that_no_class_mean_reveals():
    X = np.random.default_rng(0).normal(size=(800, 10))
    y = X[:, 0] * X[:, 1] > 0
    metric = rg.fit(rg.Auto(), X[:400], y[:400])
    Z = rg.transform(metric, X)
    assert metric.method.chosen.base == "relevance"
    assert knn_error(Z[400:], y[400:], Z[:400], y[:400]) < 0.5 * knn_error(X[400:], y[400:], X[:400], y[:400])


def test_the_choice_is_stored_and_can_be_repeated(tmp_path):
    metric = rg.fit(rg.Auto(), X, y, seed=3)
    rg.save(metric, tmp_path / "auto.rgml")
    method = rg.load(tmp_path / "auto.rgml").method
    assert str(method.chosen) == str(metric.method.chosen)
    assert f"standardising has {method.chosen.standardised_score:.3f}" in str(method.chosen)
    assert rg.fit(method, X, y, seed=3) == metric


def test_two_candidates_are_exactly_standardising_and_rgml():
    assert rg.transform(rg.fit(rg.Auto(chosen=rg.Choice()), X, y), X) == pytest.approx(scale(X))
    ours, plain = rg.fit(rg.Auto(chosen=rg.Choice("rgml")), X, y), rg.fit(rg.RGML(), X, y)
    assert ours.components == pytest.approx(plain.components)
    assert ours.solution == plain.solution


def test_units_and_rows_of_no_weight_change_nothing():
    expected = pdist(rg.transform(rg.fit(rg.Auto(), X, y), X))
    units = np.logspace(-50, 50, 13)
    table, weights = np.vstack([X, X[:30] + 5]) * units, np.repeat([2.0, 0.0], [len(X), 30])
    metric = rg.fit(rg.Auto(), table, [*y, *[7] * 30], sample_weight=weights)
    distances = pdist(rg.transform(metric, X * units))
    assert distances / distances.mean() == pytest.approx(expected / expected.mean(), rel=1e-4)
    assert metric.set_aside.classes == (7,)


def test_wild_rows_and_constant_columns_are_set_aside():
    table = np.column_stack([X, np.ones(len(X))])
    table[5, :13] = 999999
    metric = rg.fit(rg.Auto(), table, rg.PartlyLabelled(np.where(np.arange(len(y)) < 3, -1, y)))
    assert (metric.set_aside.rows, metric.set_aside.columns) == ((5,), (13,))
    assert knn_error(rg.transform(metric, table), y) < 0.04


@pytest.mark.parametrize(
    ("n", "p", "classes"), [(3, 2, 2), (18, 1, 2), (12, 5, 11), (40, 600, 4), (300, 12, 150), (60, 9, 9)]
)
@pytest.mark.parametrize("repeated", [False, True])
def test_awkward_shapes_give_a_metric(n, p, classes, repeated):
    labels = np.arange(n) % classes
    table = np.random.default_rng(0).normal(size=(n, p))[labels if repeated else slice(None)]
    Z = rg.transform(rg.fit(rg.Auto(), table, labels), table)
    assert np.isfinite(Z).all()
    assert np.ptp(Z, axis=0).any()


def many_classes():
    """Classes differ in 20 directions, of which 6 classes show only 5. Noise is largest in 4 others."""
    rng = np.random.default_rng(0)
    labels = np.arange(1200) % 30
    table = rng.normal(size=(1200, 24)) * np.repeat([1, 6], [20, 4])
    table[:, :20] += rng.normal(size=(30, 20))[labels]
    return table @ np.linalg.qr(rng.normal(size=(24, 24)))[0], labels


def test_unseen_classes_keeps_what_new_classes_need():
    table, labels = many_classes()
    seen = labels < 6
    maps = [rg.fit(rg.Auto(flag), table[seen], labels[seen]) for flag in (True, False)]
    spaces = [*(rg.transform(metric, table[~seen]) for metric in maps), table[~seen]]
    for_unseen, for_seen, raw = (retrieval(Z, labels[~seen]).map_at_r for Z in spaces)
    assert for_unseen > max(for_seen, raw) + 0.05


@pytest.mark.parametrize("unseen", [False, True])
def test_no_query_is_learned_from(unseen):
    table, labels = many_classes()
    for fold in scoring.deal(
        TrainingSet(table, labels, np.ones(1200), None, None, np.ones(24), np.eye(24)), unseen
    ):
        learned = np.isin(table[:, 0], fold.training.rows[:, 0])
        asked = np.isin(table[:, 0], fold.rows[: fold.query_count, 0])
        assert not (learned & asked).any()
        assert np.isin(labels[asked], labels[learned]).any() != unseen


def test_the_proxy_loss_has_its_gradient():
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(40, 6)), rng.normal(size=(5, 6)), np.arange(40) % 5, rng.random(40)
    factor, step = rng.normal(size=(2, 3, 6))
    ahead, behind = (proxy_loss(*arguments, factor + h * step)[0] for h in (1e-6, -1e-6))
    slope = np.vdot(2 * factor @ proxy_loss(*arguments, factor)[1], step)
    assert (ahead - behind) / 2e-6 == pytest.approx(slope, rel=1e-6)


def test_refining_helps_and_says_how_it_ended(monkeypatch):
    table, labels = many_classes()
    start = rg.Choice(n_components=20, normalize=True)
    method = rg.Auto(chosen=replace(start, refined=True))
    before, after = rg.fit(rg.Auto(chosen=start), table, labels), rg.fit(method, table, labels)
    scores = [retrieval(rg.transform(metric, table), labels).map_at_r for metric in (before, after)]
    assert scores[1] > scores[0] + 0.1
    assert after.solution.converged
    monkeypatch.setattr("rgml_numba.methods.auto.proxies._MAX_ITER", 1)
    with pytest.warns(rg.ConvergenceWarning, match="Auto did not converge"):
        rg.fit(method, table, labels)


def test_a_sample_keeps_shares_and_whole_small_classes():
    codes = np.repeat(np.arange(1001), [5000] + [5] * 1000)
    counts = np.bincount(codes[class_sample(codes, 1000, np.random.default_rng(0))])
    assert (counts[0], set(counts[1:].tolist()), counts.sum()) == (500, {0, 5}, 1500)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rg.fit(rg.Auto(True), X, y), "at least 4 that have two rows or more, but y has 3"),
        (lambda: rg.fit(rg.Auto(True), X, rg.Continuous(X[:, 0])), "needs labels or a Hierarchy"),
        (lambda: rg.fit(rg.Auto(), X, rg.Pairs([(0, 1)])), "not Pairs"),
        (lambda: rg.fit(rg.Auto(), X, np.zeros(178, int)), "at least two classes"),
        (lambda: rg.fit(rg.Auto(), X, y, start=rg.fit(rg.RGML(), X, y)), "cannot use start"),
        (lambda: rg.fit(rg.Auto(chosen=rg.Choice(n_components=5)), X, y), "differ in at most 3"),
        (lambda: rg.Auto("yes"), "unseen_classes must be True or False"),
        (lambda: rg.Auto(chosen="rgml"), "must be an rg.Choice"),
        (lambda: rg.Choice("pca"), "base must be"),
        (lambda: rg.Choice("relevance"), "rounds must be at least 1"),
        (lambda: rg.Choice("relevance", rounds=10**9), "rounds must be at most"),
        (lambda: rg.Choice(shrinkage=0.5), "shrinkage is for"),
        (lambda: rg.Choice(score="high"), "score must be a finite number"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def shared_neighbours(models, X):
    first, second = (rg.neighbors(model, X[:500], X[500:])[0] for model in models)
    return np.mean([len(set(a) & set(b)) for a, b in zip(first, second, strict=True)]) / 10


@pytest.fixture
def telco(shared):
    frame = pd.read_csv(shared / "data/large/telco.csv").drop(columns="customerID")
    return frame.drop(columns="Churn"), frame["Churn"].to_numpy()


def test_neither_the_seed_nor_the_order_of_the_rows_picks_the_neighbours(telco):
    (X, y), order = telco, np.random.default_rng(0).permutation(len(telco[1]))
    models = rg.fit(rg.Auto(), X, y, seed=0), rg.fit(rg.Auto(), X.iloc[order], y[order], seed=1)
    assert models[0].method == models[1].method
    assert shared_neighbours(models, X) > 0.9


def test_relevance_hardly_moves_when_a_few_rows_go(telco):
    (X, y), method = telco, rg.Auto(chosen=rg.Choice("relevance", rounds=3))
    assert shared_neighbours([rg.fit(method, X, y), rg.fit(method, X[70:], y[70:])], X) > 0.8


@pytest.mark.parametrize("p", [300, 700])
def test_columns_that_share_a_unit_are_not_standardised(p):
    rng, labels = np.random.default_rng(0), np.arange(240) % 4
    table = 0.1 * rng.normal(size=(240, p))
    table[:, :6] = rng.normal(size=(240, 6)) + 3 * np.eye(6)[labels]
    known, asked = table[:40], table[40:]
    metric = rg.fit(rg.Auto(), known, labels[:40])
    error = rg.evaluation.knn_error(
        *(rg.transform(metric, asked), labels[40:]), rg.transform(metric, known), labels[:40]
    )
    assert metric.method.chosen.base == "units"
    assert error <= rg.evaluation.knn_error(asked, labels[40:], known, labels[:40]) + 0.02
    plain = rg.fit(rg.Auto(chosen=rg.Choice("units")), known, labels[:40])
    nearest = rg.neighbors(plain, asked, known, k=5)[0]
    assert (nearest == np.linalg.norm(asked[:, None] - known, axis=2).argsort(axis=1)[:, :5]).all()
