"""`certify` for a result of `covariances`. docs/certificates.md says what is added to RGML's proof."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.limits import require_memory
from rgml_numba.core.outcomes import MAX_ITER
from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.losses import Gaussian
from rgml_numba.covariance.windows import Covariances, separate_covariances
from rgml_numba.linalg.definite import Definite, require_definite
from rgml_numba.linalg.hermitian import is_complex
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.certificates.anchor import Anchor, NoProofError
from rgml_numba.methods.rgml.certificates.certify import (
    ANCHOR_TOL,
    Certificate,
    certificate_of,
    curvature_and_radius,
    no_bound,
)
from rgml_numba.methods.rgml.pairs.differences import Differences
from rgml_numba.methods.rgml.problem import Problem
from rgml_numba.signals.pooling import alone, together
from rgml_numba.signals.scales import (
    common_scale,
    factors_of,
    log_scales,
    net_pull,
    own_scales,
    pulled_scales,
    scale_lam,
    shapes_of,
)
from rgml_numba.signals.trials import Trials, in_parts, trials_of

_STEPS = 1000
_COPIES = 8
"""Of the windows, which a proof for all of them together holds at once."""


@dataclass(frozen=True, eq=False)
class _WindowsProblem(Problem):
    """Each class has a ridge and a diagonal target of its own."""

    trials: Trials | None = None

    @cached_property
    def _targets(self) -> list[Definite]:
        assert self.trials
        variances = self.trials.variances[self.trials.chosen]
        targets = require_definite(variances[:, :, None] * np.eye(self.trials.p), "the ridge's target")
        return [targets.one(k) for k in range(len(variances))]

    def _target_of(self, k: int) -> Definite:
        return self._targets[k]

    @cached_property
    def _ridge_sizes(self) -> list[Floats]:
        assert self.trials
        shares = self.trials.ridges[self.trials.chosen] / self.trials.p
        parts = zip(shares, self.data.groups, self._targets, strict=True)
        return [share * np.square(s @ target.inverse_factor[0]).sum(axis=1) for share, s, target in parts]


def certify_windows(result: Covariances, windows: ArrayLike, channels_first: bool) -> Certificate:
    """A bound that holds for each of the result's matrices, and for its centre if that was found."""
    given = Windows.of(windows, channels_first)
    if result.matrices.shape != (*given.shape, given.p, given.p) or not given.count:
        raise ValueError(
            f"matrices of shape {result.matrices.shape} are not those of these {given.count:,} windows of "
            f"{given.p} channels: pass the windows, and the channels_first, that covariances got"
        )
    if result.pilots is not None or np.nan_to_num(result.locations).any():
        raise ValueError(
            "only covariances with centered=True can be certified, as the cost is not convex in an estimated "
            "location: subtract the locations from the windows, and estimate again with centered=True"
        )
    if result.loss is None:
        return no_bound("the proof covers only the built-in losses, and the result names none")
    if lacking := [index for index in result.failures if result.outcomes[index] > MAX_ITER]:
        return no_bound(f"window {lacking[0]} has no estimate, so leave it out")
    trials = trials_of(given, result.loss, True, result.ridge, ANCHOR_TOL)[0]
    if is_complex(result.matrices) != (given.parts > 1):
        raise ValueError("the result and the windows must be both real or both complex")
    if len(trials) < given.count:
        return no_bound("some of these windows can have no estimate")
    result = replace(
        result,
        matrices=in_parts(result.matrices, given),
        center=None if result.center is None else in_parts(result.center, given),
    )
    with single_threaded_blas(), np.errstate(all="ignore"):
        try:
            return _prove(trials, result)
        except ValueError as error:
            return no_bound(str(error))


def _prove(trials: Trials, result: Covariances) -> Certificate:
    p, lam, joint = trials.p, result.lam, bool(result.lam) and not result.fixed_center
    matrices = result.matrices.reshape(-1, p, p)[trials.chosen]
    anchors = _proposals(trials, result)
    scales, scale_error = np.zeros(len(anchors)), 0.0
    if trials.loss.scale_invariant:
        anchors = shapes_of(anchors)
        scales[1:] = own = own_scales(trials, anchors[1:])
        if lam:
            scales[0], scale_error = _center_scale(own, pull := scale_lam(trials, lam), result)
            scales[1:] = pulled_scales(own, pull, scales[0])
        scale_error += 64 * DOUBLE * (1 + np.abs(own).max() + np.abs(scales).max())
    distance, radius, curvature = 0.0, 0.0, math.inf
    for run in [slice(None)] if joint else _runs(trials):
        # A separate estimate is the minimiser of RGML with one class, whose centre is that same matrix.
        center = result.center[None] if result.center is not None and lam else matrices[run]
        point, logs = (
            np.concatenate([each[:1] if lam else each[1:][run], each[1:][run]]) for each in (anchors, scales)
        )
        try:
            anchor = Anchor(_problem_of(trials[run], lam or 1.0), Point(point))
            least, reach = curvature_and_radius(anchor, result.fixed_center)
        except ValueError as error:
            raise NoProofError(
                str(error) if joint else f"for window {trials.chosen[run][0]}, {error}"
            ) from None
        held = require_definite(np.concatenate([center, matrices[run]]), "the result").matrices
        apart = anchor.distance_bounds(held * np.exp(-logs)[:, None, None], np.eye(p))
        # The anchor's centre is the given one but for rounding, which moves the minimiser no further.
        reach += apart[0] if result.fixed_center else 0.0
        distance, curvature = max(distance, apart.max()), min(curvature, least)
        radius = max(radius, reach + 3 * trials.loss.scale_invariant * anchor.data_errors.max())
    # No logarithm of a length moves by more than the radius, and so no logarithm of a scale does.
    distance += radius + trials.loss.scale_invariant * math.sqrt(p) * (radius + scale_error)
    # The real form of a complex matrix has each eigenvalue twice.
    return certificate_of(distance / math.sqrt(trials.windows.parts), curvature)


def _runs(trials: Trials) -> Iterator[slice]:
    return (slice(k, k + 1) for k in range(len(trials)))


def _proposals(trials: Trials, result: Covariances) -> Floats:
    """A centre, and a matrix for each window. The proof does not rest on them."""
    if result.lam and result.center is not None:
        center = require_definite(result.center[None], "the result's center").matrices[0]
        fit = (alone if result.fixed_center else together)(trials, result.lam, center, ANCHOR_TOL, _STEPS)
        found = np.concatenate([fit.center[None], fit.matrices])
    else:
        own = separate_covariances(trials.windows, trials.loss, True, result.ridge, ANCHOR_TOL, _STEPS, None)
        found = np.concatenate([np.eye(trials.p)[None], in_parts(own.matrices[trials.chosen], trials.windows)])
    if not factors_of(found)[2].all():
        raise NoProofError("there is no minimiser, or it is singular in float64: use a ridge")
    return found


def _problem_of(trials: Trials, lam: float) -> Problem:
    require_memory(_COPIES * 8 * len(trials) * trials.n * trials.p, "this certificate", "use fewer windows")
    ridges = trials.ridges[trials.chosen]
    rows = trials.rows() / np.sqrt(1 + ridges)[:, None, None]
    # `Differences` leaves out rows of zeros, which only a scale-free loss ignores.
    if not trials.loss.scale_invariant and (kept := rows.any(axis=2).mean(axis=1)).min() < 1:
        if type(trials.loss) is not Gaussian:
            raise NoProofError("under this loss, the proof does not cover rows that are all zero")
        rows *= np.sqrt(kept)[:, None, None]
    return _WindowsProblem(Differences(rows, np.ones(len(rows))), trials.loss, lam, ridges.max(), trials=trials)


def _center_scale(own: Floats, lam: float, result: Covariances) -> tuple[float, float]:
    """The logarithm of the centre's scale, and how far it may be from exact."""
    if result.fixed_center and result.center is not None:
        return log_scales(result.center), 0.0
    level = common_scale(own, lam)
    noise = 64 * DOUBLE * (1 + np.abs(own).max() + abs(level))
    for gap in np.logspace(-12, 0, 13):
        if net_pull(level - gap, own, lam) > noise > -noise > net_pull(level + gap, own, lam):
            return level, gap
    raise NoProofError("the windows' scales leave that of the centre open")
