import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.evaluation import mislabel

GAPPY = {"Ann": [2, None, 0], "Bo": [2, 1, None]}


@pytest.mark.parametrize(
    "answers",
    [
        [[2, 2], [None, 1], [0, None]],
        np.array([[2, 2], [-1, 1], [0, -1]]),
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
    assert annotations.names == ((0, 1) if isinstance(answers, list | np.ndarray) else ("Ann", "Bo"))


@pytest.mark.parametrize(("answers", "cause"), [([1, 2], "shape"), ([[None, -1]], "no answer")])
def test_bad_answers_are_refused(answers, cause):
    with pytest.raises(ValueError, match=cause):
        rg.Annotations(answers)


def test_one_careful_annotator_outweighs_two_careless_ones():
    X, y = load("iris")
    answers = np.column_stack([mislabel(y, rate, seed) for seed, rate in enumerate([0.05, 0.5, 0.6])])
    answers[0] = -1
    found = rg.audit(rg.NoiseAware(), X, rg.Annotations(answers), verified={1: 2})
    assert [a.accuracy for a in found.annotators] == pytest.approx([0.95, 0.5, 0.4], abs=0.06)
    assert [a.answers for a in found.annotators] == [149] * 3
    assert (found.suggested == y).mean() > 0.96 > 0.85 > (found.given == y).mean()
    assert (found.given[0], *found.suggested[:2]) == (None, 0, 2)
    assert found.noise_interval[0] < (found.given != y).mean() < found.noise_interval[1]


def test_the_consensus_of_a_real_crowd_beats_its_majority(shared):
    with np.load(shared / "data/noisy/music_genre.npz") as songs:
        found, truth = rg.audit(rg.NoiseAware(), songs["X"], rg.Annotations(songs["answers"])), songs["y_true"]
    assert (found.suggested == truth).mean() >= 0.79
    assert found.noise_interval[0] < (found.given != truth).mean() < found.noise_interval[1]
