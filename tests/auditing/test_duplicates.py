import numpy as np
import pytest

from rgml_numba.auditing import duplicates
from rgml_numba.auditing.duplicates import duplicates_and_outliers, sets_of


def found_in(X):
    copies, outliers = duplicates_and_outliers(X)
    return [rows.tolist() for rows in sets_of(copies)], outliers.tolist()


@pytest.mark.parametrize("shape", [(300, 1), (300, 2), (3000, 6), (200, 300)])
def test_rows_that_are_close_by_chance_are_not_copies(shape):
    assert found_in(np.random.default_rng(0).random(shape))[0] == []


@pytest.mark.parametrize("shape", [(100, 8), (3000, 40)])
def test_copies_and_outliers_are_found_whatever_the_units(shape):
    generator = np.random.default_rng(0)
    X = generator.standard_normal(shape)
    X[[50, 60, 70]] = X[1], X[1], X[2] + 0.01 * generator.standard_normal(shape[1])
    X[7, 3], X[9, 0] = 30, -1e12
    assert found_in(X * np.logspace(-6, 6, shape[1]) + 5) == ([[1, 50, 60], [2, 70]], [9, 7])


def test_a_rare_category_is_no_outlier():
    X = np.column_stack([np.random.default_rng(0).standard_normal((500, 4)), np.arange(500) == 3])
    assert found_in(X) == ([], [])


@pytest.mark.parametrize("width", [3, 30])
def test_the_trees_find_the_copies_that_all_pairs_would(width, monkeypatch):
    generator = np.random.default_rng(0)
    X = generator.standard_t(4, (6000, width))
    X[:300] = X[300:600] + np.geomspace(1e-6, 1, 300)[:, None] * generator.standard_normal((300, width))
    found = found_in(X)
    monkeypatch.setattr(duplicates, "_LEAF", len(X))
    assert len(found[0]) > 150
    assert found == found_in(X)


def test_near_copies_do_not_chain():
    X = np.random.default_rng(0).standard_normal((500, 20))
    X[:30] = X[0] + np.outer(np.arange(30), np.full(20, 0.1))
    sets = found_in(X)[0]
    assert len(sets) > 5
    assert max(map(np.ptp, sets)) <= 3


def test_customers_who_share_their_categories_are_not_near_copies():
    generator = np.random.default_rng(0)
    kinds = generator.integers(2, size=(300, 20))[generator.integers(300, size=2000)]
    X = np.column_stack([kinds, generator.random((2000, 2))])
    X[1] = X[0] + 1e-6 * (np.arange(22) == 21)
    assert found_in(X)[0] == [[0, 1]]


def test_repeats_are_copies_only_where_chance_does_not_explain_them():
    generator = np.random.default_rng(0)
    product, size = generator.integers(30, size=400), generator.integers(3, size=400)
    sales = np.column_stack([np.eye(30)[product], generator.random(30)[product], np.eye(3)[size]])
    assert found_in(sales)[0] == []
    answers = generator.integers(2, size=(200, 30)).astype(float)
    assert found_in(np.r_[answers, answers])[0] == [[row, row + 200] for row in range(200)]


def test_where_hardly_any_row_repeats_every_repeat_is_reported():
    cells = np.array(np.unravel_index(np.random.default_rng(0).permutation(4**6)[:1000], (4,) * 6), float).T
    assert found_in(np.r_[cells, cells[:20]])[0] == [[row, row + 1000] for row in range(20)]
