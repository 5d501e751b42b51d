"""What rounding alone can explain, for every test of "equal", "constant" or "singular" on a user's numbers.

Kernels work in double precision, so the precision of the input is taken before it is converted.
"""

import sys
from typing import Any

import numpy as np

DOUBLE, SINGLE = 2.0**-52, 2.0**-23
"""The gap between 1 and the next float64, and the next float32."""

CELL_TERMS, COLUMN_TERMS, SCATTER_TERMS = 4, 16, 32
"""How many roundings a value is taken to have had. A signal's cell has had a few, whatever lies beside it.
A table's column may come from a short calculation. BLAS sums in blocks, so rows add none to a scatter's."""


def precision_of(values: Any) -> float:
    """The relative gap between neighbouring numbers of an array or a tensor, or of the coarsest in a list.

    Integers are as exact as float64.
    """
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype):
        return float(np.finfo(dtype).eps) if dtype.char in "efF" else DOUBLE
    if isinstance(values, list | tuple):
        one_of_each = {getattr(item, "dtype", None): item for item in values}
        return max(map(precision_of, one_of_each.values()), default=DOUBLE)
    if hasattr(type(values), "is_floating_point") and (values.is_floating_point() or values.is_complex()):
        return float(sys.modules["torch"].finfo(values.dtype).eps)
    return precision_of(values.to_numpy()) if hasattr(type(values), "to_numpy") else DOUBLE


def negligible(precision: float, terms: int = 1, lost: float = 0.0) -> float:
    """The share of a value's size that may be rounding, if it was computed from `terms` others.

    Errors of rounding add up as a random walk does. The sums that the library itself then takes, in double
    precision, have a few more. Cancellation that we cannot see may have `lost` a share of the digits left.
    """
    return float(((precision + 16 * DOUBLE) * terms**0.5) ** (1 - lost))
