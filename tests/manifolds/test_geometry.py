"""The geometry's values, formulas and refusals. Its laws are in property_tests/."""

import pickle

import mpmath
import numpy as np
import pytest
from scipy.linalg import expm, logm, sqrtm

import rgml_numba as rg
from property_tests.samples import MANIFOLDS, definite, sym

M, UNIT = rg.SPDProduct(3, 1), rg.UnitDetProduct(3, 1)
IDENTITY = rg.Point([np.eye(3)] * 2)
ZERO = rg.Tangent(np.zeros(M.shape))


def with_entry(row, column, value):
    matrices = IDENTITY.matrices.copy()
    matrices[1, row, column] = value
    return matrices


@pytest.mark.parametrize("kind", [rg.Point, rg.Tangent])
def test_values_are_frozen_float64_copies(kind):
    source = np.asfortranarray(np.arange(18.0).reshape(2, 3, 3))
    value = kind(source)
    assert value == kind(source.astype(np.float32)) == kind(source.astype(int).tolist())
    source[:] = 0
    for copy in (value, pickle.loads(pickle.dumps(value))):
        assert (copy.center[0, 1], copy.classes.shape, copy.matrices.dtype) == (1, (1, 3, 3), np.float64)
        assert not copy.matrices.flags.writeable
    with pytest.raises(AttributeError):
        value.matrices = source


def test_tangents_have_a_vectors_arithmetic():
    u, v = rg.random_tangent(M, IDENTITY, 1), rg.random_tangent(M, IDENTITY, 2)
    assert np.float64(2) * u - v * 3 + (-u) / 4 == rg.Tangent(2 * u.matrices - v.matrices * 3 - u.matrices / 4)
    for undefined in (lambda: u * v, lambda: u + 1, lambda: u + IDENTITY, lambda: np.ones(3) * u):
        with pytest.raises(TypeError):
            undefined()


def test_dimension():
    manifolds = (rg.SPDProduct(4, 2), rg.UnitDetProduct(4, 2), rg.SPDProduct(1, 0), rg.UnitDetProduct(1, 5))
    assert list(map(rg.dimension, manifolds)) == [30, 27, 1, 0]


@pytest.mark.parametrize("kind", MANIFOLDS)
@pytest.mark.parametrize(("p", "K"), [(4, 0), (18, 4), (130, 0)])
def test_operations_equal_the_papers_formulas(kind, p, K):
    M = kind(p, K)
    x, y = rg.random_point(M, 1), rg.random_point(M, 2)
    u, v = rg.random_tangent(M, x, 3), rg.random_tangent(M, x, 4)
    A, B, xi, eta = x.matrices, y.matrices, u.matrices, v.matrices
    inverse = np.linalg.inv(A)
    logs, E = (
        np.array([logm(ratio) for ratio in inverse @ B]),
        np.array([sqrtm(ratio) for ratio in B @ inverse]),
    )
    retracted = A + xi + xi @ inverse @ xi / 2
    if M.unit_determinant:
        retracted /= np.linalg.det(retracted)[:, None, None] ** (1 / p)
    for result, expected in (
        (rg.exp(M, x, u), A @ expm(inverse @ xi)),
        (rg.log(M, x, y), A @ logs),
        (rg.geodesic(M, x, y, -0.7), A @ expm(-0.7 * logs)),
        (rg.retract(M, x, u), retracted),
        (rg.transport(M, x, y, u), E @ xi @ E.mT),
    ):
        np.testing.assert_allclose(result.matrices, expected, atol=1e-11)
        assert not result.matrices.flags.writeable
    assert rg.inner(M, x, u, v) == pytest.approx(np.einsum("kij,kji", inverse @ xi, inverse @ eta))
    assert rg.distance(M, x, y) ** 2 == pytest.approx(np.einsum("kij,kji", logs, logs))
    assert 1e200 * rg.norm(M, x, 1e-200 * u) == pytest.approx(1)


@pytest.mark.parametrize(("condition", "log_units", "accuracy"), [(1e8, 0, 1e-8), (1e3, 7, 1e-10)])
@pytest.mark.parametrize("seed", range(3))
def test_distance_between_far_apart_points_matches_exact_arithmetic(condition, log_units, accuracy, seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-log_units, log_units, (2, 6))
    A, B = (sym(unit[:, None] * definite(rng, 6, condition) * unit) for unit in units)
    with mpmath.workdps(120):
        whitener = mpmath.cholesky(mpmath.matrix(A.tolist())) ** -1
        values = mpmath.eigsy(whitener * mpmath.matrix(B.tolist()) * whitener.T, eigvals_only=True)
        exact = float(mpmath.norm(values.apply(mpmath.log)))
    assert rg.distance(rg.SPDProduct(6), rg.Point([A]), rg.Point([B])) == pytest.approx(exact, rel=accuracy)


@pytest.mark.parametrize(
    ("manifold", "matrices", "cause"),
    [
        (M, with_entry(0, 2, 1e-3), "matrix 1 of . is not symmetric: row 0, column 2"),
        (M, with_entry(2, 2, -1.0), "matrix 1 of . is not positive definite: row 2, column 2"),
        (M, [np.eye(3), np.full((3, 3), 0.1)], "matrix 1 of . is not positive definite"),
        (M, [np.eye(3)], r"shape \(1, 3, 3\), not \(2, 3, 3\)"),
        (UNIT, with_entry(0, 0, 1.00001), "matrix 1 of . must have determinant 1"),
    ],
)
def test_every_operation_refuses_what_is_not_a_point(manifold, matrices, cause):
    bad = rg.Point(matrices)
    assert not rg.is_point(manifold, bad)
    for operation, *arguments in (
        (rg.inner, bad, ZERO, ZERO),
        (rg.norm, bad, ZERO),
        (rg.distance, bad, IDENTITY),
        (rg.distance, IDENTITY, bad),
        (rg.geodesic, IDENTITY, bad, 0.5),
        (rg.exp, bad, ZERO),
        (rg.log, IDENTITY, bad),
        (rg.retract, bad, ZERO),
        (rg.transport, IDENTITY, bad, ZERO),
        (rg.project, bad, ZERO.matrices),
        (rg.riemannian_gradient, bad, ZERO.matrices),
        (rg.random_tangent, bad),
        (rg.check_retraction, bad),
    ):
        with pytest.raises(ValueError, match=cause):
            operation(manifold, *arguments)


@pytest.mark.parametrize(
    ("manifold", "u", "cause"),
    [
        (M, rg.Tangent(with_entry(0, 1, 1e-3)), "not symmetric"),
        (M, rg.Tangent(1e-9 * np.triu(np.ones(M.shape))), "not symmetric"),
        (M, rg.Tangent([np.eye(2)] * 2), "shape"),
        (M, IDENTITY, "must be a Tangent, not a Point"),
        (UNIT, rg.Tangent(1e-9 * IDENTITY.matrices), r"Tr\(A⁻¹ξ\) = 0"),
    ],
)
def test_steps_refuse_what_is_not_a_tangent(manifold, u, cause):
    assert not rg.is_tangent(manifold, IDENTITY, u)
    for step in (rg.exp, rg.retract, lambda M, x, u: rg.transport(M, x, x, u)):
        with pytest.raises(ValueError, match=cause):
            step(manifold, IDENTITY, u)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rg.Point(with_entry(2, 0, np.nan)), "NaN at matrix 1, row 2, column 0"),
        (lambda: rg.Tangent(with_entry(2, 0, np.inf)), "infinity at matrix 1, row 2, column 0"),
        (lambda: rg.Point(np.eye(3)), "shape"),
        (lambda: rg.Point(np.ones((2, 3, 4))), "shape"),
        (lambda: rg.Point(1j * IDENTITY.matrices), "real"),
        (lambda: ZERO + rg.Tangent([np.eye(3)]), "differ in shape"),
        (lambda: np.nan * ZERO, "finite"),
        (lambda: rg.SPDProduct(0, 1), "p must be"),
        (lambda: rg.UnitDetProduct(2, -1), "K must be"),
        (lambda: rg.distance(IDENTITY, IDENTITY, IDENTITY), "M must be"),
        (lambda: rg.geodesic(M, IDENTITY, IDENTITY, np.nan), "t must be"),
        (lambda: rg.project(M, IDENTITY, with_entry(0, 1, np.nan)), "NaN"),
        (lambda: rg.exp(M, IDENTITY, rg.Tangent(with_entry(0, 0, 1e3))), "overflows"),
        (lambda: rg.exp(M, IDENTITY, rg.Tangent(with_entry(0, 0, -1e3))), "too long"),
        (lambda: rg.retract(M, IDENTITY, rg.Tangent(with_entry(0, 0, 1e200))), "overflows"),
        (
            lambda: rg.distance(M, rg.Point(1e200 * IDENTITY.matrices), rg.Point(1e-200 * IDENTITY.matrices)),
            "range",
        ),
        (lambda: rg.linalg.eigh([[1, 2], [3, 4]]), "not symmetric: row 0, column 1"),
        (lambda: rg.linalg.eigh([[0, 0], [1, 0]]), "not symmetric"),
        (lambda: rg.linalg.eigh([[1, np.nan], [np.nan, 1]]), "NaN at row 0, column 1"),
        (lambda: rg.linalg.eigh(np.full((2, 2), 1e308)), "overflows"),
        (lambda: rg.linalg.eigh(np.eye(2), start=np.ones((2, 2))), "orthonormal"),
        (lambda: rg.linalg.eigh(np.eye(2), start=np.eye(3)), "shape"),
        (lambda: rg.linalg.sqrtm([[1, 2], [2, 1]]), "not positive definite"),
        (lambda: rg.linalg.logm(np.ones((130, 130))), "not positive definite"),
        (lambda: rg.linalg.logm(np.ones((2, 3))), "square"),
        (lambda: rg.linalg.expm([[1000]]), "overflows"),
        (lambda: rg.linalg.powm([[10]], 400), "overflows"),
        (lambda: rg.riemannian_mean(np.eye(3)), "shape"),
        (lambda: rg.riemannian_mean(with_entry(1, 1, 0)), "matrix 1 of matrices is not positive definite"),
        (lambda: rg.riemannian_mean(IDENTITY.matrices, [1]), "weights must have shape"),
        (lambda: rg.riemannian_mean(IDENTITY.matrices, [1, -1]), "negative"),
        (lambda: rg.riemannian_mean(IDENTITY.matrices, [0, 0]), "all zero"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("p", [5, 130])
def test_only_a_singular_matrix_is_refused_by_either_cholesky(p):
    units = np.geomspace(1e-7, 1e7, p)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows, regular = rng.standard_normal((p - 1, p)) * units, units[:, None] * definite(rng, p, 1e10) * units
        assert not rg.is_point(rg.SPDProduct(p), [rows.T @ rows])
        assert rg.is_point(rg.UnitDetProduct(p), [regular])


def test_the_mean_of_diagonal_matrices_is_their_weighted_geometric_mean():
    diagonals = np.array([[1e-30, 2.0, 1e40], [1e10, 8.0, 1e-20], [5.0, 5.0, 5.0]])
    mean = rg.riemannian_mean([np.diag(diagonal) for diagonal in diagonals], [1e308, 1e308, 0])
    np.testing.assert_allclose(mean, np.diag([1e-10, 4.0, 1e10]), rtol=1e-10)


def test_a_mean_that_stops_short_warns():
    matrices = [definite(np.random.default_rng(seed), 5, 1e6) for seed in range(3)]
    with pytest.warns(rg.ConvergenceWarning, match="the mean stopped"):
        rg.riemannian_mean(matrices, max_iter=1)


@pytest.mark.parametrize("root", [1e-152, 1e150])
def test_matrix_functions_work_near_the_ends_of_float64(root):
    S = rg.random_point(M).center
    np.testing.assert_allclose(rg.linalg.sqrtm(root**2 * S) / root, sqrtm(S), atol=1e-13)


def test_matrix_functions_keep_the_leading_axes():
    stack = rg.random_point(rg.SPDProduct(3, 5)).matrices.reshape(2, 3, 3, 3)
    assert rg.linalg.eigh(stack).eigenvalues.shape == (2, 3, 3)
    assert rg.linalg.logdet(stack)[1, 2] == rg.linalg.logdet(stack[1, 2])
    np.testing.assert_allclose(rg.linalg.sqrtm(stack)[1, 2], rg.linalg.sqrtm(stack[1, 2]), atol=1e-14)
