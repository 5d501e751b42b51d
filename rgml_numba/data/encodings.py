"""How one column of numbers, dates or levels becomes columns of the matrix that a method sees."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import ClassVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen, as_real, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, Ints
from rgml_numba.data.amounts import amounts_in, as_numbers
from rgml_numba.data.cells import DATE, NUMBER, OTHER, Column, Notation, bad_cell, spell_number
from rgml_numba.data.dates import ISO, AmbiguousDates, days_in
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
        return np.array([*(place == 0 for place in places_among(levels, column.levels)), True])[column.codes]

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
        return np.asarray(np.isnan(self.unmarked(self.measure(column))))

    def write(self, column: Column, out: Floats) -> None:
        gaps = np.isnan(values := self.unmarked(self.measure(column)))
        out[:, 0] = np.where(gaps, self.fill, values)
        out[:, 1:] = gaps[:, None]

    def measure(self, column: Column) -> Floats:
        """The cells as numbers, with NaN for gaps."""
        return as_numbers(column, self.notation)

    def unmarked(self, values: Floats) -> Floats:
        """With NaN for the `gaps`, whether they come in single or double precision."""
        if not self.gaps:
            return values
        with np.errstate(over="ignore"):
            return np.where(np.isin(values, [*self.gaps, *np.array(self.gaps, np.float32)]), np.nan, values)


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
        known = np.array([text.lower() not in MISSING_MARKS for text in texts] + [False])
        days = np.full(len(known), np.nan)
        try:
            days[known] = days_in([*compress(texts, known)], self.layout)
        except AmbiguousDates as error:
            raise ValueError(f"column {self.name!r}: {error}; write its dates as 2024-01-31") from None
        if column.kind == OTHER or (column.kind == NUMBER and np.isnan(days).all()):
            raise ValueError(f"column {self.name!r} must hold dates, not {column.kind}s")
        if (bad := known & np.isnan(days)).any():
            advice = "correct it, or name it in gaps= of rg.Columns if it is no value"
            raise bad_cell(spelled, bad[spelled.codes], "is not a date", advice)
        return days[spelled.codes]


@storable("rgml.OrderedColumn")
@dataclass(frozen=True, eq=False)
class Ordered(Number):
    """The level's rank among `levels`. A new level has the rank `fill`."""

    levels: tuple[str, ...] = ()
    kind: ClassVar[str] = "ordered"

    def measure(self, column: Column) -> Floats:
        column = column.spelled()
        ranks = np.array([*places_among((*self.levels, GAP), column.levels), len(self.levels)])
        _notify_unseen(column, ranks[:-1] < 0)
        values: Floats = np.array([*range(len(self.levels)), np.nan, self.fill])[ranks][column.codes]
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
        neutral, is_number, column = len(self.levels), column.kind == NUMBER, column.spelled()
        texts = column.levels
        if is_number:  # a batch of digits alone is read as numbers, so 1.5 may be the level 1.50
            written = dict(
                zip(map(spell_number, amounts_in(self.levels).values.tolist()), self.levels, strict=True)
            )
            texts = tuple(text if text in self.levels else written.get(text, text) for text in texts)
        places = np.array(
            places_among((*self.levels, GAP)[: neutral + (GAP not in self.levels)], (*texts, GAP))
        )
        others = np.flatnonzero(places < 0)
        unknown = [texts[code].strip() for code in others.tolist()]
        keys = [folded(spelling_of(text)) for text in unknown]
        padded = [text if text.isdigit() else key for text, key in zip(unknown, keys, strict=True)]
        # Models of 0.2 hold the checksum of 007 with its zeros.
        known = np.isin([checksums(own, self.bits) for own in (keys, padded)], self.rare).any(axis=0)
        places[others] = np.where(known, self.levels.index(RARE) if RARE in self.levels else neutral, neutral)
        _notify_unseen(column, np.isin(np.arange(len(texts)), others[~known]))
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
