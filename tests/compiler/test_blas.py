"""Builds of BLAS that the test machine may lack: with a limit for each thread, and with 64-bit integers."""

import ctypes
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import cython_blas

import rgml_numba as rg
from rgml_numba._compiler import threads
from rgml_numba._compiler.foreign import routine_address


class PerThreadBlas:
    """A thread without a count of its own follows the process's, which is what threadpoolctl 3.5 sets."""

    threading_layer = "openmp"

    def __init__(self, internal_api):
        self.internal_api, self.default, self.counts, self.calls = internal_api, 8, {}, []
        setter = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(self.set_own)
        self.dynlib = SimpleNamespace(
            MKL_Set_Num_Threads_Local=setter,
            omp_set_num_threads=setter,
            omp_get_max_threads=self.get_num_threads,
        )

    def get_num_threads(self):
        return self.counts.get(threading.current_thread()) or self.default

    def set_num_threads(self, count):
        self.default = count

    def set_own(self, count):
        self.calls.append(count)
        before = self.counts.get(threading.current_thread(), 0)
        self.counts[threading.current_thread()] = count
        return before


@pytest.fixture(params=["mkl", "openblas"])
def blas(monkeypatch, request):
    library = PerThreadBlas(request.param)
    monkeypatch.setattr(threads, "_loaded_blas", lambda: [library, library])  # NumPy's and SciPy's
    monkeypatch.setattr(threads, "_blas_libraries", threads._blas_libraries.__wrapped__)
    monkeypatch.setattr(threads._process, "crowded_until", 0.0)
    return library


def test_python_workers_share_their_callers_limit(blas, on_threads):
    def counts():
        return set(threads.map_in_threads(lambda _: blas.get_num_threads(), range(9)))

    with threads.single_threaded_blas():
        assert on_threads(3, counts) == {1}
    assert on_threads(3, counts) == {8} == {blas.get_num_threads()}


def test_each_thread_gets_its_own_count_back(blas):
    seen = []

    def overlap():
        blas.set_own(5)
        with threads.single_threaded_blas():
            seen.append(blas.get_num_threads())
        seen.append(blas.get_num_threads())

    with threads.single_threaded_blas():
        other = threading.Thread(target=overlap)
        other.start()
        other.join()
    assert (*seen, blas.get_num_threads()) == (1, 5, 8)


@pytest.mark.parametrize("blas", ["mkl"], indirect=True)
def test_a_thread_follows_the_process_again_afterwards(blas):
    with threads.single_threaded_blas():
        assert (blas.get_num_threads(), blas.default) == (1, 8)
    blas.set_num_threads(3)
    assert blas.get_num_threads() == 3


@pytest.mark.parametrize("blas", ["openblas"], indirect=True)
def test_a_library_with_its_own_threads_is_limited_for_the_process(blas):
    blas.threading_layer = "pthreads"
    with threads.single_threaded_blas():
        assert blas.default == 1
    assert (blas.default, blas.calls) == (8, [])


@pytest.mark.parametrize(("p", "uses_blas"), [(20, False), (128, True)])
def test_compiled_workers_set_the_limit_only_where_the_caller_holds_it(blas, on_threads, p, uses_blas):
    rows = np.random.default_rng(0).standard_normal((40_000 // p**2 + 100 * (not uses_blas), 2 * p, p))
    on_threads(2, lambda: rg.spd.mean(rows.mT @ rows))
    # Without AVX-512 the check of the matrices holds BLAS too, and has restored it before the mean begins.
    restored = [place + 1 for place, count in enumerate(blas.calls[:-1]) if count != 1]
    assert len(restored) <= 1
    # The caller sets each of two libraries, and restores it. The rest are the workers' calls.
    assert set(blas.calls[sum(restored) :][2:-2]) == ({1} if uses_blas else set())
    assert blas.get_num_threads() == 8


@pytest.mark.parametrize("integer", [b"int64_t", b"__pyx_t_5scipy_6linalg_11cython_blas_blas_int", b"long"])
def test_a_scipy_with_64_bit_integers_is_refused(monkeypatch, integer):
    assert routine_address("blas", "dgemm")
    signature = b"void (char *, char *, %b *, double *, %b *)" % (integer, integer)
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = new_capsule(("PyCapsule_New", ctypes.pythonapi))(1, signature, None)
    monkeypatch.setitem(cython_blas.__pyx_capi__, "dgemm", capsule)
    with pytest.raises(RuntimeError, match="dgemm takes 64-bit integers"):
        routine_address("blas", "dgemm")
