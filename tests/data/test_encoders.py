"""How a pretrained encoder is found and checked, with a stand-in for sentence-transformers."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba.data.columns import encoders
from rgml_numba.data.columns.text import Embedded

FRAME = pd.DataFrame({"t": ["a", "bcd", "a", None]})
LENGTHS = [1, 3, 1, 0]


@pytest.fixture
def library(monkeypatch, tmp_path):
    """An encoder gives a text's length and then its weights, from a folder or else from `hub`."""
    library = SimpleNamespace(__version__="6.0.0", hub=[1.0], downloads=[], seen=[])

    def load(name, trust_remote_code, local_files_only):
        assert trust_remote_code is False
        if os.path.isdir(name):
            weights = np.loadtxt(Path(name, "weights.txt"), ndmin=1)
        elif local_files_only and name not in library.downloads:
            raise OSError("not in the cache")
        else:
            weights = library.hub
            library.downloads.append(name)

        def encode(texts, **_):
            library.seen += texts
            return np.array([[len(text), *weights] for text in texts])

        return SimpleNamespace(encode=encode)

    library.SentenceTransformer = load
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    for place in "here", "there":
        (tmp_path / place).mkdir()
    monkeypatch.chdir(tmp_path / "here")
    encoders._loaded.cache_clear()
    yield library
    encoders._loaded.cache_clear()


def write(folder, weights=(1.0,)):
    os.makedirs(folder, exist_ok=True)
    np.savetxt(Path(folder, "weights.txt"), weights)


def fitted(encoder):
    rg.save(rg.fit(rg.Euclidean(), FRAME, columns=rg.Columns(text="t", encoder=encoder)), "model.rgml")
    return rg.load("model.rgml")


def lengths(model):
    """As a new process would find them."""
    encoders._loaded.cache_clear()
    return rg.encode(model, FRAME)[:, 0].tolist()


def test_each_text_is_read_once(library):
    assert rg.encode(fitted("lengths"), FRAME)[:, 0].tolist() == LENGTHS
    assert sorted(library.seen) == sorted({*encoders.PROBES, "a", "bcd"})


def test_a_version_that_runs_a_folders_code_loads_nothing(library):
    model, library.__version__ = fitted("org/name"), "5.7.1"
    with pytest.raises(ValueError, match=r"sentence-transformers>=6\.0"):
        lengths(model)
    assert library.downloads == ["org/name"]


@pytest.mark.parametrize("weights", [[1.1], [1.0, 1.0], [np.nan]])
def test_an_encoder_that_has_changed_is_refused_but_not_one_that_rounds(library, weights):
    write("mine")
    for model in fitted("org/name"), fitted("mine"):
        library.hub = [1.002]
        write("mine", library.hub)
        assert lengths(model) == LENGTHS
        library.hub = weights
        write("mine", weights)
        with pytest.raises(ValueError, match="has changed"):
            lengths(model)


def test_a_folder_that_is_written_again_is_loaded_again(library):
    write("mine")
    os.utime("mine/weights.txt", (0, 0))
    model = fitted("mine")
    write("mine", [2.0])
    with pytest.raises(ValueError, match="has changed"):
        rg.encode(model, FRAME)


@pytest.mark.parametrize("folder", ["mine", "models/mine", "./mine", "a/b/c", Path("models/mine")])
def test_a_relative_folder_is_never_sought_on_the_hub(library, folder):
    write(folder)
    model = fitted(folder)
    os.chdir("../there")
    assert lengths(model) == LENGTHS
    os.rename("../here", "../moved")
    for call in lambda: lengths(model), lambda: rg.fit(rg.Euclidean(), FRAME, columns=model.schema.columns):
        with pytest.raises(ValueError, match="there is no folder"):
            call()
    os.chdir("../moved")
    assert (lengths(model), library.downloads) == (LENGTHS, [])


def test_a_path_that_is_absent_is_no_name(library):
    with pytest.raises(ValueError, match="there is no folder"):
        fitted(Path("models/mine"))


@pytest.mark.parametrize(("name", "folder"), [("org/name",) * 2, ("name", "sentence-transformers/name")])
def test_a_name_on_the_hub_is_never_read_from_a_folder(library, name, folder):
    model = fitted(name)
    write(folder)
    with pytest.raises(ValueError, match="would be read in its place"):
        lengths(model)


def test_a_model_of_an_earlier_release_downloads_no_name_that_may_be_a_folder(library):
    model = fitted("org/cached")

    def earlier(name, size=2):
        return replace(model, schema=replace(model.schema, encodings=(Embedded("t", name, size),)))

    write("mine")
    for name in "mine", "org/cached", "sentence-transformers/own":
        assert lengths(earlier(name)) == LENGTHS
    with pytest.raises(ValueError, match="gives 2 numbers, not the 3"):
        lengths(earlier("mine", 3))
    os.chdir("../there")
    with pytest.raises(ValueError, match="whether that is a folder or a name"):
        lengths(earlier("mine"))
    assert "mine" not in library.downloads
