"""Every figure of RGML's speed in tight loops. Run `python -m benchmarks.speed [SECTION ...]`."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import psutil
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data, eigen, geometry, peak, pymanopt_peer
from benchmarks.timing import interleaved, print_table

NAMES = ("iris", "wine", "vehicle", "letters")
HEADER = ("", *map(str.title, NAMES))
LOSSES = {"Gaussian": rg.Gaussian(), "Tyler": rg.Tyler()}


def case(name, loss):
    """The method with the paper's number of pairs, and a training half."""
    (X, y), _ = data.halves(name)
    count = int(y.max()) + 1
    return rg.RGML(loss, n_pairs=75 * count * (count - 1)), X, y


def by_loss_and_data(cell):
    rows = ([label, *(cell(*case(name, loss)) for name in NAMES)] for label, loss in LOSSES.items())
    print_table(HEADER, rows)


def ratio(first, second, rounds=21, **options):
    """The first's median time over the second's, and the first's in seconds."""
    mine, other = interleaved({"first": first, "second": second}, rounds, **options).values()
    return mine / other, mine


def on_threads(count, run):
    numba.set_num_threads(count)
    run()
    numba.set_num_threads(1)


def lda():
    """A whole fit as a multiple of LinearDiscriminantAnalysis().fit, on one thread."""

    def cell(method, X, y):
        share, seconds = ratio(partial(rg.fit, method, X, y), lambda: LinearDiscriminantAnalysis().fit(X, y))
        return f"{share:.2f} ({1e3 * seconds:.2g} ms)"

    by_loss_and_data(cell)


def pymanopt():
    """How many times as fast `solve` is as pymanopt's conjugate gradient, and the peer's gradient norm."""

    def cell(method, X, y):
        problem = rg.Problem(rg.sample_differences(X, y, method.n_pairs), method.loss)
        peer = partial(pymanopt_peer.solve, problem.data, method.loss == rg.Tyler(), problem.lam)
        ours = partial(rg.solve, rg.BlockDescent(), problem)
        cost, gradient_norm = peer()
        if abs(cost - ours().cost) > 1e-6:
            raise SystemExit(f"the solvers disagree: {cost} and {ours().cost}")
        return f"{ratio(peer, ours, 3)[0]:.0f}× ({gradient_norm:.0e})"

    by_loss_and_data(cell)


def threads():
    """Speed-up on two threads: of one fit, then of fit_many on bootstraps."""

    def speed_up(run):
        one, two = (partial(on_threads, count, run) for count in (1, 2))
        return f"{ratio(one, two, 15, seconds_per_turn=0.1)[0]:.2f}×"

    def many(method, X, y):
        subsets = np.random.default_rng(0).integers(len(X), size=(max(32, 200_000 // len(X)), len(X)))
        return speed_up(partial(rg.fit_many, method, X, y, subsets))

    by_loss_and_data(lambda *arguments: speed_up(partial(rg.fit, *arguments)))
    by_loss_and_data(many)


def warm():
    """A refit with start= after a 2% change of λ, as a share of a cold fit."""

    def cell(method, X, y):
        cold = partial(rg.fit, replace(method, lam=1.02 * method.lam), X, y)
        return f"{ratio(partial(cold, start=rg.fit(method, X, y)), cold)[0]:.2f}"

    by_loss_and_data(cell)


def startup():
    """A new process that imports and fits, beside one that imports sklearn.discriminant_analysis."""
    with tempfile.TemporaryDirectory() as folder:
        (X, y), _ = data.halves("wine")
        np.savez(table := os.path.join(folder, "wine.npz"), X=X, y=y)
        fit = f"import numpy, rgml_numba as rg; rg.fit(rg.RGML(), *numpy.load({table!r}).values())"

        def python(code):
            subprocess.run(
                [sys.executable, "-c", code], env={**os.environ, "NUMBA_CACHE_DIR": folder}, check=True
            )

        began = time.perf_counter()
        python(fit)
        first = time.perf_counter() - began
        share, later = ratio(partial(python, fit), partial(python, "import sklearn.discriminant_analysis"), 7)
    runs = {"first run ever, which compiles": first, "later runs": later}
    print_table(
        ["", "seconds", "ratio"], ([k, f"{s:.2f}", f"{s / later * share:.2f}"] for k, s in runs.items())
    )


def memory():
    """Resident memory over 100,000 fits of Iris."""
    method, X, y = case("iris", rg.Tyler())
    resident = {}
    for seed in range(1, 100_001):
        rg.fit(method, X, y, seed=seed)
        if seed in (1000, 10_000, 100_000):
            resident[f"{seed:,}"] = f"{psutil.Process().memory_info().rss / 2**20:.1f}"
    print_table(["after fits", *resident], [["MiB", *resident.values()]])


SECTIONS = {section.__name__: section for section in (lda, pymanopt, threads, warm, startup, memory)}
SECTIONS |= {"geometry": geometry.main, "eigen": eigen.main, "peak": peak.main}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        raise SystemExit(f"no section {', '.join(unknown)}; there are {', '.join(SECTIONS)}")
    numba.set_num_threads(1)
    with threadpool_limits(1, "blas"):
        for name in sys.argv[1:] or SECTIONS:
            print(f"## {name}\n{SECTIONS[name].__doc__ or ''}\n", flush=True)
            SECTIONS[name]()
