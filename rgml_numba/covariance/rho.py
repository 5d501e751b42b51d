"""ρ and ρ′ of the losses L(A) = mean ρ(sᵀA⁻¹s) + log|A|."""

from typing import NamedTuple

from rgml_numba._compiler.elementary import log
from rgml_numba._compiler.foreign import call_scalar
from rgml_numba._compiler.kernels import OutVector, Vector, inlined, inner, kernel
from rgml_numba._compiler.simd import LANES, Lanes, Pointer, at, larger, load, smaller, store, where_above
from rgml_numba.core.precision import DOUBLE

LINEAR, LOGARITHMIC, HUBER, CUSTOM = range(4)


class Rho(NamedTuple):
    """LINEAR is q. LOGARITHMIC is factor·log(shift + q/knee). HUBER is factor·q/knee, then logarithmic."""

    kind: int
    factor: float = 1.0
    shift: float = 0.0
    knee: float = 1.0
    value_address: int = 0
    slope_address: int = 0


@inlined
def _split(rho: Rho, ratio: Lanes) -> tuple[Lanes, Lanes]:
    """Every built-in loss is a linear part of q/knee, plus the logarithm of the rest."""
    rest = rho.shift + ratio
    # What the sum rounded away is all there is of log(1 + q/ν) when ν is huge.
    linear = where_above(ratio, 1.0, 0.0, ratio - (rest - rho.shift)) * (2.0 - rest)
    if rho.kind == LINEAR:
        linear, rest = ratio, 0.0 * ratio + 1.0
    elif rho.kind == HUBER:
        linear, rest = smaller(1.0, ratio), larger(1.0, ratio)
    return linear, rest


@inner
def apply_rho(rho: Rho, q: Pointer, values: Pointer, slopes: Pointer, count: int) -> None:
    """ρ(q) and ρ′(q) over a multiple of `LANES` values. `values` may be `q`."""
    if rho.kind == CUSTOM:
        for i in range(count):
            slopes[i] = call_scalar(rho.slope_address, q[i])
            values[i] = call_scalar(rho.value_address, q[i])
        return
    unit = 1.0 / rho.knee
    for i in range(0, count, LANES):
        linear, rest = _split(rho, unit * load(q, i))
        store(values, i, rho.factor * (linear + log(rest)))
        store(slopes, i, (rho.factor * unit) / rest)


@inlined
def apply_slope(rho: Rho, q: Pointer, slopes: Pointer, count: int) -> None:
    """`apply_rho` without the values, whose logarithms take most of its time."""
    for i in range(count if rho.kind == CUSTOM else 0):
        # A slope may be infinite at 0, and a location may lie on a row.
        slopes[i] = call_scalar(rho.slope_address, larger(DOUBLE, q[i]))
    unit = 1.0 / rho.knee
    for i in range(0, 0 if rho.kind == CUSTOM else count, LANES):
        store(slopes, i, (rho.factor * unit) / _split(rho, unit * load(q, i))[1])


@kernel
def evaluate_rho(rho: Rho, q: Vector, values: OutVector, slopes: OutVector) -> None:
    """`apply_rho` for Python."""
    apply_rho(rho, at(q, 0), at(values, 0), at(slopes, 0), len(q))
