"""The suite can fail: a law that holds for the library is broken by a fault planted in it."""

from dataclasses import replace

import pytest

import rgml_numba as rg
from property_tests import test_geometry_laws as geometry_laws
from property_tests import test_problem_laws as problem_laws
from property_tests.problems import Setting
from property_tests.scenes import Scene
from rgml_numba.manifolds import affine_invariant, products

conditions = pytest.mark.parametrize("condition", [10.0, 1e8])
losses = pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=repr)


def scene_on(kind, condition):
    return Scene(kind(3, 1), condition, repeated=False, log_units=0.0, seed=0)


def assert_caught(law, example, module, name, mutant):
    law.hypothesis.inner_test(*example)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, mutant)
        with pytest.raises(AssertionError):
            law.hypothesis.inner_test(*example)


@conditions
@losses
def test_a_wrong_gradient_is_caught(loss, condition):
    def with_lam_for_twice_lam(problem, x, gradient=rg.gradient):
        return gradient(replace(problem, lam=problem.lam / 2), x)

    example = loss, rg.Riemannian(), Setting(scene_on(rg.SPDProduct, condition), lam=0.01, ridge=0.0)
    law = problem_laws.test_the_gradient_is_tangent_and_matches_finite_differences
    assert_caught(law, example, rg, "gradient", with_lam_for_twice_lam)


@conditions
def test_a_dropped_determinant_normalisation_is_caught(condition):
    def unnormalised(M, matrices):
        return products.new_point(rg.SPDProduct(M.p, M.K), matrices)

    scene = scene_on(rg.UnitDetProduct, condition)
    for law, example in (
        (geometry_laws.test_exp_retraction_and_geodesic_stay_on_the_manifold, (scene, 0.5)),
        (geometry_laws.test_the_retraction_is_of_second_order, (scene,)),
    ):
        assert_caught(law, example, affine_invariant, "new_point", unnormalised)


@conditions
@losses
def test_a_concave_cost_is_caught(loss, condition):
    def with_lam_negated(problem, x, cost=rg.cost):
        return 3 * cost(problem, x) - 2 * cost(replace(problem, lam=2 * problem.lam), x)

    example = loss, rg.Riemannian(), Setting(scene_on(rg.SPDProduct, condition), lam=1.0, ridge=0.0)
    assert_caught(problem_laws.test_the_cost_is_geodesically_convex, example, rg, "cost", with_lam_negated)
