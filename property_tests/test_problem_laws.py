"""Laws of the cost and its gradient, for every loss and divergence."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.problems import every_objective, few_examples, twin_cost
from property_tests.samples import assert_tangent
from rgml_numba.testing.cost_laws import COST_LAWS, DIVERGENCE_LAWS, LOSS_LAWS, Case
from rgml_numba.testing.strategies import settings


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
def test_the_exported_laws_of_the_cost(loss, divergence, setting):
    case = Case(loss, divergence, setting)
    for law in (*LOSS_LAWS, *DIVERGENCE_LAWS, *COST_LAWS):
        law(case)
    problem, x = case.problem_and_point()
    assert_tangent(rg.manifold(problem), x, rg.gradient(problem, x), setting.rounding)


@given(settings(), st.floats(-20, 20))
def test_tylers_loss_ignores_the_length_of_each_difference(setting, log_scale):
    """Dividing every s by √α is multiplying A_k by α, so this includes L(αA) = L(A)."""
    problem = setting.problem(rg.Tyler(), rg.Riemannian())
    M, rng = rg.manifold(problem), setting.sample.rng(0)
    x, weights = setting.point(M), problem.data.weights
    logs = [log_scale + rng.standard_normal((len(s), 1)) for s in problem.data.groups]
    groups = [s * np.exp(log) for s, log in zip(problem.data.groups, logs, strict=True)]
    scaled = replace(problem, data=rg.differences(groups, weights))
    shift = 2 * M.p * weights @ [log.mean() for log in logs]
    assert rg.cost(scaled, x) == pytest.approx(rg.cost(problem, x) + shift, abs=setting.rounding)
    assert rg.norm(M, x, rg.gradient(scaled, x) - rg.gradient(problem, x)) <= setting.rounding
