"""Boosting, and the choice among the experts."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pytest
from sklearn import datasets

import rgml_numba as rg
from benchmarks.classifier_tables import LARGE_TABLES
from rgml_numba.classifier import crossfit, fitting, selection
from rgml_numba.classifier.absorbed_noise import with_absorbed_noise
from rgml_numba.classifier.experts.boosting import boosted, fit_boosted
from rgml_numba.classifier.experts.interface import Points
from rgml_numba.classifier.experts.trees import Trees
from rgml_numba.classifier.experts.votes import fit_votes
from rgml_numba.classifier.labels import LabelledRows
from rgml_numba.classifier.scaling import scaled
from rgml_numba.evaluation import mislabel
from tests.classifier.test_experts import training_of
from tests.classifier.test_stored_classifiers import arrays_in, gap_to_a_row, has_an_image

SAMPLES = Path(__file__).parents[1] / "model_files" / "boosted"


def rules(n, seed=0):
    """Thresholds and a narrow band, among columns that do not matter."""
    X = np.random.default_rng(seed).normal(size=(n, 6))
    X[:, 5] = X[:, 5] > 0.5
    return X, np.where(X[:, 5], X[:, 0] > 0.3, (np.sin(5 * X[:, 1]) > 0.5) | (X[:, 2] > 1)).astype(int)


def prepared(X, y):
    return fitting._prepare(rg.NoiseAware(), LabelledRows(X, y, tuple(range(y.max() + 1))), 0)[1]


@pytest.fixture(scope="module")
def large():
    X, y = rules(3000)
    noisy, calls = mislabel(y, 0.2, 0), []
    return X, y, noisy, rg.fit(rg.NoiseAware(), X, noisy, progress=lambda *call: calls.append(call)), calls


@pytest.mark.parametrize("rate", [0.0, 0.2])
def test_it_is_level_with_lightgbm_and_ahead_under_wrong_labels(rate, tmp_path):
    (X, y), (X_test, y_test) = rules(10_000), rules(10_000, 1)
    y = mislabel(y, rate, 0)
    model, peer = rg.fit(rg.NoiseAware(), X, y), lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(X, y)
    lead = np.mean(rg.predict(model, X_test) == y_test) - peer.score(X_test, y_test)
    assert lead > (0 if rate else -0.003)
    assert model.noise_rate == pytest.approx(rate, abs=0.02)
    assert Trees in map(type, model.panel)
    assert len(model.panel) <= 3
    rg.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1e6


@pytest.mark.parametrize(
    ("name", "rate", "seed"),
    [("telco", 0.2, 0), ("telco", 0.2, 2), ("telco", 0.1, 0), ("telco", 0.0, 0), ("adult", 0.2, 0)],
)
def test_flexible_experts_do_not_hide_random_wrong_labels(name, rate, seed, shared):
    X, y = LARGE_TABLES[name]()[0]
    model = rg.fit(rg.NoiseAware(), X, mislabel(y, rate, seed), seed=seed)
    assert model.noise_rate == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize(("slope", "rate"), [(3.0, 0.2), (3.0, 0.0), (0.8, 0.0)])
def test_noise_that_the_evidence_has_absorbed_is_told_from_overlap(slope, rate):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 3))
    chances = rate + (1 - 2 * rate) / (1 + np.exp(-slope * X[:, 0]))
    rows = LabelledRows(X, (rng.random(len(X)) < chances).astype(int), (0, 1))
    table, cv, *_ = fitting._prepare(rg.NoiseAware(), rows, 0)
    chances = chances[np.argsort(table.places)]
    evidence = np.log(np.c_[1 - chances, chances])[None]
    blend, probabilities = with_absorbed_noise(cv, evidence, *crossfit.cross_validate(cv, evidence, 0.4), 0.4)
    assert 1 - blend.confusion.diagonal() == pytest.approx([rate] * 2, abs=0.03)
    assert (probabilities[table.X[:, 0] > 1.5, 1].mean() > 0.9) == (slope > 1)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_stored_trees_give_lightgbms_scores(classes, monkeypatch):
    X, y = rules(1000)
    X[:, 3], y = X[:, 3].clip(0), (y + 2 * (X[:, 3] > 0)) % classes
    boosters, train = [], lightgbm.train
    monkeypatch.setattr(lightgbm, "train", lambda *a, **k: boosters.append(train(*a, **k)) or boosters[0])
    evidence = fit_boosted(replace(training_of(X, y), effort=0.1)).evidence(Points(X, X))
    scores = boosters[0].predict(X - X.min(axis=0), raw_score=True).reshape(len(X), -1)
    assert evidence == pytest.approx(np.pad(scores, ((0, 0), (classes - scores.shape[1], 0))), abs=1e-5)


def test_boosting_stops_where_held_out_labels_are_likeliest():
    (X, y), (X_test, y_test) = rules(1000), rules(1000, 1)
    paths = []
    for rate in 0.0, 0.3:
        held_out = Points(X_test, X_test), LabelledRows(X_test, mislabel(y_test, rate, 0), (0, 1)).labels
        trees, path = boosted(training_of(X, mislabel(y, rate, 0)), held_out)
        assert len(trees.roots) == round(100 * path)
        paths.append(path)
    assert paths[1] < 0.3 < paths[0]


def test_an_expert_stays_only_if_it_adds_to_the_others():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(3, 2000, 1)) * [-1, 1]
    y = (parts[0] + parts[1] + rng.gumbel(size=(2000, 2))).argmax(axis=1)
    evidence = {"ridge": parts[0], "votes": parts[1], "forest": parts[2], "boosting": parts[0]}
    labels = LabelledRows(parts[0], y, (0, 1)).labels
    assert list(selection.worth_their_price(evidence, labels, 0.002).weights) == ["votes", "boosting"]
    assert list(selection.worth_their_price(evidence, labels, 9).weights) == ["boosting"]


@pytest.mark.parametrize("table", ["rules", "blobs"])
def test_costly_boosting_is_tried_only_where_trees_lead(table, monkeypatch):
    monkeypatch.setattr(selection, "_CHEAP_TO_BOOST", 0)
    X, y = rules(3000) if table == "rules" else datasets.make_blobs(3000, 20, cluster_std=15, random_state=0)
    assert ("boosting" in selection.with_chosen_experts(prepared(X, y)).kinds) == (table == "rules")


def test_a_label_has_no_effect_on_the_boosted_evidence_about_its_own_row():
    cv = replace(prepared(*rules(400)), kinds=("boosting",), inner_kinds=("boosting",))
    folds, given = cv.folds, cv.labels.given
    changed = replace(cv, labels=replace(cv.labels, given=np.where(folds == 0, 1 - given, given)))
    before, after = (crossfit.out_of_fold_evidence(each) for each in (cv, changed))
    assert np.array_equal(before[:, folds == 0], after[:, folds == 0])
    assert not np.allclose(before[:, folds == 1], after[:, folds == 1])


def test_no_row_is_stored(large):
    X, _, _, model, _ = large
    trees = next(expert for expert in model.panel if type(expert) is Trees)
    cuts, columns = trees.values[trees.tests >= 0], scaled(model.scaling, X).columns.astype(np.float32)
    assert not (columns[:, trees.tests[trees.tests >= 0]] == cuts).any()
    assert gap_to_a_row(arrays_in(model), model, X[::10]) > 0.05
    assert not has_an_image(arrays_in(model), X)


def test_boosting_cannot_tell_just_where_the_only_row_of_a_class_was():
    X, y = rules(300)
    y[0], moved = 2, np.r_[(X[:1] + X[:1].round()) / 2, X[1:]]
    first, second = (fit_boosted(replace(training_of(rows, y), effort=0.1)) for rows in (X, moved))
    assert first == second


@pytest.mark.parametrize("size", [3, 12])
def test_a_tiny_class_of_a_large_table_is_kept(size):
    X, y = rules(6000)
    tiny = np.random.default_rng(0).normal([0, 0, 0, 6, 6, 0], [0.3] * 5 + [0], (size, 6))
    model = rg.fit(rg.NoiseAware(), np.r_[X, tiny], np.r_[y, [2] * size])
    assert model.label_trust[-size:].min() > 0.5
    assert (rg.predict(model, tiny) == 2).all()


def test_the_clusters_of_a_long_table_grow_and_the_expert_does_not():
    assert len(pickle.dumps(fit_votes(training_of(*rules(120_000))))) < 1.1 * 2**20


def test_weights_move_the_boosted_boundary():
    X, y = datasets.make_blobs([500, 500], centers=[[0], [1]], random_state=0)
    training = replace(training_of(X, y), effort=0.1, path=0.3)
    plain, heavy = (
        fit_boosted(replace(training, weights=w)) for w in (np.ones(1000), 1.0 + 9 * (X[:, 0] < 0) * y)
    )
    left = Points(*[X[X[:, 0] < 0]] * 2)
    assert heavy.evidence(left)[:, 1].mean() > plain.evidence(left)[:, 1].mean() + 1


def test_progress_is_reported_between_rounds_and_can_stop_them(large):
    X, y, _, _, calls = large
    assert len(calls) > 30

    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_boosted(replace(training_of(X, y), progress=stop))


def fit_large():
    X, y = rules(3000)
    return rg.fit(rg.NoiseAware(), X, mislabel(y, 0.2, 0))


def _send_a_fit(connection):
    connection.send(fit_large())


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_the_same_model(large):
    lightgbm.train({"num_threads": 2, "verbosity": -1}, lightgbm.Dataset(*large[:2]), 2)  # starts OpenMP's pool
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_send_a_fit, args=(theirs,))
    child.start()
    try:
        assert ours.poll(120)
        assert ours.recv() == large[3]
    finally:
        child.kill()
        child.join()


def test_another_process_with_other_threads_predicts_without_lightgbm_and_fits_the_same_in_silence(
    large, tmp_path
):
    X, _, noisy, model, _ = large
    rg.save(model, tmp_path / "model")
    np.savez(tmp_path / "data", X, noisy, rg.predict_proba(model, X))
    code = """if True:
        import sys, numpy as np, rgml_numba as rg
        X, y, expected = np.load("data.npz").values()
        assert np.array_equal(rg.predict_proba(rg.load("model"), X), expected)
        assert "lightgbm" not in sys.modules
        assert np.array_equal(rg.predict_proba(rg.fit(rg.NoiseAware(), X, y), X), expected)
    """
    threads = {"OMP_NUM_THREADS": "3", "NUMBA_NUM_THREADS": "3"}
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | threads, capture_output=True
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")


def test_a_stored_file_and_pickle_of_boosted_trees_give_what_they_gave():
    """The samples stand for users' files. Never write them again."""
    expected = json.loads((SAMPLES / "expected.json").read_text())
    for model in (
        rg.load(SAMPLES / "classifier.rgml"),
        pickle.loads((SAMPLES / "classifier.pickle").read_bytes()),
    ):
        assert Trees in map(type, model.panel)
        np.testing.assert_allclose(
            rg.predict_proba(model, expected["rows"]), expected["predict_proba"], 1e-6, 1e-9
        )
