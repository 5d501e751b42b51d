"""The classical methods beside metric-learn: speed, cost reached, growth with the rows, and test error.

    python -m benchmarks.methods [speed] [growth] [error] [--data NAME] [--standardise] [--only METHOD ...]

`speed` installs metric-learn, with a scikit-learn that it runs on, in an environment of its own.
"""

import argparse
import json
import os
import statistics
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
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks.data import halves
from benchmarks.methods_races import Race, races
from benchmarks.timing import print_table
from rgml_numba.evaluation import knn_error, mislabel

PEER_PACKAGES = ("metric-learn==0.7.0", "scikit-learn==1.4.*")
"""metric-learn's SDML fails on any later scikit-learn."""
SECONDS_PER_TURN = 0.05
ERROR_SETS = ("iris", "wine", "vehicle", "breast_cancer", "segmentation", "digits")
ERROR_METHODS = (rg.RGML, rg.Euclidean, rg.SCM, rg.GMML, rg.RCA, rg.LFDA, rg.ITML, rg.SDML, rg.LSML, rg.MMC)
ERROR_METHODS += (rg.LMNN, rg.SCML, rg.NCA, rg.MLKR)


@contextmanager
def metric_learn(folder: Path) -> Iterator[Callable[..., Any]]:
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

        def fit(name: str, race: Race) -> tuple[Any, float]:
            data = [part.tolist() for part in race.data]
            request = {"name": name, "options": race.options, "data": data, "seconds": SECONDS_PER_TURN}
            print(json.dumps(request), file=peer.stdin, flush=True)
            reply = json.loads(peer.stdout.readline())
            return np.array(reply["components"]), reply["seconds"]

        yield fit


def timed(fit: Callable[[], Any]) -> tuple[Any, float]:
    """The result and the median seconds of processor time, measured as `methods_peer` measures them."""
    times: list[float] = []
    while sum(times) < SECONDS_PER_TURN:
        start = time.process_time()
        result = fit()
        times.append(time.process_time() - start)
    return result, statistics.median(times)


def speed(options: argparse.Namespace) -> None:
    """Each method on a training half: as `rg.fit`, and as the class of `rgml_numba.metric_learn`."""
    (X, y), _ = halves(options.data)
    X = scale(X) if options.standardise else X
    header = ["method", "metric-learn's ms", "our ms", "speed-up", "of the drop-in"]
    with metric_learn(options.environment) as peer:
        chosen = (race for race in races(X, y) if is_chosen(type(race.method), options))
        rows = (run_race(race, X[:, race.columns], peer) for race in chosen)
        print_table([*header, "its cost", "our cost", "drop-in's cost", "M differs by"], rows)


def run_race(race: Race, X: Any, peer: Callable[..., Any]) -> list[str]:
    """The three take turns: five times, or once if metric-learn needs over a second."""
    name = type(race.method).__name__
    own = partial(rg.fit, race.method, X, race.y)
    drop_in = partial(getattr(rg.metric_learn, name)(**race.options).fit, *race.data)
    own(), drop_in()
    turns = []
    while not turns or (len(turns) < 5 and turns[0][0][1] < 1):
        turns.append((peer(name, race), timed(own), timed(drop_in)))
    theirs, ours, edge = np.median([[seconds for _, seconds in turn] for turn in turns], axis=0)
    (L, _), (metric, _), (estimator, _) = turns[-1]
    difference = np.linalg.norm(rg.mahalanobis_matrix(metric) - L.T @ L) / np.linalg.norm(L.T @ L)
    times = [f"{theirs * 1e3:,.1f}", f"{ours * 1e3:.1f}", f"{theirs / ours:,.1f}×", f"{theirs / edge:,.1f}×"]
    costs = [f"{race.cost(found):.6g}" for found in (L, metric.components, estimator.components_)]
    return [name, *times, *costs, f"{difference:.0e}"]


def growth(options: argparse.Namespace) -> None:
    """Fits in batches of 2,000 rows, and on the smallest table also in one, judged on 5,000 further rows."""
    X, y = make_classification(105_000, 16, n_informative=8, n_classes=10, class_sep=1.5, random_state=0)
    X, X_test, y, y_test = X[5000:], X[:5000], y[5000:], y[:5000]

    def row(kind: type, n: int, batch_size: int) -> list[Any]:
        rg.fit(kind(), X[:200], y[:200])
        metric, seconds = timed(partial(rg.fit, kind(batch_size=batch_size), X[:n], y[:n]))
        wrong = knn_error(rg.transform(metric, X_test), y_test, rg.transform(metric, X[:n]), y[:n])
        sizes = f"{n:,}", f"{batch_size:,}"
        return [kind.__name__, *sizes, f"{seconds:.1f}", metric.solution.iterations, f"{100 * wrong:.1f}"]

    sizes = (10_000, 10_000), (10_000, 2000), (30_000, 2000), (100_000, 2000)
    rows = (row(kind, *size) for kind in (rg.LMNN, rg.NCA) if is_chosen(kind, options) for size in sizes)
    print_table(["method", "rows", "batch", "seconds", "iterations", "5-NN error"], rows)


def error(options: argparse.Namespace) -> None:
    """5-NN test error in percent with default options: clean labels / 15% wrong training labels."""

    def cell(kind: type, name: str) -> str:
        return " / ".join(f"{mean_error(kind(), name, rate, options.splits):.1f}" for rate in (0, 0.15))

    kinds = (kind for kind in ERROR_METHODS if is_chosen(kind, options))
    rows = ([kind.__name__, *(cell(kind, name) for name in ERROR_SETS)] for kind in kinds)
    print_table(["method", *ERROR_SETS], rows)


def is_chosen(kind: type, options: argparse.Namespace) -> bool:
    return not options.only or kind.__name__ in options.only


def mean_error(method: object, name: str, rate: float, splits: int) -> float:
    errors = []
    for split in range(splits):
        (X, y), (X_test, y_test) = halves(name, split)
        y = mislabel(y, rate, split)
        metric = rg.fit(method, X, y, seed=split)
        errors.append(knn_error(rg.transform(metric, X_test), y_test, rg.transform(metric, X), y))
    return 100 * float(np.mean(errors))


def main() -> None:
    parts = {part.__name__: part for part in (speed, growth, error)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["speed"], help="default: speed")
    parser.add_argument("--data", default="vehicle", help="for speed")
    parser.add_argument("--standardise", action="store_true", help="scale the columns first, for speed")
    parser.add_argument("--only", nargs="+", metavar="METHOD", help="default: all")
    parser.add_argument("--splits", type=int, default=10, help="for error")
    home = Path(__file__).parents[1] / "build" / "metric-learn"
    parser.add_argument("--environment", type=Path, default=home, help="where metric-learn is installed")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"choose from {', '.join(parts)}, not {', '.join(unknown)}")
    numba.set_num_threads(1)
    with threadpool_limits(1):
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
