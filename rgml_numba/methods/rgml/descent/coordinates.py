"""Moving matrices between the caller's coordinates and the solver's, in which the target is the identity."""

import math

from rgml_numba._compiler.kernels import compact, inner
from rgml_numba._compiler.simd import Pointer, at
from rgml_numba.linalg.dense import fill, scale, scale_rows, set_identity
from rgml_numba.linalg.routines import congruence, cross, factor_and_invert
from rgml_numba.linalg.stacks import copy_square
from rgml_numba.methods.rgml.descent.triangles import times_upper
from rgml_numba.methods.rgml.descent.workspace import Work, scratch_of, spectrum_of, square_of


@compact
def import_start(work: Work, index: int, out: Pointer, spare: Pointer) -> None:
    """Starting matrix `index`. The centre stands in for a missing class, and the identity for the centre."""
    p, size = work.p, work.size
    set_identity(out, p)
    if work.start_count:
        copy_square(at(work.start, p * p * (index if index < work.start_count else 0)), p, out, size, p)
        congruence(work.gemm, square_of(work, work.factors, 1), out, out, spare, size)


@inner
def factorise(work: Work, a: Pointer, factor: Pointer, whitener: Pointer) -> float:
    """U and U⁻¹ with UᵀU = a, after scaling a onto the manifold. Returns log|a|, or NaN if not definite."""
    square = work.size * work.size
    scale(1.0, a, factor, square)
    log_det = factor_and_invert(work.gemm, factor, whitener, work.p)
    if work.penalty.unit_det:
        root = math.exp(-0.5 * log_det / work.p)
        scale(root, factor, factor, square)
        scale(1.0 / root, whitener, whitener, square)
        scale(root * root, a, a, square)
        log_det *= 0.0
    return log_det


@compact
def _export_gram(work: Work, root: Pointer, index: int, spare: Pointer) -> None:
    p, size = work.p, work.size
    cross(work.gemm, root, root, spare, size, size)
    out = at(work.matrices, index * p * p)
    for i in range(p):
        for j in range(i + 1):
            out[i * p + j] = out[j * p + i] = spare[i * size + j]


@compact
def export_center(work: Work) -> None:
    """Write A and L with LᵀL = A⁻¹, and leave A's factor in the caller's coordinates in `target`."""
    p, size, scratch = work.p, work.size, scratch_of(work, 0)
    root = math.exp(-0.5 * work.target_log_det / p) if work.penalty.unit_det else 1.0
    times_upper(work.gemm, work.factor, work.factors, work.target, size, size)
    scale(root, work.target, work.target, size * size)
    _export_gram(work, work.target, 0, scratch.square)
    times_upper(work.gemm, square_of(work, work.factors, 1), work.whitener, scratch.square, size, size)
    for i in range(p):
        for j in range(p):
            work.components[i * p + j] = scratch.square[j * size + i] / root


@compact
def export_class(work: Work, k: int, thread: int) -> None:
    """Write A_k = Uᵀ Vᵀ diag(eᵗ) V U, after `export_center`."""
    size, scratch, roots = work.size, scratch_of(work, thread), spectrum_of(work, k).curvature
    fill(roots, size, 0.0)
    for i in range(work.p):
        roots[i] = 1.0 / math.sqrt(spectrum_of(work, k).decay[i])
    times_upper(work.gemm, square_of(work, work.eigenvectors, k), work.target, scratch.square, size, size)
    scale_rows(roots, scratch.square, scratch.square, size, size)
    _export_gram(work, scratch.square, k + 1, scratch.other)
