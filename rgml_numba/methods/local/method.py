"""`LocalRGML` as a method for `fit`."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from rgml_numba.core.generic import fit
from rgml_numba.core.limits import require_memory
from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.covariance.losses import Loss, Tyler
from rgml_numba.data.damping import noise_of
from rgml_numba.data.rarity import rarity_of
from rgml_numba.data.supervision.subsets import means_by_code
from rgml_numba.linalg.functions import sqrtm
from rgml_numba.methods.local.gate import boundary_scatters, fit_gate, likeliest_own, memberships
from rgml_numba.methods.local.model import LocalMetric
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.reshaping import shrunk_whitening, symmetric_twin
from rgml_numba.methods.shared.class_rows import sampled_training
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.training import as_metric
from rgml_numba.metric.linear import Metric

_ROWS_PER_REGION = 10
_MOST_UNLISTED, _LISTED, _LISTED_PER_OWN = 256, 20, 6
"""Past so many regions, each row meets only a shortlist of them, which is longer where a class has more."""
_GLOBAL_SHRINKAGE, _LOCAL_SHRINKAGE = 1e-3, 0.02
"""They keep whitening from magnifying a direction that holds only rounding."""
_SOFTENING = 3.0
"""The gate's scores are divided by this, so that the map does not jump at the edge of a region."""


@storable("rgml.LocalRGML")
@dataclass(frozen=True)
class LocalRGML(Learner[LocalMetric]):
    """A metric that changes from region to region, for tables where no one metric suits all the rows.

    After RGML's global map, a softmax gate g divides each class into regions. It is trained to put each row in
    some region of its own class, and it reads only the row, so queries need no label. RGML, with the regions as
    its classes, then gives a matrix A_r for each, pulled toward the Riemannian mean of them all. The local
    metric is

        M_r = A_r⁻¹ + s·J_r,

    where J_r is the scatter of the normals to the region's boundaries with other classes, with mean eigenvalue
    1. `fit` takes labels or `PartlyLabelled`, and returns a `LocalMetric`, which maps z to Σ g_r(z)·M_r^½·z.

    Parameters
    ----------
    regions
        The most regions that a class may have. It gets no more than one for every ten of its rows.
    mixtures
        How many mixtures are fitted, from different random gates. Their maps are averaged.
    lam
        λ > 0, the strength with which the regions' matrices are pulled toward their Riemannian mean.
    stretch
        s ≥ 0, the weight of the directions that cross a region's boundaries.
    loss
        RGML's loss.
    n_components
        The most dimensions that the global map keeps for the local metrics.
    tol, max_iter
        Each gate is trained until an iteration lowers its cost by less than `tol` of it, and RGML until the
        norm of its gradient is `tol`. Each may take `max_iter` iterations. The gate's cost is not convex, so
        the result depends on `seed`.

    Examples
    --------
    >>> local = rg.fit(rg.LocalRGML(), X[::2], y[::2])
    >>> rows, distances = rg.neighbors(local, X[1::2], X[::2], k=1)
    >>> bool(np.mean(y[::2][rows[:, 0]] == y[1::2]) > 0.9)
    True
    """

    regions: int = 6
    mixtures: int = 3
    lam: float = 0.05
    stretch: float = 6.0
    loss: Loss = field(default_factory=Tyler)
    n_components: int = 64
    tol: float = 1e-4
    max_iter: int = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rgml()  # checks the loss and λ

    def _rgml(self) -> RGML:
        return RGML(self.loss, self.lam, tol=self.tol, max_iter=self.max_iter)


@fit.register
def _fit_local(
    method: LocalRGML, X: Rows, y: Any = None, progress: Progress = None, **options: Any
) -> LocalMetric:
    training = sampled_training(method, X, y, (), **options)
    codes, weights = training.codes, training.weights / training.weights.mean()
    counts = (np.bincount(codes) // _ROWS_PER_REGION).clip(1, min(method.regions, len(codes)))
    owners, width = np.repeat(np.arange(len(counts)), counts), min(method.n_components, len(training.columns))
    listed = _LISTED + _LISTED_PER_OWN * int(counts.max())
    shortlist = listed if len(owners) > max(_MOST_UNLISTED, listed) else None
    require_memory(
        32.0
        * (len(codes) * (shortlist or len(owners)) + len(owners) * (len(owners) + method.mixtures * width**2)),
        f"LocalRGML with {len(owners):,} regions",
        "use fewer regions or classes",
    )
    fewer = width if width < len(training.columns) else None
    first = replace(method._rgml(), shrinkage=_GLOBAL_SHRINKAGE, n_components=fewer)
    whole = fit(first, training.rows, codes, seed=training.seed, sample_weight=weights)
    mapping = _gate_coordinates(whole.components, training.rows, codes, weights)
    rows, rarity = training.rows @ mapping.T, rarity_of(training.rows, weights)
    # Each region is whitened anew, which would undo the global map's damping.
    noise = noise_of(mapping, rarity, training.rows, codes, weights).factor if rarity else mapping[:, :0]

    gates, maps, solutions, rng = [], [], [], training.generator
    for share in pairwise(np.linspace(0, 1, method.mixtures + 1)):
        report = stage(progress, *share)
        gate, gating = fit_gate(
            rows, codes, weights, owners, shortlist, method.tol, method.max_iter, rng, report
        )
        shares = memberships(gate, rows, shortlist)
        parts = fit(method._rgml(), rows, _regions(gate, rows, codes, owners), seed=rng, sample_weight=weights)
        boundaries = boundary_scatters(gate, owners, shares, weights)
        gates.append(gate / _SOFTENING)
        maps.append(sqrtm(_precisions(parts, len(owners), noise) + method.stretch * boundaries))
        solutions += [gating, parts.solution]
    # The first that stopped short, or else the first. Its point is in coordinates that the model lacks.
    solution = replace(min(*solutions, whole.solution, key=lambda solution: solution.converged), point=None)
    metric = replace(as_metric(training, mapping, None, len(mapping)), method=None)
    return LocalMetric(
        metric,
        np.array(gates),
        np.array(maps),
        method,
        solution,
        training.classes,
        training.set_aside,
        shortlist,
    )


def _regions(gate: Floats, rows: Floats, codes: Ints, owners: Ints) -> Ints:
    """Each row's likeliest region of its class, or its class's first if that leaves no distinct pair."""
    regions = likeliest_own(gate, rows, codes, owners)
    _, firsts, places = np.unique(regions, return_index=True, return_inverse=True)
    return regions if (rows != rows[firsts[places]]).any() else np.searchsorted(owners, codes)


def _precisions(parts: Metric, count: int, noise: Floats) -> Floats:
    """A_r⁻¹ for each region, where the centre's mean variance is 1. One with no pair takes the centre's."""
    assert parts.solution is not None
    assert parts.solution.point is not None
    solved, places = parts.solution.point.matrices, np.zeros(count, np.int64)
    paired = np.setdiff1d(parts.classes, parts.set_aside.classes).astype(np.int64)
    places[paired] = 1 + np.arange(len(paired))
    basis = np.eye(solved.shape[1]) if parts.basis is None else parts.basis
    units = np.square(basis).sum(axis=1)
    solved = solved / np.mean(solved[0].diagonal() / units) + basis @ noise @ (basis @ noise).T
    factors = np.array([shrunk_whitening(matrix, units, _LOCAL_SHRINKAGE) @ basis for matrix in solved])[places]
    # Where only a few outlying rows vary, the regions learn nothing, and the global metric stands.
    return np.asarray(factors.mT @ factors + (np.eye(basis.shape[1]) - np.linalg.pinv(basis) @ basis))


def _gate_coordinates(components: Floats, rows: Floats, codes: Ints, weights: Floats) -> Floats:
    """The same metric, with axes near the columns' own and a mean variance of 1 within the classes."""
    mapping = components[components.any(axis=1)]
    if len(mapping) == np.count_nonzero(used := mapping.any(axis=0)):
        mapping[:, used] = symmetric_twin(mapping[:, used])
    residuals = (rows - means_by_code(rows, codes, weights)[codes]) @ mapping.T
    scaled: Floats = mapping / np.sqrt(np.average(np.square(residuals).mean(axis=1), weights=weights))
    return scaled
