"""What a column holds: numbers and how they are written, ids, codes, or else words."""

import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from rgml_numba.data.amounts import amounts_in, decimal_mark, is_symbol, usual_unit
from rgml_numba.data.cells import NUMBER, OTHER, STRING, Cells, Column, Notation
from rgml_numba.data.columns import Columns
from rgml_numba.data.notices import listed, notify

IGNORED, CONSTANT, EMPTY = "ignored", "constant", "empty"
ID, FREE_TEXT, NESTED = "ids", "free text", "neither numbers nor text"
UNCLEAR_DATES, UNITS, MIXED = "dates in no one clear layout", "numbers in several units", "numbers among words"
"""Why a column is left out."""

ADVICE = {
    ID: "numbers= or categories= of rg.Columns keeps one",
    FREE_TEXT: "rg.Columns(text=...) uses it",
    UNCLEAR_DATES: "give their order by dates= of rg.Columns",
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
_CODE_NAME = re.compile(r"(?i:(.*[\W_])?(zip\d?|postal|plz|fips|(zip|post|postal|pin)?code))|.*[a-z](Zip|Code)")
_SPELT_CODE = re.compile(r"0[0-9]{3,}|\+[0-9 ]{7,}")
_CHANCE_REPEATS, _GLANCE = 12, 64


def survey(cells: Cells, columns: Columns) -> dict[str, Notation | str | None]:
    """Each column's notation if it holds numbers, or why it is left out. Words, codes and dates get None."""
    roles, mark = columns._roles(cells.header.names), columns.decimal or decimal_mark(cells)
    written = {name: Notation(decimal, unit) for name, decimal, unit in cells.header.notations}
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
    if role is None and named_as_id(column.name) and 2 * len(column.levels) > len(column.values):
        return ID
    if role is None and 2 * np.isinf(amounts_in(column.levels[:_GLANCE]).values).sum() > _GLANCE:
        return None
    return _of_text(column, role is not None, mark)


def _of_text(column: Column, is_declared: bool, mark: str) -> Notation | str | None:
    found, sizes = amounts_in(column.levels), column.sizes
    unit, numbers = usual_unit(found, sizes)
    shown, words = found.shown, ~numbers & ~np.isnan(found.values)
    # A comma that many cells have before three digits, and none before others, groups thousands.
    is_grouped = np.count_nonzero(found.ambiguous & (found.marks == ",")) >= 5 or is_symbol(unit or "-")
    decimal = max(".,", key=shown.count) if shown else mark or ("." if is_grouped else "")
    notation = Notation(decimal, unit)
    if is_declared:
        return notation
    n_numbers, n_words, values = sizes[numbers].sum(), sizes[words].sum(), found.values[numbers]
    is_varied = len(values) > FEW
    if not n_numbers:
        return None if n_words else EMPTY
    if (words & np.isfinite(found.values) & (found.units == "")).any():
        return UNITS if is_varied else None
    # Among measurements a word is a slip, to be refused. But 0, 1, 2 and "3+" are levels, as tickets are.
    is_stray = n_words < max(2, n_numbers / FEW) and (is_varied or (values % 1).any())
    if n_words and not is_stray and not (is_varied and n_words <= n_numbers and words.sum() <= FEW):
        if is_varied and words.sum() <= 3:
            return MIXED
        return UNITS if np.isfinite(found.values[words]).all() and unit and len(sizes) > FEW else None
    # 36 months and 60 months are levels, and so are the answers 1,2 and 2,3 in a table of decimal points.
    if (not is_symbol(unit) or decimal + mark == ",.") and len(values) <= min(FEW, max(3, n_numbers // 2)):
        return None
    if unit or found.marks[numbers].any():
        return notation
    spelt = Column(
        column.name, NUMBER, np.append(np.where(numbers, found.values, np.nan), np.nan)[column.codes]
    )
    are_long = np.abs(values).max() >= 2**53 and len(np.unique(values)) < len(values)
    kind = _of_whole_numbers(spelt, notation)
    return None if kind != ID and (are_long or any(map(_SPELT_CODE.fullmatch, column.levels))) else kind


def _of_whole_numbers(column: Column, otherwise: Notation) -> Notation | str | None:
    """Ids are named as ids, or repeat less than measurements would. Codes are named as codes."""
    name, known = column.name, column.values[~np.isnan(column.values)]
    if len(known) < 2 or (known != np.round(known)).any() or np.isinf(known).any():
        return otherwise
    count, span = len(known), np.ptp(known) + 1
    if named_as_id(name) or (_INDEX_NAME.fullmatch(name) and 2 * np.sum(np.diff(known) == 1) >= count):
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
    values = np.append(amounts_in(column.levels).values, np.nan)[column.codes]
    return bool(np.isfinite(values).sum() > np.isinf(values).sum())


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


def named_as_id(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None
