"""Safety in users' loops: threads, processes, forks, Ctrl-C and limits. Most need a process of their own."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed

import rgml_numba as rg
from tests.compiler.processes import run


def test_results_are_bit_identical_for_any_thread_count():
    code = """
    weights = np.arange(3000) % 7
    for shape in (16, 9), (24, 11), (60, 4), (130, 3), (256, 2):
        results = []
        for threads in 1, 2, 3:
            numba.set_num_threads(threads)
            results.append([fit(*shape), rg.fit(rg.RGML(), *table(*shape), sample_weight=weights)])
        print(results[0] == results[1] == results[2])
    print(on_every_thread._dispatcher is not None)
    """
    assert run(code) == ["True"] * 6


@pytest.mark.parametrize("layer", ["workqueue", "default"])
def test_python_threads_may_fit_at_once(layer):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fit(), range(16)))
    print(results == [fit()] * 16)
    """
    assert run(code, NUMBA_THREADING_LAYER=layer) == ["True"]


@pytest.mark.linux
def test_a_child_forked_after_a_parallel_fit_can_fit():
    code = """
    import multiprocessing
    first = fit()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.starmap_async(fit, [(), ()]).get(60) == [first] * 2, numba.threading_layer() != "")
    """
    assert run(code) == ["True", "True"]


def test_results_do_not_depend_on_the_threads_of_blas():
    code = """
    import hashlib
    X, y = (part[:900] for part in table(130, 3))
    for method in rg.RGML(), rg.RGML(shrinkage=0.1, stretch=1.0), rg.SCM(), rg.GMML(), rg.LFDA():
        lone, many = rg.fit(method, X, y), rg.fit_many(method, X, y, [np.arange(900)] * 2)
        print(lone == many[0], hashlib.sha256(lone.components.tobytes()).hexdigest())
    """
    one, two = (run(code, OPENBLAS_NUM_THREADS=count) for count in "12")
    assert one == two
    assert one[::2] == ["True"] * 5


@pytest.mark.linux
def test_pytorch_keeps_its_threads_and_a_child_forked_after_it_can_fit(torch):
    code = """
    import multiprocessing, torch
    torch.set_num_threads(2)
    torch.ones(1 << 22).exp().sum()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(fit).get(120) == fit(), torch.get_num_threads())
    """
    assert run(code) == ["True", "2"]


@pytest.mark.linux
def test_a_fit_past_the_limit_of_the_process_is_a_value_error():
    code = """
    import resource
    fit(130, 3)
    X, y = table(1200, 40)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20),) * 2)
    try:
        rg.fit(rg.RGML(), X, y)
    except ValueError as error:
        print("GiB of memory, past the limit of 0.2 GiB" in str(error) or error)
    """
    assert run(code) == ["True"]


@pytest.mark.posix
def test_a_write_that_fails_part_way_names_its_file(tmp_path):
    code = f"""
    import resource
    metric = fit()
    resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    try:
        rg.save(metric, {str(tmp_path / "model.rgml")!r})
    except OSError as error:
        print(os.path.basename(error.filename))
    """
    assert run(code) == ["model.rgml"]
    assert not list(tmp_path.iterdir())


def test_joblib_processes_give_the_same_metrics(halves):
    (X, y), _ = halves("wine")
    results = Parallel(2)(delayed(rg.fit)(rg.RGML(), X, y, seed=seed) for seed in range(4))
    assert results == [rg.fit(rg.RGML(), X, y, seed=seed) for seed in range(4)]


@pytest.mark.posix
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
    first, _ = fit(), rg.fit_many(rg.RGML(), *table(300, 2), [np.arange(3000)])
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(30)  # Left alone, either call runs for far longer.
    try:
        {call}
    except KeyboardInterrupt:
        print(fit() == first)
    """
    assert run(code) == ["True"]


@pytest.mark.posix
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


def test_loading_and_applying_a_model_does_not_itself_import_numba(tmp_path):
    path = tmp_path / "model.rgml"
    rg.save(rg.fit(rg.Euclidean(), np.sin(np.arange(180.0) ** 2).reshape(60, 3), np.arange(60) % 3), path)
    code = f"""
    import sys, rgml_numba as rg
    print(len(rg.transform(rg.load({str(path)!r}), [[1.0, 2.0, 3.0]])), "numba" in sys.modules)
    """
    assert run(code, prelude="") == ["1", "False"]


def test_the_hot_loops_use_vector_instructions():
    from rgml_numba.methods.rgml.descent import iteration

    rg.fit(rg.RGML(), np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 2)
    (compiled,) = iteration.descend.dispatcher.overloads.values()
    module = compiled.library._get_module_for_linking().clone()
    assembly = compiled.library.codegen._tm.emit_assembly(module)
    functions = re.split(r"^(?=_*ZN\w+:)", assembly, flags=re.MULTILINE)
    # LLVM decides which of these stay functions of their own.
    hot = r"\w+\d(product_rows|sweep_lanes|weigh|apply_penalty|weighted_scatter|squared_lengths|_reweigh)B"
    bodies = [function for function in functions if re.match(hot, function)]
    assert len(bodies) >= 4
    assert all(re.search(r"v?(fn?madd\d+|mul)pd\s|fm(la|ul).*\.2d", body) for body in bodies)
    assert assembly.count("$NRT_MemInfo_alloc") <= 2  # the record to measure with, and then the memory
    assert not any("NRT_MemInfo_alloc" in body for body in bodies)


@pytest.mark.blas_threads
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
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(single_threaded_blas()(counts)).result() == {1}
        assert counts() == before
