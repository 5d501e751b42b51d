"""The types in model files and pickles, by tags that outlive any move or renaming of their classes."""

import copyreg
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import partial, update_wrapper
from operator import attrgetter
from typing import Any, TypeVar

from rgml_numba.core.reprs import html_repr, short_repr
from rgml_numba.core.values import ArrayValue

_Type = TypeVar("_Type", bound=type)
_Value = TypeVar("_Value")

OUR_PREFIX = "rgml."
TYPES: dict[str, type] = {}
TAGS: dict[type, str] = {}
_PICKLED: dict[str, Any] = {}
_PACKAGE = sys.modules["rgml_numba"]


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
        # A user's own type is pickled by its module, which loading must import.
        return tagged(tag)(kind) if tag.startswith(OUR_PREFIX) else kind

    return register


def tagged(tag: str) -> Callable[[_Value], _Value]:
    """Pickle a class or function of ours by this tag, and give a dataclass or a named tuple short reprs.

    The tag is "rgml." and the public name, if there is one. Subclasses are still pickled by their own modules.
    """

    def register(value: Any) -> Any:
        _PICKLED[tag] = value if isinstance(value, type) else _Function(tag, value)
        if _PICKLED[tag] is not value:
            return _PICKLED[tag]
        copyreg.pickle(value, partial(_reduce, tag))
        # This is how `pprint` tells a repr that `dataclass` wrote.
        written = "__create_fn__" in getattr(getattr(value.__repr__, "__wrapped__", None), "__qualname__", "")
        if written or issubclass(value, tuple):
            value.__repr__, value._repr_html_ = short_repr, html_repr
        for hook in ("__getstate__", "__setstate__") if is_dataclass(value) else ():
            if getattr(value, hook, None) is getattr(object, hook, None):
                setattr(value, hook, getattr(ArrayValue, hook))
        return value

    return register


def tag_exports(package: str) -> None:
    """Pickle each class in a public subpackage's `__all__` by its public name."""
    for name in sys.modules[package].__all__:
        if isinstance(value := getattr(sys.modules[package], name), type):
            tagged(f"{OUR_PREFIX}{package.partition('.')[2]}.{name}")(value)


def _reduce(tag: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, Enum | tuple):
        return _PACKAGE.from_tag, (tag, value.value) if isinstance(value, Enum) else (tag, *value)
    arguments = value.args if isinstance(value, BaseException) else ()
    return _PACKAGE.from_tag, (tag, *arguments), value.__getstate__() or {}


class _Function:
    """Pickle names a plain function by its module, with no way to intervene."""

    def __init__(self, tag: str, function: Callable[..., Any]) -> None:
        self.tag, self.function = tag, function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.function(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _PACKAGE.from_tag, (self.tag,)


def stored_type(tag: str) -> type | None:
    """Our own types register as public names are imported: the tag's own, `encode` for a table's, then all."""
    names = [] if tag in TYPES else [tag.removeprefix(OUR_PREFIX), "encode", *_PACKAGE.__all__]
    for name in names:
        if tag not in TYPES and name in _PACKAGE.__all__:
            getattr(_PACKAGE, name)
    return TYPES.get(tag)


def find(tag: str) -> Any:
    """What a pickle means by one of our tags, or by "rgml." and a public name such as "evaluation.Score"."""
    if tag not in _PICKLED:
        with suppress(AttributeError):
            return attrgetter(tag.removeprefix(OUR_PREFIX))(_PACKAGE)
    if tag not in _PICKLED:
        stored_type(tag)
    if tag not in _PICKLED:
        raise AttributeError(f"this release of rgml-numba has nothing with the tag {tag!r}: upgrade it")
    return _PICKLED[tag]


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
