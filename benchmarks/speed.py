"""Small fits, solvers, threads and start-up, for `benchmarks.report`."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numba
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import rgml_numba as rg
from benchmarks import data, pymanopt_peer, tight_loops
from benchmarks.timing import figure, interleaved


def paper_method(y, loss):
    """RGML with the paper's number of pairs."""
    count = int(y.max()) + 1
    return rg.RGML(loss, n_pairs=75 * count * (count - 1))


def small(tiny):
    yield "table", "rows × features, classes", "LDA, ms", "Gaussian", "Tyler", "Tyler, default pairs"
    for name in ("iris", "wine", "vehicle", "letters")[: 1 if tiny else None]:
        (X, y), _ = data.halves(name)
        methods = paper_method(y, rg.Gaussian()), paper_method(y, rg.Tyler()), rg.RGML()
        fits = (partial(rg.fit, method, X, y) for method in methods)
        lda, *ours = interleaved(
            partial(LinearDiscriminantAnalysis().fit, X, y), *fits, rounds=2 if tiny else 21
        )
        size = f"{len(X):,} × {X.shape[1]}, {y.max() + 1}"
        yield name.title(), size, figure(1e3 * lda), *(figure(seconds / lda) for seconds in ours)


def solvers(tiny):
    yield "work", "peer", "Wine", "Vehicle"
    ratios = []
    for name in ("iris", "iris") if tiny else ("wine", "vehicle"):
        (X, y), _ = data.halves(name)
        problem = rg.Problem(rg.sample_differences(X, y), rg.Tyler())
        cost, gradient, start, shift = pymanopt_peer.functions(problem.data, True, problem.lam)
        objective = rg.Objective(
            rg.SPDProduct(X.shape[1], len(start) - 1),
            lambda x, cost=cost: cost(x.matrices),
            lambda x, gradient=gradient: rg.Tangent(gradient(x.matrices)),
        )
        solves = [
            partial(pymanopt_peer.minimise, cost, gradient, start),
            partial(rg.solve, rg.BlockDescent(), problem),
            partial(rg.solve, rg.LBFGS(), objective, start=rg.Point(start)),
        ]
        if np.ptp(costs := np.add([solve().cost for solve in solves], [shift, 0, shift])) > 1e-6:
            raise SystemExit(f"the solvers disagree: {costs}")
        fit = partial(rg.fit, rg.RGML(), X, y)
        calls = *solves, fit, partial(rg.certify, fit(), X, y)
        peer, block, lbfgs, fitting, proof = interleaved(*calls, rounds=1 if tiny else 7)
        ratios.append([figure(block / peer), figure(lbfgs / peer), figure(proof / fitting)])
    block, lbfgs, proof = zip(*ratios, strict=True)
    yield "`BlockDescent`", "pymanopt", *block
    yield "`LBFGS`, on pymanopt's cost and gradient", "pymanopt", *lbfgs
    yield "`certify`", "the fit", *proof


def threads(tiny):
    def on_threads(count, run):
        numba.set_num_threads(count)
        run()
        numba.set_num_threads(1)

    (X, y), _ = data.halves("iris" if tiny else "letters")
    (rows, labels), _ = data.halves("iris" if tiny else "vehicle")
    scale = 100 if tiny else 1
    bootstraps = np.random.default_rng(0).integers(len(rows), size=(400 // scale, len(rows)))
    A, B = (tight_loops.stack(20_000 // scale, 22, seed) for seed in range(2))
    work = {
        "one fit of Letters": partial(rg.fit, paper_method(y, rg.Tyler()), X, y),
        "`fit_many`, 400 bootstraps of Vehicle": partial(rg.fit_many, rg.RGML(), rows, labels, bootstraps),
        "`covariances`, 10,000 windows of 48 × 8": partial(
            tight_loops.our_tyler, tight_loops.windows(10_000 // scale, 48, 8)
        ),
        "`spd.distance`, 20,000 pairs, p = 22": partial(rg.spd.distance, A, B),
    }
    yield "work", "speed-up on two threads"
    for name, run in work.items():
        one, two = interleaved(*(partial(on_threads, count, run) for count in (1, 2)), rounds=1 if tiny else 11)
        yield name, figure(one / two)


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
