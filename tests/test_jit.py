import os
import re
import subprocess
import sys
from pathlib import Path

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rgml_numba as rg
from rgml_numba import jit

ROOT = Path(__file__).resolve().parents[1]
FUNCTIONS = ["sqrtm", "invsqrtm", "logm", "expm"]


def rows(*shape, seed=0):
    return np.random.default_rng(seed).standard_t(4, shape)


def definite(count, p):
    X = rows(count, 3 * p, p)
    return X.mT @ X / (3 * p)


def awkward_symmetric(p):
    S = rows(p, p) + rows(p, p).T
    steps = np.eye(p, k=1) + np.eye(p, k=-1)
    wilkinson = np.diag(np.abs(np.arange(p) - p // 2)) + steps
    blocks = S * (np.arange(p)[:, None] % 2 == np.arange(p) % 2)
    return S, 1e300 * S, 1e-300 * S, 0 * S, np.eye(p), np.ones((p, p)), steps, wilkinson, blocks


@pytest.mark.parametrize("p", [1, 2, 3, 4, 8, 21, 50])
def test_eigh_agrees_with_lapack(p):
    for S in awkward_symmetric(p):
        (w, V), error = jit.eigh(S), 1e-14 * p * np.abs(S).max()
        assert_allclose(w, np.linalg.eigvalsh(S), rtol=0, atol=error)
        assert_allclose(V * w @ V.T, S, rtol=0, atol=error)
        assert_allclose(V.T @ V, np.eye(p), atol=1e-13)


@pytest.mark.parametrize("digits", [2, 4, 30])
def test_badly_scaled_matrices_keep_their_small_eigenvalues(digits):
    units = np.logspace(-digits, digits, 6)[[3, 0, 5, 1, 4, 2], None]
    S = definite(1, 6)[0] * (units * units.T)
    with mpmath.workdps(200):
        values, vectors = mpmath.eigsy(mpmath.matrix(S.tolist()))
        logarithm = vectors * mpmath.diag(values.apply(mpmath.log)) * vectors.T
    assert_allclose(jit.eigh(S)[0], list(map(float, values)), rtol=1e-12)
    assert_allclose(jit.logm(S), np.array(logarithm.tolist(), float), atol=1e-11)
    assert_allclose(jit.invsqrtm(S) @ S @ jit.invsqrtm(S), np.eye(6), atol=1e-9)


@pytest.mark.parametrize("p", [1, 2, 5, 33])
def test_each_function_equals_its_twin_for_python(p):
    stack = definite(11, p)
    for name in FUNCTIONS:
        assert_allclose(getattr(jit, name)(stack[0]), getattr(rg.linalg, name)(stack[0]), rtol=1e-9, atol=1e-12)
    assert jit.distance(stack[0], stack[1].T) == pytest.approx(rg.spd.distance(stack[0], stack[1]), rel=1e-13)
    assert rg.spd.distance(jit.mean(stack[::2]), rg.spd.mean(stack[::2])) < 1e-12


@pytest.mark.parametrize("p", [1, 2, 5, 33])
@pytest.mark.parametrize("digits", [0, 4])
def test_the_maps_equal_their_twins_for_python(p, digits):
    A, B = definite(2, p)
    B *= np.outer(*[np.logspace(digits, -digits, p)] * 2)
    assert_allclose(U := jit.log(A, B), rg.spd.log(A, B), atol=1e-9)
    for found in jit.exp(A, 0.3 * U), jit.geodesic(A, B.T, 0.3):
        assert rg.spd.distance(found, rg.spd.geodesic(A, B, 0.3)) < 1e-8


def test_a_step_that_is_too_long_gives_nan():
    A, B = definite(2, 3)
    assert np.isnan([jit.geodesic(A, B, t) for t in (100.0, 1e6, np.inf, np.nan)]).all()
    assert np.isnan([jit.exp(A, 1e6 * B), jit.exp(A, -1e6 * B)]).all()


def test_the_mean_takes_weights():
    stack, weights = definite(5, 3), np.array([3.0, 0, 1, 0.5, 2])
    for scale in 1.0, 1e-320, 5e307:
        assert rg.spd.distance(jit.mean(stack, scale * weights), rg.spd.mean(stack, weights)) < 1e-12
    for bad in 0 * weights, weights - 0.1, np.r_[np.nan, weights[1:]], np.r_[weights[1:], np.inf]:
        assert np.isnan(jit.mean(stack, bad)).all()


@pytest.mark.parametrize(("n", "p"), [(2, 1), (4, 3), (48, 8), (333, 5)])
def test_tyler_is_the_fixed_point_with_determinant_one(n, p):
    X = rows(n, p) * np.logspace(-3, 3, p)
    A, converged = jit.tyler(X, tol=1e-10)
    white = np.linalg.solve(np.linalg.cholesky(A), X.T)
    assert converged
    assert np.linalg.det(A) == pytest.approx(1)
    assert_allclose(p / n * (white / np.square(white).sum(axis=0)) @ white.T, np.eye(p), atol=1e-9)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_tylers_shape_needs_no_square_of_the_rows(size):
    assert_allclose(jit.tyler(size * rows(30, 3))[0], jit.tyler(rows(30, 3))[0], atol=1e-10)


@pytest.mark.parametrize("name", ["iris", "wine", "vehicle"])
def test_rgml_finds_the_authors_centre(name, shared):
    reference = np.load(shared / f"reference/solutions/{name}_tyler.npz")
    A, converged = jit.rgml(reference["differences"], reference["weights"], float(reference["lam"]))
    assert converged
    assert rg.spd.distance(A, reference["center"]) < 2e-4


@pytest.mark.parametrize("p", [1, 2, 5])
def test_rgml_ignores_zeros_and_lengths_and_follows_the_units(p):
    differences, units = rows(3, 30, p) * (1 + rows(3, 1, p) ** 2), np.logspace(-40, 40, p)[:, None] ** (p > 1)
    differences[1, 3:20:2] = 0
    problem = rg.Problem(rg.differences(differences, [1, 2, 3]), lam=0.3)
    expected = rg.solve(rg.BlockDescent(), problem, tol=1e-9).point.center * units * units.T
    lengths = 10 ** np.random.default_rng(0).uniform(-50, 50, (3, 30, 1))
    A, converged = jit.rgml(differences * lengths * units.T, np.array([1.0, 2, 3]), 0.3, 1e-9)
    assert converged
    assert rg.spd.distance(A, expected) < 1e-7


@pytest.mark.parametrize(("in_a_plane", "exists"), [(18, True), (20, False), (24, False), (40, False)])
def test_rgml_converges_only_where_there_is_a_minimiser(in_a_plane, exists):
    differences = rows(2, 40, 4)
    differences[:, :in_a_plane, 2:] = 0
    for frame in np.eye(4), rows(4, 4):
        assert jit.rgml(differences @ frame, np.ones(2), 0.05)[1] == exists


def test_rgml_knows_a_thin_minimiser_from_none():
    differences = rows(2, 60, 4)
    differences[:, 6:, 3] *= 1e-4
    assert jit.rgml(differences @ rows(4, 4), np.ones(2), 0.05)[1]


@pytest.mark.parametrize("bad", [[[1, np.nan], [0, 1]], [[np.inf, 0], [0, 1]], [[1, 0.5], [0, 1]]])
def test_a_matrix_that_is_not_finite_and_symmetric_gives_nan(bad):
    S = np.array(bad)
    results = [*jit.eigh(S), *(getattr(jit, name)(S) for name in FUNCTIONS), jit.mean(np.array([np.eye(2), S]))]
    assert all(np.isnan(result).all() for result in results)


@pytest.mark.parametrize("bad", [[[1.0, 2], [2, 1]], [[1.0, 1], [1, 1]], [[0.0, 0], [0, 0]]])
def test_a_matrix_that_is_not_definite_gives_nan(bad):
    S = np.array(bad)
    assert np.isnan([jit.sqrtm(S), jit.invsqrtm(S), jit.logm(S), jit.mean(S[None])]).all()
    assert np.isnan([jit.log(S, np.eye(2)), jit.geodesic(np.eye(2), S, 0.0), jit.exp(S, np.eye(2))]).all()


@pytest.mark.parametrize("X", [rows(3, 3), rows(0, 3), np.zeros((9, 3)), np.r_[rows(9, 3), [[0, np.nan, 0]]]])
def test_rows_with_no_estimate_give_nan(X):
    A, converged = jit.tyler(X)
    assert np.isnan(A).all()
    assert not converged
    assert len(X) in (0, 3) or not jit.rgml(np.array([rows(*X.shape), X]), np.ones(2), 0.05)[1]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, [np.ones(shape)]) for name in ["eigh", *FUNCTIONS] for shape in [(2, 3), (3, 2), (0, 0)]),
        *((name, [np.eye(2), np.eye(3)]) for name in ["distance", "log", "exp"]),
        ("geodesic", [np.eye(2), np.ones((2, 3)), 0.5]),
        ("mean", [np.ones((2, 1, 1)), np.ones(3)]),
        ("distance", [np.eye(3), np.ones((3, 2))]),
        *(("mean", [np.ones(shape)]) for shape in [(2, 2, 3), (0, 2, 2), (2, 0, 0)]),
        ("tyler", [np.ones((5, 0))]),
        ("tyler", [np.ones((5, 2)), np.nan]),
        *(("rgml", [np.ones(shape), np.ones(2), 0.1]) for shape in [(3, 9, 2), (2, 0, 2), (2, 9, 0)]),
        ("rgml", [np.ones((2, 9, 2)), np.array([2.0, -1]), 0.1]),
        ("rgml", [np.ones((2, 9, 2)), np.ones(2), 0.0]),
    ],
)
def test_wrong_shapes_and_options_raise(name, arguments):
    with pytest.raises(ValueError, match="must"):
        getattr(jit, name)(*arguments)


def test_a_wrong_shape_raises_through_a_users_function():
    with pytest.raises(ValueError, match="square"):
        numba.njit(lambda S: jit.eigh(S)[0])(np.ones((2, 3)))


USERS_PROGRAM = """
import numba, numpy as np, rgml_numba as rg

@numba.njit(cache=True)
def everything(X):
    A = rg.jit.rgml(X, np.ones(2), 1, max_iter=50)[0]
    return rg.jit.eigh(rg.jit.logm(rg.jit.mean(A.reshape(1, 3, 3))))[0][0]

X = np.random.default_rng(0).standard_normal((2, 30, 3))
print(everything(X), len(everything.stats.cache_hits), everything.py_func(X))
"""


def run(script):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_users_cached_function_loads_in_a_second_process(tmp_path):
    (script := tmp_path / "program.py").write_text(USERS_PROGRAM)
    first, second = (list(map(float, run(script).split())) for _ in range(2))
    assert_array_equal([first, second], [[first[2], 0, first[2]], [first[2], 1, first[2]]])


def test_jit_can_first_be_met_inside_a_compiled_function(tmp_path):
    program = (
        "import numba, numpy, rgml_numba as rg\nprint(numba.njit(lambda S: rg.jit.eigh(S))(numpy.eye(1))[0])"
    )
    (script := tmp_path / "program.py").write_text(program)
    assert run(script) == "[1.]\n"


def test_the_change_detector_runs_in_prange_and_again_from_its_cache(tmp_path):
    (script := tmp_path / "detector.py").write_bytes((ROOT / "examples/change_detector.py").read_bytes())
    output = run(script)
    assert run(script) == output
    *changes, unscored = map(int, re.findall(r"\d+", output))
    assert_allclose(changes, [1000, 2500], atol=20)
    assert unscored == 299 + 300
