"""Users' own types in model files."""

import enum
import subprocess
import sys
from dataclasses import dataclass, make_dataclass
from pathlib import Path

import numpy as np
import pytest

import rgml_numba as rg


@rg.storable("tests.side")
class Side(enum.Enum):
    LEFT = "left"


@rg.storable("this.Shifted")
@dataclass(frozen=True, eq=False)
class Shifted(rg.Model):
    shift: np.ndarray
    side: Side = Side.LEFT


def test_a_users_model_comes_back_equal(tmp_path):
    rg.save(Shifted(np.arange(3.0)), tmp_path / "mine.rgml")
    assert rg.load(tmp_path / "mine.rgml", Shifted) == Shifted(np.arange(3.0))
    with pytest.raises(ValueError, match="holds a Shifted, not a Metric"):
        rg.load(tmp_path / "mine.rgml", rg.Metric)


def test_loading_never_imports_a_module_that_the_file_names(tmp_path):
    # The tag names the standard module `this`, which prints as it is imported.
    rg.save(Shifted(np.arange(3.0)), tmp_path / "mine.rgml")
    command = [
        sys.executable,
        "-c",
        "import sys, rgml_numba; rgml_numba.load(sys.argv[1])",
        tmp_path / "mine.rgml",
    ]
    done = subprocess.run(command, cwd=Path(rg.__file__).parents[1], capture_output=True, text=True)
    assert "holds a 'this.Shifted': first import the code" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("tag", "frozen", "message"),
    [
        ("tests.a", False, "not a frozen dataclass"),
        ("rgml.a", True, "library's own"),
        ("tests.side", True, "already"),
    ],
)
def test_a_tag_is_refused(tag, frozen, message):
    with pytest.raises(ValueError, match=message):
        rg.storable(tag)(make_dataclass("Other", [], frozen=frozen))


def test_a_model_with_no_tag_is_told_how_to_get_one(tmp_path):
    with pytest.raises(ValueError, match=r"mark it with @rg\.storable"):
        rg.save(make_dataclass("Bare", [], bases=(rg.Model,), frozen=True)(), tmp_path / "bare.rgml")
    assert not list(tmp_path.iterdir())
