"""Products with an upper triangular factor, which take half the work."""

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import WIDE, Pointer, at
from rgml_numba.linalg.dense import product_rows
from rgml_numba.linalg.packed import UPPER_FIRST
from rgml_numba.linalg.routines import TRIANGULAR, cross, product_of


@inner
def times_upper(gemm: int, a: Pointer, upper: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = a·upper, for a of `rows` rows."""
    if gemm or size < 2 * WIDE:
        product_of(gemm, TRIANGULAR, a, upper, out, rows, size)
        return
    for i in range(0, rows * size, 4 * size):
        for end in range(size, 0, -WIDE):
            j = max(end - WIDE, 0)
            product_rows(at(a, i), size, 1, j + WIDE, at(upper, j), at(out, i + j), size, WIDE)


@inner
def upper_times(gemm: int, upper: Pointer, b: Pointer, out: Pointer, size: int) -> None:
    """out = upper·b."""
    if gemm:
        product_of(gemm, UPPER_FIRST, upper, b, out, size, size)
        return
    for i in range(0, size, 4):
        product_rows(
            at(upper, i * (size + 1)), size, 1, size - i, at(b, i * size), at(out, i * size), size, size
        )


@inner
def upper_congruence(gemm: int, upper: Pointer, a: Pointer, out: Pointer, scratch: Pointer, size: int) -> None:
    """out = upperᵀ·a·upper."""
    times_upper(gemm, a, upper, scratch, size, size)
    cross(gemm, upper, scratch, out, size, size)
