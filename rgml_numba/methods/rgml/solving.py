"""The two solvers. Both work where the differences are whitened, and map their answer back."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_real
from rgml_numba.core.values import Floats, freeze
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.cost_options import CostOptions
from rgml_numba.methods.rgml.degeneracy import diagnosed
from rgml_numba.methods.rgml.descent import driver
from rgml_numba.methods.rgml.pairs.blocks import Blocks, blocks_of, frame_of, whitened_differences
from rgml_numba.solvers.solution import Solution, Status, Trace

if TYPE_CHECKING:
    from rgml_numba.methods.rgml.problem import Problem

TOL = 1e-6
MAX_ITER = 1000
_WORK_FOR_BLAS = 1 << 17


@dataclass(frozen=True)
class Solver:
    """For every solver, `tol` bounds the Riemannian gradient norm of eq. 19."""

    def _minimise(
        self, blocks: Blocks, p: int, options: CostOptions, tol: float, max_iter: int, start: Floats | None
    ) -> tuple[Solution, Floats]:
        raise NotImplementedError


@storable("rgml.BlockDescent")
@dataclass(frozen=True)
class BlockDescent(Solver):
    """Each A_k in closed form, then a step of the centre, with Anderson acceleration guarded by the cost."""

    _minimise = staticmethod(driver.minimise)


@storable("rgml.GradientDescent")
@dataclass(frozen=True)
class GradientDescent(Solver):
    """The paper's Algorithms 1 and 2: θ ← R_θ(−α·grad h(θ)), with α from a line search."""

    def _minimise(
        self, blocks: Blocks, p: int, options: CostOptions, tol: float, max_iter: int, start: Floats | None
    ) -> tuple[Solution, Floats]:
        # A default fit needs none of these, and starts sooner without them.
        from rgml_numba.linalg.definite import congruence
        from rgml_numba.manifolds.products import new_point, require_point
        from rgml_numba.methods.rgml.pairs.differences import Differences
        from rgml_numba.methods.rgml.problem import Problem, cost, gradient, manifold
        from rgml_numba.solvers.gradient_descent import descend

        data = Differences(whitened_differences(blocks, p), blocks.priors[: blocks.class_count])
        problem = Problem(data, options.loss, options.lam, options.ridge, np.eye(p), options.divergence)
        M, (factor, inverse) = manifold(problem), frame_of(blocks, p)
        first = np.eye(p) if start is None else congruence(inverse[None], start)
        first_point = new_point(M, np.broadcast_to(first, M.shape).copy())
        solution = descend(M, partial(cost, problem), partial(gradient, problem), first_point, tol, max_iter)

        assert solution.point is not None
        log_det = 2 * float(np.log(factor.diagonal()).sum())
        root = np.exp(-0.5 * log_det / p) if M.unit_determinant else 1.0
        components = (inverse @ require_point(M, solution.point).inverse_factor[0]).T / root
        solution = replace(
            solution,
            point=Point(congruence(root * factor[None], solution.point.matrices)),
            cost=solution.cost + log_det,
            trace=Trace(freeze(solution.trace.cost + log_det), solution.trace.gradient_norm),
        )
        return solution, np.ascontiguousarray(components)


def minimise(
    solver: Solver,
    blocks: Blocks,
    p: int,
    options: CostOptions,
    tol: float,
    max_iter: int,
    start: Floats | None,
) -> tuple[Solution, Floats]:
    """The solution, and L with LᵀL = A⁻¹, by any solver."""
    run = partial(solver._minimise, blocks, p, options, tol, max_iter, start)
    return run() if options.ridge else diagnosed(run, blocks, p, options.loss)


def check_stopping(solver: Solver, tol: float, max_iter: int) -> tuple[float, int]:
    """Validate a solver and its stopping rule."""
    if not isinstance(solver, Solver):
        raise ValueError(f"solver must be rg.BlockDescent() or rg.GradientDescent(), not {solver!r}")
    return as_real(tol, "tol", at_least=0), as_count(max_iter, "max_iter", at_least=0)


def solve(
    solver: Solver, problem: "Problem", tol: float = TOL, max_iter: int = MAX_ITER, start: Point | None = None
) -> Solution:
    """Minimise the problem's cost. A solver that stops short says so in the solution's `status`."""
    from rgml_numba.manifolds.products import require_point
    from rgml_numba.methods.rgml.problem import manifold

    M, (tol, max_iter) = manifold(problem), check_stopping(solver, tol, max_iter)
    first = None if start is None else require_point(M, start, "start").matrices
    data, frame = problem.data, problem._frame
    with blas_guard(M.p * M.p * max(map(len, data.groups)) > _WORK_FOR_BLAS):
        blocks = blocks_of(data.groups, data.weights, frame.factor[0], frame.inverse_factor[0])
        solution = minimise(solver, blocks, M.p, problem, tol, max_iter, first)[0]
    if solution.status is Status.NO_MINIMISER:
        warnings.warn(solution.message, stacklevel=2)
    return solution
