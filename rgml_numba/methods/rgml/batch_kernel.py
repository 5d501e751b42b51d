"""Many small fits in one call, so that threads do not queue for the GIL between them."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from rgml_numba._compiler.kernels import Indices, Matrix, OutIndices, OutMatrix, OutStack, kernel
from rgml_numba.core.outcomes import CONVERGED
from rgml_numba.covariance.existence import may_lack_minimiser
from rgml_numba.covariance.rho import LINEAR
from rgml_numba.methods.rgml.cost_options import Cost
from rgml_numba.methods.rgml.descent.iteration import AT_ONCE, descend
from rgml_numba.methods.rgml.pairs.indexed import Blocks
from rgml_numba.methods.rgml.pairs.robust_target import discount_far_pairs
from rgml_numba.methods.rgml.pairs.whitening import MEAN, whiten_and_draw

OutStacks: TypeAlias = Annotated[Any, types.Array(types.float64, 4, "C")]


@kernel
def fit_members(
    X: Matrix,
    codes: Indices,
    bounds: Indices,
    seed: int,
    pair_total: int,
    cost: Cost,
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
    p, count = X.shape[1], matrices.shape[1] - 1
    empty, no_start = np.empty(0, np.float64), np.empty((0, 0, 0), np.float64)
    for i in range(len(iterations)):
        iterations[i], first, last = -1, bounds[i], bounds[i + 1]
        outcome, fields, facts, _, has_mode[i] = whiten_and_draw(
            X[first:last], codes[first:last], count, empty, empty, empty, pair_total, seed + i, 0, 0, 1
        )
        blocks = Blocks(*fields)
        if outcome != CONVERGED or blocks.class_count < count:
            continue
        if cost.ridge > 0.0 and cost.rho.kind != LINEAR:
            discount_far_pairs(blocks, 0)
        outcome, taken, spread, _ = descend(
            blocks, cost, X[:0], tol, no_start, AT_ONCE, empty, matrices[i], components[i], traces[i]
        )
        suspect = cost.ridge == 0.0 and may_lack_minimiser(spread, p, tol)
        iterations[i] = taken if outcome == CONVERGED and not suspect else -1
        for j in range(p):
            means[i, j] = facts[MEAN, j]
