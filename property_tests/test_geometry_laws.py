"""One suite of laws, over both manifolds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.scenes import act, assert_on_manifold, assert_tangent, scenes

fractions = st.floats(0, 1)


@given(scenes())
def test_distance_is_affine_invariant(scene):
    M, x, y = scene.M, scene.point(0), scene.point(1)
    C = scene.transformation()
    expected = pytest.approx(rg.distance(M, x, y), abs=10 * scene.rounding)
    assert rg.distance(M, act(C, x), act(C, y)) == expected


@given(scenes())
def test_inner_product_is_affine_invariant(scene):
    M, x = scene.M, scene.point()
    u, v, C = scene.tangent(x, 1), scene.tangent(x, 2), scene.transformation()
    expected = pytest.approx(rg.inner(M, x, u, v), abs=10 * scene.rounding)
    assert rg.inner(M, act(C, x), act(C, u), act(C, v)) == expected


@given(scenes(), st.floats(-3, 3))
def test_inner_product_is_symmetric_bilinear_and_gives_the_norm(scene, factor):
    M, x = scene.M, scene.point()
    u, v, w = (scene.tangent(x, draw) for draw in (1, 2, 3))
    expected = factor * rg.inner(M, x, w, u) - rg.inner(M, x, w, v)
    assert rg.inner(M, x, factor * u - v, w) == pytest.approx(expected, abs=scene.rounding)
    assert rg.norm(M, x, u) ** 2 == pytest.approx(rg.inner(M, x, u, u), rel=1e-12)


@given(scenes())
def test_distance_is_a_metric(scene):
    M, (x, y, z) = scene.M, map(scene.point, range(3))
    assert rg.distance(M, x, x) <= scene.rounding
    assert rg.distance(M, x, y) == pytest.approx(rg.distance(M, y, x), abs=scene.rounding + 1e-10)
    assert rg.distance(M, x, z) <= rg.distance(M, x, y) + rg.distance(M, y, z) + scene.rounding


@given(scenes())
def test_projection_gradient_log_and_transport_give_tangents(scene):
    M, x, y = scene.M, scene.point(0), scene.point(1)
    ambient = scene.rng(2).standard_normal(M.shape)
    for u in (
        rg.project(M, x, ambient),
        rg.project(M, x, 1e6 * x.matrices),
        rg.riemannian_gradient(M, x, ambient),
        rg.log(M, x, y),
        rg.log(M, x, x),
        rg.transport(M, y, x, scene.tangent(y)),
        scene.tangent(x),
    ):
        assert_tangent(M, x, u, scene.rounding)


@given(scenes())
def test_projection_is_orthogonal_and_fixes_tangents(scene):
    M, x = scene.M, scene.point()
    u, ambient = scene.tangent(x), rg.random_tangent(rg.SPDProduct(M.p, M.K), x, scene.seed)
    assert rg.norm(M, x, rg.project(M, x, u.matrices) - u) <= scene.rounding
    assert abs(rg.inner(M, x, ambient - rg.project(M, x, ambient.matrices), u)) <= scene.rounding


@given(scenes())
def test_riemannian_gradient_represents_the_euclidean_one(scene):
    M, x = scene.M, scene.point()
    whitener, u = np.linalg.inv(np.linalg.cholesky(x.matrices)), scene.tangent(x)
    euclidean = whitener.mT @ scene.rng(2).standard_normal(M.shape) @ whitener
    slope = rg.inner(M, x, rg.riemannian_gradient(M, x, euclidean), u)
    # A·G·A cancels twice over, so its rounding error grows faster than the condition number.
    allowed = scene.rounding * max(1, scene.condition**0.75)
    assert slope == pytest.approx(np.vdot(euclidean, u.matrices), abs=allowed)


@given(scenes(), fractions)
def test_exp_retraction_and_geodesic_stay_on_the_manifold(scene, t):
    M, x, y = scene.M, scene.point(0), scene.point(1)
    u = scene.tangent(x)
    for point in (
        rg.exp(M, x, u),
        rg.retract(M, x, u),
        rg.geodesic(M, x, y, t),
        rg.random_point(M, scene.seed),
    ):
        assert_on_manifold(M, point, 30 * scene.rounding)


@given(scenes())
def test_exp_and_log_are_inverses(scene):
    M, x = scene.M, scene.point()
    u = scene.tangent(x)
    assert rg.norm(M, x, rg.log(M, x, rg.exp(M, x, u)) - u) <= 30 * scene.rounding
    y = rg.retract(M, x, u)
    assert rg.distance(M, rg.exp(M, x, rg.log(M, x, y)), y) <= 30 * scene.rounding


@given(scenes(), fractions)
def test_a_geodesic_divides_the_distance(scene, t):
    M, x, y = scene.M, scene.point(0), scene.point(1)
    between, length, allowed = rg.geodesic(M, x, y, t), rg.distance(M, x, y), 10 * scene.rounding + 1e-10
    assert rg.norm(M, x, rg.log(M, x, y)) == pytest.approx(length, abs=allowed)
    assert rg.distance(M, x, between) == pytest.approx(t * length, abs=allowed)
    assert rg.distance(M, between, y) == pytest.approx((1 - t) * length, abs=allowed)


@given(scenes())
def test_transport_is_an_isometry_that_carries_the_geodesics_velocity(scene):
    M, x = scene.M, scene.point()
    u, v, velocity = (scene.tangent(x, draw) for draw in (1, 2, 3))
    y, allowed = rg.exp(M, x, velocity), 100 * scene.rounding
    moved_u, moved_v, moved_velocity = (rg.transport(M, x, y, w) for w in (u, v, velocity))
    assert rg.inner(M, y, moved_u, moved_v) == pytest.approx(rg.inner(M, x, u, v), abs=allowed)
    assert rg.norm(M, y, moved_velocity + rg.log(M, y, x)) <= allowed
    assert rg.norm(M, x, rg.transport(M, y, x, moved_u) - u) <= allowed


@given(scenes())
def test_the_retraction_is_of_second_order(scene):
    check = rg.check_retraction(scene.M, scene.point(), scene.seed)
    assert check.passed, check.message


@given(scenes(), st.booleans())
def test_squared_distance_has_gradient_minus_twice_log(scene, at_minimiser):
    M, x, y = scene.M, scene.point(0), scene.point(0 if at_minimiser else 1)
    check = rg.check_gradient(
        M, lambda z: rg.distance(M, z, y) ** 2, lambda z: -2 * rg.log(M, z, y), x, scene.seed
    )
    assert check.passed, check.message


@given(scenes())
def test_squared_distance_and_log_determinant_are_geodesically_convex(scene):
    M, y = scene.M, scene.point()
    for f in (lambda x: rg.distance(M, x, y) ** 2, lambda x: np.linalg.slogdet(x.matrices).logabsdet.sum()):
        check = rg.check_geodesic_convexity(M, f, scene.seed, around=y, chords=3)
        assert check.passed, check.message


@given(scenes())
def test_logs_from_the_mean_cancel_and_the_mean_is_equivariant(scene):
    x, weights = scene.point(), scene.rng(1).random(scene.M.K + 1) + 0.01
    single, C = rg.SPDProduct(scene.M.p), scene.transformation()
    mean, allowed = rg.Point([rg.riemannian_mean(x.matrices, weights)]), 10 * scene.rounding + 1e-10
    logs = [rg.log(single, mean, rg.Point([matrix])).matrices for matrix in x.matrices]
    assert rg.norm(single, mean, rg.Tangent(np.average(logs, axis=0, weights=weights))) <= allowed
    moved = rg.Point([rg.riemannian_mean(act(C, x).matrices, 7 * weights)])
    assert rg.distance(single, moved, act(C, mean)) <= allowed
    assert_on_manifold(type(scene.M)(scene.M.p), mean, allowed)


@given(scenes(), fractions)
def test_the_mean_of_two_lies_on_their_geodesic(scene, t):
    single = rg.SPDProduct(scene.M.p)
    x, y = (rg.Point([scene.point(draw).center]) for draw in (0, 1))
    mean = rg.Point([rg.riemannian_mean([x.center, y.center], [1 - t, t])])
    assert rg.distance(single, mean, rg.geodesic(single, x, y, t)) <= 10 * scene.rounding + 1e-10
