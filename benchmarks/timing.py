"""Timing on a noisy machine, and the Markdown tables that the benchmarks print."""

import math
import os
import statistics
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import chain

SECONDS_PER_TURN = 0.05


def on_one_thread() -> None:
    """One thread for every library, in child processes too. This must come before they are imported."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    for handicap in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(handicap, None)
    import_module("numba").set_num_threads(1)


def interleaved(
    *contenders: Callable[[], object],
    rounds: int,
    seconds: float = math.inf,
    clock: Callable[[], float] = time.perf_counter,
    is_warm: bool = False,
) -> list[float]:
    """The median seconds per call of contenders that take turns, after a call that loads or compiles each.

    No round begins once `seconds` have passed since the first.
    """
    for run in () if is_warm else contenders:
        run()
    samples: list[list[float]] = [[] for _ in contenders]
    deadline = clock() + seconds
    for _ in range(rounds):
        for run, times in zip(contenders, samples, strict=True):
            calls, start = 0, clock()
            while (elapsed := clock() - start) < SECONDS_PER_TURN or calls == 0:
                run()
                calls += 1
            times.append(elapsed / calls)
        if clock() > deadline:
            break
    return [statistics.median(times) for times in samples]


def figure(value: float) -> str:
    """Two significant digits, with no exponent."""
    return f"{float(f'{value:.2g}'):,f}".rstrip("0").rstrip(".")


def table_lines(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Iterable[str]:
    names = list(header)
    return ("| " + " | ".join(map(str, cells)) + " |" for cells in chain([names, ["---"] * len(names)], rows))


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """A Markdown table, printed as its rows arrive."""
    for line in chain(table_lines(header, rows), [""]):
        print(line, flush=True)
