from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba import plots


def solution(norms):
    return rg.Solution(
        None, 0.0, norms[-1], len(norms) - 1, rg.Status.CONVERGED, rg.Trace(np.cumsum(norms), np.array(norms))
    )


def test_the_learned_panel_separates_what_the_given_one_hides():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 3)) * [100, 100, 0.1] + np.outer(y, [0, 0, 2])
    figure = plots.plot_embedding(rg.fit(rg.GMML(t=0), X, y), X, y)
    ranges = [[marks.get_offsets()[:, 0] for marks in axes.collections] for axes in figure.axes]
    assert [a.max() < b.min() or b.max() < a.min() for a, b in ranges] == [False, True]


def test_features_are_ranked_whatever_their_units_and_wild_rows():
    X = np.random.default_rng(0).normal(size=(500, 3)) * [1000, 1, 0.001]
    X[0] = 1e9
    metric = rg.Metric(np.diag([0.001, 5, 2000]), np.zeros(3), feature_names=("a", "b", "c"))
    (axes,) = plots.plot_features(metric, pd.DataFrame(X, columns=list("abc"))[list("cab")]).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == list("acb")
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([1, 2, 5], rel=0.1)


def test_convergence_draws_each_trace():
    cost, gradient = plots.plot_convergence({"a": solution([1, 0.1]), "b": solution([2, 0.5, 0.0])}).axes
    assert [line.get_ydata().tolist() for line in gradient.lines] == [[1, 0.1], [2, 0.5, 0]]
    assert (cost.lines[1].get_ydata().tolist(), gradient.get_yscale()) == ([2, 2.5, 2.5], "log")


def test_users_text_stays_text_even_with_one_column(tmp_path):
    X, y = pd.DataFrame({r"$\bad{$": np.arange(6.0)}), ["_first", "<b>$1 or $2"] * 3
    with mpl.rc_context({"svg.fonttype": "none"}):
        plots.plot_fit(rg.fit(rg.SCM(), X, y), X, y, tmp_path / "fit.svg")
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "fit.svg").getroot().itertext()}
    assert {r"$\bad{$", *y} <= texts


def test_bad_input_is_named_and_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"\.png, \.svg or \.pdf"):
        plots.plot_convergence(solution([1.0]), tmp_path / "picture.docx")
    with pytest.raises(ValueError, match="iterative method"):
        plots.plot_convergence(rg.fit(rg.Euclidean(), np.eye(2)).solution)
    assert not any(tmp_path.iterdir())
