"""The classical methods beside metric-learn, which gets an environment of its own, for `benchmarks.report`."""

import json
import os
import statistics
import subprocess
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import rgml_numba as rg
from benchmarks.data import halves
from benchmarks.methods_races import Race, races
from benchmarks.timing import SECONDS_PER_TURN, figure

ENVIRONMENT = Path(__file__).parents[1] / "build" / "metric-learn"
PEER_PACKAGES = ("metric-learn==0.7.0", "scikit-learn==1.4.*")
"""metric-learn's SDML fails on any later scikit-learn."""


@contextmanager
def peer_process(folder: Path = ENVIRONMENT) -> Iterator[Callable[..., Any]]:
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
    (L, _), (metric, _), _ = turns[-1]
    costs = (f"{race.cost(found):.4g}" for found in (metric.components, L))
    return [name, figure(1e3 * ours), figure(ours / theirs), figure(edge / theirs), *costs]


def metric_learn(tiny: bool) -> Iterator[Any]:
    yield "method", "ms", "ratio", "drop-in's ratio", "our cost", "its cost"
    (X, y), _ = halves("vehicle")
    with peer_process() as peer:
        for race in islice(races(X, y), 3 if tiny else None):
            yield run_race(race, X[:, race.columns], peer)
