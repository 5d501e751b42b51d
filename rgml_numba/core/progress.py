"""How long work tells its caller how far it has come."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

Progress: TypeAlias = Callable[[int, int], None] | None
"""`progress(done, total)`, or None if nobody listens."""

_Item = TypeVar("_Item")
_STEPS = 10_000


class _Stopped(BaseException):
    """Carries the callback's exception past any code that would take it for a fault in the data."""


def reported(progress: Progress, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call `work` with a `progress` that passes on only advances, and report the total when it returns."""
    if not callable(progress):
        raise ValueError(f"progress must be a function of (done, total), not {progress!r:.100}")
    last = (-1, 1)

    def report(done: int, total: int) -> None:
        nonlocal last
        try:
            if last[0] < done < total:
                progress(*(last := (int(done), int(total))))
        except Exception as error:
            raise _Stopped(error) from None

    try:
        result = work(*arguments, progress=report, **options)
    except _Stopped as stopped:
        raise stopped.args[0] from stopped.args[0].__cause__
    progress(last[1], last[1])
    return result


def counted(items: Sequence[_Item], progress: Progress) -> Iterator[_Item]:
    """The items of a loop, which reports each one that it has dealt with."""
    for done, item in enumerate(items, 1):
        yield item
        if progress:
            progress(done, len(items))


def stage(progress: Progress, start: float, stop: float) -> Progress:
    """The `progress` of the part of some work that lies between these shares of the whole."""
    if progress is None:
        return None
    return lambda done, total: progress(int(_STEPS * (start + (stop - start) * done / total)), _STEPS)
