"""The suite can fail: a law that holds for the library is broken by a fault planted in it."""

from dataclasses import replace

import pytest

import rgml_numba as rg
from rgml_numba.manifolds import operations, products
from rgml_numba.testing import cost_laws, manifold_laws
from rgml_numba.testing.samples import ManifoldSample, ProblemSample

conditions = pytest.mark.parametrize("condition", [10.0, 1e8])
losses = pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=repr)


def sample_on(kind, condition):
    return ManifoldSample(kind(3, 1), condition, structure=0, log_units=0.0, seed=0)


def case_of(loss, condition, lam):
    return cost_laws.Case(
        loss, rg.Riemannian(), ProblemSample(sample_on(rg.SPDProduct, condition), lam, ridge=0.0)
    )


def assert_caught(law, example, module, name, mutant):
    law(example)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, mutant)
        with pytest.raises(AssertionError):
            law(example)


def with_half_lam(function):
    return lambda problem, *rest: function(replace(problem, lam=problem.lam / 2), *rest)


@conditions
@losses
def test_a_wrong_gradient_is_caught(loss, condition):
    law = cost_laws.the_gradient_matches_differences_of_the_cost
    assert_caught(law, case_of(loss, condition, 0.01), cost_laws, "gradient", with_half_lam(rg.gradient))


@losses
def test_a_wrong_hessian_is_caught(loss):
    law = cost_laws.the_hessian_matches_differences_of_the_gradient
    assert_caught(law, case_of(loss, 10.0, 0.01), cost_laws, "hessian", with_half_lam(rg.hessian))


@conditions
def test_a_dropped_determinant_normalisation_is_caught(condition):
    def unnormalised(M, matrices):
        return products.new_point(rg.SPDProduct(M.p, M.K), matrices)

    sample = sample_on(rg.UnitDetProduct, condition)
    assert_caught(manifold_laws.operations_give_points, sample, operations, "new_point", unnormalised)


@conditions
@losses
def test_a_concave_cost_is_caught(loss, condition):
    def with_lam_negated(problem, x):
        return 3 * rg.cost(problem, x) - 2 * rg.cost(replace(problem, lam=2 * problem.lam), x)

    law = cost_laws.the_cost_is_geodesically_convex
    assert_caught(law, case_of(loss, condition, 1.0), cost_laws, "cost", with_lam_negated)
