"""Laws of the cost and its gradient, for every loss and divergence."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.problems import every_objective, few_examples, settings, twin_cost
from property_tests.scenes import act, assert_tangent


@every_objective
@few_examples
@given(setting=settings(log_units=[0.0]))
def test_the_cost_equals_its_numpy_twin(loss, divergence, setting):
    problem = setting.problem(loss, divergence)
    x = setting.point(rg.manifold(problem))
    assert rg.cost(problem, x) == pytest.approx(
        twin_cost(problem, x), rel=setting.rounding, abs=setting.rounding
    )


@every_objective
@few_examples
@given(setting=settings())
def test_the_gradient_is_tangent_and_matches_finite_differences(loss, divergence, setting):
    problem = setting.problem(loss, divergence)
    M = rg.manifold(problem)
    x = setting.point(M)
    assert_tangent(M, x, rg.gradient(problem, x), setting.rounding)
    check = rg.check_gradient(
        M, partial(rg.cost, problem), partial(rg.gradient, problem), x, setting.scene.seed
    )
    assert check.passed, check.message


@every_objective
@few_examples
@given(setting=settings())
def test_the_cost_is_geodesically_convex(loss, divergence, setting):
    problem = setting.problem(loss, divergence)
    M, f = rg.manifold(problem), partial(rg.cost, problem)
    check = rg.check_geodesic_convexity(M, f, setting.scene.seed, around=setting.point(M), chords=8)
    assert check.passed, check.message


@every_objective
@few_examples
@given(setting=settings())
def test_the_cost_and_the_gradient_are_affine_equivariant(loss, divergence, setting):
    problem = setting.problem(loss, divergence)
    M = rg.manifold(problem)
    x = setting.point(M)
    C = replace(setting.scene, M=M).transformation()
    data = rg.differences([s @ C.T for s in problem.data.groups], problem.data.weights)
    moved, gradient = replace(problem, data=data, target=C @ problem.target @ C.T), rg.gradient(problem, x)
    allowed = setting.rounding * (1 + rg.norm(M, x, gradient))
    shift = 2 * np.linalg.slogdet(C).logabsdet
    assert rg.cost(moved, act(C, x)) == pytest.approx(rg.cost(problem, x) + shift, abs=allowed)
    assert rg.norm(M, act(C, x), rg.gradient(moved, act(C, x)) - act(C, gradient)) <= allowed


@given(settings(), st.floats(-20, 20))
def test_tylers_loss_ignores_the_length_of_each_difference(setting, log_scale):
    """Dividing every s by √α is multiplying A_k by α, so this includes L(αA) = L(A)."""
    problem = setting.problem(rg.Tyler(), rg.Riemannian())
    M, rng = rg.manifold(problem), setting.scene.rng(0)
    x, weights = setting.point(M), problem.data.weights
    logs = [log_scale + rng.standard_normal((len(s), 1)) for s in problem.data.groups]
    groups = [s * np.exp(log) for s, log in zip(problem.data.groups, logs, strict=True)]
    scaled = replace(problem, data=rg.differences(groups, weights))
    shift = 2 * M.p * weights @ [log.mean() for log in logs]
    assert rg.cost(scaled, x) == pytest.approx(rg.cost(problem, x) + shift, abs=setting.rounding)
    assert rg.norm(M, x, rg.gradient(scaled, x) - rg.gradient(problem, x)) <= setting.rounding
