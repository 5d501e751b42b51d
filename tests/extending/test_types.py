"""What `mypy --strict` makes of a user's program."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ("examples/own_method.py", "examples/log_cholesky.py")
PROGRAM = """\
from dataclasses import dataclass
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import rgml_numba as rg

X, y = np.eye(3), np.arange(3)
metric = rg.fit(rg.RGML(), X, y)
assert_type(metric, rg.Metric)
assert_type(rg.fit(rg.NoiseAware(), X, y), rg.Classifier)
assert_type(rg.transform(metric, X), NDArray[np.float64])
assert_type(rg.load("model.rgml", rg.Metric), rg.Metric)
assert_type(rg.fit_many(rg.LMNN(), X, y, [y]), list[rg.Metric | rg.Failure])
assert_type(rg.certify(metric, X, y).bound, float)


@dataclass(frozen=True, eq=False)
class Clipped(rg.Model):
    limit: float


class Clip(rg.Method[Clipped]):
    pass


assert_type(rg.fit(Clip(), X), Clipped)

M = rg.SPDProduct(3)
x = rg.random_point(M)
u = rg.random_tangent(M, x)
assert_type(rg.exp(M, x, 2 * u - u), rg.Point)
assert_type(rg.solve(rg.LBFGS(), rg.Objective(M, lambda x: 0.0, lambda x: u), start=x), rg.Solution)

rg.distance(M, x, u)  # error
rg.exp(M, u, u)  # error
rg.exp(M, x, x)  # error
rg.cost(rg.Problem(rg.sample_differences(X, y)), u)  # error
rg.Objective(M, lambda x: 0.0, lambda x: x)  # error
rg.fit(metric, X, y)  # error
rg.transform(rg.RGML(), X)  # error
rg.RGML(loss=rg.Riemannian())  # error
"""


def test_results_keep_their_types_and_misuse_is_an_error(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", str(program), *EXAMPLES]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    errors = re.findall(r"^(?!rgml_numba)(?:.*[/\\])?(\w+)\.py:(\d+): error", result.stdout, re.M)
    expected = {("program", str(i)) for i, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("error")}
    assert set(errors) == expected, result.stdout + result.stderr
