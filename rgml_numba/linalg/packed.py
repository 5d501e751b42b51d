"""Products and factors of large matrices, a strip of columns at a time.

The strip is copied to adjacent memory, since rows that are a power of two apart share places in the cache.
Unlike BLAS's general product, these skip all of a triangle's zeros and half of a symmetric result. They are
called by address, so that a program with small matrices never compiles them.
"""

from typing import Any

import numpy as np

from rgml_numba._compiler.kernels import inlined, inner, kernel
from rgml_numba._compiler.simd import WIDE, Lanes, Pointer, at, fma, keep_alive, load_like, splat_wide, store
from rgml_numba.linalg.dense import CACHE_LINE, aligned, fill, padded
from rgml_numba.linalg.stacks import copy_square
from rgml_numba.linalg.triangular import condition_of, factor, row_stride

GENERAL, TRIANGULAR, SYMMETRIC, UPPER_FIRST, FACTORS = range(5)
"""The forms of a product: a·b for a square b, a·b for an upper triangular b, a symmetric aᵀ·b, and a·b for an
upper triangular a. The last stands for Cholesky's factor with its inverse."""

_CACHED_VALUES = 1 << 16
"""So much of the left factor is used at a time, which then stays in the second-level cache."""


@inlined
def _four_rows(first: Pointer, apart: int) -> Any:
    """`WIDE` values from each of four rows."""
    like = splat_wide(0.0)
    return (
        load_like(first, 0, like),
        load_like(first, apart, like),
        load_like(first, 2 * apart, like),
        load_like(first, 3 * apart, like),
    )


@inlined
def add_outer(column: Pointer, down: int, row: Lanes, sums: Any) -> Any:
    """Four rows plus column·row."""
    return (
        fma(column[0], row, sums[0]),
        fma(column[down], row, sums[1]),
        fma(column[2 * down], row, sums[2]),
        fma(column[3 * down], row, sums[3]),
    )


@inlined
def _put(first: Pointer, apart: int, sums: Any) -> None:
    store(first, 0, sums[0])
    store(first, apart, sums[1])
    store(first, 2 * apart, sums[2])
    store(first, 3 * apart, sums[3])


@inlined
def _rows_at_once(size: int) -> int:
    return max(64, _CACHED_VALUES // size) & -8


@inner
def _tile(
    a: Pointer,
    down: int,
    across: int,
    depth: int,
    strip: Pointer,
    out: Pointer,
    size: int,
    gap: int,
    adds: bool,
) -> None:
    """Rows 0 to 3 of a·strip, and the four from row `gap` on."""
    zero = splat_wide(0.0)
    upper = lower = (zero, zero, zero, zero)
    if adds:
        upper, lower = _four_rows(out, size), _four_rows(at(out, gap * size), size)
    for k in range(depth):
        row = load_like(strip, k * WIDE, zero)
        upper = add_outer(at(a, k * across), down, row, upper)
        lower = add_outer(at(a, k * across + gap * down), down, row, lower)
    _put(out, size, upper)
    _put(at(out, gap * size), size, lower)


@inner
def _product(form: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int, strip: Pointer) -> None:
    most, zero = _rows_at_once(size), splat_wide(0.0)
    for first in range(0, max(rows, 1), most):
        count = min(most, rows - first)
        for end in range((size - 1) % WIDE + 1, size + 1, WIDE):
            j = max(end - WIDE, 0)
            depth = count if form == SYMMETRIC else end if form == TRIANGULAR else size
            source = at(b, first * size * (form == SYMMETRIC) + j)
            for k in range(depth):
                store(strip, k * WIDE, load_like(source, k * size, zero))
                # A short first strip adds nothing to the columns of the second.
                for lane in range(end, WIDE):
                    strip[k * WIDE + lane] = 0.0
            if form == SYMMETRIC:
                for i in range(j, size, 8):
                    left, target = at(a, first * size + i), at(out, i * size + j)
                    _tile(left, 1, size, depth, strip, target, size, min(4, size - 4 - i), first > 0)
            else:
                for i in range(first, first + count, 8):
                    zeros, target = i * (form == UPPER_FIRST), at(out, i * size + j)
                    left, right = at(a, i * size + zeros), at(strip, zeros * WIDE)
                    _tile(left, size, 1, depth - zeros, right, target, size, min(4, rows - 4 - i), False)


@inner
def _factors(a: Pointer, root: Pointer, inverse: Pointer, p: int, memory: Pointer) -> None:
    size, stride = padded(p), row_stride(p)
    solved, ones, known = (
        at(memory, size * stride),
        at(memory, 2 * size * stride),
        at(memory, (2 * size + 1) * stride),
    )
    fill(memory, size * stride, 0.0)
    fill(ones, size, 1.0)
    copy_square(a, size, memory, stride, p)
    factor(memory, p, stride, known)
    condition_of(memory, solved, ones, p, stride, known, 0.0)
    copy_square(memory, stride, root, size, size)
    copy_square(solved, stride, inverse, size, size)
    fill(at(inverse, p * size), (size - p) * size, 0.0)


@kernel
def packed(form: int, a: Pointer, b: Pointer, out: Pointer, rows: int, size: int) -> None:
    """out = the product of this form, for a size of at least `WIDE`. Of a symmetric one, the lower blocks.

    For `FACTORS`, a has `rows` rows without its padding, and b and out get R and R⁻¹. R holds NaN if it fails.
    """
    room = (2 * size + 5) * row_stride(size) if form == FACTORS else max(_rows_at_once(size), size) * WIDE
    memory = np.empty(room + CACHE_LINE)
    if form == FACTORS:
        _factors(a, b, out, rows, aligned(memory))
    else:
        _product(form, a, b, out, rows, size, aligned(memory))
    keep_alive(memory)
