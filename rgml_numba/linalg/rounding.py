"""What the rounding of a caller's matrices can explain: a little asymmetry, or an eigenvalue above zero."""

from functools import cache

from rgml_numba.core.precision import DOUBLE, SCATTER_TERMS, negligible
from rgml_numba.core.values import Floats


@cache
def tolerance(precision: float, p: int) -> float:
    """The relative error that a caller's symmetry, determinant or trace may have.

    Two entries of a product V·C·V come from 2p² terms. Their rounding is magnified by V's condition, which we
    cannot see, so they may differ in half of their digits.
    """
    return negligible(precision, 2 * p * p, lost=0.5)


def is_roughly_symmetric(M: Floats, precision: float) -> bool:
    """Against the largest entry, since a prior is often a pseudo-inverse, whose small entries are no better."""
    return M.shape == M.T.shape and bool(abs(M - M.T).max() <= tolerance(precision, len(M)) * abs(M).max())


@cache
def eigenvalue_floor(precision: float) -> float:
    """With the diagonal scaled to 1, an eigenvalue up to this may be the rounding of a zero.

    Double precision needs no floor, since it is our own factorisation's rounding that sets its limit.
    """
    return negligible(precision, SCATTER_TERMS) if precision > DOUBLE else 0.0
