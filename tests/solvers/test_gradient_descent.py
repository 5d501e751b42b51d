import numpy as np
import pytest

import rgml_numba as rg
from property_tests.scenes import MANIFOLDS
from rgml_numba.solvers.gradient_descent import descend


def bowl(M, offset=0.0):
    """A cost whose curvature differs a hundredfold between matrices, its gradient, and its minimiser."""
    target, single, weights = rg.random_point(M, 1), type(M)(M.p), np.geomspace(0.01, 1, M.K + 1)

    def f(x):
        pairs = zip(x.matrices[:, None], target.matrices[:, None], strict=True)
        return offset + weights @ [rg.distance(single, rg.Point(a), rg.Point(b)) ** 2 for a, b in pairs]

    return f, lambda x: rg.Tangent(-2 * weights[:, None, None] * rg.log(M, x, target).matrices), target


@pytest.mark.parametrize("kind", MANIFOLDS)
def test_it_converges_well_past_where_the_cost_stops_changing(kind):
    M = kind(4, 3)
    f, grad, target = bowl(M, offset=100.0)
    solution = descend(M, f, grad, rg.random_point(M), tol=1e-11, max_iter=1000)
    assert solution.converged
    assert rg.distance(M, solution.point, target) < 1e-9
    assert len(solution.trace) == solution.iterations + 1
    assert (solution.trace.cost[-1], solution.trace.gradient_norm[-1]) == (
        f(solution.point),
        solution.gradient_norm,
    )
    assert np.diff(solution.trace.cost).max() < 1e-10


@pytest.mark.parametrize(
    ("tol", "max_iter", "status"), [(1e-6, 0, "max_iter"), (1e-6, 3, "max_iter"), (0, 9999, "stalled")]
)
def test_it_says_why_it_stopped_short(tol, max_iter, status):
    M = rg.SPDProduct(3, 1)
    (f, grad, _), rng = bowl(M), np.random.default_rng(0)
    solution = descend(
        M, f, lambda x: grad(x) + 1e-12 * rg.random_tangent(M, x, rng), rg.random_point(M), tol, max_iter
    )
    assert solution.status == status
    assert solution.iterations == max_iter or status == "stalled"


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_the_line_search_accepts_only_finite_costs(poison):
    M, start = rg.SPDProduct(1), rg.Point([[[1.0]]])
    solution = descend(
        M,
        lambda x: poison if x.center[0, 0] < 0.9 else x.center[0, 0],
        lambda x: rg.Tangent(x.matrices**2),
        start,
        1e-6,
        500,
    )
    assert solution.status == "stalled"
    assert solution.cost == pytest.approx(0.9)
    with pytest.raises(ValueError, match="cost at the start"):
        descend(M, lambda x: poison, lambda x: rg.Tangent(x.matrices), start, 1e-6, 500)


def test_steps_stay_long_where_the_curvature_is_smaller_than_the_gradient():
    problem = rg.Problem(rg.differences([[[0.6]]]), rg.Gaussian(), divergence=rg.KullbackLeibler(reverse=True))
    solution = rg.solve(rg.GradientDescent(), problem, max_iter=100, start=rg.Point([[[0.02]], [[0.35]]]))
    assert solution.converged
    np.testing.assert_allclose(solution.point.matrices, 0.36, rtol=1e-4)


def test_a_gradient_that_points_the_wrong_way_stalls():
    M = rg.SPDProduct(3, 1)
    f, grad, _ = bowl(M)
    solution = descend(M, f, lambda x: -grad(x), rg.random_point(M), 1e-6, 1000)
    assert solution.status == "stalled"
    assert solution.cost == pytest.approx(solution.trace.cost[0], abs=1e-10)
