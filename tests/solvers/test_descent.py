import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.testing.samples import definite

SOLVERS = (rg.GradientDescent(), rg.ConjugateGradient(), rg.LBFGS())
every_solver = pytest.mark.parametrize("solver", SOLVERS, ids=repr)


def bowl(M, offset=0.0):
    """A cost whose curvature differs a hundredfold between matrices, its gradient, and its minimiser."""
    target, single, weights = rg.random_point(M, 1), type(M)(M.p), np.geomspace(0.01, 1, M.K + 1)

    def f(x):
        pairs = zip(x.matrices[:, None], target.matrices[:, None], strict=True)
        return offset + weights @ [rg.distance(single, rg.Point(a), rg.Point(b)) ** 2 for a, b in pairs]

    return f, lambda x: rg.Tangent(-2 * weights[:, None, None] * rg.log(M, x, target).matrices), target


@every_solver
@pytest.mark.parametrize("kind", [rg.SPDProduct, rg.UnitDetProduct])
def test_it_converges_well_past_where_the_cost_stops_changing(solver, kind):
    M = kind(4, 3)
    f, grad, target = bowl(M, offset=100.0)
    solution = rg.solve(solver, rg.Objective(M, f, grad), tol=1e-11)
    assert solution.converged
    assert rg.distance(M, solution.point, target) < 1e-9
    assert len(solution.trace) == solution.iterations + 1
    assert solution.trace.cost[-1] == f(solution.point)
    assert solution.trace.gradient_norm[-1] == solution.gradient_norm
    assert np.diff(solution.trace.cost).max() < 1e-10


@every_solver
@pytest.mark.parametrize(
    ("tol", "max_iter", "status"), [(1e-6, 0, "max_iter"), (1e-6, 1, "max_iter"), (0, 9999, "stalled")]
)
def test_it_says_why_it_stopped_short(solver, tol, max_iter, status):
    M = rg.SPDProduct(3, 1)
    (f, grad, _), rng = bowl(M), np.random.default_rng(0)
    noisy = rg.Objective(M, f, lambda x: grad(x) + 1e-12 * rg.random_tangent(M, x, rng))
    solution = rg.solve(solver, noisy, tol, max_iter)
    assert solution.status == status
    assert solution.iterations == max_iter or status == "stalled"


@every_solver
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_a_cost_or_gradient_that_is_not_finite_is_named(solver, poison):
    M, start = rg.SPDProduct(1), rg.Point([[[1.0]]])

    def f(x):
        return x.center[0, 0]

    def grad(x):
        return rg.Tangent(x.matrices**2)

    def spoilt(function, below):
        return lambda x: function(x) * (poison if f(x) < below else 1)

    for below, reached in ((0.9, 0.9), (2.0, 1.0)):
        for objective in (rg.Objective(M, spoilt(f, below), grad), rg.Objective(M, f, spoilt(grad, below))):
            solution = rg.solve(solver, objective, start=start)
            assert solution.status == "not_finite"
            assert f(solution.point) == pytest.approx(reached)


def test_steps_stay_long_where_the_curvature_is_smaller_than_the_gradient():
    problem = rg.Problem(rg.differences([[[0.6]]]), rg.Gaussian(), divergence=rg.KullbackLeibler(reverse=True))
    solution = rg.solve(rg.GradientDescent(), problem, max_iter=100, start=rg.Point([[[0.02]], [[0.35]]]))
    assert solution.converged
    np.testing.assert_allclose(solution.point.matrices, 0.36, rtol=1e-4)


WRONG = {
    "sign": lambda M, x, g: -g,
    "halved": lambda M, x, g: g / 2,
    "zero": lambda M, x, g: 0 * g,
    "euclidean": lambda M, x, g: rg.Tangent(
        np.linalg.solve(x.matrices, np.linalg.solve(x.matrices, g.matrices).mT)
    ),
    "a term left out": lambda M, x, g: rg.Tangent(g.matrices * [[[0]], [[1]]]),
    "a term too many": lambda M, x, g: g + 0.01 * rg.Tangent(x.matrices),
}


@every_solver
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_gradient_is_named(solver, fault):
    M = rg.SPDProduct(3, 1)
    f, grad, _ = bowl(M)
    solution = rg.solve(solver, rg.Objective(M, f, lambda x: WRONG[fault](M, x, grad(x))))
    assert solution.status == "wrong_gradient"
    assert solution.cost <= solution.trace.cost[0]


@every_solver
def test_a_cost_with_few_digits_is_followed_as_far_as_its_gradient_allows(solver):
    M, T = rg.SPDProduct(5), definite(np.random.default_rng(0), 5, 1e8)

    def stein(x):
        return np.linalg.solve(x.center, T).trace() + np.linalg.slogdet(x.center).logabsdet

    assert rg.solve(solver, rg.Objective(M, stein, lambda x: rg.Tangent(x.matrices - T)), 1e-7).converged


def test_a_cost_or_gradient_of_the_wrong_kind_is_refused():
    M = rg.SPDProduct(2)
    f, grad, _ = bowl(M)
    for objective, cause in (
        (rg.Objective(M, lambda x: None, grad), "one real number"),
        (rg.Objective(M, lambda x: x.center, grad), "one real number"),
        (rg.Objective(M, f, lambda x: x), "must be a Tangent"),
        (rg.Objective(M, f, lambda x: rg.Tangent([np.eye(3)])), "does not belong"),
    ):
        with pytest.raises(ValueError, match=cause):
            rg.solve(rg.LBFGS(), objective)
    with pytest.raises(ValueError, match="BlockDescent solves only"):
        rg.solve(rg.BlockDescent(), rg.Objective(M, f, grad))
