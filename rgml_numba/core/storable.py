"""The types that a model file may hold, by tags that outlive any move or renaming of their classes."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from operator import attrgetter
from typing import Any, TypeVar

_Type = TypeVar("_Type", bound=type)
_Value = TypeVar("_Value")

OUR_PREFIX = "rgml."
TYPES: dict[str, type] = {}
TAGS: dict[type, str] = {}
_PICKLED: dict[str, Any] = {}


def storable(tag: str) -> Callable[[_Type], _Type]:
    """Let model files hold a frozen dataclass or an enum, under a tag that you never change.

    Its fields may be arrays, numbers, text, None, tuples, and other storable values. Loading calls the class
    with the stored fields, so check them in `__post_init__`, and give any field that you add later a default.
    Loading never imports a module that a file names: import yours first.

    Parameters
    ----------
    tag
        A name of your own, such as "mypackage.mine". Those that begin with "rgml." are the library's.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @rg.storable("example.scaled")
    ... @dataclass(frozen=True, eq=False)
    ... class Scaled(rg.Model):
    ...     factor: float
    >>> rg.save(Scaled(2.0), "scaled.rgml")
    >>> rg.load("scaled.rgml").factor
    2.0
    """
    if not isinstance(tag, str) or not tag:
        raise ValueError(f'storable takes a tag, as in @rg.storable("mypackage.mine"), not {tag!r}')

    def register(kind: _Type) -> _Type:
        frozen = is_dataclass(kind) and kind.__dataclass_params__.frozen  # type: ignore[attr-defined]
        if not isinstance(kind, type) or not (frozen or issubclass(kind, Enum)):
            raise ValueError(f"{kind!r} is not a frozen dataclass: put @storable above @dataclass(frozen=True)")
        if tag.startswith(OUR_PREFIX) and not kind.__module__.startswith("rgml_numba."):
            raise ValueError(f"tags that begin with {OUR_PREFIX!r} are the library's own: choose another")
        # A notebook's cell, or a reloaded module, may define the same class again.
        if _full_name(holder := TYPES.get(tag, kind)) != _full_name(kind):
            raise ValueError(f"the tag {tag!r} already stands for {_full_name(holder)}")
        TYPES[tag], TAGS[kind] = kind, tag
        return kind

    return register


def tagged(tag: str) -> Callable[[_Value], _Value]:
    """Let pickles find a class or function of ours that has no public name, and that no model file holds."""

    def register(value: _Value) -> _Value:
        _PICKLED[tag] = value
        return value

    return register


def stored_type(tag: str) -> type | None:
    """Our own types register as their public names are imported: the tag's own name first, and then all."""
    package = sys.modules["rgml_numba"]
    for name in sorted(package.__all__, key=lambda name: OUR_PREFIX + name != tag) if tag not in TYPES else ():
        getattr(package, name)
        if tag in TYPES:
            break
    return TYPES.get(tag)


def find(tag: str) -> Any:
    """What a pickle means by one of our tags, or by "rgml." and a public name such as "evaluation.Score"."""
    if tag not in TYPES and tag not in _PICKLED:
        with suppress(AttributeError):
            return attrgetter(tag.removeprefix(OUR_PREFIX))(sys.modules["rgml_numba"])
    if found := _PICKLED.get(tag) or stored_type(tag) or _PICKLED.get(tag):
        return found
    raise AttributeError(f"this release of rgml-numba has nothing with the tag {tag!r}: upgrade it")


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
