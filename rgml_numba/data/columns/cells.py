"""A table as it was given, in one form whatever library it came from."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import compress, pairwise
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

    @property
    def sizes(self) -> Ints:
        """How many cells each level has."""
        return np.bincount(self.codes, minlength=len(self.levels) + 1)[:-1]

    def by_cell(self, by_level: Any, gap: Any = np.nan) -> NDArray[Any]:
        """Each cell's entry in a list that has one for each level, or else `gap`."""
        return np.append(by_level, gap)[self.codes]

    def spelled(self) -> Self:
        """With just the `levels` in use, even for numbers and dates. An order keeps all of its own."""
        if self.kind in (NUMBER, DATE):
            present, values = ~np.isnan(self.values), np.full(len(self.values), np.nan)
            found, values[present] = np.unique(self.values[present], return_inverse=True)
            levels = map(spell_number if self.kind == NUMBER else spell_day, found.tolist())
            return self._replace(kind=STRING, values=values, levels=tuple(levels))
        if self.kind == ORDERED or (used := self.sizes > 0).all():
            return self
        kept = tuple(compress(self.levels, used.tolist()))
        return self._replace(values=self.by_cell(np.cumsum(used) - 1), levels=kept)


class Notation(NamedTuple):
    """How a column writes its numbers. `decimal` is empty if nothing shows it, and `is_given` by the user."""

    decimal: str = "."
    unit: str | None = ""
    """None takes the one that the cells share, for a model that knows of none."""
    largest: float = np.inf
    """A rough bound on the size of the training numbers, by which 1,250 may plainly be no thousand."""
    is_given: bool = False


class CellError(ValueError):
    """A cell that cannot be read. A file's reader says `problem` of its own line."""

    row: int
    name: str
    problem: str


def refuse(column: Column, bad: NDArray[np.bool_], problem: str, advice: str) -> None:
    """Raise if any of a column's levels is `bad`, or else any of its numbers, which is then infinite."""
    if bad.any():
        row = int((column.by_cell(bad, False) if column.levels else bad).argmax())
        cell = f"{column.levels[column.codes[row]]!r:.60}" if column.levels else "infinity"
        what = f"{cell}, which {problem}," if column.levels else cell
        error = CellError(f"X holds {what} at row {row}, column {column.name!r}: {advice}")
        error.row, error.name, error.problem = row, column.name, f"{cell} {problem}: {advice}"
        raise error


def spell_number(number: float) -> str:
    """As text, with 1 and 1.0 alike, and 0.1 alike in single and double precision."""
    if number.is_integer():
        return str(int(number))
    return str(np.float32(number)) if float(np.float32(number)) == number else repr(number)


def spell_cell(cell: str | float) -> str:
    """A text as it is, or a number as text."""
    return cell if isinstance(cell, str) else spell_number(cell)


def spell_day(day: float) -> str:
    """Days since 1970 as a date."""
    return str(np.datetime_as_string(np.datetime64(round(day * 86400), "s"), "auto"))


@storable("rgml.Header")
@dataclass(frozen=True)
class Header:
    """The name, kind and levels of each column. `named` is false if the names are not all the user's text.

    `notations` has the name, decimal mark and unit of numbers that were read from text, unless they were plain.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]
    named: bool
    notations: tuple[tuple[str, str, str], ...] = ()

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
    def of(cls, columns: Iterable[Column], named: bool, notations: Any = ()) -> Self:
        names, kinds, values, levels = zip(*columns, strict=True)
        return cls(Header(names, kinds, levels, named, notations), np.array(values).T)

    def with_columns(self, columns: Iterable[Column]) -> Self:
        return self.of(columns, self.header.named, self.header.notations)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def column(self, place: int) -> Column:
        header, values = self.header, np.asarray(self.values[:, place], np.float64, order="C")
        return Column(header.names[place], header.kinds[place], values, header.levels[place])

    def columns(self) -> Iterable[Column]:
        return map(self.column, range(self.shape[1]))

    def select(self, names: Sequence[str]) -> Self:
        """These columns, in this order."""
        if (names := tuple(names)) == (header := self.header).names:
            return self
        require_distinct(header.names, names)
        place = {name: position for position, name in enumerate(header.names)}
        chosen = [place[name] for name in names]
        kinds, levels = (tuple(part[j] for j in chosen) for part in (header.kinds, header.levels))
        return type(self)(replace(header, names=names, kinds=kinds, levels=levels), self.values[:, chosen])  # type: ignore[arg-type]

    def blanked(self, names: Collection[str]) -> Self:
        """With nothing but gaps in these columns, which keep their names and places."""
        if not names:
            return self
        gaps = np.full(len(self), np.nan)
        return self.with_columns(Column(c.name, NUMBER, gaps) if c.name in names else c for c in self.columns())


def require_distinct(names: Sequence[str], wanted: Iterable[str]) -> None:
    """Raise if a wanted name stands for more than one column."""
    if len(set(names)) < len(names) and (repeated := {name for name in wanted if names.count(name) > 1}):
        raise ValueError(f"X has more than one column named {listed(sorted(repeated))}: rename them")


def stack(parts: Sequence[Cells]) -> Cells:
    """The rows of tables with the same columns, with levels that do not depend on the order of the tables."""
    if all(part.header.is_numeric for part in parts):
        return Cells(parts[0].header, np.concatenate([part.values for part in parts]))
    pieces = zip(*(part.columns() for part in parts), strict=True)
    return parts[0].with_columns(map(_stack_column, pieces))


def _stack_column(pieces: Sequence[Column]) -> Column:
    # A reader guesses each chunk's types apart, and a chunk of gaps alone says nothing.
    telling = [piece for piece in pieces if not np.isnan(piece.values).all()] or pieces
    kinds = {piece.kind for piece in telling}
    if kinds in ({NUMBER}, {DATE}, {OTHER}):
        return telling[0]._replace(values=np.concatenate([piece.values for piece in pieces]))
    pieces = [piece.spelled() for piece in pieces]
    order = common_order([piece.levels for piece in pieces]) if kinds == {ORDERED} else None
    levels = order or sorted({level for piece in pieces for level in piece.levels})
    place = {level: code for code, level in enumerate(levels)}
    values = [piece.by_cell([*map(place.get, piece.levels)]) for piece in pieces]
    kind = ORDERED if order else CATEGORY if kinds & {CATEGORY, ORDERED} else STRING
    return Column(pieces[0].name, kind, np.concatenate(values), tuple(place))


def common_order(orders: Sequence[Sequence[Any]]) -> list[Any] | None:
    """All the levels of some chunks, in an order that keeps each chunk's own, or None if they disagree."""
    sorter = TopologicalSorter[Any]({level: () for order in orders for level in order})
    for lower, higher in (pair for order in orders for pair in pairwise(order)):
        sorter.add(higher, lower)
    with suppress(CycleError):
        return [*sorter.static_order()]
    return None
