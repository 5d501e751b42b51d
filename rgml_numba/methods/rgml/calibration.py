"""Making the sample of a long class stand for all of its rows.

A rough fit of the sample gives each A_k. One pass then finds S_k, the mean of ρ′·s·sᵀ at that A_k, over the
whole class, and the sample's rows are mapped linearly until their own S_k is the same. RGML's cost on those
rows has there the gradient of the cost on all pairs, and nearly its curvature, so it has nearly its minimiser.
The Gaussian loss sees nothing but S_k, so for it this is exact.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.simd import LANES
from rgml_numba._compiler.threads import map_in_threads, single_threaded_blas
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.covariance.losses import Gaussian, Loss, evaluate
from rgml_numba.data.arguments import Rereadable
from rgml_numba.data.screening import Screen
from rgml_numba.methods.rgml.cost_options import CostOptions
from rgml_numba.methods.rgml.descent.driver import minimise
from rgml_numba.methods.rgml.divergences import Divergence, Riemannian
from rgml_numba.methods.rgml.pairs.blocks import (
    blocks_of,
    class_differences,
    class_rows,
    retarget,
    target_factors,
    whitened_differences,
)
from rgml_numba.methods.rgml.pairs.indexed import LABEL, PAIR_COUNT, Blocks
from rgml_numba.methods.rgml.pairs.row_pass import RowPass, Sums
from rgml_numba.methods.rgml.pairs.row_sums import MASS, PLAIN_MASS, SQUARES, Pilot
from rgml_numba.methods.rgml.pairs.sampling import Sample

_PILOT_RIDGE, _PILOT_TOL, _PILOT_ITERATIONS = 0.02, 1e-6, 30
_MOST_STEPS, _CLOSE = 8, 1e-2
"""Calibration stops once the squared misfit is this share of the first."""
_MOST_RATIO = 4.0
"""By which a step may change a variance. Along a column that is mostly one value, no map may fit."""
_LEAST_TARGET = 1e-3
"""Of the sample's own target, along any direction."""


class _RoughCost(NamedTuple):
    """Any A_k near the class's own shape will do, so the pairs need not depend on λ or on the divergence."""

    loss: Loss
    ridge: float
    lam: float = 0.05
    divergence: Divergence = Riemannian()


def calibrated(
    sample: Sample,
    method: CostOptions,
    X: Rows,
    codes: Ints,
    classes: tuple[Any, ...],
    weights: Floats | None,
    seed: int,
    data: Rereadable | None,
) -> Sample:
    """The sample of X, calibrated to all of X, or to the `data` of which X is a part."""
    blocks, positions = sample.blocks, np.arange(len(X)) if sample.positions is None else sample.positions
    labels = blocks.layout[: blocks.class_count, LABEL]
    counts = np.bincount(codes if weights is None else codes[weights > 0], minlength=len(classes))
    seen = np.bincount(codes[np.append(positions, sample.wild_rows)], minlength=len(classes))
    if data:
        counts = np.array([data.counts[label] for label in classes])
        sample = sample._replace(wild_rows=data.positions[sample.wild_rows])
    if not len(long := np.flatnonzero((counts > seen)[labels])):
        return sample
    # Small integers are sorted in linear time. The last entry is for a label that the sample lacks.
    places = np.full(len(classes) + 1, len(long), np.min_scalar_type(len(long)))
    places[labels[long]] = np.arange(len(long))
    with single_threaded_blas(), np.errstate(all="ignore"):
        basis = sample.basis
        rows = sample.rows if basis is None else np.asarray(X[positions], np.float64)
        screen = Screen(rows, sample.codes) if method.ridge else None
        pilot, axes = _pilot(sample, rows if basis is None else rows @ basis.T, method, long, places)
        unit = 1.0 if weights is None else float(weights.max())
        task = RowPass(pilot, places, classes, screen, basis, unit, seed)
        sums: Sums = data.sum_over(task) if data else task.over(X, codes, weights)
        if not np.isfinite(sums.values).all():
            raise ValueError("X holds values whose squares overflow: rescale it")
        if type(method.loss) is Gaussian:
            blocks, change = _with_covariances(blocks, long, sums.values)
        else:
            calibrate = partial(_calibrate, blocks, method.loss, pilot)
            parts = zip(range(len(long)), long.tolist(), axes, sums.values, strict=True)
            change = np.tensordot(blocks.priors[long], map_in_threads(lambda part: calibrate(*part), parts), 1)
        if method.ridge:
            variances, vectors = np.linalg.eigh(np.eye(blocks.p) + change)
            retarget(blocks, (vectors * np.maximum(variances, _LEAST_TARGET)) @ vectors.T)
    return sample._replace(blocks=blocks, wild_rows=np.union1d(sample.wild_rows, sums.wild_rows))


def _pilot(sample: Sample, rows: Floats, method: CostOptions, long: Ints, places: Ints) -> tuple[Pilot, Floats]:
    """The pilot, and the axes of each long class's A_k in the coordinates of the blocks."""
    blocks, p, (_, inverse) = sample.blocks, sample.blocks.p, target_factors(sample.blocks)
    rough = _RoughCost(method.loss, method.ridge or _PILOT_RIDGE)
    variances, axes, reach = np.ones((len(long), p)), np.broadcast_to(np.eye(p), (len(long), p, p)), math.inf
    if type(method.loss) is not Gaussian:
        # Its matrices come back in the coordinates of the blocks if their factors are the identity.
        identity = np.zeros_like(blocks.factors).reshape(2, -1, blocks.factors.shape[1])
        identity[:, :p, :p] = np.eye(p)
        whitened = blocks._replace(factors=identity.reshape(blocks.factors.shape))
        point = minimise(whitened, rough, _PILOT_TOL, _PILOT_ITERATIONS, None, None)[0].point
        assert point is not None
        variances, axes = np.linalg.eigh(point.classes[long])
        reach = _reach(blocks)
    size, own = blocks.factors.shape[1], places[sample.codes]
    maps, roots = np.zeros((len(long), size, size)), np.zeros((len(long), size))
    maps[:, :p, :p], roots[:, :p] = inverse @ axes, np.maximum(variances, 1e-14 * variances[:, -1:]) ** -0.5
    order, bounds = np.argsort(own, kind="stable"), np.append(0, np.bincount(own).cumsum())
    weights = np.ones(len(own)) if sample.weights is None else sample.weights
    members = np.split(order, bounds[1:])[: len(long)]
    # Measuring from amid the rows keeps their differences exact.
    origins = np.array([np.median(rows[each[:15]], axis=0) for each in members])
    cumulative, rho = np.concatenate([weights[each].cumsum() for each in members]), method.loss._rho(p)
    pilot = Pilot(origins, maps, roots, rows, order, cumulative, bounds, rho, rough.ridge, reach)
    return pilot, axes


def _reach(blocks: Blocks) -> float:
    """The sᵀT⁻¹s up to which the pairs make up the target T, which has left out any far ones."""
    counts, groups = blocks.layout[: blocks.class_count, PAIR_COUNT], range(blocks.class_count)
    lengths = np.concatenate([np.square(class_differences(blocks, k)).sum(axis=1) for k in groups])
    order = np.argsort(lengths)
    traces = (lengths * np.repeat(blocks.priors[: len(counts)] / counts, counts))[order].cumsum()
    # The margin allows for the noise of a sample of pairs.
    return float(lengths[order[traces.searchsorted(1.1 * blocks.p) - 1]]) * (1 + 1e-6)


def _parts(sums: Floats, p: int) -> tuple[Floats, Floats, Floats, Floats]:
    """A class's two squares, its row and its masses."""
    size = p + -p % LANES
    squares = sums[: 2 * size * size].reshape(2, size, size)
    return squares[0, :p, :p], squares[1, :p, :p], sums[2 * size * size :][:p], sums[-LANES:]


def _with_covariances(blocks: Blocks, long: Ints, values: Floats) -> tuple[Blocks, Floats]:
    """Blocks in which a long class's mean s·sᵀ is that of all its pairs, and the change in the target."""
    p, change, differences = blocks.p, np.zeros((blocks.p, blocks.p)), whitened_differences(blocks)
    for k, sums in zip(long, values, strict=True):
        second, _, first, masses = _parts(sums, p)
        scatter = 2 * (masses[MASS] * second - np.outer(first, first)) / (masses[MASS] ** 2 - masses[SQUARES])
        if 0 < scatter.trace() < math.inf:  # or one row has all the weight, and the sample knows better
            change += blocks.priors[k] * (scatter - differences[k].T @ differences[k] / len(differences[k]))
            variances, axes = np.linalg.eigh(scatter)
            kept = variances > 0
            differences[k] = (axes[:, kept] * np.sqrt(kept.sum() * variances[kept])).T
    exact = blocks_of(differences, blocks.priors[: blocks.class_count], np.eye(p), np.eye(p))
    exact.layout[:, LABEL] = blocks.layout[: blocks.class_count, LABEL]
    return exact._replace(factors=blocks.factors), change


@np.errstate(all="ignore")
def _calibrate(
    blocks: Blocks, loss: Loss, pilot: Pilot, place: int, k: int, axes: Floats, sums: Floats
) -> Floats:
    """Map class k's rows in place, and return how much its part of the target changes."""
    p, (weighted, plain, _, masses) = blocks.p, _parts(sums, blocks.p)
    if not min(masses[MASS], masses[PLAIN_MASS]) > 0:  # nearly all pairs are tied
        return np.zeros((p, p))
    s, root, share = class_differences(blocks, k) @ axes, pilot.roots[place, :p], pilot.ridge / p

    def ridged(scatter: Floats) -> Floats:
        """S_k, where A_k is the identity."""
        whitened: Floats = (scatter + share * scatter.trace() * np.eye(p)) * np.outer(root, root)
        return whitened

    near = np.einsum("ij,ij->i", s, s) <= pilot.reach
    change: Floats = axes @ (plain / masses[PLAIN_MASS] - (s.T * near) @ s / len(s)) @ axes.T
    wanted, mapping, first_misfit = ridged(weighted / masses[MASS]), np.eye(p), 0.0
    for _ in range(_MOST_STEPS):
        q = np.square(s) @ (root**2 + share * root @ root)
        slopes = evaluate(loss, q, p)[1]
        found = ridged((s.T * slopes) @ s / len(s))
        variances, vectors = np.linalg.eigh(found)
        half = (vectors * np.sqrt(variances)) @ vectors.T
        inverse = (vectors / np.sqrt(variances)) @ vectors.T
        ratios, vectors = np.linalg.eigh(inverse @ wanted @ inverse)
        logs = np.log(ratios.clip(1 / _MOST_RATIO, _MOST_RATIO))
        # Newton's steps for elliptical rows: a robust S_k follows their shape in part, and their scale less.
        response = np.log(evaluate(loss, 1.1 * q, p)[1] @ q * 1.1 / (slopes @ q)) / np.log(1.1)
        size = np.log(max(wanted.trace() / found.trace(), 1 / _MOST_RATIO))
        logs = (logs - size) * (p + 2) / (p + 2 * min(1.0, max(0.0, response))) + size / max(response, 0.1)
        step = root[:, None] * (inverse @ (vectors * np.exp(logs / 2)) @ vectors.T @ half) / root
        mapping, s = mapping @ step, s @ step
        first_misfit = first_misfit or float(logs @ logs)
        if logs @ logs <= _CLOSE * first_misfit:
            break
    rows = class_rows(blocks, k)[:, :p]
    rows[:] = rows @ (axes @ mapping @ axes.T)
    return change
