"""What every geometry shares. `test_spd.py` has the affine-invariant kernels' own tests."""

import pickle
import tracemalloc
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rgml_numba as rg
from examples.log_cholesky import LogCholesky
from rgml_numba import spd, testing
from tests.test_spd import clusters, definite

AFFINE, LOG, BURES = OURS = spd.AffineInvariant(), spd.LogEuclidean(), spd.BuresWasserstein()
EACH = pytest.mark.parametrize("geometry", OURS, ids=repr)
AND_A_USERS = pytest.mark.parametrize("geometry", [*OURS, LogCholesky()], ids=repr)
KINDS = pytest.mark.parametrize("kind", [float, complex])
pytestmark = pytest.mark.filterwarnings("error")


def stack(count, p, kind=float, condition=30.0, seed=0):
    matrices = definite(count, p, condition, seed)
    if kind is complex:
        turns = np.linalg.qr(np.random.default_rng(seed).standard_normal((count, p, 2 * p)).view(complex)).Q
        matrices = turns @ matrices @ turns.conj().mT
    return (matrices + matrices.conj().mT) / 2


def of_pairs(geometry):
    """Each function that broadcasts, as one of two stacks of positive definite matrices."""
    functions = (
        spd.distance,
        spd.log,
        spd.exp,
        spd.coordinates,
        spd.tangent_vectors,
        partial(spd.geodesic, t=0.4),
    )
    return [partial(function, geometry=geometry) for function in functions]


def borrower():
    """A new class of geometry, which has only the three formulas of the affine-invariant one."""
    kind = type("Borrower", (spd.Geometry,), {"takes_complex": True})
    for borrowed in spd.log, spd.exp, spd.coordinates:
        borrowed.register(kind, lambda geometry, A, B, borrowed=borrowed: borrowed(A, B))
    return kind


@EACH
def test_it_obeys_the_laws_with_or_without_a_size(geometry):
    assert len(testing.check_manifold(geometry, examples=12)) == (22 if geometry == BURES else 24)
    assert testing.check_manifold(type(geometry)(4, K=1), examples=2)


@pytest.mark.parametrize(
    ("function", "fault", "law"),
    [
        (spd.distance, lambda g, A, B: np.linalg.norm(A - B, axis=(1, 2)), "as long as the distance"),
        (spd.mean, lambda g, As, weights: np.tensordot(weights, As, 1), "no gradient"),
        (spd.certify_mean, lambda g, As, M, weights: 1e-9, "certify mean bounds"),
        (spd.log, lambda g, A, B: spd.log(A[0], B), "what its matrices give alone"),
        (spd.exp, lambda g, A, U: spd.exp(A, U.conj()), "velocity of a shortest geodesic"),
    ],
)
def test_a_planted_fault_breaks_a_law(function, fault, law):
    function.register(kind := borrower(), fault)
    with pytest.raises(AssertionError, match=law):
        testing.check_manifold(kind(p=2), examples=2)


@KINDS
@pytest.mark.parametrize("p", [1, 3, 22, 40])
@pytest.mark.parametrize(
    ("geometry", "name"), [(AFFINE, "riemann"), (LOG, "logeuclid"), (BURES, "wasserstein")]
)
def test_it_agrees_with_pyriemann(geometry, name, p, kind):
    pytest.importorskip("pyriemann")
    A, B, weights = stack(5, p, kind), stack(5, p, kind, seed=1), np.arange(1.0, 6)

    def agree(ours, arguments, theirs, *others, **options):
        expected = resolve_name(f"pyriemann.geometry.{theirs}")(*others, **options)
        assert_allclose(ours(*arguments, geometry=geometry), expected, rtol=1e-10, atol=1e-10)

    whole = {"C12": True} if geometry == AFFINE else {}
    U = spd.log(A[0], B, geometry=geometry)
    agree(spd.distance, (A, B), f"distance:distance_{name}", A, B)
    agree(spd.geodesic, (A, B, 0.3), f"geodesic:geodesic_{name}", A, B, 0.3)
    agree(spd.log, (A[0], B), f"tangentspace:log_map_{name}", B, A[0], **whole)
    agree(spd.exp, (A[0], U / 2), f"tangentspace:exp_map_{name}", U / 2, A[0], Cm12=True)
    agree(spd.mean, (A, weights), f"mean:mean_{name}", A, sample_weight=weights, tol=1e-11, maxiter=500)
    if kind is float:
        agree(spd.pairwise, (A, B), "distance:pairwise_distance", A, B, name)
    if kind is float and geometry == AFFINE:
        agree(spd.tangent_vectors, (B, A[0]), "tangentspace:tangent_space", B, A[0])


@EACH
def test_a_complex_vector_is_the_real_one_and_then_the_imaginary_parts(geometry):
    S = np.array([[1, 2 + 3j, 4 + 5j], [2 - 3j, 6, 7 + 8j], [4 - 5j, 7 - 8j, 9]])
    expected = np.array([1, 2, 4, 6, 7, 9, 3, 5, 8]) * np.sqrt([1, 2, 2, 1, 2, 1, 2, 2, 2])
    assert_allclose(spd.coordinates(np.eye(3), S, geometry=geometry), expected / (1 + (geometry == BURES)))
    real, other = stack(4, 3), stack(4, 3, complex)
    for A, base in (real, other), (other, real):
        vectors = spd.tangent_vectors(A, base, geometry=geometry)
        assert_allclose(spd.from_tangent_vectors(vectors, base, geometry=geometry), A, atol=1e-12)
        for function in of_pairs(geometry):
            assert_allclose(function(A, base / 9), function(A + 0j, base / 9 + 0j), rtol=1e-9, atol=1e-11)


@AND_A_USERS
def test_broadcasting_and_neighbours_in_a_batch_change_no_bit(geometry, monkeypatch):
    A, B = stack(3, 4)[:, None], stack(5, 4, seed=1) / 8
    A[1], B[2] = 1e4 * stack(1, 4, condition=1e7), stack(1, 4, condition=1e4) / 100
    for function in of_pairs(geometry):
        expected = [[function(a, b) for b in B] for a in A[:, 0]]
        assert_array_equal(function(A, B), expected)
        assert_array_equal(function(*np.broadcast_arrays(np.asfortranarray(A), B)), expected)
        assert np.shape(function(A[:0], B)) == (0, *np.shape(expected)[1:])
        with monkeypatch.context() as patch:
            for limit in "spd.arguments._ONE_RUN", "manifolds.geometries.operands._SHARED_CELLS":
                patch.setattr(f"rgml_numba.{limit}", 0)
                assert_array_equal(function(A, B), expected)


@KINDS
@EACH
def test_pairwise_is_the_table_of_distances(geometry, kind, monkeypatch):
    monkeypatch.setattr("rgml_numba.spd.distances._HELD_CELLS", 0)
    A = stack(301, 2, kind)
    A[200], A[299] = A[3], A[7] * (1 + 1e-11)
    table = spd.pairwise(A, geometry=geometry)
    assert_array_equal(table, table.T)
    assert_allclose(table, spd.distance(A[:, None], A, geometry=geometry), rtol=1e-9)
    assert_allclose(spd.pairwise(A[:140], A[130:], geometry=geometry), table[:140, 130:], rtol=1e-9)
    assert spd.pairwise(A[:0], A, geometry=geometry).shape == (0, 301)


@AND_A_USERS
def test_a_bad_matrix_is_named_or_spoils_no_other(geometry):
    good, spoilt = stack(20, 2), stack(20, 2)
    spoilt[13], labels = [[1, 2], [2, 1]], np.arange(20) % 4
    for function in of_pairs(geometry):
        with pytest.raises(ValueError, match=r"matrix \(2, 3\) of As? is not positive definite"):
            function(spoilt.reshape(4, 5, 1, 2, 2)[:, :, 0], good[0] / 9)
        expected = function(good[:, None], good[:3] / 9)
        expected[13] = np.nan
        assert_array_equal(function(spoilt[:, None], good[:3] / 9, strict=False), expected)
    for function in spd.pairwise, spd.mean, spd.median, spd.recenter, partial(spd.mean, weights=labels != 1):
        with pytest.raises(ValueError, match="matrix 13 of As is not positive definite"):
            function(spoilt, geometry=geometry)
    for function, lost in (spd.mean, 1), (spd.median, 1), (spd.recenter, labels == 1):
        expected = function(good, groups=labels, geometry=geometry)
        expected[lost] = np.nan
        assert_array_equal(function(spoilt, groups=labels, geometry=geometry, strict=False), expected)
        assert np.isnan(function(spoilt, geometry=geometry, strict=False)).all()
    assert np.isnan(spd.pairwise(spoilt, geometry=geometry, strict=False)).sum() == 39
    assert np.isnan(spd.pairwise(good, spoilt, geometry=geometry, strict=False)).sum() == 20


@AND_A_USERS
@pytest.mark.parametrize("centre", [spd.mean, spd.median])
def test_groups_and_leading_axes_give_the_bits_of_separate_calls(centre, geometry):
    As, labels = stack(33, 3).reshape(3, 11, 3, 3), np.array([*"bacabbacaad"])
    weights, centre = np.random.default_rng(0).uniform(size=(3, 11)), partial(centre, geometry=geometry)
    weights[:, 1] = 0
    found = centre(As, weights, groups=labels)
    assert_array_equal(
        found,
        [[centre(A[labels == k], w[labels == k]) for k in "abcd"] for A, w in zip(As, weights, strict=True)],
    )
    assert_array_equal(centre(As, weights[0]), [centre(A, weights[0]) for A in As])
    assert centre(As[:0], groups=labels).shape == (0, 4, 3, 3)
    for start in found, found[0], np.eye(3), 1e8 * np.eye(3):
        assert_allclose(centre(As, weights, groups=labels, start=start), found, atol=1e-6)


@EACH
def test_a_start_at_the_answer_needs_one_step_and_too_few_steps_warn(geometry):
    As = stack(9, 4)
    for centre in (spd.median, spd.mean)[: 1 + (geometry != LOG)]:
        found = centre(As, geometry=geometry, tol=1e-12)
        assert_allclose(centre(As, geometry=geometry, start=found, max_iter=2), found, atol=1e-9)
        with pytest.warns(rg.ConvergenceWarning, match=centre.__name__) as caught:
            centre(As, geometry=geometry, max_iter=1)
        assert caught[0].filename == __file__


@pytest.mark.parametrize("geometry", [LOG, BURES], ids=repr)
@pytest.mark.parametrize(
    ("As", "first_weight"),
    [
        *((definite(10, 4), weight) for weight in (0, 1, 4, 6, 7, 10)),
        *((definite(count, p), 1) for count, p in ((1, 2), (2, 3), (100, 1), (101, 1), (20, 22))),
        (spd.geodesic(*definite(2, 3), np.linspace(0, 1, 21) ** 3), 1),
        *((clusters(width), weight) for width in (0, 1e-12, 1e-8, 1e-5, 1e-2) for weight in (1, 2)),
        (definite(9, 3) * np.logspace(-4, 4, 9)[:, None, None], 1),
    ],
)
def test_no_step_from_the_median_lowers_its_cost(As, first_weight, geometry):
    weights = np.r_[first_weight, np.ones(len(As) - 1)] / (len(As) - 1 + first_weight)
    median = spd.median(As, weights, geometry=geometry)
    lengths = np.linalg.norm(vectors := spd.tangent_vectors(As, median, geometry=geometry), axis=1)
    apart = lengths > 1e-6
    assert np.linalg.norm(weights[apart] / lengths[apart] @ vectors[apart]) < weights[~apart].sum() + 1e-4


@pytest.mark.parametrize("geometry", [LOG, BURES], ids=repr)
@pytest.mark.parametrize("count", [2, 4, 30])
def test_a_median_of_numbers_is_the_weighted_median_even_in_a_near_tie(count, geometry):
    As, weights = (
        np.sort(definite(200 * count, 1).reshape(200, -1)),
        np.random.default_rng(0).random((200, count)),
    )
    middles = (weights.cumsum(axis=1) < weights.sum(axis=1, keepdims=True) / 2).sum(axis=1)
    assert_array_equal(
        spd.median(As[..., None, None], weights, geometry=geometry).ravel(), As[range(200), middles]
    )


@pytest.mark.parametrize("centre", [spd.mean, spd.median])
@pytest.mark.parametrize("count", [3, 5, 20])
def test_a_centre_of_nearly_singular_matrices_does_not_go_round_in_circles(centre, count):
    rows = np.random.default_rng(0).standard_normal((6, count, 1, 8))
    As = rows.mT @ rows + 1e-12 * np.eye(8)
    found = centre(As, geometry=BURES)
    assert_array_equal(found, centre(As, geometry=BURES, max_iter=400))
    assert_allclose(centre(As[:, ::-1], geometry=BURES), found, atol=1e-5)


@KINDS
@pytest.mark.parametrize("centre", [spd.mean, spd.median])
def test_a_centre_from_log_and_exp_is_newtons_even_where_whole_steps_overshoot(centre, kind):
    As = stack(6, 4, kind, 1e7)
    assert spd.distance(centre(As, geometry=borrower()()), centre(As)) < 1e-7


@pytest.mark.parametrize("centre", [spd.mean, spd.median])
@pytest.mark.parametrize("p", [2, 5])
def test_a_search_that_the_rounding_of_its_matrices_stops_does_not_warn(centre, p):
    sizes = np.exp(2 * np.random.default_rng(0).standard_normal((160, 1, 1)))
    As = (sizes * stack(160, p, condition=1e8)).reshape(40, 4, p, p)
    assert spd.distance(centre(As, geometry=borrower()()), centre(As)).max() < 1e-4


@EACH
def test_a_round_trip_costs_weak_channels_what_the_docs_say(geometry):
    units = np.logspace(-5, 5, 4)[[1, 3, 0, 2]]
    A, B = stack(2, 4) * np.outer(units, units)
    assert spd.distance(spd.geodesic(A, B, 1, geometry=geometry), B) < (
        1e-15 * 1e10 if geometry == LOG else 1e-9
    )


@AND_A_USERS
def test_outliers_do_not_drag_the_median(geometry):
    As = np.concatenate([1e30 * definite(7, 3, 1e6), definite(12, 3, 2)])
    assert spd.distance(spd.median(As, geometry=geometry), np.eye(3), geometry=geometry) < 2


@KINDS
@EACH
def test_recenter_moves_each_groups_mean_to_the_identity(geometry, kind):
    As, labels = 1e-12 * stack(24, 4, kind, 1e3).reshape(2, 12, 4, 4), np.arange(12) % 3
    moved = spd.recenter(As, labels, geometry=geometry)
    assert_allclose(spd.mean(moved, groups=labels, geometry=geometry) - np.eye(4), 0, atol=1e-9)
    # Bures-Wasserstein's is a congruence, and so keeps the affine-invariant distances.
    table = partial(spd.pairwise, geometry=AFFINE if geometry == BURES else geometry)
    assert_allclose(table(moved[1, ::3]), table(As[1, ::3]), rtol=1e-10)


@EACH
def test_threads_change_no_bit(geometry, on_threads):
    A = stack(330, 22)
    calls = (
        (spd.pairwise, A[:40]),
        (spd.tangent_vectors, A, A[0]),
        (spd.mean, A),
        (spd.recenter, A, np.arange(330) // 60),
    )
    for call in calls:
        assert_array_equal(*(on_threads(n, partial(*call, geometry=geometry)) for n in (1, 2)))


@EACH
@pytest.mark.parametrize("kind", [np.float32, np.complex64])
def test_single_precision_is_not_copied_whole(geometry, kind, on_threads, monkeypatch):
    monkeypatch.setattr("rgml_numba.manifolds.geometries.groups._KEPT_CELLS", 1)
    monkeypatch.setattr("rgml_numba.manifolds.mean._KEPT_CELLS", 1)
    view = np.broadcast_to(stack(1, 12)[0].astype(kind), (20_000, 12, 12))
    for call in spd.mean, partial(spd.tangent_vectors, base=view[0]):
        call(view[:9], geometry=geometry)
        tracemalloc.start()
        result = on_threads(1, partial(call, view, geometry=geometry))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - result.nbytes < view.nbytes


@EACH
def test_it_is_a_value_that_can_be_stored(geometry, tmp_path):
    @rg.storable("tests.holds_a_geometry")
    @dataclass(frozen=True, eq=False)
    class Holder(rg.Model):
        geometry: spd.Geometry

    rg.save(Holder(geometry), tmp_path / "model.rgml")
    assert {rg.load(tmp_path / "model.rgml").geometry, pickle.loads(pickle.dumps(geometry))} == {
        type(geometry)()
    }
    assert eval(f"spd.{geometry!r}") == geometry != type(geometry)(3)
    assert b"manifolds" not in pickle.dumps(geometry)


@EACH
def test_the_solvers_work_on_it(geometry):
    As, M = stack(5, 3), type(geometry)(3)
    points = [rg.Point([A]) for A in As]
    objective = rg.Objective(
        M,
        lambda x: sum(rg.distance(geometry, x, y) ** 2 for y in points),
        lambda x: rg.Tangent(-2 * sum(rg.log(M, x, y).matrices for y in points)),
    )
    assert_allclose(rg.solve(rg.LBFGS(), objective).point.center, spd.mean(As, geometry=M), atol=1e-5)


class Wrong(spd.Geometry):
    pass


class Child(spd.LogEuclidean):
    pass


spd.distance.register(Wrong, lambda geometry, A, B: np.linalg.norm(A - B))
A, I = definite(4, 2), np.eye(2)


def test_a_formula_of_the_wrong_shape_is_not_laid_to_the_matrices():
    with pytest.raises(TypeError, match=r"distance of Wrong must give float64 of shape \(4,\)"):
        spd.distance(A, I, geometry=Wrong(), strict=False)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: spd.distance(A, A, geometry="logeuclid"), r"such as spd.AffineInvariant\(\)"),
        (lambda: spd.mean(A, geometry=spd.LogEuclidean), "must be a value"),
        (
            lambda: spd.log(A, A, geometry=spd.LogEuclidean(3)),
            r"2×2 matrices, but the geometry is LogEuclidean\(p=3\)",
        ),
        (lambda: spd.distance(A, A, geometry=Child(), strict=False), "Child has no log: add one"),
        (lambda: spd.mean(A, geometry=Wrong()), "Wrong has no log"),
        (lambda: spd.distance(A, A + 0j, geometry=LogCholesky()), "only real"),
        (lambda: spd.exp(I, [I, -3 * I], geometry=BURES), "matrix 1 of U, the step is too long"),
        (lambda: spd.geodesic(4 * I, I, 3, geometry=BURES), "too long"),
        (lambda: spd.exp(I, 1e3 * I, geometry=LOG), "range of float64"),
        (lambda: spd.from_tangent_vectors(np.ones(5), I), "has 3 numbers"),
        (lambda: spd.from_tangent_vectors(np.ones(3), I + 0j), "4 if either is complex"),
        (lambda: spd.from_tangent_vectors([[1, 0, 1], [1, np.nan, 1]], I), "vector 1 of vectors holds NaN"),
        (lambda: spd.mean(I), r"\(count, p, p\)"),
        (lambda: spd.mean(A, groups=[0, 1]), "one label for each matrix"),
        (lambda: spd.mean(A, groups=["a", "b", np.nan, "a"]), "missing label at row 2"),
        (lambda: spd.mean(A, groups=np.array([1, "a", 1, 1], object)), "sorted"),
        (lambda: spd.mean(A, [1, 0, 1, 0], groups=[*"abab"]), "all zero in the group 'b'"),
        (lambda: spd.mean([A, A], np.ones(2)), r"weights must have shape \(4,\) or \(2, 4\)"),
        (lambda: spd.mean([A, A], [[1] * 4, [-1] * 4]), "negative at row 1"),
        (lambda: spd.mean(A, start=A), "start must be one matrix"),
        (lambda: spd.mean(A, start=-I, geometry=LOG), "start is not positive definite"),
        (lambda: spd.mean(A, tol=0, geometry=BURES), "tol must be positive"),
        (lambda: spd.certify_mean(A, A), "M must be one matrix"),
        (lambda: spd.certify_mean(A, -I), "M is not positive definite"),
        (lambda: rg.random_point(LOG), r"needs a size here, as in LogEuclidean\(p=4\)"),
        (lambda: rg.distance(LOG, rg.Point(A), rg.Point([I])), "y has shape"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
