"""The commands on mixed files of 100,000 and 1,000,000 rows. Run `python -m benchmarks.files` on Linux."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import print_table

SIZES = (100_000, 1_000_000)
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
frame.to_csv(f"{n}.csv", index=False)
frame[:500].to_csv("few.csv", index=False)
"""
RGML = "-m rgml_numba "
COMMANDS = {
    "pandas: read_csv, to_csv": ["-c", "import pandas; pandas.read_csv('{}').to_csv('out.csv')"],
    "fit": (RGML + "fit {} -o metric").split(),
    "transform": (RGML + "transform metric {} -o out.csv").split(),
    "predict": (RGML + "predict classifier {} -o out.csv").split(),
    "similar, 500 queries": (RGML + "similar metric {} --queries few.csv -o out.csv").split(),
}


def run(*arguments):
    """A Python process's CPU seconds and peak megabytes. It starts at this one's size, which stays small."""
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    child = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise RuntimeError(f"python {' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def rows():
    for n in SIZES:
        run("-c", MAKE, str(n))
    run(*(RGML + "fit few.csv --classifier --no-score -o classifier").split())
    peer = None
    for name, command in COMMANDS.items():
        files = ["few.csv", *(f"{n}.csv" for n in SIZES)]  # the first run fills the cache of kernels
        _, small, large = (run(*(word.format(file) for word in command)) for file in files)
        peer = peer or large[0]
        seconds = [f"{small[0]:.1f}", f"{large[0]:.1f}", f"{large[0] / peer:.1f}×"]
        yield [name, *seconds, f"{small[1]:,.0f}", f"{large[1]:,.0f}"]


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print_table(
            ["command", "s, 100,000", "s, 1,000,000", "to pandas", "MB, 100,000", "MB, 1,000,000"], rows()
        )
