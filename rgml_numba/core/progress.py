"""How long work tells its caller how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, int], None] | None
"""`progress(done, total)`, or None if nobody listens."""

_STEPS = 1000


@contextmanager
def reporting(progress: Progress) -> Iterator[Progress]:
    """A `progress` that passes on only advances, and that reaches its total when the block ends."""
    if progress is None:
        yield None
        return
    if not callable(progress):
        raise ValueError(f"progress must be a function of (done, total), not {progress!r:.100}")
    last = (-1, 1)

    def report(done: int, total: int) -> None:
        nonlocal last
        if last[0] < done < total:
            progress(*(last := (int(done), int(total))))

    yield report
    progress(last[1], last[1])


def stage(progress: Progress, start: float, stop: float) -> Progress:
    """The `progress` of the part of some work that lies between these shares of the whole."""
    if progress is None:
        return None
    return lambda done, total: progress(int(_STEPS * (start + (stop - start) * done / total)), _STEPS)
