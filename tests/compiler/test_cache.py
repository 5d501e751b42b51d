"""A bad cache of kernels costs a compilation and nothing more."""

import shutil

import pytest

from tests.compiler.processes import PACKAGE, run

CACHE_PROBE = """
import numpy as np
from rgml_numba.methods.rgml.pairs.whitening import count_codes
print(count_codes(np.arange(3)), len(count_codes.dispatcher.stats.cache_hits))
"""


@pytest.fixture
def install(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "rgml_numba", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_editing_a_module_that_a_kernel_imports_invalidates_the_cache(install):
    def probe():
        return run(CACHE_PROBE, "", install, NUMBA_CACHE_DIR=str(install / "cache"))

    assert [probe(), probe()] == [["3", "0"], ["3", "1"]]
    with (install / "rgml_numba" / "data" / "screening.py").open("a") as file:
        file.write("# edited\n")
    assert probe() == ["3", "0"]


@pytest.mark.posix
@pytest.mark.parametrize(("home", "hits"), [("home", "1"), ("rgml_numba/py.typed", "0")])
def test_a_read_only_install_works(install, home, hits):
    # Root may write anywhere, but nobody can make a folder where a file is.
    (install / "rgml_numba" / "_compiler" / "__pycache__").touch()
    env = {"NUMBA_CACHE_DIR": "", "HOME": str(install / home), "XDG_CACHE_HOME": str(install / home)}
    assert [run(CACHE_PROBE, "", install, **env) for _ in range(2)] == [["3", "0"], ["3", hits]]


def test_a_damaged_file_is_compiled_again_and_replaced(tmp_path):
    def probe():
        return run(CACHE_PROBE, "", NUMBA_CACHE_DIR=str(tmp_path))

    probe()
    (file,) = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in b"", whole[:-9] + bytes(9):
        file.write_bytes(damaged)
        assert probe() == ["3", "0"]
    assert probe() == ["3", "1"]


@pytest.mark.posix
def test_stale_code_does_not_run_after_a_write_that_failed(install):
    def probe(prelude=""):
        return run(CACHE_PROBE, prelude, install, NUMBA_CACHE_DIR=str(install / "cache"))

    assert probe() == ["3", "0"]
    source = install / "rgml_numba" / "methods" / "rgml" / "pairs" / "whitening.py"
    source.write_text(source.read_text().replace("0 if seen else count", "0 if seen else -count"))
    assert probe("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))") == ["-3", "0"]
    assert len([file for file in (install / "cache").rglob("*") if file.is_file()]) == 1
    assert probe() == ["-3", "0"]


def test_the_vector_width_is_in_the_key(tmp_path):
    other_width = "from rgml_numba._compiler import simd; simd.WIDE = 24 - simd.WIDE"
    runs = [run(CACHE_PROBE, prelude, NUMBA_CACHE_DIR=str(tmp_path)) for prelude in ("", other_width)]
    assert runs == [["3", "0"], ["3", "0"]]
