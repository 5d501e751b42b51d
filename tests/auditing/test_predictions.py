import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.evaluation import mislabel

X, TRUTH = load("wine")
GIVEN = mislabel(TRUTH, 0.1)
WRONG, NAMES = GIVEN != TRUTH, np.array(["red", "amber", "green"])


def out_of_fold(model):
    return cross_val_predict(
        model, scale(X), GIVEN, cv=KFold(shuffle=True, random_state=0), method="predict_proba"
    )


P = out_of_fold(LogisticRegression(C=0.1))


def audited(probabilities, classes=(0, 1, 2), y=GIVEN, **options):
    return rg.audit(rg.Predictions(probabilities, classes), X, y, **options)


def f1(audit):
    return 2 * WRONG[audit.doubtful].sum() / (len(audit.doubtful) + WRONG.sum())


@pytest.mark.parametrize(
    "probabilities",
    [
        P,
        P.round(2),
        P.astype(np.float16),
        softmax(5 * np.log(P), axis=1),
        softmax(np.log(P) / 10, axis=1),
        softmax(np.log(P) + np.log([3, 1, 1]), axis=1),
        np.eye(3)[P.argmax(axis=1)],
    ],
    ids=["plain", "rounded", "half", "too sure", "too vague", "weighted", "votes"],
)
def test_wrong_labels_are_found_however_the_probabilities_are_calibrated(probabilities):
    found = audited(probabilities)
    assert f1(found) > 0.8
    assert found.noise_rate == pytest.approx(0.1, abs=0.03)
    assert found.model is None


@pytest.mark.parametrize(("count", "sure"), [(1, 0.9), (1, 0.7), (40, 0.9)])
@pytest.mark.filterwarnings("ignore:the probabilities agree")
def test_a_label_that_a_sure_model_disputes_gets_its_correction(count, sure):
    labels = (TRUTH + (np.arange(len(X)) * 37 % len(X) < count)) % 3
    assert audited(sure * np.eye(3)[TRUTH] + (1 - sure) / 3, y=labels).suggested.tolist() == TRUTH.tolist()


@pytest.mark.parametrize(
    ("probabilities", "classes"),
    [
        (P[:, ::-1], NAMES[::-1]),
        (pd.DataFrame(P, columns=NAMES), None),
        (pd.DataFrame(P, columns=NAMES), sorted(NAMES)),
        (pd.DataFrame(P), pd.Index(NAMES)),
        (pl.DataFrame(P, schema=NAMES.tolist()), None),
        (P.tolist(), NAMES.tolist()),
    ],
)
def test_the_columns_are_matched_to_their_classes(probabilities, classes):
    found, plain = audited(probabilities, classes, NAMES[GIVEN]), audited(P)
    assert found.suggested.tolist() == NAMES[plain.suggested].tolist()
    assert found.undrawn.tolist() == plain.undrawn.tolist()
    np.testing.assert_allclose(found.trust, plain.trust, atol=1e-3)


def test_column_names_that_are_text_match_labels_that_are_numbers():
    assert audited(pd.DataFrame(P, columns=[*"012"]), None) == audited(P)


def test_a_row_with_no_prediction_is_not_judged():
    found = audited(np.where(np.arange(len(X))[:, None] % 10, P, np.nan))
    assert found.unjudged.tolist() == [*range(0, len(X), 10)]
    assert WRONG[found.doubtful].mean() > 0.8


def test_predictions_take_texts_annotations_and_checks_and_can_be_pickled():
    model = pickle.loads(pickle.dumps(rg.Predictions(P, range(3))))
    answers = rg.Annotations(np.c_[GIVEN, mislabel(TRUTH, 0.1, 1)])
    texts = [f"a wine of {row[0]} per cent, with {row[12]:.0f} of proline" for row in X]
    found = rg.audit(model, texts, answers, verified={0: 2, 1: rg.Action.REMOVE})
    assert np.mean(found.suggested == TRUTH) > 0.96
    assert (found.suggested[0], found.removed.tolist()) == (2, [1])


def test_probabilities_of_the_training_rows_get_a_notice():
    with pytest.warns(rg.DataWarning, match="fitted on these rows"):
        audited(RandomForestClassifier(random_state=0).fit(X, GIVEN).predict_proba(X))


def test_a_frame_in_another_order_gets_a_notice():
    with pytest.warns(rg.DataWarning, match="index of probabilities"):
        rg.audit(rg.Predictions(pd.DataFrame(P, range(len(X))[::-1])), pd.DataFrame(X), GIVEN)


def test_a_model_that_knows_nothing_judges_nothing_and_is_not_refused():
    guesses = np.random.default_rng(0).dirichlet(np.ones(40), len(X))
    assert len(audited(guesses, range(40), np.arange(len(X)) % 40).unjudged) == len(X)
    assert len(audited(P, y=0 * GIVEN).unjudged) == len(X)


@pytest.mark.parametrize(
    ("probabilities", "classes", "cause"),
    [
        (P, [0, 2, 1], "another order.* stand for 0, 1, 2"),
        (P, [1, 2, 0], "another order.* stand for 0, 1, 2"),
        (P, None, "classes must list"),
        (P, {0, 1, 2}, "classes must list"),
        (P, [0, 1], "2 classes for 3 columns"),
        (P, [0, 1, 1], "names 1 more than once"),
        (P, [0, 1, np.nan], "one label"),
        (P, NAMES, "does not know"),
        (P[:, 1], [0, 1], "column_stack"),
        (P[1:], range(3), "178 rows but the probabilities have 177"),
        (P[:, :2], [0, 1], "does not sum to 1"),
        (100 * P, range(3), "row 0 .* does not sum to 1"),
        (0 * P, range(3), "does not sum to 1"),
        (np.log(P), range(3), "negative"),
        (P * [1, 1, np.nan], range(3), "NaN throughout"),
        (P * np.nan, range(3), "no prediction"),
        (pd.DataFrame(P).assign(id="a"), None, "not a number"),
    ],
)
def test_bad_predictions_are_refused_by_their_cause(probabilities, classes, cause):
    with pytest.raises(ValueError, match=cause):
        audited(probabilities, classes)


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.1, 0.7, 0.2]])
def test_constant_probabilities_judge_no_row(shares):
    X, y = np.random.default_rng(0).normal(size=(150, 2)), rg.evaluation.mislabel(np.arange(150) // 50, 0.1)
    audit = rg.audit(rg.Predictions(np.tile(shares, (150, 1)), [0, 1, 2]), X, y)
    assert (len(audit.unjudged), len(audit.doubtful)) == (150, 0)
