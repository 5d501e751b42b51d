import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import rgml_numba as rg
from rgml_numba import spd
from rgml_numba.estimators import EpochCovariances, NearestMean, TangentSpace

STEPS = [EpochCovariances(), EpochCovariances(lam="auto"), TangentSpace(), NearestMean(center="median")]


def trials(count=60, p=5, n=80, complex_=False):
    """Each of three classes has one louder source."""
    rng, y = np.random.default_rng(0), np.arange(count) % 3
    sources = rng.normal(size=(count, p, n)) + (1j * rng.normal(size=(count, p, n)) if complex_ else 0)
    mixing = np.eye(p) + 0.3 * rng.normal(size=(p, p))
    return mixing @ (sources * (1 + np.eye(p)[y, :, None])), np.array(["left", "rest", "right"])[y]


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("last", [(NearestMean(),), (TangentSpace(), LogisticRegression())])
def test_a_pipeline_learns_through_bursts(last, complex_):
    X, y = trials(complex_=complex_)
    X[::5, :, :8] += 20 * X.std() * np.random.default_rng(1).normal(size=(12, 5, 8))
    assert cross_val_score(make_pipeline(EpochCovariances(), *last), X, y, cv=3).mean() > 0.95


@pytest.mark.parametrize("gain", [1e-2, 1e-6, 0])
@pytest.mark.parametrize("spoilt", [slice(40, 60), [3, 25, 50]], ids=["a session", "three trials"])
def test_a_channel_that_drops_out_does_not_spoil_the_classes(gain, spoilt):
    X, y = trials(p=8, complex_=gain == 1e-2)
    X[spoilt, 6] *= gain
    scores = cross_val_score(
        make_pipeline(EpochCovariances(), NearestMean()), X * np.logspace(0, 3, 8)[:, None], y, cv=3
    )
    assert scores.min() >= 0.85


def test_a_trial_that_is_only_quiet_keeps_its_own_matrix():
    X = trials()[0] * np.logspace(-3, 3, 60)[:, None, None]
    own = rg.covariances(X, rg.StudentT(3), ridge=0.01, tol=1e-3, channels_first=True)
    np.testing.assert_array_equal(EpochCovariances().fit_transform(X), own.matrices)


def test_a_search_reaches_the_loss_and_the_geometry():
    grid = {
        "epochcovariances__loss__dof": [3, 30],
        "epochcovariances__lam": [0, "auto"],
        "nearestmean__geometry": [spd.LogEuclidean(), spd.BuresWasserstein()],
    }
    search = GridSearchCV(make_pipeline(EpochCovariances(), NearestMean()), grid, cv=2, error_score="raise")
    search.fit(*trials())
    assert search.best_estimator_[0].loss.dof == search.best_params_["epochcovariances__loss__dof"]
    assert search.cv_results_["mean_test_score"].min() > 0.9


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_no_test_trial_informs_another_and_a_pickle_agrees(step):
    X, y = trials()
    with pytest.raises(NotFittedError):
        clone(step).transform(X)
    fitted = clone(step).fit(X[:30], y[:30])
    together, stored = fitted.transform(X[30:]), pickle.dumps(fitted)
    assert b"rgml_numba.estimators" not in stored
    np.testing.assert_allclose(pickle.loads(stored).transform(X[40:41]), together[10:11], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(clone(step).fit_transform(X[:30], y[:30]), fitted.transform(X[:30]), atol=0.02)


@pytest.mark.parametrize("step", STEPS, ids=repr)
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (0.0, "same")])
def test_a_bad_trial_is_named(step, value, cause):
    X, y = trials()
    fitted = clone(step).fit(X, y)
    X[17] = value
    for call in fitted.transform, lambda X: clone(step).fit(X, y):
        with pytest.raises(ValueError, match=f"trial 17 of the 60 in X .*{cause}"):
            call(X)


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_wrong_shapes_are_named(step):
    X, y = trials()
    fitted = clone(step).fit(X, y)
    for given, cause in (X[0], "must have shape"), (X[:, 1:], "4 channels"), (X.mT, "swapped"):
        with pytest.raises(ValueError, match=cause):
            fitted.transform(given)
    with pytest.warns(rg.DataWarning, match=r"5 times. If those axes are swapped, pass X.transpose") as caught:
        clone(step).fit(X[:, :, :25].mT, y).transform(X[:, :, :25].mT)
    assert len(caught) == 1


def test_no_message_names_an_option_that_the_step_lacks():
    for X, ridge in (np.ones((2, 600, 3)), 0.1), (trials()[0][:, :, :4], 0):
        with pytest.raises(ValueError, match=r"swapped, pass X.transpose"):
            EpochCovariances(ridge=ridge, lam=0).fit(X)


def test_the_steps_are_the_functions_of_spd():
    X, y = trials()
    matrices, weights = EpochCovariances().fit_transform(X), np.arange(60.0) * (y != "rest")
    model = NearestMean().fit(matrices, y, sample_weight=weights)
    means = [spd.mean(matrices[y == label], weights[y == label]) for label in ("left", "right")]
    distances = spd.distance(matrices[:, None], means)
    assert model.classes_.tolist() == ["left", "right"]
    np.testing.assert_allclose(model.transform(matrices), distances, atol=1e-5)
    np.testing.assert_allclose(
        model.predict_proba(matrices)[:, 0], 1 / (1 + np.exp(distances**2 @ [1, -1])), atol=1e-4
    )
    space = TangentSpace().fit(matrices)
    vectors = space.transform(matrices)
    np.testing.assert_allclose(vectors.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(space.inverse_transform(vectors), matrices, atol=1e-10)
    assert len(space.get_feature_names_out()) == vectors.shape[1] == 15
    np.testing.assert_array_equal(TangentSpace().fit_transform(X), vectors)
    with pytest.raises(ValueError, match="given covariance matrices"):
        space.transform(X)


def test_the_median_bears_spoilt_matrices():
    matrices, y = np.array([1.0, 1.1, 0.9, 1e6, 4.0, 4.1, 3.9]).reshape(-1, 1, 1), [0, 0, 0, 0, 1, 1, 1]
    assert NearestMean(center="median").fit(matrices, y).predict([[[1.0]]]) == 0
    assert NearestMean().fit(matrices, y).predict([[[1.0]]]) == 1


def test_average_referenced_trials_that_are_shorter_than_wide_are_classified():
    X, y = trials(p=16, n=14)
    X = (X - X.mean(axis=1, keepdims=True)).astype(np.float32)
    assert cross_val_score(make_pipeline(EpochCovariances(), NearestMean()), X, y, cv=3).mean() > 0.6


def test_the_radar_example_holds_its_false_alarm_rate(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/radar_change.py"), run_name="__main__")
    tyler, gaussian = (
        [float(w[:-1]) for w in line.split() if w[-1] == "%"] for line in capsys.readouterr().out.splitlines()
    )
    assert 0.7 < tyler[0] < 1.3
    assert tyler[1] > 80
    assert gaussian[0] > 10


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_a_refit_that_fails_keeps_the_last_fit(step):
    X, y = trials()
    fitted = clone(step).fit(X, y)
    before = fitted.transform(X)
    with pytest.raises(ValueError, match="NaN"):
        fitted.fit(np.full((6, 3, 3), np.nan), np.arange(6) % 2)
    np.testing.assert_array_equal(fitted.transform(X), before)


@pytest.mark.parametrize("last", [TangentSpace(), NearestMean()], ids=repr)
def test_a_pipeline_can_return_a_table(last):
    X, y = trials()
    plain = make_pipeline(EpochCovariances(), clone(last)).fit(X, y)
    tabled = clone(plain).set_output(transform="pandas").fit(X, y)
    assert tabled.transform(X).columns.tolist() == plain.get_feature_names_out().tolist()
    np.testing.assert_array_equal(tabled.transform(X), plain.transform(X))
    if isinstance(last, NearestMean):
        np.testing.assert_array_equal(tabled.predict(X), y)


@pytest.mark.parametrize("unit", [1e-13, 1e3])
def test_trials_are_ranked_in_units_that_the_probabilities_cannot_bear(unit):
    X, y = trials()
    model = NearestMean(spd.BuresWasserstein())
    assert cross_val_score(model, unit * X, y == "rest", scoring="roc_auc", cv=2).min() > 0.98


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_label_is_named(missing):
    X, y = trials()
    y = y.astype(object)
    y[7] = missing
    with pytest.raises(ValueError, match="no label for trial 7"):
        NearestMean().fit(X, y)
