import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine, make_blobs
from sklearn.metrics import recall_score
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import rgml_numba as rg
from rgml_numba.estimators import RGMLClassifier
from rgml_numba.evaluation import mislabel


def test_scikit_learns_checks():
    check_estimator(RGMLClassifier(), on_skip=None)
    check_dataframe_column_names_consistency("RGMLClassifier", RGMLClassifier())


def test_the_estimator_is_the_function_with_the_same_seed(tmp_path):
    frame, codes = load_wine(return_X_y=True, as_frame=True)
    y = mislabel(np.array(["red", "rosé", "white"])[codes], 0.1)
    estimator = RGMLClassifier(random_state=3).set_output(transform="pandas").fit(frame, y)
    model = rg.fit(rg.NoiseAware(), frame, y, seed=3)
    assert np.array_equal(estimator.label_trust_, model.label_trust)
    assert np.array_equal(estimator.suggested_labels_, model.suggested_labels)
    assert np.array_equal(estimator.predict(frame), rg.predict(model, frame))
    assert np.array_equal(estimator.transform(frame).to_numpy(), rg.transform(model, frame))
    assert estimator.noise_rate_ == model.noise_rate

    rg.save(estimator.model_, tmp_path / "model")
    turned = frame.iloc[:, ::-1]
    assert np.array_equal(rg.predict_proba(rg.load(tmp_path / "model"), turned), estimator.predict_proba(frame))


X, Y = make_blobs([1800, 200], centers=[[0, 0], [1.5, 0]], random_state=2)
NAMES = np.array(["common", "rare"])[Y]


def weighted(class_weight, labels=NAMES[:400], **options):
    return RGMLClassifier(random_state=0, class_weight=class_weight).fit(X[:400], labels, **options)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_class_weights_move_the_decisions_and_leave_the_trust(noise):
    labels = mislabel(NAMES[:400], noise)
    fits = [weighted(each, labels) for each in ({"rare": 0}, None, "balanced", {"rare": 100})]
    never, plain, balanced, eager = (recall_score(Y[400:], fit.predict(X[400:]) == "rare") for fit in fits)
    assert never == 0 < plain < balanced - 0.25
    assert balanced < eager
    assert all(np.array_equal(fit.label_trust_, fits[1].label_trust_) for fit in fits)


def test_a_saved_model_keeps_its_class_weights_and_audits_without_them(tmp_path):
    plain, estimator = weighted(None), weighted({"common": 1, "rare": 4})
    odds = plain.predict_proba(X) * [1, 4]
    assert estimator.predict_proba(X) == pytest.approx(odds / odds.sum(axis=1, keepdims=True))
    rg.save(estimator.model_, tmp_path / "model")
    model = rg.load(tmp_path / "model")
    assert np.array_equal(rg.predict(model, X), estimator.predict(X))
    assert np.array_equal(*(rg.audit(each, X[400:], NAMES[400:]).trust for each in (model, plain.model_)))


def test_balancing_counts_the_weights_of_the_labelled_rows():
    labels, weights = [None, *NAMES[1:400]], 1 + 2 * Y[:400]
    model = RGMLClassifier(class_weight="balanced").fit(pd.DataFrame(X[:400]), labels, weights).model_
    totals = model.class_weights * np.bincount(Y[1:400], weights[1:])
    assert totals[0] == pytest.approx(totals[1])


@pytest.mark.parametrize(
    ("class_weight", "cause"),
    [
        ("even", "balanced"),
        ([1, 2], "class_weight"),
        ({"other": 2}, "not in class_weight"),
        ({"rare": -1}, "negative"),
        ({"rare": np.nan}, "NaN"),
        ({"rare": 0, "common": 0}, "all zero"),
    ],
)
def test_bad_class_weights_are_refused(class_weight, cause):
    with pytest.raises(ValueError, match=cause):
        weighted(class_weight)


def test_scores_and_class_weights_match_labels_whatever_their_spaces():
    estimator = weighted({" rare": 4})
    assert estimator.model_.class_weights.tolist() == [1, 4]
    assert estimator.score(X, np.char.add(NAMES, " ")) == np.mean(estimator.predict(X) == NAMES)
