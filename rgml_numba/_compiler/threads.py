"""Who may start threads, and keeping BLAS from starting its own underneath them."""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_UNGUARDED = nullcontext()
_FORKED_WITHOUT_EXEC = 0x40
_MOST_QUEUED = 1024


class _Process:
    """Numba's thread pool and BLAS's thread count belong to the process, so their guards do too."""

    def __init__(self, forked: bool) -> None:
        self.forked = forked
        self.pool = threading.Lock()
        self.crowded_until = 0.0
        self.blas = threading.Lock()
        self.blas_users = 0
        self.blas_counts: list[int] = []
        self.thread = threading.local()


def _began_as_fork() -> bool:
    """Linux remembers a fork that happened before this module was there to see it."""
    with suppress(OSError, ValueError, IndexError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        return bool(flags & _FORKED_WITHOUT_EXEC)
    return False


_process = _Process(_began_as_fork())


def _after_fork() -> None:
    global _process
    parent, _process = _process, _Process(forked=True)
    # The child inherits a limit that was in force, and whatever is inside it may yet leave.
    _process.blas_users, _process.blas_counts = parent.blas_users, parent.blas_counts


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _pool_started() -> bool:
    import numba

    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def thread_count() -> int:
    """How many threads this caller may use: Numba's setting, or 1 inside `map_in_threads`."""
    import numba

    if getattr(_process.thread, "is_worker", False):
        return 1
    # Asking Numba would start its pool.
    return int(numba.get_num_threads() if _pool_started() else numba.config.NUMBA_NUM_THREADS)


@contextmanager
def claim_threads() -> Iterator[int]:
    """Yield the number of threads for `sharing.share_out`.

    One Python thread at a time gets the pool, because Numba's workqueue layer aborts on a second. A forked
    child never does: GNU OpenMP hangs there if anything used it in the parent, be it Numba or PyTorch.
    """
    process, count = _process, thread_count()
    worthwhile = count > 1 and not process.forked and time.monotonic() >= process.crowded_until
    if not worthwhile or not process.pool.acquire(blocking=False):
        yield 1
        return
    try:
        if not _pool_started():
            _start_pool()
        yield count
    finally:
        process.pool.release()


def _start_pool() -> None:
    """Numba sets OpenMP's thread count as it starts, and PyTorch reads its own from there: put it back."""
    import numba
    from threadpoolctl import ThreadpoolController

    with ThreadpoolController().select(user_api="openmp").limit():
        numba.get_num_threads()


def report_crowding(seconds_lost: float) -> None:
    """Stay serial for a while. When other work has the cores, barriers make a fit up to four times as slow."""
    _process.crowded_until = time.monotonic() + min(1.0, 20 * seconds_lost)


def map_in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`[function(item) for item in items]` on `thread_count()` Python threads, for work that frees the GIL.

    The first exception, or Ctrl-C, stops the work once the running items end.
    """
    work = list(items)
    if len(work) <= 1 or (count := min(thread_count(), len(work))) == 1:
        return [function(item) for item in work]
    from concurrent.futures import ThreadPoolExecutor

    failed = threading.Event()

    def unless_failed(item: _Item) -> Any:
        try:
            return None if failed.is_set() else function(item)
        except BaseException:
            failed.set()
            raise

    pool = ThreadPoolExecutor(count, initializer=_start_worker, initargs=(_holds_blas(),))
    try:
        waves = (work[first : first + _MOST_QUEUED] for first in range(0, len(work), _MOST_QUEUED))
        return [result for wave in waves for result in pool.map(unless_failed, wave)]
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(holds_blas: bool) -> None:
    _process.thread.is_worker, _process.thread.holds_blas = True, holds_blas
    for library in _blas_libraries(per_thread=True) if holds_blas else ():
        _setter_of(library)(1)


def _holds_blas() -> bool:
    return getattr(_process.thread, "holds_blas", False)


def blas_setters() -> tuple[int, ...]:
    """The addresses of C functions that a compiled worker must call with 1, to share this thread's limit."""
    libraries = _blas_libraries(per_thread=True) if _holds_blas() else ()
    return tuple(ctypes.cast(_setter_of(library), ctypes.c_void_p).value or 0 for library in libraries)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold NumPy's and SciPy's BLAS at one thread, so that results and load do not depend on their settings.

    The last thread to leave restores a count that the process shares. Each restores a count of its own.
    """
    shared, own, held = _blas_libraries(per_thread=False), _blas_libraries(per_thread=True), _holds_blas()
    own_counts = []
    with _process.blas:
        if _process.blas_users == 0:
            _process.blas_counts = [library.get_num_threads() for library in shared]
        _process.blas_users += 1
    try:
        _process.thread.holds_blas = True
        for library in shared:
            _set_threads(library, 1)
        for library in own:
            own_counts.append((library, _limit_this_thread(library)))
        yield
    finally:
        _process.thread.holds_blas = held
        # In reverse, since two libraries may share one OpenMP runtime.
        for library, count in reversed(own_counts):
            _setter_of(library)(count)
        with _process.blas:
            _process.blas_users -= 1
            if _process.blas_users == 0:
                for library, count in zip(shared, _process.blas_counts, strict=True):
                    _set_threads(library, count)


def _set_threads(library: Any, count: int) -> None:
    """threadpoolctl 3.8 heeds only the thread that first limited OpenBLAS, but fits end in any order."""
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _setter_of(library: Any) -> Any:
    """The C function that sets one thread's count, or None. threadpoolctl 3.5 sets the process's."""
    if library.internal_api == "mkl":
        return library.dynlib.MKL_Set_Num_Threads_Local
    on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return getattr(library.dynlib, "omp_set_num_threads", None) if on_openmp else None


def _limit_this_thread(library: Any) -> int:
    """Returns the count to restore. MKL's is 0 for a thread that follows the process's."""
    if library.internal_api == "mkl":
        return int(_setter_of(library)(1))
    count = int(library.dynlib.omp_get_max_threads())
    _setter_of(library)(1)
    return count


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    return [library for library in _loaded_blas() if (_setter_of(library) is not None) == per_thread]


@cache
def _loaded_blas() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    # The controller knows only the libraries that are loaded by now.
    import_module("scipy.linalg.cython_blas")
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def blas_guard(needed: object) -> AbstractContextManager[None]:
    """`single_threaded_blas()` if `needed` is true, and otherwise nothing, at no cost."""
    return single_threaded_blas() if needed else _UNGUARDED
