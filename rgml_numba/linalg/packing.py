"""Symmetric or Hermitian matrices as real vectors of the same length, and sums of such vectors.

A vector is the upper triangle by rows, times √2 off the diagonal. For a complex matrix those are the real
parts, and √2 times the imaginary parts above the diagonal follow them, also by rows: p² numbers in all.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inner,
    kernel,
)
from rgml_numba._compiler.simd import LANES, Pointer, at
from rgml_numba.core.values import Floats
from rgml_numba.linalg.dense import dot

_ROOT = math.sqrt(2)


def packed_length(p: int, is_complex: bool) -> int:
    """How many numbers stand for one matrix."""
    return p * p if is_complex else p * (p + 1) // 2


def pack(stack: Floats) -> Floats:
    """The vector of each matrix, whose lower triangle is not read."""
    vectors = np.empty((len(stack), packed_length(stack.shape[1], stack.dtype.kind == "c")))
    _pack(np.ascontiguousarray(stack).view(np.float64), vectors)
    return vectors


def unpack(vectors: Floats, p: int) -> Floats:
    """The matrix of each vector. Its length says whether that is complex."""
    stack = np.zeros((len(vectors), p, p), float if vectors.shape[1] == packed_length(p, False) else complex)
    _unpack(np.ascontiguousarray(vectors), stack.view(np.float64))
    return stack


def flatten(stack: Floats) -> Floats:
    """All the real numbers of each matrix, in a row."""
    return np.ascontiguousarray(stack).reshape(len(stack), -1).view(np.float64)


def lengths(vectors: Floats) -> Floats:
    """The Euclidean length of each row."""
    out = np.empty(len(vectors))
    _lengths(np.ascontiguousarray(vectors), out)
    return out


@kernel
def _pack(stack: Stack, out: OutMatrix) -> None:
    count, p, columns = stack.shape
    parts = columns // p
    for k in range(count):
        place = 0
        for part in range(parts):
            for i in range(p):
                if part == 0:
                    out[k, place], place = stack[k, i, parts * i], place + 1
                row, target = stack[k, i, parts * (i + 1) + part :], out[k, place:]
                for j in range(p - 1 - i):
                    target[j] = _ROOT * row[parts * j]
                place += p - 1 - i


@kernel
def _unpack(vectors: Matrix, out: OutStack) -> None:
    count, p, columns = out.shape
    parts = columns // p
    for k in range(count):
        place = 0
        for part in range(parts):
            for i in range(p):
                if part == 0:
                    out[k, i, parts * i], place = vectors[k, place], place + 1
                for j in range(i + 1, p):
                    value, place = vectors[k, place] * (0.5 * _ROOT), place + 1
                    out[k, i, parts * j + part], out[k, j, parts * i + part] = value, (1 - 2 * part) * value


@inner
def dot_of(x: Pointer, y: Pointer, count: int) -> float:
    """Σ x·y, over any number of values."""
    total = dot(x, y, count & -LANES)
    for j in range(count & -LANES, count):
        total += x[j] * y[j]
    return total


@inner
def length_of(x: Pointer, count: int) -> float:
    """√Σ x², in range where the sum is not."""
    total, unit = dot_of(x, x, count), 1.0
    if not 1e-280 < total < 1e280:
        unit, total = 2.0**-600 if total > 1.0 else 2.0**600, 0.0
        for j in range(count):
            total += (unit * x[j]) ** 2
    return math.sqrt(total) / unit


@kernel
def _lengths(vectors: Matrix, out: OutVector) -> None:
    count, width = vectors.shape
    for k in range(count):
        out[k] = length_of(at(vectors, k * width), width)


@kernel
def add_rows(vectors: Matrix, weights: Vector, owners: Indices, out: OutMatrix) -> None:
    """out[owners[k]] += weights[k]·vectors[k], in order."""
    for k in range(len(vectors)):
        weight, row, target = weights[k], vectors[k], out[owners[k]]
        for j in range(len(row)):
            target[j] += weight * row[j]
