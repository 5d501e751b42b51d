"""A user's ρ and ρ′, compiled so that the kernels can call them, and checked against each other."""

from collections import namedtuple
from collections.abc import Callable
from functools import cache
from numbers import Number
from typing import Any

import numpy as np
from numba import njit
from numba.core.errors import NumbaError

from rgml_numba._compiler.foreign import compile_scalar
from rgml_numba.covariance.rho import CUSTOM, Rho

_PROBES = np.geomspace(0.013, 130.0, 9)


def compile_pair(value: Any, slope: Any, requirement: str) -> tuple[Any, Any]:
    """Two functions of one float, for `rho_of`. `requirement` is the error if Numba refuses them."""
    try:
        pair = compile_scalar(value), compile_scalar(slope)
    except (NumbaError, TypeError, AttributeError) as error:
        raise ValueError(requirement) from error
    _require_agreement(*(np.vectorize(function.ctypes, otypes=[float]) for function in pair))
    return pair


def rho_of(pair: tuple[Any, Any]) -> Rho:
    """Valid while the pair is alive."""
    return Rho(CUSTOM, value_address=pair[0].address, slope_address=pair[1].address)


def compile_methods(loss: Any, p: int) -> tuple[Any, Any]:
    """`value` and `slope` of a subclass of `Loss`, in which `self` stands for the numbers that they read."""
    kind: Any = type(loss)
    methods = kind.value, kind.slope
    names = sorted({name for method in methods for name in method.__code__.co_names if name[0] != "_"})
    found = ((name, getattr(loss, name, None)) for name in names)
    constants = tuple((name, value) for name, value in found if isinstance(value, Number | tuple))
    return _compile_methods(kind, constants, p)


@cache
def _compile_methods(kind: Any, constants: tuple[tuple[str, Any], ...], p: int) -> tuple[Any, Any]:
    options = namedtuple("options", dict(constants))(**dict(constants))

    def of_q(method: Any) -> Callable[[float], float]:
        compiled = njit(method, error_model="numpy")
        return lambda q: compiled(options, q, p)

    pair = compile_pair(
        of_q(kind.value),
        of_q(kind.slope),
        f"Numba must be able to compile value and slope of {kind.__name__}: "
        "they may use math, NumPy, and public attributes of self that are numbers",
    )
    if kind.scale_invariant and not np.allclose([q * pair[1].ctypes(q) for q in _PROBES], p):
        raise ValueError(f"{kind.__name__} is marked scale_invariant, which holds only if its slope is p/q")
    return pair


def _require_agreement(value: Any, slope: Any) -> None:
    q = _PROBES
    with np.errstate(all="ignore"):
        slopes, differences = slope(q), (value(1.0001 * q) - value(0.9999 * q)) / (0.0002 * q)
    if not (slopes >= 0).all() or not slopes.any():
        raise ValueError(f"rho must rise, but its derivative is {slopes.min():g} at {q[slopes.argmin()]:g}")
    if not (agree := np.isclose(slopes, differences, rtol=1e-3, atol=1e-6 * slopes.max())).all():
        i = agree.argmin()
        raise ValueError(
            f"derivative is not that of rho: at {q[i]:g} it gives {slopes[i]:g}, not {differences[i]:g}"
        )
