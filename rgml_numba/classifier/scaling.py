"""The coordinates in which the experts see the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.methods.shared.coordinates import whitening
from rgml_numba.methods.shared.training import Training

_TAIL = 4.0
_LARGEST = 1e300


@storable("rgml.Scaling")
@dataclass(frozen=True, eq=False)
class Scaling(ArrayValue):
    """The columns that vary, their means and standard deviations, and orthonormal axes of the rows' span."""

    columns: Ints
    means: Floats
    spreads: Floats
    axes: Floats


def fit_scaling(training: Training) -> Scaling:
    """From the rows of positive weight."""
    columns, axes = training.columns, whitening(training).T
    axes = axes / np.linalg.norm(axes, axis=0)
    return Scaling(freeze(columns), freeze(training.offset[columns]), freeze(training.spread), freeze(axes))


def scaled(scaling: Scaling, table: NDArray[Any]) -> Floats:
    """Standardised rows. Past `_TAIL` a value grows only as its logarithm, and cannot drown the others."""
    with np.errstate(over="ignore"):
        values = (table[:, scaling.columns] - scaling.means) / scaling.spreads
    bulk = values.clip(-_TAIL, _TAIL)
    rows: Floats = (bulk + np.arcsinh((values - bulk).clip(-_LARGEST, _LARGEST))) @ scaling.axes
    return rows
