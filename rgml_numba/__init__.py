"""Robust Geometric Metric Learning: `metric = rg.fit(rg.RGML(), X, y)`, then `rg.transform(metric, X)`.

`__init__.pyi` lists the public names. Each is imported on first use, so a process loads only what it needs.
"""

import re as _re
from importlib import import_module as _import
from pathlib import Path as _Path

_STUB = _Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: home for home, name in _re.findall(r"^from (\S+) import (\w+) as", _STUB, _re.MULTILINE)}
__all__ = [name for name, home in _HOMES.items() if home != __name__ or name == "linalg"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES[name]
    globals()[name] = _import(f"{home}.{name}") if home == __name__ else getattr(_import(home), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
