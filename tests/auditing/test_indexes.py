"""A frame's index and the audit's positions are never taken for each other."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg

generator = np.random.default_rng(0)
TRUTH = np.arange(300) % 3
X = pd.DataFrame(generator.normal(size=(300, 2)), generator.permutation(300), ["a", "b"])
Y = pd.Series(rg.evaluation.mislabel(TRUTH, 0.1), X.index, name="y")
OWN = rg.Predictions(0.9 * np.eye(3)[TRUTH] + 0.1 / 3, [0, 1, 2])
CHECKS = pd.Series(TRUTH, X.index).iloc[:40]


@pytest.mark.parametrize("rows", [X, X.to_numpy()])
def test_the_frame_joins_each_row_to_its_own_even_after_pickling(rows):
    frame = pickle.loads(pickle.dumps(rg.audit(OWN, rows, Y))).to_frame().join(Y)
    assert frame.given.equals(frame.y)
    assert frame.position.tolist() == [*range(300)]


def test_keys_that_could_be_the_index_are_refused_with_a_cure_that_works():
    with pytest.raises(ValueError, match=r"pass dict\(zip\(X.index.get_indexer"):
        rg.audit(OWN, X, Y, verified=CHECKS)
    with pytest.raises(ValueError, match=r"get_indexer\(sample\)"):
        rg.audit(OWN, X, Y, sample=CHECKS.index)
    with pytest.warns(rg.DataWarning, match="seem to be values of the table's index"):
        rg.audit(OWN, X, Y, verified=CHECKS.to_dict())
    with warnings.catch_warnings(action="error"):
        found = rg.audit(OWN, X, Y, verified=dict(zip(X.index.get_indexer(CHECKS.index), CHECKS, strict=True)))
    assert found.verified.tolist() == [*range(40)]


@pytest.mark.parametrize(
    "index", [range(300), range(1000, 1300), [f"c{k}" for k in range(300)], [[*TRUTH], [*range(300)]]]
)
def test_a_series_of_positions_is_taken_where_it_can_mean_nothing_else(index):
    found = rg.audit(OWN, X.set_axis(index), Y.to_numpy(), verified=pd.Series(TRUTH[:40]))
    assert found.verified.tolist() == [*range(40)]


def test_the_rows_in_another_order_get_no_page_and_no_review(tmp_path):
    found = rg.audit(OWN, X, Y)
    (review := tmp_path / "review.csv").write_text("row,decision\n5,1\n")
    with pytest.raises(ValueError, match="another order"):
        rg.write_report(found, X.sort_index(), tmp_path / "audit.html")
    with pytest.raises(ValueError, match="another order"):
        rg.read_review(review, X.sort_index(), found)
    with pytest.warns(rg.DataWarning, match="another order"):
        rg.read_review(review, X, Y.sort_index())
