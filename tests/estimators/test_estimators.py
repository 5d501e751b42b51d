import pickle
from dataclasses import dataclass, field, fields

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, estimator_html_repr

import rgml_numba as rg
from rgml_numba.datasets import load_dataset
from rgml_numba.estimators import MetricTransformer, RGMLClassifier, RGMLTransformer

WINE = load_dataset("wine")
X, y = WINE.X, WINE.y
SAMPLES_PAIRS = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "pairs are drawn at random, so a weight of 2 equals a repeated row only in distribution"
    )
    for kind in ("dense", "sparse")
}


@pytest.mark.parametrize(
    ("estimator", "expected_failures"),
    [
        (RGMLTransformer(), SAMPLES_PAIRS),
        (RGMLTransformer(loss="gaussian"), SAMPLES_PAIRS),
        (MetricTransformer(rg.SCM()), {}),
        (MetricTransformer(rg.RGML(loss=rg.StudentT())), SAMPLES_PAIRS),
    ],
    ids=["tyler", "gaussian", "scm", "nested"],
)
def test_scikit_learns_checks(estimator, expected_failures):
    estimator_checks.check_estimator(estimator, expected_failed_checks=expected_failures, on_skip=None)


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learns_checks_of_frames(check):
    getattr(estimator_checks, check)("RGMLTransformer", RGMLTransformer(random_state=0))


def test_the_options_are_rgmls_and_give_its_metric():
    options = {field.name for field in fields(rg.RGML)}
    assert RGMLTransformer().get_params().keys() == options | {"random_state", "columns", "supervision"}
    assert RGMLTransformer(random_state=3).fit(X, y).metric_ == rg.fit(rg.RGML(), X, y, seed=3)
    flat = RGMLTransformer(loss="huber", lam=0.2, n_components=2, random_state=0).fit(X, y, np.arange(len(X)))
    method = rg.RGML(loss=rg.Huber(), lam=0.2, n_components=2)
    assert flat.metric_ == rg.fit(method, X, y, sample_weight=np.arange(len(X)))


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(RGMLTransformer(random_state=0), KNeighborsClassifier())
    grid = {"rgmltransformer__loss": ["gaussian", rg.Tyler()], "rgmltransformer__n_components": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_["rgmltransformer__n_components"] == 2
    assert search.best_score_ > 0.93


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_names_through_pickle_and_model_files(library, tmp_path):
    frame = library.DataFrame(dict(zip(WINE.feature_names, X.T, strict=True)))
    estimator = RGMLTransformer(n_components=2).set_output(transform=library.__name__)
    estimator = pickle.loads(pickle.dumps(clone(estimator).fit(frame, library.Series(y.tolist()))))
    Z = estimator.transform(frame)
    assert (type(Z), list(Z.columns)) == (library.DataFrame, ["rgmltransformer0", "rgmltransformer1"])
    rg.save(estimator.metric_, tmp_path / "model")
    shuffled = frame[sorted(WINE.feature_names)]
    np.testing.assert_array_equal(rg.transform(rg.load(tmp_path / "model"), shuffled), Z.to_numpy())
    with pytest.raises(ValueError, match="same order"):
        estimator.transform(shuffled)


def test_metric_learns_methods_agree_with_each_other():
    estimator = RGMLTransformer(random_state=0).fit(X, y)
    pairs, steps = np.stack([X[:9], X[9:18]], axis=1), X[:9] - X[9:18]
    squared = np.einsum("ij,jk,ik->i", steps, estimator.get_mahalanobis_matrix(), steps)
    np.testing.assert_allclose(estimator.pair_distance(pairs) ** 2, squared)
    np.testing.assert_allclose(
        estimator.pair_score(pairs), -np.linalg.norm(steps @ estimator.components_.T, axis=1)
    )
    distance = estimator.get_metric()
    estimator.fit(X[:, :2], y)
    assert (distance(*pairs[0]) ** 2, distance(*pairs[0], squared=True)) == pytest.approx([squared[0]] * 2)
    with pytest.raises(ValueError, match="n_pairs, 2, n_features"):
        estimator.pair_distance(X)


@pytest.mark.parametrize("first_call", ["fit", "partial_fit"])
def test_chunks_sorted_by_class_give_the_metric_of_the_whole(first_call):
    estimator = getattr(RGMLTransformer(random_state=0), first_call)(X[:70], y[:70])
    estimator.partial_fit(X[70:100], y[70:100]).partial_fit(X[100:], y[100:])
    assert estimator.metric_ == rg.fit(rg.RGML(), X, y)


def test_partial_fit_keeps_rows_that_are_too_few_and_drops_a_bad_chunk():
    estimator = RGMLTransformer(random_state=0)
    with pytest.warns(UserWarning, match="no metric yet"):
        estimator.partial_fit(X[:1], y[:1])
    with pytest.raises(NotFittedError):
        estimator.transform(X)
    with pytest.raises(ValueError, match="NaN"):
        estimator.partial_fit(X * np.nan, y)
    assert estimator.partial_fit(X[1:], y[1:]).metric_ == rg.fit(rg.RGML(), X, y)


def test_weak_supervision_and_none_pass_through():
    pairs = rg.Pairs([(i, i + 1) for i in range(50)], [(i, i + 100) for i in range(50)])
    assert MetricTransformer(rg.GMML()).fit(X, pairs).metric_ == rg.fit(rg.GMML(), X, pairs)
    assert MetricTransformer(rg.SCM()).fit(X).metric_ == rg.fit(rg.SCM(), X)
    with pytest.raises(ValueError, match="a label for each row"):
        RGMLTransformer().fit(X, pairs).partial_fit(X, y)


def test_bad_options_are_named_at_fit():
    with pytest.raises(ValueError, match="loss must be one of tyler, gaussian"):
        RGMLTransformer(loss="taylor").fit(X, y)
    with pytest.raises(ValueError, match=r"lam.* must be positive"):
        RGMLTransformer(lam=0).partial_fit(X, y)
    with pytest.raises(ValueError, match="must be a method"):
        MetricTransformer("lmnn").fit(X, y)


def test_a_search_reaches_the_fields_of_a_method():
    pipeline = make_pipeline(MetricTransformer(rg.LFDA()), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"metrictransformer__method__n_components": [1, 2]}, cv=3).fit(X, y)
    assert search.best_estimator_[0].method == rg.LFDA(n_components=2)
    assert pipeline.get_params()["metrictransformer__method__n_components"] is None


def test_fields_are_set_at_any_depth_and_after_their_owner():
    estimator = MetricTransformer(rg.GMML(), columns=rg.Columns(ignore=[0]))
    estimator.set_params(method__loss__dof=3, method__loss=rg.StudentT(), method=rg.RGML(), columns__text=["a"])
    assert clone(estimator).method == rg.RGML(loss=rg.StudentT(3))
    assert estimator.columns == rg.Columns(ignore=[0], text=["a"])
    assert clone(estimator).set_params(**estimator.get_params()).get_params() == estimator.get_params()
    assert RGMLTransformer(rg.StudentT()).set_params(loss__dof=3).loss == rg.StudentT(3)


@dataclass(frozen=True)
class Between(rg.Method):
    low: float = 0
    high: float = 1
    helper: object = None
    derived: float = field(default=0, init=False)

    def __post_init__(self):
        assert self.low < self.high


def test_the_fields_of_a_users_method_change_together_in_a_copy():
    method = Between(helper=KNeighborsClassifier())
    params = {"method__low": 5, "method__high": 6, "method__helper__n_neighbors": 2}
    found = MetricTransformer(method).set_params(**params).get_params()
    assert params.items() <= found.items()
    assert "method__derived" not in found
    assert method.helper.n_neighbors == 5


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"methods": 1}, "'methods' for MetricTransformer"),
        ({"method__neighbours": 3}, "'neighbours' for LMNN.*n_neighbors"),
        ({"method__n_neighbors": 0}, "n_neighbors must be"),
        ({"columns__ignore": [0]}, "'ignore' for None"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_set(params, cause):
    estimator = MetricTransformer(rg.LMNN())
    with pytest.raises(ValueError, match=cause):
        estimator.set_params(random_state=1, **params)
    assert estimator.get_params() == MetricTransformer(rg.LMNN()).get_params()


@pytest.mark.parametrize("estimator", [MetricTransformer(rg.LocalRGML()), RGMLTransformer(), RGMLClassifier()])
def test_a_notebook_shows_an_estimator_and_no_training_row(estimator):
    for each in estimator, clone(estimator).fit(X, y):
        assert len(repr(each)) < 400
        assert type(each).__name__ in (page := estimator_html_repr(each))
        assert str(X[0, 0]) not in page


def test_the_summary_is_of_the_rows_as_they_were_in_the_last_fit():
    rows, estimator = X.copy(), RGMLTransformer(random_state=0)
    assert not hasattr(estimator, "summary_")
    assert estimator.fit(X[::2], y[::2]).summary_.n_rows == len(X[::2])
    estimator.fit(rows, y)
    rows[:] = 0
    assert estimator.summary_ == rg.summarize(X, y)
