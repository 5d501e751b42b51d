"""The model of wrong labels, and the list and the bounds that come from it."""

import numpy as np
import pytest
from sklearn import datasets

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.classifier.fitting import judge_labels
from rgml_numba.classifier.labels import UNCHECKED, LabelledRows
from rgml_numba.evaluation import mislabel


def judged(X, given, **known):
    return judge_labels(rg.NoiseAware(), LabelledRows(X, given, tuple(range(given.max() + 1)), **known))


def f1(listed, wrong):
    return 2 * wrong[listed].sum() / (len(listed) + wrong.sum())


def assert_bounds_hold(quality, rate):
    low, high = quality.noise_bounds
    assert low <= rate <= high
    assert low <= quality.noise_rate <= high


def test_labels_moved_to_the_next_class_show_in_the_confusion_matrix(halves):
    (X, y), _ = halves("vehicle")
    given = np.where(mislabel(y, 0.3, 0) != y, (y + 1) % 4, y)
    quality = judged(X, given)
    mistakes = quality.confusion * (1 - np.eye(4))
    assert np.trace(np.roll(mistakes, -1, axis=1)) > 0.7 * mistakes.sum()
    assert quality.noise_rate == pytest.approx(0.3, abs=0.12)
    assert f1(quality.doubtful, given != y) > 0.7
    assert_bounds_hold(quality, 0.3)


def test_noise_is_found_when_one_class_holds_most_rows():
    X, y = datasets.make_blobs([540, 40, 20], centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
    given = mislabel(y, 0.1, 0)
    quality = judged(X, given)
    assert f1(quality.doubtful, given != y) > 0.9
    assert np.mean(quality.suggested_codes[y == 2] == 2) > 0.8
    assert_bounds_hold(quality, 0.1)


def test_noise_that_runs_one_way():
    X, y = datasets.make_blobs([200, 200], centers=[[0, 0], [5, 0]], random_state=0)
    confusion = judged(X, np.where(y == 0, mislabel(y, 0.3, 0), y)).confusion
    assert confusion[0, 1] == pytest.approx(0.3, abs=0.07)
    assert confusion[1, 0] < 0.04


def test_mistakes_on_the_hard_rows_get_no_all_clear():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 3)) + np.outer(2 * y - 1, [2, 0, 0])
    given = (X[:, 0] + rng.normal(0, 1.6, 400) > 0).astype(int)
    quality, wrong = judged(X, given), given != y
    assert f1(quality.doubtful, wrong) > 0.7
    assert quality.noise_rate > wrong.mean() / 3
    assert_bounds_hold(quality, wrong.mean())


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_few_rows_of_a_clean_table_are_listed(name):
    quality = judged(*load(name))
    assert len(quality.doubtful) < 0.02 * len(quality.trust)
    assert quality.noise_rate < 0.02
    assert_bounds_hold(quality, 0)


@pytest.mark.parametrize(("labels", "least"), [("y_noisy", 0.70), ("y_single", 0.80)])
def test_crowd_labels(shared, labels, least):
    """cleanlab's F1 is 0.62 and 0.74."""
    with np.load(shared / "data/noisy/music_genre.npz") as music:
        X, given, wrong = music["X"], music[labels].astype(int), music[labels] != music["y_true"]
    quality = judged(X, given)
    assert f1(quality.doubtful, wrong) > least
    assert_bounds_hold(quality, wrong.mean())


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_copies_and_groups_do_not_vouch_for_one_another(jitter):
    X, y = load("wine")
    given, rows = mislabel(y, 0.1, 0), np.tile(np.arange(len(y)), 3)
    copies = X[rows] * (1 + jitter * np.random.default_rng(0).normal(size=X[rows].shape))
    quality = judged(copies, given[rows], groups=rows if jitter else None)
    assert f1(quality.doubtful, (given != y)[rows]) > 0.9


def test_one_group_cannot_be_judged():
    X, y = load("iris")
    with pytest.raises(ValueError, match="one group"):
        judged(X, y, groups=0 * y)


def test_verified_labels_are_certain_and_teach_the_rest():
    X, y = datasets.make_blobs([120, 120, 120], centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    given = np.where((y == 2) & (np.arange(360) % 5 < 3), 0, y)
    checked = np.arange(360) < 150
    quality = judged(X, given, verified=np.where(checked, y, UNCHECKED))
    assert np.array_equal(quality.trust[checked], (given == y)[checked])
    assert np.array_equal(quality.suggested_codes[checked], y[checked])
    assert not checked[quality.doubtful].any()
    assert f1(quality.doubtful, (given != y) & ~checked) > 0.9


def test_a_new_batch_has_its_own_rate_of_noise(halves):
    train, (X, y) = halves("breast_cancer")
    model, given = rg.fit(rg.NoiseAware(), *train), mislabel(y, 0.2, 0)
    quality = judge_labels(model, LabelledRows(X, given, model.classes))
    assert quality.noise_rate == pytest.approx(0.2, abs=0.05)
    assert f1(quality.doubtful, given != y) > 0.85
