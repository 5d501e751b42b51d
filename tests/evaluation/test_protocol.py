import pickle

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba import evaluation as ev
from rgml_numba.datasets import load_dataset
from rgml_numba.evaluation import paper, protocol
from rgml_numba.plots import plot_noise

WINE = load_dataset("wine")
EUCLIDEAN, TYLER = {"euclidean": rg.Euclidean()}, {"tyler": rg.RGML()}


def values(scores):
    return [score.values.tolist() for score in scores]


@pytest.mark.parametrize(("name", "error"), [("wine", 30.12), ("iris", 3.93), ("vehicle", 38.27)])
def test_euclidean_error_is_exactly_the_papers(name, error, shared):
    data = load_dataset(name, shared / "data")
    (score,) = ev.compare(EUCLIDEAN, data.X, data.y, ev.Protocol(noise=(0,)))
    assert (round(100 * score.mean, 2), len(score.values)) == (error, 200)


def test_each_split_is_a_lone_fit_on_noisy_labels_scored_on_clean_ones():
    X, y = WINE.X, WINE.y
    (score,) = ev.compare(TYLER, X, y, ev.Protocol(noise=(0.3,), splits=3, k=3), seed=5)
    for seed, value in enumerate(score.values, 5):
        train, test = ev.split_rows(y, seed=seed)
        noisy = ev.mislabel(y[train], 0.3, np.random.default_rng([seed, 1]))
        Z = rg.transform(rg.fit(rg.RGML(), X[train], noisy, seed=seed), X)
        assert value == ev.knn_error(Z[test], y[test], Z[train], noisy, k=3)
    assert score.standard_error == pytest.approx(np.std(score.values, ddof=1) / 3**0.5)


def test_scores_depend_neither_on_batches_nor_on_what_else_is_compared(monkeypatch):
    def elsewhere(function, items):
        return reversed([pickle.loads(pickle.dumps(function))(item) for item in reversed(items)])

    alone = ev.compare(TYLER, WINE.X, WINE.y, ev.Protocol(noise=(0.1,), splits=5))
    monkeypatch.setattr(protocol, "_BATCH_SPLITS", 2)
    calls = []
    options = {"map_splits": elsewhere, "progress": lambda *call: calls.append(call)}
    together = ev.compare(EUCLIDEAN | TYLER, WINE.X, WINE.y, ev.Protocol(noise=(0, 0.1), splits=5), **options)
    assert values(together[-1:]) == values(alone)
    assert calls[-1] == (20, 20)


def test_every_measure_on_held_out_classes():
    X, y = np.random.default_rng(0).normal(size=(120, 3)) + (np.arange(120) % 6)[:, None], np.arange(120) % 6
    plan = ev.Protocol(noise=(0,), splits=1, measures=ev.MEASURES, hold_out_classes=True)
    measured = {score.measure: score.mean for score in ev.compare(EUCLIDEAN, X, y, plan)}
    test = ev.split_classes(y).test
    ranked, verified = ev.retrieval(X[test], y[test]), ev.verification(X[test], y[test])
    expected = [ev.knn_error(X[test], y[test]), *vars(ranked).values(), verified.auc, verified.equal_error_rate]
    assert list(measured.values()) == expected


def test_a_classifier_predicts_for_itself():
    (score,) = ev.compare({"own": rg.NoiseAware()}, WINE.X, WINE.y, ev.Protocol(noise=(0,), splits=1))
    train, test = ev.split_rows(WINE.y)
    predicted = rg.predict(rg.fit(rg.NoiseAware(), WINE.X[train], WINE.y[train]), WINE.X[test])
    assert score.mean == np.mean(predicted != WINE.y[test])


def test_failed_and_unconverged_fits_are_counted_and_spoil_nothing():
    methods = {"wide": rg.RGML(n_components=99), "short": rg.RGML(max_iter=1), **TYLER}
    wide, short, tyler = ev.compare(methods, WINE.X, WINE.y, ev.Protocol(noise=(0,), splits=3))
    assert (len(wide.failures), np.isnan(wide.mean), "n_components" in wide.failures[0]) == (3, True, True)
    assert (short.unconverged, len(short.values), tyler.unconverged, tyler.failures) == (3, 3, 0, ())


def test_the_noise_picture_shows_the_scores():
    scores = ev.compare(EUCLIDEAN | TYLER, WINE.X, WINE.y, ev.Protocol(noise=(0.2, 0), splits=2))
    line = plot_noise(scores).axes[0].containers[1].lines[0]
    np.testing.assert_allclose(line.get_xydata(), [[0, 100 * scores[3].mean], [20, 100 * scores[2].mean]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": (15,)}, "at most 1"),
        ({"noise": ()}, "empty"),
        ({"splits": 0}, "splits must be"),
        ({"test_size": 1}, "below 1"),
        ({"measures": ("f1",)}, "there are error, precision"),
    ],
)
def test_a_bad_protocol_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ev.Protocol(**options)


def test_the_papers_figures_are_typed_in_right(shared):
    for line in (shared / "reference" / "table1.csv").read_text().splitlines()[1:]:
        method, dataset, noise, error = line.split(",")
        assert cell(method, dataset, float(noise), 0).paper == float(error)


def cell(method, dataset, noise, percent, failures=()):
    return paper.Cell(dataset, ev.Score(method, noise, "error", np.array([percent / 100]), failures, 0, 0.0))


@pytest.mark.parametrize(
    ("arguments", "agrees"),
    [
        (("rgml-tyler", "wine", 0.15, 9.3), True),
        (("rgml-tyler", "wine", 0.15, 9.4), False),
        (("rgml-tyler", "wine", 0.15, 7.2), False),
        (("rgml-tyler", "wine", 0.15, 8.3, ("a reason",)), False),
        (("lmnn", "wine", 0.15, 1.0), True),
        (("lmnn", "wine", 0.15, 11.4), False),
        (("itml-scm", "iris", 0.0, 50), False),
        (("itml-scm", "iris", 0.05, 50), None),
    ],
)
def test_agreement_with_the_paper(arguments, agrees):
    assert cell(*arguments).agrees is agrees


def test_figure_one_has_both_solvers_reach_one_minimum():
    solutions = list(paper.figure_one(WINE.X, WINE.y).values())
    assert all(solution.converged for solution in solutions)
    assert [solution.cost for solution in solutions[::2]] == pytest.approx([s.cost for s in solutions[1::2]])


def test_a_counter_is_left_out_although_half_of_it_looks_like_a_measurement():
    frame = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=30)})
    y, plan = np.arange(30) // 15, ev.Protocol(noise=(0,), splits=5)
    with pytest.warns(rg.DataWarning, match="left out as ids"):
        counted = ev.compare(EUCLIDEAN, frame.assign(n=np.arange(30)), y, plan)
    assert values(counted) == values(ev.compare(EUCLIDEAN, frame, y, plan))
