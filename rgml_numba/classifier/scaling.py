"""The coordinates in which the experts see the rows.

A column is divided by its standard deviation, or by half its range if it has two values, lest a rare category
lie far from everything else.
"""

from dataclasses import dataclass, replace

import numpy as np

from rgml_numba.classifier.experts.centroids import two_valued
from rgml_numba.classifier.experts.interface import Points, as_indices, check_fields
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_real
from rgml_numba.core.values import ArrayValue, Floats, Ints, Rows
from rgml_numba.methods.shared.coordinates import whitening
from rgml_numba.methods.shared.training import Training

_TAIL = 4.0


@storable("rgml.Scaling")
@dataclass(frozen=True, eq=False)
class Scaling(ArrayValue):
    """The columns that vary, their robust means and spreads, and orthonormal axes of the rows' span.

    Past `tail` spreads a value grows only as its logarithm, and cannot drown the others.
    """

    columns: Ints
    means: Floats
    spreads: Floats
    axes: Floats
    tail: float

    def __post_init__(self) -> None:
        check_fields(self, means="p", spreads="p", axes="pq")
        vars(self)["columns"] = as_indices(self.columns, "columns", len(self.means), np.iinfo(np.int64).max)
        as_real(self.spreads.min(), "each spread", above=0)


def fit_scaling(training: Training) -> Scaling:
    """A column's spread is its standard deviation, or half of its range if it has only two values.

    Otherwise a rare category would lie further from the rest than anything else in the table.
    """
    rows, columns = training.rows, training.columns
    spreads = np.where(two_valued(training.X)[columns], np.ptp(rows, axis=0) / 2, 1)
    axes = whitening(replace(training, rows=rows / spreads)).T
    axes = axes / np.linalg.norm(axes, axis=0)
    # One step of a robust mean. The difference of two plain means would be a row that only one of them counts.
    means = training.offset[columns] + training.spread * np.tanh(rows).mean(axis=0)
    return Scaling(columns, means, training.spread * spreads, axes, _TAIL)


def scaled(scaling: Scaling, X: Rows) -> Points:
    """The rows as the experts see them."""
    with np.errstate(over="ignore"):
        values = (X[:, scaling.columns] - scaling.means) / scaling.spreads
    columns = np.ascontiguousarray(values.clip(-scaling.tail, scaling.tail))
    far = columns != values
    columns[far] += np.arcsinh(np.nan_to_num(values[far] - columns[far]))
    return Points(columns, columns @ scaling.axes)
