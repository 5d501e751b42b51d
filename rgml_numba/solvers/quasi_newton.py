"""The latest steps of a descent, and the inverse Hessian of limited-memory BFGS that they imply."""

from collections.abc import Callable

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutVector, Vector, brief_kernel, inner
from rgml_numba._compiler.simd import LANES, at
from rgml_numba.core.limits import require_memory
from rgml_numba.core.values import Floats
from rgml_numba.linalg import dense
from rgml_numba.solvers.line_search import Iterate


def _two_loops(dot: Callable[..., float], add: Callable[..., object]) -> Callable[..., None]:
    """Nocedal's recursion, given the inner product and `add(a, u, b, v)`, which sets v to a·u + b·v."""

    def multiply(moves: Matrix, changes: Matrix, curvatures: Vector, count: int, vector: OutVector) -> None:
        memory, shares = len(moves), np.empty(len(moves))
        oldest, latest = max(0, count - memory), (count - 1) % memory
        for step in range(count - 1, oldest - 1, -1):
            i = step % memory
            shares[i] = dot(moves[i], vector) / curvatures[i]
            add(-shares[i], changes[i], 1.0, vector)
        add(0.0, vector, curvatures[latest] / dot(changes[latest], changes[latest]), vector)
        for step in range(oldest, count):
            i = step % memory
            add(shares[i] - dot(changes[i], vector) / curvatures[i], moves[i], 1.0, vector)

    return multiply


@inner
def _add(a: float, u: Vector, b: float, v: OutVector) -> None:
    for j in range(len(u)):
        v[j] = a * u[j] + b * v[j]


@inner
def _dot(u: Vector, v: Vector) -> float:
    total = dense.dot(at(u, 0), at(v, 0), len(u) & -LANES)
    for j in range(len(u) & -LANES, len(u)):
        total += u[j] * v[j]
    return total


_in_orthonormal_basis = brief_kernel(_two_loops(_dot, _add))


class History:
    """Moves s and the changes of gradient y over them, as vectors at the latest iterate. Each ⟨s, y⟩ > 0.

    Step i is in row i modulo `memory`. The latest is also `move`, `change` and `curvature`.
    """

    def __init__(self, memory: int, size: int) -> None:
        require_memory(16 * memory * size, f"a memory of {memory:,} steps", "lower `memory`")
        self.memory, self.count, self._curvatures = memory, 0, np.empty(memory)
        self._moves, self._changes = np.empty((2, memory, size))

    def remember(self, old: Iterate, new: Iterate, move: Floats) -> None:
        """Add a step in place of the oldest. None is kept past one along which the cost is concave."""
        row, moves, changes = self.count % self.memory, self._moves, self._changes
        for i in range(min(self.count, self.memory) if new.transports else 0):
            if i != row:
                moves[i], changes[i] = new.carried(old, moves[i]), new.carried(old, changes[i])
        moves[row] = self.move = move
        changes[row] = self.change = new.gradient - new.carried(old, old.gradient)
        self._curvatures[row] = self.curvature = new.inner(move, self.change)
        self.count = self.count + 1 if self.curvature > 0 else 0

    def direction(self, here: Iterate) -> Floats:
        """−H·gradient, where H begins as ⟨s, y⟩ / ⟨y, y⟩ times the identity."""
        multiply, direction = _in_orthonormal_basis, np.negative(here.gradient, dtype=float)
        if here.transports:
            multiply = _two_loops(here.inner, lambda a, u, b, v: np.add(a * u, b * v, out=v))
        multiply(self._moves, self._changes, self._curvatures, self.count, direction)
        return direction
