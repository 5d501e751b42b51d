"""What the user says about a table's columns."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from rgml_numba.core.storable import storable
from rgml_numba.data.encoders import as_encoder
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

    def __init__(
        self,
        categories: Iterable[Hashable] = (),
        numbers: Iterable[Hashable] = (),
        text: Iterable[Hashable] = (),
        ignore: Iterable[Hashable] = (),
        encoder: str | os.PathLike[str] | None = None,
        mark_gaps: bool = True,
    ) -> None:
        if not isinstance(encoder, str | os.PathLike | None):
            raise ValueError(f"encoder must be the name or folder of a model, not {encoder!r:.100}")
        roles: dict[str, str] = {}
        for role, given in zip(_ROLES, (categories, numbers, text, ignore), strict=True):
            vars(self)[role] = names = _as_names(given, role)
            for name in names:
                if roles.setdefault(name, role) != role:
                    raise ValueError(f"column {name!r} is named by both {roles[name]} and {role}")
        vars(self).update(encoder=encoder and as_encoder(encoder), mark_gaps=bool(mark_gaps))

    def _ignoring(self, names: list[str]) -> Self:
        """With these columns ignored too, whatever role they had."""
        kept: Any = {role: [name for name in getattr(self, role) if name not in names] for role in _ROLES}
        return replace(self, **kept | {"ignore": [*kept["ignore"], *names]})

    def _roles(self, present: tuple[str, ...]) -> dict[str, str]:
        """The role of each named column, all of which the table must have."""
        roles = {name: role for role in _ROLES for name in getattr(self, role)}
        if roles and (absent := sorted(roles.keys() - set(present))):
            raise ValueError(f"columns names {listed(absent)}, which X lacks: it has {listed(present, 30)}")
        return roles


def _as_names(given: object, role: str) -> tuple[str, ...]:
    if isinstance(given, str | Integral):
        return (str(given),)
    if not isinstance(given, Iterable | None):
        raise ValueError(f"{role} must be a list of column names, not {given!r:.100}")
    return () if given is None else tuple(dict.fromkeys(map(str, given)))
