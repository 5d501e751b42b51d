"""What keeps a training row out of a stored mean: no row may have too large a share of it."""

import numpy as np

from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.rows import first_copies

FEWEST_ROWS = 3
"""Two would not do: their mean and their scatter give both back."""

MOST_SHARE = 0.4
"""Of one row in a mean. It takes three rows, and leaves a class of two nearer to its own."""

TIE_DECIMALS = 6
"""Distances are compared to this many decimals, so that the order of the rows breaks ties, and not rounding."""


def with_loans(rows: Floats, members: Floats, originals: Ints) -> Floats:
    """Weights (n, K) of the rows in each class, of which no row has more than `MOST_SHARE`.

    A class that has too few rows among its `members`, or one that outweighs the others, borrows what it lacks
    from the rows nearest to its mean. Rows with the same entry in `originals` count as one.
    """
    firsts, numbers = np.unique(originals, return_index=True, return_inverse=True)[1:]
    members, distinct = members.copy(), rows[firsts]
    for column in members.T:
        masses = np.bincount(numbers, column)
        if (lack := masses.max() / MOST_SHARE - masses.sum()) > 0:
            squares = np.square(distinct - masses / masses.sum() @ distinct).sum(axis=1)
            near = np.argsort(squares.round(TIE_DECIMALS), kind="stable")[:FEWEST_ROWS]
            column[firsts[near]] += np.diff(np.cumsum(masses.max() - masses[near]).clip(max=lack), prepend=0)
    return members


def capped(X: Rows, weights: Floats) -> Floats:
    """The weights for a mean of X that may be stored. They are the same array unless one is too large."""
    if weights.max() <= MOST_SHARE * weights.sum():
        return weights
    rows, shares = np.asarray(X[used := weights > 0], np.float64) / 2, weights / weights.max()
    in_ranges = (rows - rows[0]) / np.maximum(np.ptp(rows, axis=0), np.finfo(float).tiny)
    shares[used] = with_loans(in_ranges, shares[used, None], first_copies(rows))[:, 0]
    return np.asarray(shares * (weights.sum() / shares.sum()))
