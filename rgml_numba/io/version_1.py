"""The values of the first release, in its model files and its pickles, as today's values.

That release stored each value under the name of its class. A name that `_UPGRADES` lacks is a public type
whose fields still mean what they did.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from rgml_numba.core.storable import find
from rgml_numba.core.values import freeze_fields


def _classifier(**fields: Any) -> Any:
    return import_module("rgml_numba.io.version_1_classifier").upgraded(**fields)


def _head(**fields: Any) -> Any:
    return find("rgml.Head")(**fields, feature_names=fields["metric"].feature_names)


class _Part:
    """The fields of a type that is gone, for the upgrade of the value that held it."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


_UPGRADES: dict[str, Callable[..., Any]] = {
    "Head": _head,
    "Classifier": _classifier,
    **dict.fromkeys(("Scaling", "Panel", "Trusting", "Blend", "Centres", "Shapes", "Voters"), _Part),
}
"""From a stored name to the function of its fields that builds today's value. Parts come before the whole."""


def upgrade_of(name: str) -> Callable[..., Any] | None:
    """What builds today's value from the fields of this type, unless its own class still does."""
    return _UPGRADES.get(name)


def pickled_class(name: str) -> Any:
    """The class that `pickle` should make for a type that has an upgrade, or else that a value only cached."""
    return type(name, (_Pickled,), {}) if name in _UPGRADES else _Cached


class _Cached:
    def __new__(cls, *fields: Any) -> Any:
        return None


class _Pickled:
    """Turns into today's value once `pickle` hands it its fields."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        value = _UPGRADES[type(self).__name__](**freeze_fields(fields))
        vars(self).update(vars(value))
        self.__class__ = type(value)
