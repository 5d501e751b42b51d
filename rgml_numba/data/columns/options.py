"""What the user says about a table's columns."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from rgml_numba.core.storable import storable
from rgml_numba.data.columns.dates import order_of
from rgml_numba.data.columns.encoders import as_encoder
from rgml_numba.data.notices import listed

_ROLES = ("categories", "numbers", "text", "ignore")


@storable("rgml.Columns")
@dataclass(frozen=True, init=False)
class Columns:
    """How to read some of a table's columns. The rest are read by their types and contents.

    A column is given by its name or, in an array, by its position.

    Parameters
    ----------
    categories
        Columns whose values are levels, such as postal codes.
    numbers
        Columns of measurements, even if they look like ids or are stored as text. All their values are real,
        even one such as −999 that would otherwise be read as a gap.
    text
        Columns of free text.
    ignore
        Columns to leave out.
    encoder
        The name or folder of a sentence-transformers model for the text, in place of TF-IDF. It is a folder if
        it is a `Path`, starts as a path does, or exists.
    mark_gaps
        Whether a numeric column with gaps gets a second column that says where they were.
    dates
        Columns of dates, even if they look like numbers. A dict gives each its order, "dmy", "mdy" or "ymd", or
        a `strptime` pattern whose order it has.
    gaps
        Values that stand for no value, such as −999 or "unknown", in every column. A dict gives each column
        its own.
    decimal
        The decimal mark, "." or ",", of text such as 1.250 whose column does not show it.

    Examples
    --------
    >>> metric = rg.fit(rg.RGML(), X, y, columns=rg.Columns(ignore=[0, 1]))
    >>> rg.encode(metric, X).shape
    (178, 11)
    """

    categories: tuple[str, ...]
    numbers: tuple[str, ...]
    text: tuple[str, ...]
    ignore: tuple[str, ...]
    encoder: str | None
    mark_gaps: bool
    dates: tuple[str | tuple[str, str], ...] = ()
    gaps: tuple[str | tuple[str, str], ...] = ()
    decimal: str | None = None

    def __init__(
        self,
        categories: Iterable[Hashable] = (),
        numbers: Iterable[Hashable] = (),
        text: Iterable[Hashable] = (),
        ignore: Iterable[Hashable] = (),
        encoder: str | os.PathLike[str] | None = None,
        mark_gaps: bool = True,
        dates: Iterable[Hashable] | Mapping[Any, str] = (),
        gaps: Any = (),
        decimal: str | None = None,
    ) -> None:
        if not isinstance(encoder, str | os.PathLike | None):
            raise ValueError(f"encoder must be the name or folder of a model, not {encoder!r:.100}")
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r:.100}")
        for role, given in zip(_ROLES, (categories, numbers, text, ignore), strict=True):
            vars(self)[role] = tuple(dict.fromkeys(map(str, _as_list(given))))
        vars(self).update(encoder=encoder and as_encoder(encoder), mark_gaps=bool(mark_gaps), decimal=decimal)
        vars(self).update(dates=_as_entries(dates), gaps=_as_entries(gaps))
        roles: dict[str, str] = {}
        for name, role in self._named():
            if roles.setdefault(name, role) != role:
                raise ValueError(f"column {name!r} is named by both {roles[name]} and {role}")
        for name, order in self._layouts.items():
            if order not in ("", "dmy", "mdy", "ymd"):
                raise ValueError(
                    f"the dates of {name!r} must be in the order 'dmy', 'mdy' or 'ymd', not {order!r}"
                )

    @property
    def _layouts(self) -> dict[str, str]:
        """For each column of `dates`, its order if that was given."""
        given = dict((entry, "") if isinstance(entry, str) else entry for entry in self.dates)
        return {name: order_of(layout) for name, layout in given.items()}

    def _gaps_of(self, name: str) -> list[str]:
        return [e if isinstance(e, str) else e[1] for e in self.gaps if isinstance(e, str) or e[0] == name]

    def _named(self) -> list[tuple[str, str]]:
        named = [(name, role) for role in _ROLES for name in getattr(self, role)]
        return named + [(name, "dates") for name in self._layouts]

    def _ignoring(self, names: list[str]) -> Self:
        """With these columns ignored too, whatever role they had."""
        kept: Any = {role: [name for name in getattr(self, role) if name not in names] for role in _ROLES}
        dates = [entry for entry in self.dates if (entry if isinstance(entry, str) else entry[0]) not in names]
        return replace(self, **kept | {"ignore": [*kept["ignore"], *names], "dates": dates})

    def _roles(self, present: tuple[str, ...]) -> dict[str, str]:
        """The role of each named column, all of which the table must have."""
        roles = dict(self._named())
        named = [*roles, *(entry[0] for entry in self.gaps if not isinstance(entry, str))]
        if named and (absent := sorted({*named} - {*present})):
            raise ValueError(f"columns names {listed(absent)}, which X lacks: it has {listed(present, 30)}")
        return roles


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [*given]
    return [] if given is None else [given]


def _as_entries(given: Any) -> tuple[str | tuple[str, str], ...]:
    """Texts, and for each item of a dict a pair of the column's name and a text."""
    is_dict = isinstance(given, Mapping)
    items = [(name, own) for name in given for own in _as_list(given[name])] if is_dict else _as_list(given)
    pairs = [(str(item[0]), str(item[1])) if isinstance(item, tuple) else str(item) for item in items]
    return tuple(dict.fromkeys(pairs))
