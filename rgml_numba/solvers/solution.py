"""How a solver ended."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_numbers
from rgml_numba.core.values import ArrayValue, Floats, freeze
from rgml_numba.manifolds.values import Point


@storable("rgml.Status")
class Status(StrEnum):
    """Why a solver stopped. Each member equals its name in lower case.

    Attributes
    ----------
    CONVERGED
        It reached the tolerance.
    MAX_ITER
        It ran out of iterations.
    STALLED
        No step lowers the cost: the tolerance is below rounding error.
    NO_MINIMISER
        The cost has none, for the reason in the solution's `message`.
    WRONG_GRADIENT
        At the last point, the cost does not have the slope that the gradient claims.
    NOT_FINITE
        The cost or the gradient is NaN or infinite at the start, or wherever the solver tried to go next.

    Examples
    --------
    >>> rg.fit(rg.RGML(), X, y).solution.status == "converged"
    True
    """

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    STALLED = "stalled"
    NO_MINIMISER = "no_minimiser"
    WRONG_GRADIENT = "wrong_gradient"
    NOT_FINITE = "not_finite"


@storable("rgml.Trace")
@dataclass(frozen=True, eq=False)
class Trace(ArrayValue):
    """A solver's progress, at the start and after each iteration.

    Parameters
    ----------
    cost, gradient_norm
        Two sequences of equal length, which are kept as read-only arrays.

    Examples
    --------
    >>> solution = rg.fit(rg.RGML(), X, y).solution
    >>> len(solution.trace) == solution.iterations + 1, bool(solution.trace.gradient_norm[-1] <= 1e-6)
    (True, True)
    """

    cost: Floats
    gradient_norm: Floats

    def __post_init__(self) -> None:
        costs, norms = (np.array(as_numbers(values, name), np.float64) for name, values in vars(self).items())
        if costs.ndim != 1 or costs.shape != norms.shape:
            raise ValueError(
                f"a trace has one cost and one gradient norm a step, not shapes {costs.shape} and {norms.shape}"
            )
        vars(self).update(cost=freeze(costs), gradient_norm=freeze(norms))

    def __len__(self) -> int:
        return len(self.cost)


@storable("rgml.Solution")
@dataclass(frozen=True, eq=False)
class Solution(ArrayValue):
    """A solver's last point, and its record.

    Parameters
    ----------
    point
        The last point, or None for a method that does not work on a manifold.
    cost, gradient_norm
        Their values there. A small gradient does not show that a minimiser is near: `certify` does.
    iterations
        How many steps were taken.
    status
        Why the solver stopped.
    trace
        The cost and the gradient norm at each step.
    message
        The cause of the status, where there is more to say.

    Examples
    --------
    >>> solution = rg.solve(rg.BlockDescent(), rg.Problem(rg.sample_differences(X, y)), max_iter=2)
    >>> solution.converged, str(solution.status), solution.iterations
    (False, 'max_iter', 2)
    """

    point: Point | None
    cost: float
    gradient_norm: float
    iterations: int
    status: Status
    trace: Trace
    message: str = ""

    _shown = ("status", "iterations", "cost", "gradient_norm", "message", "point")

    def __post_init__(self) -> None:
        if not isinstance(self.point, Point | None) or not isinstance(self.trace, Trace):
            raise ValueError("a solution's point must be a Point or None, and its trace a Trace")
        for name in ("cost", "gradient_norm"):
            if (number := as_numbers(getattr(self, name), name)).ndim:
                raise ValueError(f"a solution's {name} must be one number, but has shape {number.shape}")
            vars(self)[name] = float(number)
        iterations = as_count(self.iterations, "iterations", at_least=0)
        vars(self).update(iterations=iterations, status=Status(self.status))

    @property
    def converged(self) -> bool:
        """Whether the tolerance was reached."""
        return self.status is Status.CONVERGED
