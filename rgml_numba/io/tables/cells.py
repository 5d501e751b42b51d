"""Cells to numbers, categories, labels and text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgml_numba.core.values import Floats
from rgml_numba.data.spelling import MISSING_MARKS

# Among words, these are answers.
_WORD_MARKS = MISSING_MARKS - {"none", "nat", "-", "--", "–", "—", "."}
_GAPS = " \u00a0\u202f\u2009'’"
_EXPONENT = "([eE][-+]?[0-9]+)?"
# Anything meant as a number, even if we refuse to read it, so that its column is never mistaken for text.
_NUMBER_LIKE = re.compile(
    rf"(?i)^([-+−(]?[$€£¥]? ?-?(\d+([.,{_GAPS}]\d{{3}})*([.,]\d*)?|[.,]\d+){_EXPONENT}[{_GAPS}]?[-%)$€£¥]?"
    r"|[-+]?inf(inity)?|true|false)$"
)
_DIGITS = rf"[0-9]+(?:[.,][0-9]+|[{_GAPS}][0-9]{{3}})*"
_UNIT = rf"[^-0-9:.,/+{_GAPS}][^0-9]{{0,9}}[23]?"
_WITH_UNIT = re.compile(rf"[-+−]?(?:([$€£¥₹]) ?-?{_DIGITS}|{_DIGITS}[{_GAPS}]?({_UNIT}))")
_UNIT_SAMPLE = 50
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
    return _NUMBER_LIKE.match(cell) is not None


def is_numeric(kind: pa.DataType) -> bool:
    """Whether cells of this type are numbers already."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(kind) or any(test(kind) for test in tests)


def plain(cells: pa.Array) -> pa.Array:
    """One type for each kind of value. Text is trimmed, and categories with no order are decoded."""
    if pa.types.is_dictionary(cells.type) and not cells.type.ordered:
        cells = cells.dictionary_decode()
    if cells.type in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return cells.cast(pa.float32()) if cells.type == pa.float16() else cells


def without_gaps(cells: pa.Array, marks: Collection[str]) -> pa.Array:
    """The cells, with those that spell one of the user's `marks` made empty. -999 and -999.0 are alike."""
    if not marks or pa.types.is_nested(cells.type):
        return cells
    text, wanted = (
        pc.replace_substring_regex(pc.utf8_lower(written), r"([0-9])[.,]0{1,2}$", r"\1")
        for written in (as_text(cells), pa.array([mark.strip() for mark in marks]))
    )
    return cells.take(pa.array(np.arange(len(cells)), mask=np.asarray(pc.is_in(text, wanted))))


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as a person would write them, where Arrow would give the integers or bytes underneath."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    extension = getattr(cells.type, "extension_name", "")
    if not (extension or pa.types.is_duration(cells.type)):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
            return cells.cast(pa.string())
    values = cells.to_pandas() if extension.startswith("pandas.") else cells.to_pylist()
    return pa.array([*map(str, values)], pa.string(), mask=np.asarray(cells.is_null()))


def numbers_and_words(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The cells that are meant as numbers, and those meant as something else. Missing cells are neither."""
    if not _is_text(cells):
        present = cells.filter(pc.invert(pc.is_null(cells, nan_is_null=True)))
        return (present, cells[:0]) if is_numeric(cells.type) else (cells[:0], present)
    present = cells.filter(pc.invert(_missing(cells)))
    is_number = pc.match_substring_regex(present, _NUMBER_LIKE.pattern)
    return present.filter(is_number), present.filter(pc.invert(is_number))


def unit_of(cells: pa.Array) -> str:
    """The unit or currency of nearly all the first values, as in 39.1 mm, 12% or $5, or else ""."""
    values = cells.filter(pc.invert(_missing(cells)))[:_UNIT_SAMPLE].to_pylist() if _is_text(cells) else []
    units = Counter(found[1] or found[2] for found in map(_WITH_UNIT.fullmatch, values) if found)
    return next((unit for unit, count in units.items() if count > 0.9 * len(values)), "")


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    """The cells less this unit. Any other unit stays, and so is refused as a number."""
    pattern = rf"^([-+−]?)\Q{unit}\E ?|([0-9])[{_GAPS}]?\Q{unit}\E$"
    return pc.replace_substring_regex(cells, pattern, r"\1\2") if unit else cells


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
        return _as_floats(cells) if is_numeric(cells.type) else to_numbers(as_text(cells), notation)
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


def to_words(cells: pa.Array) -> pa.Array:
    """Categories, dates or text for the schema, with null for a gap."""
    if _is_text(cells):
        return pc.if_else(_missing(cells, _WORD_MARKS), None, cells)
    return as_text(cells) if isinstance(cells.type, pa.BaseExtensionType) else cells


def to_labels(cells: pa.Array, notation: Notation, *, integers: bool | None = None) -> NDArray[Any]:
    """An object array with None for an empty cell. Any other text is a label, "NA" too.

    Whole numbers become int if `integers`, so that 1 and 1.0 are one class. None: if all labels are whole.
    """
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    coded = pc.dictionary_encode(as_text(cells).fill_null(""))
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


def _as_floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _missing(cells: pa.Array, marks: frozenset[str] = MISSING_MARKS) -> pa.Array:
    return pc.is_in(pc.utf8_lower(cells.fill_null("")), pa.array([*marks]))


def _count(mask: pa.Array) -> int:
    return int(pc.sum(mask, min_count=0).as_py())
