"""How often the rows of a window repeat. A robust estimate collapses onto a row that is too common."""

import numpy as np

from rgml_numba._compiler.kernels import OutMatrix, kernel
from rgml_numba.linalg.lanes import AnyStack

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@kernel
def count_repeats(windows: AnyStack, out: OutMatrix) -> None:
    """How often each window holds its commonest row, and its rarest. Rows are told apart by a hash."""
    count, n, p = windows.shape
    size = 4
    while size < 4 * n:
        size *= 2
    keys, counts, slots = np.empty(size, np.int64), np.zeros(size, np.int64), np.empty(n, np.int64)
    for k in range(count):
        # One column is enough to show that no row repeats.
        for width in (1, p):
            distinct = 0
            for i in range(n):
                mixed = np.uint64(0)
                for j in range(width):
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
            if most <= 1 or p == 1:
                break
        out[k, 0], out[k, 1] = most, least
