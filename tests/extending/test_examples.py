"""The two examples of extending the library run, and use only what is public."""

import ast
from importlib import import_module
from inspect import getsource

import pytest

from examples import log_cholesky, own_method


def printed(example, capsys):
    example.main()
    return dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())


def test_one_registration_makes_a_method_work_everywhere(capsys):
    lines = printed(own_method, capsys)
    assert lines["laws"] == "7 hold"
    assert lines["fit_many"] == "20 metrics"
    assert lines["save and load"] == "FisherScaling(power=0.5)"
    assert float(lines["scikit-learn"].split()[1]) > 0.93
    assert float(lines["Fisher"].split()[1]) < 0.1 < float(lines["Euclidean"].split()[1])
    assert lines["Dask"] == "same result True"


def test_three_formulas_make_a_geometry_work_everywhere(capsys):
    lines = printed(log_cholesky, capsys)
    assert lines["laws"] == "21 hold"
    assert float(lines["mean"].split()[0]) < 1e-9
    assert float(lines["solve"].split()[1]) < 1e-6
    assert lines["tangent vectors"] == "(10, 10), as long as the distances True"
    assert lines["not registered"].startswith("LogCholesky has no certify_mean")


@pytest.mark.parametrize("example", [own_method, log_cholesky], ids=lambda module: module.__name__)
def test_they_use_public_names_only(example):
    for node in ast.walk(ast.parse(getsource(example))):
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rgml_numba"):
            assert node.module.count(".") <= 1
            public = {*import_module(node.module).__all__, "testing"}
            assert {alias.name for alias in node.names} <= public
