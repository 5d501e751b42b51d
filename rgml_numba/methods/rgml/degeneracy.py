"""With no ridge, RGML's cost may have no minimiser. Whatever the solver then says, the user is told why."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.values import Floats
from rgml_numba.covariance.existence import Crowding, find_crowding, may_lack_minimiser
from rgml_numba.covariance.losses import Loss
from rgml_numba.methods.rgml.cost_options import CostOptions
from rgml_numba.methods.rgml.pairs.blocks import target_factors, whitened_differences
from rgml_numba.methods.rgml.pairs.indexed import Blocks
from rgml_numba.solvers.solution import Solution, Status


def diagnosed(
    minimise: Callable[..., tuple[Solution, Floats]], blocks: Blocks, options: CostOptions, *arguments: Any
) -> tuple[Solution, Floats]:
    """The result of `minimise`, unless there is no minimiser.

    Then a solver that stopped short keeps its last point, and gets the cause as its status and message. One
    that claims to have converged, or has no point to give, raises the cause.
    """
    p, loss = blocks.p, options.loss
    try:
        solution, components = minimise(blocks, options, *arguments)
    except ValueError:
        if crowding := _crowding(blocks, loss):
            raise ValueError(str(crowding)) from None
        raise
    assert solution.point is not None
    with np.errstate(all="ignore"):
        factor, inverse = target_factors(blocks)
        traces = np.vdot(inverse, solution.point.center @ inverse) * np.square(components @ factor.T).sum()
    crowding = may_lack_minimiser(float(traces), p, solution.gradient_norm) and _crowding(blocks, loss)
    if not crowding:
        return solution, components
    if solution.converged:
        raise ValueError(str(crowding))
    return replace(solution, status=Status.NO_MINIMISER, message=str(crowding)), components


def _crowding(blocks: Blocks, loss: Loss) -> Crowding | None:
    """The pull toward the centre holds any one class, so it is the pooled differences that count."""
    groups = whitened_differences(blocks)
    counts = [len(group) for group in groups]
    with single_threaded_blas():
        return find_crowding(
            np.concatenate(groups), np.repeat(blocks.priors[: len(counts)] / counts, counts), loss
        )
