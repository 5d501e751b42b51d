"""The checkers accept what is right and object to what is slightly wrong."""

import dataclasses

import numpy as np
import pytest

import rgml_numba as rg
from property_tests.samples import MANIFOLDS, ManifoldSample


@pytest.fixture(params=[(kind, condition) for kind in MANIFOLDS for condition in (10.0, 1e8)], ids=str)
def sample(request):
    kind, condition = request.param
    return ManifoldSample(kind(5, 2), condition, structure=0, log_units=3.0, seed=0)


def squared_distance(sample):
    """f, its gradient, and a point that is not its minimiser."""
    M, x = sample.M, sample.point()
    y = rg.exp(M, x, rg.random_tangent(M, x, 9))
    return (lambda z: rg.distance(M, z, y) ** 2), (lambda z: -2 * rg.log(M, z, y)), x


FAULTS = {
    "a tenth of a percent too long": lambda M, x, g: 1.001 * g,
    "reversed": lambda M, x, g: -g,
    "zero": lambda M, x, g: 0 * g,
    "one matrix off by 1%": lambda M, x, g: rg.Tangent(g.matrices * np.array([1, 1, 1.01])[:, None, None]),
    "slightly turned": lambda M, x, g: g + 1e-2 * rg.random_tangent(M, x, 77),
    "asymmetric": lambda M, x, g: rg.Tangent(g.matrices + 1e-3 * (np.triu(g.matrices) - np.tril(g.matrices))),
    "a multiple of the point added": lambda M, x, g: g + 1e-3 * rg.Tangent(x.matrices),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_gradient_is_caught(sample, fault):
    f, grad, x = squared_distance(sample)
    check = rg.check_gradient(sample.M, f, lambda z: FAULTS[fault](sample.M, z, grad(z)), x)
    assert not check.passed
    assert (check.errors > check.allowances).any()


@pytest.mark.parametrize(("factor", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e6)])
def test_the_verdict_does_not_depend_on_the_costs_units(sample, factor, offset):
    f, grad, x = squared_distance(sample)
    for error, expected in ((1, True), (1.001, False)):
        check = rg.check_gradient(
            sample.M, lambda z: factor * f(z) + offset, lambda z, e=error: e * factor * grad(z), x
        )
        assert check.passed is expected
    assert not rg.check_geodesic_convexity(sample.M, lambda z: offset - factor * f(z), around=x, chords=5)


def test_an_error_in_the_fifth_digit_is_caught_at_a_well_conditioned_point():
    sample = ManifoldSample(rg.SPDProduct(18, 4), 10.0, structure=0, log_units=0.0, seed=0)
    f, grad, x = squared_distance(sample)
    assert "along the gradient" in rg.check_gradient(sample.M, f, lambda z: 1.00001 * grad(z), x).message


def test_a_gradient_that_is_not_zero_at_the_minimiser_is_caught(sample):
    M, x = sample.M, sample.point()
    assert not rg.check_gradient(
        M, lambda z: rg.distance(M, z, x) ** 2, lambda z: 1e-4 * rg.random_tangent(M, z), x
    )


@pytest.mark.parametrize("p", [1, 2, 4])
def test_a_cost_that_is_constant_up_to_rounding_has_gradient_zero(p):
    M = rg.UnitDetProduct(p, 1)
    x = rg.random_point(M)
    assert rg.check_gradient(
        M, lambda z: rg.linalg.logdet(z.matrices).sum(), lambda z: rg.project(M, z, z.matrices), x
    )


def test_a_cost_that_is_not_smooth_nearby_raises_no_alarm():
    M, x = rg.SPDProduct(1), rg.Point([[[1.0]]])
    for slope, expected in ((-1.0, True), (-1.001, False)):
        check = rg.check_gradient(
            M, lambda z: abs(z.center[0, 0] - 1.002), lambda z, s=slope: rg.Tangent([[[s]]]), x
        )
        assert check.passed is expected


@pytest.mark.parametrize("value", [lambda rng: np.nan, lambda rng: np.inf, lambda rng: rng.random()])
def test_a_meaningless_cost_passes_nothing(value):
    M, rng = rg.SPDProduct(3), np.random.default_rng(0)
    assert not rg.check_gradient(M, lambda z: value(rng), lambda z: rg.random_tangent(M, z), rg.random_point(M))
    assert not rg.check_geodesic_convexity(M, lambda z: value(rng))


@pytest.mark.parametrize(
    "retraction",
    [
        lambda M, x, u: rg.exp(M, x, (1 + 0.1 * rg.norm(M, x, u)) * u),
        lambda M, x, u: rg.retract(M, x, 1.001 * u),
        lambda M, x, u: rg.Point(x.matrices + u.matrices),
        lambda M, x, u: x,
    ],
)
def test_a_retraction_of_lower_order_is_caught(sample, retraction):
    assert rg.check_retraction(sample.M, sample.point(), retraction=rg.exp)
    assert not rg.check_retraction(sample.M, sample.point(), retraction=retraction)


@pytest.mark.parametrize("kind", MANIFOLDS)
def test_costs_that_are_concave_in_a_few_directions_are_caught(kind):
    M = kind(5, 2)
    y = rg.random_point(M)
    assert rg.check_geodesic_convexity(M, lambda x: np.trace(x.center))
    assert not rg.check_geodesic_convexity(M, lambda x: np.sum((x.matrices - 5 * y.matrices) ** 2))
    assert not rg.check_geodesic_convexity(
        M, lambda x: rg.distance(M, x, y) ** 2 - 2 * np.sum(rg.linalg.logm(x.classes[1]) ** 2)
    )
    in_scale = rg.check_geodesic_convexity(
        M, lambda x: rg.distance(M, x, y) ** 2 - rg.linalg.logdet(x.center) ** 2
    )
    assert in_scale.passed is M.unit_determinant


def test_a_check_is_a_frozen_value_that_depends_only_on_its_seed():
    M = rg.SPDProduct(3, 1)
    check, again, other = (rg.check_retraction(M, rg.random_point(M), seed) for seed in (1, 1, 2))
    assert check == again != other
    assert not check.errors.flags.writeable
    with pytest.raises(dataclasses.FrozenInstanceError):
        check.passed = False
