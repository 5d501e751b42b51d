"""Pickles that earlier releases wrote load, and give what they gave. Never write these samples again."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import rgml_numba as rg
from tests.released.every_value import outputs, sample

FOLDER = Path(__file__).with_name("pickles")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS = pd.DataFrame(EXPECTED["rows"], columns=["u", "v", "w"])

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_gives_what_it_gave_and_can_be_stored_again(name, tmp_path):
    model = unpickled("models")[name]
    rg.save(model, tmp_path / "again.rgml", class_matrices=True)
    for copy in model, pickle.loads(pickle.dumps(model)), rg.load(tmp_path / "again.rgml"):
        assert copy == model
        for function, expected in EXPECTED["models"][name].items():
            np.testing.assert_allclose(getattr(rg, function)(copy, ROWS.to_numpy()), expected, atol=1e-10)


@pytest.mark.parametrize("name", EXPECTED["estimators"])
def test_an_estimator_gives_what_it_gave_and_can_be_cloned(name):
    estimator = unpickled("estimators")[name]
    rows = ROWS if hasattr(estimator, "feature_names_in_") else ROWS.to_numpy()
    for function, expected in EXPECTED["estimators"][name].items():
        np.testing.assert_allclose(getattr(estimator, function)(rows), expected, atol=1e-10)
    assert repr(clone(estimator)) == repr(estimator)


def test_a_transformer_goes_on_learning():
    estimator = unpickled("estimators")["RGMLTransformer"]
    rows = ROWS if hasattr(estimator, "feature_names_in_") else ROWS.to_numpy()
    before = estimator.transform(rows)
    assert not np.allclose(estimator.partial_fit(rows, ["ant", "ant", "bee"]).transform(rows), before)


def test_other_values_still_work():
    values = unpickled("values")
    problem, solution = values["problem"], values["solution"]
    assert rg.cost(problem, solution.point) == pytest.approx(EXPECTED["cost"], abs=1e-12)
    assert rg.solve(rg.BlockDescent(), problem, start=solution.point).cost == pytest.approx(solution.cost)
    assert rg.is_tangent(values["manifolds"][0], solution.point, values["tangent"])
    assert values["distance"](*EXPECTED["rows"][:2]) == pytest.approx(EXPECTED["distance"])
    assert rg.fit(rg.RGML(), values["summary"]).classes == ("ant", "bee", "cow")
    assert [type(y) for y in values["supervision"]] == [rg.Pairs, rg.Triplets, rg.PartlyLabelled]
    assert all(map(repr, values.values()))


def test_a_process_that_has_not_imported_the_library_loads_them():
    code = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))))"
    command = [sys.executable, "-c", code, FOLDER / "models.pickle"]
    assert subprocess.check_output(command, cwd=FOLDER.parents[2]).strip() == b"12"


SECOND = FOLDER.with_name("pickles-0.2")
SECOND_EXPECTED = json.loads((SECOND / "expected.json").read_text())
TABLE = pd.DataFrame(SECOND_EXPECTED["table"])


@pytest.mark.parametrize("name", SECOND_EXPECTED["outputs"])
def test_a_pickle_of_the_second_release_gives_what_it_gave(name):
    model = pickle.loads((SECOND / "fitted.pickle").read_bytes())[name]
    kind, expected = SECOND_EXPECTED["outputs"][name]
    rows = TABLE if kind == "table" else SECOND_EXPECTED[kind]
    Z = model.transform(rows) if hasattr(model, "transform") else rg.transform(model, rows)
    np.testing.assert_allclose(Z, expected, atol=1e-10)


@pytest.mark.parametrize("name", ["fitted", "fed"])
def test_a_transformer_of_the_second_release_goes_on_and_sheds_its_ignored_column(name):
    estimator = pickle.loads((SECOND / "fitted.pickle").read_bytes())[name]
    assert estimator.partial_fit(TABLE, [0, 1, 2]).summary_.n_rows == 36
    assert b"@example.com" not in pickle.dumps(estimator)


@pytest.mark.parametrize("folder", ["pickles-0.2", "pickles-by-tag"])
def test_every_public_value_gives_what_it_gave(folder):
    values = sample(folder)
    expected = json.loads((FOLDER.with_name(folder) / "every_value.json").read_text())
    for copy in values, pickle.loads(pickle.dumps(values)):
        found = outputs(copy)
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-10, err_msg=name)
