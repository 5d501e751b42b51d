"""Timing on a noisy machine, and the Markdown tables that the benchmarks print."""

import statistics
import time
from collections.abc import Callable, Iterable
from itertools import chain

SECONDS_PER_TURN = 0.05


def interleaved(*contenders: Callable[[], object], rounds: int) -> list[float]:
    """The median seconds per call of contenders that take turns, after a call that loads or compiles each."""
    for run in contenders:
        run()
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for run, times in zip(contenders, samples, strict=True):
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < SECONDS_PER_TURN or calls == 0:
                run()
                calls += 1
            times.append(elapsed / calls)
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
