"""How one column of numbers, dates or levels becomes columns of the matrix that a method sees."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen, as_real, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, Ints
from rgml_numba.data.cells import NUMBER, Column, spell_number
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.spelling import ISO, MISSING_MARKS, as_measurements, level_of, number_in

GAP, RARE = "(Missing)", "(Rare)"
"""Levels of our own. Those of a table are in lower case, so they cannot clash."""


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
        levels = set(getattr(self, "levels", ())) - {GAP, RARE}
        return self.kind not in ("date", "text") and None not in map(number_in, levels)

    def write(self, column: Column, out: Floats) -> None:
        """Fill in `out`, each row from its own cell alone."""
        raise NotImplementedError


@storable("rgml.NumberColumn")
@dataclass(frozen=True, eq=False)
class Number(Encoding):
    """The number, with `fill` for a gap. If `marked`, a second column says where the gaps are.

    The numbers in `gaps`, such as −999, are gaps too.
    """

    fill: float
    marked: bool
    binary: bool = field(default=False, compare=False)
    """Stored files have this field, but nothing reads it."""
    gaps: tuple[float, ...] = field(default=(), kw_only=True)
    kind: ClassVar[str] = "number"

    def __post_init__(self) -> None:
        as_real(self.fill, f"the fill of column {self.name!r}")
        for mark in self.gaps:
            as_real(mark, f"a gap mark of column {self.name!r}")

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name}={GAP}")[: 1 + self.marked]

    def write(self, column: Column, out: Floats) -> None:
        gaps = np.isnan(values := self.unmarked(self.measure(column)))
        out[:, 0] = np.where(gaps, self.fill, values)
        out[:, 1:] = gaps[:, None]

    def measure(self, column: Column) -> Floats:
        """The cells as numbers, with NaN for gaps."""
        return as_measurements(column)

    def unmarked(self, values: Floats) -> Floats:
        """With NaN for the `gaps`, whether they come in single or double precision."""
        if not self.gaps:
            return values
        with np.errstate(over="ignore"):
            return np.where(np.isin(values, [*self.gaps, *np.array(self.gaps, np.float32)]), np.nan, values)


@storable("rgml.DateColumn")
@dataclass(frozen=True, eq=False)
class Date(Number):
    """Days since 1970. Dates that come as text are read in `layout`."""

    layout: str = ISO
    kind: ClassVar[str] = "date"

    def measure(self, column: Column) -> Floats:
        return as_measurements(column, self.layout)


@storable("rgml.OrderedColumn")
@dataclass(frozen=True, eq=False)
class Ordered(Number):
    """The level's rank among `levels`. A new level has the rank `fill`."""

    levels: tuple[str, ...] = ()
    kind: ClassVar[str] = "ordered"

    def measure(self, column: Column) -> Floats:
        column, rank_of = column.spelled(), {level: rank for rank, level in enumerate(self.levels)}
        ranks = [rank_of.get(level_of(text), -1) for text in column.levels]
        _notify_unseen(column, np.array(ranks, np.int64) < 0)
        values: Floats = np.array([*(self.fill if rank < 0 else rank for rank in ranks), np.nan])[column.codes]
        return values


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
        place, neutral = {level: code for code, level in enumerate(self.levels)}, len(self.levels)
        # Libraries differ in what they read as a gap, and a batch of digits alone is read as numbers.
        gap = next((place[level] for level in (GAP, *sorted(MISSING_MARKS)) if level in place), neutral)
        aliases = dict.fromkeys((GAP, *MISSING_MARKS), gap)
        if column.kind == NUMBER:
            aliases |= {
                spell_number(n): code for level, code in place.items() if (n := number_in(level)) is not None
            }
        column, place = column.spelled(), aliases | place
        found = [level_of(text) for text in column.levels]
        places = np.array([place.get(level, -1) for level in (*found, GAP)])
        others = np.flatnonzero(places < 0)
        known = np.isin(checksums([found[code] for code in others.tolist()], self.bits), self.rare)
        places[others] = np.where(known, place.get(RARE, neutral), neutral)
        _notify_unseen(column, np.isin(np.arange(len(found)), others[~known]))
        rows, codes = np.vstack([np.eye(neutral), self.shares])[:, self._first :], places[column.codes]
        for block in row_blocks(out):
            out[block] = rows[codes[block]]


def checksums(levels: Iterable[str], bits: int = 32) -> NDArray[np.uint32]:
    """A number of this many bits for each text."""
    return np.array([crc32(level.encode(errors="surrogatepass")) >> 32 - bits for level in levels], np.uint32)


def _notify_unseen(column: Column, unseen: NDArray[np.bool_]) -> None:
    codes: Ints = np.unique(column.codes[np.append(unseen, False)[column.codes]])
    if len(codes):
        notify(
            f"column {column.name!r} has levels never seen in training, which get a neutral value: "
            f"{listed([column.levels[code] for code in codes.tolist()], 5)}",
            ("unseen", column.name),
        )
