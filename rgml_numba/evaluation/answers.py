"""The right answer for each row, in the forms that the protocol splits by, corrupts, fits on and scores."""

from typing import Any, NamedTuple, Self

import numpy as np

from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.columns.cells import Cells
from rgml_numba.data.supervision.labels import (
    encode_labels,
    notify_if_measurements,
    notify_of_unlabelled,
    read_labels,
)
from rgml_numba.data.supervision.targets import Targets
from rgml_numba.data.supervision.weak import PartlyLabelled
from rgml_numba.evaluation.splits import wrong_sources


class Answers(NamedTuple):
    """`y` is what a method is given. Targets that are not classes have `values` (n, m), and `codes` all 0."""

    y: Any
    codes: Ints
    values: Floats | None = None

    def with_noise(self, train: Ints, rate: float, rng: np.random.Generator) -> Self:
        """With a share of the training rows given the answer of another class, or of another row."""
        sources = np.arange(len(self.codes))
        sources[train] = train[wrong_sources(self.codes[train] if self.values is None else train, rate, rng)]
        values = None if self.values is None else self.values[sources]
        return self._replace(y=self.y[sources], codes=self.codes[sources], values=values)


def read_answers(table: Any, y: Any) -> tuple[Any, Answers]:
    """The rows of a table that have an answer, and their answers."""
    n_rows = table.shape[0]
    if isinstance(y, Targets):
        y.require_within(n_rows)
        if y.has_classes:
            return table, Answers(y, y.groups(n_rows))
        return table, Answers(y, np.zeros(n_rows, np.int64), y._array.reshape(n_rows, -1).astype(np.float64))
    is_partial = isinstance(y, PartlyLabelled)
    labels, labelled = read_labels(y.y if is_partial else y, n_rows, is_partial or isinstance(table, Cells))
    if labelled is not None:
        notify_of_unlabelled(n_rows - int(labelled.sum()), n_rows)
        table, labels = table[labelled], labels[labelled]
    notify_if_measurements(labels)
    codes, classes = encode_labels(labels, len(labels))
    if len(classes) < 2:
        raise ValueError("comparing methods needs at least two classes")
    return table, Answers(codes, codes)
