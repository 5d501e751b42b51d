"""The table of the modules that pickles of 0.1 and 0.2 name finds everything, whatever the layout."""

import shutil
from importlib import import_module

import pytest

from rgml_numba._released_pickles import TARGETS
from rgml_numba.core.storable import find
from tests.compiler.processes import PACKAGE, run

ENTRIES = [(module, name, target) for module, names in TARGETS.items() for name, target in names.items()]


@pytest.mark.parametrize(("module", "name", "target"), ENTRIES)
def test_every_entry_resolves_to_what_it_meant(module, name, target):
    """A private class or function that leaves its module needs `@tagged(target)`, from `core.storable`."""
    found = getattr(import_module(module), name)
    assert callable(found)
    if target.startswith("rgml."):
        assert found is find(target)


def test_other_names_are_still_missing():
    with pytest.raises(ModuleNotFoundError):
        import_module("rgml_numba.geometry.never")
    with pytest.raises(AttributeError, match=r"'rgml_numba\.metric\.linear' has no attribute 'Schema'"):
        import_module("rgml_numba.metric.linear").Schema  # noqa: B018


@pytest.mark.parametrize(
    "files",
    [
        pytest.param([], id="gone"),
        pytest.param(["base/__pycache__/errors.pyc"], id="left over from an upgrade"),
        pytest.param(["base/__init__.py", "base/errors.py"], id="without the class"),
        pytest.param(["base/__init__.py", "base/errors/__init__.py"], id="a package"),
        pytest.param(["base.py"], id="its package is one file"),
    ],
)
def test_a_class_is_found_whatever_became_of_its_module(tmp_path, files):
    copy = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in files:
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        (copy / file).write_text("print('run')")
    code = """
        import pickle
        kind = pickle.loads(b"crgml_numba.base.errors\\nConvergenceWarning\\n.")
        import rgml_numba as rg
        print(kind is rg.ConvergenceWarning)
    """
    assert run(code, prelude="", cwd=tmp_path) == ["run" for file in files if file.endswith(".py")] + ["True"]
