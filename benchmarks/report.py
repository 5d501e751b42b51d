"""Measure the tables of docs/performance.md: python -m benchmarks.report [SECTION ...] [--write] [--tiny]"""

import argparse
import re
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.timing import on_one_thread, table_lines

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# Each section's module, and the heading of its table. Its function yields the header and then the rows.
SECTIONS = {
    "goals": ("sweep", "Goals"),
    "small": ("sweep", "Small fits"),
    "large": ("sweep", "Large fits"),
    "metric_learn": ("beside_metric_learn", "Beside metric-learn"),
    "matrices": ("sweep", "Covariance matrices"),
    "geometries": ("sweep", "Geometries"),
    "solvers": ("sweep", "Solvers"),
    "threads": ("sweep", "Threads"),
    "commands": ("files", "Commands on a large file"),
    "dask": ("beyond_memory", "Beyond memory"),
    "startup": ("startup", "Start-up"),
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

    on_one_thread()
    warnings.simplefilter("ignore")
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
