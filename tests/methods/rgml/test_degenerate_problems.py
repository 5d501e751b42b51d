"""Problems with no minimiser, options at their extremes, and columns at the ends of the range."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import rgml_numba as rg
from benchmarks.data import load

CAUSE = "too many differences lie in a subspace"


def crowded(n, p, count, dimension, seed=0):
    rng = np.random.default_rng(seed)
    Y = rng.standard_normal((n, p))
    Y[:count, dimension:] = 0
    return Y @ (rng.standard_normal((p, p)) if seed else np.eye(p))


def complaint(call):
    """What a solve or a fit that may not report convergence says instead."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = call()
        except ValueError as error:
            return str(error)
    assert getattr(result, "solution", result).status == "no_minimiser"
    return str(caught[0].message)


@pytest.mark.parametrize("count", [50, 60])
def test_a_crowded_line_is_named(count):
    """Rounding decides whether a centre that runs away overflows, which raises, or stalls first."""
    problem = rg.Problem(rg.differences([crowded(150, 3, count, 1)]), rg.Tyler())
    said = complaint(lambda: rg.solve(rg.BlockDescent(), problem))
    assert f"{CAUSE}: {count / 150:.1%} of them span only 1 of the 3" in said


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-10])
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("n", "p", "count", "dimension"),
    [
        (150, 3, 50, 1),
        (150, 3, 100, 2),
        (150, 3, 149, 2),
        (600, 6, 300, 3),
        (400, 20, 20, 1),
        (600, 60, 590, 59),
    ],
)
def test_no_crowded_subspace_is_reported_as_converged(n, p, count, dimension, seed, tol):
    Y = crowded(n, p, count, dimension, seed)
    problem = rg.Problem(rg.differences([Y[::2], Y[1::2]]), rg.Tyler())
    assert CAUSE in complaint(lambda: rg.solve(rg.BlockDescent(), problem, tol=tol))


@pytest.mark.parametrize("solver", [rg.BlockDescent(), rg.GradientDescent()], ids=repr)
@pytest.mark.parametrize(
    ("loss", "count"),
    [(rg.Tyler(), 50), (rg.Gaussian(), 150), (rg.StudentT(1), 75), (rg.Huber(), 120)],
    ids=str,
)
def test_each_loss_has_its_own_limit(loss, count, solver):
    problem = rg.Problem(rg.differences([crowded(150, 3, count, 1)]), loss)
    assert CAUSE in complaint(lambda: rg.solve(solver, problem, max_iter=200))


@pytest.mark.parametrize(
    ("loss", "count"), [(rg.Tyler(), 49), (rg.Gaussian(), 148), (rg.StudentT(1), 74)], ids=str
)
def test_just_under_the_limit_there_is_a_minimiser(loss, count):
    assert rg.solve(rg.BlockDescent(), rg.Problem(rg.differences([crowded(150, 3, count, 1)]), loss)).converged


def test_one_crowded_class_is_held_by_the_others():
    data = rg.differences([crowded(150, 3, 80, 1), crowded(150, 3, 0, 1)])
    assert rg.solve(rg.BlockDescent(), rg.Problem(data, rg.Tyler())).converged


def test_differences_that_split_into_subspaces_have_a_minimiser():
    Y = crowded(150, 3, 50, 1)
    Y[50:, 0], Y[0] = 0, 1e2 * Y[0]
    assert rg.solve(rg.BlockDescent(), rg.Problem(rg.differences([Y]), rg.Tyler()), tol=1e-2).converged


def test_a_fit_with_a_rare_column_and_no_ridge_names_the_cause():
    X, y = load("wine")
    X = np.column_stack([X, np.arange(len(X)) == 3])
    assert CAUSE in complaint(lambda: rg.fit(rg.RGML(ridge=0), X, y))
    with warnings.catch_warnings(action="ignore"):
        members = rg.fit_many(rg.RGML(ridge=0, tol=1e-1), X, y, [np.arange(len(X))] * 64)
    assert all(CAUSE in getattr(member, "solution", member).message for member in members)


@pytest.mark.parametrize(
    "loss", [*map(rg.StudentT, (1e9, 1e12, 1e15, 1e20, 1e308)), rg.Huber(1 - 1e-15)], ids=repr
)
def test_losses_that_tend_to_the_gaussian_give_its_fit(loss):
    X, y = load("wine")
    same_pairs = (rg.RGML(each, n_pairs=3000) for each in (loss, rg.Gaussian()))
    near, gaussian = (rg.mahalanobis_matrix(rg.fit(method, X, y)) for method in same_pairs)
    np.testing.assert_allclose(np.linalg.eigvals(np.linalg.solve(near, gaussian)), 1, atol=1e-2)


@pytest.mark.parametrize("loss", [rg.StudentT(1e-9), rg.StudentT(1e-200), rg.Huber(1e-30)], ids=repr)
def test_losses_that_tend_to_tylers_give_its_shape(loss):
    X, y = load("iris")
    near, tyler = (rg.mahalanobis_matrix(rg.fit(rg.RGML(each), X, y)) for each in (loss, rg.Tyler()))
    assert np.linalg.cond(np.linalg.solve(np.linalg.cholesky(near), np.linalg.cholesky(tyler))) < 1.01


@pytest.mark.parametrize("rows", [178, 12], ids=["tall", "wide"])
@pytest.mark.parametrize("factor", [1e-145, 1e-158, 1e-165, 1e-300, 1e160, 1e300])
def test_a_column_whose_squares_leave_the_range_is_refused(factor, rows):
    X, y = (part[:: 178 // rows][:rows] for part in load("wine"))
    with pytest.raises(ValueError, match=r"column 4 of X varies by .* rescale it"):
        rg.fit(rg.RGML(), X * np.where(np.arange(13) == 4, factor, 1), y)


def test_a_start_whose_parts_do_not_fit_is_refused():
    rng = np.random.default_rng(0)
    small, X, y = rg.fit(rg.RGML(), *load("iris")), rng.normal(size=(150, 40)), np.arange(150) % 3
    with pytest.raises(ValueError, match="parts of start do not fit"):
        rg.fit(rg.RGML(), X, y, start=replace(small, components=np.eye(40), offset=np.zeros(40)))
    with pytest.raises(ValueError, match="offset must have shape"):
        replace(small, components=np.eye(40))
    # A start with more class matrices than the problem has gives only its centre.
    odd = replace(small, solution=replace(small.solution, point=rg.Point([np.eye(4)] * 9)))
    np.testing.assert_allclose(
        rg.fit(rg.RGML(), *load("iris"), start=odd).components, small.components, atol=1e-3
    )


def test_a_metric_built_by_hand_owns_read_only_arrays():
    components = np.eye(2)
    metric = rg.Metric(components, [0, 0], basis=components)
    components[0, 0] = 5
    assert metric.components[0, 0] == metric.basis[0, 0] == 1
    assert not any(array.flags.writeable for array in (metric.components, metric.offset, metric.basis))
