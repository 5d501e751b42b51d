import dataclasses
import math

import numpy as np
import pytest

import rgml_numba as rg

SOLVERS = [rg.BlockDescent(), rg.GradientDescent()]
LOSSES = [rg.Gaussian(), rg.Tyler()]


def groups(p=4, sizes=(30, 45, 17), seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_t(4, (n, p)) @ (np.eye(p) + 0.5 * rng.normal(size=(p, p)) / p**0.5) for n in sizes]


def gap(a, b):
    return rg.distance(rg.SPDProduct(len(a), 0), rg.Point([a]), rg.Point([b]))


def true_gradient_norm(problem, point):
    return rg.norm(rg.manifold(problem), point, rg.gradient(problem, point))


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("name", ["iris", "wine", "vehicle"])
def test_matches_the_authors_minimiser(shared, name, loss, solver):
    with np.load(shared / "reference" / "solutions" / f"{name}_{type(loss).__name__.lower()}.npz") as file:
        problem = rg.Problem(rg.differences(file["differences"], file["weights"]), loss, float(file["lam"]))
        solution = rg.solve(solver, problem)
        assert solution.converged
        assert solution.cost == pytest.approx(float(file["cost"]), abs=1e-8)
        assert gap(solution.point.center, file["center"]) < 2e-4
    assert rg.cost(problem, solution.point) == pytest.approx(solution.cost, abs=1e-10)
    assert true_gradient_norm(problem, solution.point) <= 1e-6
    assert np.diff(solution.trace.cost).max() < 1e-12
    assert len(solution.trace) == solution.iterations + 1


@pytest.mark.parametrize("p", [55, 57, 130], ids=["jacobi", "ql", "bisection"])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_each_engine_reports_the_true_cost_and_gradient(p, loss):
    problem = rg.Problem(rg.differences(groups(p, (40, 3 * p))), loss, ridge=0.02)
    solution = rg.solve(rg.BlockDescent(), problem)
    assert solution.converged
    assert solution.cost == pytest.approx(rg.cost(problem, solution.point), abs=1e-9)
    assert solution.gradient_norm == pytest.approx(true_gradient_norm(problem, solution.point), rel=1e-2)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_running_out_of_iterations_is_reported(solver):
    problem = rg.Problem(rg.differences(groups()), rg.Tyler())
    solution = rg.solve(solver, problem, max_iter=2)
    assert (solution.status, solution.converged, solution.iterations) == ("max_iter", False, 2)
    assert solution.gradient_norm == pytest.approx(true_gradient_norm(problem, solution.point))


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_a_tolerance_below_rounding_stalls_soon_at_the_minimiser(loss):
    problem = rg.Problem(rg.differences(groups()), loss)
    solution = rg.solve(rg.BlockDescent(), problem, tol=0, max_iter=10**9)
    assert solution.status == "stalled"
    assert solution.iterations < 300
    assert true_gradient_norm(problem, solution.point) < 1e-11


def test_without_a_minimiser_only_the_ridge_converges():
    flat = groups()
    for group in flat:
        group[2:, 0] = 0
    with pytest.warns(UserWarning, match="too many differences lie in a subspace"):
        assert not rg.solve(rg.BlockDescent(), rg.Problem(rg.differences(flat), rg.Tyler())).converged
    assert rg.solve(rg.BlockDescent(), rg.Problem(rg.differences(flat), rg.Tyler(), ridge=0.02)).converged


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_tyler_ignores_the_length_of_a_wild_difference(solver):
    tame, wild = groups(), groups()
    wild[0][0] *= 1e12
    first, second = (rg.solve(solver, rg.Problem(rg.differences(data), rg.Tyler())) for data in (tame, wild))
    assert second.converged
    assert gap(first.point.center, second.point.center) < 1e-4


@pytest.mark.parametrize("lam", [1e-4, 1.0, 1e4])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_extreme_lambdas_converge(loss, lam):
    problem = rg.Problem(rg.differences(groups()), loss, lam)
    assert true_gradient_norm(problem, rg.solve(rg.BlockDescent(), problem).point) <= 1.01e-6


def test_one_gaussian_class_gives_its_scatter_plus_the_ridge():
    (s,), target = groups(sizes=[30]), np.diag([1.0, 2, 3, 4])
    solution = rg.solve(
        rg.BlockDescent(), rg.Problem(rg.differences([s]), rg.Gaussian(), 1, 0.5, target), 1e-10
    )
    expected = s.T @ s / 30 + 0.5 / 4 * np.mean(s**2 @ (1 / target.diagonal())) * target
    np.testing.assert_allclose(solution.point.center, expected, rtol=1e-8)


@pytest.mark.parametrize("reverse", [False, True])
def test_kullback_leibler_centres_are_arithmetic_and_harmonic_means(reverse):
    data = rg.differences(groups())
    problem = rg.Problem(data, rg.Gaussian(), 0.5, divergence=rg.KullbackLeibler(reverse))
    point = rg.solve(rg.BlockDescent(), problem, tol=1e-10).point
    matrices = np.linalg.inv(point.matrices) if reverse else point.matrices
    np.testing.assert_allclose(matrices[0], np.tensordot(data.weights, matrices[1:], 1), rtol=1e-7)


def test_a_custom_loss_equals_the_built_in_one_and_pickles():
    from cloudpickle import dumps, loads

    custom = rg.CustomLoss(lambda q: 7 * math.log1p(q / 3), lambda q: 7 / (3 + q))
    data = rg.differences(groups())
    built_in, own = (
        rg.solve(rg.BlockDescent(), rg.Problem(data, loss)) for loss in (rg.StudentT(3), loads(dumps(custom)))
    )
    assert own.cost == pytest.approx(built_in.cost, abs=1e-10)


def test_a_convex_rho_is_solved_by_shorter_steps():
    problem = rg.Problem(rg.differences(groups()), rg.CustomLoss(lambda q: q**3 / 30, lambda q: q * q / 10))
    solution = rg.solve(rg.BlockDescent(), problem)
    assert true_gradient_norm(problem, solution.point) <= 1.01e-6
    assert np.diff(solution.trace.cost).max() < 1e-12


def test_huber_estimates_a_gaussian_covariance():
    s = np.random.default_rng(0).normal(size=(40_000, 3))
    solution = rg.solve(rg.BlockDescent(), rg.Problem(rg.differences([s]), rg.Huber(0.5)))
    np.testing.assert_allclose(solution.point.center, np.eye(3), atol=0.03)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda data: rg.Problem(data, lam=0), "lam.*positive"),
        (lambda data: rg.Problem(data, lam=math.nan), "lam.*finite"),
        (lambda data: rg.Problem(data, ridge=-1), "ridge"),
        (lambda data: rg.Problem(data, "tyler"), "loss must be"),
        (lambda data: rg.Problem(data.groups), "data must come from"),
        (lambda data: rg.Problem(data, target=-np.eye(4)), "positive definite"),
        (lambda data: rg.Problem(data, target=np.eye(3)), "target must have shape"),
        (
            lambda data: rg.Problem(data, rg.Huber(), divergence=rg.KullbackLeibler(False, True)),
            "needs loss=Tyler",
        ),
        (lambda data: rg.solve("block", rg.Problem(data)), "solver must be"),
        (
            lambda data: rg.solve(SOLVERS[0], rg.Problem(data), start=rg.Point([2 * np.eye(4)] * 4)),
            "determinant 1",
        ),
        (lambda data: rg.cost(rg.Problem(data), rg.Point([np.eye(4)])), "does not belong"),
        (lambda data: rg.differences([np.zeros((3, 2))]), "no usable pair"),
        (lambda data: rg.differences([np.ones((3, 2)), np.ones((3, 1))]), "class 1 has 1 columns"),
        (lambda data: rg.differences([[[1, 2], [3, math.inf]]]), "class 0 holds infinity at row 1, column 1"),
        (lambda data: rg.differences(data.groups, [1, 2]), "weights must have shape"),
        (lambda data: rg.CustomLoss(lambda q: q, lambda q: 2.0), "derivative is not that of rho"),
        (lambda data: rg.CustomLoss(lambda q: -q, lambda q: -1.0), "rho must rise"),
        (lambda data: rg.CustomLoss(3, 4), "Numba can compile"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build(rg.differences(groups()))


def test_solutions_are_immutable():
    solution = rg.solve(rg.BlockDescent(), rg.Problem(rg.differences(groups())))
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.cost = 0
    assert not any(a.flags.writeable for a in (solution.point.matrices, solution.trace.cost))


def test_a_gaussian_problem_whose_columns_are_rounding_but_for_one_difference():
    rng = np.random.default_rng(0)
    groups = 1e-17 * rng.standard_normal((2, 24, 24))
    groups[:, :20, :20] += rng.standard_normal((2, 20, 20))
    groups[:, 20:, 20:] += np.eye(4)
    solution = rg.solve(rg.BlockDescent(), rg.Problem(rg.differences(groups), rg.Gaussian()))
    assert solution.converged
    np.testing.assert_allclose(solution.point.center[20:, 20:], np.eye(4) / 24, atol=1e-5)
