"""No file, pickle or copy of a model gives a training row back."""

import copy
import io
import pickle
from zlib import crc32

import joblib
import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba import metric_learn
from rgml_numba.data import profile as profiles
from rgml_numba.estimators import MetricTransformer, RGMLTransformer

pytestmark = pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")

N = 84
Y = np.array([0, 1, 2] * 27 + [3, 4, 4])
X = np.random.default_rng(0).normal(size=(N, 5)) + 2 * np.eye(5)[Y]
X[0], X[1] = X.max(axis=0) + 0.1, X.min(axis=0) - 0.1
PLAIN = pd.DataFrame(X, columns=list("abcde"))
SECRETS = {"email": [f"person{row}@example.com" for row in range(N)], "salary": np.sqrt(np.arange(N) + 1e9)}
TABLE = PLAIN.assign(**SECRETS, phone=[f"tel-{row}" for row in range(N)])
IGNORED = rg.Columns(ignore=list(SECRETS))


def parts(value):
    """Every array that pickling the value would write."""
    found = []

    class Spy(pickle.Pickler):
        def reducer_override(self, part):
            if isinstance(part, np.ndarray) and part.dtype.kind == "f" and part.size:
                found.append(part)
            return NotImplemented

    Spy(io.BytesIO()).dump(value)
    return found


def holds_a_row(value):
    """Whether an array has a row as a vector, or a vector for each row that is a linear image of the rows."""
    for array in parts(value):
        for table in np.atleast_2d(array).reshape(-1, array.shape[-1]), array.reshape(len(array), -1).T:
            if table.shape[1] == 5 and np.isclose(table[:, None], X, atol=1e-6).all(axis=2).any():
                return True
            if table.shape[1] == N and np.linalg.lstsq(np.c_[X, np.ones(N)], table.T)[1].min() < 1e-9:
                return True
    return False


def class_means(profile):
    """Undo the scaling of the contrasts: they sum to zero when each is weighted by the root of its share."""
    roots = np.abs(np.linalg.svd(profile.contrasts)[0][:, -1:])
    return profile.center + profile.spreads * profile.contrasts / roots, roots.ravel() ** 2


def stored(model, folder):
    """The model after each way of storing it, with the bytes that were written."""
    joblib.dump(model, folder / "dump")
    yield joblib.load(folder / "dump"), (folder / "dump").read_bytes()
    yield copy.deepcopy(model), pickle.dumps(model)
    if isinstance(model, rg.Model):
        rg.save(model, folder / "file", class_matrices=True)
        yield rg.load(folder / "file"), (folder / "file").read_bytes()


def assert_nothing_of_the_other_columns(content):
    assert b"@example.com" not in content
    assert b"tel-" not in content
    assert not any(cell.tobytes() in content for cell in SECRETS["salary"])


METHODS = rg.RGML(), rg.SCM(), rg.GMML(), rg.LFDA(), rg.ITML(), rg.Auto(), rg.LocalRGML(regions=1, mixtures=1)
FITS = {
    **{type(m).__name__: lambda m=m: rg.fit(m, TABLE, Y, columns=IGNORED) for m in METHODS},
    "array": lambda: rg.fit(rg.RGML(), X, Y),
    "plain frame": lambda: rg.fit(rg.RGML(), TABLE.drop(columns="phone"), Y, columns=IGNORED),
    "summary": lambda: rg.fit(rg.RGML(), rg.summarize(TABLE, Y, columns=IGNORED)),
    "Continuous": lambda: rg.fit(rg.RGML(), PLAIN, rg.Continuous(X[:, 0])),
    "Head": lambda: rg.fit(rg.DeepHead(n_hidden=2, epochs=1), TABLE, Y, columns=IGNORED),
    "RGMLTransformer": lambda: RGMLTransformer(columns=IGNORED).fit(TABLE, Y),
    "fit after partial_fit": lambda: RGMLTransformer().partial_fit(X, Y).fit(X, Y),
    "MetricTransformer": lambda: MetricTransformer(rg.GMML(), columns=IGNORED).fit(TABLE, Y),
    "get_metric": lambda: RGMLTransformer().fit(PLAIN, Y).get_metric(),
    "metric_learn": lambda: metric_learn.MMC_Supervised(random_state=0).fit(PLAIN, Y),
    "preprocessor": lambda: metric_learn.LFDA(preprocessor=X).fit(np.arange(N), Y),
}


@pytest.mark.parametrize("name", FITS)
def test_a_stored_model_holds_no_row(name, tmp_path, request):
    if name == "Head":
        request.getfixturevalue("torch")
    for model, content in stored(FITS[name](), tmp_path):
        assert not holds_a_row(model)
        assert not any(cell.tobytes() in content for cell in X.flat)
        assert_nothing_of_the_other_columns(content)


def test_the_search_finds_a_row_and_an_image_of_the_rows():
    assert holds_a_row({"last": X[-1].copy()})
    assert holds_a_row([X @ np.ones((5, 2)) + 1])


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (range(82), Y[:82]),
        (range(N), Y),
        (range(N), [*Y[:81], 3, 4, 5]),
        (range(N), [*Y[:80], 3, 4, 5, 6]),
        ([*range(81), 81, 81, 81, 81], [*Y[:81], 3, 3, 3, 3]),
    ],
)
def test_no_class_mean_is_that_of_one_or_two_rows(rows, labels):
    metric = rg.fit(rg.RGML(), X[rows], labels)
    means, shares = class_means(metric.profile)
    assert np.isclose(means[:, None], [X[:80][Y[:80] == 1].mean(axis=0)]).all(axis=2).any()
    assert not np.isclose(means[:, None], (X[:, None] + X).reshape(-1, 5) / 2).all(axis=2).any()
    np.testing.assert_allclose(shares @ means, metric.offset)  # so nothing is left over by subtraction


def test_the_sample_does_not_leave_out_just_one_row():
    rows = np.random.default_rng(0).normal(size=(profiles.FEW_ROWS + 1, 2))
    metric = rg.fit(rg.RGML(), rows, np.arange(len(rows)) % 2)
    np.testing.assert_allclose(metric.profile.center, metric.offset)


def test_importance_hardly_moves_for_that(monkeypatch):
    tables = [(X[:81], Y[:81]), (X, np.arange(N) // 2), (X, Y)]
    pooled = [rg.feature_importance(rg.fit(rg.RGML(), *table)) for table in tables]
    monkeypatch.setattr(profiles, "_pooled", lambda X, groups, weights: groups)
    exact = [rg.feature_importance(rg.fit(rg.RGML(), *table)) for table in tables]
    assert pooled[:2] == exact[:2]
    assert pooled[2] == pytest.approx(exact[2], abs=0.1)


def test_a_word_or_level_of_one_row_is_not_stored(tmp_path):
    notes, towns = ["all is well"] * N, np.array(["york", "bath"], object)[Y % 2]
    notes[5], towns[5] = "zyxzyx and zyxw", "ely"
    model = rg.fit(rg.RGML(), PLAIN.assign(note=notes, town=towns), Y, columns=rg.Columns(text="note"))
    for _, content in stored(model, tmp_path):
        assert not any(part in content for part in (b"zyx", b"ely", np.uint32(crc32(b"ely")).tobytes()))
    assert rg.encode(model, PLAIN.assign(note=notes, town=towns))[5, -1] == 1  # and yet it is known as rare


@pytest.mark.parametrize("table", [TABLE, TABLE.to_numpy(), TABLE.drop(columns="phone")])
def test_a_transformer_that_is_being_fed_keeps_the_columns_in_use_and_goes_on(table, tmp_path):
    columns = rg.Columns(ignore=[5, 6]) if isinstance(table, np.ndarray) else IGNORED
    whole = RGMLTransformer(random_state=0, columns=columns).fit(table, Y)
    begun = RGMLTransformer(random_state=0, columns=columns).partial_fit(table[:40], Y[:40])
    for estimator, content in stored(begun, tmp_path):
        assert_nothing_of_the_other_columns(content)
        estimator.partial_fit(table[40:], Y[40:])
        assert_nothing_of_the_other_columns(pickle.dumps(estimator))
        np.testing.assert_array_equal(estimator.transform(table), whole.transform(table))


def test_a_summary_keeps_nothing_of_an_ignored_column():
    table = TABLE.drop(columns="phone")
    for columns in IGNORED, rg.fit(rg.SCM(), table.assign(a=table.a.where(Y > 0)), columns=IGNORED).schema:
        assert_nothing_of_the_other_columns(pickle.dumps(summary := rg.summarize(table, Y, columns=columns)))
        assert summary == rg.summarize(table.assign(email="", salary=0), Y, columns=columns)


def test_what_was_left_behind_is_asked_for():
    fitted = RGMLTransformer().fit(X, Y)
    with pytest.raises(ValueError, match="holds no rows to go on from"):
        copy.deepcopy(fitted).partial_fit(X, Y)
    assert fitted.partial_fit(X, Y).summary_.n_rows == 2 * N

    unfitted = copy.deepcopy(metric_learn.LFDA(preprocessor=X))  # as a parallel search sends it
    loaded = copy.deepcopy(unfitted.fit(np.arange(N), Y))
    np.testing.assert_array_equal(loaded.transform(X[:2]), unfitted.transform([0, 1]))
    with pytest.raises(metric_learn.exceptions.PreprocessorError, match="set_params"):
        loaded.transform([0, 1])
    np.testing.assert_array_equal(loaded.set_params(preprocessor=X).transform([0, 1]), loaded.transform(X[:2]))
