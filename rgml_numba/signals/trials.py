"""Windows as the classes of an RGML problem: their rows about their locations, read a run at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.simd import LANES
from rgml_numba.core.outcomes import MAX_ITER
from rgml_numba.core.values import Floats, Ints
from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.circular import to_parts
from rgml_numba.covariance.losses import Gaussian, Loss, evaluate
from rgml_numba.covariance.windows import separate_covariances
from rgml_numba.linalg.dense import CACHE_LINE
from rgml_numba.linalg.hermitian import real_form
from rgml_numba.linalg.runs import in_runs
from rgml_numba.methods.rgml.cost_options import Cost
from rgml_numba.methods.rgml.pairs.indexed import (
    FIRST_PAIR,
    FIRST_ROW,
    LAYOUT_WIDTH,
    PAIR_COUNT,
    ROW_COUNT,
    Blocks,
)
from rgml_numba.methods.rgml.penalty import Penalty

_STEPS, _MOST_CELLS = 500, 1 << 22
_EXACT = 1e-11
"""A location that is found with a ridge must still lie in the span of its rows."""


@dataclass(frozen=True)
class Trials:
    """The `chosen` windows, cut to a `stretch` of their rows, and times `basis` if there is one.

    The arrays have an item for every window. `variances` are robust, and are the diagonal of the ridge's
    target wherever there is a ridge. A complex row x is two real ones, the parts of x and those of ix.
    """

    windows: Windows
    loss: Loss
    centered: bool
    locations: Floats
    variances: Floats
    ridges: Floats
    chosen: Ints
    stretch: slice = field(default_factory=lambda: slice(None))
    basis: Floats | None = None

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, index: Any) -> "Trials":
        return replace(self, chosen=self.chosen[index])

    @property
    def n(self) -> int:
        return self.windows.parts * len(range(self.windows.n)[self.stretch])

    @property
    def p(self) -> int:
        return int((self.locations if self.basis is None else self.basis).shape[1])

    def sample(self, count: int) -> "Trials":
        """At most this many, evenly spaced."""
        return self if len(self) <= count else self[(2 * np.arange(count) + 1) * len(self) // (2 * count)]

    def in_runs(self, function: Callable[[slice], None], passes: int = 1) -> None:
        """Share runs of windows among threads, for work of so many passes over their rows."""
        work = passes * (self.n + 4 * self.p) * (self.p + 8) ** 2 // 16
        in_runs(
            function, len(self), work, (self.windows.parts * self.windows.n + self.p) * self.p, in_lanes=False
        )

    def rows(self) -> Floats:
        """A new array (count, n, p)."""
        rows = self.windows.take(self.chosen)[:, self.stretch]
        if not self.centered:
            rows -= self.locations[self.chosen, None]
        if self.windows.parts > 1:
            rows = real_form(rows.view(np.complex128))
        return rows if self.basis is None else rows @ self.basis

    def cost(self, lam: float) -> Cost:
        """The loss keeps its own p in a subspace, which is then the limit of the whole problem."""
        penalty = Penalty(lam, 0.0, False, self.loss.scale_invariant)
        return Cost(self.loss._rho(self.locations.shape[1]), penalty, float(self.ridges[self.chosen].max()))

    def blocks(self, center: Floats) -> tuple[Blocks, Floats]:
        """The solver's blocks and ridges. `center` whitens the rows, or with a ridge only scales them."""
        count, n, p, ridges = len(self), self.n, self.p, self.ridges[self.chosen]
        size, span, ridged = p + -p % LANES, n + -n % LANES, bool(ridges.any())
        factor = np.diag(np.sqrt(center.diagonal())) if ridged else np.linalg.cholesky(center, upper=True)
        factors = np.zeros((2 * size, size))
        factors[:p, :p], factors[size : size + p, :p] = factor, (inverse := np.triu(np.linalg.inv(factor)))
        layout = np.zeros((count, LAYOUT_WIDTH), np.int64)
        layout[:, [FIRST_ROW, FIRST_PAIR]], layout[:, [ROW_COUNT, PAIR_COUNT]] = span * np.c_[:count], n
        memory = np.zeros(count * span * size + CACHE_LINE)
        first = -(memory.ctypes.data // 8) % CACHE_LINE
        whitened = memory[first : first + count * span * size].reshape(count, span, size)[:, :n, :p]

        @np.errstate(all="ignore")
        def fill(run: slice) -> None:
            rows = self[run].rows()
            if not rows[:, :, 0].all() and not np.isfinite(evaluate(self.loss, np.zeros(1), p)[1][0]):
                # A row of zeros has no direction, and so no weight under such a loss.
                zero = ~rows.any(axis=2)
                rows = np.take_along_axis(rows, zero.argsort(kind="stable")[:, :, None], 1)
                layout[run, PAIR_COUNT] = layout[run, ROW_COUNT] = np.maximum(1, n - zero.sum(axis=1))
            np.matmul(rows, inverse, out=whitened[run])
            if ridged:
                whitened[run] /= np.sqrt(1 + ridges[run, None, None])

        self.in_runs(fill)
        own = np.ones((count * ridged, size + 1))
        if ridged:
            variances = self.variances[self.chosen] / center.diagonal()
            own[:, :p], own[:, size] = variances / variances.max(axis=1, keepdims=True), ridges
        return Blocks(p, count, layout, np.full(count, 1 / count), memory, layout[:0], factors), own


def trials_of(windows: Windows, loss: Loss, centered: bool, ridge: Any, tol: float) -> tuple[Trials, Ints, Any]:
    """The windows that can be used, each window's outcome so far, and the ridge as a result reports it.

    A location is that of the window's separate estimate, with a ridge if it has none without. The windows come
    in an order that their values decide, so no result depends on the order in which they were passed.
    """
    # With no step to take, an estimate only checks its window, and ends at the target of a ridge.
    steps = 0 if centered is True and not isinstance(ridge, str) else _STEPS
    own = separate_covariances(windows, loss, centered, ridge, min(tol, 1e-6), steps, None, locating=True)
    ridges, outcomes = np.broadcast_to(own.ridge, windows.count), own.outcomes.copy()
    locations, variances = own.locations.copy(), own.matrices.diagonal(0, 1, 2).real.copy()
    failed = np.flatnonzero(outcomes > MAX_ITER)
    length = max(1, _MOST_CELLS // max(1, windows.n * windows.p))
    for run in (failed[first : first + length] for first in range(0, len(failed), length)):
        some = Windows(windows.take(run).view(locations.dtype), run.shape)
        again = separate_covariances(some, loss, centered, 1.0, _EXACT, steps, None, locating=True)
        locations[run], variances[run] = again.locations, again.matrices.diagonal(0, 1, 2).real
        outcomes[run] = again.outcomes
    if ridges.any():
        targets = separate_covariances(windows, Gaussian(), centered, 1.0, tol, 0, None)
        variances, outcomes = targets.matrices.diagonal(0, 1, 2).real, np.maximum(outcomes, targets.outcomes)
    locations, variances = locations.view(np.float64), np.repeat(variances / windows.parts, windows.parts, 1)
    good = np.flatnonzero(outcomes <= MAX_ITER)
    trials = Trials(windows, loss, bool(centered), locations, variances, ridges, good)
    middles = replace(windows, array=windows.array[..., windows.n // 2 : windows.n // 2 + 1, :]).take(good)
    order = np.lexsort([middles.sum(axis=(1, 2)), np.log(variances[good]).sum(axis=1)])
    return trials[order], outcomes, own.ridge


def in_parts(matrices: NDArray[Any], windows: Windows) -> Floats:
    """Matrices of these windows' channels, as those of the real rows that stand for them."""
    return to_parts(matrices) if windows.parts > 1 else matrices
