"""What each column of a training table is, and so how to encode it. Labels play no part."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rgml_numba.core.values import Floats, freeze
from rgml_numba.data.cells import (
    CATEGORY,
    DATE,
    NUMBER,
    ORDERED,
    OTHER,
    STRING,
    Cells,
    Column,
    require_distinct,
    spell_day,
    spell_number,
)
from rgml_numba.data.columns import Columns
from rgml_numba.data.encodings import GAP, RARE, Category, Date, Encoding, Number, Ordered, checksums
from rgml_numba.data.gap_marks import gap_marks, in_columns
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.schema import Schema
from rgml_numba.data.spelling import (
    as_measurements,
    date_layout,
    level_of,
    look_like_amounts,
    look_like_dates,
    number_in,
)
from rgml_numba.data.text import fit_text

FEWEST_ROWS = 2
"""A level, or a numeric column's gaps, needs this many training rows to get an indicator."""
MOST_LEVELS, _ALWAYS_KEPT, _LEAST_SHARE = 128, 32, 0.0005
"""The commonest levels get indicators. Past the first few, a level also needs this share of the rows."""
_SPARE_BITS = 10
"""A rare level may be one row's cell. Its checksum is too short to spell it: one text in 2¹⁰ or so matches."""

IGNORED, CONSTANT = "ignored", "constant"
ID, FREE_TEXT, EMPTY = "ids", "free text", "empty"
UNCLEAR_DATES, NESTED = "dates in no one clear layout", "neither numbers nor text"
AMOUNTS = "numbers written with commas or signs"
_ADVICE = {
    AMOUNTS: "convert them to a numeric type, or name them as categories= of rg.Columns",
    ID: "numbers= or categories= of rg.Columns keeps one",
    FREE_TEXT: "rg.Columns(text=...) uses it",
    UNCLEAR_DATES: "convert them to a date type",
    NESTED: "give each number a column of its own",
    EMPTY: "no row has a value",
}

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uid|uuid)s?|id[\W_].*|unnamed: 0|__index_level_\d+__)|.*[a-z]I[Dd]")
_COUNTER_NAME = re.compile(r"(?i)|#|index|idx|key|(.*[\W_])?(row|line|no|nr|num|number|code)\.?")
_CHANCE_REPEATS = 12
_MANY_NUMBERS, _FEW_WORDS = 20, 3


def fit_schema(cells: Cells, columns: Columns) -> Schema:
    """The schema of a table, with a notice of the columns that it leaves out."""
    names = cells.header.names
    require_distinct(names, names)
    roles = columns._roles(names)
    chosen = {column.name: _choose(column, roles.get(column.name), columns) for column in cells.columns()}
    if not columns.text:
        for column in _texts_to_use(cells, chosen, roles, bool(columns.encoder)):
            chosen[column.name] = fit_text(column, columns.encoder)
    encodings = tuple(choice for choice in chosen.values() if isinstance(choice, Encoding))
    left_out = tuple((name, choice) for name, choice in chosen.items() if isinstance(choice, str))
    if not encodings:
        reasons = "; ".join(f"{name!r} is {reason}" for name, reason in left_out[:8])
        raise ValueError(f"X has no column to learn from ({reasons}): see rg.Columns")
    if columns.encoder and not any(encoding.kind == "text" for encoding in encodings):
        raise ValueError(f"the encoder {columns.encoder!r} has no text to read: name its column as text")
    for reason, advice in _ADVICE.items():
        if found := [name for name, why in left_out if why == reason]:
            notify(f"left out as {reason}: {listed(found)} ({advice})", ("left out", reason))
    if marked := [e for e in encodings if isinstance(e, Number) and e.gaps]:
        places = in_columns(
            {e.name: map(spell_day if e.kind == DATE else spell_number, e.gaps) for e in marked}
        )
        notify(
            f"read as gaps, because they repeat far from all other values: {places} (numbers= or categories= "
            "of rg.Columns keeps a column's values)",
            "gap marks",
        )
    for encoding in encodings:
        if isinstance(encoding, Category) and encoding.rare_share > 0.5:
            notify(
                f"column {encoding.name!r} has too many levels: {len(encoding.rare):,} of them, in "
                f"{encoding.rare_share:.0%} of rows, count as one",
                ("levels", encoding.name),
            )
    return Schema(encodings, left_out, names, columns)


def _texts_to_use(
    cells: Cells, chosen: dict[str, Encoding | str], roles: dict[str, str], has_encoder: bool
) -> list[Column]:
    """Free text is used if there is an encoder for it, or if the table has nothing else to learn from."""
    usable = [choice for choice in chosen.values() if isinstance(choice, Encoding)]
    if not has_encoder and (len(usable) > 1 or any(not getattr(e, "rare_share", 0) for e in usable)):
        return []
    words = [c for c in cells.columns() if c.kind in (STRING, CATEGORY) and c.name not in roles]
    if texts := [column for column in words if chosen[column.name] == FREE_TEXT]:
        return texts
    # Short phrases pass for ids, and sentences that repeat for levels.
    return [
        column
        for column in words
        if (chosen[column.name] == ID or isinstance(chosen[column.name], Category))
        and len(levels := column.spelled().levels) > _MANY_NUMBERS
        and _spaces_per_level(levels) >= 0.5
    ]


def _spaces_per_level(levels: tuple[str, ...]) -> float:
    """In a script without spaces, a few letters count as one."""
    return sum(
        text.strip().count(" ") if " " in text or text.isascii() else len(text) / 8 for text in levels
    ) / len(levels)


def _choose(column: Column, role: str | None, columns: Columns) -> Encoding | str:
    """The column's encoding, or why it has none."""
    if role == "ignore":
        return IGNORED
    if column.kind == OTHER:
        return NESTED
    if np.isnan(column.values).all():
        return EMPTY
    if role == "text":
        return fit_text(column, columns.encoder)
    if column.kind == DATE and role != "categories":
        return _filled(Date(column.name, 0.0, False), column, columns)
    if role == "numbers" or (role is None and column.kind == NUMBER):
        return _as_number(column, role is None, columns)
    if column.kind == ORDERED and role is None:
        levels = tuple(dict.fromkeys(map(level_of, column.levels)))
        return _filled(Ordered(column.name, 0.0, False, levels=levels), column, columns)
    column = column.spelled()
    if column.kind == STRING and role is None:
        if _holds_numbers(column):
            return _as_number(column, True, columns)
        if look_like_dates(column.levels):
            layout = date_layout(column.levels)
            return (
                _filled(Date(column.name, 0.0, False, layout=layout), column, columns)
                if layout
                else UNCLEAR_DATES
            )
        if len(column.levels) > _MANY_NUMBERS and look_like_amounts(column.levels):
            return AMOUNTS
    return _as_category(column, declared=role is not None or column.kind == CATEGORY)


def _as_number(column: Column, may_be_id: bool, columns: Columns) -> Encoding | str:
    column = Column(column.name, NUMBER, as_measurements(column))
    if may_be_id and is_id(column.name, column.values):
        return ID
    return _filled(Number(column.name, 0.0, False), column, columns)


def _filled(blank: Number, column: Column, columns: Columns) -> Encoding | str:
    """With the median for gaps, and an indicator of them if they are not too few."""
    values = blank.measure(column)
    if blank.name not in columns.numbers and (gaps := gap_marks(values)):
        values = (blank := replace(blank, gaps=gaps)).unmarked(values)
    if not len(known := values[~np.isnan(values)]):
        return EMPTY
    marked = columns.mark_gaps and len(values) - len(known) >= FEWEST_ROWS
    return replace(blank, fill=float(np.median(known)), marked=marked)


def _holds_numbers(column: Column) -> bool:
    """Whether the text is numbers and marks of gaps. A stray word among many numbers does not make levels."""
    words = 0
    for text in column.levels:
        if (words := words + (number_in(text) is None)) > _FEW_WORDS:
            return False
    return words == 0 or len(column.levels) > _MANY_NUMBERS


def _as_category(column: Column, declared: bool) -> Encoding | str:
    counts = Counter[str]()
    sizes = np.bincount(column.codes, minlength=len(column.levels) + 1).tolist()
    for text, size in zip(column.levels, sizes, strict=False):
        counts[level_of(text)] += size
    singles = list(counts.values()).count(1)
    if singles == len(counts) > 1 or (
        not declared and len(counts) > _MANY_NUMBERS and 2 * singles > counts.total()
    ):
        return FREE_TEXT if _spaces_per_level(column.levels) >= 2 else ID
    common = sorted(counts, key=lambda level: (-counts[level], level))[:MOST_LEVELS]
    common[_ALWAYS_KEPT:] = [
        level for level in common[_ALWAYS_KEPT:] if counts[level] >= _LEAST_SHARE * len(column.values)
    ]
    kept = {level: counts.pop(level) for level in sorted(common) if counts[level] >= FEWEST_ROWS}
    kept |= {level: size for level, size in ((RARE, counts.total()), (GAP, sizes[-1])) if size}
    if sum(size >= FEWEST_ROWS for size in kept.values()) < 2:
        return CONSTANT
    shares = np.array(list(kept.values())) / sum(kept.values())
    bits = min(32, len(counts).bit_length() + _SPARE_BITS)
    return Category(column.name, tuple(kept), shares, freeze(np.unique(checksums(counts, bits))), bits)


def is_id(name: str, values: Floats) -> bool:
    """Whether a column is whole numbers that are named as ids, or that repeat less than measurements would."""
    known = values[~np.isnan(values)]
    if len(known) < 2 or (known != np.round(known)).any() or np.isinf(known).any():
        return False
    if named_as_id(name):
        return True
    count, span = len(known), np.ptp(known) + 1
    by_chance = count * (count - 1) / (2 * span)
    suspect = _COUNTER_NAME.fullmatch(name) or by_chance > _CHANCE_REPEATS or span == count >= 10
    return bool(suspect and span >= count and len(np.unique(known)) == count)


@lru_cache(maxsize=4096)
def named_as_id(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None
