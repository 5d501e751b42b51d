import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.evaluation import mislabel

GAPPY = {"Ann": [2, None, 0], "Bo": [2, 1, None]}
MASKED = np.ma.array([[2, 2], [7, 1], [0, -1]], mask=[[0, 0], [1, 0], [0, 1]])


@pytest.mark.parametrize(
    "answers",
    [
        [[2, 2], [None, 1], [0, None]],
        MASKED,
        [*MASKED],
        (*MASKED,),
        [[*row] for row in MASKED],
        np.array([[2, 2], [np.nan, 1], [0, np.nan]]),
        pd.DataFrame(GAPPY),
        pd.DataFrame(GAPPY, dtype="Int64"),
        pl.DataFrame(GAPPY),
        pa.table(GAPPY),
    ],
)
def test_every_mark_for_no_answer_means_the_same(answers):
    annotations = rg.Annotations(answers)
    assert repr(annotations.classes) == "(0, 1, 2)"
    assert (annotations.codes.tolist(), annotations.labels.tolist()) == ([[2, 2], [-1, 1], [0, -1]], [2, 1, 0])
    assert annotations.names == ((0, 1) if isinstance(answers, list | tuple | np.ndarray) else ("Ann", "Bo"))


@pytest.mark.parametrize(
    ("answers", "missing", "classes", "codes"),
    [
        ([1, -1, None], -1, (1,), [0, -1, -1]),
        ([1, -1.0, np.nan], (), (-1, 1), [1, 0, -1]),
        ([1, -1, 0], None, (-1, 0, 1), [2, 0, 1]),
        ([1, -1, 0], 0.0, (-1, 1), [1, 0, -1]),
        (np.array(["cat", -1]), -1, ("cat",), [0, -1]),
        (["None", "n/a", "?", "-1"], ["?", "n/a", None], ("-1", "None"), [1, -1, -1, 0]),
    ],
)
def test_missing_says_what_is_no_answer(answers, missing, classes, codes):
    annotations = rg.Annotations([answers], missing=missing)
    assert (annotations.classes, annotations.codes.tolist()) == (classes, [codes])


@pytest.mark.parametrize("given", [([[1, -1]],), ([[1.0, -1.0]],), ([["a", "-1"]],), ([[1, 1]], None, [-1])])
def test_minus_one_is_ambiguous_without_missing(given):
    with pytest.raises(ValueError, match=r"missing=-1 if it marks no answer, or missing=\(\) if it is a class"):
        rg.Annotations(*given)


def test_answers_with_a_reordered_index_get_a_notice():
    X, y = load("iris")
    answers = rg.Annotations(pd.DataFrame({"Ann": y, "Bo": y})[::-1])
    with pytest.warns(rg.DataWarning, match="in another order"):
        rg.audit(rg.NoiseAware(), pd.DataFrame(X), answers)


def test_a_masked_label_is_no_label():
    assert rg.Annotations(MASKED, labels=MASKED[:, 0]).labels.tolist() == [2, -1, 0]


def test_a_pickle_from_before_missing_keeps_its_meaning():
    old = pickle.loads((Path(__file__).parents[1] / "released/pickles/annotations.pickle").read_bytes())
    assert old == rg.Annotations([[2, 2], [-1, 1], [0, -1]], ["Ann", "Bo"], missing=-1)


def test_a_class_named_minus_one_is_audited_like_any_other():
    X, y = load("iris")
    answers = np.column_stack([mislabel(y, 0.2, seed) for seed in range(3)])
    found, shifted = (rg.audit(rg.NoiseAware(), X, rg.Annotations(answers - k, missing=())) for k in (0, 1))
    assert shifted.suggested.tolist() == (found.suggested - 1).tolist()


@pytest.mark.parametrize(("answers", "cause"), [([1, 2], "shape"), ([[None, ""]], "holds no answer")])
def test_bad_answers_are_refused(answers, cause):
    with pytest.raises(ValueError, match=cause):
        rg.Annotations(answers)


def test_one_careful_annotator_outweighs_two_careless_ones():
    X, y = load("iris")
    answers = np.column_stack([mislabel(y, rate, seed) for seed, rate in enumerate([0.05, 0.5, 0.6])])
    answers[0] = -1
    found = rg.audit(rg.NoiseAware(), X, rg.Annotations(answers, missing=-1), verified={1: 2})
    assert [a.accuracy for a in found.annotators] == pytest.approx([0.95, 0.5, 0.4], abs=0.06)
    assert [a.answers for a in found.annotators] == [149] * 3
    assert (found.suggested == y).mean() > 0.96 > 0.85 > (found.given == y).mean()
    assert (found.given[0], *found.suggested[:2]) == (None, 0, 2)
    assert found.noise_interval[0] < (found.given != y).mean() < found.noise_interval[1]


def test_the_consensus_of_a_real_crowd_beats_its_majority(shared):
    with np.load(shared / "data/noisy/music_genre.npz") as songs:
        answers, truth = rg.Annotations(songs["answers"], missing=-1), songs["y_true"]
        found = rg.audit(rg.NoiseAware(), songs["X"], answers)
    assert (found.suggested == truth).mean() >= 0.79
    assert found.noise_interval[0] < (found.given != truth).mean() < found.noise_interval[1]


def test_answers_that_differ_only_in_spaces_or_unicode_form_are_one():
    answers = rg.Annotations([["wet", "wet ", " "], ["s\u00e9c", "se\u0301c", "? "]], missing="?")
    assert (answers.classes, answers.codes.tolist()) == (("s\u00e9c", "wet"), [[1, 1, -1], [0, 0, -1]])
