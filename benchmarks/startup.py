"""The time to start, for `benchmarks.report`."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.timing import figure, interleaved


def startup(tiny):
    yield "a process that imports the library and fits Wine", "seconds", "ratio"
    with tempfile.TemporaryDirectory() as folder:
        (X, y), _ = data.halves("wine")
        np.savez(table := os.path.join(folder, "wine.npz"), X=X, y=y)
        environment = os.environ | ({} if tiny else {"NUMBA_CACHE_DIR": folder})
        ours, peer = (
            partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
            for code in (
                f"import numpy, rgml_numba as rg; rg.fit(rg.RGML(), *numpy.load({table!r}).values())",
                "import sklearn.discriminant_analysis",
            )
        )
        began = time.perf_counter()
        ours()
        first = time.perf_counter() - began
        later, importing = interleaved(ours, peer, rounds=1 if tiny else 5)
    yield "the first, which compiles", figure(first), figure(first / importing)
    yield "each later one", figure(later), figure(later / importing)
