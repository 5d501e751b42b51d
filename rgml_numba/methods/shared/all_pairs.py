"""What LMNN, NCA and MLKR share: their start, their batches, and the pass over all pairs of rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from rgml_numba._compiler.simd import WIDE
from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.core.values import Floats, Ints
from rgml_numba.methods.shared.all_pairs_kernels import Rows
from rgml_numba.methods.shared.quadratic_forms import padded
from rgml_numba.methods.shared.training import Training, standardised_map
from rgml_numba.solvers.semidefinite import revived

_TERMS_PER_CALL = 1 << 25
_CALLS_PER_WAVE = 32
_MOST_IN_ONE_BATCH, _BATCH_SIZE = 10_000, 2000
_RUN = 8
_ALIGNMENT = 16
"""Batches start on a panel's edge whatever `WIDE` is, so that they are the same on every processor."""


class AllPairs:
    """Rows, for costs that visit every pair of them, or every pair within each of several runs of them."""

    def __init__(self, rows: Floats, codes: Ints | Floats, weights: Floats, batches: int = 1) -> None:
        self.rows = rows
        self._features = padded(rows, len(rows))
        self._codes, self._weights = self.in_panels(codes), self.in_panels(weights)
        edges = [len(rows) * batch // batches // _ALIGNMENT * _ALIGNMENT for batch in range(batches)]
        self._calls: list[tuple[slice, int, int]] = []
        for start, stop in pairwise([*edges, len(rows)]):
            count = -((start - stop) // WIDE)
            step = max(1, _TERMS_PER_CALL // (WIDE * self._features[start:stop].size))
            self._calls += [(slice(start, stop), at, min(at + step, count)) for at in range(0, count, step)]

    def in_panels(self, values: Any) -> Floats:
        """(n, k) values laid out as the kernels hold anchors: (panels, k, `WIDE`), filled up with zeros."""
        n = len(self.rows)
        filled = np.zeros((n + -n % WIDE, values.size // n))
        filled[:n] = values.reshape(n, -1)
        return np.ascontiguousarray(filled.reshape(-1, WIDE, filled.shape[1]).transpose(0, 2, 1))

    def from_panels(self, panels: Floats) -> Floats:
        """The inverse of `in_panels`."""
        return panels.transpose(0, 2, 1).reshape(-1, panels.shape[1])[: len(self.rows)]

    def total(self, terms: Callable[..., float], factor: Floats, *arguments: Any) -> tuple[float, Floats]:
        """The value of a kernel of `all_pairs_kernels` over all anchors, and its gradient in M.

        Any array among the kernel's further arguments is laid out by `in_panels`.
        """
        (n, p), mapped, width = self.rows.shape, self.rows @ factor.T, self._features.shape[1]
        panels = self.in_panels(mapped)
        pulls = np.empty((len(panels), width, WIDE))

        def visit(call: tuple[slice, int, int]) -> tuple[slice, float, Floats]:
            batch, first, last = call
            own = slice(batch.start // WIDE, -(-batch.stop // WIDE))
            codes, weights = self._codes[own].ravel(), self._weights[own].ravel()
            rows, degrees = Rows(self._features[batch], mapped[batch], panels[own], codes, weights), 0 * weights
            further = (part[own] if isinstance(part, np.ndarray) else part for part in arguments)
            return batch, terms(rows, first, last, pulls[own], degrees, *further), degrees[: len(rows.mapped)]

        # The calls, and the order in which they are summed, do not depend on the number of threads.
        cost, degrees = 0.0, np.zeros(n)
        for wave in range(0, len(self._calls), _CALLS_PER_WAVE):
            for batch, part, more in map_in_threads(visit, self._calls[wave : wave + _CALLS_PER_WAVE]):
                cost += part
                degrees[batch] += more
        half = self.rows.T @ (0.5 * degrees[:, None] * self.rows - self.from_panels(pulls)[:, :p])
        return cost, half + half.T


def dealt(training: Training, used: Ints) -> tuple[Ints, int]:
    """A random order of the `used` rows, and into how many batches of the method's `batch_size` to cut it.

    Classmates go in runs, so that small classes meet.
    """
    n = len(used)
    if n <= (size := training.method.batch_size or (n if n <= _MOST_IN_ONE_BATCH else _BATCH_SIZE)):
        return np.arange(n), 1
    by_class = np.lexsort((training.generator.random(n), training.codes[used]))
    places = training.generator.permutation(-(-n // _RUN))[np.arange(n) // _RUN]
    return by_class[np.argsort(places, kind="stable")], -(-n // size)


def resumed(training: Training, basis: Floats, count: int) -> Floats:
    """The metric that the fit was told to start from, as a factor of `count` rows."""
    factor = standardised_map(training, training.start, "start") @ np.linalg.pinv(basis)
    if not factor.any():
        raise ValueError("start gives no weight to any direction in which X varies")
    return revived(factor, count)
