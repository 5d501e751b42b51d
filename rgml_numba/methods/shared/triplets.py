"""Triplets from labels: each row, its nearest classmates, and its nearest rows of other classes."""

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.values import Floats, Ints
from rgml_numba.metric.neighbours import nearest


def neighbour_triplets(table: Floats, codes: Ints, anchors: Ints, n_near: int, n_far: int) -> Ints:
    """Each anchor with each of its `n_near` classmates and `n_far` others, or with as many as there are."""
    most = len(anchors) * min(n_near, len(table)) * min(n_far, len(table))
    require_memory(8.0 * 12 * most, f"{most:,} triplets", "use fewer neighbours")
    found = [np.empty((0, 3), dtype=np.int64)]
    for code in np.unique(codes[anchors]):
        own = anchors[codes[anchors] == code]
        classmates, others = np.flatnonzero(codes == code), np.flatnonzero(codes != code)
        if len(classmates) > 1 and len(others):
            near = classmates[nearest(table[own], table[classmates], min(n_near + 1, len(classmates)))[0]]
            # The anchor goes last and is dropped, even where its copies are as near as it is.
            near = np.take_along_axis(near, np.argsort(near == own[:, None], kind="stable")[:, :-1], axis=1)
            far = others[nearest(table[own], table[others], min(n_far, len(others)))[0]]
            columns = np.broadcast_arrays(own[:, None, None], near[:, :, None], far[:, None, :])
            found.append(np.stack(columns, axis=-1).reshape(-1, 3))
    return np.vstack(found)
