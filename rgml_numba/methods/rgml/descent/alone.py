"""Eq. 10 for many classes: each has a descent of its own toward a centre that stays where it is."""

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutIndices, OutStack, OutVector, Stack, kernel
from rgml_numba.methods.rgml.cost_options import Cost
from rgml_numba.methods.rgml.descent.iteration import Plan, descend
from rgml_numba.methods.rgml.pairs.indexed import FIRST_PAIR, Blocks


@kernel
def descend_alone(
    blocks: Blocks,
    cost: Cost,
    ridges: Matrix,
    tol: float,
    max_iter: int,
    plan: Plan,
    starts: Stack,
    matrices: OutStack,
    costs: OutVector,
    outcomes: OutIndices,
    iterations: OutIndices,
) -> None:
    """`starts` holds the centre, and perhaps each class's first matrix. No class changes a bit of another's."""
    p, priors, none = blocks.p, np.ones(1), np.empty(0)
    start, found = np.empty((min(len(starts), 2), p, p)), np.empty((2, p, p))
    components, trace = np.empty((p, p)), np.empty((max_iter + 1, 2))
    for k in range(blocks.class_count):
        layout = blocks.layout[k : k + 1]
        layout[0, FIRST_PAIR] = 0
        for i in range(p):
            for j in range(p):
                start[-1, i, j], start[0, i, j] = starts[min(k + 1, len(starts) - 1), i, j], starts[0, i, j]
        one = Blocks(p, 1, layout, priors, blocks.rows, blocks.pairs, blocks.factors)
        outcomes[k], iterations[k], _, _ = descend(
            one, cost, ridges[k : k + 1], tol, start, plan, none, found, components, trace
        )
        costs[k] = trace[max(iterations[k], 0), 0]
        for i in range(p):
            for j in range(p):
                matrices[k, i, j] = found[1, i, j]
