"""The GitHub workflow tests what the package claims."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_it_runs_each_python_that_we_claim():
    claimed = re.findall(r"Python :: (3\.\d+)", (ROOT / "pyproject.toml").read_text("utf-8"))
    (tested,) = re.findall(r"python: \[(.*)\]", (ROOT / ".github/workflows/ci.yml").read_text("utf-8"))
    assert re.findall(r"3\.\d+", tested) == claimed
