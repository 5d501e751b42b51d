"""A table as it was given, in one form whatever library it came from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.notices import listed

NUMBER, DATE, STRING, CATEGORY, ORDERED, OTHER = "number", "date", "string", "category", "ordered", "other"


class Column(NamedTuple):
    """`values` are numbers, days since 1970, or positions in `levels`, and NaN where a cell is missing."""

    name: str
    kind: str
    values: Floats
    levels: tuple[str, ...] = ()

    @property
    def codes(self) -> Ints:
        """Each cell's position in `levels`, or one past the last for a gap."""
        return np.where(np.isnan(self.values), len(self.levels), self.values).astype(np.int64)

    def spelled(self) -> Self:
        """With just the `levels` in use, even for numbers and dates. An order keeps all of its own."""
        if self.kind == ORDERED:
            return self
        present, values = ~np.isnan(self.values), np.full(len(self.values), np.nan)
        found, values[present] = np.unique(self.values[present], return_inverse=True)
        if self.kind in (NUMBER, DATE):
            levels = map(spell_number if self.kind == NUMBER else spell_day, found.tolist())
            return self._replace(kind=STRING, values=values, levels=tuple(levels))
        return self._replace(values=values, levels=tuple(self.levels[int(code)] for code in found.tolist()))


def spell_number(number: float) -> str:
    """As text, with 1 and 1.0 alike, and 0.1 alike in single and double precision."""
    if number.is_integer():
        return str(int(number))
    return str(np.float32(number)) if float(np.float32(number)) == number else repr(number)


def spell_day(day: float) -> str:
    """Days since 1970 as a date."""
    return str(np.datetime_as_string(np.datetime64(round(day * 86400), "s"), "auto"))


@storable("rgml.Header")
@dataclass(frozen=True)
class Header:
    """The name, kind and levels of each column. `named` is false if the names are not all the user's text."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]
    named: bool

    def __post_init__(self) -> None:
        if not len(self.names) == len(self.kinds) == len(self.levels):
            raise ValueError("a header needs a kind and levels for each name")

    @classmethod
    def of_numbers(cls, names: tuple[str, ...], named: bool) -> Self:
        return cls(names, (NUMBER,) * len(names), ((),) * len(names), named)

    @property
    def is_numeric(self) -> bool:
        return self.kinds.count(NUMBER) == len(self.kinds)


@dataclass(frozen=True, eq=False)
class Cells:
    """The `Column.values` of a table side by side. `cells[rows]` selects rows."""

    header: Header
    values: NDArray[Any]

    @classmethod
    def of(cls, columns: Sequence[Column], named: bool) -> Self:
        names, kinds, values, levels = zip(*columns, strict=True)
        return cls(Header(names, kinds, levels, named), np.array(values).T)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def columns(self) -> Iterable[Column]:
        values = (np.asarray(column, np.float64, order="C") for column in self.values.T)
        return map(Column, self.header.names, self.header.kinds, values, self.header.levels)

    def select(self, names: Sequence[str]) -> Self:
        """These columns, in this order."""
        if (names := tuple(names)) == (header := self.header).names:
            return self
        require_distinct(header.names, names)
        place = {name: position for position, name in enumerate(header.names)}
        chosen = [place[name] for name in names]
        kinds, levels = (tuple(part[j] for j in chosen) for part in (header.kinds, header.levels))
        return type(self)(Header(names, kinds, levels, header.named), self.values[:, chosen])  # type: ignore[arg-type]

    def blanked(self, names: Collection[str]) -> Self:
        """With nothing but gaps in these columns, which keep their names and places."""
        if not names:
            return self
        gaps = np.full(len(self), np.nan)
        columns = [Column(c.name, NUMBER, gaps) if c.name in names else c for c in self.columns()]
        return self.of(columns, self.header.named)


def require_distinct(names: Sequence[str], wanted: Iterable[str]) -> None:
    """Raise if a wanted name stands for more than one column."""
    if len(set(names)) < len(names) and (repeated := {name for name in wanted if names.count(name) > 1}):
        raise ValueError(f"X has more than one column named {listed(sorted(repeated))}: rename them")


def stack(parts: Sequence[Cells]) -> Cells:
    """The rows of tables with the same columns, with levels that do not depend on the order of the tables."""
    if all(part.header.is_numeric for part in parts):
        return Cells(parts[0].header, np.concatenate([part.values for part in parts]))
    pieces = zip(*(part.columns() for part in parts), strict=True)
    return Cells.of([_stack_column(piece) for piece in pieces], parts[0].header.named)


def _stack_column(pieces: Sequence[Column]) -> Column:
    # A reader guesses each chunk's types apart, and a chunk of gaps alone says nothing.
    telling = [piece for piece in pieces if not np.isnan(piece.values).all()] or pieces
    kinds = {piece.kind for piece in telling}
    if kinds in ({NUMBER}, {DATE}, {OTHER}) or (kinds == {ORDERED} and len({p.levels for p in telling}) == 1):
        return telling[0]._replace(values=np.concatenate([piece.values for piece in pieces]))
    pieces = [piece.spelled() for piece in pieces]
    place = {level: code for code, level in enumerate(sorted({level for p in pieces for level in p.levels}))}
    values = [np.array([*map(place.get, piece.levels), np.nan])[piece.codes] for piece in pieces]
    kind = CATEGORY if kinds & {CATEGORY, ORDERED} else STRING
    return Column(pieces[0].name, kind, np.concatenate(values), tuple(place))
