"""The classes of `rgml_numba.metric_learn` learn what their options ask for, inside scikit-learn."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.datasets import make_spd_matrix
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import rgml_numba as rg
from benchmarks import data
from benchmarks import methods_costs as costs
from rgml_numba import metric_learn as ml
from rgml_numba.evaluation import knn_error
from rgml_numba.metric_learn.exceptions import NonPSDError, PreprocessorError

X, y = data.load("iris")
SIMILAR, DISSIMILAR = costs.draw_pairs(y, 100)
PAIRS, SIGNS = X[np.vstack([SIMILAR, DISSIMILAR])], np.repeat([1, -1], 100)
DRAWING = [
    ml.ITML_Supervised(random_state=0),
    ml.LSML_Supervised(random_state=0),
    ml.MMC_Supervised(random_state=0),
    ml.MMC_Supervised(diagonal=True, random_state=0),
    ml.SDML_Supervised(1e-5, random_state=0),
    ml.SCML_Supervised(n_basis=20, random_state=0),
    ml.RCA_Supervised(n_chunks=2, chunk_size=2, random_state=0),
]
STARTING = [ml.LMNN(), ml.NCA(), ml.MLKR()]
TRANSFORMERS = [*DRAWING, *STARTING, ml.Covariance(), ml.LFDA()]

pytestmark = pytest.mark.filterwarnings("ignore:the chunks are too few")


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda value: type(value).__name__)


@each([ml.Covariance(), ml.LFDA(), ml.NCA(max_iter=3), ml.MMC_Supervised(max_iter=3), DRAWING[-1]])
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_scikit_learns_checks_pass(estimator):
    assert {check["status"] for check in check_estimator(estimator)} <= {"passed", "skipped"}


@each(TRANSFORMERS)
def test_every_view_of_the_distance_agrees(estimator):
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(X, y)))
    Z, M, pairs = fitted.transform(X), fitted.get_mahalanobis_matrix(), X[DISSIMILAR]
    distances = np.linalg.norm(Z[DISSIMILAR[:, 0]] - Z[DISSIMILAR[:, 1]], axis=1)
    assert_allclose(Z, X @ fitted.components_.T)
    assert_allclose(fitted.pair_distance(pairs), distances, atol=1e-9)
    assert_allclose(-fitted.pair_score(pairs), distances, atol=1e-9)
    assert fitted.get_metric()(*pairs[0]) == pytest.approx(distances[0])
    assert fitted.get_metric()(*pairs[0], squared=True) == pytest.approx(
        np.diff(pairs[0].T).T @ M @ np.diff(pairs[0].T)
    )
    with pytest.warns(FutureWarning, match="pair_distance"):
        assert_allclose(fitted.score_pairs(pairs), distances, atol=1e-9)


@each([*DRAWING[:4], DRAWING[5], ml.RCA_Supervised(n_chunks=40, random_state=0), *STARTING, ml.LFDA(k=7)])
def test_the_metric_beats_raw_columns(estimator, halves):
    (rows, labels), (test, truth) = halves("wine")
    fitted = clone(estimator).fit(rows, labels)
    error = knn_error(fitted.transform(test), truth, fitted.transform(rows), labels)
    assert error < knn_error(test, truth, rows, labels) - 0.04


@each(TRANSFORMERS)
@pytest.mark.parametrize("kind", ["array", "function"])
def test_indicators_stand_for_their_points(estimator, kind):
    names = np.arange(150) if kind == "array" else np.array([f"row {i}" for i in range(150)])
    preprocessor = X.tolist() if kind == "array" else lambda names: [X[int(name[4:])] for name in names]
    by_name, plain = (
        clone(estimator).set_params(preprocessor=preprocessor).fit(names, y),
        clone(estimator).fit(X, y),
    )
    assert_array_equal(by_name.transform(names), plain.transform(X))
    assert_array_equal(by_name.pair_distance(names[SIMILAR]), by_name.pair_distance(X[SIMILAR]))


def test_a_failing_preprocessor_keeps_its_error():
    with pytest.raises(PreprocessorError) as caught:
        ml.ITML(preprocessor=X).fit([(0, 1), (0, 150)], [1, -1])
    assert isinstance(caught.value.__cause__, IndexError)


@each(DRAWING)
@pytest.mark.filterwarnings("ignore:n_basis")
def test_every_negative_label_is_unknown(estimator):
    estimator = clone(estimator).set_params(
        **{"n_constraints": 90} if hasattr(estimator, "n_constraints") else {}
    )
    estimator.set_params(**{"basis": np.eye(4)} if hasattr(estimator, "basis") else {})
    with_more = clone(estimator).fit(np.vstack([X, X[:2, ::-1]]), [*y, -1, -7])
    assert_allclose(with_more.get_mahalanobis_matrix(), estimator.fit(X, y).get_mahalanobis_matrix(), 0.2, 1e-3)


def test_covariance_is_the_pseudo_inverse():
    for rows in (X, np.column_stack([X, X[:, 0] + 9 * X[:, 1], np.ones(150)]), X[:3]):
        found = ml.Covariance().fit(rows).get_mahalanobis_matrix()
        assert_allclose(found, np.linalg.pinv(np.cov(rows.T), 1e-10), atol=1e-8)


def test_maps_that_metric_learn_fixes_are_the_same_here():
    L = ml.ITML().fit(PAIRS, SIGNS).components_
    assert_allclose(L, np.linalg.cholesky(L.T @ L).T, atol=1e-9)
    L = ml.RCA().fit(X, y).components_
    assert_allclose(L, L.T, atol=1e-12)
    assert_allclose(pdist(X @ L), pdist(rg.transform(rg.fit(rg.RCA(), X, y), X)), atol=1e-9)


def test_itml_takes_its_bounds_from_the_distinct_points():
    points = np.unique(PAIRS.reshape(-1, 4), axis=0)
    fitted = ml.ITML(gamma=2.0).fit(PAIRS, SIGNS)
    assert_allclose(fitted.bounds_, np.percentile(cdist(points, points), (5, 95)))
    own = rg.fit(rg.ITML(gamma=2.0, bounds=fitted.bounds_), X, rg.Pairs(SIMILAR, DISSIMILAR))
    assert_allclose(fitted.get_mahalanobis_matrix(), rg.mahalanobis_matrix(own), rtol=1e-3)
    assert_array_equal(ml.ITML().fit(PAIRS, SIGNS, bounds=[[2], [9]]).bounds_, [2, 9])


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("identity", np.eye(4)),
        ("covariance", np.linalg.inv(np.cov(np.unique(PAIRS.reshape(-1, 4), axis=0).T))),
        ("random", make_spd_matrix(4, random_state=3)),
        (np.diag([1.0, 2, 3, 4]), np.diag([1.0, 2, 3, 4])),
    ],
)
def test_a_prior_that_nothing_pulls_on_is_kept(prior, expected):
    fitted = ml.SDML(0.0, 0.0, prior, random_state=3).fit(PAIRS, SIGNS)
    assert_allclose(fitted.get_mahalanobis_matrix(), expected, atol=1e-8)


def test_mmc_has_metric_learns_scales():
    def total(fitted):
        return costs.squared(fitted.components_, X, SIMILAR).sum()

    under_init = costs.squared(2 * np.eye(4), X, SIMILAR).sum()
    assert total(ml.MMC(init=4 * np.eye(4)).fit(PAIRS, SIGNS)) == pytest.approx(under_init / 100)
    diagonal = ml.MMC(diagonal=True, diagonal_c=3.0).fit(PAIRS, SIGNS)
    assert total(diagonal) == pytest.approx(1.5)
    assert_array_equal(diagonal.A_, np.diag(diagonal.A_.diagonal()))


@each(STARTING)
@pytest.mark.parametrize("init", ["auto", "pca", "identity", "random", np.eye(2, 4)[::-1]])
def test_each_start_leads_to_a_useful_map(estimator, init):
    Z = clone(estimator).set_params(init=init, n_components=2, random_state=0).fit_transform(X, y)
    assert Z.shape == (150, 2)
    assert knn_error(Z[::2], y[::2], Z[1::2], y[1::2]) < 0.07


def test_an_array_as_init_is_the_start_and_sets_the_size():
    first = ml.NCA(n_components=2, max_iter=5).fit(X, y).components_
    assert costs.nca(ml.NCA(first, max_iter=1).fit(X, y).components_, X, y) < costs.nca(first, X, y)
    with pytest.warns(UserWarning, match="one class.*stays as it began"):
        assert_array_equal(ml.NCA(first).fit(X[:50], y[:50]).components_, first)


@each([ml.NCA(), ml.MLKR()])
@pytest.mark.parametrize("unit", [1e-3, 0.5, 1e3])
def test_the_start_leaves_a_gradient_where_every_nearest_row_is_of_another_class(estimator, unit):
    rungs, sides = np.repeat([0.0, 5.0], 2), np.tile([0, 1], 2)
    Z = clone(estimator).fit_transform(unit * np.column_stack([2 * sides, rungs]), sides)
    assert np.linalg.norm(Z[0] - Z[2]) < np.linalg.norm(Z[0] - Z[1])


@each(STARTING)
def test_a_named_start_of_a_usable_scale_is_kept(estimator):
    named, given = (clone(estimator).set_params(init=init).fit(X, y) for init in ("identity", np.eye(4)))
    assert_array_equal(named.components_, given.components_)


@pytest.mark.parametrize(
    ("estimator", "rows", "cause"),
    [
        (ml.RCA(), np.column_stack([X, X[:, 2] - X[:, 0]]), "depend on others"),
        (ml.RCA(), np.column_stack([X, y]), "constant"),
        (ml.RCA_Supervised(n_chunks=2), X, "too few or too small"),
        (ml.SCML_Supervised(basis=np.eye(4)[3:]), X, "uses 1 of 4 dimensions"),
        (ml.SCML_Supervised(n_basis=2, random_state=0), X[:, 3:], "too few for 3 classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_degenerate_fit_warns(estimator, rows, cause):
    with pytest.warns(UserWarning, match=cause):
        assert np.isfinite(estimator.fit_transform(rows, y)).all()


def test_scmls_triplet_basis_is_not_lost_in_noise(halves):
    (rows, labels), (test, truth) = halves("breast_cancer")
    fitted = ml.SCML_Supervised(basis="triplet_diffs", n_basis=100, random_state=0).fit(rows, labels)
    assert knn_error(fitted.transform(test), truth, fitted.transform(rows), labels) < 0.1


def test_only_verbose_prints_and_warns_of_stopping_short(capsys):
    with warnings.catch_warnings(action="error"):
        fitted = ml.LMNN(max_iter=2).fit(X, y)
    assert (fitted.n_iter_, fitted.converged_, capsys.readouterr().out) == (2, False, "")
    with pytest.warns(ConvergenceWarning):
        ml.LMNN(max_iter=2, verbose=True).fit(X, y)
    assert capsys.readouterr().out.count("cost") == 3


def test_a_looser_tolerance_stops_sooner():
    assert ml.LMNN(convergence_tol=1.0).fit(X, y).n_iter_ < ml.LMNN().fit(X, y).n_iter_


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (ml.LMNN, "k", "n_neighbors"),
        (ml.MMC, "convergence_threshold", "tol"),
        (ml.SDML_Supervised, "num_constraints", "n_constraints"),
        (ml.RCA_Supervised, "num_chunks", "n_chunks"),
    ],
)
def test_old_names_still_work(kind, old, new):
    with pytest.warns(FutureWarning, match=new):
        estimator = kind(**{old: 7})
    assert repr(clone(estimator)) == f"{kind.__name__}({new}=7)"


@pytest.mark.parametrize(
    ("estimator", "arguments", "error", "cause"),
    [
        (ml.ITML(prior=-np.eye(4)), (PAIRS, SIGNS), NonPSDError, "eigenvalue -1"),
        (ml.ITML(prior=np.ones((4, 4))), (PAIRS, SIGNS), np.linalg.LinAlgError, "prior is singular"),
        (ml.LSML(prior="covariance"), (np.ones((3, 4, 2)),), np.linalg.LinAlgError, "covariance"),
        (ml.MMC(init=np.tri(4)), (PAIRS, SIGNS), ValueError, "symmetric"),
        (ml.MMC(init="pca"), (PAIRS, SIGNS), ValueError, "init must be"),
        (ml.MMC(), (PAIRS, SIGNS > 0), ValueError, "-1 for a dissimilar"),
        (ml.MMC(), (PAIRS * 1e200, SIGNS), ValueError, "overflow"),
        (ml.MMC(), (PAIRS, None), ValueError, "not None"),
        (ml.MMC(), (SIMILAR, SIGNS[:100]), ValueError, "preprocessor"),
        (ml.MMC(preprocessor=3), (PAIRS, SIGNS), ValueError, "preprocessor must be"),
        (ml.SDML(), (PAIRS, SIGNS), RuntimeError, "lower balance_param to under"),
        (ml.SCML(n_basis=9), (PAIRS,), ValueError, r"\(n_tuples, 3, n_features\) are required by SCML"),
        (ml.SCML(basis="lda"), (X[[[0, 1, 60]] * 5],), ValueError, "basis must be"),
        (ml.SCML_Supervised(n_basis=600), (X, y), ValueError, "exceeds the 599"),
        (ml.LMNN(n_neighbors=51), (X, y), ValueError, "smallest class"),
        (ml.NCA(n_components=5), (X, y), ValueError, "exceeds the 4 features"),
        (ml.NCA(np.eye(3)), (X, y), ValueError, "init must have shape"),
        (ml.MLKR(init="lda"), (X, y), ValueError, "init must be"),
        (ml.LFDA(embedding_type="flat"), (X, y), ValueError, "embedding"),
        (ml.RCA(), (X, -1 - y), ValueError, "no row is in a chunk"),
        (ml.RCA_Supervised(), (X, y), ValueError, "75 chunks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_raises_metric_learns_kind_of_error(estimator, arguments, error, cause):
    with pytest.raises(error, match=cause):
        estimator.fit(*arguments)


def test_other_columns_than_those_fitted_are_refused():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(NotFittedError):
        ml.LFDA().transform(frame)
    fitted = ml.LFDA().fit(frame, y)
    with pytest.raises(ValueError, match="another order"):
        fitted.transform(frame[list("dcba")])
    with pytest.raises(ValueError, match="expecting 4 features"):
        fitted.pair_distance(PAIRS[..., :3])
    with pytest.raises(ValueError, match="must have 4 features"):
        fitted.get_metric()(X[0], 1.0)


def test_a_singular_covariance_starts_mmc_from_its_pseudo_inverse():
    pairs = np.dstack([PAIRS, PAIRS[..., :1]])
    with pytest.warns(UserWarning, match="pseudo-inverse"):
        fitted = ml.MMC(init="covariance").fit(pairs, SIGNS)
    given = np.linalg.pinv(np.cov(np.unique(pairs.reshape(-1, 5), axis=0).T), 1e-12)
    assert_allclose(fitted.A_, ml.MMC(init=given).fit(pairs, SIGNS).A_, atol=1e-9)


def test_labels_that_differ_only_in_spaces_are_one_class():
    tidy = np.array(["a", "b", "c"])[y]
    padded = np.char.add(tidy, np.resize(["", " "], len(y)))
    assert_array_equal(ml.LFDA().fit(X, padded).components_, ml.LFDA().fit(X, tidy).components_)
