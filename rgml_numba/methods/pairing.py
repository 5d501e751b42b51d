"""Differences of similar and of dissimilar rows, from labels or from `Pairs`."""

from typing import Any

from rgml_numba.base.values import Floats, Ints
from rgml_numba.methods.supervision import Pairs
from rgml_numba.methods.training import Training


def pair_differences(training: Training, y: Any) -> tuple[Floats, Floats]:
    """Differences of `training.rows` over similar and over dissimilar pairs, less those that are zero."""
    pairs: Pairs = y
    return _differences(training, pairs.similar, "similar"), _differences(
        training, pairs.dissimilar, "dissimilar"
    )


def _differences(training: Training, pairs: Ints, kind: str) -> Floats:
    differences = training.rows[pairs[:, 0]] - training.rows[pairs[:, 1]]
    usable: Floats = differences[differences.any(axis=1)]
    if len(usable) == 0:
        cause = "each one joins identical rows" if len(pairs) else "none was given"
        raise ValueError(f"{type(training.method).__name__} has no usable {kind} pair: {cause}")
    return usable
