"""The solvers that need only a cost and its gradient, as values. `descent` runs them."""

from dataclasses import dataclass

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count


@dataclass(frozen=True)
class Solver:
    """A way of minimising. For every solver, `tol` bounds the norm of the Riemannian gradient.

    Subclass it as a frozen dataclass of options, and register the subclass with `rg.solve`. The implementation
    gets the `Problem` or `Objective`, and then `tol`, `max_iter` and a point `start`, by name and checked. It
    returns a `Solution`. That one registration also serves `RGML(solver=...)`.

    Examples
    --------
    >>> class TwoStages(rg.Solver):
    ...     pass
    >>> @rg.solve.register
    ... def _(solver: TwoStages, problem, tol, max_iter, start):
    ...     rough = rg.solve(rg.LBFGS(), problem, 0.1, max_iter, start)
    ...     return rg.solve(rg.BlockDescent(), problem, tol, max_iter, rough.point)
    >>> rg.fit(rg.RGML(solver=TwoStages()), X, y).solution.converged
    True
    """


@storable("rgml.GradientDescent")
@dataclass(frozen=True)
class GradientDescent(Solver):
    """The paper's Algorithms 1 and 2: θ ← R_θ(−α·grad h(θ)), on any manifold.

    α starts from Barzilai and Borwein's estimate, and is shortened until the cost falls enough.

    Examples
    --------
    >>> rg.solve(rg.GradientDescent(), rg.Problem(rg.sample_differences(X, y))).converged
    True
    """


@storable("rgml.ConjugateGradient")
@dataclass(frozen=True)
class ConjugateGradient(Solver):
    """Conjugate gradients on any manifold: d ← −g + β·d, with Hestenes and Stiefel's β = ⟨g, Δg⟩ / ⟨d, Δg⟩.

    Earlier vectors are carried to the new point by `transport`. A negative β is replaced by 0.

    Examples
    --------
    >>> rg.solve(rg.ConjugateGradient(), rg.Problem(rg.sample_differences(X, y))).converged
    True
    """


@storable("rgml.LBFGS")
@dataclass(frozen=True)
class LBFGS(Solver):
    """Limited-memory BFGS on any manifold. It usually needs the fewest evaluations of the cost.

    Parameters
    ----------
    memory
        How many of the latest steps estimate the inverse Hessian. Each is carried along by `transport`.

    Examples
    --------
    >>> rg.solve(rg.LBFGS(), rg.Problem(rg.sample_differences(X, y))).converged
    True
    """

    memory: int = 10

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory", as_count(self.memory, "memory"))
