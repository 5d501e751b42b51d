"""RGML across trials: each window is a class, so short windows borrow strength from their common centre."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.limits import require_memory
from rgml_numba.core.outcomes import MAX_ITER, NO_MINIMISER, OUT_OF_RANGE
from rgml_numba.core.precision import negligible, precision_of
from rgml_numba.core.validation import as_count, as_numbers, as_real
from rgml_numba.core.values import Floats, freeze
from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.circular import from_parts
from rgml_numba.covariance.losses import Loss
from rgml_numba.covariance.reweighting import MOST_STEPS
from rgml_numba.covariance.windows import Covariances, separate_covariances
from rgml_numba.linalg.definite import congruence, require_definite
from rgml_numba.linalg.hermitian import double_of
from rgml_numba.signals.pooling import Fit, alone, room_for, together
from rgml_numba.signals.scales import common_scale, log_scales, own_scales, pulled_scales, scale_lam, shapes_of
from rgml_numba.signals.strength import choose_lam
from rgml_numba.signals.trials import Trials, in_parts, trials_of

_COPIES = 4
"""Of the matrices, which may be held at once beside the solver's memory."""
_SAMPLED = 256
"""So many windows choose λ, and give the first centre."""
_THIN = 1e-12
"""The share of the channels' variance below which a combination of them does not vary, in double precision."""
_FILLING = 1e-3
"""The share that the centre gets there."""
_LEAST_LAM, _LEAST_LAM_IN_SPAN = 2.0**-10, 2.0**-5
"""Where a window is flat, it gets about e^(−1/2λ) of the centre's variance, which must outlast rounding."""


def across_trials(
    windows: Windows,
    loss: Loss,
    centered: bool,
    ridge: Any,
    tol: float,
    max_iter: int,
    start: Covariances | ArrayLike | None,
    lam: float | None,
    center: ArrayLike | None,
) -> Covariances:
    """A flat result. `covariances` describes the arguments, but here a `lam` of None is to be chosen."""
    tol = as_real(tol, "tol", at_least=0)
    max_iter = min(as_count(max_iter, "max_iter", at_least=0), MOST_STEPS)
    center = None if center is None else _checked_center(center, windows)
    given = None if center is None else in_parts(center, windows)
    if start is not None:
        separate_covariances(windows, loss, centered, ridge, tol, 0, start)
    count, p = windows.count, windows.parts * windows.p
    require_memory(_COPIES * 8 * count * p * p, f"{count:,} matrices", "pass fewer windows at a time")
    trials, outcomes, ridge = trials_of(windows, loss, centered, ridge, tol)
    matrices, iterations = np.full((count, p, p), np.nan), np.zeros(count, np.int64)
    used, found = lam or 0.0, None
    with single_threaded_blas(), np.errstate(all="ignore"):
        while len(trials):
            if given is None:
                fit, used = _in_their_span(trials, lam, *_first_center(trials), tol, max_iter)
            else:
                fit = alone(trials, used, given, tol, max_iter)
            own = own_scales(trials, fit.matrices)
            verdicts = np.where(np.isfinite(own) | (fit.outcomes > MAX_ITER), fit.outcomes, NO_MINIMISER)
            outcomes[trials.chosen], iterations[trials.chosen] = verdicts, fit.iterations
            if (good := verdicts <= MAX_ITER).all() or given is not None:
                found = fit.center
                if loss.scale_invariant:
                    pull = scale_lam(trials, used)
                    level = common_scale(own, pull) if given is None else log_scales(given)
                    fit.matrices[:] *= np.exp(pulled_scales(own, pull, level))[:, None, None]
                    found = found * np.exp(level)
                matrices[trials.chosen] = fit.matrices
                break
            # A window that has no estimate must have had no say in the centre.
            trials = trials[good]
    variances = matrices.diagonal(0, 1, 2)
    in_range = ((variances > 1e-300) & (variances < math.inf)).all(axis=1)
    outcomes[(outcomes <= MAX_ITER) & ~in_range] = OUT_OF_RANGE
    matrices[outcomes > MAX_ITER] = trials.locations[outcomes > MAX_ITER] = np.nan
    if windows.parts > 1:
        matrices, found = from_parts(matrices), None if found is None else from_parts(found)
    found, locations = found if center is None else center, trials.locations.view(matrices.dtype)
    arrays = freeze(matrices), freeze(locations), freeze(iterations), freeze(outcomes)
    return Covariances(*arrays, ridge, None, used, None if found is None else freeze(found))


def _checked_center(center: ArrayLike, windows: Windows) -> NDArray[Any]:
    matrix, p = as_numbers(center, "center", allow_complex=windows.parts > 1), windows.p
    if matrix.shape != (p, p):
        raise ValueError(
            f"center must have shape ({p}, {p}), as these windows' matrices do, not {matrix.shape}"
        )
    stack = np.array(matrix[None], double_of(windows.array), order="C")
    checked: NDArray[Any] = require_definite(stack, "center", precision_of(center)).matrices[0]
    return checked


def _sample_of(trials: Trials) -> Trials:
    return trials.sample(min(max(_SAMPLED, 2 * trials.p), room_for(trials)))


def _first_center(trials: Trials) -> tuple[Floats, Floats]:
    """The scatter of the rows' directions, which no wild row can flatten, and the channels' usual spreads."""
    sample = _sample_of(trials)
    spreads = np.sqrt(np.median(sample.variances[sample.chosen], axis=0))
    scatters = np.empty((len(sample), trials.p, trials.p))

    @np.errstate(all="ignore")
    def fill(run: slice) -> None:
        rows = sample[run].rows() / spreads
        rows *= np.nan_to_num(np.einsum("kij,kij->ki", rows, rows) ** -0.5, posinf=0.0)[:, :, None]
        scatters[run] = rows.mT @ rows

    sample.in_runs(fill)
    scatter, ridge = scatters.sum(axis=0), np.median(sample.ridges[sample.chosen])
    scatter = (scatter * (trials.p / scatter.trace()) + ridge * np.eye(trials.p)) / (1 + ridge)
    return scatter * np.outer(spreads, spreads), spreads


def _in_their_span(
    trials: Trials, lam: float | None, guess: Floats, spreads: Floats, tol: float, max_iter: int
) -> tuple[Fit, float]:
    """Eq. 13 and its λ. Where the rows crowd into a subspace it has no minimiser, so the centre is found there.

    That centre gets a small variance in the other directions, and each window is then estimated about it.
    """
    floor = max(_THIN, negligible(precision_of(trials.windows.array), lost=0.25) ** 2)

    def axes_of(center: Floats) -> tuple[Floats, Floats, Any]:
        values, axes = np.linalg.eigh(center / spreads / spreads[:, None])
        return values, axes, (values < floor * values.mean()) & (not trials.ridges.any())

    values, axes, thin = axes_of(guess)
    if not thin.any():
        least = _LEAST_LAM if trials.basis is None else _LEAST_LAM_IN_SPAN
        used = lam or choose_lam(_sample_of(trials), guess, least)
        fit = together(trials, used, guess, tol, max_iter)
        values, axes, thin = axes_of(fit.center)
        if not thin.any():
            return fit, used
        values = (axes * (guess / spreads / spreads[:, None] @ axes)).sum(axis=0)
    basis, kept = axes[:, ~thin] / spreads[:, None], values[~thin]
    within = replace(trials, basis=basis if trials.basis is None else trials.basis @ basis)
    inner, used = _in_their_span(within, lam, np.diag(kept), np.ones(len(kept)), tol, max_iter)
    center = np.diag(thin * (_FILLING * inner.center.trace() / len(kept)))
    center[np.ix_(~thin, ~thin)] = inner.center
    center = congruence((axes.T * spreads)[None], center[None])[0]
    fit = alone(trials, used, shapes_of(center) if trials.loss.scale_invariant else center, tol, max_iter)
    return fit._replace(outcomes=np.maximum(fit.outcomes, inner.outcomes)), used
