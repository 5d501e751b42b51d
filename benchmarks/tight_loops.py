"""Batches and `jit` beside their peers. Run `python -m benchmarks.tight_loops [speed] [threads] [memory]`."""

import sys
import tracemalloc
from functools import partial

import numba
import numpy as np
from pyriemann.geometry.covariance import covariance_mest
from pyriemann.geometry.distance import distance_riemann, pairwise_distance
from pyriemann.geometry.mean import mean_riemann
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data, speed
from benchmarks.timing import interleaved, print_table
from rgml_numba import jit

TOL = 1e-6
AGREEMENT = 1e-4


def windows(count, n, p):
    """Centred rows with heavy tails and correlated columns."""
    generator = np.random.default_rng(p)
    rows = generator.standard_normal((count, n, p)) / np.sqrt(generator.chisquare(3, (count, n, 1)))
    return rows @ np.linalg.cholesky(matrices(1, p)[0]).T


def matrices(count, p, seed=0):
    rows = np.random.default_rng(seed).standard_normal((count, 3 * p, p))
    return rows.mT @ rows / (3 * p)


@numba.njit(cache=True)
def plain_tyler(batch):
    """The fixed point as one would first write it, until a step changes A by a share of `TOL`."""
    count, _, p = batch.shape
    out = np.empty((count, p, p))
    for k in range(count):
        X, A, change = batch[k], np.eye(p), np.inf
        while change > TOL:
            lengths = (X @ np.linalg.inv(A) * X).sum(axis=1)
            update = X.T @ (X / lengths.reshape(-1, 1))
            update *= p / np.trace(update)
            A, change = update, np.linalg.norm(update - A) / np.linalg.norm(A)
        out[k] = A
    return out


@numba.njit(cache=True)
def eigenvalues_in_a_loop(stack, ours):
    out = np.empty(stack.shape[:2])
    for k in range(len(stack)):
        out[k] = jit.eigh(stack[k])[0] if ours else np.linalg.eigh(stack[k])[0]
    return out


def our_tyler(batch):
    return rg.covariances(batch, rg.Tyler(), centered=True, tol=TOL).matrices


def their_tyler(batch):
    return np.array([covariance_mest(X.T, "tyl", tol=TOL, n_iter_max=500, assume_centered=True) for X in batch])


def unit_trace(stack):
    return stack / np.trace(stack, axis1=1, axis2=2)[:, None, None]


def row(work, against, target, ours, peer, compared=np.asarray):
    """Both are timed in turns, once their answers are seen to agree."""
    if compared and not np.allclose(compared(ours()), compared(peer()), rtol=0, atol=AGREEMENT):
        raise SystemExit(f"{work}: the answers differ")
    mine, theirs = interleaved({"ours": ours, "peer": peer}, rounds=5).values()
    return work, against, f"{1e3 * mine:.3g}", f"{mine / theirs:.2g}", target


def speed_rows():
    batch = windows(10_000, 48, 8)
    calls = partial(our_tyler, batch), partial(plain_tyler, batch)
    yield row("Tyler, 10,000 windows of 48×8", "a plain `njit` loop", 0.5, *calls, unit_trace)
    for count, p, target in (200, 4, 0.1), (200, 10, 0.2), (96, 30, 0.33):
        calls = (partial(tyler, windows(count, 6 * p, p)) for tyler in (our_tyler, their_tyler))
        yield row(f"Tyler, {count} windows of {6 * p}×{p}", "pyRiemann", target, *calls, unit_trace)
    for p, target in (4, 0.2), (22, 0.5):
        A, B = matrices(2000, p), matrices(2000, p, seed=1)
        calls = (partial(distance, A, B) for distance in (rg.spd.distance, distance_riemann))
        yield row(f"`spd.distance`, 2,000 pairs, p = {p}", "pyRiemann", target, *calls)
        calls = (partial(pairwise, A[:200]) for pairwise in (rg.spd.pairwise, pairwise_distance))
        yield row(f"`spd.pairwise`, 200 matrices, p = {p}", "pyRiemann", target, *calls)
    calls = (partial(mean, matrices(200, 22), tol=1e-8) for mean in (rg.spd.mean, mean_riemann))
    yield row("`spd.mean`, 200 matrices, p = 22", "pyRiemann", 0.2, *calls)
    for p, target in (4, 0.5), (8, 0.8):
        calls = (partial(eigenvalues_in_a_loop, matrices(2000, p), ours) for ours in (True, False))
        yield row(f"`jit.eigh`, 2,000 matrices, p = {p}", "`np.linalg.eigh` in the loop", target, *calls)
    for name, target in (("vehicle", 0.6), ("letters", 1.0)) if data.SHARED.is_dir() else ():
        method, X, y = speed.case(name, rg.Tyler())
        calls = partial(rg.fit, method, X, y), partial(LinearDiscriminantAnalysis().fit, X, y)
        yield row(f"Tyler `fit`, half of {name.title()}", "scikit-learn's LDA", target, *calls, None)


def one_thread():
    print_table(["work", "against", "ms", "ratio", "target"], speed_rows())


def two_threads():
    A, B = matrices(20_000, 22), matrices(20_000, 22, seed=1)
    batches = {
        "Tyler, 10,000 windows of 48×8": partial(our_tyler, windows(10_000, 48, 8)),
        "`spd.distance`, 2,000 pairs, p = 22": partial(rg.spd.distance, A[:2000], B[:2000]),
        "`spd.distance`, 20,000 pairs, p = 22": partial(rg.spd.distance, A, B),
        "`spd.pairwise`, 200 matrices, p = 22": partial(rg.spd.pairwise, A[:200]),
        "`spd.pairwise`, 1,000 matrices, p = 4": partial(rg.spd.pairwise, matrices(1000, 4)),
        "`spd.log`, 2,000 pairs, p = 22": partial(rg.spd.log, A[:2000], B[:2000]),
    }

    def cells(work, run):
        results = []
        one, two = (partial(speed.on_threads, count, lambda: results.append(run())) for count in (1, 2))
        gain = speed.ratio(one, two, 9)[0]
        return work, f"{gain:.2f}×", "yes" if np.array_equal(*results[:2]) else "NO"

    print_table(["work", "speed-up on two threads", "same bits"], (cells(*item) for item in batches.items()))


def memory():
    """Python's tracer sees the kernels' allocations as well as NumPy's."""
    sliding = np.lib.stride_tricks.sliding_window_view(windows(1, 50_000, 8)[0], 200, axis=0).mT
    stack = matrices(50_000, 8)
    batches = {
        "`covariances`, 49,801 overlapping windows of 200×8": partial(rg.covariances, sliding),
        "`spd.pairwise`, 1,000 matrices, p = 8": partial(rg.spd.pairwise, stack[:1000]),
        "`spd.log`, 50,000 pairs, p = 8": partial(rg.spd.log, stack[0], stack),
        "`spd.mean`, 50,000 matrices, p = 8": partial(rg.spd.mean, stack),
    }

    def cells(work, run):
        run()
        tracemalloc.start()
        _result = run()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return work, f"{kept / 2**20:.1f}", f"{(peak - kept) / 2**20:.1f}"

    print_table(["work", "result (MiB)", "workspace (MiB)"], (cells(*item) for item in batches.items()))


SECTIONS = {"speed": one_thread, "threads": two_threads, "memory": memory}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        raise SystemExit(f"no section {', '.join(unknown)}; there are {', '.join(SECTIONS)}")
    numba.set_num_threads(1)
    with threadpool_limits(1, "blas"):
        for section in sys.argv[1:] or SECTIONS:
            SECTIONS[section]()
