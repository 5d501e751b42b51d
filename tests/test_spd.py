import tracemalloc
from functools import partial

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rgml_numba as rg
from rgml_numba import jit, spd
from rgml_numba._compiler.sharing import pool_for

halfway = partial(spd.geodesic, t=0.5)
OF_PAIRS = pytest.mark.parametrize("function", [spd.distance, spd.log, spd.exp, halfway])


def definite(count, p, condition=30.0, seed=0):
    generator = np.random.default_rng(seed)
    axes = np.linalg.qr(generator.standard_normal((count, p, p))).Q
    return (axes * condition ** generator.uniform(-0.5, 0.5, (count, 1, p))) @ axes.mT


def in_units(stack, digits, seed=0):
    units = 10 ** np.random.default_rng(seed).uniform(-digits, digits, (*stack.shape[:2], 1))
    return stack * (units * units.mT)


def plain(function, S):
    values, vectors = np.linalg.eigh(S)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def whitened(function, A, S):
    inverse_root = plain(lambda w: w**-0.5, A)
    return plain(function, inverse_root @ S @ inverse_root)


@mpmath.workdps(120)
def exact_distance_and_midpoint(A, B):
    factor = mpmath.cholesky(mpmath.matrix((A + A.T).tolist()) / 2)
    values, vectors = mpmath.eigsy(factor**-1 * mpmath.matrix((B + B.T).tolist()) / 2 * factor.T**-1)
    midpoint = factor * vectors * mpmath.diag(values.apply(mpmath.sqrt)) * vectors.T * factor.T
    return float(mpmath.norm(values.apply(mpmath.log))), np.array(midpoint.tolist(), float)


@pytest.mark.parametrize(("count", "p"), [(11, 1), (11, 2), (11, 3), (19, 9), (9, 22), (3, 40), (2, 70)])
def test_each_function_is_its_formula(count, p):
    A, B = definite(count, p), definite(count, p, seed=1)
    root, logs = plain(np.sqrt, A), whitened(np.log, A, B)
    assert_allclose(spd.distance(A, B), np.linalg.norm(logs, axis=(1, 2)), rtol=1e-11)
    assert_allclose(spd.log(A, B), root @ logs @ root, atol=1e-11)
    assert_allclose(spd.exp(A, root @ logs @ root), B, atol=1e-11)
    assert_allclose(spd.geodesic(A, B, -0.3), root @ whitened(lambda w: w**-0.3, A, B) @ root, atol=1e-11)


@pytest.mark.parametrize(
    ("condition", "digits", "same_units", "error"),
    [
        (10, 0, True, 1e-14),
        (1e5, 0, True, 1e-11),
        (1e9, 0, True, 1e-8),
        (1e13, 0, True, 1e-4),
        (10, 100, True, 1e-14),
        (10, 1.5, False, 1e-11),
        (10, 3, False, 1e-11),
        (10, 12, False, 1e-13),
    ],
)
def test_hard_matrices_agree_with_high_precision(condition, digits, same_units, error):
    A = in_units(definite(4, 5, condition), digits)
    B = in_units(definite(4, 5, condition, seed=1), digits, seed=0 if same_units else 1)
    units = np.sqrt(A.diagonal(0, 1, 2))[:, :, None] if same_units else np.ones((4, 1, 1))
    scaled = A / units / units.mT, B / units / units.mT
    distances, midpoints = map(np.array, zip(*map(exact_distance_and_midpoint, *scaled), strict=True))
    assert_allclose(spd.distance(A, B), distances, rtol=error)
    assert_allclose(list(map(jit.distance, A, B)), distances, rtol=error)
    if same_units or digits <= 3:
        assert spd.distance(halfway(A, B), midpoints * units * units.mT).max() < 100 * error


def test_a_large_matrix_keeps_its_small_eigenvalues():
    graded = np.logspace(-8, 8, 130)[:, None]
    A = definite(1, 130)[0] * graded * graded.T
    assert np.trace(rg.linalg.logm(A)) == pytest.approx(rg.linalg.logdet(A), abs=1e-9)


def test_nearly_equal_matrices_keep_their_distance():
    A = definite(9, 6)
    assert spd.distance(A, A).max() < 1e-14
    assert_allclose(spd.distance(A, A * (1 + 1e-9)), 1e-9 * np.sqrt(6), rtol=1e-5)


@OF_PAIRS
def test_broadcasting_and_neighbours_in_a_batch_change_no_bit(function):
    A, B = definite(3, 4)[:, None], definite(7, 4, seed=1) / 8
    A[1] = definite(1, 4, 1e8) * 1e4
    expected = [[function(a, b) for b in B] for a in A[:, 0]]
    assert_array_equal(function(A, B), expected)
    assert_array_equal(function(*np.broadcast_arrays(np.asfortranarray(A), B)), expected)
    assert np.shape(function(A[:0], B)) == (0, *np.shape(expected)[1:])


def test_one_pair_gives_a_float_and_t_broadcasts():
    A, B = definite(2, 3)
    assert type(spd.distance(A.tolist(), np.eye(3, dtype=int))) is float
    assert_allclose(spd.geodesic(A, B, [[0], [1]]), [[A], [B]], atol=1e-13)


def test_pairwise_is_the_table_of_distances():
    A, B = definite(37, 3), definite(5, 3, seed=1)
    assert_array_equal(spd.pairwise(A, B), spd.distance(A[:, None], B))
    table = spd.pairwise(A)
    assert_allclose(table, spd.pairwise(A, A), atol=1e-13)
    assert_array_equal(table, table.T)
    assert not table.diagonal().any()


def test_the_manifolds_operations_are_the_same_functions():
    A, B = definite(3, 5), definite(3, 5, seed=1)
    M, x, y = rg.SPDProduct(5, 2), rg.Point(A), rg.Point(B)
    assert rg.distance(M, x, y) == pytest.approx(np.linalg.norm(spd.distance(A, B)), rel=1e-15)
    assert_array_equal(rg.log(M, x, y).matrices, spd.log(A, B))
    assert_array_equal(rg.riemannian_mean(A), spd.mean(A))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([[1, np.nan], [0, 1]], "holds NaN"),
        ([[np.inf, 0], [0, 1]], "holds infinity"),
        ([[1, 0.5], [0, 1]], "is not symmetric"),
        ([[1, 2], [2, 1]], "is not positive definite"),
        ([[1, 1], [1, 1 + 3e-16]], "is not positive definite"),
        ([[0, 0], [0, 0]], "is not positive definite"),
    ],
)
def test_a_bad_matrix_is_named_or_spoils_no_other(bad, cause):
    good, spoilt = definite(20, 2), definite(20, 2)
    spoilt[13] = bad
    for call in spd.pairwise, spd.mean, spd.median, partial(spd.pairwise, good):
        with pytest.raises(ValueError, match=f"matrix 13 of .s {cause}"):
            call(spoilt)
    with pytest.raises(ValueError, match=rf"matrix \(2, 3\) of B {cause}"):
        spd.distance(good[0], spoilt.reshape(4, 5, 2, 2))
    for function in spd.distance, spd.log, spd.exp, halfway:
        with pytest.raises(ValueError, match=f"matrix 13 of A {cause}"):
            function(spoilt, good)
        expected = function(good, good)
        expected[13] = np.nan
        assert_array_equal(function(spoilt, good, strict=False), expected)
    assert np.isnan(spd.pairwise(spoilt, strict=False)).sum() == 39
    assert np.isnan([jit.distance(spoilt[13], good[0]), jit.distance(good[0], spoilt[13])]).all()


def test_a_result_beyond_float64_is_named():
    with pytest.raises(ValueError, match=r"for A and matrix 1 of U, .* range of float64"):
        spd.exp(np.eye(2), [np.eye(2), 1e3 * np.eye(2)])
    with pytest.raises(ValueError, match="singular"):
        spd.geodesic(np.eye(2), [[2, 1], [1, 2]], 100)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: spd.distance(np.ones((2, 3)), np.eye(2)), "square"),
        (lambda: spd.distance(np.eye(3), np.eye(2)), "3×3"),
        (lambda: spd.log(definite(2, 2), definite(3, 2)), "do not broadcast"),
        (lambda: spd.geodesic(np.eye(2), np.eye(2), np.nan), "t holds NaN"),
        (lambda: spd.pairwise(np.eye(2)), r"\(count, p, p\)"),
        (lambda: spd.pairwise(np.broadcast_to(np.eye(2), (10**6, 2, 2))), "GiB"),
        (lambda: spd.mean(np.empty((0, 2, 2))), "empty"),
        (lambda: spd.median(definite(2, 2), [1, -1]), "negative"),
        (lambda: spd.mean(definite(2, 2), [1]), "weights must have shape"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_threads_change_no_bit(on_threads):
    A = definite(900, 7)
    for call in partial(spd.pairwise, A[:150]), partial(spd.log, A, A[::-1]), partial(spd.mean, A):
        assert_array_equal(on_threads(1, call), on_threads(2, call))


@pytest.mark.parametrize("centre", [spd.mean, spd.median])
@pytest.mark.parametrize(("count", "p"), [(9001, 7), (300, 22), (7, 70)])
def test_a_centre_is_shared_among_threads_with_the_same_bits(centre, count, p, on_threads, monkeypatch):
    A, pools = definite(count, p), []
    monkeypatch.setattr("rgml_numba.manifolds.mean._CROWDED", 1.0)
    monkeypatch.setattr("rgml_numba._compiler.threads._process.crowded_until", 0.0)
    monkeypatch.setattr("rgml_numba.manifolds.mean.pool_for", lambda n: pools.append(n) or pool_for(n))
    assert_array_equal(*(on_threads(threads, partial(centre, A)) for threads in (1, 3)))
    assert pools == [1, 3]


@pytest.mark.parametrize("function", [spd.distance, spd.log, lambda _, view: spd.mean(view)])
def test_the_workspace_is_bounded_for_a_strided_view(function, on_threads):
    view = np.broadcast_to(definite(1, 12), (30_000, 12, 12))
    function(view[0], view[:9])
    tracemalloc.start()
    result = on_threads(1, lambda: function(view[0], view))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < view.nbytes / 2


@pytest.mark.parametrize(
    ("count", "p", "condition"), [(1, 3, 9), (5, 1, 99), (9, 5, 1e5), (20, 22, 99), (3, 57, 9), (18_000, 4, 99)]
)
def test_the_mean_has_no_gradient(count, p, condition):
    A, weights = definite(count, p, condition), np.arange(1, count + 1) % 4
    gradient = np.average(whitened(np.log, spd.mean(A, weights), A), axis=0, weights=weights)
    assert np.linalg.norm(gradient) < 2e-10


def clusters(width):
    return np.repeat(definite(2, 3), 10, axis=0) + width * definite(20, 3, seed=1)


@pytest.mark.parametrize(
    ("stack", "first_weight"),
    [
        *((definite(10, 4), weight) for weight in (0, 1, 4, 6, 7, 10)),
        (definite(1, 2), 1),
        (definite(2, 3), 1),
        (definite(100, 1), 1),
        (definite(20, 22), 1),
        (definite(3, 57), 1),
        (spd.geodesic(*definite(2, 3), np.linspace(0, 1, 21) ** 3), 1),
        *((clusters(width), weight) for width in (0, 1e-5, 1e-2) for weight in (1, 2)),
        (definite(9, 3) * np.logspace(-90, 40, 9)[:, None, None], 1),
    ],
)
def test_the_median_has_zero_among_its_subgradients(stack, first_weight):
    weights = np.r_[first_weight, np.ones(len(stack) - 1)] / (len(stack) - 1 + first_weight)
    logs = whitened(np.log, spd.median(stack, weights, max_iter=40), stack)
    distances = np.linalg.norm(logs, axis=(1, 2))
    apart = distances > 1e-11
    pull = np.tensordot(weights[apart] / distances[apart], logs[apart], 1)
    assert np.linalg.norm(pull) < weights[~apart].sum() + 1e-7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("computed", "given"), [("f8", "f8"), ("f4", "f4"), ("f4", "f8")])
def test_matrices_that_are_equal_up_to_rounding_have_the_median_of_exact_copies(computed, given):
    for seed in range(40):
        generator = np.random.default_rng(seed)
        rows = generator.normal(size=(7, 40, 3)).astype(computed)
        rows[1], rows[2] = rows[0][::-1], rows[0][generator.permutation(40)]
        stack = (rows.mT @ rows / 40).astype(given)
        expected = spd.median(stack[[0, 0, 0, 3, 4, 5, 6]])
        assert spd.distance(spd.median(stack), expected) < 1e3 * np.finfo(computed).eps + 1e-8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", [1e-15, 1e-14, 1e-7])
def test_a_median_ends_among_near_copies(noise):
    for seed in range(120):
        generator = np.random.default_rng(seed)
        rows = generator.normal(size=(7, 40, [2, 3, 6][seed % 3]))
        rows[1:3] = rows[0] + noise * generator.normal(size=rows[1:3].shape)
        stack = rows.mT @ rows
        assert spd.distance(spd.median(stack), spd.median(stack[[0, 0, 0, 3, 4, 5, 6]])) < 1e-8 + 100 * noise


def test_outliers_drag_the_mean_but_not_the_median():
    stack = np.concatenate([definite(12, 3, 2), 1e30 * definite(7, 3, 1e12)])
    assert spd.distance(spd.median(stack), np.eye(3)) < 1
    assert spd.distance(spd.mean(stack), np.eye(3)) > 30


@pytest.mark.parametrize("centre", [spd.mean, spd.median])
def test_a_centre_follows_a_change_of_units_and_warns_if_it_stops_short(centre):
    stack, units = definite(7, 4), np.logspace(-60, 60, 4)[:, None]
    assert spd.distance(centre(stack * units * units.T), centre(stack) * units * units.T) < 1e-8
    with pytest.warns(rg.ConvergenceWarning, match=centre.__name__):
        centre(stack, max_iter=1)
