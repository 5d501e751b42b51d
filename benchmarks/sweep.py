"""Time every public function beside its peer, the worst first: python -m benchmarks.sweep [WORD ...]"""

import argparse
import statistics
import sys
import time
import tracemalloc
import warnings
from collections import defaultdict
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from benchmarks.timing import figure, interleaved, on_one_thread, print_table

ROUNDS, SECONDS_PER_CASE = 9, 1.5
MANY_CORES = 16
TIMES = "work", "size", "ms", "peer", "ratio"
THREADS = "work", "size", "speed-up on two threads", "serial share", f"bound for {MANY_CORES} threads"


class Timing(NamedTuple):
    case: Any
    seconds: float
    ratio: float | None

    @property
    def cells(self):
        ratio = figure(self.ratio) if self.ratio else ""
        return self.case.work, self.case.shape, figure(1e3 * self.seconds), self.case.peer, ratio


def timed(case, calls=None, rounds=ROUNDS, **options):
    contenders = filter(None, calls or case.calls())
    ours, *theirs = interleaved(*contenders, rounds=rounds, seconds=SECONDS_PER_CASE, **options)
    return Timing(case, ours, ours / theirs[0] if theirs else None)


def on_two_threads(case):
    """By Amdahl's law a speed-up S on two threads leaves a share 2/S − 1 serial, waiting included."""
    numba, run = import_module("numba"), case.calls()[0]

    def on_threads(count):
        numba.set_num_threads(count)
        run()
        numba.set_num_threads(1)

    one, two = interleaved(*(partial(on_threads, count) for count in (1, 2)), rounds=ROUNDS, seconds=4)
    serial = min(max(2 * two / one - 1, 0), 1)
    return (
        case.work,
        case.shape,
        figure(one / two),
        f"{serial:.0%}",
        figure(1 / (serial + (1 - serial) / MANY_CORES)),
    )


def growth(timings):
    """Our time and the peer's for ten times the input, over those for the input."""
    found = {(*each.case[:4], each.case.size.values): each for each in timings}
    for (*kind, values), less in found.items():
        if values and (more := found.get((*kind, (10 * values[0], *values[1:])))):
            ours = more.seconds / less.seconds
            yield ours, more.case, figure(ours * less.ratio / more.ratio) if more.ratio else ""


# The sections of `benchmarks.report`. Each yields a header and then its rows.


def shown(table, tiny):
    """The cases of a section. A tiny run takes the first size of each kind of work in their place."""
    cases = import_module("benchmarks.cases").CASES
    chosen = [
        case for case in cases if (case.size.goal if table == "goals" else table in case.size.tables.split())
    ]
    if not tiny:
        return chosen
    firsts = {case[:4]: case for case in reversed(cases)}
    return [firsts[kind] for kind in {case[:4]: None for case in chosen} if firsts[kind].size.level != "large"]


def plain_table(table, tiny):
    yield TIMES
    yield from (timed(case).cells for case in shown(table, tiny))


matrices, solvers = partial(plain_table, "matrices"), partial(plain_table, "solvers")


def goals(tiny):
    yield *TIMES, "goal"
    yield from ((*timed(case).cells, case.size.goal) for case in shown("goals", tiny))


def geometries(tiny):
    return by_geometry([(case.work, case.shape, timed(case).ratio) for case in shown("geometries", tiny)])


def by_geometry(ratios):
    """For each geometry and size, the median ratio over the functions, and the worst."""
    table = defaultdict(lambda: defaultdict(list))
    for work, shape, ratio in ratios:
        table[work.partition(", ")[2].replace("()", "")][shape].append(ratio)
    yield "geometry", *next(iter(table.values()))
    for name, row in table.items():
        yield name, *(f"{figure(statistics.median(each))} ({figure(max(each))})" for each in row.values())


def small(tiny):
    timings = [timed(case) for case in shown("small", tiny)]
    yield "table", "LDA, ms", *dict.fromkeys(each.case.work for each in timings)
    for size in dict.fromkeys(each.case.size.values for each in timings):
        row = [each for each in timings if each.case.size.values == size]
        yield *size, figure(1e3 * row[0].seconds / row[0].ratio), *(figure(each.ratio) for each in row)


def large(tiny):
    """The untimed first call traces NumPy's and Numba's allocations, after small fits have loaded the code."""
    for case in shown("large", True):
        for call in case.calls():
            call()
    yield "work", "size", "seconds", "peer", "ratio", "MB"
    for case in shown("large", tiny):
        ours, theirs = case.calls()
        tracemalloc.start()
        ours()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        work, size, _, peer, ratio = (timing := timed(case, (ours, theirs), is_warm=True)).cells
        yield work, size, figure(timing.seconds), peer, ratio, figure(megabytes)


def threads(tiny):
    yield THREADS
    yield from map(on_two_threads, shown("threads", tiny))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the work whose name holds one of these")
    parser.add_argument("--up-to", choices=("small", "middling"), default="large", help="skip the larger sizes")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the most turns that each side takes")
    parser.add_argument("--busy", action="store_true", help="go by the processor's clock, and skip the threads")
    options = parser.parse_args()
    on_one_thread()
    warnings.simplefilter("ignore")
    swept = import_module("benchmarks.cases")
    levels = swept.LEVELS[: swept.LEVELS.index(options.up_to) + 1]
    cases = [case for case in swept.CASES if case.size.level in levels]
    cases = [case for case in cases if any(word in case.work + case.name for word in options.words or [""])]
    timings, failures = [], []
    for case in cases:
        try:
            clock = time.process_time if options.busy else time.perf_counter
            timings.append(timed(case, rounds=options.rounds, clock=clock))
            print(*timings[-1].cells, sep=" | ", file=sys.stderr)
        except Exception as error:  # one failure must not cost the other results
            failures.append(f"{case.work}, {case.shape}: {error!r}")

    timings.sort(key=lambda each: (each.ratio or 0, each.seconds), reverse=True)
    print_table((*TIMES, "goal"), ((*each.cells, each.case.size.goal or "") for each in timings))
    factors = sorted(growth(timings), key=lambda row: row[0], reverse=True)
    header = "work", "size", "growth from a tenth of the input", "the peer's"
    print_table(header, ((case.work, case.shape, figure(ours), theirs) for ours, case, theirs in factors))
    if not options.busy:
        print_table(
            THREADS, (on_two_threads(each.case) for each in timings if "threads" in each.case.size.tables)
        )
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
