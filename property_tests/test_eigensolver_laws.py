"""Every eigensolver decomposes every symmetric matrix, and no result depends on the rest of its batch."""

from functools import partial

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.linalg.lapack import dgejsv

import rgml_numba as rg
from property_tests.samples import EPSILON, definite, seeds, sym, symmetric_stacks
from rgml_numba._compiler.kernels import OutMatrix, OutVector, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.linalg import dense, routines
from rgml_numba.linalg.eigen import gram_spectrum, spectrum
from rgml_numba.testing.samples import STRUCTURES
from rgml_numba.testing.strategies import structures

SIZES = (1, 2, 3, 6, 12, 24, 30, 32, 33, 55, 56, 64, 65)
"""On both sides of each change of engine, and with many divisors, for Kronecker products."""

KRONECKER = np.kron(np.ones((4, 4)), np.eye(6)) + np.eye(24)


def by_ql_or_lapack(stack):
    values, rows = spectrum(stack)
    return values, rows.mT


def by_jit(stack):
    return map(np.array, zip(*map(rg.jit.eigh, stack), strict=True))


def assert_decomposes(stack, values, vectors, allowed):
    p = stack.shape[1]
    errors = np.abs(vectors * values[:, None] @ vectors.mT - stack).max(axis=(1, 2))
    assert (errors <= 20 * p * allowed * np.abs(stack).sum(axis=2).max(axis=1)).all()
    assert np.abs(vectors.mT @ vectors - np.eye(p)).max() <= 20 * p * allowed


@pytest.mark.parametrize("solver", [by_ql_or_lapack, by_jit, rg.linalg.eigh])
@given(stack=symmetric_stacks(SIZES, 8), exponent=st.sampled_from((0, 0, -1000, -330, 330, 1000)))
@example(stack=KRONECKER[None], exponent=0)
@example(stack=np.array([[[1, 1, 1e-174], [1, 1, 1e-174], [1e-174, 1e-174, 1]]]), exponent=100)
@example(stack=np.array([[[2.0, 1, 1], [1, 2, 1], [1, 1, 2]]]), exponent=-1074)
def test_any_symmetric_matrix_of_any_size_is_decomposed(solver, stack, exponent):
    values, vectors = solver(np.ldexp(stack, exponent))
    assert_decomposes(stack, np.ldexp(values, -exponent), vectors, EPSILON)


@pytest.mark.parametrize("solver", [by_ql_or_lapack, by_jit, rg.linalg.eigh])
@given(stack=symmetric_stacks(SIZES[:10], 4), digits=st.sampled_from((4, 20, 60, 160)), tiny=st.booleans())
def test_graded_matrices_are_decomposed(solver, stack, digits, tiny):
    units = np.logspace(0, -digits, stack.shape[1])[:, None]
    stack = sym(stack * units * units.T)
    stack /= np.abs(stack).max(axis=(1, 2), keepdims=True).clip(1e-300)
    values, vectors = solver(np.ldexp(stack, -1000 * tiny))
    assert_decomposes(stack, np.ldexp(values, 1000 * tiny), vectors, EPSILON)


@given(symmetric_stacks((18, 24, 30, 32, 36, 48), 128))
def test_ql_parts_equal_eigenvalues(stack):
    """A shift that is rounded to one float stalls on about one of these in 150, so it takes many."""
    assert_decomposes(stack, *by_ql_or_lapack(stack), EPSILON)


@kernel
def lapack_rows(syevd: int, a: OutMatrix, values: OutVector, scratch: OutVector) -> bool:
    return routines.lapack_eigh(syevd, at(a, 0), at(values, 0), at(scratch, 0), len(values))


@given(symmetric_stacks(SIZES, 4), st.booleans())
def test_the_wide_solvers_inside_a_kernel_decompose(stack, ours):
    p = stack.shape[1]
    chosen = routines.routines_for(100 if ours and p > 32 else 1000)
    size, values = dense.padded.function(p), np.empty(stack.shape[:2])
    rows, scratch = np.pad(stack, [(0, 0), (0, 0), (0, size - p)]), np.empty(2 * size * size + 16 * size)
    assert all(lapack_rows(chosen.syevd, a, w, scratch) for a, w in zip(rows, values, strict=True))
    assert_decomposes(stack, values, rows[:, :, :p].mT, EPSILON)


@given(st.sampled_from(SIZES), structures, st.sampled_from((1.0, 1e-310, 1e-300, 1e300)), seeds)
@example(129, STRUCTURES[-1], 1.0, 0)
def test_the_geometry_takes_any_structure_at_any_scale(p, structure, scale, seed):
    A, identity = definite(np.random.default_rng(seed), p, 5.0, structure), np.eye(p)
    values, vectors = np.linalg.eigh(A)
    logarithm, root = (vectors * function(values) @ vectors.T for function in (np.log, np.sqrt))
    ends, assert_near = scale * np.array([identity, A]), partial(np.testing.assert_allclose, rtol=0, atol=1e-9)
    for module in rg.linalg, rg.jit:
        assert_near(module.logm(ends[1]), logarithm + np.log(scale) * identity)
        assert_near(module.expm(A), vectors * np.exp(values) @ vectors.T)
    for module in rg.spd, rg.jit:
        assert_near(module.distance(*ends), np.linalg.norm(logarithm))
        assert_near(module.mean(ends) / scale, root)
    assert_near(rg.spd.log(*ends) / scale, logarithm)
    assert_near(rg.spd.exp(ends[0], scale * sym(logarithm)) / scale, A)


@given(st.sampled_from((6, 24, 55, 56)), structures, seeds)
def test_the_class_step_takes_scatters_of_any_structure(p, structure, seed):
    """Two Gaussian classes whose scatters are each other's inverse meet at the identity."""
    values, vectors = np.linalg.eigh(definite(np.random.default_rng(seed), p, 5.0, structure))
    groups = [vectors * np.sqrt(p * values**power) @ vectors.T for power in (1, -1)]
    # The loss is not symmetric under inversion, so they meet there only as the pull vanishes.
    solution = rg.solve(rg.BlockDescent(), rg.Problem(rg.differences(groups), rg.Gaussian(), 1e-5, 0.0), 1e-11)
    assert solution.converged
    assert rg.spd.distance(solution.point.center, np.eye(p)) < 1e-3


OF_ONE = [rg.linalg.expm, rg.linalg.logm, rg.linalg.invsqrtm, rg.linalg.cholesky, rg.linalg.logdet]
OF_TWO = [rg.spd.distance, rg.spd.log, rg.spd.exp, partial(rg.spd.geodesic, t=0.3)]


@given(st.sampled_from((1, 2, 3, 6, 12, 24, 33)), st.integers(2, 11), seeds)
def test_a_result_depends_neither_on_the_batch_nor_on_the_place_in_it(p, count, seed):
    rng = np.random.default_rng(seed)

    def draw():
        A = definite(rng, p, rng.choice([2.0, 1e3, 1e9]), rng.choice(STRUCTURES))
        return A / A.max() * rng.choice([1.0, 1e-3, 1e-120])

    A, order = np.array([draw() for _ in range(count)]), rng.permutation(count)
    B = np.array([a.max() * definite(rng, p, 3.0) * np.linalg.eigvalsh(a / a.max())[0] for a in A])
    cases = [(function, [A]) for function in (*OF_ONE, lambda S: rg.linalg.eigh(S).eigenvectors)]
    for function, stacks in cases + [(function, [A, B]) for function in OF_TWO]:
        alone = np.array(list(map(function, *stacks)))
        np.testing.assert_array_equal(function(*stacks), alone)
        np.testing.assert_array_equal(function(*(stack[order] for stack in stacks)), alone[order])


@pytest.mark.parametrize("p", [8, 33, 129])
@pytest.mark.parametrize("digits", [1, 3, 4, 5, 40])
def test_each_solver_keeps_the_small_eigenvalues_of_a_factor_with_graded_columns(p, digits):
    rng = np.random.default_rng(p)
    G = np.linalg.cholesky(definite(rng, p, 10.0)).T * rng.permutation(np.logspace(0, digits, p))
    (values,), (vectors,) = gram_spectrum(G[None])
    assert np.log(values).sum() == pytest.approx(2 * np.log(G.diagonal()).sum(), abs=1e-9)
    assert np.sum(1 / values) == pytest.approx(np.square(np.linalg.inv(G)).sum(), rel=1e-10)
    assert np.square(G @ vectors[values.argmax()]).sum() == pytest.approx(values.max(), rel=1e-10)


@pytest.mark.parametrize("p", [33, 64, 130])
@pytest.mark.parametrize("digits", [0, 1, 3, 7, 20, 60])
@pytest.mark.parametrize("repeated", [False, True])
def test_eigh_keeps_the_small_eigenvalues_and_their_vectors_in_wide_graded_matrices(p, digits, repeated):
    rng = np.random.default_rng(p)
    A, units = definite(rng, p, 1e3, repeated), 10 ** rng.uniform(-digits, digits, p)
    S = sym(A * units * units[:, None])
    values, vectors = rg.linalg.eigh(S)
    scaled, *_, work, _, _ = dgejsv(np.linalg.cholesky(S).T, joba=2, jobu=3, jobv=3, jobr=0, jobt=0, jobp=0)
    np.testing.assert_allclose(values, np.sort(scaled * work[0] / work[1]) ** 2, rtol=1e-11)
    white = units[:, None] * vectors / np.sqrt(values)
    np.testing.assert_allclose(white.T @ A @ white, np.eye(p), atol=1e-10)


@pytest.mark.parametrize("p", [65, 128, 384, 385, 513])
@pytest.mark.parametrize("spread", [10.0, 1e7])
def test_wide_distances_and_logarithms_are_those_of_known_eigenvalues(p, spread):
    rng, values = np.random.default_rng(p), np.geomspace(1, spread, p)
    F = np.linalg.qr(rng.standard_normal((p, p))).Q * rng.uniform(1, 2, p)
    A, B, logs = F.T @ F, F.T * values @ F, np.log(values)
    assert rg.spd.distance(A, B) == pytest.approx(np.linalg.norm(logs), rel=1e-11)
    np.testing.assert_allclose(rg.spd.log(A, B), F.T * logs @ F, atol=1e-14 * p * spread)


def test_large_matrices_in_wildly_different_units_are_as_far_apart_both_ways():
    rng = np.random.default_rng(0)
    A, B = (definite(rng, 130, 10.0) * np.outer(*[10 ** rng.uniform(-30, 30, 130)] * 2) for _ in range(2))
    assert rg.spd.distance(A, B) == pytest.approx(rg.spd.distance(B, A), rel=1e-10)
