"""Large fits beside their peers, each in a process of its own, for `benchmarks.report`."""

import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numba
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import rgml_numba as rg
from benchmarks import data
from benchmarks.tables import by_hand
from benchmarks.timing import figure

PEERS = {
    "LDA": LinearDiscriminantAnalysis(),
    "NCA": NeighborhoodComponentsAnalysis(random_state=0),
    "LightGBM": LGBMClassifier(verbose=-1, n_jobs=1, random_state=0),
    "encoding": by_hand(),
}


def synthetic(n, p, count):
    rng = np.random.default_rng(0)
    y = rng.integers(count, size=n)
    scales, centers = rng.lognormal(0, 0.3, (count, p)), rng.normal(size=(count, p))
    return (rng.standard_normal((n, p), np.float32) * scales[y] + centers[y]).astype(np.float32), y


def banking77():
    return data.banking77()[0]


def vehicle():
    X, y = data.load("vehicle")
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def adult():
    frame = pd.read_csv(data.DATA_DIR / "large" / "adult.csv")
    y = pd.factorize(frame.pop("income"))[0]
    return by_hand().fit_transform(frame), y


def mixed(n):
    frame, y = data.mixed_table(n)
    return frame.drop(columns="day"), y


CASES = [
    *(
        ("RGML", "", partial(synthetic, *shape), "LDA")
        for shape in [(2_000_000, 32, 10), (100_000, 32, 2000), (5000, 128, 10), (10_000, 1024, 4)]
    ),
    ("RGML", "a mixed frame: ", partial(mixed, 1_000_000), "encoding"),
    ("Auto", "Vehicle: ", vehicle, "NCA"),
    ("Auto", "Banking77: ", banking77, "LDA"),
    ("NCA", "", partial(synthetic, 30_000, 16, 10), "LDA"),
    ("NoiseAware", "Vehicle: ", vehicle, "LightGBM"),
    ("NoiseAware", "Adult: ", adult, "LightGBM"),
]


def seconds(run):
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def measure(method, name, table, peer, tiny):
    """Each side gets the faster of two turns. A third fit traces NumPy's and Numba's allocations."""
    warnings.simplefilter("ignore")
    numba.set_num_threads(1)
    X, y = table()
    X, y = (X[:: len(X) // 200], y[:: len(X) // 200]) if tiny else (X, y)
    ours, theirs = partial(rg.fit, getattr(rg, method)(), X, y), partial(PEERS[peer].fit, X, y)
    mine, other = np.min([(seconds(ours), seconds(theirs)) for _ in range(2)], axis=0)
    tracemalloc.start()
    ours()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    size = f"{name}{len(X):,} × {X.shape[1]:,}, {len(set(y)):,}"
    return f"`{method}`", size, figure(mine), figure(megabytes), peer, figure(mine / other)


def large(tiny):
    yield "method", "rows × features, classes", "seconds", "MB", "peer", "ratio"
    for case in CASES[2::2] if tiny else CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            yield pool.submit(measure, *case, tiny).result()
