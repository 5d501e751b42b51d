"""Anderson's method with a safeguard, for many searches at once.

A search keeps a record and some rows. The rows are the plain step from its best point, the step that it took
from there, and the last few changes of the plain step, each with the move that would undo it.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutMatrix, OutStack, Vector, inner, kernel
from rgml_numba._compiler.simd import Pointer, at, keep_alive
from rgml_numba.core.values import Floats
from rgml_numba.linalg import lanes
from rgml_numba.linalg.packing import dot_of, length_of

COST, SIZE, DAMPING, KNOWN, IMPROVED, REMAINING, SHORTEST = range(7)
"""Of the best point, the cost and the plain step's length. Then the share of that step which is trusted, how
many points in a row may be compared, whether the last was the best, an estimate of its error, and the least
length that a best point's step has had."""

PLAIN, TAKEN = range(2)
_MEMORY, _RIDGE, _GROWTH = 5, 1e-10, 4.0


def new_searches(count: int, length: int) -> tuple[Floats, Floats]:
    """Records and rows, for steps of this many numbers."""
    records = np.full((count, 7), math.inf)
    records[:, DAMPING : KNOWN + 1] = 1.0, 0.0
    return records, np.zeros((count, 2 + 2 * _MEMORY, length))


@inner
def _mix(changes: Pointer, count: int, length: int, width: int, plain: Pointer, work: Pointer) -> None:
    """Leave at the start of `work` the combination of the changes that is nearest to the plain step."""
    gram, inverse = at(work, _MEMORY), at(work, _MEMORY * (1 + _MEMORY))
    for i in range(count):
        change = at(changes, 2 * i * length)
        work[i] = dot_of(change, plain, width)
        for j in range(i + 1):
            gram[i * count + j] = dot_of(change, at(changes, 2 * j * length), width) + _RIDGE * (i == j)
    lanes.cholesky(gram, count, 0.0, 0.0)
    lanes.invert(gram, inverse, count, 0.0)
    for i in range(count - 1, -1, -1):
        work[i] = lanes.dot(at(inverse, i * count), work, 1, i + 1, 0.0)
    for i in range(count):
        work[i] = lanes.dot(at(work, i), at(inverse, i * (count + 1)), count, count - i, 0.0)


@inner
def _scale(factor: float, x: Pointer, out: Pointer, length: int) -> None:
    for j in range(length):
        out[j] = factor * x[j]


@inner
def _aim(plain: Pointer, record: Pointer, count: int, length: int, width: int, work: Pointer) -> None:
    """Replace the step taken by that which would make the plain step zero, if that were linear."""
    taken, past = at(plain, length), at(plain, 2 * length)
    reach = _GROWTH * max(length_of(taken, width), record[SIZE])
    _mix(past, count, length, width, plain, work)
    _scale(record[DAMPING], plain, taken, length)
    for i in range(count):
        share, move = work[i], at(past, (2 * i + 1) * length)
        for j in range(length):
            taken[j] -= share * move[j]
    if dot_of(taken, plain, width) < 0.0:
        # The plain step is growing, as where a median's cost is a straight slope.
        _scale(reach / record[SIZE], plain, taken, length)
    _scale(min(1.0, reach / (length_of(taken, width) + 1e-300)), taken, taken, length)


@kernel
def extrapolate(
    steps: Matrix,
    costs: Vector,
    smooth: Vector,
    noise: Vector,
    by_size: bool,
    width: int,
    records: OutMatrix,
    rows: OutStack,
) -> None:
    """Take in the cost and the plain step at each search's latest point, and choose the step to be `TAKEN`.

    The first `width` numbers of a step measure it. One that is not `smooth` is compared with no other. The cost
    may rise by its `noise` only after a plain step or for a shorter one, since long steps could otherwise go
    round in circles. If the search goes `by_size`, the shortest step yet counts whatever its cost.
    """
    length, memory = steps.shape[1], np.empty(_MEMORY * (1 + 2 * _MEMORY))
    for k in range(len(steps)):
        step, record, plain = at(steps, k * length), at(records, 7 * k), at(rows, k * rows.shape[1] * length)
        taken, past, size = at(plain, length), at(plain, 2 * length), length_of(step, width)
        allowance = noise[k] if size < record[SIZE] or record[KNOWN] <= 1 else 0.0
        improved = costs[k] <= record[COST] * (1 + 1e-13) + allowance or (by_size and size < record[SHORTEST])
        record[IMPROVED], record[REMAINING] = improved, math.nan
        if improved:
            known = int(record[KNOWN] * smooth[k])
            if known:
                change = at(past, 2 * ((known - 1) % _MEMORY) * length)
                for j in range(length):
                    change[j] = step[j] - plain[j]
                    change[length + j] = taken[j] + record[DAMPING] * change[j]
                _scale(1.0 / (length_of(change, width) + 1e-12 * size + 1e-300), change, change, 2 * length)
            _scale(1.0, step, plain, length)
            record[COST], record[SIZE], record[KNOWN] = costs[k], size, (known + 1) * smooth[k]
            record[SHORTEST] = min(size, record[SHORTEST])
            _aim(plain, record, min(known, _MEMORY), length, width, at(memory, 0))
            record[REMAINING] = max(size, length_of(taken, width))
        elif length_of(taken, width) > _GROWTH * record[SIZE]:
            _scale(1.0 / _GROWTH, taken, taken, length)
        else:
            # If even a plain step failed, it was too long.
            record[DAMPING] /= 1 + (record[KNOWN] <= 1)
            record[KNOWN] = min(record[KNOWN], 1.0)
            _scale(record[DAMPING], plain, taken, length)
    keep_alive(memory)
