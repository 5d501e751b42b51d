"""Numbers that come as text, such as 1.250,50 or $(3,390.78) or 39.1 mm."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from math import isfinite
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats
from rgml_numba.data.columns.cells import DATE, NUMBER, OTHER, Cells, Column, Notation, refuse
from rgml_numba.data.notices import notify
from rgml_numba.data.spelling import MISSING_MARKS, NARROW

# A text's shape has 9 for each digit, so a column has few shapes, and each is parsed once.
_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_SPACES = " \u00a0\u202f\u2009'’"
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|Rs\.?|kr\.?"
_AMOUNT = re.compile(
    rf"\s*(?P<before>[-+−(]?\s*(?P<currency>{_CURRENCY})?\s*[-−(]?)"
    rf"(?P<number>(?P<digits>9+(?:[.,{_SPACES}]9+)*[.,]?|[.,]9+)(?:[eE][-+]?9+)?|[-–—])"
    rf"(?P<after>[-)]?\s*(?P<unit>[^-9:.,/+()\s][^9()]{{0,9}}(?:(?<=m)9)?)?\)?)\s*"
)
_PLAIN = re.compile(r"-?9{1,99}(\.9+)?")
_LAKHS = "99?(,99)+,999"
_OTHER = {".": ",", ",": "."}
_NUMBERS = {
    mark: re.compile(rf"(9+|9{{1,3}}([{other}{_SPACES}]999)+|{_LAKHS if mark == '.' else ''}|)([{mark}]9*)?")
    for mark, other in _OTHER.items()
}
_CONSTANTS = {"false": 0.0, "true": 1.0} | {mark.replace("0", "9"): np.nan for mark in MISSING_MARKS}
_SYMBOL = re.compile(f"{_CURRENCY}|%|")
_MULTIPLIERS = ("k", "K", "M", "B", "bn")
_TOLD_BY_CASE = re.compile("[mM](Wh?|V|J|N|Pa|Hz|Ω)|[kKMGT][bB](ps|/s)?")
_GLANCE, _FAR = 64, 30


class Amounts(NamedTuple):
    """What each of some texts says by itself.

    `values` are NaN for a gap, and infinite for a word. `marks` are the decimal marks. The mark of an
    `ambiguous` text, such as 1.250, may instead group thousands.
    """

    values: Floats
    units: NDArray[np.str_]
    marks: NDArray[np.str_]
    ambiguous: NDArray[np.bool_]

    @property
    def shown(self) -> list[str]:
        """The decimal mark of each text that leaves no doubt of it."""
        return self.marks[~self.ambiguous & (self.marks != "")].tolist()  # type: ignore[no-any-return]


class _Shape(NamedTuple):
    number: slice
    unit: slice
    factor: float
    mark: str
    ambiguous: bool


def amounts_in(texts: Sequence[str]) -> Amounts:
    """The number, unit and decimal mark of each text."""
    if (joined := "\0".join(texts)).count("\0") >= len(texts):
        joined = "\0".join([text.replace("\0", "#") for text in texts])
    if not joined.isascii():
        texts = (joined := joined.translate(NARROW)).split("\0")
    shapes = joined.encode(errors="replace").translate(_NINES).decode().split("\0")
    groups = defaultdict[str, list[int]](list)
    for position, shape in enumerate(shapes[: len(texts)]):
        groups[shape].append(position)
    found = Amounts(*(np.zeros(len(texts), kind) for kind in (float, "U12", "U1", bool)))
    for shape, places in groups.items():
        if not isinstance(parts := _parts_of(shape), _Shape):
            found.values[places] = parts
            continue
        own, rows = [texts[row] for row in places], np.array(places)
        numbers = "\0".join(map(itemgetter(parts.number), own))
        for mark in {".", ",", *_SPACES} - {parts.mark}:
            numbers = numbers.replace(mark, "")
        values = np.array(numbers.replace(",", ".").split("\0"), float) if parts.factor else np.zeros(len(rows))
        found.values[rows], found.marks[rows] = values * parts.factor, parts.mark
        found.ambiguous[rows] = parts.ambiguous and values >= 1
        if unit := shape[parts.unit].strip():
            found.units[rows] = [text[parts.unit].strip() for text in own] if "9" in unit else unit
    return found


@lru_cache(1 << 12)
def _parts_of(shape: str) -> _Shape | float:
    if (constant := _CONSTANTS.get(shape.strip().lower())) is not None:
        return constant
    if len(shape) > 400 or not (found := _AMOUNT.fullmatch(shape)):
        return np.inf
    after = (
        found["after"].removeprefix("-") if found["number"][-1] in ".," else found["after"]
    )  # 370,- is whole
    signs = re.sub(r"[^-−()]", "", found["before"] + after[:1] + after[1:][-1:].strip("-−"))
    unit = slice(*found.span("currency" if found["currency"] else "unit"))
    if signs not in ("", "-", "−", "()") or (found["currency"] and found["unit"]):
        return np.inf
    if not (digits := found["digits"]):  # an accountant's zero
        is_money = re.fullmatch(_CURRENCY, shape[unit].strip())
        return _Shape(slice(0), unit, 0.0, "", False) if is_money else np.inf
    if not (marks := [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(digits)]):
        return np.inf
    is_clear = len(marks) == 1
    mark = marks[0] if is_clear else digits.strip("9" + _SPACES)
    return _Shape(slice(*found.span("number")), unit, -1.0 if signs else 1.0, mark, bool(mark) and not is_clear)


def plain_number(text: str) -> float | None:
    """The value of digits with at most a minus sign and a point, unless the point may group thousands."""
    parts = _parts_of(shape := text.encode(errors="replace").translate(_NINES).decode())
    is_plain = isinstance(parts, _Shape) and not parts.ambiguous and _PLAIN.fullmatch(shape)
    return float(text) if is_plain else None


def numbers_among(texts: Sequence[str]) -> list[float]:
    """The values of those texts that are numbers."""
    return [*filter(isfinite, amounts_in(texts).values.tolist())] if texts else []


def is_number_like(text: str) -> bool:
    """Whether a cell is a number in some notation, with no unit but a currency or a percent sign."""
    parts = _parts_of(text.encode(errors="replace").translate(_NINES).decode())
    if isinstance(parts, _Shape):
        return parts.unit.start < 0 or is_symbol(text[parts.unit].strip())
    return parts in (0.0, 1.0) or text.lower().lstrip("+-") in ("inf", "infinity")


def is_symbol(unit: str) -> bool:
    """Whether a unit is none, a currency or a percent sign, which no word or code has."""
    return _SYMBOL.fullmatch(unit) is not None


def shown_marks(texts: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The decimal mark of each column whose first texts show one."""
    tops = {name: [t for t in own[:_GLANCE] if "." in t or "," in t] for name, own in texts.items() if own}
    if not any(tops.values()):
        return {}
    found = amounts_in([text for top in tops.values() for text in top])
    owners = np.repeat([*tops], [*map(len, tops.values())])[~found.ambiguous & (found.marks != "")]
    votes = Counter(zip(owners.tolist(), found.shown, strict=True))
    return dict(reversed([pair for pair, _ in votes.most_common()]))


def decimal_mark(cells: Cells, typed: bool = True) -> str:
    """That of nearly all the columns that show one, or both marks if they differ, or else "".

    Columns of numbers count if `typed`: a point stood in their fractions, unless the header says otherwise.
    """
    header, top = cells.header, cells.values[:_GLANCE]
    has_fractions = (np.ceil(top) > top).any(axis=0) & [typed and kind == NUMBER for kind in header.kinds]
    marks = dict.fromkeys(compress(header.names, has_fractions), ".")
    marks |= {name: mark for name, mark, _ in header.notations if name in marks}
    votes = Counter((marks | shown_marks(dict(zip(header.names, header.levels, strict=True)))).values())
    return "".join(mark for mark in ".," if 4 * votes[mark] > votes.total())


def usual_unit(found: Amounts, sizes: NDArray[np.int64]) -> tuple[str, NDArray[np.bool_]]:
    """The unit of most rows, and which texts are numbers in it. Among 5k and 20k, a bare 800 is not."""
    numbers, units = np.isfinite(found.values), Counter[str]()
    for unit in np.unique(found.units[numbers]).tolist():
        units[unit] = int(sizes[numbers & (found.units == unit)].sum())
    unit = max(units, key=lambda unit: (bool(unit) and is_symbol(unit), units[unit]), default="")
    is_implied = (is_symbol(unit) and unit != "%") or (
        units[""] <= 0.1 * units[unit] and unit not in _MULTIPLIERS
    )
    return unit, numbers & (_in_unit(found, unit) | (found.units == "") & (is_implied | (found.values == 0)))


def unit_of(column: Column) -> str:
    """The unit of most of a column's cells."""
    return usual_unit(amounts_in(column.levels), column.sizes)[0] if column.levels else ""


def _in_unit(found: Amounts, unit: str) -> NDArray[np.bool_]:
    """Case and a full stop may be slips, but not in mW and MW, or Mb and MB."""
    others = np.unique(found.units[found.units != unit]).tolist()
    key = {u: u if _TOLD_BY_CASE.fullmatch(u) else u.casefold().rstrip(".") for u in (unit, *others)}
    return np.isin(found.units, [other for other in key if key[other] == key[unit]])


def as_numbers(column: Column, notation: Notation, shown: str = "") -> Floats:
    """A column's numbers, with NaN for gaps. Anything else is refused, and so is another unit.

    The column's other cells, or else the decimal mark `shown` by the rest of the table, never change what a
    cell means: where they contradict the `notation`, a cell that could be either is refused.
    """
    if column.kind == OTHER or (column.kind == DATE and not np.isnan(column.values).all()):
        kind = "lists or other values" if column.kind == OTHER else "dates"
        raise ValueError(f"column {column.name!r} must hold numbers, not {kind}")
    if column.kind in (NUMBER, DATE):
        refuse(column, np.isinf(column.values), "is not a finite number", "correct it")
        return column.values
    column = column.spelled()
    found, unit = amounts_in(column.levels), notation.unit
    advice = "correct it, name it in gaps= of rg.Columns if it is no value, or make the column a category"
    refuse(column, np.isinf(found.values), "is not a number", advice)
    if unit is None and (unit := usual_unit(found, column.sizes)[0]):
        notify(f"column {column.name!r} is in {unit!r}, where training had no unit", ("unit", column.name))
    problem = f"is not in the unit {unit!r}" if unit else "has a unit that the rest lack"
    refuse(
        column, (found.units != "") & ~_in_unit(found, unit or ""), problem, "convert it, since units never are"
    )
    return column.by_cell(_settled(column, found, notation, shown) if found.ambiguous.any() else found.values)


def _settled(column: Column, found: Amounts, notation: Notation, shown: str) -> Floats:
    """The value of each level, where some are like 1.250."""
    thousands, evidence = np.round(1000 * found.values), {*found.shown} or {*shown}
    has_own_mark = found.marks == (notation.decimal or ".")
    could_group = np.abs(thousands) <= _FAR * notation.largest
    is_decimal_here = np.isin(found.marks, [*evidence])
    groups_here = np.isin(found.marks, [_OTHER[mark] for mark in evidence])
    is_doubtful = np.where(has_own_mark, could_group & groups_here, could_group == is_decimal_here)
    if not (notation.decimal or evidence):
        is_doubtful |= ~has_own_mark
    if not notation.is_given:
        problem = "could have a decimal mark or a thousands mark"
        refuse(column, found.ambiguous & is_doubtful, problem, "say which by decimal= of rg.Columns")
    return np.where(found.ambiguous & could_group & ~has_own_mark, thousands, found.values)


def with_numbers(cells: Cells, notations: Mapping[str, Notation], shown: str = "") -> Cells:
    """The table with these columns as numbers. Its header says which have a unit or a decimal comma."""
    kinds = dict(zip(cells.header.names, cells.header.kinds, strict=True))
    if any(kinds[name] != NUMBER for name in notations) or np.isinf(cells.values).any():
        shown = shown or decimal_mark(cells, typed=False)
        cells = cells.with_columns(
            Column(c.name, NUMBER, as_numbers(c, notations[c.name], shown)) if c.name in notations else c
            for c in cells.columns()
        )
    written = tuple(
        (name, n.decimal, n.unit or "") for name, n in notations.items() if n.unit or n.decimal == ","
    )
    return replace(cells, header=replace(cells.header, notations=written))
