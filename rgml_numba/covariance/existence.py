"""When a loss with no ridge has no minimiser: too many of its vectors lie in a subspace.

With a = sup q·ρ′(q), a minimiser exists if every proper subspace of dimension d holds less than a share
1 − (p − d)/a of the vectors, and none does if one holds more (Kent and Tyler, 1991). For Tyler's loss that
share is d/p, and for the Gaussian it is 1. On the boundary the gradient fades as the matrix degenerates, so a
small gradient shows nothing. What is returned here is a witness, and so is never a false alarm.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from rgml_numba.core.precision import DOUBLE, negligible
from rgml_numba.core.values import Floats
from rgml_numba.covariance.losses import Loss, reach_of

_INSIDE = negligible(DOUBLE, lost=0.5)
"""The sine of the angle within which a vector lies in a subspace. A scatter matrix holds only its square."""

_STEPS, _GAPS, _REFITS = 60, 3, 6


class Crowding(NamedTuple):
    """A subspace that holds `share` of the vectors, where a minimiser needs less than `limit`."""

    dimension: int
    p: int
    share: float
    limit: float

    def __str__(self) -> str:
        return (
            f"there is no minimiser, because too many differences lie in a subspace: {self.share:.1%} of "
            f"them span only {self.dimension} of the {self.p} dimensions, and this loss needs under "
            f"{self.limit:.1%}. To give it one, use a positive ridge"
        )


@register_jitable  # type: ignore[untyped-decorator]
def may_lack_minimiser(traces: float, p: int, gradient_norm: float) -> bool:
    """Whether a solver's last A is worth the search, from Tr(A)·Tr(A⁻¹) in coordinates that whiten the vectors.

    Without a minimiser the gradient stays above about 1/cond(A), and that product exceeds p² by more than
    cond(A).
    """
    return not (traces < 2 * p * p or (traces - p * p) * gradient_norm < 0.01)


@np.errstate(all="ignore")
def find_crowding(vectors: Floats, weights: Floats, loss: Loss) -> Crowding | None:
    """A subspace that leaves the loss no minimiser, if one is found, for whitened non-zero vectors (n, p)."""
    p = vectors.shape[1]
    reach = reach_of(loss, p)
    units = vectors / np.abs(vectors).max(axis=1, keepdims=True)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    weights = weights / weights.sum()
    if (rank := _rank(units[weights > 0])) < p:
        return Crowding(rank, p, 1.0, max(0.0, 1 - (p - rank) / reach))
    values, axes = _tyler_axes(units, weights)
    slack = negligible(DOUBLE, len(weights) ** 2)  # the errors of a sum of equal weights do not cancel
    for dimension in (1 + np.argsort(values[1:] / values[:-1])[:_GAPS]).tolist():
        limit = 1 - (p - dimension) / reach
        inside = _members(units, weights, axes[dimension:], dimension / p - slack)
        share = float(weights[inside].sum())
        # On the boundary there is still a minimiser if the other vectors keep to a complementary subspace.
        splits = share < limit + slack and _rank(units[~inside & (weights > 0)]) <= p - dimension
        if share > max(0.0, limit - slack) and not (splits and loss.scale_invariant):
            return Crowding(dimension, p, share, max(0.0, limit))
    return None


def _rank(units: Floats) -> int:
    return int(np.linalg.matrix_rank(units, rtol=_INSIDE)) if len(units) else 0


def _tyler_axes(units: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Tyler's iteration stretches toward a crowded subspace: its falling eigenvalues, and axes as rows."""
    values, axes = np.ones(units.shape[1]), np.eye(units.shape[1])
    for _ in range(_STEPS):
        shares = weights / (np.square(units @ axes.T) @ (1 / values))
        values, columns = np.linalg.eigh((units.T * shares) @ units)
        values, axes = np.maximum(values[::-1] / values[-1], 1e-14), columns.T[::-1]
        if values[-1] < 1e-12:
            break
    return values, axes


def _members(units: Floats, weights: Floats, normals: Floats, share: float) -> NDArray[np.bool_]:
    """The vectors in the subspace that best fits the `share` of them nearest to the one with these normals."""
    dimension = units.shape[1] - len(normals)
    for _ in range(_REFITS):
        order = np.argsort(np.square(units @ normals.T).sum(axis=1))
        count = max(dimension, int(np.searchsorted(np.cumsum(weights[order]), share)) + 1)
        normals = np.linalg.svd(np.linalg.qr(units[order[:count]], mode="r"))[2][dimension:]
    inside: NDArray[np.bool_] = np.linalg.norm(units @ normals.T, axis=1) < _INSIDE
    return inside
