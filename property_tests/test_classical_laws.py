"""The classical methods' compiled costs equal their plain twins, and their gradients are those of the costs."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rgml_numba as rg
from benchmarks import methods_costs as costs
from rgml_numba.methods.itml import divergence_objective
from rgml_numba.methods.lmnn import label_objective, target_neighbours, triplet_objective
from rgml_numba.methods.lsml import residual_objective
from rgml_numba.methods.mmc import separation_objective
from rgml_numba.methods.scml import composition_objective
from rgml_numba.methods.shared.all_pairs import AllPairs
from rgml_numba.methods.shared.all_pairs_kernels import expected_errors
from rgml_numba.methods.shared.priors import near_prior
from rgml_numba.methods.shared.quadratic_forms import DiagonalForms, QuadraticForms
from rgml_numba.methods.shared.side_information import all_chunks, distinct_pairs
from rgml_numba.methods.shared.soft_neighbours import picking_objective

seeds = st.integers(0, 2**32)


@st.composite
def problems(draw):
    """Rows in order of class, with classes as small as one row; weights; a factor; and a generator."""
    generator = np.random.default_rng(draw(seeds))
    sizes = [draw(st.integers(3, 30)), *draw(st.lists(st.integers(1, 20), min_size=1, max_size=4))]
    p = draw(st.integers(1, 21))
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = generator.normal(size=(len(y), p)) + generator.normal(size=(len(sizes), p))[y]
    L = generator.normal(size=(draw(st.integers(1, p)), p)) * draw(st.sampled_from([0.05, 0.5, 5.0])) / p
    return X, y, generator.uniform(0.1, 2, len(y)), L, generator


def assert_gradient(objective, L, generator):
    cost, gradient = objective(L)
    step = 1e-6 * np.abs(L).max() * generator.normal(size=L.shape)
    change = (objective(L + step)[0] - objective(L - step)[0]) / 2
    slope = 2 * L * gradient if L.ndim == 1 else 2 * L @ gradient
    tolerance = 1e-5 * np.linalg.norm(slope) * np.linalg.norm(step) + 1e-14 * (1 + abs(cost))
    assert abs(change - np.vdot(slope, step)) <= tolerance


def split_pairs(y):
    pairs = np.column_stack(np.triu_indices(len(y), 1))
    same = y[pairs[:, 0]] == y[pairs[:, 1]]
    return pairs[same], pairs[~same]


def differences(X, pairs):
    return X[pairs[:, 0]] - X[pairs[:, 1]]


@given(problems())
def test_quadratic_forms_equal_their_twins(problem):
    X, y, _, L, generator = problem
    V = differences(X, split_pairs(y)[1])
    slopes = generator.normal(size=len(V)) * generator.integers(2, size=len(V))
    forms = QuadraticForms(V)
    assert_allclose(forms(L), np.sum((V @ L.T) ** 2, axis=1), rtol=1e-10, atol=1e-14)
    assert_allclose(forms.gradient(slopes), (V.T * slopes) @ V, atol=1e-9)


@given(problems())
def test_nca_cost_and_gradient(problem):
    X, y, weights, L, generator = problem
    objective = partial(AllPairs(X, y, weights).total, expected_errors)
    assert objective(L)[0] == pytest.approx(costs.nca(L, X, y, weights), rel=1e-11, abs=1e-12)
    assert_gradient(objective, L, generator)


@given(problems(), st.integers(1, 6), st.sampled_from([0.0, 0.5, 0.9]))
def test_lmnn_cost_and_gradient(problem, k, pull):
    X, y, weights, L, generator = problem
    objective = label_objective(X, y, weights, target_neighbours(X, y, k), pull)
    assert objective(1e-100, L)[0] == pytest.approx(costs.lmnn(L, X, y, k, pull, weights), rel=1e-11)
    assert_gradient(partial(objective, 0.3), L, generator)


@given(problems())
def test_triplet_cost_and_gradient(problem):
    X, y, _, L, generator = problem
    triplets = costs.lmnn_triplets(X, y, 2)[1]
    objective = triplet_objective(X, triplets, 0.25)
    near, far = costs.squared(L, X, triplets[:, :2]), costs.squared(L, X, triplets[:, ::2])
    expected = 0.25 * near.sum() / len(X) + 0.75 * np.maximum(0, 1 + near - far).sum()
    assert objective(1e-100, L)[0] == pytest.approx(expected, rel=1e-11)
    assert_gradient(partial(objective, 0.3), L, generator)


@given(problems(), st.sampled_from([0.1, 1.0, 10.0]))
def test_itml_cost_and_gradient(problem, gamma):
    X, y, _, _, generator = problem
    p, (similar, dissimilar) = X.shape[1], split_pairs(y)
    L, basis = (np.eye(p) + generator.uniform(-0.5, 0.5, (2, p, p)) / p) / p**0.25
    V = differences(X, np.vstack([similar, dissimilar]))
    objective = divergence_objective(V @ basis.T, len(similar), basis, np.full(len(V), gamma))
    assert objective(L)[0] == pytest.approx(costs.itml(L @ basis, X, similar, dissimilar, (1, 1), gamma))
    assert_gradient(objective, L, generator)


@given(problems())
def test_mmc_gradient(problem):
    X, y, _, L, generator = problem
    V = differences(X, split_pairs(y)[1])
    assert_gradient(separation_objective(QuadraticForms(V)), L, generator)
    assert_gradient(separation_objective(DiagonalForms(V)), L[0], generator)


@given(problems(), st.integers(1, 3))
def test_mlkr_cost_and_gradient(problem, outputs):
    X, y, weights, L, generator = problem
    targets = generator.normal(size=(len(y), outputs))
    objective = picking_objective(AllPairs(X, y, weights), targets)
    assert objective(L)[0] == pytest.approx(costs.mlkr(L, X, targets, weights), rel=1e-11)
    assert_gradient(objective, L, generator)


@given(problems())
def test_lsml_cost_and_gradient(problem):
    X, y, _, _, generator = problem
    p, fours, weights = X.shape[1], generator.integers(len(y), size=(50, 4)), generator.dirichlet(np.ones(50))
    L, basis = np.eye(p) + generator.uniform(-0.5, 0.5, (2, p, p)) / p
    V = differences(X, np.vstack([fours[:, :2], fours[:, 2:]]))
    objective = near_prior(residual_objective(V @ basis.T, weights), basis)
    assert objective(L)[0] == pytest.approx(costs.lsml(L @ basis, X, fours, weights))
    assert_gradient(objective, L, generator)


@given(problems())
def test_scml_cost_and_gradient(problem):
    X, y, _, L, generator = problem
    triplets, roots = costs.lmnn_triplets(X, y, 2)[1], generator.normal(size=len(L))
    objective = composition_objective(X, triplets, L, 0.1 * np.sum(L**2, axis=1))
    assert objective(1e-100, roots)[0] == pytest.approx(costs.scml(roots[:, None] * L, X, triplets, 0.1))
    assert_gradient(partial(objective, 0.3), roots, generator)


@given(seeds, st.integers(130, 200), st.integers(2, 4))
def test_batches_add_up_the_costs_of_their_own_rows(seed, n, batches):
    generator = np.random.default_rng(seed)
    X, y, L = generator.normal(size=(n, 3)), generator.integers(3, size=n), generator.normal(size=(2, 3))
    objective = picking_objective(AllPairs(X, y, np.ones(n), batches), None)
    parts = np.split(np.arange(n), np.arange(1, batches) * n // batches // 16 * 16)
    assert objective(L)[0] == pytest.approx(sum(costs.nca(L, X[part], y[part]) for part in parts))
    assert_gradient(objective, L, generator)
    margins = label_objective(X, y, np.ones(n), target_neighbours(X, y, 2), 0.5, batches)
    assert_gradient(partial(margins, 0.3), L, generator)


@given(seeds, st.lists(st.integers(0, 3), max_size=25), st.integers(1, 400), st.booleans())
def test_drawn_pairs_are_distinct_and_as_many_as_there_can_be(seed, labels, count, alike):
    y = np.array(labels, dtype=np.int64)
    possible = {(i, j) for i in range(len(y)) for j in range(len(y)) if i != j and (y[i] == y[j]) == alike}
    pairs = [*map(tuple, distinct_pairs(y, count, alike, np.random.default_rng(seed)).tolist())]
    assert len(pairs) == len(possible.intersection(pairs)) == min(count, len(possible))


@given(seeds, st.lists(st.integers(0, 3), max_size=25), st.integers(1, 4))
def test_chunks_are_disjoint_sets_of_classmates(seed, labels, size):
    y = np.array(labels, dtype=np.int64)
    chunks = all_chunks(y, size, np.random.default_rng(seed))
    assert len(np.unique(chunks)) == chunks.size == size * np.sum(np.bincount(y) // size)
    assert np.all(y[chunks] == y[chunks[:, :1]])


def test_a_wrong_gradient_is_caught():
    with pytest.raises(AssertionError):
        assert_gradient(lambda L: (np.sum(L**2), 1.01 * np.eye(3)), np.eye(3), np.random.default_rng(0))


@pytest.mark.parametrize(
    "method", [rg.SCM(), rg.GMML(), rg.ITML("scm", tol=1e-11), rg.MMC(tol=1e-11)], ids=repr
)
@given(seed=seeds)
def test_distances_do_not_change_under_an_affine_map(method, seed):
    generator = np.random.default_rng(seed)
    y = np.arange(60) % 3
    X = generator.normal(size=(60, 4)) + 2 * generator.normal(size=(3, 4))[y]
    mixed = X @ (np.eye(4) + generator.uniform(-0.2, 0.2, (4, 4))) * np.logspace(-4, 4, 4) + 100
    pairs = rg.Pairs(*costs.draw_pairs(y, 200))
    plain, mapped = (costs.squared(rg.fit(method, A, pairs).components, A, pairs.similar) for A in (X, mixed))
    assert_allclose(mapped, plain, atol=1e-3 * plain.mean())
