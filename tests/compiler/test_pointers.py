"""Under NUMBA_BOUNDSCHECK, a pointer cannot be used outside the array that it came from."""

from tests.compiler.processes import run

PLANT = "import runpy; runpy.run_module('tests.compiler.planted_overruns', run_name='__main__', alter_sys=True)"
LAST_INSIDE = {"read": 19, "write": 19, "load": 16, "store": 12}
LAST_INSIDE |= {"serial_task": 19, "parallel_task": 19, "blas": 4, "lapack": 17}


def test_planted_overruns_are_caught_when_checks_are_on_and_only_then():
    # The two runs share a cache, so neither may be given the other's code.
    assert run(PLANT, "", NUMBA_BOUNDSCHECK="0") == [f"{way}:-10..29" for way in LAST_INSIDE]
    expected = [f"{way}:0..{last}" for way, last in LAST_INSIDE.items()]
    assert run(PLANT, "", NUMBA_BOUNDSCHECK="1") == expected
