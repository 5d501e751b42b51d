import socket
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
import sklearn.datasets

from rgml_numba.datasets import load_dataset


@pytest.fixture(autouse=True)
def openml_is_down(monkeypatch):
    def refuse(**_):
        raise URLError("no route")

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", refuse)
    monkeypatch.delenv("RGML_DATA_DIR", raising=False)


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("wine", (178, 13), "class_0"),
        ("iris", (150, 4), "setosa"),
        ("digits", (1797, 64), 0),
        ("breast_cancer", (569, 30), "malignant"),
    ],
)
def test_built_in_sets(name, shape, first):
    data = load_dataset(name)
    assert (data.X.shape, (len(data.y), len(data.feature_names)), data.y[0]) == (shape, shape, first)


def test_vehicle_comes_from_a_folder(shared, monkeypatch):
    data = load_dataset("vehicle", shared / "data")
    assert (data.X.shape, len(set(data.y))) == ((846, 18), 4)
    monkeypatch.setenv("RGML_DATA_DIR", str(shared / "data"))
    assert load_dataset("vehicle") == data


def test_vehicle_comes_from_openml_without_a_folder(monkeypatch):
    bunch = SimpleNamespace(data=np.eye(2), target=np.array(["van", "bus"], object), feature_names=["a", "b"])
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda data_id, **_: {54: bunch}[data_id])
    assert load_dataset("vehicle").y.tolist() == ["van", "bus"]


def test_an_unreachable_openml_says_what_to_do():
    with pytest.raises(ValueError, match=r"OpenML.*no route.*--data-dir"):
        load_dataset("vehicle")
    assert socket.getdefaulttimeout() is None


def test_a_wrong_name_folder_or_file_is_named(tmp_path):
    with pytest.raises(ValueError, match="there are wine, iris"):
        load_dataset("whine")
    with pytest.raises(ValueError, match=r"no file .*vehicle\.csv"):
        load_dataset("vehicle", tmp_path)
    (tmp_path / "vehicle.csv").write_text("1 2 van\n")
    with pytest.raises(ValueError, match="is not Vehicle"):
        load_dataset("vehicle", tmp_path)
