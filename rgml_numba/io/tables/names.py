"""Finding columns by the names and positions that a user, or a model, gives."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from rgml_numba.data.notices import listed
from rgml_numba.io.tables.source import name_key


def unique_names(header: Iterable[str]) -> tuple[str, ...]:
    """A different name for each column: "column 3" if it has none, "x (2)" for the second "x"."""
    names: dict[str, None] = {}
    for index, given in enumerate(header):
        name = stem = unicodedata.normalize("NFC", given.strip()) or f"column {index + 1}"
        copy = 1
        while name in names:
            name = f"{stem} ({(copy := copy + 1)})"
        names[name] = None
    return tuple(names)


def find_column(names: Sequence[str], wanted: str, option: str) -> int:
    """A column by name, or else by position: 1 or "first", ..., -1 or "last"."""
    if (found := by_name(names, [wanted])[0]) is not None:
        return found
    position = {"first": "1", "0": "1", "last": "-1"}.get(wanted, wanted)
    if re.fullmatch(r"-?[1-9][0-9]{0,8}", position) and abs(number := int(position)) <= len(names):
        return number - 1 if number > 0 else len(names) + number
    known = f"the columns are {listed(names, 60)}"
    if are_positional(names):
        known = f"there is no header, so give a position from 1 to {len(names)}"
    raise ValueError(f"{option} {wanted}: there is no such column; {known}")


def find_columns(names: Sequence[str], wanted: Iterable[str], option: str) -> list[int]:
    """Columns in the order given. "a,b" is a list unless a column has that name, and "v" is v[0], v[1], ..."""
    found = []
    for text in wanted:
        for item in [text] if by_name(names, [text])[0] is not None else map(str.strip, text.split(",")):
            entries = [c for c, name in enumerate(names) if re.fullmatch(rf"{re.escape(item)}\[\d+\]", name)]
            found += entries if entries and item not in names else [find_column(names, item, option)]
    return [*dict.fromkeys(found)]


def by_name(names: Sequence[str], wanted: Iterable[str]) -> list[int | None]:
    """The column of exactly each name, or else the only one that differs only in case, spaces or _."""
    exact = {name: column for column, name in enumerate(names)}
    counts = Counter(map(_loosely, names))
    loose = {_loosely(name): column for name, column in exact.items() if counts[_loosely(name)] == 1}
    return [exact.get(name, loose.get(_loosely(name))) for name in wanted]


def _loosely(name: str) -> str:
    return name_key(name.replace("_", " "))


def are_positional(names: Iterable[str]) -> bool:
    """Whether the names only stand for positions, as in a table with no header."""
    return all(re.fullmatch(r"column \d+", name) for name in names)
