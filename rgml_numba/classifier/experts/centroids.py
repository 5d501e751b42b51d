"""What keeps the training rows out of a model: every point that an expert stores is a mean of several rows."""

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.rows import first_copies
from rgml_numba.data.shares import FEWEST_ROWS, MOST_SHARE, TIE_DECIMALS

_COPY_DECIMALS = 2


def originals_of(columns: Floats) -> Ints:
    """For each standardised row, the first one that is the same to a hundredth of every column's spread."""
    return first_copies(columns.round(_COPY_DECIMALS))


def two_valued(columns: Floats) -> NDArray[np.bool_]:
    """Which columns have no value between their least and their greatest."""
    return np.asarray(((columns == columns.min(axis=0)) | (columns == columns.max(axis=0))).all(axis=0))


def coarsened(columns: Floats, codes: Ints, masses: Floats) -> Floats:
    """The standardised rows, of which any that has too much of its class is rounded to whole spreads.

    Otherwise the cuts of many trees would close in on that row from every side.
    """
    exposed = masses > MOST_SHARE * np.bincount(codes, masses)[codes]
    if not exposed.any():
        return columns
    return np.where(exposed[:, None] & ~two_valued(columns), columns.round(), columns)


def clusters_of(rows: Floats, groups: Ints, size: int = FEWEST_ROWS) -> Ints:
    """Each row's cluster: `size` near rows of one group, or under twice that. A group of two joins the largest.

    Each group is halved again and again, as in a ball tree, across the line from its first row to the farthest.
    """
    counts = np.bincount(groups)
    groups = np.where(counts[groups] < FEWEST_ROWS, counts.argmax(), groups)
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    while True:
        sizes = np.diff(starts, append=len(rows))
        clusters = np.arange(len(starts)).repeat(sizes)
        if sizes.max() < 2 * size:
            return clusters[np.argsort(order)]
        offsets = rows[order]
        offsets -= offsets[starts[clusters]]
        squares = np.einsum("ij,ij->i", offsets, offsets).round(TIE_DECIMALS)
        lines = offsets[np.lexsort((-squares, clusters))[starts[clusters]]]
        order = order[np.lexsort((np.einsum("ij,ij->i", offsets, lines).round(TIE_DECIMALS), clusters))]
        starts = np.union1d(starts, starts + sizes // (2 * size) * size)
