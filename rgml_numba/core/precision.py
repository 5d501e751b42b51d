"""What rounding alone can explain, for every test of "equal", "constant" or "singular" on a user's numbers.

Kernels work in double precision, so the precision of the input is taken before it is converted.
"""

from typing import Any

import numpy as np

DOUBLE = 2.0**-52
"""The gap between 1 and the next float64."""


def precision_of(values: Any) -> float:
    """The relative gap between neighbouring numbers of an array's type. Integers are as exact as float64."""
    dtype = values.dtype
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else DOUBLE


def negligible(precision: float, terms: int = 1) -> float:
    """The share of a value's size that may be rounding, if it was computed from `terms` others.

    Errors of rounding add up as a random walk does. The sums that the library itself then takes, in double
    precision, have a few more.
    """
    return float((precision + 16 * DOUBLE) * terms**0.5)
