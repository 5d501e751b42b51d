"""What the user should know about how a table was read."""

import sys
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from rgml_numba.core.storable import tagged

_PACKAGE = __name__.partition(".")[0]
_GATHERED: ContextVar[dict[Hashable, str] | None] = ContextVar("notices", default=None)


@tagged("rgml.DataWarning")
class DataWarning(UserWarning):
    """A table could be used, but perhaps not as you meant: a column was left out, or a level is new.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=rg.DataWarning):
    ...     metric = rg.fit(rg.RGML(), X[:, 1:], X[:, 0])
    """


def notify(message: str, key: Hashable = None) -> None:
    """Warn the first caller outside the library. Notices about the same thing share a `key`."""
    if (found := _GATHERED.get()) is not None:
        found.setdefault(message if key is None else key, message)
        return
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and _is_ours(frame):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


@contextmanager
def gathered() -> Iterator[dict[Hashable, str]]:
    """Collect this thread's notices, the first of each key, in place of warning."""
    found: dict[Hashable, str] = {}
    token = _GATHERED.set(found)
    try:
        yield found
    finally:
        _GATHERED.reset(token)


@contextmanager
def once_each() -> Iterator[None]:
    """Give the block's notices at its end, and only the first of each key."""
    with gathered() as found:
        yield
    notify_all(found)


def notify_all(found: Mapping[Hashable, str]) -> None:
    """Give notices that were gathered, perhaps in another thread or process."""
    for key, message in found.items():
        notify(message, key)


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items in quotes, and how many more there are."""
    shown = [f"{item!r:.60}" for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    """A count and its noun, in the plural where it should be."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def _is_ours(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__name__", "").partition(".")[0] in (_PACKAGE, "contextlib"))
