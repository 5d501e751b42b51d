"""RGML and Auto on continuous, multi-label and hierarchical targets."""

import numpy as np
import pytest

import rgml_numba as rg
from benchmarks import data, supervision
from benchmarks.supervision import means
from rgml_numba import testing

X, y = data.load("wine")
KINDS = {
    "continuous": lambda X, y: rg.Continuous(X[:, 0] + y),
    "multi-label": lambda X, y: rg.MultiLabel(np.column_stack([y == 0, X[:, 1] > np.median(X[:, 1])])),
    "hierarchy": lambda X, y: rg.Hierarchy(np.column_stack([y // 2, y])),
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("method", [rg.RGML(), rg.Auto()], ids=["RGML", "Auto"])
def test_the_laws_of_a_method_hold(method, kind):
    assert testing.check_method(method, kind, examples=1)


@pytest.mark.parametrize(
    ("method", "task", "splits", "share"),
    [
        (rg.RGML(), supervision.diabetes, 8, 1.0),
        (rg.RGML(), supervision.friedman, 3, 0.85),
        (rg.Auto(), supervision.friedman, 3, 0.85),
    ],
    ids=["RGML on Diabetes", "RGML on Friedman", "Auto on Friedman"],
)
def test_regression_beats_standardising(method, task, splits, share):
    errors = np.zeros(2)
    for X, X_test, y, y_test in map(task, range(splits)):
        models = rg.fit(method, X, rg.Continuous(y)), rg.fit(rg.Euclidean(), X)
        errors += [np.abs(y[rg.neighbors(m, X_test, X, 5)[0]].mean(axis=1) - y_test).mean() for m in models]
    assert errors[0] < share * errors[1]


def test_multi_label_beats_standardising():
    figures = means(supervision.tagged(1))
    assert min(figures["RGML"], figures["Auto"]) > figures["standardising"] + 8


def test_with_a_hierarchy_mistakes_land_nearer():
    figures = means(supervision.hierarchy(supervision.made_up_tree, 1))
    assert (figures["RGML, Hierarchy"][1:] < figures["RGML, flat labels"][1:]).all()


def test_only_the_order_of_continuous_values_matters():
    first, second = (rg.fit(rg.RGML(), X[:, 1:], rg.Continuous(v)) for v in (X[:, 0], 1e9 * np.exp(X[:, 0])))
    assert np.array_equal(first.components, second.components)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_rows_of_no_weight_are_left_out(kind):
    targets, kept = kind(X, y), np.arange(len(X)) % 5 > 0
    weighted = rg.fit(rg.RGML(), X, targets, sample_weight=kept)
    assert weighted.components == pytest.approx(rg.fit(rg.RGML(), X[kept], targets[kept]).components)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_options_and_awkward_columns_apply(kind):
    table = np.column_stack([X, X[:, 0], np.ones(len(X))])
    targets, table[3, :13] = kind(X, y), 999999
    metric = rg.fit(rg.RGML(stretch=2, n_components=3, n_pairs=2000), table, targets)
    assert (metric.components.shape, metric.set_aside) == ((3, 15), rg.SetAside((3,), (13, 14)))
    assert metric.solution.converged


@pytest.mark.parametrize("method", [rg.RGML(), rg.Auto()], ids=["RGML", "Auto"])
def test_targets_that_are_all_the_same_are_refused(method):
    for targets in (
        rg.Continuous(np.ones(178)),
        rg.MultiLabel(np.zeros((178, 2))),
        rg.Hierarchy([["a"]] * 178),
    ):
        with pytest.raises(ValueError, match="every row has the same"):
            rg.fit(method, X, targets)
