"""Fit data ten times the size of the workers' memory, sorted by class, and compare with a fit in memory.

The workers generate their chunks, so the benchmark needs no disk. The classes share one known scatter matrix,
which is what RGML should find.
"""

import argparse
import os
import resource
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import rgml_numba as rg
from rgml_numba.evaluation import knn_error

N_WORKERS, N_FEATURES, N_CLASSES, CHUNK_ROWS, ROWS_IN_MEMORY = 2, 32, 10, 50_000, 2_000_000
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


def quality(metric):
    """The Riemannian distance, up to scale, from the true scatter, and the percent 5-NN error on new rows."""
    whitened = metric.components @ MIXING.T
    labels = np.arange(20_000) % N_CLASSES
    references, queries = (rg.transform(metric, rows_of(labels, (2, part))) for part in range(2))
    logs = 2 * np.log(np.linalg.svdvals(whitened))
    return np.linalg.norm(logs - logs.mean()), 100 * knn_error(queries, labels, references, labels)


def span(values):
    return f"{values[0]:.2f}" if len(values) == 1 else f"{values.min():.2f} to {values.max():.2f}"


def report(name, X, y, seeds):
    results = []
    for seed in range(seeds):
        start = time.perf_counter()
        metric = rg.fit(rg.RGML(), X, y, seed=seed)
        results.append((time.perf_counter() - start, *quality(metric)))
    seconds, distances, errors = np.transpose(results)
    print(
        f"| {name} | {len(y):,} | {X.nbytes / 1e9:.1f} GB | {np.median(seconds):.1f} s "
        f"| {span(distances)} | {span(errors)} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit-mb", type=int, default=400, help="each worker's memory limit")
    options = parser.parse_args()
    limit = options.limit_mb * 10**6
    print("| fit | rows | size | time | distance from the true scatter | 5-NN error, % |")
    print("| --- | --- | --- | --- | --- | --- |")
    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        memory_limit=limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        processes = client.run(os.getpid)
        report("Dask", *lazy_table(10 * N_WORKERS * limit // (8 * N_FEATURES)), seeds=1)
        peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()) * 1024
        restarted = len(set(processes.values()) - set(client.run(os.getpid).values()))
    y = sorted_labels(np.arange(ROWS_IN_MEMORY), ROWS_IN_MEMORY)
    report("in memory, 10 seeds", rows_of(y, (3, 0)), y, seeds=10)
    print(f"\nEach worker may use {options.limit_mb} MB. The highest peak was {peak / 1e6:.0f} MB,")
    print(f"and {restarted} were restarted.")


if __name__ == "__main__":
    main()
