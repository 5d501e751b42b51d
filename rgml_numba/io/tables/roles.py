"""Which column is the label, which are features, and which are only carried through to the output."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile

from rgml_numba.core.values import Floats
from rgml_numba.data.columns import kinds
from rgml_numba.data.columns.cells import Cells, Notation
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.notices import counted, listed
from rgml_numba.io.tables.names import are_positional, by_name, find_columns
from rgml_numba.io.tables.options import Options, Target
from rgml_numba.io.tables.source import Source, name_key

_LABEL_NAME = re.compile(r"(?i)(labels?|class(es)?|targets?|category|species|outcome|y)(_(train|test))?")
_INDEX, _EXTRA = "a saved index", "outside the matrix"
_USE = "--use overrides this"
_CARRIED = {kinds.ID: _USE, _INDEX: _USE, _EXTRA: _USE} | {
    reason: kinds.ADVICE[reason] for reason in (kinds.MIXED, kinds.NESTED, kinds.EMPTY)
}
"""Why the first rows may show a column to be no feature, and what to do about it."""

_Found = Mapping[int, Notation | str | None]


@dataclass(frozen=True)
class ModelColumns:
    """The features that a saved model needs. Without names, they are the table's numeric columns in order."""

    names: tuple[str, ...] | None
    notations: Mapping[str, Notation]
    """Of those that are numbers."""
    fills_gaps: bool = False
    width: int = 0
    """How many numbers a row is encoded as, which may be far more than it has cells."""
    means: Floats | None = None
    """Those of the training rows, for a model that was fitted on an array and so fills no gaps itself."""
    schema: object = None


@dataclass(frozen=True)
class Roles:
    """Positions of columns, from 0, what the options say of the features, and notes for the user."""

    present: list[int]
    labels: list[int]
    apart: list[int]
    features: list[int]
    notations: dict[int, Notation]
    """Of the columns that hold numbers, features or not."""
    columns: Columns
    notes: list[str]


def assign_roles(
    source: Source, sample: Cells, is_whole: bool, options: Options, model: ModelColumns | None
) -> Roles:
    """Roles from the options and the table's first rows, which are all of it if it `is_whole`."""
    names, orders = sample.header.names, dict(text.partition("=")[::2] for text in options.date)
    given = {
        "--label": [] if options.label is None else [options.label],
        "--group or --annotators": options.apart,
        "--ignore": options.ignore,
        "--use": options.use,
        "--category": options.category,
        "--text": options.text,
        "--date": orders,
    }
    named = {option: find_columns(names, wanted, option) for option, wanted in given.items()}
    for column, count in Counter(chain(*named.values())).items():
        if count > 1:
            both = " and ".join(option for option, columns in named.items() if column in columns)
            raise ValueError(f"column {names[column]!r} is named by two options, {both}")
    labels, apart, ignored, used, categories, text, dates = named.values()
    if len(labels) > 1 and options.labelled and options.target is Target.CLASSES:
        raise ValueError("--label names several columns, which only rgml fit takes, with --target")

    numbers = [names[c] for c in used if kinds.has_numbers(sample.column(c))]
    levels = [names[c] for c in categories + used if names[c] not in numbers]
    layouts = {names[c]: order for wanted, order in orders.items() for c in find_columns(names, [wanted], "")}
    columns = Columns(levels, numbers, [names[c] for c in text], dates=layouts, decimal=options.decimal)
    surveyed = dict(enumerate(kinds.survey(sample, columns).values()))
    found = {
        c: kind if c in used or kind == kinds.EMPTY else _outside(source, c) or kind
        for c, kind in surveyed.items()
        if c not in ignored + apart
    }
    # A table need not start in a sheet's first column.
    present = list(dropwhile(lambda c: not source.header[c] and found.get(c) == kinds.EMPTY, range(len(names))))
    if not labels:
        free = {c: kind for c, kind in found.items() if c not in categories + text + used + dates}
        labels = [_guess_label(sample, free)] if options.labelled else _named_label(names, free)
    others = {c: found[c] for c in present if c in found and c not in labels}
    if not is_whole:  # its values may come later
        others |= {c: None for c, kind in others.items() if kind == kinds.EMPTY and source.header[c]}
    takes_words = not model or len(model.notations) < len(model.names or ())
    features = [
        c for c, kind in others.items() if isinstance(kind, Notation) or (takes_words and kind not in _CARRIED)
    ]
    notes = [
        f"Not used as features, being {why} ({advice}): {listed(left)}."
        for why, advice in _CARRIED.items()
        if (left := [names[c] for c in others if others[c] == why])
    ]
    notations = {c: kind for c, kind in surveyed.items() if isinstance(kind, Notation)}
    if model and model.names:
        features, notes = _match(names, features, others, model.names)
        if needed := [c for c in features if c in ignored + apart + named["--label"]]:
            raise ValueError(f"the model needs the column {names[needed[0]]!r}, so it cannot be left out")
    if not features:
        raise ValueError(" ".join([f"there is no column to use among {listed(names)}.", *notes]))
    if not options.labelled:
        labels = []
    elif len(labels) == 1 and name_key(options.label or "") != name_key(names[labels[0]]):
        notes.insert(0, f"The label is {names[labels[0]]!r}; --label chooses another.")
    if (
        labels
        and options.target is Target.CLASSES
        and kinds.are_measurements(label := sample.column(labels[0]))
    ):
        raise ValueError(
            f"the label, {label.name!r}, holds measurements or ids, not classes "
            f"({listed(label.spelled().levels, 3)}): pass another --label, or use rgml fit --target continuous"
        )
    return Roles(present, labels, apart, features, notations, columns, notes)


def _outside(source: Source, column: int) -> str | None:
    """How the file sets a column apart: beside a matrix, marked as an index, or nameless before the names."""
    if source.most_features is not None:
        return _EXTRA if column >= source.most_features else None
    is_nameless = not any(source.header[: column + 1]) and source.header[-1]
    return _INDEX if is_nameless or source.header[column] in source.index else None


def _named_label(names: Sequence[str], columns: _Found) -> list[int]:
    """The only column with a name like "class", if there is one. Beside "x", "y" is a coordinate."""
    coordinate = "y" if "x" in map(name_key, names) else None
    found = [c for c in columns if _LABEL_NAME.fullmatch(names[c]) and name_key(names[c]) != coordinate]
    return found if len(found) == 1 else []


def _guess_label(sample: Cells, found: _Found) -> int:
    names = sample.header.names
    last = max((column for column, kind in found.items() if kind not in (kinds.EMPTY, _INDEX)), default=None)
    fitting = (column for column in found if kinds.could_be_classes(sample.column(column), column == last))
    candidates = _named_label(names, found) or [*fitting]
    if len(candidates) != 1:
        choices = listed([names[column] for column in candidates] or names, 60)
        raise ValueError(f"which column holds the labels? Pass --label with a position or one of {choices}")
    return candidates[0]


def _match(
    names: Sequence[str], usable: list[int], others: _Found, wanted: Sequence[str]
) -> tuple[list[int], list[str]]:
    """A model's features by name or, if the model or the table has no names, in order."""
    found = by_name(names, wanted)
    columns = [column for column in found if column is not None]
    # Without names, a label or an id in front shifts every feature.
    shifted = are_positional(wanted) and len(usable) == len(wanted) and usable != columns
    if shifted and (unsure := [c for c in columns if others.get(c) in (kinds.ID, kinds.EMPTY)]):
        position, look = unsure[0] + 1, "like ids" if others[unsure[0]] == kinds.ID else "empty"
        raise ValueError(
            f"column {position} looks {look}, and there are no names to match the model's features by: pass "
            f"--ignore {position} if they follow it, or --use {position} if it is one of them"
        )
    if len(set(columns)) == len(wanted) and not (shifted and set(columns) - set(usable)):
        # Positions match any table that is wide enough, so allow no more than a label after them.
        last = max(columns)
        later = [names[column] for column in usable if column > last] if are_positional(wanted) else []
        if len(later) < 2:
            return columns, [f"Took {name!r} for the label, since the model lacks it." for name in later]
    if not (are_positional(wanted) or are_positional(names[column] for column in usable)):
        absent = [name for name, column in zip(wanted, found, strict=True) if column is None] or wanted
        raise ValueError(f"the model needs the columns {listed(absent)}; the table has {listed(names, 60)}")
    if len(usable) != len(wanted):
        raise ValueError(
            f"the model needs {counted(len(wanted), 'feature')} and the table has {len(usable)}, with no "
            "names to match them by: pass --label, --ignore or --use"
        )
    return usable, ["Matched the model's features by their order, since there are no names to match."]
