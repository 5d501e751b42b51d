"""Who may start threads, and keeping BLAS from starting its own underneath them."""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import numba

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_UNGUARDED = nullcontext()
_BLAS_USERS = ("numpy.linalg._umath_linalg", "scipy.linalg.cython_blas")
_BLAS_CONTROLS = (
    ("scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
)


class _Process:
    """Numba's thread pool and BLAS's thread count belong to the process, so their guards do too."""

    def __init__(self, pool_usable: bool) -> None:
        self.pool_usable = pool_usable
        self.pool = threading.Lock()
        self.crowded_until = 0.0
        self.blas = threading.Lock()
        self.blas_users = 0
        self.blas_threads: list[int] = []
        self.thread = threading.local()


_process = _Process(pool_usable=True)


def _pool_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _after_fork() -> None:
    global _process
    # GNU OpenMP aborts when a child enters a pool that its parent started.
    _process = _Process(pool_usable=not _pool_started())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count() -> int:
    """How many threads this caller may use: Numba's setting, or 1 inside `map_in_threads`."""
    if getattr(_process.thread, "is_worker", False):
        return 1
    # Asking Numba would start its pool.
    return int(numba.get_num_threads() if _pool_started() else numba.config.NUMBA_NUM_THREADS)


@contextmanager
def claim_threads() -> Iterator[int]:
    """Yield the number of threads for `sharing.share_out`.

    One Python thread at a time gets the pool, because Numba's workqueue layer aborts on a second.
    """
    process, count = _process, thread_count()
    worthwhile = count > 1 and process.pool_usable and time.monotonic() >= process.crowded_until
    if not worthwhile or not process.pool.acquire(blocking=False):
        yield 1
        return
    try:
        yield numba.get_num_threads()
    finally:
        process.pool.release()


def report_crowding(seconds_lost: float) -> None:
    """Stay serial for a while. When other work has the cores, each barrier costs a time slice."""
    _process.crowded_until = time.monotonic() + min(1.0, 20 * seconds_lost)


def map_in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`[function(item) for item in items]` on `thread_count()` Python threads, for GIL-free kernels.

    The first exception, or Ctrl-C, stops the work once the running items end.
    """
    work = list(items)
    count = min(thread_count(), len(work))
    if count <= 1:
        return [function(item) for item in work]
    results: list[Any] = [None] * len(work)
    errors: list[BaseException] = []
    queue = iter(range(len(work)))

    def drain() -> None:
        _process.thread.is_worker = True
        try:
            for index in queue:
                if errors:
                    break
                results[index] = function(work[index])
        except BaseException as error:
            errors.append(error)
        finally:
            _process.thread.is_worker = False

    helpers = [threading.Thread(target=drain, daemon=True) for _ in range(count - 1)]
    for helper in helpers:
        helper.start()
    drain()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return results


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold NumPy's and SciPy's BLAS at one thread, so that results and load do not depend on their settings."""
    process, controls = _process, _blas_controls()
    with process.blas:
        if process.blas_users == 0:
            process.blas_threads = [get_count() for get_count, _ in controls]
            for _, set_count in controls:
                set_count(1)
        process.blas_users += 1
    try:
        yield
    finally:
        with process.blas:
            process.blas_users -= 1
            if process.blas_users == 0:
                for (_, set_count), count in zip(controls, process.blas_threads, strict=True):
                    set_count(count)


@cache
def _blas_controls() -> list[tuple[Callable[[], int], Callable[[int], object]]]:
    # A lookup through an extension module also searches the libraries that it links.
    libraries = [ctypes.CDLL(import_module(name).__file__) for name in _BLAS_USERS]
    return [
        (getattr(library, getter), getattr(library, setter))
        for library in libraries
        for getter, setter in _BLAS_CONTROLS
        if hasattr(library, getter)
    ]


def blas_guard(routine: int) -> AbstractContextManager[None]:
    """`single_threaded_blas()` if a kernel is about to be given this routine's address, and nothing for 0."""
    return single_threaded_blas() if routine else _UNGUARDED
