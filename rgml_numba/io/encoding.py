"""The library's values as JSON and a list of arrays, and back. Decoding builds only the types named here.

None, booleans, integers, finite floats and text are themselves, and a tuple is a JSON list. Anything else is an
object: `{"array": position}`, `{"type": name, "fields": {...}}`, `{"type": name, "value": ...}` for an enum, or
one of the tags in `_TAGGED`.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import assemble
from rgml_numba.manifolds.values import Point
from rgml_numba.solvers.solution import Solution

_PACKAGE = __name__.partition(".")[0]


class UnknownNameError(ValueError):
    """A stored type or field that this release does not have."""


class _Tagged(NamedTuple):
    kind: type
    simplify: Callable[[Any], Any]
    restore: Callable[[Any], Any]


# In order of precedence: a datetime is also a date, and some NumPy scalars are also floats or bytes.
_TAGGED = {
    "numpy": _Tagged(
        np.generic,
        lambda scalar: (scalar.dtype.str, scalar.tobytes()),
        lambda parts: np.ndarray((), parts[0], buffer=parts[1])[()],
    ),
    "float": _Tagged(float, str, float),
    "complex": _Tagged(complex, str, complex),
    "bytes": _Tagged(bytes, bytes.hex, bytes.fromhex),
    "datetime": _Tagged(datetime, datetime.isoformat, datetime.fromisoformat),
    "date": _Tagged(date, date.isoformat, date.fromisoformat),
    "time": _Tagged(time, time.isoformat, time.fromisoformat),
    "timedelta": _Tagged(
        timedelta, lambda span: (span.days, span.seconds, span.microseconds), lambda parts: timedelta(*parts)
    ),
    "decimal": _Tagged(Decimal, str, Decimal),
    "fraction": _Tagged(Fraction, Fraction.as_integer_ratio, lambda parts: Fraction(*parts)),
    "uuid": _Tagged(UUID, str, UUID),
    "frozenset": _Tagged(frozenset, lambda items: tuple(sorted(items, key=repr)), frozenset),
}


def encode(model: object, class_matrices: bool) -> tuple[Any, list[NDArray[Any]]]:
    """The JSON tree of a value, and the arrays that it refers to."""
    arrays: list[NDArray[Any]] = []

    def visit(value: Any, holder: type | None, where: str) -> Any:
        kind = type(value)
        if isinstance(value, Solution) and value.point is not None and not class_matrices:
            value = replace(value, point=assemble(Point, matrices=value.point.matrices[:1]))
        if isinstance(value, tuple):
            return [visit(item, holder, where) for item in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays.append(value)
            return {"array": len(arrays) - 1}
        if _is_ours(kind) and _find_type(kind.__name__, holder) is kind:
            if isinstance(value, Enum):
                return {"type": kind.__name__, "value": value.value}
            held = {name: visit(getattr(value, name), kind, f"{where}.{name}") for name in _field_names(kind)}
            return {"type": kind.__name__, "fields": held}
        if _is_json(value):
            return value
        for tag, (base, simplify, restore) in _TAGGED.items():
            # A subclass, such as pandas' Timestamp, is stored as its base if that loses nothing.
            if isinstance(value, base) and (value != value or restore(simplify(value)) == value):
                return {tag: visit(simplify(value), holder, where)}
        raise ValueError(f"cannot save {where}: a model file cannot hold a value of type {kind.__name__}")

    return visit(model, None, type(model).__name__), arrays


def decode(tree: Any, arrays: Sequence[NDArray[Any]], holder: type | None = None) -> Any:
    """The value that `encode` was given. Fields that the tree lacks take their defaults."""
    if isinstance(tree, list):
        return tuple(decode(item, arrays, holder) for item in tree)
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return arrays[tree["array"]]
    if "type" not in tree:
        ((tag, content),) = tree.items()
        if tag not in _TAGGED:
            raise UnknownNameError(f"a value of kind {tag!r}")
        return _TAGGED[tag].restore(decode(content, arrays, holder))
    kind = _find_type(tree["type"], holder)
    if kind is None:
        raise UnknownNameError(f"the type {tree['type']!r}")
    if issubclass(kind, Enum):
        return kind(tree["value"])
    if unknown := tree["fields"].keys() - set(_field_names(kind)):
        raise UnknownNameError(f"the field {min(unknown)!r} of {kind.__name__}")
    return kind(**{name: decode(item, arrays, kind) for name, item in tree["fields"].items()})


def _is_json(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return math.isfinite(value) if isinstance(value, float) else value is None or isinstance(value, int | str)


def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.init]


def _is_ours(kind: Any) -> bool:
    if not isinstance(kind, type) or kind.__module__.partition(".")[0] != _PACKAGE:
        return False
    return issubclass(kind, Enum) or (is_dataclass(kind) and kind.__dataclass_params__.frozen)  # type: ignore[attr-defined]


def _find_type(name: str, holder: type | None) -> type | None:
    """A public type of the package, or else one that the module of the value holding it knows by that name."""
    for module in (_PACKAGE, *([holder.__module__] if holder else [])):
        kind = getattr(sys.modules[module], name, None)
        if _is_ours(kind):
            return kind
    return None
