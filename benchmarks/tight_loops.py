"""Batches of covariance matrices beside their peers, for `benchmarks.report`."""

from functools import partial

import numba
import numpy as np
from pyriemann.geometry.covariance import covariance_mest
from pyriemann.geometry.distance import distance_riemann, pairwise_distance
from pyriemann.geometry.mean import mean_riemann

import rgml_numba as rg
from benchmarks.timing import figure, interleaved
from rgml_numba import jit

TOL = 1e-6
AGREEMENT = 1e-4


def windows(count, n, p):
    """Centred rows with heavy tails and correlated columns."""
    generator = np.random.default_rng(p)
    rows = generator.standard_normal((count, n, p)) / np.sqrt(generator.chisquare(3, (count, n, 1)))
    return rows @ np.linalg.cholesky(stack(1, p)[0]).T


def stack(count, p, seed=0):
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
def eigenvalues_in_a_loop(batch, ours):
    out = np.empty(batch.shape[:2])
    for k in range(len(batch)):
        out[k] = jit.eigh(batch[k])[0] if ours else np.linalg.eigh(batch[k])[0]
    return out


def our_tyler(batch):
    return rg.covariances(batch, rg.Tyler(), centered=True, tol=TOL).matrices


def their_tyler(batch):
    return np.array([covariance_mest(X.T, "tyl", tol=TOL, n_iter_max=500, assume_centered=True) for X in batch])


def unit_trace(batch):
    return batch / np.trace(batch, axis1=1, axis2=2)[:, None, None]


def comparisons(scale):
    """The work, the peer's name, our call and the peer's, and what of their answers must agree."""
    calls = (partial(tyler, windows(10_000 // scale, 48, 8)) for tyler in (our_tyler, plain_tyler))
    yield "Tyler, 10,000 windows of 48 × 8", "a plain `njit` loop", *calls, unit_trace
    for p in 4, 30:
        calls = (partial(tyler, windows(100 // scale, 6 * p, p)) for tyler in (our_tyler, their_tyler))
        yield f"Tyler, 100 windows of {6 * p} × {p}", "pyRiemann", *calls, unit_trace
    for p, count in (4, 2000), (22, 2000), (64, 200), (128, 200):
        A, B = (stack(count // scale, p, seed) for seed in range(2))
        calls = (partial(distance, A, B) for distance in (rg.spd.distance, distance_riemann))
        yield f"`spd.distance`, {count:,} pairs, p = {p}", "pyRiemann", *calls, np.asarray
    calls = (partial(pairwise, stack(200 // scale, 22)) for pairwise in (rg.spd.pairwise, pairwise_distance))
    yield "`spd.pairwise`, 200 matrices, p = 22", "pyRiemann", *calls, np.asarray
    for p in 22, 64:
        calls = (partial(mean, stack(200 // scale, p), tol=1e-8) for mean in (rg.spd.mean, mean_riemann))
        yield f"`spd.mean`, 200 matrices, p = {p}", "pyRiemann", *calls, np.asarray
    calls = (partial(eigenvalues_in_a_loop, stack(2000 // scale, 8), ours) for ours in (True, False))
    yield "`jit.eigh`, 2,000 matrices, p = 8", "NumPy's in the loop", *calls, np.asarray


def matrices(tiny):
    yield "work", "ms", "peer", "ratio"
    for work, against, ours, peer, compared in comparisons(50 if tiny else 1):
        if not np.allclose(compared(ours()), compared(peer()), rtol=0, atol=AGREEMENT):
            raise SystemExit(f"{work}: the answers differ")
        mine, theirs = interleaved(ours, peer, rounds=1 if tiny else 5)
        yield work, figure(1e3 * mine), against, figure(mine / theirs)
