"""Array types, and what makes a frozen dataclass of arrays a true value."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.reprs import html_repr, short_repr

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Rows: TypeAlias = NDArray[Any]
"""X once it is checked: a finite floating-point array (n, p), of the precision and layout that it came in."""
Seed: TypeAlias = "int | np.integer[Any] | np.random.Generator"

_Array = TypeVar("_Array", bound=NDArray[Any])
_Value = TypeVar("_Value")


def freeze(array: _Array) -> _Array:
    """Make an array that nobody else holds read-only."""
    array.setflags(write=False)
    return array


def freeze_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Make the arrays among a value's fields read-only."""
    for value in fields.values():
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, np.ndarray):
                freeze(item)
    return fields


def assemble(kind: type[_Value], /, **values: object) -> _Value:
    """Build a frozen value from all its fields, skipping the checks and copies of its constructor."""
    value = object.__new__(kind)
    value.__dict__.update(values)
    return value


class ArrayValue:
    """Base of `@dataclass(frozen=True, eq=False)` classes that hold arrays.

    They compare by content, with one gap (NaN) equal to another, their arrays stay read-only through pickling
    and copying, and their reprs are short.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # `dataclass` writes no repr for a class that has one in its own dict.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    __repr__ = short_repr
    _repr_html_ = html_repr

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        names = [field.name for field in fields(self)]  # type: ignore[arg-type]
        return all(_same(getattr(self, name), getattr(other, name)) for name in names)

    __hash__ = None  # type: ignore[assignment]

    def __getstate__(self) -> dict[str, Any]:
        """Cached properties stay behind, so that they are free to change."""
        cached = _cached_and_factories(type(self))[0]  # type: ignore[arg-type]
        return {name: part for name, part in vars(self).items() if name not in cached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A field that the pickle lacks takes its default: a class attribute, unless it has a factory."""
        cached, factories = _cached_and_factories(type(self))  # type: ignore[arg-type]
        vars(self).update(freeze_fields(state))
        for name in cached:
            vars(self).pop(name, None)
        for name in factories.keys() - state.keys():
            vars(self)[name] = factories[name]()


@cache
def _cached_and_factories(kind: type) -> tuple[set[str], dict[str, Callable[[], Any]]]:
    cached = {name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)}
    declared = fields(kind) if is_dataclass(kind) else ()
    return cached, {each.name: each.default_factory for each in declared if callable(each.default_factory)}


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        may_have_gaps = all(isinstance(a, np.ndarray) and a.dtype.kind in "fc" for a in (left, right))
        return np.array_equal(left, right, may_have_gaps)
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right)
