"""How often the rows of a window repeat. A robust estimate collapses onto a row that is too common."""

import numpy as np

from rgml_numba._compiler.kernels import Indices, OutMatrix, kernel
from rgml_numba.core.values import Floats
from rgml_numba.linalg.lanes import AnyStack

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def repeats_in(windows: Floats) -> Floats:
    """How often each window holds its commonest row, and its rarest."""
    # One column is usually enough to show that no row repeats, and then nothing is compiled.
    repeats, column = np.ones((len(windows), 2)), windows[:, :, 0].copy()
    column.sort()
    if (ties := column[:, 1:] == column[:, :-1]).any():
        _count(windows, np.flatnonzero(ties.any(axis=1)), 1 << (4 * windows.shape[1] - 1).bit_length(), repeats)
    return repeats


@kernel
def _count(windows: AnyStack, chosen: Indices, size: int, out: OutMatrix) -> None:
    """Rows are told apart by a hash, in a table whose `size` is a power of two."""
    _, n, p = windows.shape
    keys, counts, slots = np.empty(size, np.int64), np.zeros(size, np.int64), np.empty(n, np.int64)
    for k in chosen:
        distinct = 0
        for i in range(n):
            mixed = np.uint64(0)
            for j in range(p):
                bits = np.float64(windows[k, i, j] + 0.0).view(np.uint64)
                mixed = (mixed ^ bits ^ bits >> _HALF) * _ODD
                mixed ^= mixed >> _HALF
            key, slot = np.int64(mixed), np.int64(mixed) & (size - 1)
            while counts[slot] and keys[slot] != key:
                slot = (slot + 1) & (size - 1)
            keys[slot], slots[distinct] = key, slot
            distinct += counts[slot] == 0
            counts[slot] += 1
        most, least = 0, n
        for i in range(distinct):
            slot = slots[i]
            most, least, counts[slot] = max(most, counts[slot]), min(least, counts[slot]), 0
        out[k, 0], out[k, 1] = most, least
