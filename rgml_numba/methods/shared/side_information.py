"""Pairs, triplets and chunks of rows, made from their class codes."""

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.values import Floats, Ints
from rgml_numba.metric.neighbours import nearest


def distinct_pairs(codes: Ints, count: int, alike: bool, generator: "np.random.Generator") -> Ints:
    """`count` ordered pairs of one class or of two, or all there are. Each row leads about equally many."""
    order, starts, ends = _shuffled_classes(codes, generator)
    partners = ends - starts - 1 if alike else len(codes) - (ends - starts)
    count, turns = min(count, partners.sum()), 1
    require_memory(8.0 * 20 * count, f"{count:,} pairs", "use fewer")
    while np.minimum(partners, turns).sum() < count:
        turns *= 2
    # From a random place among its partners, a row takes the next one at each of its turns.
    led = np.minimum(partners, turns)
    chosen = generator.choice(led.sum(), count, replace=False)
    first = np.searchsorted(np.cumsum(led), chosen, side="right")
    places = (generator.integers(np.maximum(partners, 1))[first] + chosen) % partners[first]
    if alike:
        second = starts[first] + places + (starts[first] + places >= first)
    else:
        second = (ends[first] + places) % max(len(codes), 1)
    return np.column_stack([order[first], order[second]])


def all_chunks(codes: Ints, size: int, generator: "np.random.Generator") -> Ints:
    """As many disjoint sets of `size` classmates as there can be, one in each row, in random order."""
    order, starts, ends = _shuffled_classes(codes, generator)
    whole = np.arange(len(codes)) < ends - (ends - starts) % size
    return generator.permutation(order[whole].reshape(-1, size))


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


def _shuffled_classes(codes: Ints, generator: "np.random.Generator") -> tuple[Ints, Ints, Ints]:
    """The rows by class, shuffled within each, and for each place where its class starts and ends."""
    order = np.lexsort((generator.random(len(codes)), codes))
    return (
        order,
        np.searchsorted(codes[order], codes[order]),
        np.searchsorted(codes[order], codes[order], "right"),
    )
