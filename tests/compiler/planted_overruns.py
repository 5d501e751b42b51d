"""Each way to use a pointer, at a given offset. Run as a script, it prints the offsets that are let through."""

from typing import NamedTuple

import numpy as np

from rgml_numba._compiler.foreign import routine_address
from rgml_numba._compiler.kernels import OutVector, inner, kernel
from rgml_numba._compiler.linking import address_of
from rgml_numba._compiler.sharing import pool_for, share_out
from rgml_numba._compiler.signatures import reader_of, size_of, struct
from rgml_numba._compiler.simd import Pointer, at, keep_alive, lane_sum, load, splat8, store
from rgml_numba._compiler.threads import claim_threads
from rgml_numba.linalg import routines
from rgml_numba.linalg.dense import address

WAYS = "read write load store serial_task parallel_task blas lapack".split()  # noqa: SIM905


class Place(NamedTuple):
    middle: Pointer
    offset: int


@struct
class Task:
    place: Place


SIZE, task_at = size_of(Task), reader_of(Task)


@inner
def write_on_the_last_thread(header: int, thread: int, threads: int) -> None:
    place = task_at(header).place
    if thread == threads - 1:
        place.middle[place.offset - 5] = 1.0


writing = address_of(write_on_the_last_thread)


@kernel
def use(way: int, array: OutVector, offset: int, pool: int, threads: int, gemm: int, syevd: int) -> float:
    pointer, header, spare = at(at(array, 7), offset - 7), np.empty(SIZE), np.zeros(200)
    result, task = 0.0, task_at(address(header))
    task.place = Place(at(array, 5), offset)
    if way == 0:
        result = pointer[0]
    elif way == 1:
        pointer[0] = 1.0
    elif way == 2:
        result = lane_sum(load(pointer, 0))
    elif way == 3:
        store(pointer, 0, splat8(1.0))
    elif way <= 5:
        share_out(writing(), address(header), pool if way == 5 else 0, threads)
    elif way == 6:
        routines.multiply(gemm, at(spare, 0), at(spare, 16), pointer, 4, 4)
    else:
        routines.lapack_eigh(syevd, at(spare, 0), pointer, at(spare, 16), 3)
    keep_alive((header, spare))
    return result


def allowed_offsets(way):
    """Into 20 values, which have room on both sides so that an overrun that is missed does no harm."""
    gemm, syevd = routine_address("blas", "dgemm"), routine_address("lapack", "dsyevd")
    for offset in range(-10, 30):
        try:
            with claim_threads() as threads:
                assert threads > 1
                use(way, np.zeros(100)[40:60], offset, pool_for(threads), threads, gemm, syevd)
            yield offset
        except IndexError:
            pass


if __name__ == "__main__":
    for way, name in enumerate(WAYS):
        offsets = list(allowed_offsets(way))
        print(f"{name}:{offsets[0]}..{offsets[-1]}")
