"""What the sweep of benchmarks covers. Nothing is timed."""

import inspect

from benchmarks import report, sweep
from benchmarks.cases import CASES
from tests.released.interface import MODULES, public_values


def test_every_public_function_is_swept():
    public = dict(public_values((*MODULES, ".spd", ".jit", ".testing", ".metric_learn")))
    functions = {name for name, value in public.items() if callable(value) and not inspect.isclass(value)}
    swept = {f"rgml_numba.{case.name}" for case in CASES}
    assert functions - swept == set()
    assert swept - set(public) == set()


def test_each_case_is_written_once_for_sections_that_exist():
    assert len({(case.work, case.peer, case.shape) for case in CASES}) == len(CASES)
    assert {table for case in CASES for table in case.size.tables.split()} <= set(report.SECTIONS)


def test_growth_compares_sizes_that_differ_tenfold():
    short, other, long = (
        CASES[0]._replace(size=CASES[0].size._replace(values=v)) for v in [(5, 2), (50, 3), (50, 2)]
    )
    timings = sweep.Timing(short, 1.0, 0.5), sweep.Timing(other, 7.0, 1.0), sweep.Timing(long, 30.0, 1.5)
    assert list(sweep.growth(timings)) == [(30.0, long, "10")]
