"""Which column is the label, which are features, and which are only carried through to the output."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import dropwhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.core.values import Floats
from rgml_numba.io.tables.cells import Notation, count_kinds, to_numbers
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.source import Source, counted, folded, listing, positional_name

_LABEL_NAME = re.compile(r"(?i)(labels?|class(es)?|targets?|category|species|outcome|y)(_(train|test))?")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uid|uuid)s?|id[\W_].*)|.*[a-z]I[Dd]")
_COUNTER_NAME = re.compile(
    r"(?i)|#|unnamed: \d+|__index_level_\d+__|index|idx|key|(.*[\W_])?(row|line|no|nr|num|number|code)\.?"
)


class _Kind(Enum):
    """What a column holds. The value says why it is not a feature."""

    NUMBER = None
    TEXT = "being text"
    ID = "being ids (--use overrides this)"
    EXTRA = "being outside the matrix (--use overrides this)"
    EMPTY = "being empty at the top of the table (--use overrides this)"


@dataclass(frozen=True)
class ModelColumns:
    """The features that a saved model needs. Without names, they are the table's numeric columns in order."""

    names: tuple[str, ...] | None


@dataclass(frozen=True)
class Roles:
    """Positions of columns, from 0, and what the user should be told about the choice."""

    label: int | None
    features: list[int]
    carried: list[int]
    notes: list[str]


def unique_names(header: Iterable[str]) -> tuple[str, ...]:
    """A different name for each column: "column 3" if it has none, "x (2)" for the second "x"."""
    names: dict[str, None] = {}
    for index, given in enumerate(header):
        name = stem = unicodedata.normalize("NFC", given.strip()) or positional_name(index)
        copy = 1
        while name in names:
            name = f"{stem} ({(copy := copy + 1)})"
        names[name] = None
    return tuple(names)


def _find_column(names: Sequence[str], wanted: str, option: str) -> int:
    """A column by name, or else by position: 1 or "first", ..., -1 or "last"."""
    if (found := _by_name(names, [wanted])[0]) is not None:
        return found
    position = {"first": "1", "0": "1", "last": "-1"}.get(wanted, wanted)
    if re.fullmatch(r"-?[1-9][0-9]{0,8}", position) and abs(number := int(position)) <= len(names):
        return number - 1 if number > 0 else len(names) + number
    known = f"the columns are {listing(names, 60)}"
    if _are_positional(names):
        known = f"there is no header, so give a position from 1 to {len(names)}"
    raise ValueError(f"{option} {wanted}: there is no such column; {known}")


def assign_roles(
    source: Source, sample: Sequence[pa.Array], options: Options, model: ModelColumns | None
) -> Roles:
    """Roles from the options and a sample of each column. For a model, a label is just carried through."""
    names = unique_names(source.header)
    ignored, used = (
        {_find_column(names, wanted, option) for wanted in _split(columns, names)}
        for option, columns in (("--ignore", options.ignore), ("--use", options.use))
    )
    label = None if options.label is None else _find_column(names, options.label, "--label")
    if clash := (used & {*ignored, label}) or (ignored & {label}):
        raise ValueError(f"column {names[min(clash)]!r} is named by two of --label, --ignore and --use")
    kinds = {
        column: _Kind.NUMBER if column in used else _kind(source, column, cells)
        for column, cells in enumerate(sample)
        if column not in ignored
    }
    # A table need not start in a sheet's first column.
    present = list(dropwhile(lambda c: not source.header[c] and kinds.get(c) is _Kind.EMPTY, range(len(names))))
    if label is None:
        label = _named_label(names, kinds) if model else _guess_label(names, sample, kinds)
    others = {column: kinds[column] for column in present if column in kinds and column != label}
    features = [column for column, kind in others.items() if kind is _Kind.NUMBER]
    notes = [
        f"Not used as features, {kind.value}: {listing(names[c] for c in others if others[c] is kind)}."
        for kind in _Kind
        if kind.value and kind in others.values()
    ]
    if model and model.names:
        features, notes = _match(names, features, others, model.names)
        if needed := [c for c in features if c in ignored or (options.label and c == label)]:
            raise ValueError(f"the model needs the column {names[needed[0]]!r}, so it cannot be left out")
    if not features:
        raise ValueError(" ".join([f"there is no column of numbers to use among {listing(names)}.", *notes]))
    if model:
        label = None
    elif label is not None and folded(options.label or "") != folded(names[label]):
        notes.insert(0, f"The label is {names[label]!r}; --label chooses another.")
    taken = {label, *features}
    return Roles(label, features, [column for column in present if column not in taken], notes)


def _split(columns: Iterable[str], names: Sequence[str]) -> list[str]:
    """Lists like "a,b" as their items, unless a column has that very name."""
    return [item.strip() for text in columns for item in ([text] if text in names else text.split(","))]


def _by_name(names: Sequence[str], wanted: Iterable[str]) -> list[int | None]:
    """The column of exactly each name, or else the only one that differs in case and spacing alone."""
    exact = {name: column for column, name in enumerate(names)}
    counts = Counter(map(folded, names))
    loose = {folded(name): column for name, column in exact.items() if counts[folded(name)] == 1}
    return [exact.get(name, loose.get(folded(name))) for name in wanted]


def _are_positional(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"column \d+", name) for name in names)


def _kind(source: Source, column: int, cells: pa.Array) -> _Kind:
    name, has_header = source.header[column], all(source.header[1:])
    numbers, words = count_kinds(cells)
    if numbers < max(1, words):
        return _Kind.TEXT if words else _Kind.EMPTY
    if source.most_features is not None and column >= source.most_features:
        return _Kind.EXTRA
    if (values := _whole_numbers(cells)) is None:
        return _Kind.NUMBER
    distinct = len(np.unique(values)) == len(cells) > 1
    is_id = _ID_NAME.fullmatch(name) or (
        distinct
        and (
            (has_header and _COUNTER_NAME.fullmatch(name))
            or (len(values) >= 10 and np.ptp(values) == len(values) - 1)
            or (len(values) >= 30 and np.all(np.diff(values) > 0))
        )
    )
    return _Kind.ID if is_id else _Kind.NUMBER


def _whole_numbers(cells: pa.Array) -> Floats | None:
    """The numbers among the cells, if all of them are whole in any notation."""
    values = to_numbers(cells, Notation())
    values = values[np.isfinite(values)]
    return None if np.any(values % 1) or len(values) < count_kinds(cells)[0] else values


def _named_label(names: Sequence[str], kinds: dict[int, _Kind]) -> int | None:
    """The only column with a name like "class". Beside "x", "y" is a coordinate."""
    coordinate = "y" if "x" in map(folded, names) else None
    found = [c for c in kinds if _LABEL_NAME.fullmatch(names[c]) and folded(names[c]) != coordinate]
    return found[0] if len(found) == 1 else None


def _guess_label(names: Sequence[str], sample: Sequence[pa.Array], kinds: dict[int, _Kind]) -> int:
    def repeats(column: int) -> bool:
        cells = sample[column]
        return not pa.types.is_nested(cells.type) and 2 * len(pc.unique(cells)) <= len(cells)

    if (named := _named_label(names, kinds)) is not None:
        return named
    last = max((column for column, kind in kinds.items() if kind is not _Kind.EMPTY), default=None)
    candidates = [c for c, kind in kinds.items() if (kind is _Kind.TEXT or c == last) and repeats(c)]
    if last in candidates and kinds[last] is not _Kind.TEXT and _whole_numbers(sample[last]) is None:
        candidates.remove(last)
    if len(candidates) != 1:
        choices = listing([names[column] for column in candidates] or names, 60)
        raise ValueError(f"which column holds the labels? Pass --label with a position or one of {choices}")
    return candidates[0]


def _match(
    names: Sequence[str], numeric: list[int], kinds: dict[int, _Kind], wanted: Sequence[str]
) -> tuple[list[int], list[str]]:
    """A model's features by name or, if the model or the table has no names, in order."""
    found = _by_name(names, wanted)
    columns = [column for column in found if column is not None]
    # Without names, a label or an id in front shifts every feature.
    shifted = _are_positional(wanted) and len(numeric) == len(wanted) and numeric != columns
    if shifted and (unsure := [c for c in columns if kinds.get(c) in (_Kind.ID, _Kind.EMPTY)]):
        position, look = unsure[0] + 1, "like ids" if kinds[unsure[0]] is _Kind.ID else "empty"
        raise ValueError(
            f"column {position} looks {look}, and there are no names to match the model's features by: pass "
            f"--ignore {position} if they follow it, or --use {position} if it is one of them"
        )
    if len(set(columns)) == len(wanted) and not (shifted and set(columns) - set(numeric)):
        # Positions match any table that is wide enough, so allow no more than a label after them.
        last = max(columns)
        later = [names[column] for column in numeric if column > last] if _are_positional(wanted) else []
        if len(later) < 2:
            return columns, [
                f"Took {name!r} for the label, since the model has no such feature." for name in later
            ]
    if not (_are_positional(wanted) or _are_positional(names[column] for column in numeric)):
        absent = [name for name, column in zip(wanted, found, strict=True) if column is None] or wanted
        raise ValueError(f"the model needs the columns {listing(absent)}; the table has {listing(names, 60)}")
    if len(numeric) != len(wanted):
        raise ValueError(
            f"the model needs {counted(len(wanted), 'feature')} and the table has {len(numeric)}, with no "
            "names to match them by: pass --label, --ignore or --use"
        )
    return numeric, ["Matched the model's features by their order, since there are no names to match."]
