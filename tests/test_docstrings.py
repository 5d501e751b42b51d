"""`help` is enough to use any public name. The examples themselves run as doctests."""

import inspect
import re
from enum import Enum
from importlib import import_module

import pytest

import rgml_numba as rg
from docs.docstrings import public_names

NAMES = [(module, name) for module, names in public_names().items() for name in names]


def undocumented(value):
    """What the docstring lacks: an example, or a parameter's entry."""
    text = inspect.cleandoc(value.__doc__ or "")
    entries = re.findall(r"^([\w*][\w*, ]*)(?: : .*)?\n +\S", text, re.M)
    listed = {name.strip(" *") for entry in entries for name in entry.split(",")}
    plain = inspect.isclass(value) and issubclass(value, Exception | Enum)
    wanted = [] if plain else [name for name in inspect.signature(value).parameters if name[0] != "_"]
    # Every model has these fields, which `Model` documents.
    listed |= set(inspect.signature(rg.Model).parameters) if inspect.isclass(value) else set()
    return [name for name in wanted if name not in listed] + ["an example"] * (">>> " not in text)


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_a_public_name_documents_its_parameters_and_has_an_example(module, name):
    assert undocumented(getattr(import_module(module), name)) == []


def test_a_gap_is_noticed():
    def function(a, b):
        """Mentions b.

        Parameters
        ----------
        a
            The first.
        """

    assert undocumented(function) == ["b", "an example"]
