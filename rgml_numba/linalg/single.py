"""BLAS and LAPACK in single precision on matrices of doubles: about twice as fast, and good to seven digits."""

from typing import Any

import numpy as np

from rgml_numba._compiler.foreign import routine_address
from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.shuffles import as_singles
from rgml_numba._compiler.simd import Pointer, at
from rgml_numba.linalg.dense import mirror_lower, padded
from rgml_numba.linalg.routines import SYMMETRIC, Routines, blas_product, lapack_eigh

SINGLE_EPSILON = 2.0**-23


def single_routines() -> Routines:
    """Addresses of sgemm and ssyevd."""
    return Routines(routine_address("blas", "sgemm"), routine_address("lapack", "ssyevd"))


@inner
def _convert(source: Any, out: Any, count: int) -> None:
    for i in range(count):
        out[i] = source[i]


@inner
def product(
    sgemm: int, form: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int, scratch: Pointer
) -> None:
    """`routines.product_of`, using (rows + size/2)·size of scratch."""
    tall, square, left, crossed = rows * size, size * size, as_singles(scratch), form == SYMMETRIC
    right, result = at(left, tall), at(left, tall + (tall if crossed else square))
    _convert(a, left, tall)
    _convert(b, right, tall if crossed else square)
    blas_product(sgemm, form, left, right, result, rows, size, np.float32(1.0))
    _convert(result, out, square if crossed else tall)
    if crossed:
        mirror_lower(out, size)


@inner
def eigh(ssyevd: int, a: Pointer, values: Pointer, scratch: Pointer, p: int) -> bool:
    """`routines.lapack_eigh`, with as much scratch."""
    count, matrix = p * padded(p), as_singles(scratch)
    _convert(a, matrix, count)
    succeeded = lapack_eigh(ssyevd, matrix, at(matrix, count), at(matrix, count + p), p)
    _convert(matrix, a, count)
    _convert(at(matrix, count), values, p)
    return succeeded
