"""Class labels of any hashable kind, as integer codes."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.values import Ints

Labels: TypeAlias = "ArrayLike | Iterable[Hashable]"


def encode_labels(y: Labels, n_rows: int) -> tuple[Ints, tuple[Any, ...]]:
    """Codes 0..K−1 and the K labels, sorted if they can be and otherwise in order of appearance."""
    labels = as_labels(y, n_rows)
    if isinstance(labels, np.ndarray):
        if labels.dtype.kind == "i" and int(labels.max()) - int(lowest := labels.min()) < n_rows:
            # Counting takes linear time, where sorting does not.
            shifted = np.subtract(labels, lowest, dtype=np.int64)
            present = np.bincount(shifted) > 0
            return (np.cumsum(present) - 1)[shifted], tuple((np.flatnonzero(present) + lowest).tolist())
        if labels.dtype.kind in "iub":
            found, codes = np.unique(labels, return_inverse=True)
            return codes.astype(np.int64, copy=False), tuple(found.tolist())
        labels = _as_times(labels) if labels.dtype.kind in "Mm" else labels.tolist()
    try:
        classes = list(dict.fromkeys(labels))
    except TypeError as error:
        raise ValueError(f"y must be 1-dimensional and its labels hashable ({error})") from None
    for label in classes:
        if is_missing(label):
            row = next(row for row, other in enumerate(labels) if other is label)
            raise ValueError(f"y has a missing label (NaN, infinity or NA) at row {row}")
    with suppress(TypeError):
        classes = sorted(classes)
    code_of = {label: code for code, label in enumerate(classes)}
    return np.fromiter(map(code_of.__getitem__, labels), np.int64, n_rows), tuple(classes)


def as_label_array(y: Any, n_rows: int) -> NDArray[Any]:
    """One label per row, in an array of the labels' own type if they share a plain one."""
    if type(y) is np.ndarray and y.shape == (n_rows,):
        return y
    labels = as_labels(y, n_rows)
    return labels if isinstance(labels, np.ndarray) else label_array(labels)


def label_array(labels: Sequence[Any]) -> NDArray[Any]:
    """An array of the labels' own type if they share a plain one, and otherwise of objects."""
    if {*map(type, labels)} in ({int}, {float}, {bool}, {str}) and (plain := np.array(labels)).tolist() == [
        *labels
    ]:
        return plain
    return np.fromiter(labels, object, len(labels))


def as_labels(y: Any, n_rows: int) -> Any:
    """One label per row, as a 1-d array or a list. Lists stay lists, since NumPy would merge 1 and "1"."""
    if hasattr(y, "__array__"):
        if isinstance(y, np.ndarray) and np.ma.is_masked(y):
            raise ValueError(f"y has a missing (masked) label at row {np.argmax(np.ma.getmask(y))}")
        y = np.asarray(y)
        if y.ndim != 1:
            raise ValueError(f"y must be 1-dimensional, but has shape {y.shape}")
    elif isinstance(y, Iterable) and not isinstance(y, str | bytes):
        y = list(y)
    else:
        given = f"a {type(y).__name__}, which is not supported here" if is_dataclass(y) else f"{y!r:.60}"
        raise ValueError(f"y must hold one label per row, not {given}")
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)} labels: their lengths must match")
    return y


def _as_times(labels: NDArray[Any]) -> list[Any]:
    """`tolist` would turn NaT into None, and nanoseconds into integers."""
    times = labels.tolist()
    if np.isnat(labels).any() or isinstance(times[0], int):
        return list(labels)
    return list(times)


def is_missing(label: Any) -> bool:
    """Whether a label is NaN, infinite or NA."""
    try:
        return bool(label != label) or (isinstance(label, float) and abs(label) == np.inf)
    except TypeError:  # pandas.NA has no truth value
        return True
