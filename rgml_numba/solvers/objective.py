"""A user's own cost on a manifold."""

from collections.abc import Callable
from dataclasses import dataclass

from rgml_numba.core.storable import tagged
from rgml_numba.manifolds.manifold import Manifold, require_manifold
from rgml_numba.manifolds.values import Point, Tangent


@tagged("rgml.Objective")
@dataclass(frozen=True)
class Objective:
    """A smooth cost on a manifold, for `solve` to minimise.

    Parameters
    ----------
    M
        The manifold, built in or your own.
    cost
        A function from a `Point` to a float.
    gradient
        A function from a `Point` to the Riemannian gradient there, a `Tangent`. `riemannian_gradient` gives it
        from the Euclidean one. Our solvers call it only just after `cost` at the same point.

    Examples
    --------
    >>> M = rg.SPDProduct(3)
    >>> goal = rg.random_point(M, seed=1)
    >>> objective = rg.Objective(M, lambda x: rg.distance(M, x, goal) ** 2, lambda x: -2 * rg.log(M, x, goal))
    >>> solution = rg.solve(rg.ConjugateGradient(), objective, start=rg.Point([np.eye(3)]))
    >>> solution.converged, rg.distance(M, solution.point, goal) < 1e-6
    (True, True)
    """

    M: Manifold
    cost: Callable[[Point], float]
    gradient: Callable[[Point], Tangent]

    def __post_init__(self) -> None:
        require_manifold(self.M)
        if not callable(self.cost) or not callable(self.gradient):
            raise ValueError("cost and gradient must be functions of a Point")
