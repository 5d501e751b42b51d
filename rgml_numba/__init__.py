"""Robust Geometric Metric Learning: `metric = rg.fit(rg.RGML(), X, y)`, then `rg.transform(metric, X)`.

`__init__.pyi` lists the public names. Each is imported on first use, so a process loads only what it needs.
"""

from importlib import import_module as _import_module

import lazy_loader as _lazy_loader

from rgml_numba import _released_pickles

_released_pickles.install()
__getattr__, _, _names = _lazy_loader.attach_stub(__name__, __file__)
# A star import must work with no extra installed, and must not replace Numba's own `jit`.
_BY_NAME_ONLY = ("datasets", "estimators", "evaluation", "jit", "metric_learn", "plots", "testing")
__all__ = [name for name in _names if name not in _BY_NAME_ONLY]


def __dir__() -> list[str]:
    return __all__


def from_tag(tag: str, *arguments: object) -> object:
    """The bare value that a pickle then fills in. Pickles name this function, so it never moves or changes."""
    found = _import_module("rgml_numba.core.storable").find(tag)
    return found.__new__(found, *arguments) if isinstance(found, type) else found  # type: ignore[call-overload]
