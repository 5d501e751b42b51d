"""Products and eigenvectors inside a kernel: by our own loops, or by BLAS and LAPACK for large matrices."""

from functools import cache
from typing import NamedTuple

from rgml_numba._compiler.foreign import call_fortran, routine_address
from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import Pointer, at
from rgml_numba.linalg.dense import padded, product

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
        routine_address("blas", "dgemm") if p >= BLAS_FROM else 0, routine_address("lapack", "dsyevd")
    )


@inner
def multiply(gemm: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = a·b, for a of `rows` rows and a square b."""
    if gemm:
        call_fortran(gemm, (_PLAIN, _PLAIN, size, rows, size, 1.0, b, size, a, size, 0.0, out, size))
    else:
        product(a, False, b, out, rows, size, size)


@inner
def cross(gemm: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = aᵀ·b, for a and b of `rows` rows."""
    if gemm:
        call_fortran(gemm, (_PLAIN, _TRANSPOSED, size, size, rows, 1.0, b, size, a, size, 0.0, out, size))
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
    info: int = call_fortran(syevd, shape + (values, scratch, reals, at(scratch, reals), integers, 0))  # noqa: RUF005
    return info == 0
