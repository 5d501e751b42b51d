"""The values `Continuous`, `MultiLabel` and `Hierarchy`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rgml_numba as rg

TARGETS = [
    rg.Continuous([0.5, 2, 1]),
    rg.MultiLabel([[1, 0], [0, 0], [1, 1]]),
    rg.Hierarchy([("a", "x"), ("b", "x"), ("a",)]),
]


@pytest.mark.parametrize("targets", TARGETS, ids=lambda targets: type(targets).__name__)
def test_targets_are_values_that_can_be_subset(targets):
    assert pickle.loads(pickle.dumps(targets)) == targets == targets[[0, 1, 2]]
    assert targets[[True, False, True]] == targets[::2] != targets[:2]
    assert len(targets[1:]) == 2
    with pytest.raises(ValueError, match=r"X has 4 rows but .* has 3"):
        rg.fit(rg.RGML(), np.eye(4), targets)


def test_values_are_copied_and_frozen():
    values = np.array([1.0, 2.0])
    targets = rg.Continuous(values)
    values[0] = 5
    assert targets == rg.Continuous(pd.Series([1, 2]))
    assert not targets.values.flags.writeable


def test_an_indicator_may_be_sparse_or_a_frame():
    dense = [[1, 0], [1, 1]]
    assert (
        rg.MultiLabel(sparse.csr_array(dense)) == rg.MultiLabel(pd.DataFrame(dense) > 0) == rg.MultiLabel(dense)
    )


def test_a_node_is_its_whole_path():
    frame = pd.DataFrame({"family": ["a", "b", "a", "a"], "kind": ["x", "x", pd.NA, "x"]})
    tree = rg.Hierarchy(frame)
    assert tree == rg.Hierarchy([("a", "x"), ("b", "x"), ("a",), ["a", "x"]])
    assert tree.nodes().tolist() == [[0, 0], [1, 2], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        (rg.Continuous, [1, np.nan], "NaN at row 1"),
        (rg.Continuous, ["high"], "not a number"),
        (rg.Continuous, [], "shape"),
        (rg.Continuous, 3.0, "shape"),
        (rg.MultiLabel, [1, 0], "shape"),
        (rg.MultiLabel, [[1, 2]], "2 at row 0, column 1"),
        (rg.MultiLabel, [[1, np.nan]], "0 or 1"),
        (rg.Hierarchy, ["a/x", "a/y"], "a list of labels for each row"),
        (rg.Hierarchy, np.arange(3), "shape"),
        (rg.Hierarchy, None, "shape"),
        (rg.Hierarchy, [("a", "x"), (None, "y")], "missing label at row 1"),
        (rg.Hierarchy, [(), ()], "missing label at row 0"),
        (rg.Hierarchy, [("a", ["x"])], "hashable"),
    ],
)
def test_bad_targets_name_their_cause(kind, given, cause):
    with pytest.raises(ValueError, match=cause):
        kind(given)
