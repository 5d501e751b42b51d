"""Many small fits in one call, so that threads do not queue for the GIL between them."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from rgml_numba._compiler.kernels import Indices, Matrix, OutIndices, OutMatrix, OutStack, kernel
from rgml_numba._compiler.simd import keep_alive
from rgml_numba.covariance.existence import may_lack_minimiser
from rgml_numba.covariance.rho import LINEAR, Rho
from rgml_numba.linalg.dense import address, dot
from rgml_numba.methods.rgml.descent.iteration import begin, descend
from rgml_numba.methods.rgml.descent.workspace import CONVERGED, work_at
from rgml_numba.methods.rgml.pairs.robust_target import discount_far_pairs
from rgml_numba.methods.rgml.pairs.whitening import MEAN, READY, whiten_and_draw
from rgml_numba.methods.rgml.penalty import Penalty

OutStacks: TypeAlias = Annotated[Any, types.Array(types.float64, 4, "C")]

_UNTIL_FINISHED = 1 << 62


@kernel
def fit_members(
    X: Matrix,
    codes: Indices,
    bounds: Indices,
    seed: int,
    pair_total: int,
    rho: Rho,
    penalty: Penalty,
    unit_det: bool,
    ridge: float,
    tol: float,
    matrices: OutStacks,
    components: OutStack,
    means: OutMatrix,
    traces: OutStack,
    iterations: OutIndices,
    has_mode: OutIndices,
) -> None:
    """Fit rows `bounds[i]` to `bounds[i + 1]` with `seed + i`, exactly as a lone fit would.

    Its `iterations` are −1 if the member is awkward in any way, or does not converge within its trace.
    """
    count, ones, no_start = matrices.shape[1] - 1, np.empty(0, np.float64), np.empty((0, 0, 0), np.float64)
    p = X.shape[1]
    for i in range(len(iterations)):
        iterations[i], first, last = -1, bounds[i], bounds[i + 1]
        status, used, layout, priors, rows, pairs, frame, facts, _, has_mode[i] = whiten_and_draw(
            X[first:last], codes[first:last], count, ones, ones, ones, pair_total, seed + i, 0, 0, 1
        )
        if status != READY or used < count:
            continue
        if ridge > 0.0 and rho.kind != LINEAR:
            discount_far_pairs(count, layout, priors, rows, pairs, frame, p, 0)
        header, memory = begin(
            rho.kind, rho.factor, rho.shift, rho.knee, rho.value_address, rho.slope_address,
            penalty.lam, penalty.direction, penalty.scale_free, unit_det, ridge, tol, 0, 0, 1,
            count, layout, priors, rows, pairs, frame, no_start, matrices[i], components[i], traces[i],
        )  # fmt: skip
        _, status, taken = descend(header, _UNTIL_FINISHED, count, 0, 1)
        work = work_at(address(header))
        square = work.size * work.size
        product = dot(work.factor, work.factor, square) * dot(work.whitener, work.whitener, square)
        suspect = ridge == 0.0 and may_lack_minimiser(product, p, tol)
        keep_alive((header, memory, layout, priors, rows, pairs, frame))
        iterations[i] = taken if status == CONVERGED and not suspect else -1
        for j in range(p):
            means[i, j] = facts[MEAN, j]
