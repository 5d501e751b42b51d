"""How one column of numbers, dates or levels becomes columns of the matrix that a method sees."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from math import isnan
from typing import ClassVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen, as_real, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, freeze
from rgml_numba.data.columns.amounts import amounts_in, as_numbers, plain_number
from rgml_numba.data.columns.cells import (
    DATE,
    NUMBER,
    OTHER,
    Column,
    Notation,
    refuse,
    spell_cell,
    spell_number,
)
from rgml_numba.data.columns.dates import ISO, AmbiguousDates, days_in, plain_day
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.spelling import GAP, MISSING_MARKS, RARE, folded, level_finder, spelling_of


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
        return column.by_cell(np.equal([*map(level_finder(levels), column.levels)], 0), True)

    def write(self, column: Column, out: Floats) -> None:
        """Fill in `out`, each row from its own cell alone."""
        raise NotImplementedError

    def row_of(self, cell: str | float | None) -> list[float] | None:
        """What `write` makes of one text, number or gap, with no array. None if that needs `write` itself."""
        return None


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

    def row_of(self, cell: str | float | None) -> list[float] | None:
        if isinstance(cell, str) and (cell := self._plain_value(cell)) is None:
            return None
        is_gap = cell is None or cell in self._marks
        value = self.fill if cell is None or is_gap else cell
        return [value, float(is_gap)] if self.marked else [value]

    @cached_property
    def _marks(self) -> frozenset[float]:
        return frozenset(in_both_precisions(self.gaps))

    def _plain_value(self, text: str) -> float | None:
        return plain_number(text)

    def measure(self, column: Column) -> Floats:
        """The cells as numbers, with NaN for gaps."""
        return as_numbers(column, self.notation)


@storable("rgml.DateColumn")
@dataclass(frozen=True, eq=False)
class Date(Number):
    """Days since 1970. Dates that come as text are read in `layout`, or in any that is not ambiguous."""

    layout: str = ISO
    kind: ClassVar[str] = "date"

    def _plain_value(self, text: str) -> float | None:
        return None if isnan(day := plain_day(text.strip(), self.layout)) else day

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

    @cached_property
    def _find(self) -> Callable[[str], int]:
        return level_finder((*self.levels, GAP))

    def row_of(self, cell: str | float | None) -> list[float] | None:
        if cell is None or (rank := self._find(text := spell_cell(cell))) == len(self.levels):
            return super().row_of(None)
        if rank < 0:
            _notify_of_levels(self.name, [text])
        return super().row_of(self.fill if rank < 0 else float(rank))

    def measure(self, column: Column) -> Floats:
        column = column.spelled()
        ranks = np.array([*map(self._find, column.levels)], int)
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
        is_number, column = column.kind == NUMBER, column.spelled()
        places = np.array([self._place(text, is_number) for text in (*column.levels, GAP)])
        _notify_unseen(column, places[:-1] < 0)
        codes = places[column.codes]
        for block in row_blocks(out):
            out[block] = self._rows[codes[block]]

    def row_of(self, cell: str | float | None) -> list[float] | None:
        text = GAP if cell is None else spell_cell(cell)
        if (place := self._place(text, isinstance(cell, float))) < 0:
            _notify_of_levels(self.name, [text])
        return self._rows[place].tolist()  # type: ignore[no-any-return]

    def _place(self, text: str, is_number: bool) -> int:
        """Its place in `_rows`. A new level has −1, which is the neutral row."""
        if is_number and text not in self.levels:
            text = self._as_written.get(text, text)
        if (place := self._find(text)) >= 0 or not self._is_rare(text):
            return place
        return self.levels.index(RARE) if RARE in self.levels else len(self.levels)

    @cached_property
    def _rows(self) -> Floats:
        """The indicators of each level, and then the neutral row."""
        return freeze(np.vstack([np.eye(len(self.levels)), self.shares])[:, self._first :].copy())

    @cached_property
    def _find(self) -> Callable[[str], int]:
        """Where training had no gap, a gap's place is that of the neutral row."""
        return level_finder(self.levels + (GAP,) * (GAP not in self.levels))

    @cached_property
    def _as_written(self) -> dict[str, str]:
        """A batch of digits alone is read as numbers, so 1.5 may be the level 1.50."""
        return dict(zip(map(spell_number, amounts_in(self.levels).values.tolist()), self.levels, strict=True))

    @cached_property
    def _rare(self) -> frozenset[int]:
        return frozenset(np.ravel(self.rare).tolist())

    def _is_rare(self, text: str) -> bool:
        """Whether training had it. Models of 0.2 hold the checksum of 007 with its zeros."""
        keys = folded(spelling_of(text)), *filter(str.isdigit, [text.strip()])
        return not self._rare.isdisjoint([_checksum(key, self.bits) for key in keys])


def unmarked(values: Floats, marks: Sequence[float]) -> Floats:
    """With NaN for the marks, whether they come in single or double precision."""
    return np.where(np.isin(values, in_both_precisions(marks)), np.nan, values) if marks else values


@np.errstate(over="ignore")
def in_both_precisions(marks: Sequence[float]) -> list[float]:
    """The numbers, and what single precision makes of them."""
    return [*marks, *np.array(marks, np.float32).tolist()]


def checksums(levels: Iterable[str], bits: int = 32) -> NDArray[np.uint32]:
    """A number of this many bits for each text."""
    return np.array([_checksum(level, bits) for level in levels], np.uint32)


def _checksum(level: str, bits: int) -> int:
    return crc32(level.encode(errors="surrogatepass")) >> 32 - bits


def _notify_unseen(column: Column, unseen: NDArray[np.bool_]) -> None:
    if unseen.any() and (levels := [*compress(column.levels, unseen & (column.sizes > 0))]):
        _notify_of_levels(column.name, levels)


def _notify_of_levels(name: str, levels: list[str]) -> None:
    message = f"column {name!r} has levels never seen in training, which get a neutral value"
    notify(f"{message}: {listed(levels, 5)}", ("unseen", name))
