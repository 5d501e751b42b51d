"""What keeps the training rows out of a model: every point that an expert stores is a mean of several rows."""

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints

FEWEST_ROWS = 3
"""Two would not do: their mean and their scatter give both back."""

_MOST_SHARE = 0.4
"""Of one row in a class's mean. It takes three rows, and leaves a class of two nearer to its own."""

_COPY_DECIMALS = 2
_TIE_DECIMALS = 6
"""Distances are compared to this many decimals, so that the order of the rows breaks ties, and not rounding."""


def originals_of(columns: Floats) -> Ints:
    """For each standardised row, the first one that is the same to a hundredth of every column's spread."""
    cells = np.ascontiguousarray(columns.round(_COPY_DECIMALS) + 0.0)  # −0 has other bytes than 0
    keys = cells.view(np.dtype((np.void, cells.strides[0]))).ravel()
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[numbers].astype(np.int64)


def with_loans(rows: Floats, members: Floats, originals: Ints) -> Floats:
    """Weights (n, K) of the rows in each class, of which no row has more than `_MOST_SHARE`.

    A class that has too few rows among its `members`, or one that outweighs the others, borrows what it lacks
    from the rows nearest to its mean. Rows with the same entry in `originals` count as one.
    """
    firsts, numbers = np.unique(originals, return_index=True, return_inverse=True)[1:]
    members, distinct = members.copy(), rows[firsts]
    for column in members.T:
        masses = np.bincount(numbers, column)
        if (lack := masses.max() / _MOST_SHARE - masses.sum()) > 0:
            squares = np.square(distinct - masses / masses.sum() @ distinct).sum(axis=1)
            near = np.argsort(squares.round(_TIE_DECIMALS), kind="stable")[:FEWEST_ROWS]
            column[firsts[near]] += np.diff(np.cumsum(masses.max() - masses[near]).clip(max=lack), prepend=0)
    return members


def two_valued(columns: Floats) -> NDArray[np.bool_]:
    """Which columns have no value between their least and their greatest."""
    return np.asarray(((columns == columns.min(axis=0)) | (columns == columns.max(axis=0))).all(axis=0))


def coarsened(columns: Floats, codes: Ints, masses: Floats) -> Floats:
    """The standardised rows, of which any that has too much of its class is rounded to whole spreads.

    Otherwise the cuts of many trees would close in on that row from every side.
    """
    exposed = masses > _MOST_SHARE * np.bincount(codes, masses)[codes]
    return (
        np.where(exposed[:, None] & ~two_valued(columns), columns.round(), columns)
        if exposed.any()
        else columns
    )


def clusters_of(rows: Floats, groups: Ints) -> Ints:
    """Each row's cluster: three to five near rows of one group. A group too small for that joins the largest.

    Each group is halved again and again, as in a ball tree, across the line from its first row to the farthest.
    """
    counts = np.bincount(groups)
    groups = np.where(counts[groups] < FEWEST_ROWS, counts.argmax(), groups)
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    while True:
        sizes = np.diff(starts, append=len(rows))
        clusters = np.arange(len(starts)).repeat(sizes)
        if sizes.max() < 2 * FEWEST_ROWS:
            return clusters[np.argsort(order)]
        offsets = rows[order]
        offsets -= offsets[starts[clusters]]
        squares = np.einsum("ij,ij->i", offsets, offsets).round(_TIE_DECIMALS)
        lines = offsets[np.lexsort((-squares, clusters))[starts[clusters]]]
        order = order[np.lexsort((np.einsum("ij,ij->i", offsets, lines).round(_TIE_DECIMALS), clusters))]
        starts = np.union1d(starts, starts + sizes // (2 * FEWEST_ROWS) * FEWEST_ROWS)
