"""The arguments of a fit, once they are checked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_weights
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.supervision.labels import read_labels
from rgml_numba.data.supervision.weak import Supervision


class Input(NamedTuple):
    """The checked arguments of a fit, and the fields of `Model` that say how X was read.

    If a frame has rows with no label, `labelled` marks the others, which alone are in X, y and the weights,
    and `unlabelled` is the matrix of the rest. If X is a sample, `positions` are its rows' places in the data.
    """

    X: Rows
    y: Any
    sample_weight: Floats | None
    columns: dict[str, Any]
    labelled: NDArray[np.bool_] | None = None
    unlabelled: Rows | None = None
    positions: Ints | None = None


class Rereadable(NamedTuple):
    """The y of a sample whose data can be read again, for a method that learns from every row.

    `sum_over(task)` adds up `task(X, labels, sample_weight, stream)` over the data's chunks, in their order. X
    is encoded as the sample is, and `stream` is a number that tells the chunks apart. `positions` are the
    sample's places in the data, and `counts` has each label's rows of positive weight there.
    """

    labels: NDArray[Any]
    positions: Ints
    counts: dict[Any, int]
    sum_over: Callable[[Any], Any]


def read_per_row(
    y: Any, sample_weight: ArrayLike | None, n_rows: int, may_lack: bool = False
) -> tuple[Any, Floats | None, NDArray[np.bool_] | None]:
    """y, the weights and, if rows `may_lack` a label and some do, which rows have one."""
    labelled = None
    if isinstance(y, Supervision):
        y.require_within(n_rows)
    elif y is not None:
        y, labelled = read_labels(y, n_rows, may_lack)
    return y, None if sample_weight is None else as_weights(sample_weight, n_rows), labelled
