"""Safety in users' loops: threads, processes, forks, Ctrl-C and the cache. Most need a process of their own."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed

import rgml_numba as rg

PACKAGE = Path(rg.__file__).parent
PRELUDE = """
import os, sys, numba, numpy as np, rgml_numba as rg
from rgml_numba._compiler.sharing import on_every_thread
from rgml_numba.methods.rgml.descent import driver

driver._TIME_SLICE = 1e9  # Stay parallel however busy the machine is.
def table(p=16, classes=9):
    return np.random.default_rng(0).standard_t(5, (3000, p)), np.arange(3000) % classes
def fit(*shape):
    return rg.fit(rg.RGML(), *table(*shape))
"""


def run(code, prelude=PRELUDE, cwd=PACKAGE.parent, **env):
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env={**os.environ, "NUMBA_NUM_THREADS": "3", "PYTHONPATH": str(cwd), **env},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_results_are_bit_identical_for_any_thread_count():
    code = """
    weights = np.arange(3000) % 7
    for shape in (16, 9), (24, 11), (60, 4), (130, 3):
        results = []
        for threads in 1, 2, 3:
            numba.set_num_threads(threads)
            results.append([fit(*shape), rg.fit(rg.RGML(), *table(*shape), sample_weight=weights)])
        print(results[0] == results[1] == results[2])
    print(on_every_thread._dispatcher is not None)
    """
    assert run(code) == ["True"] * 5


@pytest.mark.parametrize("layer", ["workqueue", "default"])
def test_python_threads_may_fit_at_once(layer):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fit(), range(16)))
    print(results == [fit()] * 16)
    """
    assert run(code, NUMBA_THREADING_LAYER=layer) == ["True"]


def test_a_child_forked_after_a_parallel_fit_can_fit():
    code = """
    import multiprocessing
    first = fit()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.starmap_async(fit, [(), ()]).get(60) == [first] * 2, numba.threading_layer() != "")
    """
    assert run(code) == ["True", "True"]


def test_joblib_processes_give_the_same_metrics(halves):
    (X, y), _ = halves("wine")
    results = Parallel(2)(delayed(rg.fit)(rg.RGML(), X, y, seed=seed) for seed in range(4))
    assert results == [rg.fit(rg.RGML(), X, y, seed=seed) for seed in range(4)]


@pytest.mark.parametrize(
    "call",
    [
        "rg.fit(rg.RGML(tol=0), *table(300, 100))",
        "rg.fit_many(rg.RGML(), *table(), [np.arange(3000)] * 10**6)",
    ],
)
def test_ctrl_c_stops_a_long_fit_and_leaves_the_library_usable(call):
    code = f"""
    import signal, threading, time
    first = fit()
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(30)  # Left alone, either call runs for far longer.
    try:
        {call}
    except KeyboardInterrupt:
        print(fit() == first)
    """
    assert run(code) == ["True"]


def test_ctrl_c_is_a_keyboard_interrupt_wherever_it_lands_in_a_tight_loop():
    code = """
    import signal
    X, y = (part[:90] for part in table(4, 3))
    first = rg.fit(rg.RGML(), X, y)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for trial in range(500):
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-4 + 1e-6 * trial)
            for _ in range(1000):
                rg.fit(rg.RGML(), X, y)
        except KeyboardInterrupt:
            pass
    print(rg.fit(rg.RGML(), X, y) == first)
    """
    assert run(code) == ["True"]


def test_a_small_fit_loads_no_extra_no_scipy_routine_and_no_thread_pool():
    code = """
    import sys, rgml_numba as rg
    print("numba" in sys.modules)
    import numpy as np
    rg.fit(rg.RGML(), np.sin(np.arange(180.0) ** 2).reshape(60, 3), np.arange(60) % 3)
    print([name for name in ("sklearn", "pandas", "scipy.linalg") if name in sys.modules])
    from rgml_numba._compiler.sharing import on_every_thread
    print(on_every_thread._dispatcher)
    """
    run(code, prelude="")
    assert run(code, prelude="") == ["False", "[]", "None"]


CACHE_PROBE = """
import numpy as np
from rgml_numba.methods.rgml.pairs.whitening import count_codes
print(count_codes(np.arange(3)), len(count_codes.dispatcher.stats.cache_hits))
"""


@pytest.fixture
def install(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "rgml_numba", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_editing_a_module_that_a_kernel_imports_invalidates_the_cache(install):
    def probe():
        return run(CACHE_PROBE, "", install, NUMBA_CACHE_DIR=str(install / "cache"))

    assert [probe(), probe()] == [["3", "0"], ["3", "1"]]
    with (install / "rgml_numba" / "data" / "screening.py").open("a") as file:
        file.write("# edited\n")
    assert probe() == ["3", "0"]


@pytest.mark.parametrize(("home", "hits"), [("home", "1"), ("rgml_numba/py.typed", "0")])
def test_a_read_only_install_works(install, home, hits):
    # Root may write anywhere, but nobody can make a folder where a file is.
    (install / "rgml_numba" / "_compiler" / "__pycache__").touch()
    env = {"NUMBA_CACHE_DIR": "", "HOME": str(install / home), "XDG_CACHE_HOME": str(install / home)}
    assert [run(CACHE_PROBE, "", install, **env) for _ in range(2)] == [["3", "0"], ["3", hits]]


def test_the_hot_loops_use_vector_instructions():
    from rgml_numba.methods.rgml.descent import iteration

    rg.fit(rg.RGML(), np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 2)
    (compiled,) = iteration.descend.dispatcher.overloads.values()
    module = compiled.library._get_module_for_linking().clone()
    assembly = compiled.library.codegen._tm.emit_assembly(module)
    functions = re.split(r"^(?=_*ZN\w+:)", assembly, flags=re.MULTILINE)
    # LLVM decides which of these stay functions of their own.
    hot = r"\w+\d(product|multiply|cross|sweep_lanes|apply_rho|apply_penalty|weighted_scatter|_reweigh)B"
    bodies = [function for function in functions if re.match(hot, function)]
    assert len(bodies) >= 4
    assert all(re.search(r"v?(fmadd\d+|mul)pd\s|fm(la|ul).*\.2d", body) for body in bodies)
    assert "NRT_MemInfo_alloc" not in assembly


def test_blas_is_held_at_one_thread_and_then_restored():
    from threadpoolctl import threadpool_info, threadpool_limits

    from rgml_numba._compiler.threads import single_threaded_blas

    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with single_threaded_blas():
        pass  # loads SciPy's copy
    with threadpool_limits(2, "blas"):
        before = counts()
        with single_threaded_blas():
            assert counts() == {1}
        assert counts() == before
