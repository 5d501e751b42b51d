"""What LMNN and NCA share: the space they work in, their start, and the pass over all pairs of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rgml_numba._compiler.simd import WIDE
from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.rows import as_table
from rgml_numba.methods.shared.all_pairs_kernels import Rows
from rgml_numba.methods.shared.quadratic_forms import with_padded_columns
from rgml_numba.methods.shared.training import Training
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, revived

_TERMS_PER_CALL = 1 << 25
_CALLS_PER_WAVE = 32


class AllPairs:
    """Labelled rows, for costs that visit every pair of them."""

    def __init__(self, rows: Floats, codes: Ints, weights: Floats) -> None:
        self.rows = rows
        self._features = with_padded_columns(rows)
        self._codes, self._weights = (self.in_panels(values).ravel() for values in (codes, weights))

    def in_panels(self, values: Any) -> Floats:
        """(n, k) values laid out as the kernels hold anchors: (panels, k, `WIDE`), filled up with zeros."""
        n = len(self.rows)
        padded = np.zeros((n + -n % WIDE, values.size // n))
        padded[:n] = values.reshape(n, -1)
        return np.ascontiguousarray(padded.reshape(-1, WIDE, padded.shape[1]).transpose(0, 2, 1))

    def from_panels(self, panels: Floats) -> Floats:
        """The inverse of `in_panels`."""
        return panels.transpose(0, 2, 1).reshape(-1, panels.shape[1])[: len(self.rows)]

    def total(self, terms: Callable[..., float], factor: Floats, *arguments: Any) -> tuple[float, Floats]:
        """The value of a kernel of `all_pairs_kernels` over all anchors, and its gradient in M."""
        (n, p), mapped = self.rows.shape, self.rows @ factor.T
        rows = Rows(self._features, mapped, self.in_panels(mapped), self._codes, self._weights)
        count, step = len(rows.panels), max(1, _TERMS_PER_CALL // (WIDE * self._features.size))
        pulls = np.empty((count, self._features.shape[1], WIDE))

        def visit(first: int) -> tuple[float, Floats]:
            degrees = np.zeros(count * WIDE)
            return terms(rows, first, min(first + step, count), pulls, degrees, *arguments), degrees

        # The calls, and the order in which they are summed, do not depend on the number of threads.
        calls, cost, degrees = range(0, count, step), 0.0, np.zeros(n)
        for wave in range(0, len(calls), _CALLS_PER_WAVE):
            for part, more in map_in_threads(visit, calls[wave : wave + _CALLS_PER_WAVE]):
                cost += part
                degrees += more[:n]
        half = self.rows.T @ (0.5 * degrees[:, None] * self.rows - self.from_panels(pulls)[:, :p])
        return cost, half + half.T


def output_size(training: Training, n_components: int | None, basis: Floats) -> int:
    """How many rows the factor has."""
    if n_components is not None and n_components > len(training.offset):
        raise ValueError(f"n_components={n_components} exceeds the {len(training.offset)} features of X")
    return min(n_components or len(basis), len(basis))


def steepest_directions(objective: Objective, size: int) -> tuple[Floats, Floats]:
    """The rates at which the cost changes from M = 0, lowest first, and their directions as rows."""
    rates, directions = np.linalg.eigh(objective(np.zeros((1, size)))[1])
    return rates, directions.T


def resumed(training: Training, basis: Floats, count: int) -> Floats:
    """The metric that the fit was told to start from, as a factor of `count` rows."""
    start = training.start
    if not isinstance(start, Metric) or np.shape(start.components)[1:] != training.offset.shape:
        raise ValueError(f"start must be a Metric fitted on the same {len(training.offset)} features")
    mapping = as_table(start.components, "start")[:, training.columns] * training.spread
    factor = mapping @ np.linalg.pinv(basis)
    if not factor.any():
        raise ValueError("start gives no weight to any direction in which X varies")
    return revived(factor, count)
