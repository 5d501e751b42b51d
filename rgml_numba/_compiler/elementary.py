"""exp and log on `Lanes` of any width, to within two units in the last place."""

import math

from rgml_numba._compiler.kernels import inlined
from rgml_numba._compiler.simd import Lanes, binary_exponent, fma, larger, power_of_two, smaller, where_above

# log 2, split so that its product with an exponent is exact.
_LOG2_HIGH = 0.693145751953125
_LOG2_LOW = 1.4286068203094173e-06
_ROUNDER = 1.5 * 2.0**52


@inlined
def exp(x: Lanes) -> Lanes:
    """eˣ. It is 0 below −708, and levels off above 709."""
    bounded = smaller(709.0, larger(-708.0, x))
    n = fma(bounded, 1.4426950408889634, _ROUNDER) - _ROUNDER
    r = fma(n, -_LOG2_LOW, fma(n, -_LOG2_HIGH, bounded))
    # Taylor's series of (eʳ − 1 − r)/r², as two independent chains.
    square = r * r
    even = fma(square, 1 / 479001600, 1 / 3628800)
    odd = fma(square, 1 / 6227020800, 1 / 39916800)
    even, odd = fma(square, even, 1 / 40320), fma(square, odd, 1 / 362880)
    even, odd = fma(square, even, 1 / 720), fma(square, odd, 1 / 5040)
    even, odd = fma(square, even, 1 / 24), fma(square, odd, 1 / 120)
    even, odd = fma(square, even, 1 / 2), fma(square, odd, 1 / 6)
    return where_above(-708.0, x, 0.0, (1.0 + fma(square, fma(r, odd, even), r)) * power_of_two(n))


@inlined
def log(x: Lanes) -> Lanes:
    """log x for x from 1e-307 to 1e307, and NaN outside."""
    n = binary_exponent(x * 1.4142135623730951)
    mantissa = x * power_of_two(-n)
    # log m = 2 artanh z, and |z| < 0.172.
    z = (mantissa - 1.0) / (mantissa + 1.0)
    square = z * z
    fourth = square * square
    even, odd = fma(fourth, 2 / 19, 2 / 15), fma(fourth, 2 / 21, 2 / 17)
    even, odd = fma(fourth, even, 2 / 11), fma(fourth, odd, 2 / 13)
    even, odd = fma(fourth, even, 2 / 7), fma(fourth, odd, 2 / 9)
    even, odd = fma(fourth, even, 2 / 3), fma(fourth, odd, 2 / 5)
    result = fma(n, _LOG2_HIGH, fma(z, fma(square, fma(square, odd, even), 2.0), n * _LOG2_LOW))
    return where_above(x, 1e-307, where_above(1e307, x, result, math.nan), math.nan)
