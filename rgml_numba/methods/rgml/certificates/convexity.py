"""A number μ such that the cost's second derivative is at least μ, along every geodesic near the anchor."""

import math
from collections.abc import Callable

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.methods.rgml.certificates.anchor import Anchor, NoProofError, eigenvalue_error
from rgml_numba.methods.rgml.divergences import Divergence, KullbackLeibler
from rgml_numba.methods.rgml.problem import ClassTerms, class_terms

REACH = 0.01
"""The radius of the ball on which μ holds."""
_KEPT = 0.9
"""Within that ball every term keeps e^(−3·REACH) of its curvature. The rest pays for rounded coefficients."""

_ALWAYS_SHARP, _USUAL_SHARP, _MOST_SHARP = 12, 32, 100
"""The sharp bound takes a matrix of side p(p + 1)/2. Past 32, it replaces only a poor quick one."""
_POOR = 1e-4
_PAIRS_AT_ONCE = 1000


def least_curvature(anchor: Anchor, fixed_center: bool = False, wanted: float = math.inf) -> float:
    """The losses hold the centre through the divergence, and the centre holds each class in the same way.

    The quick bound stands if it is as much as is `wanted`, and the sharp one would take longer than the rest.
    """
    problem, priors, scatters = anchor.problem, anchor.problem.data.weights, anchor.scatters
    if not priors.all():
        raise NoProofError("a class has no weight, so the minimiser is not unique")
    on_center, on_classes = problem.lam * _coupling(problem.divergence, anchor.logs)
    if fixed_center:
        return float(_KEPT * (priors * on_classes).min())
    widest = np.linalg.eigvalsh(scatters)[:, -1] + 3 * anchor.data_errors * scatters.trace(0, 1, 2)

    def overall(center: float) -> float:
        classes = (priors * on_classes).min() ** -0.5 + math.sqrt(len(priors) / center)
        return float(_KEPT / (1 / center + classes**2))

    class_weights = priors / (np.exp(anchor.logs.max(axis=1)) + widest / on_center)
    return overall(_of_center(anchor, class_weights, lambda center: overall(center) >= wanted))


def _coupling(divergence: Divergence, logs: Floats) -> Floats:
    """For each class an a and a b, such that ψ″ ≥ a·‖C·V − U·C‖² and ψ″ ≥ b·(‖V‖ − ‖U‖)²."""
    most, least, ones = np.exp(logs.max(axis=1)), np.exp(logs.min(axis=1)), np.ones(len(logs))
    if not isinstance(divergence, KullbackLeibler):
        return np.array([2 / most, 2 * ones])
    scale = np.exp(-logs if divergence.reverse else logs).mean(axis=1) if divergence.scale_invariant else ones
    return np.array([most**-2, 1 / most] if divergence.reverse else [ones, least]) / scale


def _of_center(anchor: Anchor, class_weights: Floats, suffices: Callable[[float], bool]) -> float:
    """The least eigenvalue of the losses' Hessian, with the differences pooled and whitened by the centre.

    Each difference adds weight·[Tr(s·sᵀU²) − share·Tr(s·sᵀU)²/q]. The share is 0 for the Gaussian loss, 1 for
    Tyler's, and never falls as q grows, so it is taken at the largest q that the ball allows.
    """
    problem, p, whitener = anchor.problem, anchor.terms.M.p, anchor.whiteners[0]
    groups = [class_terms(problem, k, whitener) for k in range(len(class_weights))]
    counts = np.array([len(own.z) for own in groups])
    far = (1 + 2 * REACH) * anchor.terms.q
    weights = np.repeat(class_weights / counts, counts) * anchor.terms.slopes
    shares = -far * problem.loss.curvature(far, p) / problem.loss.slope(far, p)
    pools = list(zip(groups, problem._spans, strict=True))
    if not problem.ridge or problem._target_of(0) is problem._target_of(-1):
        sizes = np.concatenate([np.asarray(own.sizes) for own in groups]) if problem.ridge else None
        pools = [(ClassTerms(np.concatenate([own.z for own in groups]), sizes, groups[0].target), slice(None))]

    def total(weights: Floats) -> Floats:
        return np.asarray(sum(len(own.z) * own.mean(weights[span]) for own, span in pools))

    scatter = total(weights)
    errors = [anchor.data_error(k, whitener, own) for k, own in enumerate(groups)]
    rounding = 8 * (max(errors) + len(far) * DOUBLE) * scatter.trace()
    least = _least(total(weights * (1 - shares)))
    subtracted = weights * shares
    for own, span in pools:
        if anchor.unit_determinant and own.sizes is not None and own.target is not None:
            least += float(subtracted[span] @ own.sizes) * _least(own.target)
    is_poor = least - rounding < _POOR * (ceiling := _least(scatter))
    most = _MOST_SHARP if is_poor else _ALWAYS_SHARP if suffices(least - rounding) else _USUAL_SHARP
    if shares.any() and ceiling > rounding and p <= most:
        taken = _share_taken(pools, subtracted, scatter, anchor.unit_determinant)
        least = max(least, (1 - taken) * ceiling)
    if not least > rounding:
        beyond = f", or past {_MOST_SHARP} features it needs a ridge to show it" * (p > _MOST_SHARP)
        raise NoProofError(f"the cost is not strictly convex, up to rounding{beyond}")
    return float(least - rounding)


def _share_taken(
    pools: list[tuple[ClassTerms, slice]], weights: Floats, scatter: Floats, traceless: bool
) -> float:
    """The most that Σ weight·Tr(s·sᵀU)²/q can be of Tr(S·U²): the top eigenvalue of a Gram matrix.

    Each pool holds differences that have one target, and their place among the `weights`.
    """
    values, axes = np.linalg.eigh(scatter)
    i, j = np.triu_indices(len(values))
    # Entries of s·sᵀ, times these, give Tr(s·sᵀU) in the coordinates where Tr(S·U²) is a squared length.
    scales = np.sqrt(np.where(i == j, 2.0, 4.0) / (values[i] + values[j]))
    trace = (i == j) * scales / np.linalg.norm(scales[i == j])
    gram, total = np.zeros((len(i), len(i))), 0.0
    for own, span in pools:
        roots = np.sqrt(weights[span] / own.traces())
        ridged, target = np.zeros(len(roots)), np.zeros(len(i))
        if own.sizes is not None and own.target is not None:
            unit = own.target.trace()
            ridged, target = roots * (unit * own.sizes), scales * (axes.T @ own.target @ axes / unit)[i, j]
        moments = _fourth_moments((axes.T @ own.z.T) * np.sqrt(roots), ridged)
        plain = moments[:-1, :-1] * scales * scales[:, None]
        total += 2 * (plain.trace() + moments[-1, -1] * (target @ target))
        # Adding the ridge to each s·sᵀ, and removing its trace, each change the Gram matrix by rank two.
        gram += plain + _both_ways(scales * moments[-1, :-1] + 0.5 * moments[-1, -1] * target, target)
    if traceless:
        along = gram @ trace
        gram -= _both_ways(along - 0.5 * (along @ trace) * trace, trace)
    spectrum = np.linalg.eigvalsh(gram)
    return float(spectrum[-1] + eigenvalue_error(spectrum) + 4 * (len(weights) + len(i)) * DOUBLE * total)


def _fourth_moments(z: Floats, last: Floats) -> Floats:
    """Σ f·fᵀ over the columns z, where f lists the upper triangle of z·zᵀ and then that column's `last`."""
    p, count = len(z), len(z) * (len(z) + 1) // 2 + 1
    moments, buffer = np.zeros((count, count)), np.empty((count, min(len(last), _PAIRS_AT_ONCE)))
    for start in range(0, len(last), _PAIRS_AT_ONCE):
        part, row = z[:, start : start + _PAIRS_AT_ONCE], 0
        features = buffer[:, : part.shape[1]]
        for i in range(p):
            np.multiply(part[i], part[i:], out=features[row : (row := row + p - i)])
        features[-1] = last[start : start + _PAIRS_AT_ONCE]
        moments += features @ features.T
    return moments


def _both_ways(u: Floats, v: Floats) -> Floats:
    """u·vᵀ + v·uᵀ."""
    total: Floats = np.array([u, v]).T @ np.array([v, u])
    return total


def _least(symmetric: Floats) -> float:
    values = np.linalg.eigvalsh(symmetric)
    return float(values[0] - eigenvalue_error(values))
