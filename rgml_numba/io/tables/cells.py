"""Cells to numbers and labels."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgml_numba.core.values import Floats

MISSING_MARKS = (
    *("", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "?", "-", "--", "–", "—", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
_GAPS = " \u00a0\u202f\u2009'’"
_EXPONENT = "([eE][-+]?[0-9]+)?"
# Anything meant as a number, even if we refuse to read it, so that its column is never mistaken for text.
_NUMBER_LIKE = (
    rf"(?i)^([-+−(]?[$€£¥]? ?-?(\d+([.,{_GAPS}]\d{{3}})*([.,]\d*)?|[.,]\d+){_EXPONENT}[{_GAPS}]?[-%)$€£¥]?"
    r"|[-+]?inf(inity)?|true|false)$"
)
_AMBIGUOUS = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_WHOLE_CANDIDATE = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,2})?")


@dataclass(frozen=True)
class Notation:
    """The decimal mark, and the mark that may group thousands besides spaces and apostrophes."""

    decimal: str = "."
    grouping: str = ""

    @property
    def pattern(self) -> str:
        """The numbers of this notation."""
        whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{self.grouping}{_GAPS}][0-9]{{3}})+)"
        return f"^[-+−]?({whole}([{self.decimal}][0-9]*)?|[{self.decimal}][0-9]+){_EXPONENT}$"


NOTATIONS = {".": Notation(".", ","), ",": Notation(",", ".")}


def is_missing(cell: str) -> bool:
    """Whether a cell of a numeric column stands for no value."""
    return cell.lower() in MISSING_MARKS


def is_number_like(cell: str) -> bool:
    """Whether a cell is meant as a number, in any notation."""
    return re.match(_NUMBER_LIKE, cell) is not None


def count_kinds(cells: pa.Array) -> tuple[int, int]:
    """How many cells are meant as numbers, and how many as something else. Missing cells are neither."""
    if not _is_text(cells):
        return (int(np.sum(~np.isnan(_as_floats(cells)))), 0) if _is_numeric(cells) else (0, len(cells))
    numbers = _count(pc.match_substring_regex(cells, _NUMBER_LIKE))
    return numbers, len(cells) - numbers - _count(_missing(cells))


def detect_notation(columns: Iterable[pa.Array]) -> Notation | None:
    """The notation of most cells that can be read in only one, or None if there is no such cell."""
    cells = pa.chunked_array(list(columns), pa.string())
    point, comma = (pc.match_substring_regex(cells, notation.pattern) for notation in NOTATIONS.values())
    points, commas = _count(pc.and_not(point, comma)), _count(pc.and_not(comma, point))
    return NOTATIONS["," if commas > points else "."] if points or commas else None


def first_ambiguous(cells: pa.Array) -> int | None:
    """The position of the first cell like 1.234 or 1,234, which is a fraction in one notation only."""
    position: int = pc.index(pc.match_substring_regex(cells, _AMBIGUOUS), True).as_py()
    return None if position < 0 else position


def to_numbers(cells: pa.Array, notation: Notation) -> Floats:
    """NaN for a missing cell, and infinity for any other that is not a finite number."""
    if not _is_text(cells):
        return _as_floats(cells) if _is_numeric(cells) else np.full(len(cells), np.inf)
    if notation.decimal == ".":
        try:
            return _as_floats(cells)
        except pa.ArrowInvalid:
            pass
    readable = pc.match_substring_regex(cells, notation.pattern)
    digits = pc.replace_substring_regex(cells, f"[+{notation.grouping}{_GAPS}]", "")
    digits = pc.replace_substring(pc.replace_substring(digits, notation.decimal, "."), "−", "-")
    truth = pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"])).cast(pa.string())
    otherwise = pc.if_else(_missing(cells), "nan", truth.fill_null("inf"))
    return _as_floats(pc.if_else(pc.fill_null(readable, False), digits, otherwise))


def to_labels(cells: pa.Array, notation: Notation, *, integers: bool | None = None) -> NDArray[Any]:
    """An object array with None for an empty cell. Any other text is a label, "NA" too.

    Whole numbers become int if `integers`, so that 1 and 1.0 are one class. None: if all labels are whole.
    """
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    coded = pc.dictionary_encode(cells.cast(pa.string()).fill_null(""))
    texts = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
    wholes = [_whole_number(text.replace(notation.decimal, ".")) for text in texts]
    if integers is None:
        integers = all(whole is not None for whole, text in zip(wholes, texts, strict=True) if text)
    labels = [w if integers and w is not None else t or None for w, t in zip(wholes, texts, strict=True)]
    return np.array(labels, dtype=object).take(np.asarray(coded.indices, dtype=np.int64))


def _whole_number(text: str) -> int | None:
    if not _WHOLE_CANDIDATE.fullmatch(text):
        return None
    number = Decimal(text)
    return int(number) if abs(number) < 2**63 and number == int(number) else None


def _is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type))


def _is_numeric(cells: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(cells.type) or any(test(cells.type) for test in tests)


def _as_floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _missing(cells: pa.Array) -> pa.Array:
    return pc.is_in(pc.utf8_lower(cells.fill_null("")), pa.array(MISSING_MARKS))


def _count(mask: pa.Array) -> int:
    return int(pc.sum(mask, min_count=0).as_py())
