"""Lets pickles of the first release find their classes, in modules that no longer exist."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_GONE = tuple(
    f"rgml_numba.{name}."
    for name in (
        *("base", "geometry", "optimisation", "evaluation.classifier", "deep.head"),
        *("methods.closed_form", "methods.metric", "methods.summary", "methods.supervision"),
    )
)


class _StandIns:
    """A finder and loader of empty modules, which look up any name as format 1 of the model files does."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if f"{name}.".startswith(_GONE) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _released_class


def _released_class(name: str) -> Any:
    if not name[0].isupper():
        raise AttributeError(name)
    return import_module("rgml_numba.io.version_1").pickled_class(name)


def install() -> None:
    """First in line, so that a folder left over from an upgrade cannot pass for the old package."""
    sys.meta_path.insert(0, _StandIns())
