"""Measure the tables of docs/performance.md: python -m benchmarks.report [SECTION ...] [--write] [--tiny]"""

import argparse
import os
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.timing import table_lines

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# Each section's module, and the heading of its table. Its function yields the header and then the rows.
SECTIONS = {
    "small": ("speed", "Small fits"),
    "large": ("growth", "Large fits"),
    "metric_learn": ("beside_metric_learn", "Beside metric-learn"),
    "matrices": ("tight_loops", "Covariance matrices"),
    "solvers": ("speed", "Solvers and proof"),
    "threads": ("speed", "Threads"),
    "commands": ("files", "Commands on a large file"),
    "dask": ("beyond_memory", "Beyond memory"),
    "startup": ("speed", "Start-up"),
}


def with_table(page: str, heading: str, table: str) -> str:
    """The page, with this table in place of the first under the heading."""
    old = re.compile(r"(?:^\|.*\n)+", re.M).search(page, page.index(f"\n## {heading}\n"))
    return page[: old.start()] + table + page[old.end() :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--write", action="store_true", help="also put each table into the page")
    purpose.add_argument("--tiny", action="store_true", help="only show that the sections run, on tiny inputs")
    options = parser.parse_args()
    if set(options.sections) - set(SECTIONS):
        parser.error(f"the sections are {', '.join(SECTIONS)}")

    # One thread for every library, in child processes too. This must come before they are imported.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    import_module("numba").set_num_threads(1)
    for name in options.sections or SECTIONS:
        (module, heading), began, table = SECTIONS[name], time.perf_counter(), ""
        print(f"\n## {heading}\n", flush=True)
        rows = getattr(import_module(f"benchmarks.{module}"), name)(options.tiny)
        for line in table_lines(next(rows), rows):
            print(line, flush=True)
            table += line + "\n"
        if options.write:
            PAGE.write_text(with_table(PAGE.read_text("utf-8"), heading, table), "utf-8")
        print(f"({name} took {time.perf_counter() - began:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
