"""What a case is. Nothing is built, and no peer is imported, until it is timed."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

import rgml_numba as rg

LEVELS = ("small", "middling", "large")
AGREEMENT = 1e-4


class Size(NamedTuple):
    """`goal` is the ratio to reach, and `tables` names the other sections of the report that show the case."""

    values: tuple[Any, ...]
    level: str
    goal: float | None = None
    tables: str = ""


def small(*values, **options):
    return Size(values, "small", **options)


def middling(*values, **options):
    return Size(values, "middling", **options)


def large(*values, **options):
    return Size(values, "large", **options)


class Case(NamedTuple):
    """`make(function, *size.values)` gives our call of the public function `name`, and the peer's or None."""

    name: str
    work: str
    peer: str
    layout: str
    make: Callable[..., Any]
    size: Size
    compared: Callable[[Any], Any] | None

    @property
    def shape(self):
        return self.layout.format(*self.size.values)

    def calls(self):
        """Both calls, once their answers are seen to agree in what is `compared`."""
        ours, theirs = self.make(attrgetter(self.name)(rg), *self.size.values)
        if self.compared and not np.allclose(self.compared(ours()), self.compared(theirs()), 0, AGREEMENT):
            raise ArithmeticError(f"{self.work}, {self.shape}: the answers differ")
        return ours, theirs


def family(name, peer, layout, make, *sizes, work="", compared=None):
    """One case for each size. Two sizes that differ only in a tenfold first value show the growth."""
    return [Case(name, work or f"`{name}`", peer, layout, make, size, compared) for size in sizes]
