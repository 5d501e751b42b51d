"""What a review's cell means, after all that a spreadsheet may have done to it."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rgml_numba.data.spelling import MISSING_MARKS
from rgml_numba.io.tables.source import name_key

_THOUSANDS = re.compile(r"(?<=\d)[,. '\u00a0\u202f](?=\d{3}\b)")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?")
_DATE_OR_TIME = re.compile(r"\d[-/:]\w|\w[-/]\d|\d\.\s?\w+\.|\d\.? [a-z]{3}|[a-z]{3}\.? \d")


def row_number(text: str) -> Decimal | None:
    """The number in a cell, which may have marks between its thousands."""
    return _number(_THOUSANDS.sub("", text))


def meanings(text: str, classes: Collection[Any]) -> list[Any]:
    """The classes that a cell may stand for, by the strictest reading that fits any."""
    readings = (str, lambda cell: cell.removeprefix("'"), _plain, lambda cell: _number(_plain(cell)))
    for read in readings:
        if (key := read(text)) is not None and (fits := [k for k in classes if read(str(k)) == key]):
            return fits
    return []


def once_saved(text: str, classes: Collection[Any]) -> list[Any]:
    """`meanings`, given that Excel saves a letter which its code page lacks as a question mark."""
    if (fits := meanings(text, classes)) or "?" not in text:
        return fits
    pattern = re.escape(text.removeprefix("'")).replace(r"\?", r"[^\0-\x7f]")
    return [k for k in classes if re.fullmatch(pattern, str(k), re.IGNORECASE)]


def _plain(text: str) -> str:
    with suppress(UnicodeError):  # Excel takes UTF-8 that has no byte-order mark for its own code page
        # Python's Windows-1252 lacks five bytes, which a spreadsheet keeps as in Latin-1.
        text = b"".join(c.encode("latin-1" if ord(c) < 256 else "cp1252") for c in text).decode()
    return name_key(text.removeprefix("'"))


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def differ(in_review: str, in_table: str | None) -> bool:
    """Whether two cells differ by more than a spreadsheet would change them."""
    if in_review == in_table:
        return False
    ours, theirs = _plain(in_review), _plain(in_table or "")
    left, right = _number(ours), _number(theirs)
    if left is not None and right is not None:
        if left == _number(_THOUSANDS.sub("", theirs)):
            return False
        with suppress(ArithmeticError):
            last_digit = Decimal(10) ** max(int(number.as_tuple().exponent) for number in (left, right))
            return abs(left - right) > last_digit / 2 + abs(right) / 10**6
    if ours in MISSING_MARKS or (left is None) != (right is None) or _DATE_OR_TIME.search(theirs):
        return False
    return re.sub("[^a-z0-9]", "", ours) != re.sub("[^a-z0-9]", "", theirs)
