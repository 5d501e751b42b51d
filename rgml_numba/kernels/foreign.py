"""Calls through function addresses, which keep a kernel cacheable: BLAS, LAPACK and users' losses."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba import cfunc, types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from rgml_numba.kernels.compilation import inner
from rgml_numba.kernels.dense import padded, product
from rgml_numba.kernels.simd import Pointer, at, primitive

LAPACK_FROM = 56
BLAS_FROM = 128
"""The p from which the solver leaves eigenvectors to LAPACK, and products to BLAS."""

_PLAIN, _TRANSPOSED, _WITH_VECTORS, _LOWER = b"NTVL"


class Routines(NamedTuple):
    """Addresses of dgemm and dsyevd, or zeros where our own kernels are faster."""

    gemm: int
    syevd: int


@cache
def routines_for(p: int) -> Routines:
    """Small problems never import SciPy."""
    if p < LAPACK_FROM:
        return Routines(0, 0)
    return Routines(
        get_cython_function_address("scipy.linalg.cython_blas", "dgemm") if p >= BLAS_FROM else 0,
        get_cython_function_address("scipy.linalg.cython_lapack", "dsyevd"),
    )


def compile_scalar(function: Callable[[float], float]) -> Any:
    """A user's function for `call_scalar`. Its `address` is valid while the result is alive."""
    if hasattr(function, "address"):
        return function
    return cfunc("float64(float64)", error_model="numpy")(getattr(function, "py_func", function))


@primitive
def call_scalar(_: Any, address: Any, argument: Any) -> Any:
    """Call the C function `double f(double)` at `address`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
        return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), [values[1]])

    return types.float64(types.int64, types.float64), generate


@primitive
def _call_fortran(_: Any, address: Any, arguments: Any) -> Any:
    """Pass every argument by reference, and return the last: LAPACK's `info`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        references = []
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), arguments, strict=True):
            if isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int32)
            is_pointer = isinstance(kind, types.CPointer)
            references.append(value if is_pointer else cgutils.alloca_once_value(builder, value))
        prototype = ir.FunctionType(ir.VoidType(), [reference.type for reference in references])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), references)
        return builder.load(references[-1])

    return types.int32(types.int64, arguments), generate


@inner
def multiply(gemm: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = a·b, for a of `rows` rows and a square b."""
    if gemm:
        _call_fortran(gemm, (_PLAIN, _PLAIN, size, rows, size, 1.0, b, size, a, size, 0.0, out, size))
    else:
        product(a, False, b, out, rows, size, size)


@inner
def cross(gemm: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = aᵀ·b, for a and b of `rows` rows."""
    if gemm:
        _call_fortran(gemm, (_PLAIN, _TRANSPOSED, size, size, rows, 1.0, b, size, a, size, 0.0, out, size))
    else:
        product(a, True, b, out, size, rows, size)


@inner
def congruence(gemm: int, frame: Pointer, a: Pointer, out: Pointer, scratch: Pointer, size: int) -> None:
    """out = frameᵀ·a·frame. `out` may be `a`."""
    multiply(gemm, a, frame, scratch, size, size)
    cross(gemm, frame, scratch, out, size, size)


@inner
def lapack_eigh(syevd: int, a: Pointer, values: Pointer, scratch: Pointer, p: int) -> bool:
    """Replace the rows of a by its eigenvectors, using 2p² + 12p + 4 of scratch. False if it failed."""
    reals, integers = 2 * p * p + 6 * p + 1, 5 * p + 3
    shape = (_WITH_VECTORS, _LOWER, p, a, padded(p))
    info: int = _call_fortran(syevd, shape + (values, scratch, reals, at(scratch, reals), integers, 0))  # noqa: RUF005
    return info == 0
