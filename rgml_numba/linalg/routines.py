"""Products and eigenvectors inside a kernel: by our own loops, or by BLAS and LAPACK for large matrices."""

import math
from functools import cache
from typing import NamedTuple

from rgml_numba._compiler.foreign import call_fortran, call_kernel, kernel_address, routine_address
from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.pointers import CHECKED
from rgml_numba._compiler.simd import LANES, WIDE, Pointer, at
from rgml_numba.linalg.dense import (
    cholesky,
    invert_upper,
    log_determinant,
    mirror_lower,
    padded,
    product,
    product_rows,
)
from rgml_numba.linalg.eigensolvers import KERNEL_LANES_UP_TO, LAPACK, QL, eigensolver
from rgml_numba.linalg.packed import FACTORS, GENERAL, UPPER_FIRST, packed
from rgml_numba.linalg.packed import SYMMETRIC as SYMMETRIC
from rgml_numba.linalg.packed import TRIANGULAR as TRIANGULAR
from rgml_numba.linalg.wide_ql import decompose_in_place

BLAS_FROM = 128
"""The p from which inlined products are slower than those that are called by address."""

_PLAIN, _TRANSPOSED, _WITH_VECTORS, _LOWER = b"NTVL"
_PACKED_FAULT = IndexError if CHECKED else MemoryError
_PANEL = 96
"""A triangle is covered by about four rectangles of at least this many rows, which BLAS takes at speed."""


class Routines(NamedTuple):
    """Addresses of dgemm and dsyevd, or zeros where inlined loops are faster.

    A negative one is minus the address of our own kernel for wide matrices.
    """

    gemm: int
    syevd: int


@cache
def routines_for(p: int) -> Routines:
    """Small problems never import SciPy."""
    if (solver := eigensolver(p, in_kernel=True)) == QL:
        return Routines(0, 0)
    return Routines(
        gemm_for(p) if p >= BLAS_FROM else 0,
        routine_address("lapack", "dsyevd") if solver == LAPACK else -kernel_address(decompose_in_place),
    )


def is_wide(p: int) -> bool:
    """Whether a kernel takes such matrices one by one, with routines that it calls by address."""
    return p > KERNEL_LANES_UP_TO


@cache
def gemm_for(p: int) -> int:
    """The fastest `gemm` for `product_of`: minus the address of `packed` if AVX-512 gives it 32 registers."""
    if WIDE > 8 and is_wide(p):
        return -kernel_address(packed)
    return routine_address("blas", "dgemm") if p >= BLAS_FROM else 0


@inner
def _require_span(memory: Pointer, count: int) -> tuple[float, float]:
    """Read both ends of what BLAS is about to use, since its own accesses are not checked."""
    return memory[0], memory[count - 1]


@inner
def _blas_product(gemm: int, form: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """Of a symmetric product, only what `mirror_lower` reads."""
    if CHECKED and rows:
        _require_span(a, rows * size)
        _require_span(b, (rows if form == SYMMETRIC else size) * size)
        _require_span(out, (size if form == SYMMETRIC else rows) * size)
    panel = size if form in (GENERAL, UPPER_FIRST) else padded(max(_PANEL, size // 4))
    for first in range(0, size, panel):
        last = min(first + panel, size)
        if form == SYMMETRIC:
            shape = (_PLAIN, _TRANSPOSED, last, last - first, rows)
            left, right, target = at(a, first), b, at(out, first * size)
        else:
            shape = (_PLAIN, _PLAIN, last - first, rows, last)
            left, right, target = a, at(b, first), at(out, first)
        call_fortran(gemm, shape + (1.0, right, size, left, size, 0.0, target, size))  # noqa: RUF005


@inner
def product_of(gemm: int, form: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = the product of this form, for a of `rows` rows."""
    if gemm < 0:
        if call_kernel(-gemm, (form, a, b, out, rows, size)):
            raise _PACKED_FAULT
    elif gemm:
        _blas_product(gemm, form, a, b, out, rows, size)
    elif form == SYMMETRIC:
        for i in range(0, size, LANES):
            product_rows(at(a, i), 1, size, rows, b, at(out, i * size), size, i + LANES)
    else:
        product(a, False, b, out, rows, size, size)
    if form == SYMMETRIC:
        mirror_lower(out, size)


@inner
def multiply(gemm: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = a·b, for a of `rows` rows and a square b."""
    product_of(gemm, GENERAL, a, b, out, rows, size)


@inner
def cross(gemm: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = aᵀ·b, which the caller knows to be symmetric, for a and b of `rows` rows."""
    product_of(gemm, SYMMETRIC, a, b, out, rows, size)


@inner
def congruence(gemm: int, basis: Pointer, a: Pointer, out: Pointer, scratch: Pointer, size: int) -> None:
    """out = basisᵀ·a·basis. `out` may be `a`."""
    multiply(gemm, a, basis, scratch, size, size)
    cross(gemm, basis, scratch, out, size, size)


@inner
def factor_and_invert(gemm: int, a: Pointer, inverse: Pointer, p: int) -> float:
    """Replace a by R with RᵀR = a, and write R⁻¹. Returns log|a|, or NaN if a is not definite."""
    if gemm >= 0:
        log_det = cholesky(a, p)
        invert_upper(a, inverse, p)
        return log_det
    product_of(gemm, FACTORS, a, a, inverse, p, padded(p))
    log_det = log_determinant(a, padded(p) + 1, p)
    return log_det if math.isfinite(log_det) else math.nan


@inner
def lapack_eigh(syevd: int, a: Pointer, values: Pointer, scratch: Pointer, p: int) -> bool:
    """Replace a's rows by its eigenvectors, in no order, with 2p² + 12p + 4 of scratch. False if it failed."""
    if syevd < 0:
        if call_kernel(-syevd, (a, values, scratch, p)) and CHECKED:
            raise IndexError("the wide eigensolver reached outside an array")
        return not math.isnan(values[0])
    reals, integers = 2 * p * p + 6 * p + 1, 5 * p + 3
    if CHECKED:
        _require_span(a, p * padded(p))
        _require_span(values, p)
        _require_span(scratch, reals + integers)
    shape = (_WITH_VECTORS, _LOWER, p, a, padded(p))
    info: int = call_fortran(syevd, shape + (values, scratch, reals, at(scratch, reals), integers, 0))  # noqa: RUF005
    return info == 0
