"""Columns that are mostly one value, in every form and under every method that would magnify them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

import rgml_numba as rg
from benchmarks import data
from rgml_numba import metric_learn
from rgml_numba.core import generic
from rgml_numba.data import boundary
from rgml_numba.data.rarity import rarity_of


@dataclass(frozen=True)
class Own(rg.Method[rg.Metric]):
    """A user's method that says nothing about damping."""

    kind: str


@dataclass(frozen=True)
class Undamped(Own):
    needs_damping = False


@dataclass(frozen=True)
class Damped(Own):
    needs_damping = True


@rg.fit.register
def _(method: Own, X, y=None, *, seed=0, sample_weight=None, start=None):
    if method.kind == "standardise":
        return rg.Metric(np.diag(1 / (X.std(axis=0) + 1e-12)), X.mean(axis=0))
    rows = X - [X[y == label].mean(axis=0) for label in y] if method.kind == "within" else X
    variances, axes = np.linalg.eigh(np.cov(rows.T) + 1e-9 * np.eye(X.shape[1]))
    return rg.Metric((axes if method.kind == "rotate" else axes / np.sqrt(variances)).T, X.mean(axis=0))


def farthest(model, X, k=1):
    """The farthest that a row lies from its k-th neighbour, in medians."""
    distances = rg.neighbors(model, X, k=k)[1][:, -1]
    return distances.max() / np.median(distances)


def with_rare_column(usual=0.0, step=1.0, dust=0.0):
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    rare = usual + step * (np.arange(900) < 4) * rng.uniform(0.7, 1.3, 900) + dust * rng.normal(size=900)
    return np.column_stack([rng.normal(size=(900, 8)) + y[:, None], rare]), y


WHITENING = [
    *(rg.RGML(), rg.RGML(rg.Gaussian()), rg.RGML(stretch=1.0, n_components=8), rg.RGML(shrinkage=0.5)),
    *(rg.SCM(), rg.GMML(), rg.RCA(), rg.LFDA(), rg.LocalRGML(mixtures=1), Own("total"), Own("within")),
]


@pytest.mark.parametrize("method", WHITENING, ids=lambda method: type(method).__name__)
def test_no_pixel_of_digits_rules_the_metric(method):
    X, y = data.load("digits")
    model = rg.fit(method, X, y)
    assert farthest(model, X) < 4
    assert max(rg.feature_importance(model).values()) < 0.2


@pytest.mark.parametrize("method", [rg.RGML(), rg.GMML(), rg.SDML(), rg.LSML(), Own("total")], ids=repr)
@pytest.mark.parametrize(("usual", "step", "dust"), [(0, 1, 0), (7, -1e-3, 0), (0, 50, 1e-14), (1, 1, 1e-16)])
@pytest.mark.parametrize("form", [np.asarray, np.float32, pd.DataFrame])
def test_a_rare_value_throws_no_row_far(method, usual, step, dust, form):
    X, y = with_rare_column(usual, step, dust)
    model = rg.fit(method, form(X), y)
    assert model.set_aside.rows == ()
    assert farthest(model, form(X), k=5) < 3


@pytest.mark.parametrize("method", [rg.RGML(), rg.Auto()], ids=repr)
@pytest.mark.parametrize("target", ["pairs", "partly", "continuous", "tags", "tree"])
def test_every_kind_of_supervision_is_damped(method, target):
    X, y = with_rare_column()
    if target == "pairs" and method == rg.Auto():
        method = rg.RCA()
    told = {
        "pairs": rg.Pairs(similar=[(i, i + 3) for i in range(897)]),
        "partly": rg.PartlyLabelled(np.where(np.arange(900) % 4 == 3, -1, y), -1),
        "continuous": rg.Continuous(X[:, :8].sum(axis=1)),
        "tags": rg.MultiLabel(X[:, :4] > 1),
        "tree": rg.Hierarchy(np.column_stack([y // 2, y])),
    }[target]
    moves = np.linalg.norm(rg.fit(method, X, told).components, axis=0)
    assert moves[-1] < 4 * moves[:-1].max()


@pytest.mark.parametrize("levels", [2, 3, 10, 60])
def test_a_random_category_does_not_explain_a_measurement(levels):
    rng = np.random.default_rng(levels)
    frame = pd.DataFrame({"length": rng.normal(200, 14, 333).round(), "junk": rng.integers(levels, size=333)})
    y = rg.Continuous(frame.length + rng.normal(0, 7, 333))
    model = rg.fit(rg.RGML(), frame, y, columns=rg.Columns(categories=["junk"]))
    assert rg.feature_importance(model)["length"] > 0.9


def test_a_category_that_does_explain_it_still_finds_the_neighbours():
    rng = np.random.default_rng(0)
    levels, X = rng.integers(12, size=600), rng.normal(size=(600, 4))
    y = rng.normal(size=12)[levels] + X[:, 0] + rng.normal(0, 0.3, 600)
    frame = pd.DataFrame(X).assign(level=[f"level {level}" for level in levels])
    model = rg.fit(rg.RGML(), frame, rg.Continuous(y))
    assert set(list(rg.feature_importance(model))[:2]) == {0, "level"}
    assert np.std(y - y[rg.neighbors(model, frame, k=5)[0]].mean(axis=1)) < 0.35 * y.std()


@pytest.mark.parametrize("method", [rg.RGML(), rg.Auto(), rg.GMML()], ids=repr)
@pytest.mark.parametrize("form", ["text", "own reduction"])
def test_templated_text_is_neither_wild_nor_magnified(method, form):
    X, y = data.load("wine")
    notes = [f"{'light dry' if a < 13 else 'full bodied'} wine of cask {i % 40}" for i, a in enumerate(X[:, 0])]
    if form == "text":
        model = rg.fit(method, pd.DataFrame(X).assign(note=notes), y, columns=rg.Columns(text=["note"]))
    else:
        axes = TruncatedSVD(22, random_state=0).fit_transform(TfidfVectorizer().fit_transform(notes))
        model = rg.fit(method, np.hstack([X, axes]), y)
    assert model.set_aside.rows == ()
    assert np.abs(model.components).max() < 100


def test_rare_columns_of_a_wide_sparse_matrix_are_not_wild():
    X, y = with_rare_column()
    levels = np.random.default_rng(0).zipf(1.5, 900).clip(max=1500)
    wide = sparse.hstack([X, sparse.csr_array((np.ones(900), (np.arange(900), levels)))]).tocsr()
    assert rg.fit(rg.RGML(), wide, y).set_aside.rows == ()


def test_indicators_by_hand_fit_as_their_frame_does():
    X, y = with_rare_column()
    frame = pd.DataFrame(X[:, :8]).assign(c=np.where(X[:, 8] > 0, "zebra", np.array(["a", "b"])[y % 2]))
    model = rg.fit(rg.RGML(), frame, y)
    np.testing.assert_array_equal(rg.fit(rg.RGML(), rg.encode(model, frame), y).components, model.components)


def test_every_entry_point_damps_alike():
    X, y = with_rare_column()
    lone = rg.fit(rg.RGML(), X, y).components
    np.testing.assert_array_equal(rg.fit_many(rg.RGML(), X, y, [np.arange(900)] * 64)[0].components, lone)
    np.testing.assert_array_equal(rg.fit_path(rg.RGML(), X, y, [0.05])[0].components, lone)


def test_without_a_ridge_the_metric_is_the_inverse_of_the_centre():
    X, y = with_rare_column()
    model = rg.fit(rg.RGML(rg.Gaussian(), ridge=0), X, y)
    np.testing.assert_allclose(rg.mahalanobis_matrix(model) @ model.solution.point.center, np.eye(9), atol=1e-9)


def test_metric_learns_classes_stay_as_metric_learn_has_them():
    X, _ = with_rare_column()
    M = metric_learn.Covariance().fit(X).get_mahalanobis_matrix()
    np.testing.assert_allclose(M @ np.cov(X.T), np.eye(9), atol=1e-9)


@pytest.mark.parametrize(
    "method", [rg.Euclidean(), Own("standardise"), Own("rotate"), Undamped("total")], ids=repr
)
def test_a_map_that_does_not_whiten_or_declines_is_left_alone(method):
    X, y = data.load("digits")
    np.testing.assert_array_equal(rg.fit(method, X, y).components, generic.fit(method, X, y).components)


def test_a_method_can_ask_to_be_damped():
    X, y = with_rare_column()
    assert (
        farthest(rg.fit(Damped("standardise"), X, y), X, 5)
        < 3
        < farthest(rg.fit(Own("standardise"), X, y), X, 5)
    )


def test_what_a_column_lacks_follows_its_weights_and_no_row_order():
    column = np.repeat([5.0, 8.0, 1.0], [90, 6, 4])[:, None]
    expected = np.sqrt((6 * 9 + 4 * 16) / 10 * (0.4 * 0.6 - 0.1 * 0.9))
    assert rarity_of(np.random.default_rng(0).permutation(column)).lacks == pytest.approx([expected])
    many = np.repeat([5.0, 8.0, 1.0], [9, 6, 4])[:, None]
    assert rarity_of(many) is None
    assert rarity_of(many, np.where(many[:, 0] == 5, 10.0, 1.0)).lacks == pytest.approx([expected])
    assert rarity_of(np.random.default_rng(0).standard_cauchy((5000, 20))) is None


def test_members_fitted_together_equal_lone_fits_whether_damped_or_shrunk():
    X, y = with_rare_column()
    X[::7, 8] = 1
    subsets = [np.arange(first, first + (20, 200)[first % 2]) for first in range(128)]
    for seed, model in enumerate(rg.fit_many(rg.RGML(), X, y, subsets)[:8]):
        assert model == rg.fit(rg.RGML(), X[subsets[seed]], y[subsets[seed]], seed=seed)


def test_units_do_not_matter_however_far_apart():
    (X, y), units = with_rare_column(), np.array([1e140, *[1] * 4, *[1e-130] * 4])
    plain, scaled = (rg.fit(rg.RGML(), X * each, y).components * each for each in (1, units))
    np.testing.assert_allclose(scaled / abs(scaled).max(), plain / abs(plain).max(), atol=1e-4)


@pytest.mark.filterwarnings("ignore::rgml_numba.ConvergenceWarning")
def test_mlkr_starts_from_the_damped_units_that_nca_does():
    nca, mlkr = (rg.fit(kind(max_iter=1), *with_rare_column()).components[:, -1] for kind in (rg.NCA, rg.MLKR))
    assert np.linalg.norm(mlkr) == pytest.approx(np.linalg.norm(nca), rel=0.1)


def test_a_users_own_kinds_of_model_are_kept():
    class Named(rg.Metric):
        def __init__(self, metric):
            super().__init__(metric.components, metric.offset)

    class Parts(rg.Model):
        components = (np.ones(2), np.ones(3))

    @dataclass(frozen=True)
    class Making(rg.Method):
        make: object

    rg.fit.register(Making, lambda method, X, y, **_: method.make(generic.fit(Own("total"), X, y)))
    X, y = with_rare_column()
    model = rg.fit(Making(Named), X, y)
    assert type(model) is Named
    np.testing.assert_array_equal(model.components, rg.fit(Own("total"), X, y).components)
    assert type(rg.fit(Making(lambda _: Parts()), X, y)) is Parts


@pytest.mark.parametrize("seed", range(8))
def test_local_metrics_tell_apart_rows_of_nothing_but_rare_flags(seed):
    X = np.random.default_rng(seed).random((90, 5)) < 0.06
    Z = rg.transform(rg.fit(rg.LocalRGML(mixtures=1, regions=1), X, np.arange(90) % 3), X)
    assert np.linalg.matrix_rank(Z - Z[0], 1e-3) == 5


@pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")
@pytest.mark.parametrize("argument", ["start", "columns"])
def test_levels_that_an_earlier_schema_lacks_make_no_known_level_wild(argument):
    def table(seed):
        rng, y = np.random.default_rng(seed), np.arange(400) % 2
        return pd.DataFrame({"x": rng.normal(2 * y), "city": [f"c{j}" for j in rng.zipf(1.3, 400) % 300]}), y

    earlier, (frame, y) = rg.fit(rg.RGML(), *table(0)), table(1)
    model = rg.fit(rg.RGML(), frame, y, **{argument: earlier if argument == "start" else earlier.schema})
    assert model.set_aside.rows == ()
    assert min(rg.feature_importance(each)["x"] for each in (earlier, model)) > 0.9


@pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")
def test_columns_whose_levels_are_unknown_in_the_same_rows_stay_independent():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    frame = pd.DataFrame({"x": rng.normal(2 * y), **{name: rng.choice([*"pqr"], 400) for name in "abc"}})
    later = frame.assign(c="new")
    later.loc[20:, ["a", "b"]] = "new"
    X = boundary.read_input(later, y, None, rg.fit(rg.RGML(), frame, y)).X
    assert np.abs(np.corrcoef(X[:, 1:7].T)[:3, 3:]).max() < 0.2
    assert not np.ptp(X[:, 7:], axis=0).any()
