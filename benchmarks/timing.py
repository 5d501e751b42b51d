"""Timing on a noisy machine: contenders take turns, and each gets the median of its rounds."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import chain


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 11, seconds_per_turn: float = 0.02
) -> dict[str, float]:
    """Median seconds per call. A first, untimed call of each loads or compiles it."""
    for run in contenders.values():
        run()
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds_per_turn or calls == 0:
                run()
                calls += 1
            samples[name].append(elapsed / calls)
    return {name: statistics.median(times) for name, times in samples.items()}


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """A Markdown table, printed as its rows arrive."""
    names = list(header)
    for cells in chain([names, ["---"] * len(names)], rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()
