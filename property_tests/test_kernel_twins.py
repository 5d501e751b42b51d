"""The dense and Jacobi kernels against NumPy. Each is reached through a compiled wrapper."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from property_tests.samples import EPSILON, definite, seeds, sym
from rgml_numba._compiler.kernels import Matrix, OutMatrix, OutStack, OutVector, Vector, kernel
from rgml_numba._compiler.simd import LANES, at
from rgml_numba.linalg import dense, jacobi, retraction, stacks

sizes = st.integers(1, 37)


def pad(array):
    return np.pad(array, [(0, -length % LANES) for length in array.shape])


@kernel
def product(a: Matrix, transposed: bool, b: Matrix, depth: int, out: OutMatrix) -> None:
    dense.product(at(a, 0), transposed, at(b, 0), at(out, 0), len(out), depth, out.shape[1])


@kernel
def vector_steps(x: Vector, y: Vector, out: OutVector) -> float:
    dense.fill(at(out, 0), len(x), 0.5)
    dense.add_scaled(3.0, at(x, 0), at(out, 0), len(x))
    dense.scale(-2.0, at(out, 0), at(out, 0), len(x))
    return dense.dot(at(x, 0), at(y, 0), len(x))


@kernel
def shifted_transpose(a: Matrix, p: int, out: OutMatrix) -> None:
    dense.transpose(at(a, 0), at(out, 0), len(a))
    dense.add_to_diagonal(2.0, at(out, 0), p)


@kernel
def diagonalise_lanes(a: OutStack, vectors: OutStack) -> bool:
    return jacobi.diagonalise_lanes(at(a, 0), at(vectors, 0), len(a), EPSILON)


@given(sizes, st.integers(1, 50), st.booleans(), seeds)
def test_product(p, n, transposed, seed):
    rng = np.random.default_rng(seed)
    a, b = pad(rng.standard_normal((n, p))), pad(rng.standard_normal((n if transposed else p, p)))
    expected = (a.T if transposed else a) @ b
    out = np.full(expected.shape, np.nan)
    product(a, transposed, b, n if transposed else p, out)
    np.testing.assert_allclose(out, expected, atol=1e-12)


@given(st.integers(1, 70), seeds)
def test_fill_scale_add_and_dot(count, seed):
    x, y = map(pad, np.random.default_rng(seed).standard_normal((2, count)))
    out = np.full(len(x), np.nan)
    np.testing.assert_allclose(vector_steps(x, y, out), x @ y, atol=1e-12)
    np.testing.assert_allclose(out, -2 * (0.5 + 3 * x), atol=1e-14)


@given(sizes, seeds)
def test_transpose_and_add_to_diagonal(p, seed):
    a = np.random.default_rng(seed).standard_normal((p, p))
    out = np.full_like(pad(a), np.nan)
    shifted_transpose(pad(a), p, out)
    np.testing.assert_array_equal(out, pad(a.T + 2 * np.eye(p)))


@given(sizes, st.sampled_from((1.0, 1e4, 1e8)), seeds)
def test_cholesky_and_its_inverse(p, condition, seed):
    A = 3 * definite(np.random.default_rng(seed), p, condition)
    factors, inverses, logs, conditions = np.empty((2, p, p)), np.empty((2, p, p)), np.empty(2), np.empty(2)
    worst, _ = stacks.factorise(np.array([A, -A]), 0.0, factors[:0], factors, inverses, logs, conditions)
    assert worst == conditions[1] == np.inf
    allowed, expected = 20 * p * EPSILON * condition, np.linalg.cholesky(A).T
    np.testing.assert_allclose(factors[0], expected, atol=allowed * expected.max())
    np.testing.assert_allclose(factors[0] @ inverses[0], np.eye(p), atol=allowed)
    np.testing.assert_allclose(logs[0], np.linalg.slogdet(A).logabsdet, atol=allowed)
    np.testing.assert_allclose(conditions[0], np.diag(A) @ np.diag(np.linalg.inv(A)), rtol=allowed)


@given(sizes, seeds)
def test_symmetrise(p, seed):
    S = np.random.default_rng(seed).standard_normal((3, p, p))
    out, diagonals = np.empty_like(S), S.diagonal(0, 1, 2)
    worst = np.abs((S - S.mT) ** 2 / diagonals[:, :, None] / diagonals[:, None, :]).max()
    np.testing.assert_allclose(stacks.symmetrise(S, out) ** 2, worst, rtol=1e-12)
    np.testing.assert_allclose(out, sym(S), atol=1e-14)


@given(sizes, seeds)
def test_compose(p, seed):
    rng = np.random.default_rng(seed)
    bases, values, out = rng.standard_normal((3, p, p)), rng.standard_normal((3, p)), np.empty((3, p, p))
    assert stacks.compose_stack(bases, values, out)
    np.testing.assert_allclose(out, bases.mT * values[:, None] @ bases, atol=1e-12)
    assert not stacks.compose_stack(1e200 * bases, values, out)


@given(sizes, seeds)
def test_retract(p, seed):
    rng = np.random.default_rng(seed)
    A, step = np.array([definite(rng, p, 10.0) for _ in range(3)]), sym(rng.standard_normal((3, p, p)))
    out, expected = np.empty_like(A), A + step + step @ np.linalg.solve(A, step) / 2
    growth = retraction.retract_stack(A, np.linalg.inv(np.linalg.cholesky(A, upper=True)), step, out)
    np.testing.assert_allclose(out, expected, atol=1e-12)
    np.testing.assert_allclose(growth, (expected.diagonal(0, 1, 2) / A.diagonal(0, 1, 2)).sum())


def assert_decomposes(S, values, rows):
    np.testing.assert_allclose(np.sort(values), np.linalg.eigvalsh(S), atol=1e-12)
    np.testing.assert_allclose(rows.T * values @ rows, S, atol=1e-12)
    np.testing.assert_allclose(rows @ rows.T, np.eye(len(S)), atol=1e-13)


@given(sizes, seeds)
def test_sweeps_of_one_matrix(p, seed):
    S = sym(np.random.default_rng(seed).standard_normal((p, p)))
    work, rows = S.copy(), np.eye(p)
    assert any(not jacobi.sweep(work, rows) for _ in range(15))
    assert_decomposes(S, np.diag(work), rows)


@given(sizes, seeds)
def test_lanes_from_earlier_eigenvectors(p, seed):
    S, change = sym(np.random.default_rng(seed).standard_normal((2, LANES, p, p)))
    earlier = np.linalg.eigh(S + 0.01 * change).eigenvectors.mT
    work, rows = (np.moveaxis(stack, 0, -1).copy() for stack in (earlier @ S @ earlier.mT, earlier))
    assert diagonalise_lanes(work, rows)
    for lane in range(LANES):
        assert_decomposes(S[lane], np.diag(work[..., lane]), rows[..., lane])


@given(sizes, st.integers(1, 9), seeds)
def test_a_matrix_of_a_stack_does_not_depend_on_the_others(p, count, seed):
    S = sym(np.random.default_rng(seed).standard_normal((count, p, p)))
    values, rows, lone_values, lone_rows = (
        np.empty((count, p)),
        np.empty_like(S),
        np.empty((1, p)),
        np.empty((1, p, p)),
    )
    assert stacks.diagonalise_stack(S, values, rows)
    for k in range(count):
        assert stacks.diagonalise_stack(S[k : k + 1], lone_values, lone_rows)
        assert_decomposes(S[k], values[k], rows[k])
        np.testing.assert_array_equal(lone_values[0], values[k])
        np.testing.assert_array_equal(lone_rows[0], rows[k])
