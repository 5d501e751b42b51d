"""Which column is the label, which are features, and which are only carried through to the output."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile

import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.core.values import Floats
from rgml_numba.io.tables.cells import as_text
from rgml_numba.io.tables.kinds import FEATURES, Kind, content_of, kind_of, whole_numbers
from rgml_numba.io.tables.names import are_positional, by_name, find_columns, unique_names
from rgml_numba.io.tables.options import Options, Target
from rgml_numba.io.tables.source import Source, counted, folded, listing

_LABEL_NAME = re.compile(r"(?i)(labels?|class(es)?|targets?|category|species|outcome|y)(_(train|test))?")


@dataclass(frozen=True)
class ModelColumns:
    """The features that a saved model needs. Without names, they are the table's numeric columns in order."""

    names: tuple[str, ...] | None
    words: Collection[str] = ()
    """Those that are not numbers."""
    fills_gaps: bool = False
    width: int = 0
    """How many numbers a row is encoded as, which may be far more than it has cells."""
    means: Floats | None = None
    """Those of the training rows, for a model that was fitted on an array and so fills no gaps itself."""
    schema: object = None


@dataclass(frozen=True)
class Roles:
    """Positions of columns, from 0, and what the user should be told about the choice."""

    present: list[int]
    labels: list[int]
    apart: list[int]
    features: dict[int, Kind]
    categories: list[int]
    text: list[int]
    used: list[int]
    notes: list[str]


def assign_roles(
    source: Source, sample: Sequence[pa.Array], options: Options, model: ModelColumns | None
) -> Roles:
    """Roles from the options and a sample of each column."""
    names = unique_names(source.header)
    given = {
        "--label": [] if options.label is None else [options.label],
        "--group or --annotators": options.apart,
        "--ignore": options.ignore,
        "--use": options.use,
        "--category": options.category,
        "--text": options.text,
    }
    found = {option: find_columns(names, wanted, option) for option, wanted in given.items()}
    for column, count in Counter(chain(*found.values())).items():
        if count > 1:
            both = " and ".join(option for option, columns in found.items() if column in columns)
            raise ValueError(f"column {names[column]!r} is named by two options, {both}")
    labels, apart, ignored, used, categories, text = found.values()
    if len(labels) > 1 and options.labelled and options.target is Target.CLASSES:
        raise ValueError("--label names several columns, which only rgml fit takes, with --target")

    kinds = {c: kind_of(source, c, cells) for c, cells in enumerate(sample) if c not in ignored + apart}
    kinds |= {c: Kind.WORDS if content_of(sample[c]) is Kind.WORDS else Kind.NUMBER for c in used}
    kinds |= dict.fromkeys(categories + text, Kind.WORDS)
    # A table need not start in a sheet's first column.
    present = list(dropwhile(lambda c: not source.header[c] and kinds.get(c) is Kind.EMPTY, range(len(names))))
    if not labels:
        free = {c: kind for c, kind in kinds.items() if c not in categories + text + used}
        labels = [_guess_label(names, sample, free)] if options.labelled else _named_label(names, free)
    others = {column: kinds[column] for column in present if column in kinds and column not in labels}
    usable = (Kind.NUMBER,) if model and not model.words else FEATURES
    features = {column: kind for column, kind in others.items() if kind in usable}
    notes = [
        f"Not used as features, {kind.value}: {listing(names[c] for c in others if others[c] is kind)}."
        for kind in Kind
        if kind not in FEATURES and kind in others.values()
    ]
    if model and model.names:
        columns, notes = _match(names, [*features], others, model.names)
        if needed := [c for c in columns if c in ignored + apart + found["--label"]]:
            raise ValueError(f"the model needs the column {names[needed[0]]!r}, so it cannot be left out")
        features = {
            column: Kind.WORDS if name in model.words else Kind.NUMBER
            for column, name in zip(columns, model.names, strict=True)
        }
    if not features:
        raise ValueError(" ".join([f"there is no column to use among {listing(names)}.", *notes]))
    if not options.labelled:
        labels = []
    elif len(labels) == 1 and folded(options.label or "") != folded(names[labels[0]]):
        notes.insert(0, f"The label is {names[labels[0]]!r}; --label chooses another.")
    return Roles(present, labels, apart, features, categories, text, used, notes)


def _named_label(names: Sequence[str], kinds: dict[int, Kind]) -> list[int]:
    """The only column with a name like "class", if there is one. Beside "x", "y" is a coordinate."""
    coordinate = "y" if "x" in map(folded, names) else None
    found = [c for c in kinds if _LABEL_NAME.fullmatch(names[c]) and folded(names[c]) != coordinate]
    return found if len(found) == 1 else []


def _guess_label(names: Sequence[str], sample: Sequence[pa.Array], kinds: dict[int, Kind]) -> int:
    def could_be_classes(column: int) -> bool:
        cells, content = sample[column], content_of(sample[column])
        fits = content is Kind.WORDS or (
            content is Kind.NUMBER and column == last and whole_numbers(cells) is not None
        )
        return fits and 2 * len(pc.unique(as_text(cells))) <= len(cells)

    last = max((column for column, kind in kinds.items() if kind not in (Kind.EMPTY, Kind.INDEX)), default=None)
    candidates = _named_label(names, kinds) or [*filter(could_be_classes, kinds)]
    if len(candidates) != 1:
        choices = listing([names[column] for column in candidates] or names, 60)
        raise ValueError(f"which column holds the labels? Pass --label with a position or one of {choices}")
    return candidates[0]


def _match(
    names: Sequence[str], usable: list[int], kinds: dict[int, Kind], wanted: Sequence[str]
) -> tuple[list[int], list[str]]:
    """A model's features by name or, if the model or the table has no names, in order."""
    found = by_name(names, wanted)
    columns = [column for column in found if column is not None]
    # Without names, a label or an id in front shifts every feature.
    shifted = are_positional(wanted) and len(usable) == len(wanted) and usable != columns
    if shifted and (unsure := [c for c in columns if kinds.get(c) in (Kind.ID, Kind.EMPTY)]):
        position, look = unsure[0] + 1, "like ids" if kinds[unsure[0]] is Kind.ID else "empty"
        raise ValueError(
            f"column {position} looks {look}, and there are no names to match the model's features by: pass "
            f"--ignore {position} if they follow it, or --use {position} if it is one of them"
        )
    if len(set(columns)) == len(wanted) and not (shifted and set(columns) - set(usable)):
        # Positions match any table that is wide enough, so allow no more than a label after them.
        last = max(columns)
        later = [names[column] for column in usable if column > last] if are_positional(wanted) else []
        if len(later) < 2:
            return columns, [
                f"Took {name!r} for the label, since the model has no such feature." for name in later
            ]
    if not (are_positional(wanted) or are_positional(names[column] for column in usable)):
        absent = [name for name, column in zip(wanted, found, strict=True) if column is None] or wanted
        raise ValueError(f"the model needs the columns {listing(absent)}; the table has {listing(names, 60)}")
    if len(usable) != len(wanted):
        raise ValueError(
            f"the model needs {counted(len(wanted), 'feature')} and the table has {len(usable)}, with no "
            "names to match them by: pass --label, --ignore or --use"
        )
    return usable, ["Matched the model's features by their order, since there are no names to match."]
