"""`solve`, and how each solver meets RGML's cost: where the differences are whitened."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, singledispatch
from typing import TYPE_CHECKING, Any

import numpy as np

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.generic import entry_point_for
from rgml_numba.core.progress import Progress
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_real
from rgml_numba.core.values import Floats
from rgml_numba.linalg.routines import is_wide
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.cost_options import CostOptions
from rgml_numba.methods.rgml.degeneracy import diagnosed
from rgml_numba.methods.rgml.descent import driver
from rgml_numba.methods.rgml.divergences import has_kernel
from rgml_numba.methods.rgml.pairs.blocks import blocks_of, target_factors, whitened_differences
from rgml_numba.methods.rgml.pairs.indexed import Blocks
from rgml_numba.solvers.solution import Solution, Status, Trace
from rgml_numba.solvers.solver import LBFGS, ConjugateGradient, Solver
from rgml_numba.solvers.solver import GradientDescent as GradientDescent

# A default fit needs neither the plain cost nor the geometry, and starts sooner without them.
if TYPE_CHECKING:
    from rgml_numba.methods.rgml.problem import Problem
    from rgml_numba.solvers.objective import Objective

TOL = 1e-6
MAX_ITER = 1000
_WORK_FOR_BLAS = 1 << 17


@storable("rgml.BlockDescent")
@dataclass(frozen=True)
class BlockDescent(Solver):
    """The compiled solver for a `Problem`, and the fastest by far.

    It finds each A_k in closed form and then moves the centre, with Anderson acceleration guarded by the cost.

    Examples
    --------
    >>> rg.solve(rg.BlockDescent(), rg.Problem(rg.sample_differences(X, y))).converged
    True
    """


@singledispatch
def _solve(solver: object, problem: Any, tol: float, max_iter: int, start: Point | None) -> Solution:
    """The table of solvers. `check_stopping` keeps out what it lacks."""
    raise NotImplementedError


@entry_point_for(_solve)
def solve(
    solver: Solver,
    problem: "Problem | Objective",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    start: Point | None = None,
) -> Solution:
    """Minimise a cost. `@rg.solve.register` adds a `Solver` of your own.

    A solver that stops short says why in the solution's `status`. `GradientDescent`, `ConjugateGradient` and
    `LBFGS` also hold the gradient against the cost, at the start and at the end.

    Parameters
    ----------
    solver
        `LBFGS()`, `ConjugateGradient()`, `GradientDescent()` or, for a `Problem` only, `BlockDescent()`.
    problem
        RGML's `Problem`, or an `Objective` of your own.
    tol
        The norm of the Riemannian gradient at which to stop.
    max_iter
        The most iterations to take.
    start
        The first point. By default it comes from a problem's data, and is `random_point(M)` for an objective.

    Examples
    --------
    >>> problem = rg.Problem(rg.sample_differences(X, y), rg.Tyler())
    >>> fast, general = rg.solve(rg.BlockDescent(), problem), rg.solve(rg.LBFGS(), problem)
    >>> rg.distance(rg.manifold(problem), fast.point, general.point) < 1e-4
    True
    """
    from rgml_numba.manifolds.membership import random_point, require_member
    from rgml_numba.manifolds.products import matrices_of
    from rgml_numba.methods.rgml.problem import Problem, manifold

    M, (tol, max_iter) = manifold(problem), check_stopping(solver, tol, max_iter)
    if start is not None:
        matrices_of(M, start, Point, "start")
        start = start if isinstance(start, Point) else Point(start)
        require_member(M, start, "start")
    if not isinstance(problem, Problem):
        return _solve(solver, problem, tol=tol, max_iter=max_iter, start=start or random_point(M))
    # Our solvers get the problem in whitened coordinates, whereas a user's own gets the one that was passed.
    if _solve.dispatch(type(solver)) not in (_by_gradients, _by_block_descent):
        start = start or _point_of(problem, problem._target.matrices)
        return _solve(solver, problem, tol=tol, max_iter=max_iter, start=start)
    solution = solve_problem(solver, problem, tol, max_iter, start.matrices if start else None)
    if solution.status is Status.NO_MINIMISER:
        warnings.warn(solution.message, stacklevel=2)
    return solution


@solve.register(GradientDescent | ConjugateGradient | LBFGS)
def _by_gradients(solver: Solver, problem: Any, tol: float, max_iter: int, start: Point) -> Solution:
    from rgml_numba.methods.rgml.problem import as_objective
    from rgml_numba.solvers.descent import descend

    return descend(solver, as_objective(problem), start, tol, max_iter)


@solve.register
def _by_block_descent(solver: BlockDescent, problem: Any, tol: float, max_iter: int, start: Point) -> Solution:
    """For what the compiled solver lacks: a divergence of the user's own, or an `Objective`."""
    if not hasattr(problem, "divergence"):
        raise ValueError("BlockDescent solves only an rg.Problem: for an Objective, use rg.LBFGS()")
    return _by_gradients(LBFGS(), problem, tol, max_iter, start)


def solve_problem(
    solver: Solver, problem: "Problem", tol: float, max_iter: int, start: Floats | None
) -> Solution:
    """Minimise over a problem's own differences."""
    data, target, p = problem.data, problem._target, problem.data.groups[0].shape[1]
    with blas_guard(is_wide(p) or p * p * max(map(len, data.groups)) > _WORK_FOR_BLAS):
        blocks = blocks_of(data.groups, data.weights, target.factor[0], target.inverse_factor[0])
        return minimiser(solver, problem)(blocks, problem, tol, max_iter, start, None)[0]


def check_stopping(solver: Solver, tol: float, max_iter: int) -> tuple[float, int]:
    """Validate a solver and its stopping rule."""
    if _solve.dispatch(type(solver)) is _solve.registry[object]:
        raise ValueError(
            f"solver must be a value such as rg.BlockDescent() or rg.LBFGS(), not {solver!r:.100}; "
            "a solver of your own needs @rg.solve.register"
        )
    return as_real(tol, "tol", at_least=0), as_count(max_iter, "max_iter", at_least=0)


def minimiser(solver: Solver, options: CostOptions) -> Callable[..., tuple[Solution, Floats]]:
    """The function that runs this solver on whitened pairs. It is called as `driver.minimise` is."""
    is_compiled = _solve.dispatch(type(solver)) is _by_block_descent and has_kernel(options.divergence)
    minimise = driver.minimise if is_compiled else partial(_minimise_whitened, solver)
    return minimise if options.ridge else partial(diagnosed, minimise)


def whitened_problem(blocks: Blocks, options: CostOptions) -> "Problem":
    """The problem that the blocks hold, in their own coordinates."""
    from rgml_numba.methods.rgml.pairs.differences import Differences
    from rgml_numba.methods.rgml.problem import Problem

    data = Differences(whitened_differences(blocks), blocks.priors[: blocks.class_count])
    return Problem(data, options.loss, options.lam, options.ridge, np.eye(blocks.p), options.divergence)


def _minimise_whitened(
    solver: Solver,
    blocks: Blocks,
    options: CostOptions,
    tol: float,
    max_iter: int,
    start: Floats | None,
    progress: Progress,
) -> tuple[Solution, Floats]:
    from rgml_numba.linalg.definite import congruence
    from rgml_numba.manifolds.products import require_point
    from rgml_numba.methods.rgml.problem import manifold

    p, problem, (factor, inverse) = blocks.p, whitened_problem(blocks, options), target_factors(blocks)
    first = _point_of(problem, np.eye(p) if start is None else congruence(inverse[None], start))
    with blas_guard(True):
        solution = _solve(solver, problem, tol=tol, max_iter=max_iter, start=first)
    if not isinstance(solution, Solution) or solution.point is None:
        raise ValueError(f"the solver {type(solver).__name__} must return an rg.Solution that has a point")

    M, log_det = manifold(problem), 2 * float(np.log(factor.diagonal()).sum())
    root = np.exp(-0.5 * log_det / p) if M.unit_determinant else 1.0
    components = (inverse @ require_point(M, solution.point, "the solver's point").inverse_factor[0]).T / root
    solution = replace(
        solution,
        point=Point(congruence(root * factor[None], solution.point.matrices)),
        cost=solution.cost + log_det,
        trace=Trace(solution.trace.cost + log_det, solution.trace.gradient_norm),
    )
    return solution, np.ascontiguousarray(components)


def _point_of(problem: "Problem", matrices: Floats) -> Point:
    """From a matrix for each place, or one for them all."""
    from rgml_numba.manifolds.products import new_point
    from rgml_numba.methods.rgml.problem import manifold

    M = manifold(problem)
    return new_point(M, np.broadcast_to(matrices, M.shape).copy())
