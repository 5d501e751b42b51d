"""The search direction of limited-memory BFGS."""

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutVector, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.linalg.dense import add_scaled, dot, scale


@kernel
def apply_inverse_hessian(steps: Matrix, changes: Matrix, count: int, vector: OutVector) -> None:
    """Multiply `vector` by the inverse Hessian that `count` ≥ 1 steps and their changes of gradient imply.

    Step i is in row i modulo the number of rows, and rows are padded to a multiple of `LANES`.
    """
    memory, size = steps.shape
    oldest, out = max(0, count - memory), at(vector, 0)
    curvatures, shares = np.empty(memory), np.empty(memory)
    for i in range(count - 1, oldest - 1, -1):
        row = i % memory
        step, change = at(steps, row * size), at(changes, row * size)
        curvatures[row] = dot(step, change, size)
        shares[row] = dot(step, out, size) / curvatures[row]
        add_scaled(-shares[row], change, out, size)
    row = (count - 1) % memory
    scale(curvatures[row] / dot(at(changes, row * size), at(changes, row * size), size), out, out, size)
    for i in range(oldest, count):
        row = i % memory
        step, change = at(steps, row * size), at(changes, row * size)
        add_scaled(shares[row] - dot(change, out, size) / curvatures[row], step, out, size)
