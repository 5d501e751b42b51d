import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba.methods.rgml.batch import chunk_size, fit_together


@pytest.fixture
def wine(halves):
    return halves("wine")[0]


@pytest.fixture
def subsets():
    return list(np.random.default_rng(0).integers(89, size=(70, 80)))


@pytest.mark.parametrize("method", [rg.RGML(), rg.RGML(rg.Gaussian(), stretch=1), rg.GMML()], ids=repr)
@pytest.mark.parametrize("names", [[0, 1, 2], ["c", "a", "b"], [7, 9, 8]])
def test_each_member_equals_a_lone_fit(wine, subsets, method, names):
    X, y = wine[0], np.array(names)[wine[1]]
    subsets[5] = np.flatnonzero(wine[1] != 1)
    lone = [rg.fit(method, X[rows], y[rows], seed=11 + i) for i, rows in enumerate(subsets)]
    assert rg.fit_many(method, X, y, subsets, seed=11) == lone


@pytest.mark.parametrize("names", [[0, 1, 2], [None, "a", 1]])
def test_awkward_members_of_a_compiled_batch_equal_lone_fits(wine, subsets, names, monkeypatch):
    monkeypatch.setattr("rgml_numba.methods.many.chunk_size", lambda *_: 4)
    X, y = np.vstack([wine[0], np.full(13, 1e6)]), np.array([names[k] for k in [*wine[1], 0]])
    subsets[1], subsets[2], subsets[6] = np.arange(90), np.arange(20), np.arange(89) > 5
    subsets[6], subsets[9] = np.append(subsets[6], False), np.arange(-80, -1)
    lone = [rg.fit(rg.RGML(), X[rows], y[rows], seed=i) for i, rows in enumerate(subsets)]
    *results, empty, outside = rg.fit_many(rg.RGML(), X, y, [*subsets, np.arange(0), np.arange(91)])
    assert results == lone
    assert (empty.index, outside.index) == (70, 71)
    assert not any(a.flags.writeable for m in results for a in (m.components, m.offset, m.solution.trace.cost))


def test_ordinary_members_take_the_compiled_batch(wine, subsets):
    X, y = wine
    assert chunk_size(rg.RGML(), X, 100 * subsets) > 1
    assert None not in fit_together(rg.RGML(), X, subsets, [y[rows] for rows in subsets], 0)


def test_each_member_can_have_its_own_labels(wine, subsets):
    X, y = wine
    labels = np.array([np.roll(y, i) for i in range(3)])
    lone = [rg.fit(rg.RGML(), X[rows], labels[i, rows], seed=i) for i, rows in enumerate(subsets[:3])]
    assert rg.fit_many(rg.RGML(), X, labels, subsets[:3]) == lone
    assert rg.fit_many(rg.RGML(), X, [list(labels[i, subsets[i]]) for i in range(3)], subsets[:3]) == lone


def test_frames_masks_and_weights(wine):
    X, y, mask = pd.DataFrame(wine[0], columns=list("abcdefghijklm")), pd.Series(wine[1]), np.arange(89) % 5 > 0
    weights = np.linspace(1, 2, 89)
    (member,) = rg.fit_many(rg.RGML(), X, y, [mask], sample_weight=weights)
    assert member == rg.fit(rg.RGML(), X[mask], y[mask], sample_weight=weights[mask])


def test_a_failure_stays_with_its_member(wine):
    X, y = wine[0].copy(), wine[1]
    X[88, 1] = np.nan
    results = rg.fit_many(rg.RGML(), X, y, [[0], range(80), [], [0, 89], [0.5], range(10, 89)])
    assert results.pop(1) == rg.fit(rg.RGML(), X[:80], y[:80], seed=1)
    causes = ["no usable pair", "empty", "out of range", "row indices", "NaN"]
    assert [cause in failure.message for cause, failure in zip(causes, results, strict=True)] == [True] * 5
    assert [failure.index for failure in results] == [0, 2, 3, 4, 5]


def test_one_warning_covers_the_members_that_stop_short(wine, subsets):
    with pytest.warns(rg.ConvergenceWarning, match="70 of 70 fits") as caught:
        rg.fit_many(rg.RGML(max_iter=1), *wine, subsets)
    assert len(caught) == 1


def test_mistakes_that_concern_every_member_raise(wine):
    X, y = wine
    with pytest.raises(ValueError, match="2 rows of labels, but there are 1 subsets"):
        rg.fit_many(rg.RGML(), X, np.array([y, y]), [range(80)])
    with pytest.raises(ValueError, match="must be a method"):
        rg.fit_many("rgml", X, y, [range(80)])


def test_a_path_reaches_the_lone_fits_in_fewer_iterations(wine):
    lams = np.geomspace(0.03, 0.1, 8)
    path, lone = (
        rg.fit_path(rg.RGML(), *wine, lams, seed=2),
        [rg.fit(rg.RGML(lam=lam), *wine, seed=2) for lam in lams],
    )
    assert [metric.method.lam for metric in path] == lams.tolist()
    np.testing.assert_allclose([m.solution.cost for m in path], [m.solution.cost for m in lone], atol=1e-9)
    assert sum(m.solution.iterations for m in path) < 0.85 * sum(m.solution.iterations for m in lone)


@pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")
def test_a_member_whose_own_rows_show_a_gap_mark_is_read_as_a_lone_fit_would_be():
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    frame = pd.DataFrame(rng.normal(size=(1000, 3)) + y[:, None]).add_prefix("x")
    frame.loc[:9, "x0"] = -40.0
    lone = rg.fit(rg.RGML(), frame[:100], y[:100])
    assert lone.schema is not None
    assert rg.fit_many(rg.RGML(), frame, y, [np.arange(100)] * 64)[0] == lone


def test_a_masked_subset_fails():
    X, subset = np.random.default_rng(0).normal(size=(40, 2)), np.ma.masked_equal(np.arange(40), 3)
    assert "masked" in rg.fit_many(rg.RGML(), X, np.arange(40) % 2, [subset] * 64)[0].message
