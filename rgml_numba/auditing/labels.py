"""An audit's labels, checks and groups, as codes for every row."""

from collections.abc import Sequence
from enum import Enum
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rgml_numba.auditing.annotations import Annotations
from rgml_numba.classifier.labels import UNCHECKED
from rgml_numba.core.storable import tagged
from rgml_numba.core.values import Ints
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.supervision.labels import encode_labels, label_array, matched, read_labels, spelled_as
from rgml_numba.data.supervision.weak import PartlyLabelled

NONE = UNCHECKED


@tagged("rgml.Action")
class Action(Enum):
    """What `verified` may hold for a row in place of a label. The values are those of a review's `action`.

    `UNSURE` teaches nothing, and the row is not asked about again. `REMOVE` leaves the row out of the audit,
    and every other row keeps its number. If such a row was drawn at random, the rows that it speaks for count
    as wrong in the top of `noise_interval`, and as right in its bottom.

    Examples
    --------
    >>> found = rg.audit(rg.NoiseAware(), X, y, verified={3: 0, 7: rg.Action.UNSURE, 9: rg.Action.REMOVE})
    >>> found.verified.tolist(), found.unsure.tolist(), found.removed.tolist()
    ([3], [7], [9])
    """

    UNSURE = "unsure"
    REMOVE = "remove"


class CodedLabels(NamedTuple):
    """Codes into `labels`, which are the classes and then any labels that a fitted model does not know."""

    labels: tuple[Any, ...]
    class_count: int
    given: Ints
    checks: Ints
    unsure: NDArray[np.bool_]
    removed: NDArray[np.bool_]
    renumbered: Ints
    """The code here of each of y's own classes, and last `NONE`."""

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels that a row can truly have."""
        return self.labels[: self.class_count]

    @property
    def foreign(self) -> NDArray[np.bool_]:
        """The rows whose given label is no class."""
        return self.given >= self.class_count

    @property
    def codes(self) -> Ints:
        """The class to judge: the given one or, for a row that has none, the checked one."""
        return np.where((self.given == NONE) | self.foreign | self.removed, self.checks, self.given)


def coded_labels(
    y: Any, n_rows: int, classes: Sequence[Any] | None, verified: Any, loosely: bool
) -> CodedLabels:
    """The codes of `y` and of `verified`, with `NONE` for no label. `classes` are those of a model.

    They are matched `loosely` if they may be column names, in which "1" stands for 1.
    """
    if isinstance(y, Annotations):
        if len(y.codes) != n_rows:
            raise ValueError(f"X has {n_rows} rows but the answers have {len(y.codes)}: they must match")
        codes, found = y.labels, y.classes
    else:
        codes, found = _with_gaps(y.y if isinstance(y, PartlyLabelled) else y, n_rows)
    if (codes == NONE).all():
        raise ValueError("y has no labelled row")
    classes = found if classes is None else classes
    if loosely and len({*(spelled := matched(label_array(classes), found).tolist())}) == len(classes):
        classes = spelled
    found = (*spelled_as(classes, found),)
    code_of = {label: code for code, label in enumerate(dict.fromkeys([*classes, *found]))}
    if unknown := [*code_of][len(classes) :]:
        problem = f"labels that the model does not know: {listed(unknown)}. Its classes are {listed(classes)}"
        if isinstance(y, Annotations) or len(unknown) == len(found):
            raise ValueError(f"y has {problem}")
        notify(f"some rows count as wrong, since they have {problem}")
    renumbered = np.array([*map(code_of.get, found), NONE])
    checks = _checks({} if verified is None else verified, n_rows, classes)
    return CodedLabels((*code_of,), len(classes), renumbered[codes], *checks, renumbered)


def _checks(
    verified: Any, n_rows: int, classes: Sequence[Any]
) -> tuple[Ints, NDArray[np.bool_], NDArray[np.bool_]]:
    """Each row's checked code or `NONE`, whether it is unsure, and whether it is removed."""
    if not hasattr(verified, "items"):
        raise ValueError(f"verified must map a row's position to its checked label, not {verified!r:.60}")
    codes, code_of = np.full(n_rows, NONE), {label: code for code, label in enumerate(classes)}
    marked = {action: np.zeros(n_rows, bool) for action in Action}
    labels = spelled_as(classes, [label for _, label in verified.items()])
    for row, label in zip(as_positions(verified.keys(), n_rows, "verified"), labels, strict=True):
        if isinstance(label, Action):
            marked[label][row] = True
            continue
        try:
            codes[row] = code_of[label]
        except (KeyError, TypeError):
            raise ValueError(
                f"verified gives row {row} the label {label!r}, but the classes are {listed(classes)}. "
                "For a row that gets none, pass rg.Action.UNSURE or rg.Action.REMOVE"
            ) from None
    return codes, marked[Action.UNSURE], marked[Action.REMOVE]


def as_positions(rows: Any, n_rows: int, name: str) -> Ints:
    """Positions of rows in X."""
    if not np.iterable(rows):
        raise ValueError(f"{name} must list the positions of rows, not {rows!r:.60}")
    for row in (rows := [*rows]):
        if isinstance(row, bool) or not isinstance(row, Integral) or not 0 <= int(row) < n_rows:
            raise ValueError(f"{name} names row {row!r}, but the rows of X are 0 to {n_rows - 1}")
    return np.array(rows, np.int64)


def coded_groups(groups: Any, n_rows: int) -> Ints:
    """A number for each row's group. A row with none is a group of its own."""
    if groups is None:
        return np.arange(n_rows)
    if isinstance(groups, str) or np.ndim(groups) == 0 or len(groups) != n_rows:
        raise ValueError(f"groups must hold one value for each of the {n_rows} rows of X, not {groups!r:.60}")
    codes, found = _with_gaps(groups, n_rows)
    return np.where(codes == NONE, len(found) + np.arange(n_rows), codes)


def _with_gaps(y: Any, n_rows: int) -> tuple[Ints, tuple[Any, ...]]:
    labels, known = read_labels(y, n_rows, may_lack=True)
    known = np.ones(n_rows, bool) if known is None else known
    codes, classes = np.full(n_rows, NONE), ()
    if known.any():
        codes[known], classes = encode_labels(labels[known], int(known.sum()))
    return codes, classes
