"""How one column of numbers, dates or levels becomes columns of the matrix that a method sees."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import ClassVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen, as_real, row_blocks
from rgml_numba.core.values import ArrayValue, Floats
from rgml_numba.data.columns.amounts import amounts_in, as_numbers
from rgml_numba.data.columns.cells import DATE, NUMBER, OTHER, Column, Notation, refuse, spell_number
from rgml_numba.data.columns.dates import ISO, AmbiguousDates, days_in
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.spelling import GAP, MISSING_MARKS, RARE, folded, places_among, spelling_of


@dataclass(frozen=True, eq=False)
class Encoding(ArrayValue):
    """The reading of the column `name`."""

    name: str
    kind: ClassVar[str]

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each column that it makes."""
        raise NotImplementedError

    @property
    def reads_numbers(self) -> bool:
        """Whether the training column could have been one of an array of numbers."""
        levels = [level for level in getattr(self, "levels", ()) if level not in (GAP, RARE)]
        return self.kind not in ("date", "text") and not np.isinf(amounts_in(levels).values).any()

    def gaps_in(self, column: Column) -> NDArray[np.bool_]:
        """Which cells have no value."""
        levels = (GAP, *(level for level in getattr(self, "levels", ()) if level != GAP))
        column = column.spelled()
        return column.by_cell(np.equal(places_among(levels, column.levels), 0), True)

    def write(self, column: Column, out: Floats) -> None:
        """Fill in `out`, each row from its own cell alone."""
        raise NotImplementedError


@storable("rgml.NumberColumn")
@dataclass(frozen=True, eq=False)
class Number(Encoding):
    """The number, with `fill` for a gap. If `marked`, a second column says where the gaps are.

    The numbers in `gaps`, such as −999, are gaps too. Text is read by the `Notation` of the last three fields.
    """

    fill: float
    marked: bool
    binary: bool = field(default=False, compare=False)
    """Stored files have this field, but nothing reads it."""
    gaps: tuple[float, ...] = field(default=(), kw_only=True)
    decimal: str = field(default=".", kw_only=True)
    unit: str = field(default="", kw_only=True)
    largest: float = field(default=np.inf, kw_only=True)
    kind: ClassVar[str] = "number"

    def __post_init__(self) -> None:
        as_real(self.fill, f"the fill of column {self.name!r}")
        for mark in self.gaps:
            as_real(mark, f"a gap mark of column {self.name!r}")

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name}={GAP}")[: 1 + self.marked]

    @property
    def notation(self) -> Notation:
        return Notation(self.decimal, self.unit or None, self.largest)

    def gaps_in(self, column: Column) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(unmarked(self.measure(column), self.gaps)))

    def write(self, column: Column, out: Floats) -> None:
        gaps = np.isnan(values := unmarked(self.measure(column), self.gaps))
        out[:, 0] = np.where(gaps, self.fill, values)
        out[:, 1:] = gaps[:, None]

    def measure(self, column: Column) -> Floats:
        """The cells as numbers, with NaN for gaps."""
        return as_numbers(column, self.notation)


@storable("rgml.DateColumn")
@dataclass(frozen=True, eq=False)
class Date(Number):
    """Days since 1970. Dates that come as text are read in `layout`, or in any that is not ambiguous."""

    layout: str = ISO
    kind: ClassVar[str] = "date"

    def measure(self, column: Column) -> Floats:
        if column.kind == DATE or (column.kind != OTHER and np.isnan(column.values).all()):
            return column.values
        spelled = column.spelled()
        texts = [text.strip() for text in spelled.levels]
        known = np.array([text.lower() not in MISSING_MARKS for text in texts], bool)
        days = np.full(len(known), np.nan)
        try:
            days[known] = days_in([*compress(texts, known)], self.layout)
        except AmbiguousDates as error:
            raise ValueError(f"column {self.name!r}: {error}; write its dates as 2024-01-31") from None
        if column.kind == OTHER or (column.kind == NUMBER and np.isnan(days).all()):
            raise ValueError(f"column {self.name!r} must hold dates, not {column.kind}s")
        advice = "correct it, or name it in gaps= of rg.Columns if it is no value"
        refuse(spelled, known & np.isnan(days), "is not a date", advice)
        return spelled.by_cell(days)


@storable("rgml.OrderedColumn")
@dataclass(frozen=True, eq=False)
class Ordered(Number):
    """The level's rank among `levels`. A new level has the rank `fill`."""

    levels: tuple[str, ...] = ()
    kind: ClassVar[str] = "ordered"

    def measure(self, column: Column) -> Floats:
        column = column.spelled()
        ranks = np.array(places_among((*self.levels, GAP), column.levels), int)
        _notify_unseen(column, ranks < 0)
        return column.by_cell(np.array([*range(len(self.levels)), np.nan, self.fill])[ranks])


@storable("rgml.CategoryColumn")
@dataclass(frozen=True, eq=False)
class Category(Encoding):
    """An indicator of each of `levels`, or of the second if there are two.

    `rare` holds the first `bits` of a checksum of each other level that training had. They share the level
    `RARE`. A cell whose level has no indicator gets `shares`, the training mean, which favours no level.
    """

    levels: tuple[str, ...]
    shares: Floats
    rare: NDArray[np.uint32]
    bits: int = 32
    kind: ClassVar[str] = "category"

    def __post_init__(self) -> None:
        vars(self)["shares"] = as_frozen(self.shares, "shares", len(self.levels))
        as_real(as_count(self.bits, "bits"), "bits", at_most=32)

    @property
    def rare_share(self) -> float:
        """The share of the training rows that have the level `RARE`."""
        return float(self.shares[self.levels.index(RARE)]) if RARE in self.levels else 0.0

    @property
    def _first(self) -> int:
        return int(len(self.levels) == 2)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}={level}" for level in self.levels[self._first :])

    def write(self, column: Column, out: Floats) -> None:
        is_number, column, neutral = column.kind == NUMBER, column.spelled(), len(self.levels)
        texts = self._as_written(column.levels) if is_number else column.levels
        # Where training had no gap, a gap's place is that of the neutral row.
        places = np.array(places_among(self.levels + (GAP,) * (GAP not in self.levels), (*texts, GAP)))
        if (is_new := places < 0).any():
            is_new[is_new] = ~self._are_rare([*compress(texts, is_new)])
            _notify_unseen(column, is_new[:-1])
            places[places < 0] = self.levels.index(RARE) if RARE in self.levels else neutral
            places[is_new] = neutral
        rows, codes = np.vstack([np.eye(neutral), self.shares])[:, self._first :], places[column.codes]
        for block in row_blocks(out):
            out[block] = rows[codes[block]]

    def _as_written(self, numbers: Sequence[str]) -> Sequence[str]:
        """A batch of digits alone is read as numbers, so 1.5 may be the level 1.50."""
        values = map(spell_number, amounts_in(self.levels).values.tolist())
        written = dict(zip(values, self.levels, strict=True))
        return [text if text in self.levels else written.get(text, text) for text in numbers]

    def _are_rare(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Whether training had each text. Models of 0.2 hold the checksum of 007 with its zeros."""
        keys = [folded(spelling_of(text)) for text in texts]
        padded = [
            text if text.isdigit() else key for text, key in zip(map(str.strip, texts), keys, strict=True)
        ]
        return np.isin(checksums(keys, self.bits), self.rare) | np.isin(checksums(padded, self.bits), self.rare)


def unmarked(values: Floats, marks: Sequence[float]) -> Floats:
    """With NaN for the marks, whether they come in single or double precision."""
    return np.where(np.isin(values, in_both_precisions(marks)), np.nan, values) if marks else values


@np.errstate(over="ignore")
def in_both_precisions(marks: Sequence[float]) -> list[float]:
    """The numbers, and what single precision makes of them."""
    return [*marks, *np.array(marks, np.float32).tolist()]


def checksums(levels: Iterable[str], bits: int = 32) -> NDArray[np.uint32]:
    """A number of this many bits for each text."""
    return np.array([crc32(level.encode(errors="surrogatepass")) >> 32 - bits for level in levels], np.uint32)


def _notify_unseen(column: Column, unseen: NDArray[np.bool_]) -> None:
    if unseen.any() and (levels := [*compress(column.levels, unseen & (column.sizes > 0))]):
        message = f"column {column.name!r} has levels never seen in training, which get a neutral value"
        notify(f"{message}: {listed(levels, 5)}", ("unseen", column.name))
