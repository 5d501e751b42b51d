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
    """The usable groups, without their matrices that have no weight."""
    shape: tuple[int, ...]
    """That of the array of all the groups."""
    usable: NDArray[np.bool_]
    """Which of all the groups hold no bad matrix."""
    owners: Ints
    """For each matrix, its group among all."""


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
    stacks, members = math.prod(outer), np.arange(batch.count)
    if labels is None and weights is None and strict:
        bounds, shares = np.arange(0, len(members) + 1, count), np.full(len(members), 1 / count)
        return Grouping(
            Groups(batch, members, bounds, shares, True), tuple(outer), bounds[1:] > 0, members // count
        )
    if labels is None:
        shape, owners = tuple(outer), members // count
    else:
        names, codes = _codes(labels, count)
        shape, owners = (*outer, len(names)), (np.arange(stacks)[:, None] * len(names) + codes).ravel()
        members = owners.argsort(kind="stable")
    usable = np.ones(total := math.prod(shape), bool)
    if not strict:
        usable[owners[np.isnan(require_all_definite(batch, np.arange(batch.count)))]] = False
        members = members[usable[owners[members]]]
    if weights is None:
        sizes = np.bincount(owners[members], minlength=total)[usable]
        shares = (1 / sizes).repeat(sizes)
    else:
        given, largest = _weights(weights, batch.shape), np.zeros(total)
        np.maximum.at(largest, owners, given)
        if not largest.all():
            index = np.unravel_index(largest.argmin(), shape)
            where = [f"stack {tuple(map(int, index[: len(outer)]))}"] * bool(outer)
            where += [] if labels is None else [f"the group {names[index[-1]]!r}"]
            raise ValueError(f"weights is all zero in {' and '.join(where)}: at least one must be positive")
        shares = given / largest[owners]
        shares = (shares / np.bincount(owners, shares)[owners])[members]
        if strict:
            require_all_definite(batch, members[shares == 0])
        members, shares = members[shares > 0], shares[shares > 0]
        sizes = np.bincount(owners[members], minlength=total)[usable]
    groups = Groups(batch, members, np.concatenate([[0], sizes.cumsum()]), shares, weights is None)
    return Grouping(groups, shape, usable, owners)


def _codes(labels: ArrayLike, count: int) -> tuple[list[Any], Ints]:
    """`np.unique(labels)`, and each label's place in it."""
    array = np.asarray(in_memory(labels, "groups"))
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"groups must hold one label for each matrix, ({count},), but has shape {array.shape}")
    # NumPy would turn a NaN among a list's texts into a text.
    cells = labels if isinstance(labels, list | tuple) else array.ravel()
    for row, label in enumerate(() if array.dtype.kind in "iub" else cells):
        if label is None or is_missing(label):
            raise ValueError(f"groups has a missing label at row {row}")
    try:
        names, codes = np.unique(array.ravel(), return_inverse=True)
    except TypeError as error:
        raise ValueError(f"the labels in groups must be of one kind that can be sorted ({error})") from None
    return names.tolist(), codes


def _weights(weights: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """One for each matrix, in a row."""
    array = as_floats(weights, "weights")
    if len(shape) == 1 or array.shape != shape:
        if len(shape) > 1 and array.shape != shape[-1:]:
            raise ValueError(f"weights must have shape {shape[-1:]} or {shape}, but has shape {array.shape}")
        return np.tile(as_weights(array, shape[-1], "weights"), math.prod(shape[:-1]))
    if array.min(initial=0) < 0:
        raise ValueError(f"weights is negative at {place(np.unravel_index(array.argmin(), shape))}")
    return array.ravel()
