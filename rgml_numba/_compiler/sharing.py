"""The one `prange`, through which any kernel shares a task among threads.

A task is an inner function `(header, thread, threads) -> None`, where `header` is its arguments' address.
Tasks and the loop are called by address, so one thread and many run the same machine code, and a process that
stays serial neither compiles the loop nor starts Numba's pool.
"""

from typing import Any

import numpy as np
from numba import prange, types
from numba.core import cgutils

from rgml_numba._compiler.foreign import call_kernel, call_setter, kernel_address
from rgml_numba._compiler.kernels import inlined, parallel_kernel
from rgml_numba._compiler.pointers import CHECKED
from rgml_numba._compiler.signatures import numba_type
from rgml_numba._compiler.simd import primitive
from rgml_numba._compiler.threads import blas_setters
from rgml_numba.core.values import Ints


@primitive
def header_of(_: Any, value: Any) -> Any:
    """The address of a copy of a value, which lasts until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), cgutils.intp_t)

    return types.int64(value), generate


def header_reader(hint: Any) -> Any:
    """A function by which compiled code gets the value of this annotation that lives at an address."""
    kind = numba_type(hint)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(kind).as_pointer()))

    return primitive(lambda _, address: (kind(types.int64), generate))


_word_at = header_reader(int)
_pools: dict[tuple[int, ...], Ints] = {}
"""A pool is the address of such a table: the parallel loop, the number of BLAS's setters, and those."""


@parallel_kernel
def on_every_thread(task: int, header: int, pool: int, threads: int) -> None:
    """Run each thread's part of a task, and wait for them all."""
    failures = 0
    for thread in prange(threads):
        # Each time, since TBB may give a part to any of its threads.
        for i in range(_word_at(pool + 8)):
            call_setter(_word_at(pool + 16 + 8 * i), 1)
        failed = call_kernel(task, (header, np.int64(thread), threads))
        if CHECKED:
            # `prange` would swallow an exception.
            failures += failed
    if CHECKED and failures:
        raise IndexError


def pool_for(threads: int) -> int:
    """`share_out`'s `pool`, which is 0 for one thread. Its threads hold BLAS as the caller does now."""
    if threads == 1:
        return 0
    if (setters := blas_setters()) not in _pools:
        _pools.setdefault(
            setters, np.array([kernel_address(on_every_thread), len(setters), *setters], np.int64)
        )
    return _pools[setters].ctypes.data


@inlined
def share_out(task: int, header: int, pool: int, threads: int) -> None:
    """Run a task to its end. More than one thread must come from `threads.claim_threads()`."""
    failed = (
        call_kernel(_word_at(pool), (task, header, pool, threads))
        if pool
        else call_kernel(task, (header, 0, 1))
    )
    if CHECKED and failed:
        raise IndexError("a shared task reached outside an array")


@inlined
def share_of(count: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of `parts` even runs of `count` items begins and ends."""
    return count * part // parts, count * (part + 1) // parts
