"""What a column holds: numbers and how they are written, ids, codes, or else words."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.columns.amounts import (
    Amounts,
    amounts_in,
    as_numbers,
    decimal_mark,
    is_number_like,
    is_symbol,
    usual_unit,
)
from rgml_numba.data.columns.cells import NUMBER, OTHER, STRING, Cells, Column, Notation
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.supervision.labels import are_integers, label_in

IGNORED, CONSTANT, EMPTY = "ignored", "constant", "empty"
ID, FREE_TEXT, NESTED = "ids", "free text", "neither numbers nor text"
UNCLEAR_DATES, UNITS, MIXED = "dates in no one clear layout", "numbers in several units", "numbers among words"
"""Why a column is left out."""

ADVICE = {
    ID: "numbers= or categories= of rg.Columns keeps one",
    FREE_TEXT: "rg.Columns(text=...) uses it",
    UNCLEAR_DATES: "give their order by dates= of rg.Columns, and name any word among them as a gap",
    UNITS: "convert them to one",
    MIXED: "name a word that is no value in gaps= of rg.Columns, or make the column a category",
    NESTED: "give each number a column of its own",
    EMPTY: "no row has a value",
    CONSTANT: "no two levels have two rows each",
}

FEW = 20
"""A column with no more values than this could be a category."""

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid)s?|id[\W_].*|unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1)|.*[a-z]I[Dd]"
)
_COUNTER_NAME = re.compile(
    r"(?i)|#|index|idx|key|respondent|participant|(.*[\W_])?(row|line|no|nr|num|number|code)\.?"
)
_INDEX_NAME = re.compile(r"(?i)index|level_\d|unnamed: \d+")
_CODE_NAME = re.compile(
    r"(?i:(.*[\W_])?(zip[\W_]?\d?|postal|plz|postleitzahl|fips|(zip|post|postal|pin)?code))|.*[a-z](Zip|Code)"
)
_SPELT_CODE = re.compile(r"0[0-9]{3,}|\+[0-9 ]{7,}")
_MORE_THAN_A_NUMBER = re.compile(r"^[-+−]?0[0-9]|^\+[0-9 ]{7,}$|[eE]$")
_LONGER_THAN_A_FLOAT = re.compile(r"[-+−]?[0-9]{16}")
_CHANCE_REPEATS, _GLANCE = 12, 64


def survey(cells: Cells, columns: Columns) -> dict[str, Notation | str | None]:
    """Each column's notation if it holds numbers, or why it is left out. Words, codes and dates get None."""
    roles, mark = columns._roles(cells.header.names), columns.decimal or decimal_mark(cells)
    written = {name: Notation(decimal, unit) for name, decimal, unit in cells.header.notations}
    roles = {name: "numbers" for name, notation in written.items() if notation.unit} | roles
    found = {column.name: _kind_of(column, roles.get(column.name), mark) for column in cells.columns()}
    for name, kind in found.items():
        if isinstance(kind, Notation):
            own = written.get(name, kind)
            found[name] = Notation(mark, own.unit, is_given=True) if columns.decimal else own
    return found


def notify_of_left_out(reasons: Mapping[str, object]) -> None:
    """Name the columns that are left out, unless the user asked for it."""
    for reason, advice in ADVICE.items():
        if found := [name for name, why in reasons.items() if why == reason]:
            notify(f"left out as {reason}: {listed(found)} ({advice})", ("left out", *found))


def _kind_of(column: Column, role: str | None, mark: str) -> Notation | str | None:
    if role == "ignore":
        return IGNORED
    if column.kind == OTHER:
        return NESTED
    if np.isnan(column.values).all():
        return EMPTY
    if role not in (None, "numbers") or (role is None and column.kind not in (NUMBER, STRING)):
        return None
    if column.kind == NUMBER:
        return Notation() if role else _of_whole_numbers(column, Notation())
    column = column.spelled()
    if role is None and _ID_NAME.fullmatch(column.name) and 2 * len(column.levels) > len(column.values):
        return ID
    are_words = np.isinf(amounts_in(column.levels[:_GLANCE]).values)
    if role is None and (are_words.all() or 2 * are_words.sum() > _GLANCE):
        return None
    return _of_text(column, role is not None, mark)


def _of_text(column: Column, is_declared: bool, mark: str) -> Notation | str | None:
    found, sizes = amounts_in(column.levels), column.sizes
    unit, numbers = usual_unit(found, sizes)
    notation, values = Notation(_decimal_of(found, unit, mark), unit), found.values[numbers]
    if is_declared:
        return notation
    if np.isnan(found.values).all():
        return EMPTY
    if not (len(values) and _are_mostly_numbers(found, numbers, sizes)):
        return _why_not_levels(found, numbers, unit)
    # 36 months and 60 months are levels, and so are the answers 1,2 and 2,3 in a table of decimal points.
    may_be_levels = not is_symbol(unit) or (notation.decimal == "," and "." in mark)
    if may_be_levels and len(values) <= min(FEW, max(3, sizes[numbers].sum() // 2)):
        return None
    if unit or found.marks[numbers].any():
        return notation
    whole = Column(column.name, NUMBER, column.by_cell(np.where(numbers, found.values, np.nan)))
    are_long = np.abs(values).max() >= 2**53 and len(np.unique(values)) < len(values)
    kind = _of_whole_numbers(whole, notation)
    return None if kind != ID and (are_long or any(map(_SPELT_CODE.fullmatch, column.levels))) else kind


def _decimal_of(found: Amounts, unit: str, mark: str) -> str:
    """The column's own mark, or else the table's. A comma that is always before three digits groups them."""
    if shown := found.shown:
        return max(".,", key=shown.count)
    is_grouped = np.count_nonzero(found.ambiguous & (found.marks == ",")) >= 5 or is_symbol(unit or "-")
    return mark if len(mark) == 1 else "." if is_grouped and not mark else ""


def _are_mostly_numbers(found: Amounts, numbers: NDArray[np.bool_], sizes: Ints) -> bool:
    """Among measurements a word is a slip, to be refused. But 0, 1, 2 and "3+" are levels, as tickets are."""
    words = ~numbers & ~np.isnan(found.values)
    n_numbers, n_words, is_varied = sizes[numbers].sum(), sizes[words].sum(), numbers.sum() > FEW
    are_strays = n_words < max(2, n_numbers / FEW) and (is_varied or (found.values[numbers] % 1).any())
    are_few = is_varied and n_words <= n_numbers and words.sum() <= FEW
    return bool(not n_words or are_strays or are_few) and not _lacks_unit(found, numbers)


def _why_not_levels(found: Amounts, numbers: NDArray[np.bool_], unit: str) -> str | None:
    """Too many different numbers make no category, even if words or other units keep them from being read."""
    others, is_varied = found.values[~numbers & ~np.isnan(found.values)], numbers.sum() > FEW
    if _lacks_unit(found, numbers):
        return UNITS if is_varied else None
    if is_varied and len(others) <= 3:
        return MIXED
    return UNITS if unit and np.isfinite(others).all() and len(numbers) > FEW else None


def _lacks_unit(found: Amounts, numbers: NDArray[np.bool_]) -> bool:
    return bool((~numbers & np.isfinite(found.values) & (found.units == "")).any())


def _of_whole_numbers(column: Column, otherwise: Notation) -> Notation | str | None:
    """Ids are named as ids, or repeat less than measurements would. Codes are named as codes."""
    name, known = column.name, column.values[~np.isnan(column.values)]
    if len(known) < 2 or (known != np.round(known)).any() or np.isinf(known).any():
        return otherwise
    count, span = len(known), np.ptp(known) + 1
    if _ID_NAME.fullmatch(name) or (_INDEX_NAME.fullmatch(name) and 2 * np.sum(np.diff(known) == 1) >= count):
        return ID
    by_chance = count * (count - 1) / (2 * span)
    suspect = _COUNTER_NAME.fullmatch(name) or by_chance > _CHANCE_REPEATS or span == count >= 10
    if suspect and span >= count and len(np.unique(known)) == count:
        return ID
    return None if _CODE_NAME.fullmatch(name) else otherwise


def has_numbers(column: Column) -> bool:
    """Whether most cells are numbers, be they measurements, ids or codes."""
    if column.kind != STRING:
        return column.kind == NUMBER and not np.isnan(column.values).all()
    values = column.by_cell(amounts_in(column.levels).values)
    return bool(np.isfinite(values).sum() > np.isinf(values).sum())


def could_be_classes(column: Column, may_be_numbers: bool) -> bool:
    """Whether the cells are words, or whole numbers if they may be, and repeat."""
    levels = column.spelled().levels
    if not 0 < 2 * len(levels) <= len(column.values):
        return False
    values = amounts_in(levels).values
    return not has_numbers(column) or (may_be_numbers and not (values > np.floor(values)).any())


def are_measurements(column: Column) -> bool:
    """Whether the cells are numbers that seldom repeat, and not plain integers."""
    levels = column.spelled().levels
    is_varied = 2 * len(levels) > max(FEW, len(column.values))
    return is_varied and all(map(is_number_like, levels)) and not are_integers(levels)


def labels_in(column: Column, integers: bool) -> NDArray[Any]:
    """A column of text as labels, with None for a gap."""
    return column.by_cell(np.array([label_in(text, integers) for text in column.levels], object), None)


def are_bare_numbers(column: Column) -> bool:
    """Whether a column's texts say no more than a number does, as 5 kg, 007 and true do."""
    found = amounts_in(column.levels)
    is_bare = np.isfinite(found.values) & (found.units == "")
    return bool(column.levels and is_bare.all()) and not any(map(_MORE_THAN_A_NUMBER.search, column.levels))


def exact_floats(column: Column, notation: Notation, shown: str, is_measured: bool) -> Floats | None:
    """Bare numbers as floats. Outside a measurement, 1,234 may be a list and 1.10 another version than 1.1."""
    found = amounts_in(column.levels)
    has_one_mark = {*found.marks} <= {"", notation.decimal or shown or "."}
    is_faithful = is_measured or (has_one_mark and len({*found.values}) == len(column.levels))
    with suppress(ValueError):
        if is_faithful and not any(map(_LONGER_THAN_A_FLOAT.match, column.levels)):
            return as_numbers(column, notation, shown)
    return None


def are_quantities(cells: Cells, vouched: tuple[str, ...]) -> bool:
    """Whether a table of numbers has no ids or codes. Most columns show at a glance that they are neither."""
    top, names = cells.values[:_GLANCE], cells.header.names
    suspects = {j for j, name in enumerate(names) if _is_telling(name)}
    if (whole := (top[0] % 1 == 0).nonzero()[0]).size:
        ordered = np.sort(top.T[whole])
        suspects |= {*whole[(ordered[:, 1:] != ordered[:, :-1]).all(axis=1)].tolist()}
    return all(
        _of_whole_numbers(cells.column(j), Notation()) == Notation()
        for j in suspects
        if names[j] not in vouched
    )


@lru_cache(maxsize=4096)
def _is_telling(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_ID_NAME, _INDEX_NAME, _CODE_NAME))
