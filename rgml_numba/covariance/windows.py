"""Robust covariance matrices of many windows in one call."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri

from rgml_numba._compiler.foreign import kernel_address
from rgml_numba.core.limits import require_memory
from rgml_numba.core.outcomes import CONVERGED, MAX_ITER, OUTCOMES, Outcome
from rgml_numba.core.precision import DOUBLE, negligible, precision_of
from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import as_count, as_floats, as_real
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.circular import from_parts, to_parts
from rgml_numba.covariance.estimation import Plan, estimate
from rgml_numba.covariance.gaussian import estimate_directly
from rgml_numba.covariance.interleaved import rounding_of
from rgml_numba.covariance.losses import Loss, reach_of
from rgml_numba.covariance.repeats import repeats_in
from rgml_numba.covariance.reweighting import MOST_STEPS, Cost
from rgml_numba.covariance.rho import LINEAR, LOGARITHMIC
from rgml_numba.covariance.shrinkage import choose_ridge
from rgml_numba.covariance.starts import NEAR
from rgml_numba.linalg.broadcasting import Batch, require_all_definite
from rgml_numba.linalg.definite import rounding_per_condition
from rgml_numba.linalg.hermitian import double_of, is_complex
from rgml_numba.linalg.runs import in_runs

_MOST_CELLS_IN_A_LANE = 1 << 13
_USUAL_ITERATIONS = 12
_NONE = np.empty(0)
_ACCURACY = 1e-5
"""The most that rounding may move a Gaussian estimate that is found in one pass, in its own metric."""

_REASONS = {
    Outcome.TOO_FEW_ROWS: (
        "it has too few rows for its channels: if its axes are swapped, change channels_first, "
        "and otherwise use a ridge"
    )
}
_REASONS_WITH_RIDGE = {
    Outcome.NO_MINIMISER: "its matrix is singular up to rounding, as this ridge is too small",
    Outcome.TOO_FEW_ROWS: "it has too few rows",
}
_REASONS_WITH_LAM = {
    Outcome.NO_MINIMISER: "its matrix is singular up to rounding; use a larger lam, or a ridge"
}


@tagged("rgml.Covariances")
@dataclass(frozen=True, eq=False)
class Covariances(ArrayValue):
    """What `covariances` found for each window. The arrays are read-only, and have the windows' leading axes.

    Parameters
    ----------
    matrices
        The estimates, of shape (..., p, p). A window that has none gets NaN, and one that ran out of steps gets
        the last that was reached.
    locations
        The estimated centres, of shape (..., p); zero if the windows were `centered`, and NaN as above.
    iterations
        How many steps each window took.
    outcomes
        A code for how each window ended, which `converged` and `failures` interpret.
    ridge
        The ridge that was used: one number, or one for each window if it was chosen or given so.
    pilots
        The scatter matrices that went with the locations, if the loss could not find those itself. They let
        this result serve as a `start`.
    lam
        How strongly each matrix was pulled toward `center`.
    center
        The common centre, of shape (p, p), or None if each window was estimated separately.
    loss, fixed_center
        For `certify`: the loss if it is built in, and whether `center` was given.

    Examples
    --------
    >>> windows = np.random.default_rng(0).standard_normal((3, 40, 2))
    >>> windows[1, 7, 0] = np.nan
    >>> result = rg.covariances(windows)
    >>> result.converged.tolist(), result.failures
    ([True, False, True], {1: 'it holds NaN or infinity'})
    """

    matrices: NDArray[Any]
    locations: NDArray[Any]
    iterations: Ints
    outcomes: Ints
    ridge: float | Floats = 0.0
    pilots: NDArray[Any] | None = None
    lam: float = 0.0
    center: NDArray[Any] | None = None
    loss: Loss | None = None
    fixed_center: bool = False

    _shown = ("matrices", "converged", "ridge")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A result stands for its matrices, as in `spd.mean(result)`."""
        return np.array(self.matrices, dtype, copy=copy)

    @cached_property
    def converged(self) -> NDArray[np.bool_]:
        """Whether each window has a minimiser, and its estimate reached the tolerance."""
        converged: NDArray[np.bool_] = np.asarray(self.outcomes == CONVERGED)
        return freeze(converged)

    @property
    def failures(self) -> dict[Any, str]:
        """The index of each window that did not converge, and why. It is a tuple unless there is one axis."""
        reasons = _REASONS_WITH_RIDGE if np.any(self.ridge) else _REASONS
        if self.lam:
            reasons = reasons | _REASONS_WITH_LAM
        failed = {
            index: OUTCOMES[self.outcomes[index]] for index in map(tuple, np.argwhere(~self.converged).tolist())
        }
        return {
            i[0] if len(i) == 1 else i: reasons.get(outcome, outcome.value) for i, outcome in failed.items()
        }


def with_leading_axes(result: Covariances, shape: tuple[int, ...]) -> Covariances:
    """A flat result, laid out as its windows were."""
    if len(shape) == 1:
        return result
    names = "matrices", "locations", "iterations", "outcomes", "ridge", "pilots"
    parts = {name: part for name in names if np.ndim(part := getattr(result, name))}
    return replace(result, **{name: part.reshape(shape + part.shape[1:]) for name, part in parts.items()})


def separate_covariances(
    windows: Windows,
    loss: Loss,
    centered: bool,
    ridge: ArrayLike,
    tol: float,
    max_iter: int,
    start: Covariances | ArrayLike | None,
    locating: bool = False,
) -> Covariances:
    """Each window's own estimate, as a flat result. `covariances` describes the arguments.

    When only `locating`, a loss that needs a pilot gets the pilot's matrices and outcomes.
    """
    count, n, channels, parts = windows.count, windows.n, windows.p, windows.parts
    p, ridges = parts * channels, _ridges_of(ridge, windows.shape)
    cost = _cost_of(loss, centered, isinstance(ridges, np.ndarray) or ridges > 0, p, parts)
    tol = as_real(tol, "tol", at_least=0)
    max_iter = min(as_count(max_iter, "max_iter", at_least=0), MOST_STEPS)
    if locating and cost.pilot:
        cost, tol = cost._replace(scale_free=False), p * tol
    has_pilots = cost.pilot and not locating
    require_memory(8 * n * (p + 20), f"a window of {n:,} rows", "use shorter windows")
    require_memory(
        8 * (1 + has_pilots) * count * channels * p, f"{count:,} matrices", "pass fewer windows at a time"
    )
    plan = _plan_of(windows, loss, cost, tol, max_iter, isinstance(ridge, str))
    starts, dtype = _starts_of(start, windows, cost), double_of(windows.array)
    matrices, locations = np.empty((count, channels, channels), dtype), np.empty((count, channels), dtype)
    pilots = np.empty((count * has_pilots, channels, channels), dtype)
    outcomes, iterations = np.empty(count, np.int64), np.empty(count, np.int64)
    each_ridge = ridges if isinstance(ridges, np.ndarray) else np.full(count, ridges) if ridges else _NONE
    counts_repeats = cost.pilot or (plan.headroom < n and not cost.centered)
    work, cells = (n + p) * (p + 4) ** 2 // 16, (0 if windows.is_plain else n * p) + (parts - 1) * 4 * p * p
    long_work = _USUAL_ITERATIONS * work

    def directly(run: slice) -> None:
        limit = min(tol, _ACCURACY) / rounding_per_condition(p)
        kernel = partial(estimate_directly, windows.take(run), cost.centered, plan.rounding, limit)
        _write(kernel, run, matrices, locations, outcomes)

    def fill(run: slice | Ints, plan: Plan = plan, starts: tuple[Floats, ...] = starts) -> None:
        rows = windows.take(run)
        repeats = repeats_in(rows) if counts_repeats else np.empty((0, 2))
        first, centres, later = [_in_parts(part[run], parts) if len(part) else part for part in starts]
        kernel = partial(estimate, rows, cost, plan, repeats, first, centres, later)
        _write(kernel, run, each_ridge, matrices, locations, pilots, outcomes, iterations)

    def fill_all(plan: Plan) -> None:
        memory = cells + p * p + n * counts_repeats
        in_runs(partial(fill, plan=plan), count, long_work, memory, not plan.together)

    def fill_afresh(chosen: Ints) -> None:
        if len(chosen):
            cold, memory = partial(fill, starts=_starts_of(None, windows, cost)), (n + parts * p) * p
            in_runs(lambda run: cold(chosen[run]), len(chosen), long_work, memory, not plan.together)

    is_linear, is_located = cost.rho.kind == LINEAR, len(starts[0 if cost.centered else 1]) > 0
    if is_linear and not cost.ridged and start is None and max_iter and n > p:
        iterations[:] = 1
        in_runs(directly, count, work, max(cells, 1), in_lanes=False)
        fill_afresh(np.flatnonzero(outcomes != CONVERGED))
    elif is_located and plan.trust == NEAR and not (is_linear or cost.ridged):
        fill_all(plan._replace(unmeasured=True))
        fill_afresh(np.flatnonzero(outcomes > MAX_ITER))
    else:
        fill_all(plan)
    found = freeze(matrices), freeze(locations), freeze(iterations), freeze(outcomes)
    used = freeze(ridges) if isinstance(ridges, np.ndarray) else ridges
    return Covariances(*found, used, freeze(pilots) if has_pilots else None)


def _in_parts(items: NDArray[Any], parts: int) -> Floats:
    """Matrices or locations, as the kernels read them."""
    if parts > 1 and items.ndim == 3:
        return to_parts(items)
    return np.array(items, np.complex128 if parts > 1 else np.float64, order="C").view(np.float64)


def _write(kernel: Callable[..., None], run: slice | Ints, *outputs: NDArray[Any]) -> None:
    """Have a kernel fill in a run of each output that is not empty."""
    written = [output[run] if len(output) else output for output in outputs]
    for i, part in enumerate(written):
        if is_complex(part):
            written[i] = np.empty((len(part), *(2 * size for size in part.shape[1:])))
    kernel(*written)
    for output, part in zip(outputs, written, strict=True):
        # A slice of a real output was written in place.
        if part.base is not output and len(output):
            is_same = output.dtype == part.dtype
            output[run] = part if is_same else from_parts(part) if part.ndim == 3 else part.view(np.complex128)


def _ridges_of(ridge: Any, shape: tuple[int, ...]) -> float | Floats:
    """One number, or a flat array with one for each window, which for "auto" is yet to be filled in."""
    if isinstance(ridge, str):
        if ridge != "auto":
            raise ValueError(f'ridge must be a number or "auto", not {ridge!r}')
        return np.ones(math.prod(shape))
    if not isinstance(ridge, np.ndarray | list | tuple):
        return as_real(ridge, "ridge", at_least=0)
    if (ridges := as_floats(ridge, "ridge")).shape != shape or not (ridges > 0).all():
        raise ValueError(f"an array for ridge must be positive, and have the windows' leading shape {shape}")
    return ridges.flatten()


def _cost_of(loss: Loss, centered: Any, ridged: bool, p: int, parts: int) -> Cost:
    if not isinstance(loss, Loss):
        raise ValueError(f"loss must be one such as rg.Tyler() or rg.Gaussian(), not {loss!r}")
    if not isinstance(centered, bool | np.bool_):
        raise ValueError(f"centered must be True or False, not {centered!r}")
    rho = loss._rho(p)
    pilot = not centered and reach_of(loss, p) < (p + parts) * (1 + negligible(DOUBLE))
    return Cost(rho, loss.scale_invariant, bool(centered), ridged, pilot)


def _plan_of(windows: Windows, loss: Loss, cost: Cost, tol: float, max_iter: int, chooses: bool) -> Plan:
    n, p = windows.n, windows.parts * windows.p
    # Where the cost may have several minima, the answer is the one below the medians of all the rows.
    convex = cost.centered or cost.pilot or cost.rho.kind == LINEAR
    unique = convex or (cost.rho.kind == LOGARITHMIC and not cost.ridged)
    # A ridge cannot keep A from collapsing onto a row if the others pull with less than p. They get √(p·reach).
    reach = reach_of(loss, p) if cost.ridged and not loss.scale_invariant else 0.0
    return Plan(
        together=n * p > _MOST_CELLS_IN_A_LANE,
        sampled=convex and not cost.ridged,
        trust=NEAR if unique else tol,
        tol=tol,
        max_iter=max_iter,
        median_length=float(chdtri(p, 0.5)),
        headroom=math.sqrt(reach / p) if reach > p else math.inf,
        rounding=rounding_of(precision_of(windows.array), n, p, cost.ridged),
        parts=windows.parts,
        chooser=kernel_address(choose_ridge) if chooses else 0,
        unmeasured=False,
    )


def _starts_of(
    start: Covariances | ArrayLike | None, windows: Windows, cost: Cost
) -> tuple[Floats, Floats, Floats]:
    """The starts, locations and later starts that `estimate` takes."""
    shape, count, p = windows.shape, windows.count, windows.p
    no_matrices, no_locations = np.empty((0, p, p)), np.empty((0, p))
    if start is None:
        return no_matrices, no_locations, no_matrices
    batch = Batch.of(start.matrices if isinstance(start, Covariances) else start, "start")
    if is_complex(batch.array) and windows.parts == 1:
        raise ValueError("start is complex, but the windows are real")
    given = batch.shape if batch.count != 1 else ()
    if (
        batch.p != p
        or len(given) > len(shape)
        or any(a not in (1, b) for a, b in zip(given[::-1], shape[::-1], strict=False))
    ):
        raise ValueError(
            f"start must have shape {(*shape, p, p)}, or broadcast to it, but has shape {batch.array.shape}"
        )

    def flat(part: NDArray[Any], *item: int) -> Floats:
        return np.broadcast_to(part.reshape(*given, *item), (*shape, *item)).reshape(count, *item)

    matrices = flat(batch.array, p, p)
    if not isinstance(start, Covariances):
        require_all_definite(batch, np.flatnonzero(~np.isnan(batch.array[..., 0, 0])))
        return matrices, no_locations, no_matrices
    locations = no_locations if cost.centered else flat(start.locations, p)
    if cost.pilot and start.pilots is not None:
        return flat(start.pilots, p, p), locations, matrices
    return matrices, locations, no_matrices
