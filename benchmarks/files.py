"""The commands on a large mixed file, for `benchmarks.report`. It needs Linux."""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path

from benchmarks.timing import figure

MAKE = """
import sys, numpy as np, pandas as pd
n, r = int(sys.argv[1]), np.random.default_rng(0)
y = r.integers(0, 5, n)
frame = pd.DataFrame((r.normal(size=(n, 6)) + y[:, None] / 2).round(4), columns=[*"abcdef"])
frame = frame.mask(r.random(frame.shape) < 0.05).assign(
    id=[f"r{row}" for row in range(n)],
    colour=np.array(["red", "green", "blue", "grey", "dark, dull"])[(y + r.integers(0, 2, n)) % 5],
    town=[f"town {number}" for number in r.integers(0, 20, n)],
    paid=r.random(n) < 0.5,
    day=pd.Timestamp("2020-01-01") + pd.to_timedelta(r.integers(0, 1500, n), "D"),
    label=np.array([*"vwxyz"])[y],
)
frame.to_csv("many.csv", index=False)
frame[:500].to_csv("few.csv", index=False)
"""
ROOT = Path(__file__).resolve().parents[1]
RGML = "-m rgml_numba "
COMMANDS = {
    "pandas: `read_csv`, then `to_csv`": ["-c", "import pandas; pandas.read_csv('{}').to_csv('out.csv')"],
    "`fit`": (RGML + "fit {} -o metric").split(),
    "`transform`": (RGML + "transform metric {} -o out.csv").split(),
    "`predict`": (RGML + "predict classifier {} -o out.csv").split(),
    "`similar`, 500 queries": (RGML + "similar metric {} --queries few.csv -o out.csv").split(),
}


def run(*arguments):
    """A Python process's CPU seconds and peak megabytes."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "NUMBA_NUM_THREADS": "1"}
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    child = os.posix_spawn(sys.executable, [sys.executable, *arguments], environment, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise RuntimeError(f"python {' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measured(n):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run("-c", MAKE, str(n))
        run(*(RGML + "fit few.csv --classifier --no-score -o classifier").split())
        # The small file fills the cache of kernels.
        return [
            [run(*(word.format(file) for word in command)) for file in ("few.csv", "many.csv")][-1]
            for command in COMMANDS.values()
        ]


def commands(tiny):
    yield "command", "seconds", "MB", "ratio"
    # A child's peak memory starts at its parent's, so the parent must be a fresh, small process.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        figures = pool.submit(measured, 600 if tiny else 300_000).result()
    for name, (seconds, megabytes) in zip(COMMANDS, figures, strict=True):
        yield name, figure(seconds), figure(megabytes), figure(seconds / figures[0][0])
