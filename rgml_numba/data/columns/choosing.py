"""The encoding of each column of a training table. Labels play no part."""

from collections import Counter
from dataclasses import replace

import numpy as np

from rgml_numba.core.values import freeze
from rgml_numba.data.columns import kinds
from rgml_numba.data.columns.amounts import numbers_among, with_numbers
from rgml_numba.data.columns.cells import (
    CATEGORY,
    DATE,
    ORDERED,
    STRING,
    Cells,
    Column,
    Notation,
    require_distinct,
    spell_day,
    spell_number,
)
from rgml_numba.data.columns.dates import AmbiguousDates, layout_of
from rgml_numba.data.columns.encodings import Category, Date, Encoding, Number, Ordered, checksums, unmarked
from rgml_numba.data.columns.gap_marks import gap_marks, in_columns
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.schema import Schema, without_gaps
from rgml_numba.data.columns.text import fit_text
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.spelling import GAP, MISSING_MARKS, RARE, folded, level_names, spelling_of

FEWEST_ROWS = 2
"""A level, or a numeric column's gaps, needs this many training rows to get an indicator."""
MOST_LEVELS, _ALWAYS_KEPT, _LEAST_SHARE = 128, 32, 0.0005
"""The commonest levels get indicators. Past the first few, a level also needs this share of the rows."""
_SPARE_BITS = 10
"""A rare level may be one row's cell. Its checksum is too short to spell it: one text in 2¹⁰ or so matches."""


def fit_schema(cells: Cells, columns: Columns) -> tuple[Schema, Cells]:
    """A table's schema, and its cells with the numbers read. A notice names the columns that are left out."""
    names = cells.header.names
    require_distinct(names, names)
    roles, found = columns._roles(names), kinds.survey(cells := without_gaps(cells, columns), columns)
    cells = with_numbers(cells, {name: kind for name, kind in found.items() if isinstance(kind, Notation)})
    chosen = {c.name: _choose(c, found[c.name], roles.get(c.name), columns) for c in cells.columns()}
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
    kinds.notify_of_left_out(dict(left_out))
    _notify_of_choices(encodings, columns)
    return Schema(encodings, left_out, names, columns), cells


def _notify_of_choices(encodings: tuple[Encoding, ...], columns: Columns) -> None:
    marks = {}
    for encoding in encodings:
        if isinstance(encoding, Number) and (far := {*encoding.gaps} - {*_given_marks(encoding, columns)}):
            marks[encoding.name] = map(spell_day if encoding.kind == DATE else spell_number, sorted(far))
        if isinstance(encoding, Category) and encoding.rare_share > 0.5:
            notify(
                f"column {encoding.name!r} has too many levels: {len(encoding.rare):,} of them, in "
                f"{encoding.rare_share:.0%} of rows, count as one",
                ("levels", encoding.name),
            )
    if marks:
        notify(
            f"read as gaps, because they repeat far from all other values: {in_columns(marks)} (numbers= or "
            "categories= of rg.Columns keeps a column's values)",
            "gap marks",
        )


def _texts_to_use(
    cells: Cells, chosen: dict[str, Encoding | str], roles: dict[str, str], has_encoder: bool
) -> list[Column]:
    """Free text is used if there is an encoder for it, or if the table has nothing else to learn from."""
    usable = [choice for choice in chosen.values() if isinstance(choice, Encoding)]
    if not has_encoder and (len(usable) > 1 or any(not getattr(e, "rare_share", 0) for e in usable)):
        return []
    words = [c for c in cells.columns() if c.kind in (STRING, CATEGORY) and c.name not in roles]
    if texts := [column for column in words if chosen[column.name] == kinds.FREE_TEXT]:
        return texts
    # Short phrases pass for ids, and sentences that repeat for levels.
    return [
        column
        for column in words
        if (chosen[column.name] == kinds.ID or isinstance(chosen[column.name], Category))
        and len(levels := column.spelled().levels) > kinds.FEW
        and _spaces_per_level(levels) >= 0.5
    ]


def _spaces_per_level(levels: tuple[str, ...]) -> float:
    """In a script without spaces, a few letters count as one."""
    return sum(
        text.strip().count(" ") if " " in text or text.isascii() else len(text) / 8 for text in levels
    ) / len(levels)


def _choose(column: Column, kind: Notation | str | None, role: str | None, columns: Columns) -> Encoding | str:
    """The column's encoding, or why it has none."""
    name = column.name
    if isinstance(kind, str):
        return kind
    if kind is not None:
        return _filled(
            Number(name, 0.0, False, decimal=kind.decimal or ".", unit=kind.unit or ""), column, columns
        )
    if role == "text":
        return fit_text(column, columns.encoder)
    if column.kind == DATE and role != "categories":
        return _filled(Date(name, 0.0, False), column, columns)
    if column.kind == ORDERED and role is None:
        names = level_names(dict.fromkeys(map(spelling_of, column.levels), 1), slips=False)
        levels = dict.fromkeys(names[spelling_of(text)] for text in column.levels)
        return _filled(Ordered(name, 0.0, False, levels=tuple(filter(GAP.__ne__, levels))), column, columns)
    is_text, column = column.kind == STRING, column.spelled()
    if role == "dates" or (is_text and role is None):
        texts = [text for level in column.levels if (text := level.strip()).lower() not in MISSING_MARKS]
        try:
            layout = columns._layouts.get(name) or layout_of(texts) or (role and "ymd")
        except AmbiguousDates as error:
            if role:
                raise ValueError(f"column {name!r}: {error}; {kinds.ADVICE[kinds.UNCLEAR_DATES]}") from None
            return kinds.UNCLEAR_DATES
        if layout:
            return _filled(Date(name, 0.0, False, layout=layout), column, columns)
    return _as_category(column, declared=role is not None or column.kind == CATEGORY)


def _given_marks(encoding: Number, columns: Columns) -> list[float]:
    """The user's marks as numbers, so that 999 is a gap in 999 kg too."""
    return numbers_among(columns._gaps_of(encoding.name)) if encoding.kind == "number" else []


def _filled(blank: Number, column: Column, columns: Columns) -> Encoding | str:
    """With the median for gaps, and an indicator of them if they are not too few."""
    values = unmarked(blank.measure(column), given := _given_marks(blank, columns))
    values = unmarked(values, far := () if blank.name in columns.numbers else gap_marks(values))
    if not len(known := values[~np.isnan(values)]):
        return kinds.EMPTY
    marked = columns.mark_gaps and len(values) - len(known) >= FEWEST_ROWS
    largest = 2 * 2.0 ** min(1022, int(np.frexp(np.abs(known).max())[1]) - 1)  # too coarse to give a row away
    return replace(blank, fill=float(np.median(known)), gaps=(*given, *far), marked=marked, largest=largest)


def _as_category(column: Column, declared: bool) -> Encoding | str:
    spellings, counts = Counter({GAP: int(np.isnan(column.values).sum())}), Counter[str]()
    for text, size in zip(column.levels, column.sizes.tolist(), strict=True):
        spellings[spelling_of(text)] += size
    n_gaps, names = spellings.pop(GAP), level_names(spellings)
    for spelling, size in spellings.items():
        counts[names[spelling]] += size
    singles = list(counts.values()).count(1)
    if singles == len(counts) > 1 or (
        not declared and len(counts) > kinds.FEW and 2 * singles > counts.total()
    ):
        return kinds.FREE_TEXT if _spaces_per_level(column.levels) >= 2 else kinds.ID
    if len(counts) < len(spellings):
        merged = sorted((s for s, size in spellings.items() if size < counts[names[s]]), key=names.__getitem__)
        message = (
            f"column {column.name!r} has spellings that are taken for slips of one level: {listed(merged)}"
        )
        notify(message, ("slips", column.name))
    common = sorted(counts.keys() - {RARE}, key=lambda level: (-counts[level], level))[:MOST_LEVELS]
    common[_ALWAYS_KEPT:] = [
        level for level in common[_ALWAYS_KEPT:] if counts[level] >= _LEAST_SHARE * len(column.values)
    ]
    kept = {level: counts.pop(level) for level in sorted(common) if counts[level] >= FEWEST_ROWS}
    kept |= {level: size for level, size in ((RARE, counts.total()), (GAP, n_gaps)) if size}
    if sum(size >= FEWEST_ROWS for size in kept.values()) < 2:
        return kinds.CONSTANT
    shares = np.array(list(kept.values())) / sum(kept.values())
    bits = min(32, len(counts).bit_length() + _SPARE_BITS)
    return Category(
        column.name, tuple(kept), shares, freeze(np.unique(checksums(map(folded, counts), bits))), bits
    )
