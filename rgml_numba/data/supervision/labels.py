"""Class labels of any hashable kind, as integer codes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import in_memory
from rgml_numba.core.values import Ints
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.spelling import folded, spelling_of

Labels: TypeAlias = "ArrayLike | Iterable[Hashable]"

_MANY_CLASSES = 20
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?([eE][-+][0-9]{1,2})?")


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
    same = same_labels(classes)
    classes = [*dict.fromkeys(same.get(label, label) for label in classes)] if same else classes
    with suppress(TypeError):
        classes = sorted(classes)
    code_of = {label: code for code, label in enumerate(classes)}
    code_of |= {label: code_of[usual] for label, usual in same.items()}
    return np.fromiter(map(code_of.__getitem__, labels), np.int64, n_rows), tuple(classes)


def label_in(text: str, integers: bool = False) -> str | int:
    """A label less its outer spaces. Among `integers`, a whole number is one, so that 1 and 1.0 are alike."""
    text = unicodedata.normalize("NFC", text.strip())
    if integers and _WHOLE.fullmatch(text) and not text.endswith(",000"):
        number = Decimal(text.replace(",", "."))
        return int(number) if abs(number) < 2**63 and number == int(number) else text
    return text


def spelled_as(classes: Collection[Any], labels: Collection[Any]) -> list[Any]:
    """The labels, each as the `classes` spell it if a fit would have taken the two for one class."""
    others = {label for label in labels if isinstance(label, str)}.difference(classes)
    same = same_labels([*classes, *others])
    class_of = {same[name]: name for name in classes if name in same}
    own = {text: class_of[same[text]] for text in others if same.get(text) in class_of}
    return [own.get(label, label) if isinstance(label, str) else label for label in labels]


def matched(labels: NDArray[Any], classes: Sequence[Any]) -> NDArray[Any]:
    """Each label as the one class that it spells, as "1" does 1.0 or True. Any other stays as it is."""
    keys = [folded(spelling_of(str(label))) for label in classes]
    counts, tidy = Counter(keys), {label_in(str(label)): label for label in classes}
    loose = {key: label for key, label in zip(keys, classes, strict=True) if counts[key] == 1}
    same: dict[Any, Any] = {None: None} | {label: label for label in classes}
    for label in {*labels.tolist()} - {*same}:
        same[label] = tidy.get(label_in(str(label)), loose.get(folded(spelling_of(str(label))), label))
    return np.fromiter(map(same.get, labels.tolist()), object, len(labels))


def are_integers(texts: Iterable[str]) -> bool:
    """Whether every text that is not blank is plainly a whole number, as 007 is not."""
    return all(isinstance(label := label_in(text, True), int) or not label for text in texts)


def same_labels(labels: Iterable[Any]) -> dict[str, str]:
    """The tidy spelling of each text that is the same label as another. Any other stays as it was given."""
    texts = [label for label in labels if isinstance(label, str)]
    integers = are_integers(texts)
    tidy = {text: str(label_in(text, integers)) for text in texts}
    if len({*tidy.values()}) == len(tidy):
        return {}
    counts = Counter(tidy.values())
    return {text: usual for text, usual in tidy.items() if counts[usual] > 1}


def read_labels(y: Any, n_rows: int, may_lack: bool = False) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The user's labels as an array, and which rows have one, or None if all do.

    Unless rows `may_lack` a label, a missing one becomes NaN, which `encode_labels` refuses. Then None is still
    a class, with a notice, in a list or among labels of mixed types.
    """
    labels = as_label_array(y, n_rows)
    if labels.dtype.kind in "iub":
        return labels, None
    with suppress(TypeError):  # `encode_labels` says why a label is not hashable
        if labels.dtype.kind in "OUT" and (same := same_labels({*labels.tolist()})):
            labels = label_array([same.get(label, label) for label in labels.tolist()])
        if may_lack:
            return labels, _labelled(labels)
    if labels.dtype.hasobject and type(None) in (kinds := {*map(type, labels)}):
        if isinstance(y, np.ndarray) and len(kinds) <= 2:
            return with_nan_for_none(labels), None
        notify(
            "y holds None, which is taken as a class: if it marks rows with no label, pass rg.PartlyLabelled(y)"
        )
    return labels, None


def read_classes(y: Any, n_rows: int) -> tuple[Ints, tuple[Any, ...]]:
    """`encode_labels` for the user's labels."""
    return encode_labels(read_labels(y, n_rows)[0], n_rows)


def notify_if_measurements(y: NDArray[Any]) -> None:
    """Numbers that are fractions of many values, or whole and mostly alone. Or words that may be slips."""
    if y.dtype.kind in "iub" and y.item(y.argmax()) - y.item(y.argmin()) < max(_MANY_CLASSES, len(y) / 8):
        return
    may_be_codes = isinstance(y[0], str)  # such as the "250.01" of a diagnosis
    if may_be_codes:
        _notify_of_slips({label for label in y.tolist() if isinstance(label, str)})
    try:
        y = np.asarray(y, np.float64)
    except (TypeError, ValueError, OverflowError):
        return
    found, counts = np.unique(y, return_counts=True)
    if len(found) > _MANY_CLASSES and np.isfinite(found).all():
        gappy = float(found[-1]) - float(found[0]) >= len(found)
        are_fractions = not may_be_codes and (found % 1).any()
        if are_fractions or (4 if gappy else 2) * np.count_nonzero(counts == 1) > len(found):
            notify(
                f"y looks like a measurement, but each of its {len(found):,} values is taken as a class: "
                "pass rg.Continuous(y) to learn from a quantity",
                "measurement",
            )


def _notify_of_slips(texts: set[str]) -> None:
    """Single letters that differ in case are usually the alphabet itself."""
    keys = {text: folded(spelling_of(text)) for text in texts}
    counts = Counter(keys.values())
    if alike := sorted(text for text, key in keys.items() if len(key) > 1 and counts[key] > 1):
        notify(
            f"these labels differ only in spelling, and count as different classes: {listed(alike)}", "slips"
        )


def notify_of_unlabelled(count: int, n_rows: int) -> None:
    """Say how many rows are set aside for want of a label, or raise if all are."""
    if count == n_rows:
        raise ValueError("y has no labelled row: every label is missing")
    notify(f"set aside {count:,} of {n_rows:,} rows, whose label is missing", "unlabelled")


def as_label_array(y: Any, n_rows: int) -> NDArray[Any]:
    """One label per row, in an array of the labels' own type if they share a plain one."""
    if type(y) is np.ndarray and y.shape == (n_rows,):
        return y
    labels = as_labels(y, n_rows)
    return labels if isinstance(labels, np.ndarray) else label_array(labels)


def label_array(labels: Sequence[Any]) -> NDArray[Any]:
    """An array of the labels' own type if they share a plain one, and otherwise of objects."""
    is_plain = {*map(type, labels)} in ({int}, {float}, {bool}, {str})
    if is_plain and (plain := np.array(labels)).tolist() == [*labels]:
        return plain
    return np.fromiter(labels, object, len(labels))


def as_labels(y: Any, n_rows: int) -> Any:
    """One label per row, as a 1-d array or a list. Lists stay lists, since NumPy would merge 1 and "1"."""
    if hasattr(y := in_memory(y, "y"), "__array__"):
        y = _from_column(y)
    elif isinstance(y, Iterable) and not isinstance(y, str | bytes):
        y = y if isinstance(y, list) else in_memory(list(y), "y")
        if y and isinstance(y[0], list | np.ndarray) and all(np.size(label) == 1 for label in y):
            y = [np.asarray(label).item() for label in y]
    else:
        given = f"a {type(y).__name__}, which is not supported here" if is_dataclass(y) else f"{y!r:.60}"
        raise ValueError(f"y must hold one label per row, not {given}")
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)} labels: their lengths must match")
    return y


def _from_column(y: Any) -> NDArray[Any]:
    """An array, series or one-column frame as a 1-d array. The nulls of a series become NaN."""
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y must be 1-dimensional, but has shape {labels.shape}")
    if isinstance(y, np.ndarray):
        return labels
    if hasattr(y, "to_pylist") and getattr(y, "null_count", None):  # Arrow
        labels = np.fromiter(y.to_pylist(), object)
    elif labels.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(labels).any():
        labels = np.fromiter(y.to_list(), object)  # whole numbers stay whole
    return with_nan_for_none(labels)


def with_nan_for_none(labels: NDArray[Any]) -> NDArray[Any]:
    """The labels, with None counted as missing and not as a class."""
    if not labels.dtype.hasobject or type(None) not in {*map(type, labels)}:
        return labels
    return np.fromiter((np.nan if label is None else label for label in labels), object, len(labels))


def _labelled(labels: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Which labels are not NaN, NA, NaT, None or blank text, or None if that is all of them."""
    if labels.dtype.kind in "fMm":
        return ~missing if (missing := np.isnan(labels)).any() else None
    values = labels.tolist()
    return ~np.fromiter(map(is_gap, values), bool, len(values)) if any(map(is_gap, {*values})) else None


def is_gap(cell: Any) -> bool:
    """Whether a cell of a frame has no value. Infinity is a value, though a bad one."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (cell != cell if isinstance(cell, float) else is_missing(cell))


def _as_times(labels: NDArray[Any]) -> list[Any]:
    """`tolist` would turn NaT into None, and nanoseconds into integers."""
    return list(labels if np.isnat(labels).any() or isinstance(labels.item(0), int) else labels.tolist())


def is_missing(label: Any) -> bool:
    """Whether a label is NaN, infinite or NA."""
    try:
        return bool(label != label) or (isinstance(label, float) and abs(label) == np.inf)
    except TypeError:  # pandas.NA has no truth value
        return True
