"""The kernel of `jit.mean`. A wrong shape raises, and bad values give NaN."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from rgml_numba._compiler.complex_kernels import AnySquares, real_or_complex
from rgml_numba._compiler.complex_lanes import last_part, part_count, parts_at, zero_for
from rgml_numba._compiler.kernels import inlined
from rgml_numba._compiler.sharing import header_of
from rgml_numba._compiler.simd import at, keep_alive, larger
from rgml_numba.core.outcomes import CONVERGED
from rgml_numba.core.values import Floats
from rgml_numba.linalg import lanes
from rgml_numba.linalg.definite import rounding_per_condition
from rgml_numba.linalg.dense import CACHE_LINE, aligned
from rgml_numba.linalg.jit_kernels import condition_of
from rgml_numba.manifolds.mean_derivatives import Source
from rgml_numba.manifolds.newton import MAX_ITER, TOL, descend_one, space_for

MaybeVector: TypeAlias = Annotated[Any, types.Optional(types.Array(types.float64, 1, "A", readonly=True))]

_rounding = inlined(rounding_per_condition)


@real_or_complex
def plain_mean(matrices: AnySquares, weights: MaybeVector) -> Floats:
    """The mean of unchecked matrices, or NaN. They have equal weights if there are none."""
    (total, p, columns), zero, parts = matrices.shape, zero_for(matrices, 0.0), part_count(matrices)
    if p != columns or matrices.size == 0:
        raise ValueError("As must have shape (count, p, p), and not be empty")
    if weights is not None and len(weights) != total:
        raise ValueError("weights must have one value for each matrix")
    chosen, shares, out = np.empty(total, np.int64), np.empty(total), np.empty((p, p), matrices.dtype)
    memory = np.empty(space_for(parts * p, total, total, 0, 1) + CACHE_LINE)
    count, worst, largest, whole, none = 0, 0.0, 0.0, 0.0, np.empty((0, 0, 0), np.float32)
    for k in range(total):
        shares[k] = 1.0 if weights is None else weights[k]
        condition = condition_of(matrices[k], at(memory, 0), zero) if 0.0 <= shares[k] < math.inf else math.inf
        worst, largest = larger(condition, worst), larger(shares[k], largest)
    for k in range(total):
        share = shares[k] / largest
        if share > 0.0:
            chosen[count], shares[count], count, whole = k, share, count + 1, whole + share
    for k in range(count):
        shares[k] /= whole
    usable = worst < math.inf and count > 0
    if usable:
        source = header_of(Source(matrices.real, last_part(matrices), none, none, chosen))
        outcome, gradient = descend_one(
            (0, 0, 0, 1, source, parts * p, count, count), at(shares, 0), 0.0, TOL, MAX_ITER, True,
            at(memory, 0), 0, aligned(memory), parts_at(out, 0), parts,
        )  # fmt: skip
        usable = outcome == CONVERGED or gradient <= max(TOL, _rounding(parts * p) * parts * worst)
    if not usable:
        lanes.fill(parts_at(out, 0), p * p, zero + math.nan)
    keep_alive((memory, chosen, shares))
    return out
