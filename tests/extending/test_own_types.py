"""Users' manifolds, losses, divergences and solvers."""

import inspect
import math
from dataclasses import dataclass

import numpy as np
import pytest

import rgml_numba as rg
from benchmarks import data

WINE = data.load("wine")
SOLVERS = (rg.GradientDescent(), rg.ConjugateGradient(), rg.LBFGS())
OPERATIONS = [
    *(rg.inner, rg.norm, rg.distance, rg.geodesic, rg.exp, rg.log, rg.retract, rg.transport, rg.project),
    *(rg.riemannian_gradient, rg.dimension, rg.is_point, rg.is_tangent, rg.random_point, rg.random_tangent),
]


class Borrower(rg.Manifold):
    pass


for operation in OPERATIONS:
    operation.register(Borrower, lambda M, *rest, borrowed=operation: borrowed(rg.SPDProduct(M.p), *rest))


@pytest.mark.parametrize("parent", [rg.Manifold, rg.SPDProduct, rg.UnitDetProduct, Borrower])
@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.__name__)
def test_a_manifold_never_gets_anothers_formula(parent, operation):
    x, u = rg.Point([np.eye(2)]), rg.Tangent([np.diag([1.0, -1.0])])
    arguments = [
        {"x": x, "y": x, "t": 0.5, "seed": 0}.get(name, u) for name in inspect.signature(operation).parameters
    ]
    with pytest.raises(NotImplementedError, match=f"Mine has no {operation.__name__}"):
        operation(type("Mine", (parent,), {})(2), *arguments[1:])


class Sphere(rg.Manifold):
    """Matrices of unit norm, with the least that a solver needs."""


rg.inner.register(Sphere, lambda M, x, u, v: np.vdot(u.matrices, v.matrices))
rg.retract.register(Sphere, lambda M, x, u: rg.Point((S := x.matrices + u.matrices) / np.linalg.norm(S)))
rg.project.register(Sphere, lambda M, x, S: rg.Tangent(S - np.vdot(S, x.matrices) * x.matrices))


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_the_solvers_need_only_inner_retract_and_project(solver):
    M, weights, start = Sphere(3), np.arange(1.0, 10).reshape(1, 3, 3), rg.Point(np.full((1, 3, 3), 1 / 3))

    def cost(x):
        return np.sum(weights * x.matrices**2)

    def gradient(x, weights=weights):
        return rg.project(M, x, 2 * weights * x.matrices)

    solution = rg.solve(solver, rg.Objective(M, cost, gradient), start=start)
    assert solution.converged
    assert solution.cost == pytest.approx(1)
    wrong = rg.solve(solver, rg.Objective(M, cost, lambda x: gradient(x, weights.mT)), start=start)
    assert wrong.status == "wrong_gradient"
    with pytest.raises(NotImplementedError, match="Sphere has no random_point"):
        rg.solve(solver, rg.Objective(M, cost, gradient))


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_a_constraint_that_is_never_stated_raises_no_alarm(solver):
    class Borrowed(rg.Manifold):
        pass

    for operation in (rg.inner, rg.exp, rg.transport):
        operation.register(Borrowed, lambda M, *rest, operation=operation: operation(rg.SPDProduct(3), *rest))
    unit = rg.UnitDetProduct(3)
    objective = rg.Objective(
        Borrowed(3), lambda x: x.center.trace(), lambda x: rg.project(unit, x, x.matrices @ x.matrices)
    )
    solution = rg.solve(solver, objective, start=rg.random_point(unit))
    assert solution.converged
    assert solution.cost == pytest.approx(3)


class Strict(rg.Manifold):
    """`SPDProduct`'s formulas, for arguments of the documented types only."""


TYPES = {"x": rg.Point, "y": rg.Point, "u": rg.Tangent, "v": rg.Tangent, "t": float, "seed": int}


def strictly(operation):
    def formula(M, *rest):
        _, *names = inspect.signature(operation).parameters
        assert list(map(type, rest)) == [TYPES.get(name, np.ndarray) for name in names]
        return operation(rg.SPDProduct(M.p, M.K), *rest)

    return formula


for each in OPERATIONS:
    each.register(Strict, strictly(each))


def test_every_caller_passes_an_implementation_the_documented_types():
    from rgml_numba import testing

    M, rng = Strict(2, 1), np.random.default_rng(0)
    x, goal = rg.random_point(M, rng), rg.random_point(M, np.int64(1))
    objective = rg.Objective(M, lambda x: rg.distance(M, x, goal) ** 2, lambda x: -2 * rg.log(M, x, goal))
    assert len(testing.check_manifold(M, examples=2)) == len(testing.check_manifold(rg.SPDProduct(2), 1))
    assert rg.check_gradient(M, objective.cost, objective.gradient, x)
    assert rg.check_retraction(M, x)
    assert rg.check_geodesic_convexity(M, objective.cost, chords=2)
    assert all(rg.solve(solver, objective).converged for solver in SOLVERS)
    u = rg.random_tangent(M, x, rng)
    assert rg.project(M, x, u) == rg.project(M, x, u.matrices.tolist()) == u
    assert rg.riemannian_gradient(M, x, u) == rg.riemannian_gradient(M, x, u.matrices)
    assert rg.is_point(M, rg.geodesic(M, x, goal, 1).matrices)
    assert rg.is_tangent(M, x, u.matrices)
    assert not rg.is_point(M, u)
    assert not rg.is_tangent(M, x, np.nan * u.matrices)


def test_a_solver_names_the_operation_that_it_lacks():
    class Still(rg.Manifold):
        pass

    rg.inner.register(Still, lambda M, x, u, v: np.vdot(u.matrices, v.matrices))
    objective = rg.Objective(Still(1), lambda x: x.center[0, 0], lambda x: rg.Tangent([[[1.0]]]))
    with pytest.raises(NotImplementedError, match="Still has no exp"):
        rg.solve(rg.LBFGS(), objective, start=rg.Point([[[1.0]]]))


@rg.storable("tests.student")
@dataclass(frozen=True)
class OwnStudent(rg.Loss):
    nu: float

    def value(self, q, p):
        return (self.nu + p) * math.log1p(q / self.nu)

    def slope(self, q, p):
        return (self.nu + p) / (self.nu + q)


@rg.storable("tests.squares")
@dataclass(frozen=True)
class OwnSquares(rg.Divergence):
    def value(self, t):
        return t @ t

    def slope(self, t):
        return 2 * t


@rg.storable("tests.relay")
@dataclass(frozen=True)
class Relay(rg.Solver):
    pass


@rg.solve.register
def _(solver: Relay, problem, tol, max_iter, start):
    return rg.solve(rg.ConjugateGradient(), problem, tol, max_iter, start)


@pytest.mark.parametrize(
    "options", [{"loss": OwnStudent(3.0)}, {"divergence": OwnSquares()}, {"solver": Relay()}], ids=str
)
def test_a_users_copy_of_one_of_ours_fits_the_same_metric_and_is_saved(options, tmp_path):
    method = rg.RGML(**{"loss": rg.StudentT(3.0), "tol": 1e-8} | options)
    expected = rg.transform(rg.fit(rg.RGML(rg.StudentT(3.0), tol=1e-8), *WINE), WINE[0])
    rg.save(rg.fit_many(method, *WINE, [np.arange(178)] * 2)[0], tmp_path / "model.rgml")
    loaded = rg.load(tmp_path / "model.rgml")
    assert loaded.method == method
    np.testing.assert_allclose(rg.transform(loaded, WINE[0]), expected, atol=1e-5)


def test_a_subclass_of_our_loss_or_divergence_gets_its_own_formula():
    class Doubled(rg.Gaussian):
        def value(self, q, p):
            return 2 * q

        def slope(self, q, p):
            return 2.0

    class Stiffer(rg.Riemannian):
        def value(self, t):
            return 3 * t @ t

        def slope(self, t):
            return 6 * t

    def point(*options, **more):
        problem = rg.Problem(rg.sample_differences(*WINE), *options, **more)
        return rg.solve(rg.BlockDescent(), problem, 1e-9).point.matrices

    expected = 2 * point(rg.Gaussian(), lam=0.15)
    np.testing.assert_allclose(point(Doubled(), divergence=Stiffer()), expected, rtol=1e-4)


def test_what_a_type_lacks_is_named():
    for options, cause in (
        ({"loss": type("Mine", (rg.Loss,), {})()}, "Mine has no value"),
        ({"divergence": type("Mine", (rg.Divergence,), {})()}, "Mine has no value"),
        ({"solver": type("Mine", (rg.Solver,), {})()}, "needs @rg.solve.register"),
    ):
        with pytest.raises(ValueError, match=cause):
            rg.fit(rg.RGML(**options), *WINE)


def test_a_users_loss_estimates_windows_too():
    windows = np.random.default_rng(0).standard_t(3, (5, 40, 13))
    own, ours = (rg.covariances(windows, loss=loss, tol=1e-9) for loss in (OwnStudent(3.0), rg.StudentT(3.0)))
    assert own.converged.all()
    np.testing.assert_allclose(own.matrices, ours.matrices, atol=1e-6)
