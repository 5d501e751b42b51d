"""The classical methods beside metric-learn and scikit-learn: speed, cost reached, memory and test error.

    python -m benchmarks.methods [speed] [memory] [error] [--standardise]

`speed` installs metric-learn, with the scikit-learn that it needs, in an environment of its own.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import methods_costs as costs
from benchmarks.data import halves
from benchmarks.timing import interleaved
from rgml_numba.evaluation import knn_error, mislabel

PEER_PACKAGES = ("metric-learn==0.7.0", "scikit-learn==1.7.*")
ERROR_SETS = ("iris", "wine", "vehicle", "breast_cancer", "segmentation", "digits")


@contextmanager
def metric_learn(folder: Path) -> Iterator[Callable[..., dict[str, Any]]]:
    """A function that fits one of metric-learn's estimators, in a process that runs on one thread."""
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
        installed.touch()
    command = [python, "-I", "-W", "ignore", Path(__file__).with_name("methods_peer.py")]
    serial = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=serial
    ) as peer:

        def fit(name: str, *data: Any, **options: Any) -> dict[str, Any]:
            request = {"name": name, "options": options, "data": [part.tolist() for part in data]}
            print(json.dumps(request), file=peer.stdin, flush=True)
            return {key: np.array(value) for key, value in json.loads(peer.stdout.readline()).items()}

        yield fit


def race(name: str, peer: str, theirs: Callable[[], Any], ours: Callable[[], Any], cost: Callable[..., float]):
    """Print one row. Both functions return a map L, and theirs runs first."""
    maps = {}
    seconds = interleaved(
        {"theirs": lambda: maps.update(theirs=theirs()), "ours": lambda: maps.update(ours=ours())},
        rounds=3,
        seconds_per_turn=0.3,
    )
    print(
        f"| {name} | {peer} | {seconds['theirs'] * 1e3:,.0f} | {seconds['ours'] * 1e3:.1f} "
        f"| {seconds['theirs'] / seconds['ours']:,.0f}× "
        f"| {cost(maps['theirs']):.6g} | {cost(maps['ours']):.6g} |",
        flush=True,
    )


def speed(options: argparse.Namespace) -> None:
    """Both sides get Vehicle's training half and the same pairs, and are judged by the same cost."""
    (X, y), _ = halves("vehicle")
    X = scale(X) if options.standardise else X
    similar, dissimilar = costs.draw_pairs(y, 900)
    pairs = rg.Pairs(similar, dissimilar)
    points, signs = X[np.vstack([similar, dissimilar])], np.repeat([1, -1], 900)
    print("| method | peer | peer's ms | our ms | speed-up | peer's cost | our cost |\n" + "| --- " * 7 + "|")
    with metric_learn(options.environment) as fit:
        reply = {}

        def their_itml() -> Any:
            reply.update(fit("ITML", points, signs))
            return reply["components"]

        race(
            "ITML",
            "metric-learn",
            their_itml,
            lambda: rg.fit(rg.ITML(bounds=reply["bounds"]), X, pairs).components,
            lambda L: costs.itml(L, X, similar, dissimilar, reply["bounds"]),
        )
        race(
            "MMC",
            "metric-learn",
            lambda: fit("MMC", points, signs)["components"],
            lambda: rg.fit(rg.MMC(), X, pairs).components,
            partial(costs.mmc, X=X, similar=similar, dissimilar=dissimilar),
        )
        race(
            "LMNN",
            "metric-learn",
            lambda: fit("LMNN", X, y, n_neighbors=5)["components"],
            lambda: rg.fit(rg.LMNN(n_neighbors=5), X, y).components,
            partial(costs.lmnn, X=X, y=y, k=5),
        )
    race(
        "NCA",
        "scikit-learn",
        lambda: NeighborhoodComponentsAnalysis().fit(X, y).components_,
        lambda: rg.fit(rg.NCA(), X, y).components,
        partial(costs.nca, X=X, y=y),
    )


def fit_letters(method: object) -> tuple[float, int, float]:
    """Seconds, iterations, and the process's peak resident megabytes."""
    (X, y), _ = halves("letters")
    with one_thread():
        rg.fit(method, X[:200], y[:200])
        start = time.perf_counter()
        iterations = rg.fit(method, X, y).solution.iterations
        seconds = time.perf_counter() - start
    # getrusage would report the parent's peak too.
    kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return seconds, iterations, kilobytes * 1024 / 1e6


def memory(options: argparse.Namespace) -> None:
    """Letters' 10,000 training rows, each method in a new process."""
    print("| method | seconds | iterations | peak MB of the process |\n" + "| --- " * 4 + "|")
    for method in (rg.LMNN(n_neighbors=5), rg.NCA()):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, iterations, megabytes = pool.apply(fit_letters, (method,))
        print(f"| {type(method).__name__} | {seconds:.1f} | {iterations} | {megabytes:.0f} |", flush=True)


def error(options: argparse.Namespace) -> None:
    """5-NN test error in percent with default options: clean labels / 15% wrong training labels."""
    print(f"| method | {' | '.join(ERROR_SETS)} |\n" + "| --- " * (len(ERROR_SETS) + 1) + "|")
    for kind in (rg.Euclidean, rg.SCM, rg.GMML, rg.ITML, rg.MMC, rg.LMNN, rg.NCA, rg.RGML):
        cells = (
            " / ".join(f"{mean_error(kind(), name, rate, options.splits):.1f}" for rate in (0, 0.15))
            for name in ERROR_SETS
        )
        print(f"| {kind.__name__} | {' | '.join(cells)} |", flush=True)


def mean_error(method: object, name: str, rate: float, splits: int) -> float:
    errors = []
    for split in range(splits):
        (X, y), (X_test, y_test) = halves(name, split)
        y = mislabel(y, rate, split)
        metric = rg.fit(method, X, y, seed=split)
        errors.append(knn_error(rg.transform(metric, X_test), y_test, rg.transform(metric, X), y))
    return 100 * float(np.mean(errors))


def one_thread() -> Any:
    numba.set_num_threads(1)
    return threadpool_limits(1)


def main() -> None:
    parts = {part.__name__: part for part in (speed, memory, error)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["speed", "memory"], help="default: speed memory")
    parser.add_argument("--standardise", action="store_true", help="scale the columns first, for speed")
    parser.add_argument("--splits", type=int, default=10, help="for error")
    home = Path(__file__).parents[1] / "build" / "metric-learn"
    parser.add_argument("--environment", type=Path, default=home, help="where metric-learn is installed")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"choose from {', '.join(parts)}, not {', '.join(unknown)}")
    with one_thread():
        for name in options.parts:
            parts[name](options)
            print()


if __name__ == "__main__":
    main()
