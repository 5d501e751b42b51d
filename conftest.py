import os
import shutil
import sys
from functools import partialmethod
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_info

import rgml_numba as rg
from benchmarks import data

_PATIENT = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=25, derandomize=True, **_PATIENT)
settings.register_profile("deep", max_examples=1000, derandomize=False, **_PATIENT)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

if os.name == "nt":
    # A test's file has the line ends that the test spells out.
    Path.write_text = partialmethod(Path.write_text, newline="\n")

NEEDS = {
    "posix": ("signals, named pipes, file modes or resource limits", os.name == "posix"),
    "linux": ("/proc, or a fork that is safe after threads have run", sys.platform == "linux"),
    "blas_threads": (
        "a BLAS whose threads can be set, which Apple's Accelerate is not",
        any(library["user_api"] == "blas" for library in threadpool_info()),
    ),
}
"""For each marker, what its tests need, and whether this system has that."""


def pytest_configure(config):
    for marker, (need, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: needs {need}")


def pytest_runtest_setup(item):
    for marker, (need, is_met) in NEEDS.items():
        if item.get_closest_marker(marker) and not is_met:
            cannot_run(f"it needs {need}")


def cannot_run(reason):
    (pytest.fail if os.environ.get("RGML_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, for the tests that train a head."""
    if not (find_spec("torch") and find_spec("pytorch_metric_learning")):
        cannot_run("the deep extra is not installed")
    import torch

    return torch


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference solutions beside the checkout."""
    if not data.SHARED.is_dir():
        cannot_run("the data folder ../shared is absent")
    return data.SHARED


@pytest.fixture(scope="session")
def chromium():
    """A browser, for the tests of the audit's page."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not (program and find_spec("playwright")):
        cannot_run("Chromium or playwright is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(autouse=True)
def _examples(request):
    """Docstring examples run in an empty folder, with `rg`, `np`, and Wine as `X` and `y`."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        X, y = data.load("wine")
        request.getfixturevalue("doctest_namespace").update(rg=rg, np=np, X=X, y=y)
        if "DeepHead(" in request.node.dtest.docstring:
            request.getfixturevalue("torch")


@pytest.fixture
def halves(request):
    """`halves(name, split)`: the training and test halves of a public data set."""

    def split(name, index=0):
        if name not in data.BUILT_IN:
            request.getfixturevalue("shared")
        return data.halves(name, index)

    return split


@pytest.fixture
def on_threads(monkeypatch):
    """`on_threads(count, call)`: the result of a call whose batches are shared among this many threads."""

    def run(count, call):
        for module in "_compiler.threads", "linalg.runs":
            monkeypatch.setattr(f"rgml_numba.{module}.thread_count", lambda: count)
        return call()

    return run
