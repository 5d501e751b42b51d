"""What a classifier's file or pickle gives away, and that earlier pickles still work."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba.classifier.experts.forest import Forest
from rgml_numba.classifier.experts.ridge import Ridge
from rgml_numba.classifier.scaling import scaled
from rgml_numba.estimators import RGMLClassifier

P = 6
Y = np.arange(60) % 3
X = np.random.default_rng(0).normal(size=(60, P)) + 3 * np.eye(P)[Y]
RARE = np.random.default_rng(1).normal(size=(5, P)) + 3 * np.eye(P)[3]


def with_a_class(rows, weights=1.0):
    return np.r_[X, rows], np.r_[Y, [3] * len(rows)], np.r_[np.ones(60), np.broadcast_to(weights, len(rows))]


TABLES = {
    "plain": (X, Y, None),
    "one wrong label": (X, np.r_[1, Y[1:]], None),
    "a class of one row": with_a_class(RARE[:1]),
    "a class of two rows": with_a_class(RARE[:2]),
    "a class of a few copies": with_a_class(RARE[[0] * 4]),
    "a class of many copies": with_a_class(RARE[[0] * 20]),
    "a class of near copies": with_a_class(RARE[0] + 1e-7 * RARE),
    "copies with other labels": (np.r_[X, X[[0, 0]]], np.r_[Y, 1, 2], None),
    "a heavy row": with_a_class(RARE, [10, 0.01, 0.01, 0.01, 0.01]),
    "a row that outweighs the table": (X, Y, np.r_[1e5, np.ones(59)]),
    "such a row with copies": (np.r_[X, X[[0] * 3]], np.r_[Y, 0, 0, 0], np.r_[1e5, np.ones(62)]),
    "three rows": (X[[0, 3, 1]], Y[[0, 3, 1]], None),
    "two rows a class": (X[:6], Y[:6], None),
}


def arrays_in(value):
    """Every array of floats that pickling the value writes."""
    found = []

    class Spy(pickle.Pickler):
        def reducer_override(self, part):
            found.extend([part] if isinstance(part, np.ndarray) and part.dtype.kind == "f" else [])
            return NotImplemented

    Spy(io.BytesIO()).dump(value)
    return found


def gap_to_a_row(arrays, model, rows):
    """How near, in spreads, a stored vector comes to a row when the stored maps are undone."""
    scaling, columns = model.scaling, scaled(model.scaling, rows).columns
    maps = [each for each in arrays if each.ndim == 2 and len(each) == scaling.axes.shape[1]]
    maps = [scaling.axes @ each for each in maps if np.linalg.matrix_rank(each) == len(each)]
    maps += [np.eye(P), scaling.axes, *(np.diag(e.scales) for e in model.panel if isinstance(e, Ridge))]
    gaps = []
    for vectors in (each.reshape(-1, each.shape[-1]) for each in arrays if each.size):
        if vectors.shape[1] == P:
            gaps.append((vectors[:, None] - rows) / scaling.spreads)
        fitting = (each for each in maps if each.shape[1] == vectors.shape[1])
        gaps += [(vectors[:, None] - columns @ each) @ np.linalg.pinv(each) for each in fitting]
    return min(np.linalg.norm(each, axis=2).min() for each in gaps)


def has_an_image(arrays, rows):
    """Whether the columns of some array are affine functions of the rows, as given or sorted."""
    orders = rows, np.unique(rows, axis=0)
    tables = [side for each in arrays if each.ndim in (1, 2) for side in (np.c_[each], np.c_[each].T)]
    return any(
        (np.linalg.lstsq(np.c_[each, np.ones(len(each))], table)[1] < 1e-6 * table.var(axis=0)).any()
        for each in orders
        for table in tables
        if len(table) == len(each) > P + 1
    )


@pytest.mark.parametrize("name", TABLES)
def test_no_row_and_no_image_of_one_is_stored(name, tmp_path):
    rows, labels, weights = TABLES[name]
    estimator = RGMLClassifier(random_state=0).fit(rows, labels, weights)
    estimator.predict(rows)
    rg.save(model := estimator.model_, tmp_path / "model", class_matrices=True)
    with np.load(tmp_path / "model") as file:
        saved = [file[key] for key in file if key.isdigit() and file[key].dtype.kind == "f"]
    forest = next(expert for expert in model.panel if isinstance(expert, Forest))
    assert not np.isin(forest.values[forest.tests >= 0], scaled(model.scaling, rows).columns).any()
    for arrays in saved, arrays_in(estimator):
        assert gap_to_a_row(arrays, model, rows) > 0.1
        assert not has_an_image(arrays, rows)


def test_the_searches_find_what_they_look_for():
    model = rg.fit(rg.NoiseAware(), X, Y)
    arrays, mapping = arrays_in(model), np.random.default_rng(2).normal(size=(P, P))
    for planted in X[7], scaled(model.scaling, X[7:8]).spanned @ mapping:
        assert gap_to_a_row([*arrays, mapping, planted], model, X) < 1e-9
    assert has_an_image([*arrays, X @ mapping[0]], X)


@pytest.mark.parametrize("name", ["one wrong label", "a class of one row", "a class of two rows"])
def test_no_combination_of_the_stored_points_is_a_row(name):
    """With more columns than rows, a row lies in the span of some means only if they single it out."""
    rows, labels, _ = TABLES[name]
    rows = np.c_[rows, np.random.default_rng(3).uniform(size=(len(rows), len(rows)))]
    model = rg.fit(rg.NoiseAware(), rows, labels)
    points, (centres, _, _, _, *ridges) = scaled(model.scaling, rows), model.panel
    stored = [ridge.landmarks / ridge.scales @ model.scaling.axes for ridge in ridges]
    stored += [centres.means, scaled(model.scaling, np.c_[model.metric.offset, model.profile.center].T).spanned]
    stored = np.concatenate(stored)
    origin = points.spanned.mean(axis=0)
    plane = np.linalg.pinv(stored - origin, rcond=1e-9) @ (stored - origin)
    offsets = points.spanned - origin
    assert (np.linalg.norm(offsets - offsets @ plane, axis=1) > 0.01 * np.linalg.norm(offsets, axis=1)).all()


def test_nothing_of_an_ignored_column_is_stored(tmp_path):
    secrets = {"email": [f"person{row}@example.com" for row in range(60)], "pay": np.sqrt(np.arange(60) + 1e9)}
    table, columns = pd.DataFrame(X).add_prefix("c").assign(**secrets), rg.Columns(ignore=list(secrets))
    estimator = RGMLClassifier(random_state=0, columns=columns).fit(table, Y)
    audit = rg.audit(rg.NoiseAware(), table, Y, columns=columns)
    rg.save(estimator.model_, tmp_path / "model")
    for content in pickle.dumps(estimator), pickle.dumps(audit), (tmp_path / "model").read_bytes():
        assert b"@example.com" not in content
        assert not any(cell.tobytes() in content for cell in np.r_[secrets["pay"], X.ravel()])


SAMPLES = Path(__file__).parents[1] / "model_files" / "pickled_with_v2"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_that_hold_rows_give_what_they_gave(tmp_path):
    """Release 0.2.0 wrote the samples. Never write them again."""
    expected = json.loads((SAMPLES / "expected.json").read_text())
    values, table = pickle.loads((SAMPLES / "classifiers.pickle").read_bytes()), pd.DataFrame(expected["rows"])
    estimator, audit = values["RGMLClassifier"], values["Audit"]
    assert estimator.predict(table).tolist() == expected["predict"]
    assert " ".join(str(audit).splitlines()[:2]) == expected["summary"].splitlines()[0]
    assert rg.next_review(audit, 5).tolist() == expected["next_review"]
    models = values | {"RGMLClassifier": estimator.model_, "Audit": audit.model}
    for name, model in models.items():
        rows = table.drop(columns="colour").to_numpy() if name == "Classifier" else table
        rg.save(model, tmp_path / name)
        for each in model, rg.load(tmp_path / name):
            assert each.label_trust.tolist() == expected[name]["label_trust"]
            for function in rg.predict_proba, rg.transform:
                np.testing.assert_allclose(function(each, rows), expected[name][function.__name__], 1e-6, 1e-9)
