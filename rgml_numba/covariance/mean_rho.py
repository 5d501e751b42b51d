"""The mean of ρ over many values, with one logarithm for a whole run of them."""

import math

from rgml_numba._compiler.elementary import log
from rgml_numba._compiler.foreign import call_scalar
from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import (
    LANES,
    Pointer,
    binary_exponent,
    fma,
    lane_sum,
    load,
    power_of_two,
    splat,
    store,
    where_above,
)
from rgml_numba.covariance.rho import CUSTOM, LOGARITHMIC, Rho, _split
from rgml_numba.linalg.dense import padded

_RUN = 512 * LANES
"""The product of a lane's mantissas, each below 2, then stays in range."""


@inner
def weigh(rho: Rho, q: Pointer, weights: Pointer, count: int) -> float:
    """w = ρ′(q)/count, and zero on the padding. Returns mean ρ(q), and overwrites the padding of q."""
    share, unit, span, total = 1.0 / count, 1.0 / rho.knee, padded(count), 0.0
    for i in range(count, span):
        q[i] = rho.knee * (1.0 - rho.shift) * (rho.kind == LOGARITHMIC)  # where ρ is 0
    for i in range(count * (rho.kind == CUSTOM)):
        weights[i] = share * call_scalar(rho.slope_address, q[i])
        total += call_scalar(rho.value_address, q[i])
    for first in range(0, span * (rho.kind != CUSTOM), _RUN):
        product, error, exponents, linears = splat(1.0), splat(0.0), splat(0.0), splat(0.0)
        for i in range(first, min(first + _RUN, span), LANES):
            linear, rest = _split(rho, unit * load(q, i))
            store(weights, i, (share * rho.factor * unit) / rest)
            exponent = binary_exponent(rest)
            mantissa = where_above(1e307, rest, rest * power_of_two(-exponent), math.nan)
            mantissa = where_above(rest, 1e-307, mantissa, math.nan)
            # What the product rounds away is much of its logarithm when ν is huge.
            rounded = product * mantissa
            product, error = rounded, fma(error, mantissa, fma(product, mantissa, -rounded))
            exponents, linears = exponents + exponent, linears + linear
        total += rho.factor * lane_sum(fma(exponents, math.log(2.0), log(product)) + error / product + linears)
    for i in range(count, span):
        weights[i] = 0.0
    return total * share
