"""Cells of text as the levels, numbers or dates that they spell."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.data.cells import DATE, NUMBER, OTHER, Column
from rgml_numba.data.frames import days_of

MISSING_MARKS = frozenset(
    (
        *("", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "?", "-", "--", "–", "—", "."),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    )
)
"""What stands for a gap among numbers or dates."""

ISO = "iso"
_TRUTH = {"false": "0", "true": "1"}
_WHOLE = re.compile(r"-?\d+\.0+")
_FULL_STOP = re.compile(r"[^.]*[^\W\d]\.")
_NARROW = dict(zip(range(0xFF01, 0xFF5F), range(0x21, 0x7F), strict=True))  # NFKC would also make 10³ into 103
_DATE_LIKE = re.compile(
    r"(?i)(\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})([ t]\d\d?:\d\d.*)?"
)
_DAY_FORMATS = (
    *(order.replace("/", mark) for order in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y") for mark in "/-."),
    *(order.replace("%b", month) for order in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y") for month in ("%b", "%B")),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = tuple(day + time for day in _DAY_FORMATS for time in _TIME_FORMATS)
_AMOUNT = re.compile(r"[-+(]?[$€£¥₹]? ?-?\d[\d,.' \u00a0]*[%$€£¥₹]?\)?")


def level_of(text: str) -> str:
    """A cell's level. Case, width, outer spaces and a full stop do not count; 1.0 and true are 1."""
    level = unicodedata.normalize("NFC", text.translate(_NARROW).strip().casefold())
    level = level[:-1] if _FULL_STOP.fullmatch(level) else level
    return level.partition(".")[0] if _WHOLE.fullmatch(level) else _TRUTH.get(level, level)


def number_in(text: str) -> float | None:
    """The number, NaN for a mark of a gap, or None for anything else."""
    if (level := level_of(text)) in MISSING_MARKS:
        return np.nan
    try:
        return None if "_" in level else float(level)  # Python reads 1_2 as 12
    except ValueError:
        return None


def day_in(text: str, layout: str) -> float | None:
    """Days since 1970 of a date in this `strptime` layout or in ISO's, NaN for a gap, or None."""
    if (text := text.strip()).casefold() in MISSING_MARKS:
        return np.nan
    try:
        return days_of(datetime.fromisoformat(text) if layout == ISO else datetime.strptime(text, layout))
    except ValueError:
        return None if layout == ISO else day_in(text, ISO)


def look_like_dates(levels: Sequence[str]) -> bool:
    """Whether every level is written as some date."""
    return all(_DATE_LIKE.fullmatch(level := text.strip()) or level.lower() in MISSING_MARKS for text in levels)


def look_like_amounts(levels: Sequence[str]) -> bool:
    """Whether every level is a number in some country's dress, such as 1,200 or $15 or 12%."""
    return all(_AMOUNT.fullmatch(level := text.strip()) or level.lower() in MISSING_MARKS for text in levels)


def date_layout(levels: Sequence[str]) -> str | None:
    """The one layout that reads all these dates, or None if there is none or 01/02/2020 could be either."""
    layouts = (f for f in (ISO, *_FORMATS) if all(day_in(text, f) is not None for text in levels))
    if (first := next(layouts, None)) in (None, ISO):
        return first
    return None if "%m" in str(first) and next(layouts, None) else first


def as_measurements(column: Column, layout: str | None = None) -> Floats:
    """A column's numbers or, given a layout, its days, with NaN for gaps. Anything else is refused."""
    values = column.values
    if column.kind == OTHER or (column.kind == (NUMBER if layout else DATE) and not np.isnan(values).all()):
        found = "lists or other values" if column.kind == OTHER else f"{column.kind}s"
        raise ValueError(f"column {column.name!r} must hold {'dates' if layout else 'numbers'}, not {found}")
    if column.kind not in (NUMBER, DATE):
        column = column.spelled()
        read = [day_in(text, layout) if layout else number_in(text) for text in column.levels]
        codes = column.codes
        if len(bad := np.flatnonzero(np.array([number is None for number in (*read, 0)])[codes])):
            raise ValueError(
                f"X holds {column.levels[codes[bad[0]]]!r:.60}, which is not a "
                f"{'date' if layout else 'number'}, at row {bad[0]}, column {column.name!r}"
            )
        values = np.array([*read, np.nan])[codes]
    if len(bad := np.flatnonzero(np.isinf(values))):
        raise ValueError(f"X holds infinity at row {bad[0]}, column {column.name!r}")
    return values
