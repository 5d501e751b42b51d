"""`wide_ql` for one complex matrix: reflections make it tridiagonal, and phases make that real.

Rows hold complex128 as NumPy does, so the real rotations turn them as rows of twice the length. Offsets and
strides count float64 values.
"""

import math

import numpy as np

from rgml_numba._compiler.complex_kernels import OutSquares, Squares, real_or_complex
from rgml_numba._compiler.complex_lanes import lifted, parts_at, polar, times_i
from rgml_numba._compiler.kernels import OutMatrix, inlined, inner, kernel
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, keep_alive, load, load_like, splat8, store
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, dot, fill, padded, scale
from rgml_numba.linalg.hermitian_factor import mirror
from rgml_numba.linalg.lanes import copy_strided, get, put
from rgml_numba.linalg.stacks import copy_rows
from rgml_numba.linalg.triangular import row_stride
from rgml_numba.linalg.wide_ql import iterate, reflection, unit_for


@inner
def _update_and_multiply(
    a: Pointer, rows: int, columns: int, stride: int, terms: tuple[Pointer, ...], v: Pointer, y: Pointer
) -> None:
    """a −= sᴴ·w + tᴴ·u and then y = v·a, in one pass, for the rows `terms` = (s, w, t, u)."""
    (s, w, t, u), zero = terms, splat8(0.0)
    for j in range(0, 2 * columns, CACHE_LINE):
        wj, uj, along, across = load_like(w, j, zero), load_like(u, j, zero), zero, zero
        iw, iu = times_i(wj), times_i(uj)
        for i in range(rows):
            x = fma(s[2 * i + 1], iw, fma(-s[2 * i], wj, load_like(a, i * stride + j, zero)))
            x = fma(t[2 * i + 1], iu, fma(-t[2 * i], uj, x))
            store(a, i * stride + j, x)
            along, across = fma(v[2 * i], x, along), fma(v[2 * i + 1], x, across)
        store(y, j, along + times_i(across))


@inner
def _reduce(a: Pointer, p: int, stride: int, d: Pointer, e: Pointer, phases: Pointer, lines: Pointer) -> None:
    """Leave the tridiagonal in d and in e times `phases`, and in row i the v of its reflection I − vᴴ·v."""
    w, y, zeros, zero = lines, at(lines, stride), at(lines, 2 * stride), lifted(0j, 0.0)
    u = zeros
    for i in range(p - 1, -1, -1):
        v, end, before = at(a, i * stride), (2 * i | (CACHE_LINE - 1)) + 1, max(i - 1, 0)
        _update_and_multiply(v, 1, i + 1, stride, (at(u, 2 * i), w, at(w, 2 * i), u), zeros, y)
        d[i] = v[2 * i]
        if i == 0:
            return
        last, phase = polar(get(v, before, zero))
        for j in range(2 * before, end):
            v[j] = 0.0
        e[before], unit = reflection(last, dot(v, v, end))
        scale(unit, v, v, end)
        put(v, before, phase * (unit * (last - e[before])))
        put(phases, before, phase)
        _update_and_multiply(a, i, i, stride, (u, w, w, u), v, y)
        for j in range(2 * i, end):
            y[j] = 0.0
        add_scaled(-0.5 * dot(v, y, end), v, y, end)
        u, w, y = v, y, w


@inner
def _accumulate(a: Pointer, p: int, stride: int, phases: Pointer, out: Pointer, lines: Pointer) -> None:
    """out = the adjoint of the phases times the reflections."""
    w, y, zeros, zero = lines, at(lines, stride), at(lines, 2 * stride), lifted(0j, 0.0)
    fill(out, p * stride, 0.0)
    fill(lines, 2 * stride, 0.0)
    u, turn = zeros, zero + 1.0
    for i in range(p):
        put(at(out, i * stride), i, turn)
        turn = polar(turn * get(phases, i, zero))[1]
    for i in range(2, p + 1):
        v = at(a, i * stride) if i < p else zeros
        _update_and_multiply(out, i, i, stride, (u, w, zeros, zeros), v, y)
        u, w, y = v, y, w


@inlined
def _space(p: int) -> int:
    return (2 * p + 6) * row_stride(2 * p)


@inner
def _decompose(
    matrix: Pointer, apart: int, p: int, values: Pointer, vectors: Pointer, with_vectors: bool, a: Pointer
) -> None:
    stride = row_stride(2 * p)
    d, e, phases = at(a, p * stride), at(a, (p + 1) * stride), at(a, (p + 2) * stride)
    lines, product = at(a, (p + 3) * stride), at(a, (p + 6) * stride)
    fill(a, (p + 6) * stride, 0.0)
    copy_rows(matrix, apart, a, stride, p, 2)
    mirror(a, stride, a, stride, p, True)
    for i in range(p):
        a[i * (stride + 2) + 1] = 0.0
    factor = unit_for(a, p * stride)
    scale(factor, a, a, p * stride)
    _reduce(a, p, stride, d, e, phases, lines)
    if with_vectors:
        _accumulate(a, p, stride, phases, product, lines)
        mirror(product, stride, a, stride, p, False)
    usable = math.isfinite(dot(d, d, 2 * stride)) and iterate(d, e, p, a, 2 * p * with_vectors, stride, lines)
    for i in range(p):
        values[i] = d[i] / factor if usable else math.nan
    copy_rows(a, stride, vectors, apart, p * with_vectors, 2)


@kernel
def decompose_real_form(a: Pointer, values: Pointer, scratch: Pointer, p: int) -> None:
    """`wide_ql.decompose_in_place` for the `real_form` of a Hermitian matrix. It is p×p, with p at least 16."""
    size = padded(p)
    _decompose(a, 2 * size, p // 2, values, a, True, scratch)
    for i in range(p - 2, -1, -2):
        copy_strided(at(values, i // 2), 0, at(values, i), 1, 2)
        for j in range(i * size, (i + 1) * size, LANES):
            store(a, size + j, times_i(load(a, j)))


@real_or_complex
def decompose_hermitian(stack: Squares, values: OutMatrix, vectors: OutSquares) -> None:
    """`wide_ql.decompose_wide` for a complex stack."""
    count, p = values.shape
    memory = np.empty(_space(p) + CACHE_LINE)
    for k in range(count):
        matrix, out = parts_at(stack, k * p * p), parts_at(vectors, k * p * p)
        _decompose(matrix, 2 * p, p, at(values, k * p), out, len(vectors) > 0, aligned(memory))
    keep_alive(memory)
