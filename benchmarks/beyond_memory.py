"""A fit of four times the workers' memory, sorted by class, for `benchmarks.report`.

The workers generate their chunks, so the benchmark needs no disk. The classes share one known scatter matrix,
which is what RGML should find.
"""

import re
import time
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import rgml_numba as rg
from benchmarks.timing import figure

N_WORKERS, N_FEATURES, N_CLASSES, CHUNK_ROWS, WORKER_BYTES = 2, 32, 10, 50_000, 400_000_000
_rng = np.random.default_rng(0)
MIXING = _rng.normal(size=(N_FEATURES, N_FEATURES)) * np.geomspace(1, 0.01, N_FEATURES)[:, None]
CENTRES = _rng.normal(0, 0.6, (N_CLASSES, N_FEATURES))


def rows_of(labels, stream):
    """Student-t rows, with 5 degrees of freedom, around their classes' centres."""
    rng = np.random.default_rng(stream)
    noise = rng.standard_normal((len(labels), N_FEATURES))
    noise /= np.sqrt(rng.chisquare(5, (len(labels), 1)) / 5)
    return (CENTRES[labels] + noise) @ MIXING


def sorted_labels(rows, n_rows):
    """Unequal classes, one after another: the last has 19 times the rows of the first."""
    return (np.sqrt(rows / n_rows) * N_CLASSES).astype(np.int64)


def lazy_table(n_rows):
    y = da.arange(n_rows, chunks=CHUNK_ROWS).map_blocks(sorted_labels, n_rows, dtype=np.int64)
    X = y.map_blocks(
        lambda labels, block_id: rows_of(labels, (1, block_id[0])),
        new_axis=1,
        chunks=(y.chunks[0], (N_FEATURES,)),
        meta=np.empty((0, 0)),
    )
    return X, y


def peak_megabytes():
    """Linux's record, which unlike `getrusage` does not start at the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def dask(tiny):
    yield "rows", "GB", "seconds", "ratio", "a worker's peak, MB", "distance from the true scatter"
    X, y = lazy_table(2 * CHUNK_ROWS if tiny else 4 * N_WORKERS * WORKER_BYTES // (8 * N_FEATURES))
    rg.fit(rg.RGML(), rows_of(labels := np.arange(50_000) % N_CLASSES, 0), labels)  # compiles
    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        began = time.perf_counter()
        X.mean(axis=0).compute()
        between = time.perf_counter()
        metric = rg.fit(rg.RGML(), X, y)
        seconds = time.perf_counter() - between
        peak = max(client.run(peak_megabytes).values())
    logs = 2 * np.log(np.linalg.svdvals(metric.components @ MIXING.T))
    figures = X.nbytes / 1e9, seconds, seconds / (between - began), peak, np.linalg.norm(logs - logs.mean())
    yield f"{len(y):,}", *map(figure, figures)
