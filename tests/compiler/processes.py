"""Running code in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import rgml_numba as rg

PACKAGE = Path(rg.__file__).parent
PRELUDE = """
import os, sys, numba, numpy as np, rgml_numba as rg
from rgml_numba._compiler.sharing import on_every_thread
from rgml_numba.methods.rgml.descent import driver

driver._TIME_SLICE = 1e9  # Stay parallel however busy the machine is.
def table(p=16, classes=9):
    return np.random.default_rng(0).standard_t(5, (3000, p)), np.arange(3000) % classes
def fit(*shape):
    return rg.fit(rg.RGML(), *table(*shape))
"""


def run(code, prelude=PRELUDE, cwd=PACKAGE.parent, **env):
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env={**os.environ, "NUMBA_NUM_THREADS": "3", "PYTHONPATH": str(cwd), **env},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()
