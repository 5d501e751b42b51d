"""LocalRGML: its gains over one metric, its axioms, and its checks."""

from dataclasses import replace

import numpy as np
import pytest

import rgml_numba as rg
from benchmarks import data
from benchmarks.auto import quadrants, strips
from rgml_numba import testing
from rgml_numba.methods.local.gate import gate_loss, memberships
from rgml_numba.methods.local.shortlists import Shortlists, likeliest, with_own

X, y = data.load("wine")


@pytest.fixture(scope="module")
def local():
    return rg.fit(rg.LocalRGML(), X, y)


def gain(train, test):
    """How far the 5-NN error falls from RGML to LocalRGML."""
    votes = (
        train[1][rg.neighbors(rg.fit(m, *train), test[0], train[0], 5)[0]] for m in (rg.RGML(), rg.LocalRGML())
    )
    plain, ours = (np.mean([np.bincount(row).argmax() for row in each] != test[1]) for each in votes)
    return plain - ours


def test_local_rgml_keeps_the_laws_of_a_method():
    assert testing.check_method(rg.LocalRGML(regions=2, mixtures=2), examples=2)


def test_it_beats_one_metric_on_vehicle(halves):
    assert np.mean([gain(*halves("vehicle", split)) for split in range(6)]) > 0.02


@pytest.mark.parametrize("task", [strips, quadrants])
def test_it_gains_more_where_the_informative_columns_change(task):
    X, y = task(np.random.default_rng(0))
    assert gain((X[:600], y[:600]), (X[600:], y[600:])) > 0.06


def test_the_distance_keeps_its_axioms(local):
    first, second = np.indices((40, 40)).reshape(2, -1) * 4
    table = rg.pair_distance(local, X[first], X[second]).reshape(40, 40)
    assert table == pytest.approx(table.T)
    assert table.diagonal() == pytest.approx(0, abs=1e-9)
    assert (table[:, None] <= table[:, :, None] + table + 1e-9).all()
    assert rg.neighbors(local, X[:160:4], X[:160:4], 5)[1] == pytest.approx(np.sort(table)[:, :5], abs=1e-9)


def test_inside_a_region_the_distance_is_that_regions_own():
    gates, maps = [[[50, 0, 0], [-50, 0, 0]]], [[np.diag([1, 3]), np.diag([1, 7])]]
    model = rg.LocalMetric(rg.Metric(np.eye(2), np.zeros(2)), gates, maps)
    assert rg.pair_distance(model, [[2, 0], [-2, 0]], [[2, 1], [-2, 1]]) == pytest.approx([3, 7])


def test_lam_pulls_the_local_metrics_together():
    loose, tight = (
        rg.fit(rg.LocalRGML(lam=lam, stretch=0), X, y).maps[0].std(axis=0).mean() for lam in (0.05, 100)
    )
    assert tight < loose / 50


def test_the_gate_has_its_gradient():
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(50, 4)), np.arange(50) % 3, rng.random(50), np.array([0, 0, 1, 2, 2])
    gate, step = rng.normal(size=(2, 5, 5))
    ahead, behind = (gate_loss(*arguments, gate + h * step)[0] for h in (1e-6, -1e-6))
    assert (ahead - behind) / 2e-6 == pytest.approx(np.vdot(gate_loss(*arguments, gate)[1], step), rel=1e-6)


def test_a_shortlist_of_all_the_regions_changes_no_cost():
    rng = np.random.default_rng(0)
    rows, codes, owners, gate = (
        rng.normal(size=(50, 4)),
        np.arange(50) % 3,
        np.array([0, 0, 1, 2, 2]),
        rng.normal(size=(5, 5)),
    )
    listed = likeliest(gate, rows, 5)
    assert (listed == np.argsort(-memberships(gate, rows))).all()
    arguments = rows, codes, rng.random(50), owners, gate
    lists = Shortlists(rows, with_own(listed, codes, owners))
    for short, full in zip(gate_loss(*arguments, lists), gate_loss(*arguments), strict=True):
        assert short == pytest.approx(full)


def test_many_classes_get_shortlists_and_keep_their_gain(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(4800) % 300
    centres = 1.5 * rng.normal(size=(300, 12))
    table = centres[labels] + rng.normal(size=(4800, 12)) * np.exp(0.8 * np.tanh(2 * centres))[labels]
    assert gain((table[:3000], labels[:3000]), (table[3000:], labels[3000:])) > 0.04
    rg.save(model := rg.fit(rg.LocalRGML(mixtures=1), table[:900], labels[:900]), tmp_path / "model")
    assert rg.load(tmp_path / "model").shortlist == model.shortlist < 50


def test_the_map_does_not_jump_where_a_region_leaves_the_shortlist():
    gates, maps = [[[0, 1], [1, 0], [-1, 0]]], [[[[1]], [[5]], [[9]]]]
    model = rg.LocalMetric(rg.Metric(np.eye(1), np.zeros(1)), gates, maps, shortlist=2)
    assert rg.transform(model, [[-1e-6], [1e-6]]).ravel() == pytest.approx([-1e-6, 1e-6], rel=1e-4)
    assert np.isfinite(rg.transform(model, [[1.0]])).all()
    with pytest.raises(ValueError, match="shortlist must be at most the 3 regions"):
        replace(model, shortlist=4)


def test_the_status_is_honest(local):
    assert local.solution.converged
    assert (np.diff(local.solution.trace.cost) <= 0).all()
    with pytest.warns(rg.ConvergenceWarning, match="LocalRGML did not converge"):
        assert rg.fit(rg.LocalRGML(max_iter=2), X, y).solution.status == "max_iter"


def test_columns_that_follow_from_others_up_to_rounding(halves):
    assert gain(*halves("segmentation", 1)) > 0


@pytest.mark.parametrize(
    ("n", "p", "classes"), [(3, 2, 2), (50, 1, 2), (30, 200, 3), (12, 5, 11), (200, 70, 2)]
)
def test_awkward_shapes_give_a_model(n, p, classes):
    table = np.random.default_rng(0).normal(size=(n, p))
    Z = rg.transform(rg.fit(rg.LocalRGML(mixtures=1), table, np.arange(n) % classes), table)
    assert np.isfinite(Z).all()
    assert 0 < Z.shape[1] <= min(n, p, 64)


def test_rows_that_repeat_give_a_model():
    table, labels = np.tile(X[::45], (30, 1)), np.arange(120) % 2
    assert np.isfinite(rg.transform(rg.fit(rg.LocalRGML(), table, labels), table)).all()


def test_bad_options_and_parts_are_refused(local):
    for options in ({"regions": 0}, {"mixtures": 1.5}, {"lam": 0}, {"stretch": -1}, {"loss": "tyler"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            rg.LocalRGML(**options)
    for change in ({"gates": local.gates[..., 1:]}, {"maps": local.maps[1:]}, {"global_metric": None}):
        with pytest.raises(ValueError, match=next(iter(change))):
            replace(local, **change)
    with pytest.raises(ValueError, match="needs labels as y, not Continuous"):
        rg.fit(rg.LocalRGML(), X, rg.Continuous(X[:, 0]))
