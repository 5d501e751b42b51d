"""The one `prange`, through which any kernel shares a task among threads.

A task is an inner function `(header, thread, threads) -> None`, where `header` is a record's address. Tasks and
the loop are called by address, so one thread and many run the same machine code, and a process that stays
serial neither compiles the loop nor starts Numba's pool.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import prange, types

from rgml_numba._compiler.kernels import inlined, parallel_kernel
from rgml_numba._compiler.pointers import CHECKED
from rgml_numba._compiler.simd import primitive

_INTEGERS = (types.int64,) * 3


@primitive
def _call(_: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the compiled function at `address`, which takes three integers. Returns whether it raised."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = context.call_conv.get_function_type(types.none, _INTEGERS)
        function = builder.inttoptr(values[0], prototype.as_pointer())
        return context.call_conv.call_function(builder, function, types.none, _INTEGERS, values[1:])[0].is_error

    return types.boolean(types.int64, *_INTEGERS), generate


@parallel_kernel
def on_every_thread(task: int, header: int, threads: int) -> None:
    """Run each thread's part of a task, and wait for them all."""
    failures = 0
    for thread in prange(threads):
        failed = _call(task, header, np.int64(thread), threads)
        if CHECKED:
            # `prange` would swallow an exception.
            failures += failed
    if CHECKED and failures:
        raise IndexError


@cache
def pool_for(threads: int) -> int:
    """`share_out`'s `pool`: the address of the parallel loop, or 0 for one thread."""
    if threads == 1:
        return 0
    (compiled,) = on_every_thread.dispatcher.overloads.values()  # type: ignore[attr-defined]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@inlined
def share_out(task: int, header: int, pool: int, threads: int) -> None:
    """Run a task to its end. More than one thread must come from `threads.claim_threads()`."""
    failed = _call(pool, task, header, threads) if pool else _call(task, header, 0, 1)
    if CHECKED and failed:
        raise IndexError("a shared task reached outside an array")


@inlined
def share_of(count: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of `parts` even runs of `count` items begins and ends."""
    return count * part // parts, count * (part + 1) // parts
