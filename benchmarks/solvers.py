"""Our solvers beside pymanopt's conjugate gradient, on the same functions: `python -m benchmarks.solvers`."""

from collections import Counter
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data, pymanopt_peer
from benchmarks.timing import interleaved, print_table

TOL = 1e-6


def mean_task(p, count=50):
    """The cost Σ d²(A, A_k) / count, its gradient and a start, on plain arrays (1, p, p)."""
    draws = np.random.default_rng(p).standard_normal((count, 2 * p, p)) * np.geomspace(1, 10, p)
    matrices = draws.mT @ draws / (2 * p)

    def whiten(x):
        root = np.linalg.cholesky(x[0])
        whitener = np.linalg.inv(root)
        return root, whitener @ matrices @ whitener.T

    def cost(x):
        return np.square(np.log(np.linalg.eigvalsh(whiten(x)[1]))).sum() / count

    def gradient(x):
        root, white = whiten(x)
        values, vectors = np.linalg.eigh(white)
        return (-2 * root @ (vectors * np.log(values)[:, None] @ vectors.mT).mean(axis=0) @ root.T)[None]

    return cost, gradient, np.eye(p)[None]


def rgml_task(name, tyler):
    X, y = data.halves(name, 0)[0]
    return pymanopt_peer.functions(rg.sample_differences(X, y), tyler, 0.05)[:3]


def by_ours(solver, cost, gradient, start):
    M = rg.SPDProduct(start.shape[1], len(start) - 1)
    objective = rg.Objective(M, lambda x: cost(x.matrices), lambda x: rg.Tangent(gradient(x.matrices)))
    return rg.solve(solver, objective, TOL, start=rg.Point(start)).gradient_norm


CONTENDERS = {
    "pymanopt": lambda *task: pymanopt_peer.minimise(*task, TOL).gradient_norm,
    "ConjugateGradient": partial(by_ours, rg.ConjugateGradient()),
    "LBFGS": partial(by_ours, rg.LBFGS()),
}


def evaluations(run, cost, gradient, start):
    """Calls of the cost and of the gradient, starred if the run stopped short of the tolerance."""
    calls = Counter()

    def counted(function):
        return lambda x: calls.update([function]) or function(x)

    reached = run(counted(cost), counted(gradient), start)
    return f"{calls[cost]} + {calls[gradient]}{'*' * (not reached <= TOL)}"


def rows():
    tasks = {f"mean of 50, p = {p}": mean_task(p) for p in (4, 22)}
    for name in ("iris", "wine", "vehicle")[: 3 if data.DATA_DIR.is_dir() else 2]:
        for loss in ("Gaussian", "Tyler"):
            tasks[f"RGML, {name.title()}, {loss}"] = rgml_task(name, loss == "Tyler")
    for title, task in tasks.items():
        peer, *ours = interleaved({name: partial(run, *task) for name, run in CONTENDERS.items()}, 5).values()
        counts = [evaluations(run, *task) for run in CONTENDERS.values()]
        yield title, *counts, *(f"{seconds / peer:.2f}" for seconds in ours)


def main() -> None:
    with threadpool_limits(1):
        print_table(["cost", *CONTENDERS, "time, ConjugateGradient", "time, LBFGS"], rows())


if __name__ == "__main__":
    main()
