"""RGML as rows, classes and features grow. Run `python -m benchmarks.growth [SECTION ...]`."""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import interleaved, print_table

CURVES = {
    "rows": [(n, 32, 10) for n in (20_000, 200_000, 2_000_000)],
    "classes": [(50 * count, 32, count) for count in (20, 200, 2000)],
    "features": [(20_000, p, 10) for p in (16, 64, 256)],
}


def peak_megabytes(run) -> float:
    """Memory that the call allocates, NumPy's and Numba's alike, beyond its input."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def synthetic(n, p, count):
    rng = np.random.default_rng(0)
    y = rng.integers(count, size=n)
    scales, centers = rng.lognormal(0, 0.3, (count, p)), rng.normal(size=(count, p))
    return (rng.standard_normal((n, p), np.float32) * scales[y] + centers[y]).astype(np.float32), y


def curve(shapes):
    fits = {shape: partial(rg.fit, rg.RGML(), *synthetic(*shape)) for shape in shapes}
    before = None
    for shape, seconds in interleaved(fits, 5).items():
        now = np.array([seconds, peak_megabytes(fits[shape])])
        steps = ["", ""] if before is None else [f"{step:.1f}×" for step in now / before]
        yield [*(f"{size:,}" for size in shape), f"{now[0]:.3f}", steps[0], f"{now[1]:,.0f}", steps[1]]
        before = now


def wide():
    """One fit of each, as these are slow. The peer is one of NumPy's eigendecompositions at that width."""
    rg.fit(rg.RGML(), *synthetic(1000, 256, 2))
    for p in 512, 1024, 2048:
        X, y = synthetic(10_000, p, 4)
        began = time.perf_counter()
        megabytes = peak_megabytes(partial(rg.fit, rg.RGML(), X, y))
        seconds = time.perf_counter() - began
        peer = interleaved({"eigh": partial(np.linalg.eigh, np.cov(X.T))}, 3)["eigh"]
        yield [f"{p:,}", f"{seconds:.1f}", f"{seconds / peer:.0f}×", f"{megabytes:,.0f}"]


def banking77():
    (X, y), _ = data.banking77()
    for dtype in np.float32, np.float64:
        rows = X.astype(dtype)
        ours, peer = (
            partial(rg.fit, rg.RGML(), rows, y),
            partial(LogisticRegression(C=30, max_iter=300).fit, rows, y),
        )
        mine, theirs = interleaved({"ours": ours, "peer": peer}, 3).values()
        yield [
            dtype.__name__,
            f"{mine:.1f}",
            f"{theirs:.1f}",
            f"{mine / theirs:.1f}×",
            f"{peak_megabytes(ours):,.0f}",
        ]


SECTIONS = {
    "banking77": (
        ["Banking77", "RGML (s)", "logistic regression (s)", "ratio", "RGML's memory (MB)"],
        banking77,
    ),
    "curves": (
        ["rows", "features", "classes", "seconds", "step", "MB", "step"],
        lambda: (row for shapes in CURVES.values() for row in curve(shapes)),
    ),
    "wide": (["features", "seconds", "to one `eigh`", "MB"], wide),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        header, rows = SECTIONS[name]
        print_table(header, rows())
