"""Geometry calls beside pymanopt's and pyRiemann's, on one thread. Run `python -m benchmarks.geometry`."""

from functools import partial

import numpy as np
from pymanopt.manifolds import SymmetricPositiveDefinite
from pyriemann.geometry.mean import mean_riemann
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import interleaved

P, K = 18, 4


def compare(ours, peers) -> str:
    """Three cells: both times, and how many times as fast ours is."""
    mine, theirs = interleaved({"ours": ours, "peer": peers}).values()
    return f"{1e6 * mine:,.0f} | {1e6 * theirs:,.0f} | {theirs / mine:.1f}×"


def print_operations() -> None:
    M, peer = rg.SPDProduct(P, K), SymmetricPositiveDefinite(P, k=K + 1)
    x, y = rg.random_point(M, 0), rg.random_point(M, 1)
    u = rg.random_tangent(M, x, 2)
    print(f"| p = {P}, K = {K} | ours (µs) | pymanopt (µs) | speed-up | largest difference |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for ours, theirs, other in (
        (rg.distance, peer.dist, y),
        (rg.log, peer.log, y),
        (rg.retract, peer.retraction, u),
        (rg.exp, peer.exp, u),
    ):
        calls = partial(ours, M, x, other), partial(theirs, x.matrices, other.matrices)
        result, expected = (call() for call in calls)
        difference = np.abs(getattr(result, "matrices", result) - expected).max()
        print(f"| `{ours.__name__}` | {compare(*calls)} | {difference:.0e} |")


def residual(mean, matrices) -> float:
    """‖mean of Log_A(A_k)‖, which bounds the distance from A to the true mean. NumPy alone computes it."""
    whitener = np.linalg.inv(np.linalg.cholesky(mean))
    values, vectors = np.linalg.eigh(whitener @ matrices @ whitener.T)
    return float(np.linalg.norm((vectors * np.log(values)[:, None] @ vectors.mT).mean(axis=0)))


def print_means() -> None:
    stacks = {f"{K} random matrices": rg.random_point(rg.SPDProduct(P, K), 0).classes}
    if data.DATA_DIR.is_dir():
        X, y = data.load("vehicle")
        stacks["Vehicle's class covariances"] = np.array([np.cov(X[y == label].T) for label in np.unique(y)])
    print(f"| Riemannian mean, p = {P} | ours (µs) | pyRiemann (µs) | speed-up | our residual | pyRiemann's |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, stack in stacks.items():
        calls = [partial(mean, stack) for mean in (rg.riemannian_mean, mean_riemann)]
        residuals = " | ".join(f"{residual(call(), stack):.0e}" for call in calls)
        print(f"| {name} | {compare(*calls)} | {residuals} |")


def main() -> None:
    with threadpool_limits(1):
        print_operations()
        print()
        print_means()


if __name__ == "__main__":
    main()
