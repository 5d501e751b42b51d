"""LFDA and RCA equal their papers' definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.spatial.distance import pdist
from sklearn.preprocessing import scale

import rgml_numba as rg
from benchmarks import methods_costs as costs


@pytest.fixture
def wine(halves):
    return halves("wine")[0]


def within_chunks(X, chunks):
    centred = np.vstack([X[chunks == c] - X[chunks == c].mean(axis=0) for c in set(chunks) - {-1}])
    return centred.T @ centred / len(centred)


@pytest.mark.parametrize("k", [1, 7, 30])
@pytest.mark.parametrize("change", [np.asarray, scale])
def test_lfda_solves_the_local_eigenproblem(wine, k, change):
    X, y = change(wine[0]), wine[1]
    between, within = costs.lfda_scatters(X, y, k)
    ratios = linalg.eigvalsh(between, within)[::-1]
    L = rg.fit(rg.LFDA(n_neighbors=k, embedding="plain"), X, y).components
    assert_allclose(L @ within @ L.T, np.eye(13), atol=1e-6)
    assert_allclose(L @ between @ L.T, np.diag(ratios), atol=1e-6 * ratios[0])
    weighted = rg.fit(rg.LFDA(3, k), X, y).components
    assert_allclose(weighted, np.sqrt(ratios[:3, None]) * L[:3], rtol=1e-5)


def test_lfda_orthonormalises_the_same_directions(wine):
    plain, turned = (
        rg.fit(rg.LFDA(3, embedding=kind), *wine).components for kind in ("plain", "orthonormalized")
    )
    assert_allclose(turned @ turned.T, np.eye(3), atol=1e-12)
    assert linalg.subspace_angles(plain.T, turned.T).max() < 1e-8


def test_lfda_keeps_apart_a_class_that_surrounds_another():
    generator, y = np.random.default_rng(0), np.arange(300) % 2
    X = generator.normal(size=(300, 3))
    X[:, 0] += 6 * y * generator.choice([-1, 1], 300)
    (direction,) = rg.fit(rg.LFDA(1, embedding="orthonormalized"), X, y).components
    assert direction[0] > 0.98


def test_lfda_ignores_the_order_of_the_rows(wine):
    X, y = wine
    assert_allclose(rg.fit(rg.LFDA(2), X, y).components, rg.fit(rg.LFDA(2), X[::-1], y[::-1]).components, 1e-7)


def test_lfda_separates_classes_whose_rows_all_have_copies(wine):
    X, y = (np.repeat(part[:9], 10, axis=0) for part in wine)
    Z = rg.transform(rg.fit(rg.LFDA(), X, y), X)
    assert np.array_equal(pdist(Z) > 1e-6, pdist(X) > 0)


def test_rca_inverts_the_covariance_within_chunks(wine):
    X, y = wine
    chunks = np.where(np.arange(len(y)) % 7, 3 * (np.arange(len(y)) // 12) + y, -1)
    L = rg.fit(rg.RCA(), X, rg.PartlyLabelled(chunks)).components
    assert_allclose(L @ within_chunks(X, chunks) @ L.T, np.eye(13), atol=1e-9)


def test_rca_reduces_to_fishers_directions(wine):
    X, y = wine
    fisher = linalg.eigh(np.cov(X.T), within_chunks(X, y))[1][:, -2:]
    assert_allclose(pdist(rg.transform(rg.fit(rg.RCA(2), X, y), X)), pdist(X @ fisher), rtol=1e-8)


def test_rca_joins_similar_pairs_into_chunks(wine):
    X, y = wine
    chains = [np.flatnonzero(y == k)[:20] for k in range(3)]
    pairs = rg.Pairs(np.vstack([np.column_stack([rows[:-1], rows[1:]]) for rows in chains]))
    L, rows = rg.fit(rg.RCA(), X, pairs).components, np.concatenate(chains)
    assert_allclose(L @ within_chunks(X[rows], y[rows]) @ L.T, np.eye(13), atol=1e-9)


def test_rca_weights_count_as_repeats(wine):
    (X, y), counts = wine, np.arange(len(wine[1])) % 3
    repeated = rg.fit(rg.RCA(2), np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_allclose(rg.fit(rg.RCA(2), X, y, sample_weight=counts).components, repeated.components, rtol=1e-7)


@pytest.mark.parametrize("method", [rg.RCA(), rg.RCA(2)])
def test_a_dependent_column_changes_no_distance(wine, method):
    X, y = wine
    wider = np.column_stack([X, X[:, 0] - 2 * X[:, 5]])
    assert_allclose(*(pdist(rg.transform(rg.fit(method, A, y), A)) for A in (X, wider)), rtol=1e-7)
