"""The exported laws of every manifold, and those of the affine-invariant metric, over both of ours."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.samples import MANIFOLDS, assert_on_manifold, assert_tangent
from rgml_numba import testing
from rgml_numba.testing.manifold_laws import MANIFOLD_LAWS, points_reached, tangents_reached
from rgml_numba.testing.samples import act
from rgml_numba.testing.strategies import manifold_samples

fractions = st.floats(0, 1)


@pytest.mark.parametrize("law", MANIFOLD_LAWS, ids=lambda law: law.__name__)
@given(sample=manifold_samples())
def test_the_exported_laws(law, sample):
    law(sample)


@given(manifold_samples())
def test_points_and_tangents_meet_their_constraints_by_numpys_account(sample):
    M, x = sample.M, sample.point()
    for point in (*points_reached(sample).values(), rg.random_point(M, sample.seed)):
        assert_on_manifold(M, point, 30 * sample.rounding)
    for u in (*tangents_reached(sample).values(), rg.project(M, x, 1e6 * x.matrices), rg.log(M, x, x)):
        assert_tangent(M, x, u, sample.rounding)


@given(st.sampled_from(MANIFOLDS), st.integers(1, 5), st.data())
def test_exp_undoes_log_from_any_point_that_a_step_reaches(kind, p, data):
    M = kind(p, 1)
    x = data.draw(testing.points(M))
    y = rg.retract(M, x, data.draw(testing.tangents(M, x)))
    assert rg.distance(M, rg.exp(M, x, rg.log(M, x, y)), y) <= 1e-9


@given(testing.spd_matrices(4, max_condition=1e6), testing.spd_matrices(4))
def test_inversion_is_an_isometry(A, B):
    assert np.linalg.cond(A) <= 1.001e6
    M, (x, y, x_inverse, y_inverse) = rg.SPDProduct(4), [rg.Point([S]) for S in (A, B, *np.linalg.inv([A, B]))]
    assert rg.distance(M, x_inverse, y_inverse) == pytest.approx(rg.distance(M, x, y), abs=1e-7)


@given(manifold_samples())
def test_distance_is_affine_invariant(sample):
    M, x, y = sample.M, sample.point(0), sample.point(1)
    C = sample.transformation()
    expected = pytest.approx(rg.distance(M, x, y), abs=10 * sample.rounding)
    assert rg.distance(M, act(C, x), act(C, y)) == expected


@given(manifold_samples())
def test_inner_product_is_affine_invariant(sample):
    M, x = sample.M, sample.point()
    u, v, C = sample.tangent(x, 1), sample.tangent(x, 2), sample.transformation()
    expected = pytest.approx(rg.inner(M, x, u, v), abs=10 * sample.rounding)
    assert rg.inner(M, act(C, x), act(C, u), act(C, v)) == expected


@given(manifold_samples())
def test_projection_is_orthogonal_and_fixes_tangents(sample):
    M, x = sample.M, sample.point()
    u, ambient = sample.tangent(x), rg.random_tangent(rg.SPDProduct(M.p, M.K), x, sample.seed)
    assert rg.norm(M, x, rg.project(M, x, u.matrices) - u) <= sample.rounding
    assert abs(rg.inner(M, x, ambient - rg.project(M, x, ambient.matrices), u)) <= sample.rounding


@given(manifold_samples())
def test_the_retraction_is_of_second_order(sample):
    check = rg.check_retraction(sample.M, sample.point(), sample.seed)
    assert check.passed, check.message


@given(manifold_samples(), st.booleans())
def test_squared_distance_has_gradient_minus_twice_log(sample, at_minimiser):
    M, x, y = sample.M, sample.point(0), sample.point(0 if at_minimiser else 1)
    check = rg.check_gradient(
        M, lambda z: rg.distance(M, z, y) ** 2, lambda z: -2 * rg.log(M, z, y), x, sample.seed
    )
    assert check.passed, check.message


@given(manifold_samples())
def test_squared_distance_and_log_determinant_are_geodesically_convex(sample):
    M, y = sample.M, sample.point()
    for f in (lambda x: rg.distance(M, x, y) ** 2, lambda x: np.linalg.slogdet(x.matrices).logabsdet.sum()):
        check = rg.check_geodesic_convexity(M, f, sample.seed, around=y, chords=3)
        assert check.passed, check.message


@given(manifold_samples())
def test_logs_from_the_mean_cancel_and_the_mean_is_equivariant(sample):
    x, weights = sample.point(), sample.rng(1).random(sample.M.K + 1) + 0.01
    single, C = rg.SPDProduct(sample.M.p), sample.transformation()
    mean, allowed = rg.Point([rg.riemannian_mean(x.matrices, weights)]), 10 * sample.rounding + 1e-10
    logs = [rg.log(single, mean, rg.Point([matrix])).matrices for matrix in x.matrices]
    assert rg.norm(single, mean, rg.Tangent(np.average(logs, axis=0, weights=weights))) <= allowed
    moved = rg.Point([rg.riemannian_mean(act(C, x).matrices, 7 * weights)])
    assert rg.distance(single, moved, act(C, mean)) <= allowed
    assert_on_manifold(type(sample.M)(sample.M.p), mean, allowed)


@given(manifold_samples(), fractions)
def test_the_mean_of_two_lies_on_their_geodesic(sample, t):
    single = rg.SPDProduct(sample.M.p)
    x, y = (rg.Point([sample.point(draw).center]) for draw in (0, 1))
    mean = rg.Point([rg.riemannian_mean([x.center, y.center], [1 - t, t])])
    assert rg.distance(single, mean, rg.geodesic(single, x, y, t)) <= 10 * sample.rounding + 1e-10
