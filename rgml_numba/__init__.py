"""Robust Geometric Metric Learning: `metric = rg.fit(rg.RGML(), X, y)`, then `rg.transform(metric, X)`.

`__init__.pyi` lists the public names. Each is imported on first use, so a process loads only what it needs.
"""

import lazy_loader as _lazy_loader

from rgml_numba import _released_pickles

_released_pickles.install()
__getattr__, _, _names = _lazy_loader.attach_stub(__name__, __file__)
# A star import must work with no extra installed, and must not replace Numba's own `jit`.
_BY_NAME_ONLY = ("datasets", "estimators", "evaluation", "jit", "metric_learn", "plots", "testing")
__all__ = [name for name in _names if name not in _BY_NAME_ONLY]


def __dir__() -> list[str]:
    return __all__
