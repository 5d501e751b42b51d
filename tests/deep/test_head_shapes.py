"""A head built by hand or read from a file is checked. None of this needs PyTorch."""

from dataclasses import replace

import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.core.values import assemble

W, U, V = np.eye(3), np.ones((5, 3)), np.zeros((3, 5))


@pytest.fixture
def head():
    metric = rg.Metric(np.ones((2, 4)), np.zeros(4))
    return rg.Head(metric, [0, 0], 1, [W, U, V], [0.5], rg.DeepHead(), (0, 1), rg.SetAside())


def test_a_head_keeps_its_own_read_only_arrays(head):
    assert not any(array.flags.writeable for array in (head.center, head.losses, *head.weights))
    assert not np.shares_memory(head.weights[0], W)
    assert rg.transform(head, [[1, 0, 0, 0]]) == pytest.approx(np.full((1, 3), 3**-0.5))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"center": np.zeros(1)}, r"center must have shape \(2\)"),
        ({"spread": 0.0}, "spread must be positive"),
        ({"weights": (W, U)}, "three matrices"),
        ({"weights": (W[:1], U, V)}, r"weights\[0\] must have shape \(3, 3\)"),
        ({"weights": (W, U.T, V)}, r"weights\[1\] must have shape \(any, 3\)"),
        ({"weights": (W, U, V[:, :4])}, r"weights\[2\] must have shape \(3, 5\)"),
        ({"weights": (W * np.nan, U, V)}, "NaN"),
        ({"metric": rg.Metric(np.eye(4), np.zeros(4))}, "must have shape"),
        ({"metric": None}, "must be a Metric"),
    ],
)
def test_parts_that_do_not_fit_are_refused(head, change, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        replace(head, **change)
    rg.save(assemble(rg.Head, **vars(head) | change), tmp_path / "head.rgml")
    with pytest.raises(ValueError, match=cause):
        rg.load(tmp_path / "head.rgml")


def test_overflow_is_named(head):
    with pytest.raises(ValueError, match="too large for this head"):
        rg.transform(replace(head, spread=1e-300), [[1e100, 0, 0, 0]])
