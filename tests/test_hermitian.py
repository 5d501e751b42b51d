import tracemalloc
from functools import partial

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rgml_numba as rg
from rgml_numba import jit, linalg, spd
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.manifolds.mean import find_centres

halfway = partial(spd.geodesic, t=0.5)


def rows(count, p, n=None, seed=0):
    return np.random.default_rng(seed).standard_normal((count, p, 2 * (n or 3 * p))).view(complex)


def definite(count, p, seed=0):
    X = rows(count, p, seed=seed)
    return X @ X.conj().mT / (6 * p)


@pytest.mark.parametrize("p", [3, 22, 50])
def test_complex_results_agree_with_pyriemann(p):
    pytest.importorskip("pyriemann")
    from pyriemann.geometry import base, distance, geodesic, mean, tangentspace

    A, B = definite(6, p), definite(6, p, seed=1)
    assert_near = partial(assert_allclose, rtol=0, atol=1e-10)
    assert_near(spd.distance(A, B), distance.distance_riemann(A, B))
    assert_near(spd.pairwise(A, B), distance.pairwise_distance(A, B))
    assert_near(U := spd.log(A, B), tangentspace.log_map_riemann(B, A, C12=True))
    assert_near(spd.exp(A, U), tangentspace.exp_map_riemann(U, A, Cm12=True))
    assert_near(spd.geodesic(A, B, 0.3), geodesic.geodesic_riemann(A, B, 0.3))
    assert_near(rg.riemannian_mean(A), mean.mean_riemann(A, tol=1e-13))
    assert_near(linalg.powm(A, -0.7), base.powm(A, -0.7))


@pytest.mark.parametrize("p", [3, 50])
@pytest.mark.parametrize("function", [spd.distance, spd.log, spd.exp, halfway])
def test_real_and_complex_arguments_mix(function, p):
    A, B = definite(3, p), definite(3, p, seed=1).real
    assert_allclose(function(A, B), function(A, B + 0j), atol=1e-12)
    assert_allclose(function(B, A), function(B + 0j, A), atol=1e-12)


@pytest.mark.parametrize("p", [2, 5, 50])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda S: np.triu(S) + np.triu(S, 1).T, "is complex symmetric, but not Hermitian"),
        (lambda S: S + 0.01j * np.eye(len(S), k=1), "is not Hermitian: .* which is not its conjugate"),
        (lambda S: S + 0.01j * np.eye(len(S)), "is not Hermitian: .* the diagonal must be real"),
        (lambda S: np.where(np.eye(len(S)), complex(1, np.nan), S), "holds NaN"),
        (lambda S: np.where(np.eye(len(S), k=1), complex(0, np.inf), S), "holds infinity"),
    ],
)
def test_a_matrix_that_is_not_hermitian_is_named_and_spoils_no_other(spoil, cause, p):
    As = definite(4, p)
    expected, As[2] = spd.distance(As, As[0]), spoil(As[2])
    for function in spd.mean, spd.pairwise, partial(spd.distance, As[0]), partial(spd.exp, As[0]):
        with pytest.raises(ValueError, match=f"matrix 2 of .* {cause}"):
            function(As)
    for function in linalg.eigh, linalg.logm, linalg.cholesky:
        with pytest.raises(ValueError, match=f"matrix 2 of S {cause}|{cause} at matrix 2"):
            function(As)
    assert_array_equal(spd.distance(As, As[0], strict=False), np.where(np.arange(4) == 2, np.nan, expected))
    S, good = As[2], As[0]
    results = *jit.eigh(S), jit.logm(S), jit.distance(S, good), jit.exp(good, S), jit.log(good, S), jit.mean(As)
    assert all(np.isnan(result).all() for result in results)


@pytest.mark.parametrize("p", [2, 7, 50])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_rank_and_symmetry_are_judged_to_the_precision_given(dtype, p):
    X = rows(1, p, p - 1)[0].astype(dtype)
    for function in linalg.logdet, partial(spd.distance, np.eye(p)):
        with pytest.raises(ValueError, match="not positive definite"):
            function(X @ X.conj().T)
    A = definite(1, p)[0].astype(dtype)
    assert spd.distance(A @ A @ A, np.eye(p)) == pytest.approx(3 * spd.distance(A, np.eye(p)), rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
@pytest.mark.parametrize("function", [spd.mean, spd.median, lambda As: spd.distance(As, As[0])])
def test_a_stack_is_read_where_it_lies(function, dtype, monkeypatch, on_threads):
    monkeypatch.setattr("rgml_numba.manifolds.mean._KEPT_CELLS", 1 << 16)
    few = definite(50, 8) if np.issubdtype(dtype, np.complexfloating) else definite(50, 8).real
    few = few.astype(dtype)[::-1].mT
    assert_allclose(function(few), function(few.astype(np.result_type(dtype, float))), atol=1e-6)
    As = np.broadcast_to(few[0], (40_000, 8, 8))
    tracemalloc.start()
    on_threads(1, lambda: function(As))
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < As.nbytes


@pytest.mark.parametrize("kind", ["mean", "median"])
@pytest.mark.parametrize(("p", "part"), [(3, np.real), (3, np.asarray), (14, np.asarray)])
def test_each_group_gets_the_bits_that_it_would_get_alone(kind, p, part):
    As, bounds = part(definite(120, p)), np.array([0, 1, 4, 14, 120])
    members, weights = np.random.default_rng(0).permutation(120), (np.arange(120.0) + 1) % 7
    found = find_centres(kind, Batch.of(As.reshape(4, 30, p, p), "As"), members, bounds, weights, 1e-9, 100)
    for centre, own in zip(found, map(slice, bounds, bounds[1:]), strict=True):
        assert_array_equal(centre, getattr(spd, kind)(As[members[own]], weights[own], tol=1e-9))


@pytest.mark.parametrize("kind", ["mean", "median"])
@pytest.mark.parametrize(("p", "part"), [(4, np.real), (4, np.asarray), (14, np.asarray)])
def test_a_start_saves_steps_and_does_not_change_the_answer(kind, p, part):
    centre = partial(getattr(spd, kind), As := part(definite(9, p)), tol=1e-10)
    expected, wild = centre(), np.logspace(-75, 75, p)
    assert spd.distance(centre(max_iter=1, start=expected), expected) < 1e-9
    thin = linalg.powm(definite(1, p, seed=1)[0], 10)
    for start in As[0], np.eye(p), 1e300 * np.eye(p), thin, As[1] * np.outer(wild, wild):
        assert spd.distance(centre(start=start), expected) < 1e-8


def test_jit_takes_complex_and_mixed_matrices_inside_compiled_code():
    As = definite(2, 4)

    @numba.njit
    def distances(A, B):
        return jit.distance(A, B.T), jit.distance(A.real, B)

    assert_allclose(distances(*As), [spd.distance(As[0], As[1].T), spd.distance(As[0].real, As[1])])


@pytest.mark.parametrize("part", [np.real, np.asarray])
@pytest.mark.parametrize("scale", [1e-305, 1.0, 1e307])
def test_jit_tells_rounding_from_asymmetry_at_any_scale(part, scale):
    A, B = part(definite(2, 4))
    rounded, skewed = (scale * (A + error * np.eye(4, k=1)) for error in (1e-12, 1e-5))
    assert jit.distance(rounded, scale * B) == pytest.approx(spd.distance(A, B))
    assert np.isnan(jit.distance(skewed, scale * B))
