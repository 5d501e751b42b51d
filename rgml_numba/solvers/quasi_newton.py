"""The latest steps of a descent, and the inverse Hessian of limited-memory BFGS that they imply."""

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.values import Floats
from rgml_numba.solvers.line_search import Iterate


class History:
    """Moves s and the changes of gradient y over them, as vectors at the latest iterate. Each ⟨s, y⟩ > 0.

    Step i is in row i modulo `memory`. The latest is also `move`, `change` and `curvature`.
    """

    def __init__(self, memory: int, size: int) -> None:
        require_memory(8 * memory * (2 * size + memory), f"a memory of {memory:,} steps", "lower `memory`")
        self.memory, self.count = memory, 0
        self._moves, self._changes = np.empty((2, memory, size))
        # R⁻¹ and R's diagonal, where R holds ⟨s_i, y_j⟩ if step i is no later than step j, and 0 elsewhere.
        self._inverse, self._curvatures = np.zeros((memory, memory)), np.empty(memory)

    def remember(self, old: Iterate, new: Iterate, move: Floats) -> None:
        """Add a step in place of the oldest. None is kept past one along which the cost is concave."""
        row, used = self.count % self.memory, self.count + 1
        moves, changes, inverse = self._moves[:used], self._changes[:used], self._inverse[:used, :used]
        for i in range(len(moves) if new.transports else 0):
            if i != row:
                moves[i], changes[i] = new.carried(old, moves[i]), new.carried(old, changes[i])
        moves[row] = self.move = move
        changes[row] = self.change = new.gradient - new.carried(old, old.gradient)
        products = new.inners(moves, self.change)
        self._curvatures[row] = self.curvature = products.item(row)
        if not self.curvature > 0:
            self.forget()
            return
        if self.count >= self.memory:
            inverse[row] = 0.0
        inverse[:, row] = inverse.dot(products) / -self.curvature
        inverse[row, row] = 1 / self.curvature
        self.count, self._used = used, (moves, changes, inverse, self._curvatures[:used])

    def forget(self) -> None:
        """Start again from no steps."""
        self.count, self._inverse[:] = 0, 0.0

    def inverse_curvature(self, here: Iterate) -> float:
        """Barzilai and Borwein's γ = ⟨s, y⟩ / ⟨y, y⟩."""
        return self.curvature / here.inner(self.change, self.change)

    def direction(self, here: Iterate) -> Floats:
        """−H·gradient by the two-loop recursion from H = γ·I, with each loop written as a product with R⁻¹."""
        moves, changes, inverse, curvatures = self._used
        shares = inverse.dot(here.inners(moves, here.gradient))
        direction: Floats = shares.dot(changes)
        direction -= here.gradient
        direction *= self.inverse_curvature(here)
        direction -= (curvatures * shares + here.inners(changes, direction)).dot(inverse).dot(moves)
        return direction
