"""From a user's stacks, weights and labels to the groups that each get a centre."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_floats, as_weights, in_memory, place
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.labels import is_missing
from rgml_numba.linalg.broadcasting import Batch, require_all_definite
from rgml_numba.manifolds.geometries.groups import Groups


class Grouping(NamedTuple):
    groups: Groups
    """The usable groups."""
    shape: tuple[int, ...]
    """That of the array of all the groups."""
    usable: NDArray[np.bool_] | slice
    """Which of all the groups hold no bad matrix."""

    def arrange(self, centres: Floats) -> Floats:
        """Those of the usable groups in their places, with NaN for the others."""
        if len(centres) < (total := math.prod(self.shape)):
            centres, found = np.full((total, *centres.shape[1:]), math.nan, centres.dtype), centres
            centres[self.usable] = found
        return centres.reshape(self.shape + centres.shape[1:])


def group(
    As: ArrayLike, weights: ArrayLike | None, labels: ArrayLike | None, strict: bool, leading: int | None = None
) -> Grouping:
    """Each stack of the batch is a group, or has one for each label."""
    batch = Batch.of(As, "As", leading, strict)
    if not batch.shape:
        raise ValueError(
            f"As must be a stack of square matrices, (count, p, p), but has shape {batch.array.shape}"
        )
    *outer, count = batch.shape
    if count == 0:
        raise ValueError("As is empty: a centre needs at least one matrix")
    shape, members = tuple(outer), np.arange(total := batch.count)
    if labels is None:
        bounds = np.arange(0, total + 1, count)
    else:
        names, codes = _codes(labels, count)
        firsts, sizes = members[::count, None], np.bincount(codes)
        shape, members = (*outer, len(names)), (firsts + codes.argsort(kind="stable")).ravel()
        bounds = np.concatenate([(firsts + (sizes.cumsum() - sizes)).ravel(), [total]])
    given = None if weights is None else _weights(weights, batch.shape)[members]
    if given is not None and shape and not (largest := np.maximum.reduceat(given, bounds[:-1])).all():
        index = np.unravel_index(largest.argmin(), shape)
        where = [f"stack {tuple(map(int, index[: len(outer)]))}"] * bool(outer)
        where += [] if labels is None else [f"the group {names[index[-1]]!r}"]
        raise ValueError(f"weights is all zero in {' and '.join(where)}: at least one must be positive")
    if strict:
        return Grouping(Groups(batch, members, bounds, given), shape, slice(None))
    usable = ~np.isnan(np.add.reduceat(require_all_definite(batch, members), bounds[:-1]))
    kept = usable.repeat(sizes := np.diff(bounds))
    bounds = np.concatenate([[0], sizes[usable].cumsum()])
    return Grouping(Groups(batch, members[kept], bounds, None if given is None else given[kept]), shape, usable)


def _codes(labels: ArrayLike, count: int) -> tuple[list[Any], Ints]:
    """`np.unique(labels)`, and each label's place in it."""
    array = np.asarray(in_memory(labels, "groups"))
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"groups must hold one label for each matrix, ({count},), but has shape {array.shape}")
    if array.dtype.kind not in "iub":
        # NumPy would turn a NaN among a list's texts into a text.
        cells = np.array(labels, object) if isinstance(labels, list | tuple) else array
        for row, label in enumerate(cells.ravel()):
            if label is None or is_missing(label):
                raise ValueError(f"groups has a missing label at row {row}")
    try:
        names, codes = np.unique(array.ravel(), return_inverse=True)
    except TypeError as error:
        raise ValueError(f"the labels in groups must be of one kind that can be sorted ({error})") from None
    return names.tolist(), codes


def _weights(weights: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """One for each matrix, in a row."""
    if len(shape) == 1:
        return as_weights(weights, shape[0], "weights")
    if (array := as_floats(weights, "weights")).shape not in (shape[-1:], shape):
        raise ValueError(f"weights must have shape {shape[-1:]} or {shape}, but has shape {array.shape}")
    if array.min(initial=0) < 0:
        raise ValueError(f"weights is negative at {place(np.unravel_index(array.argmin(), array.shape))}")
    return np.broadcast_to(array, shape).ravel()
