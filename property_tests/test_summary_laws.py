from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from rgml_numba.data.sampling.summary import weighted_rows


@st.composite
def cut_tables(draw):
    """Rows, labels, weights, the chunks' slices in any order, and bounds that often bite."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, n_classes = draw(st.integers(2, 200)), draw(st.integers(1, 8))
    X = rng.integers(0, 2, (n, 3)).astype(float)
    y = np.minimum(rng.geometric(0.4, n), n_classes)
    weights = rng.exponential(size=n) * (rng.random(n) < 0.8) if draw(st.booleans()) else np.ones(n)
    weights[0] = 1
    edges = sorted({0, n, *draw(st.lists(st.integers(0, n), max_size=6))})
    chunks = draw(st.permutations(list(map(slice, edges, edges[1:]))))
    bounds = {"rows_per_class": draw(st.integers(2, 60)), "max_rows": draw(st.integers(2 * n_classes, 150))}
    return X, np.sort(y) if draw(st.booleans()) else y, weights, chunks, bounds


@given(cut_tables())
def test_the_sample_does_not_depend_on_the_cuts(table):
    X, y, weights, chunks, bounds = table
    whole = rg.summarize(X, y, sample_weight=weights, **bounds)
    parts = [rg.summarize(X[c], y[c], sample_weight=weights[c], first_row=c.start, **bounds) for c in chunks]
    merged = reduce(rg.merge, parts)
    np.testing.assert_array_equal(merged.positions, whole.positions)
    np.testing.assert_array_equal(merged.rows, X[whole.positions])
    assert weighted_rows(merged)[1].tolist() == y[whole.positions].tolist()


@given(cut_tables())
def test_merging_is_associative_and_commutative_even_without_first_row(table):
    X, y, weights, chunks, bounds = table
    parts = [rg.summarize(X[c], y[c], sample_weight=weights[c], **bounds) for c in chunks]
    assert reduce(rg.merge, parts) == reduce(rg.merge, parts[::-1]) == rg.merge(*parts)


@given(cut_tables())
def test_the_sample_is_the_largest_within_its_bounds(table):
    X, y, weights, _, bounds = table
    summary = rg.summarize(X, y, sample_weight=weights, **bounds)
    quotas = range(bounds["rows_per_class"] + 1)
    quota = max(q for q in quotas if np.minimum(summary.counts, q).sum() <= bounds["max_rows"])
    kept = np.bincount(summary.codes, minlength=len(summary.classes))
    np.testing.assert_array_equal(kept, np.minimum(summary.counts, quota))


@given(cut_tables())
def test_each_class_keeps_its_total_weight(table):
    X, y, weights, _, bounds = table
    _, labels, kept = weighted_rows(rg.summarize(X, y, sample_weight=weights, **bounds))
    np.testing.assert_allclose(np.bincount(labels, kept, minlength=9), np.bincount(y, weights, minlength=9))
