"""`certify`, the one entry point for proofs of how near an answer is to the exact minimiser."""

from typing import Any, overload

from numpy.typing import ArrayLike

from rgml_numba.core.values import Seed
from rgml_numba.covariance.windows import Covariances
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.certificates.certify import Certificate, certify_fit, certify_point
from rgml_numba.methods.rgml.problem import Problem
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.objective import Objective


@overload
def certify(problem: Problem | Objective, x: Point) -> Certificate: ...
@overload
def certify(
    problem: Metric, x: Any, y: Any = None, *, seed: Seed = 0, sample_weight: ArrayLike | None = None
) -> Certificate: ...
@overload
def certify(problem: Covariances, x: ArrayLike, *, channels_first: bool = False) -> Certificate: ...
def certify(
    problem: Problem | Objective | Metric | Covariances,
    x: Any,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    channels_first: bool = False,
) -> Certificate:
    """Prove that the cost has one minimiser x*, and bound the Riemannian distance from x to it.

    A solver proposes an anchor near x*. If the gradient there has norm at most g, and the Hessian is at least μ
    on a ball of radius over g/μ about it, then d(x, x*) ≤ d(x, anchor) + g/μ. Each of the three allows for
    rounding. Each Mahalanobis distance under x is then within a factor exp(bound/2) of that under x*.

    The bound is infinite where that cannot be shown: with no minimiser or several, for matrices that are nearly
    singular, and for a loss, divergence or `Objective` of your own.

    Parameters
    ----------
    problem
        A `Problem`. Or a `Metric` that `RGML` fitted, whose `solution.point` is then held to the problem that
        its method makes of the arguments below. That point comes before any shrinkage, stretch or reduction.
        Or a result of `covariances` with `centered=True`, each of whose matrices is then within the bound.
    x
        A point of `manifold(problem)`. For a metric, the X that `fit` was given. For covariances, the windows.
    y, seed, sample_weight
        For a metric, what `fit` was given.
    channels_first
        For covariances, what `covariances` was given.

    Examples
    --------
    >>> problem = rg.Problem(rg.sample_differences(X, y), rg.Tyler())
    >>> rg.certify(problem, rg.solve(rg.BlockDescent(), problem).point).bound < 1e-4
    True
    >>> rg.certify(rg.fit(rg.RGML(), X, y, seed=3), X, y, seed=3).bound < 1e-4
    True
    >>> windows = np.random.default_rng(0).standard_normal((20, 12, 4))
    >>> rg.certify(rg.covariances(windows, centered=True, lam=0.5), windows).bound < 1e-4
    True
    """
    if isinstance(problem, Metric):
        return certify_fit(problem, x, y, seed, sample_weight)
    if not isinstance(problem, Problem | Objective | Covariances):
        kind = type(problem).__name__
        raise ValueError(f"certify takes an rg.Problem, a Metric from RGML or Covariances, not a {kind}")
    if y is not None or sample_weight is not None:
        raise ValueError("a problem holds its own data: y and sample_weight are for a fitted metric")
    if not isinstance(problem, Covariances):
        return certify_point(problem, x)
    from rgml_numba.signals.proof import certify_windows

    return certify_windows(problem, x, channels_first)
