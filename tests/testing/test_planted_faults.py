"""The exported laws pass a user's sound types, and name the law that a planted fault breaks."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba import testing


def borrowed(**faults):
    """A user's manifold with the affine-invariant formulas, where a fault gets the true result to spoil."""
    kind, ours = type("Mine", (rg.Manifold,), {}), rg.SPDProduct(2, 1)
    for name in OPERATIONS:
        operation, spoil = getattr(rg, name), faults.get(name, lambda result, *_: result)
        operation.register(kind, lambda M, *rest, f=operation, spoil=spoil: spoil(f(ours, *rest), *rest))
    return kind(2, 1)


def off_course(point, *_):
    return rg.Point(1.001 * point.matrices)


OPERATIONS = {
    "inner": (lambda product, x, u, v: np.vdot(u.matrices, v.matrices), "log is as long as the distance"),
    "norm": (lambda norm, *_: norm**2, "norm is the root of inner"),
    "distance": (lambda distance, *_: 1.001 * distance, "exp goes as far as its tangent is long"),
    "geodesic": (lambda point, x, y, t: rg.Point((1 - t) * x.matrices + t * y.matrices), "geodesic divides"),
    "exp": (lambda point, x, u: rg.retract(rg.SPDProduct(2, 1), x, u), "exp and log are inverses"),
    "log": (lambda u, *_: -u, "exp and log are inverses"),
    "retract": (off_course, "retract leaves x with velocity u"),
    "transport": (lambda moved, x, y, u: u, "transport is an isometry"),
    "project": (lambda u, *_: 2 * u, "project fixes tangents"),
    "riemannian_gradient": (lambda u, x, G: rg.Tangent(G + G.mT) / 2, "represents the euclidean one"),
    "dimension": (lambda count: count + 1, "dimension counts"),
    "is_point": (lambda verdict, x: bool(np.linalg.det(x.center) > 1), "operations give points"),
    "is_tangent": (lambda verdict, *_: not verdict, "operations give tangents"),
    "random_point": (lambda x, _: rg.Point(-x.matrices), "operations give points"),
    "random_tangent": (lambda u, *_: u / 2, "random tangent has unit length"),
}


def test_a_sound_manifold_passes_every_law():
    assert (
        len(testing.check_manifold(borrowed(), 5)) == len(testing.check_manifold(rg.UnitDetProduct(3), 5)) == 19
    )


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_fault_in_any_operation_is_caught(name):
    fault, law = OPERATIONS[name]
    with pytest.raises(AssertionError, match=law):
        testing.check_manifold(borrowed(**{name: fault}), 3)


def test_a_manifold_with_no_operation_does_not_pass():
    with pytest.raises(AssertionError, match=r"no law could be tried.*has no inner"):
        testing.check_manifold(type("Bare", (rg.SPDProduct,), {})(2), 1)


@dataclass(frozen=True)
class Power(rg.Loss):
    beta: float = 0.75
    cap: float = math.inf
    bend: float = 1.0

    def value(self, q, p):
        return q**self.beta

    def slope(self, q, p):
        return self.beta * min(q, self.cap) ** (self.beta - 1)

    def curvature(self, q, p):
        return self.bend * self.beta * (self.beta - 1) * q ** (self.beta - 2)


def test_a_sound_loss_passes():
    assert len(testing.check_loss(Power(), 2, p=3)) == 9


@pytest.mark.parametrize(
    ("loss", "law"),
    [
        (Power(cap=1e4), "slope is the derivative of rho"),
        (Power(bend=1.01), "curvature is the derivative of slope"),
        (Power(beta=-1.0), "rho rises"),
        (rg.CustomLoss(lambda q: q / (1 + q), lambda q: (1 + q) ** -2), "rho is convex in log q"),
    ],
    ids=["slope", "curvature", "falling", "bounded"],
)
def test_a_fault_in_a_loss_is_caught(loss, law):
    with pytest.raises(AssertionError, match=law):
        testing.check_loss(loss, 2, p=3)


@pytest.mark.parametrize(
    ("value", "slope", "law"),
    [
        (lambda t: np.cosh(t).sum(), np.sinh, None),
        (lambda t: t @ t, lambda t: t, "slope is the gradient of psi"),
        (lambda t: t[0] ** 2, lambda t: 2 * t * (t == t[0]), "ignores order"),
        (lambda t: 100 * np.log1p(t @ t), lambda t: 200 * t / (1 + t @ t), "geodesically convex"),
    ],
)
def test_a_fault_in_a_divergence_is_caught(value, slope, law):
    mine = type("Mine", (rg.Divergence,), {"value": staticmethod(value), "slope": staticmethod(slope)})()
    if law is None:
        assert len(testing.check_divergence(mine, 3)) == 6
        return
    with pytest.raises(AssertionError, match=law):
        testing.check_divergence(mine, 5)


@dataclass(frozen=True)
class Standardise(rg.Method[rg.Model]):
    fault: str = ""


@dataclass(frozen=True, eq=False)
class Recentred(rg.Model):
    pass


@rg.storable("tests.forgetful")
@dataclass(frozen=True, eq=False)
class Forgetful(rg.Model):
    """Its factor is no field, so it is not saved."""

    factor = 1.0


rg.transform.register(Recentred, lambda model, X: X - X.mean(axis=0))
rg.transform.register(Forgetful, lambda model, X: model.factor * X)


@rg.fit.register
def _(method: Standardise, X, y=None, *, seed=0, sample_weight=None, start=None):
    rows = np.random.default_rng(None if method.fault == "unseeded" else seed).permutation(len(X))[:40]
    match method.fault:
        case "writes":
            X -= X.mean(axis=0)
        case "numbered classes":
            rows = y != 0
        case "collapses":
            return rg.Metric(np.zeros((1, X.shape[1])), X[0])
        case "no model":
            return X
        case "recentres":
            return Recentred()
        case "forgets":
            vars(model := Forgetful())["factor"] = 2.0
            return model
    return rg.Metric(np.diag(1 / X[rows].std(axis=0)), X.mean(axis=0), method=method)


def test_a_sound_method_passes():
    assert len(testing.check_method(Standardise(), examples=2)) == 7
    assert len(testing.check_method(Standardise(), lambda X, y: None, examples=2)) == 5


@pytest.mark.parametrize(
    ("fault", "law"),
    [
        ("unseeded", "the same seed gives the same model"),
        ("writes", "leave their arguments alone"),
        ("numbered classes", "the names of the classes do not matter"),
        ("collapses", "every row the same place"),
        ("no model", "not an rg.Model"),
        ("recentres", "transform maps each row by itself"),
        ("forgets", "a saved model transforms as before"),
    ],
)
def test_a_fault_in_a_method_is_caught(fault, law):
    with pytest.raises(AssertionError, match=law):
        testing.check_method(Standardise(fault), examples=2)


def test_bad_arguments_are_refused():
    for check in (testing.check_manifold, testing.check_loss, testing.check_divergence, testing.check_method):
        with pytest.raises(ValueError, match="must be a"):
            check("tyler")
    with pytest.raises(ValueError, match="examples"):
        testing.check_loss(rg.Tyler(), 0)
    with pytest.raises(ValueError, match="max_condition"):
        testing.spd_matrices(2, 1e20)
    with pytest.raises(ValueError, match="determinant 1"):
        testing.tangents(rg.UnitDetProduct(2), rg.Point([2 * np.eye(2)]))
