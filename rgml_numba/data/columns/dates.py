"""Dates and times of day that come as text. No result depends on today's date, the zone or the locale."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from rgml_numba.core.values import Floats

ISO, TIME = "iso", "time"
"""The layouts of dates that each show their own order, as ISO's and 22 Nov 2020 do, and of times of day."""

_ORDERS = ("dmy", "mdy", "ymd")
_DAY, _STRAY_SHARE = 86400, 0.04
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = re.compile(
    r"T?(?<!\d)(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?|(?=\s?[apAP]\.?[mM]))"
    r"\s?(?P<half>[apAP]\.?[mM]\.?)?\s?(?:UTC|GMT|Z|[A-Z]{1,2}[SDE]T)?"
    r"\s?(?P<offset>[-+]\d\d?(?::?\d\d)?(?![\d:]))?(?: \(\D+\)| UTC)?"
)
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)(s|rs?|(s|nes|rs|ur)?day)?\b[.,]* *")
_NUMERIC = re.compile(r"\d+([-/])\d\d?\1\d+|\d\d?\. ?\d\d?\. ?\d{4}|\d{4}\. ?\d\d?\. ?\d\d?|\d\d\.\d\d\.\d\d")
_YEAR = r"(1[6-9]|2[01])\d\d"
_MONTH = re.compile(rf"(?i){_YEAR}(-\d\d|/\d\d?|\W?[a-z]+)|(\d\d?/|\d\d-|[a-z]+\W*){_YEAR}|[a-z]+(-| ?')\d\d")
_MONTH_NAME = re.compile("(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_CODE = re.compile(r"\d{8}(?!T| \d\d:)|\d{4}W|\d{4}-\d\d-\d\d[^T ]")  # which `fromisoformat` would take
_IDEOGRAPHS = str.maketrans("年月", "//", "日")


class AmbiguousDates(ValueError):
    """Dates such as 01/02/2020, whose order nothing settles, or many dates with a word among them."""


def layout_of(texts: Sequence[str]) -> str | None:
    """How a column's distinct texts are read: `ISO`, `TIME`, "dmy", "mdy" or "ymd". None for no dates."""
    if len(texts) and not any(np.isnan(_time_of_day(text)) for text in texts):
        return TIME
    if not len(texts) or any(map(_CODE.match, texts)) or all(map(_is_season, texts)):
        return None
    if np.isnan(_readings(texts[:8])).all():  # most columns are refused by their first texts
        return None
    if (strays := np.isnan(readings := _readings(texts)).all(axis=1)).any():
        if strays.mean() > _STRAY_SHARE:
            return None
        raise AmbiguousDates(f"{texts[int(strays.argmax())]!r} is no date")
    orders = _orders_that_read(readings)
    _in_agreement(texts, readings[:, orders or slice(None)])
    if not orders:
        example = texts[int(np.isnan(readings).any(axis=1).argmax())]
        raise AmbiguousDates(f"the dates are not all in the order of {example!r}")
    return _ORDERS[orders[0]] if len(orders) == 1 else ISO


def days_in(texts: Sequence[str], layout: str) -> Floats:
    """Days since 1970 in UTC, or the fraction of a day for `TIME`, with NaN for a text that is no date.

    The layout may be a `strptime` pattern, of which the order counts. If some texts contradict that order,
    those that could be in either are refused: the table may have changed its order, or hold a slip.
    """
    if layout == TIME:
        return np.array([_time_of_day(text) for text in texts], float)
    if (stored := order_of(layout)) not in _ORDERS:
        readings = _readings(texts)
        return _in_agreement(texts, readings[:, _orders_that_read(readings, 0.5) or slice(None)])
    readings = _readings(_parted(text, stored) for text in texts)
    days, rivals = readings[:, _ORDERS.index(stored)], readings[:, :2]  # 31/02/20 is a slip, and not of 2031
    return days if np.isnan(rivals[np.isnan(days)]).all() else _in_agreement(texts, np.c_[days, rivals])


def plain_day(text: str, layout: str) -> float:
    """`days_in` for one text, with no array. NaN if it is no date, or if its order needs weighing."""
    if layout == TIME:
        return _time_of_day(text)
    if (stored := order_of(layout)) in _ORDERS:
        *midnights, seconds = _moment(_parted(text, stored))
        return (midnights[_ORDERS.index(stored)] + seconds) / _DAY
    first, second, third, seconds = _moment(text)
    return (first + seconds) / _DAY if first == second == third else np.nan


def _parted(text: str, order: str) -> str:
    """With slashes in 21.3.21 or 04022022, which are dates only to one who knows it."""
    if text.isdigit() and 5 <= len(text) <= 8:
        year = 2 if len(text) <= 6 else 4
        text, first = text.zfill(4 + year), year if order == "ymd" else 2
        return f"{text[:first]}/{text[first : first + 2]}/{text[first + 2 :]}"
    return text.replace(".", "/") if len(text) <= 8 else text


def order_of(layout: str) -> str:
    """The order of day, month and year in a `strptime` pattern. Any other layout stays as it is."""
    return ("".join(re.findall("%([dmyYbB])", layout)) or layout).lower().replace("b", "m")


def _orders_that_read(readings: Floats, leeway: float = 2) -> list[int]:
    """The orders that read every date. 20/11/22 ends in its year, unless that varies `leeway` times as much."""
    dates = readings[~np.isnan(readings).all(axis=1)]
    orders: list[int] = np.flatnonzero(~np.isnan(dates).any(axis=0)).tolist()
    years = [len(np.unique(dates[:, order].astype("M8[D]").astype("M8[Y]"))) for order in orders]
    return orders[:-1] if 2 in orders[1:] and years[0] <= leeway * years[-1] else orders


def _in_agreement(texts: Sequence[str], readings: Floats) -> Floats:
    """Each text's one reading."""
    days: Floats = np.fmin.reduce(readings, axis=1)
    if (differ := days < np.fmax.reduce(readings, axis=1)).any():
        raise AmbiguousDates(f"the order of day, month and year in {texts[differ.argmax()]!r} is not clear")
    return days


def _readings(texts: Iterable[str]) -> Floats:
    """Each text's days in each of the orders."""
    seconds: Floats = np.array([*map(_moment, texts)]).reshape(-1, 4)
    return (seconds[:, :3] + seconds[:, 3:]) / _DAY


def _moment(text: str) -> tuple[float, ...]:
    """The second at which its day starts in each of the orders, and the seconds to add to that."""
    try:
        moment = datetime.fromisoformat(text.removesuffix("UTC").rstrip())
        return 0.0, 0.0, 0.0, (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        clock = _CLOCK.search(text)
        day = text[: clock.start()] + " " + text[clock.end() :] if clock else text
        return *_midnights(day[:60]), _seconds(clock) if clock else 0.0


@lru_cache(1 << 15)
def _midnights(day: str) -> tuple[float, ...]:
    """The second at which a day starts, in each of the orders. A month stands for its first day."""
    day = _WEEKDAY.sub("", day.translate(_IDEOGRAPHS).removesuffix("UTC").strip(" ,.:/").removesuffix(" at"))
    numbers, is_month = re.findall(r"\d+", day), _MONTH.fullmatch(day)
    if _MONTH_NAME.search(day) and (len(numbers) == 2 or is_month):
        if len(numbers[0]) < 4:
            day = re.sub(r"(?<!\d)\d\d$", lambda year: _in_full(year[0]), day)
        return (_parsed("1 " + day if is_month else day) if re.search(r"\d{4}", day) else np.nan,) * 3
    if is_month and len(numbers) == 2:
        numbers = [*sorted(numbers, key=len, reverse=True), "1"]
    elif not _NUMERIC.fullmatch(day):
        return (np.nan,) * 3
    orders = ("ymd",) * 3 if len(numbers[0]) == 4 else _ORDERS
    return tuple(_midnight(**dict(zip(order, numbers, strict=True))) for order in orders)


def _midnight(y: str, m: str, d: str) -> float:
    """Numbers in a given order, which dateutil would swap to make them fit."""
    with suppress(ValueError):
        if len(y) in (2, 4) and len(m) <= 2 and len(d) <= 2:
            return datetime(int(_in_full(y)), int(m), int(d), tzinfo=UTC).timestamp()
    return np.nan


def _in_full(year: str) -> str:
    """Two digits are a year from 1950 to 2049, as in RFC 5322."""
    return year if len(year) == 4 else ("20" if year < "50" else "19") + year


def _is_season(text: str) -> bool:
    return bool(re.fullmatch(r"\d{4}[-/]\d\d", text)) and int(text[2:4]) + 1 == int(text[5:])


def _time_of_day(text: str) -> float:
    clock = _CLOCK.fullmatch(text)
    if not clock or (clock["offset"] and not clock["second"]):  # 9:00-12:00 is a range
        return np.nan
    return _seconds(clock) / _DAY % 1


def _seconds(clock: re.Match[str]) -> float:
    """From midnight in UTC. The name of a zone, which is often that of several, counts for nothing."""
    hour, minute, second, half, offset = clock.groups("")
    start = _parsed(f"{hour}:00 {half.replace('.', '')} {offset}")
    return start + 60 * int(minute or 0) + float(second.replace(",", ".") or 0)


@lru_cache(1 << 10)
def _parsed(text: str) -> float:
    """Seconds since 1970 by dateutil, which takes too long to be asked about each row."""
    from dateutil.parser import parse

    try:
        return parse(text, default=_EPOCH, tzinfos=lambda _, offset: offset or 0).timestamp()
    except (ValueError, OverflowError):
        return np.nan
