"""What the rounding of a caller's matrices can explain: a little asymmetry, or an eigenvalue above zero."""

import math
import sys
from functools import cache
from typing import Any

import numpy as np

from rgml_numba.core.precision import DOUBLE, negligible, precision_of
from rgml_numba.core.values import Floats


def precision_given(values: Any) -> float:
    """That of an array or a tensor, or of the coarsest in a list. Ask before they are converted."""
    if isinstance(getattr(values, "dtype", None), np.dtype):
        return precision_of(values)
    if isinstance(values, list | tuple):
        one_of_each = {getattr(item, "dtype", None): item for item in values}
        return max(map(precision_given, one_of_each.values()), default=DOUBLE)
    if hasattr(type(values), "is_floating_point") and values.is_floating_point():
        return float(sys.modules["torch"].finfo(values.dtype).eps)
    return precision_of(values.to_numpy()) if hasattr(type(values), "to_numpy") else DOUBLE


@cache
def tolerance(precision: float, p: int) -> float:
    """The relative error that a caller's symmetry, determinant or trace may have.

    Two entries of a product V·C·V come from 2p² terms. Their rounding is magnified by V's condition, which we
    cannot see, so they may differ in half of their digits.
    """
    return math.sqrt(negligible(precision, 2 * p * p))


def is_roughly_symmetric(M: Floats, precision: float) -> bool:
    """Against the largest entry, since a prior is often a pseudo-inverse, whose small entries are no better."""
    return M.shape == M.T.shape and bool(abs(M - M.T).max() <= tolerance(precision, len(M)) * abs(M).max())


@cache
def eigenvalue_floor(precision: float) -> float:
    """With the diagonal scaled to 1, an eigenvalue up to this may be the rounding of a zero.

    BLAS sums in blocks, so a scatter's entries are about as good as sums of 32 terms, however many rows it has.
    Double precision needs no floor, since it is our own factorisation's rounding that sets its limit.
    """
    return negligible(precision, 32) if precision > DOUBLE else 0.0
