"""References laid out for searching: in panels, and in a k-d tree of panels."""

from typing import NamedTuple

import numpy as np

from rgml_numba._compiler.simd import WIDE
from rgml_numba.core.values import Floats, Ints, Rows

_GLANCE = 8


class Tree(NamedTuple):
    """Nodes are numbered from the leaves, which are the `panels` of the references `rows`, to the root.

    Each inner node has `WIDE` children from its entry in `children` on, and a panel of their `boxes`: the
    lowest corner and then the highest. A child that is not there lies at infinity.
    """

    panels: Floats
    rows: Ints
    boxes: Floats
    children: Ints


def panels_of(references: Rows, padding: float = np.inf) -> Floats:
    """Shape (count, p, `WIDE`): `WIDE` rows side by side."""
    (full, rest), p = divmod(len(references), WIDE), references.shape[1]
    panels = np.empty((full + (rest > 0), p, WIDE))
    panels[:full] = references[: full * WIDE].reshape(full, WIDE, p).transpose(0, 2, 1)
    panels[full:] = padding
    panels[full:, :, :rest] = references[full * WIDE :].T
    return panels


def tree_of(references: Rows) -> Tree:
    """The tree of more than `WIDE` references."""
    rows, p = _tree_order(references := np.ascontiguousarray(references, np.float64)), references.shape[1]
    lows = highs = panels = panels_of(references.take(rows, axis=0))
    boxes, children, first = [], [], 0
    while len(lows) > 1:
        children.append(np.arange(first, first := first + len(lows), WIDE))
        boxes.append(panels_of(np.hstack([lows.min(axis=2), highs.max(axis=2)])))
        lows, highs = boxes[-1][:, :p], boxes[-1][:, p:]
    return Tree(panels, rows, np.concatenate(boxes), np.concatenate(children))


@np.errstate(over="ignore", invalid="ignore")
def _tree_order(Z: Rows) -> Ints:
    """Split each run of rows along its widest column, a level at a time, into halves of whole subtrees."""
    order, half = np.arange(len(Z)), 1 << (len(Z) - 1).bit_length()
    while (half := half // 2) >= WIDE:
        whole = len(Z) - len(Z) % (2 * half)
        for runs in order[:whole].reshape(-1, 2 * half), order[None, whole:]:
            if runs.size > half:
                some = Z.take(runs[:, :: max(half // _GLANCE, 4)].T, axis=0)
                widest = np.abs(some - some.mean(axis=0)).sum(axis=0).argmax(axis=1)
                keys = Z.take(runs * Z.shape[1] + widest[:, None])
                runs[:] = np.take_along_axis(runs, keys.argpartition(half), axis=1)
    return order
