"""How a solver ended."""

from dataclasses import dataclass
from enum import StrEnum

from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats
from rgml_numba.manifolds.values import Point


@storable("rgml.Status")
class Status(StrEnum):
    """Why a solver stopped."""

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    """It ran out of iterations."""
    STALLED = "stalled"
    """No step lowers the cost: the tolerance is below rounding error."""
    NO_MINIMISER = "no_minimiser"
    """The cost has none, for the reason in the solution's `message`."""


@storable("rgml.Trace")
@dataclass(frozen=True, eq=False)
class Trace(ArrayValue):
    """The cost and the gradient norm at the start and after each iteration."""

    cost: Floats
    gradient_norm: Floats

    def __len__(self) -> int:
        return len(self.cost)


@storable("rgml.Solution")
@dataclass(frozen=True, eq=False)
class Solution(ArrayValue):
    """A solver's last point and its record. `point` is None for methods that do not work on a manifold."""

    point: Point | None
    cost: float
    gradient_norm: float
    iterations: int
    status: Status
    trace: Trace
    message: str = ""

    @property
    def converged(self) -> bool:
        """Whether the tolerance was reached."""
        return self.status is Status.CONVERGED
