"""Which rows a summary keeps.

Each row gets a random key, uniform on (0, 1] and divided by its weight, and each class keeps its rows of
smallest key (priority sampling). The smallest keys of a union are among the smallest keys of its parts, so
the order of merging does not matter, and neither does the order of the classes in the data.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.validation import row_blocks
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.columns.cells import Cells
from rgml_numba.data.columns.encodings import checksums


def uniform_keys(table: Any, seed: int, first_row: int) -> Floats:
    """Each row's draw from the seed's stream, shifted around the unit circle by a hash of the row.

    The shift keeps the draws uniform, and sets apart chunks that were given the same seed and `first_row`.
    """
    rows = _contents(table) if isinstance(table, Cells) else table
    hashing, stream = np.random.PCG64(seed).spawn(2)
    multipliers = hashing.random_raw(2 * rows.shape[1])
    bits = stream.advance(first_row).random_raw(len(rows))
    for block in row_blocks(rows):
        words = np.ascontiguousarray(rows[block], dtype=np.float64).view(np.uint32)
        bits[block] += np.einsum("ij,j->i", words, multipliers)
    return np.asarray((bits + 1.0) / 2.0**64)


def _contents(cells: Cells) -> NDArray[Any]:
    """A number for each cell that does not depend on the chunk, as the position of its level does."""
    if not any(cells.header.levels):
        return np.asarray(np.nan_to_num(cells.values))
    columns = [
        c.by_cell(checksums(c.levels), 0) if c.levels else np.nan_to_num(c.values) for c in cells.columns()
    ]
    return np.array(columns, np.float64).T


def class_quota(counts: Ints, rows_per_class: int, max_rows: int) -> int:
    """The most rows that a class may keep. More data can only lower it, so no dropped row is missed later."""
    sizes = np.sort(counts)
    # Keep the i smallest classes whole and share the rest equally: the best i gives the quota.
    quota = int(((max_rows - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)).max(initial=0))
    if np.minimum(sizes, 2).sum() > max_rows:
        raise ValueError(
            f"y has {len(counts):,} classes or more, too many to keep a pair of each in {max_rows:,} rows: "
            "check that it holds labels, or raise max_rows"
        )
    return min(rows_per_class, quota if sizes.sum() > max_rows else max_rows)


def smallest_by_class(keys: Floats, codes: Ints, quota: int | NDArray[Any]) -> Ints:
    """Ascending indices of each class's `quota` smallest keys. `quota` is one number, or one per class."""
    sizes = np.bincount(codes)
    if (sizes <= quota).all():
        return np.arange(len(keys))
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    ends, quotas, kept = sizes.cumsum(), np.broadcast_to(quota, len(sizes)), np.ones(len(keys), bool)
    for code in np.flatnonzero(sizes > quota):
        members, count = order[ends[code] - sizes[code] : ends[code]], int(quotas[code])
        own = keys[members]
        last = np.partition(own, count - 1)[count - 1]
        kept[members] = below = own < last
        kept[members[own == last][: count - np.count_nonzero(below)]] = True
    return np.flatnonzero(kept)
