"""Every name that docs/paper.md gives exists, and each function that it points to is called by the library."""

import ast
import re
from operator import attrgetter
from pathlib import Path

import pytest

import rgml_numba as rg

PACKAGE = Path(rg.__file__).parent
PAGE = (Path(__file__).parents[3] / "docs/paper.md").read_text("utf-8")


@pytest.mark.parametrize("name", sorted(set(re.findall(r"`rg\.([\w.]+)", PAGE))))
def test_a_public_name_exists(name):
    assert callable(attrgetter(name)(rg))


@pytest.mark.parametrize(("path", "name"), re.findall(r"`([\w./]+)::(\w+)`", PAGE))
def test_an_equation_is_a_function_that_runs(path, name):
    tree = ast.parse((PACKAGE / "methods/rgml" / path).read_text("utf-8"))
    assert name in {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    sources = (file.read_text("utf-8") for file in (PACKAGE / "methods/rgml").rglob("*.py"))
    assert any(re.search(rf"(?<!def )\b{name}\(", source) for source in sources)


def test_every_equation_of_the_paper_is_listed():
    cells = " ".join(re.findall(r"^\| ([\d, to]+) \|", PAGE, re.MULTILINE))
    spans = re.findall(r"(\d+)(?: to (\d+))?", cells)
    assert {n for first, last in spans for n in range(int(first), int(last or first) + 1)} == set(range(1, 30))
