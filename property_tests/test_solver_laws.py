"""Laws of the solvers and of the fitted metric, for every loss and divergence."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.problems import LOSSES, every_objective, few_examples, name, twin_solve
from property_tests.samples import assert_on_manifold
from rgml_numba.testing.samples import CLUSTERED, EXACT, GENERIC, ManifoldSample, ProblemSample
from rgml_numba.testing.strategies import seeds, settings

SOLVERS = (rg.BlockDescent(), rg.GradientDescent(), rg.ConjugateGradient(), rg.LBFGS())


def nearness(problem, tol):
    """How far from the minimiser a gradient norm of `tol` may be: the least curvature is about λπ_k or π_k."""
    return 100 * tol / min(problem.lam, 1)


@every_objective
@few_examples
@given(setting=settings(), solver=st.sampled_from(SOLVERS))
def test_every_step_is_on_the_manifold_and_truly_reported(loss, divergence, setting, solver):
    problem = setting.problem(loss, divergence)
    M, rounding = rg.manifold(problem), setting.rounding
    for steps in range(4):
        solution = rg.solve(solver, problem, max_iter=steps, start=setting.point(M))
        x = solution.point
        assert_on_manifold(M, x, rounding)
        assert solution.cost == pytest.approx(rg.cost(problem, x), rel=rounding, abs=rounding)
        gradient_norm = rg.norm(M, x, rg.gradient(problem, x))
        assert solution.gradient_norm == pytest.approx(gradient_norm, rel=1e-6, abs=rounding + 1e-8)
        assert solution.converged == (solution.gradient_norm <= 1e-6)
        assert solution.converged or solution.iterations == steps


@every_objective
@few_examples
@given(setting=settings())
@example(setting=ProblemSample(ManifoldSample(rg.SPDProduct(2, 0), 1e8, GENERIC, 0.0, 53877651), 0.05, 0.0))
@example(setting=ProblemSample(ManifoldSample(rg.SPDProduct(2, 0), 1e8, EXACT, 0.0, 0), 0.05, 0.1))
@example(setting=ProblemSample(ManifoldSample(rg.SPDProduct(2, 0), 1e4, CLUSTERED, 0.0, 0), 10.0, 0.1))
def test_there_is_one_minimiser_from_any_start(loss, divergence, setting):
    problem = setting.problem(loss, divergence)
    M = rg.manifold(problem)
    far = replace(setting.sample, M=M, condition=min(setting.sample.condition, 1e4)).point(7)
    first, *others = (
        rg.solve(SOLVERS[0], problem, tol=1e-8, start=start) for start in (None, setting.point(M), far)
    )
    for solution in (first, *others):
        assert solution.converged
        assert (np.diff(solution.trace.cost) <= 1e-11 * (1 + np.abs(solution.trace.cost[1:]))).all()
        assert rg.distance(M, solution.point, first.point) <= nearness(problem, 1e-8) + setting.rounding


@every_objective
@few_examples
@given(setting=settings(lams=[0.05, 1.0]), other=st.sampled_from(SOLVERS[1:]))
def test_every_solver_finds_the_same_minimiser(loss, divergence, setting, other):
    problem = setting.problem(loss, divergence)
    M = rg.manifold(problem)
    fast, plain = (rg.solve(solver, problem, start=setting.point(M)) for solver in (SOLVERS[0], other))
    assert plain.converged
    assert np.diff(plain.trace.cost).max(initial=0) <= 1e-11
    assert plain.cost == pytest.approx(fast.cost, abs=1e-8 + setting.rounding)
    assert rg.distance(M, plain.point, fast.point) <= nearness(problem, 1e-6) + setting.rounding


@pytest.mark.parametrize("loss", LOSSES, ids=name)
@few_examples
@given(setting=settings(lams=[0.05, 0.5], conditions=[1.0, 10.0], log_units=[0.0]))
def test_the_compiled_solver_equals_its_numpy_twin(loss, setting):
    problem = setting.problem(loss, rg.Riemannian())
    M = rg.manifold(problem)
    assert (
        rg.distance(M, rg.solve(SOLVERS[0], problem, tol=1e-10).point, twin_solve(problem, setting.point(M)))
        < 1e-6
    )


@given(settings(), st.sampled_from(LOSSES))
def test_the_gradient_check_raises_no_alarm_at_the_minimiser(setting, loss):
    problem = setting.problem(loss, rg.Riemannian())
    x = rg.solve(SOLVERS[0], problem, tol=1e-12).point
    check = rg.check_gradient(rg.manifold(problem), partial(rg.cost, problem), partial(rg.gradient, problem), x)
    assert check.passed, check.message


@every_objective
@few_examples
@given(setting=settings(), seed=seeds)
@example(
    setting=ProblemSample(ManifoldSample(rg.SPDProduct(9, 0), 1e8, GENERIC, 0.0, 0), 10.0, 0.0), seed=154740
)
def test_the_fitted_metric_is_affine_equivariant(loss, divergence, setting, seed):
    rng, (count, p, _) = np.random.default_rng(seed), setting.sample.M.shape
    y = rng.permutation(np.arange(30 * p * count) % count)
    X = (
        rng.standard_normal((len(y), p)) * rng.uniform(0.5, 2, (count, p))[y]
        + rng.standard_normal((count, p))[y]
    )
    C = setting.factor @ np.linalg.qr(rng.standard_normal((p, p))).Q
    method = rg.RGML(loss, setting.lam, setting.ridge, tol=1e-9, divergence=divergence)
    plain, moved = (rg.fit(method, rows, y, seed=seed) for rows in (X, (X + 5) @ C.T))
    # Under unit determinants, the metric cannot follow a change of volume.
    volume = abs(np.linalg.det(C)) ** (1 / p) if loss.scale_invariant else 1
    pulled_back = moved.components @ C / volume
    np.testing.assert_allclose(
        pulled_back.T @ pulled_back, rg.mahalanobis_matrix(plain), atol=1e-5 + setting.rounding
    )
