"""The library's values as JSON and a list of arrays, and back. Decoding builds only `storable` types.

None, booleans, integers, finite floats and text are themselves, and a tuple is a JSON list. Anything else is an
object: `{"array": position}`, `{"type": tag, "fields": {...}}`, `{"type": tag, "value": ...}` for an enum, or
one of the tags in `_TAGGED`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from operator import attrgetter
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.storable import OUR_PREFIX, TAGS, TYPES, stored_type
from rgml_numba.core.values import assemble
from rgml_numba.io.version_1 import UPGRADES
from rgml_numba.manifolds.values import Point
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.solution import Solution

UPGRADE = "upgrade with pip install --upgrade rgml-numba"
_NEWER = f"so it comes from a newer release: {UPGRADE}"


class UnknownContentError(ValueError):
    """A sound file that this process cannot read. The message follows the file's name."""


# Each tag's type, and the functions to a simpler value and back. In order of precedence: a datetime is also a
# date, and some NumPy scalars are also floats or bytes.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "numpy": (
        np.generic,
        lambda scalar: (scalar.dtype.str, scalar.tobytes()),
        lambda parts: np.ndarray((), parts[0], buffer=parts[1])[()],
    ),
    "float": (float, str, float),
    "complex": (complex, str, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, attrgetter("days", "seconds", "microseconds"), lambda parts: timedelta(*parts)),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, Fraction.as_integer_ratio, lambda parts: Fraction(*parts)),
    "uuid": (UUID, str, UUID),
    "frozenset": (frozenset, lambda items: tuple(sorted(items, key=repr)), frozenset),
}


class _UnstorableError(ValueError):
    pass


def encode(model: object, class_matrices: bool) -> tuple[Any, list[NDArray[Any]], list[str]]:
    """The JSON tree of a value, the arrays that it refers to, and why any method was left out."""
    arrays: list[NDArray[Any]] = []
    omissions: list[str] = []

    def visit(value: Any, where: str) -> Any:
        kind = type(value)
        if isinstance(value, Solution) and value.point is not None and not class_matrices:
            value = replace(value, point=assemble(Point, matrices=value.point.matrices[:1]))
        if isinstance(value, tuple):
            return [visit(item, where) for item in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays.append(value)
            return {"array": len(arrays) - 1}
        if kind in TAGS and isinstance(value, Enum):
            return {"type": TAGS[kind], "value": visit(value.value, where)}
        if kind in TAGS:
            parts = {name: held(value, name, where) for name in _field_names(kind)}
            return {"type": TAGS[kind], "fields": parts}
        if _is_json(value):
            return value
        for tag, (base, simplify, restore) in _TAGGED.items():
            # A subclass, such as pandas' Timestamp, is stored as its base if that loses nothing.
            if isinstance(value, base) and (value != value or restore(simplify(value)) == value):
                return {tag: visit(simplify(value), where)}
        ours = kind.__module__.startswith("rgml_numba.")
        advice = "; mark it with @rg.storable" if is_dataclass(kind) and not ours else ""
        raise _UnstorableError(
            f"cannot save {where}: a model file cannot hold a value of type {kind.__name__}{advice}"
        )

    def held(value: Any, name: str, where: str) -> Any:
        count = len(arrays)
        try:
            return visit(getattr(value, name), f"{where}.{name}")
        except _UnstorableError as error:
            # A metric works without the record of how it was fitted.
            if not (isinstance(value, Metric) and name == "method"):
                raise
            del arrays[count:]
            omissions.append(str(error))
            return None

    return visit(model, type(model).__name__), arrays, omissions


def decode(tree: Any, arrays: Sequence[NDArray[Any]], version: int) -> Any:
    """The value that `encode` was given. Fields that the tree lacks take their defaults."""
    if isinstance(tree, list):
        return tuple(decode(item, arrays, version) for item in tree)
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return arrays[tree["array"]]
    if "type" not in tree:
        ((tag, content),) = tree.items()
        if tag not in _TAGGED:
            raise UnknownContentError(f"holds a value of kind {tag!r}, {_NEWER}")
        *_, restore = _TAGGED[tag]
        return restore(decode(content, arrays, version))
    build = UPGRADES.get(tree["type"]) if version == 1 else None
    if build is None:
        build = kind = _type_of(OUR_PREFIX + tree["type"] if version == 1 else tree["type"])
        if issubclass(kind, Enum):
            return kind(decode(tree["value"], arrays, version))
        if unknown := tree["fields"].keys() - set(_field_names(kind)):
            raise UnknownContentError(f"holds the field {min(unknown)!r} of {kind.__name__}, {_NEWER}")
    return build(**{name: decode(item, arrays, version) for name, item in tree["fields"].items()})


def _type_of(tag: str) -> type:
    if not tag.startswith(OUR_PREFIX) and tag not in TYPES:
        raise UnknownContentError(f"holds a {tag!r}: first import the code that makes it @rg.storable")
    if (kind := stored_type(tag)) is None:
        raise UnknownContentError(f"holds the type {tag!r}, {_NEWER}")
    return kind


def _is_json(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return math.isfinite(value) if isinstance(value, float) else value is None or isinstance(value, int | str)


def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.init]
