"""Certificates for a point of a problem and for a fitted metric."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.generic import Supervised, fit
from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Floats, Rows, Seed
from rgml_numba.covariance.losses import BUILT_IN_LOSSES
from rgml_numba.data import boundary
from rgml_numba.linalg.definite import congruence
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.membership import is_point, require_member
from rgml_numba.manifolds.products import matrices_of, require_point
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.certificates.anchor import Anchor, NoProofError
from rgml_numba.methods.rgml.certificates.convexity import REACH, least_curvature
from rgml_numba.methods.rgml.divergences import has_kernel
from rgml_numba.methods.rgml.method import RGML, draw_sample
from rgml_numba.methods.rgml.pairs.blocks import class_pairs, target_factors
from rgml_numba.methods.rgml.problem import Problem, manifold
from rgml_numba.methods.rgml.solving import MAX_ITER, BlockDescent, solve_problem, whitened_problem
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.objective import Objective
from rgml_numba.solvers.solution import Status

ANCHOR_TOL = 1e-11
_COPIES = 7
"""Of the differences, which the proof holds at once."""
_MARGIN = 1.01
"""Covers the arithmetic that adds up the bound."""


@storable("rgml.Certificate")
@dataclass(frozen=True)
class Certificate:
    """What `certify` has proved. It is true if the bound is finite.

    Parameters
    ----------
    bound
        The Riemannian distance to the exact minimiser is at most this. It is infinite if nothing was proved.
    message
        The result in a sentence, with the cause if the bound is infinite.
    curvature
        A lower bound on the eigenvalues of the Hessian at the minimiser, or 0.

    Examples
    --------
    >>> print(rg.Certificate(0.25, "within 0.25 of the exact minimiser"))
    within 0.25 of the exact minimiser
    """

    bound: float
    message: str
    curvature: float = 0.0

    def __bool__(self) -> bool:
        return self.bound < math.inf

    def __str__(self) -> str:
        return self.message


def certify_point(problem: Problem | Objective, x: Point) -> Certificate:
    """`certify` for a problem."""
    if isinstance(problem, Objective):
        require_member(problem.M, x)
        return no_bound("nothing is known of an Objective between the points where it is called")
    _require_room(sum(map(len, problem.data.groups)), manifold(problem).p)
    return _certify(problem, matrices_of(manifold(problem), x, Point, "x"), np.eye(manifold(problem).p))


def certify_fit(metric: Metric, X: Any, y: Any, seed: Seed, sample_weight: ArrayLike | None) -> Certificate:
    """`certify` for a metric."""
    if not isinstance(metric.method, RGML):
        fitter = "no stored method" if metric.method is None else type(metric.method).__name__
        raise ValueError(f"only a metric that RGML fitted can be certified: this one has {fitter}")
    if not (metric.solution and metric.solution.point):
        raise ValueError("this metric holds no solution: certify the one that `fit` returned")
    found: Certificate = boundary.fit(_Redraw(), X, y, seed=seed, sample_weight=sample_weight, start=metric)
    return found


class _Redraw(Supervised[Any]):
    """Passes for a method, so that X and y are read just as `fit` read them. `start` is the metric."""

    builds_on_start: ClassVar[bool] = True


@fit.register
def _certify_metric(
    method: _Redraw, X: Rows, y: Any, *, seed: Seed, sample_weight: Floats | None, start: Any
) -> Certificate:
    options, matrices = start.method, start.solution.point.matrices
    sample, _ = draw_sample(options, X, y, as_seed(seed), sample_weight)
    blocks, p = sample.blocks, sample.rows.shape[1]
    drawn, stored = (np.eye(p) if basis is None else basis for basis in (sample.basis, start.basis))
    same_basis = drawn.shape == stored.shape and np.allclose(drawn, stored)
    if not same_basis or matrices.shape[1] != p or len(matrices) not in (1, 1 + blocks.class_count):
        raise ValueError("the metric was not fitted on this X and y: their classes or usable columns differ")
    _require_room(sum(len(class_pairs(blocks, k)) for k in range(blocks.class_count)), p)
    # The fit solved the whitened problem, where rounding is far smaller than in the table's own coordinates.
    return _certify(whitened_problem(blocks, options), matrices, target_factors(blocks)[1])


@np.errstate(all="ignore")
def _certify(problem: Problem, matrices: Floats, transform: Floats) -> Certificate:
    """`matrices` are a point's, or its centre alone, in coordinates that `transform` takes to the problem's."""
    M = replace(manifold(problem), K=len(matrices) - 1)
    with blas_guard(True):
        try:
            start = congruence(transform[None], matrices) if is_point(M, matrices) else None
            if type(problem.loss) not in BUILT_IN_LOSSES or not has_kernel(problem.divergence):
                raise NoProofError("the proof covers only the built-in losses and divergences")
            anchor = Anchor(problem, _propose_anchor(problem, start))
            distance = 0.0 if start is None else _distance(anchor, M, matrices, transform)
            curvature, radius = curvature_and_radius(anchor, enough=distance / 2)
        except ValueError as error:
            return no_bound(str(error))
        if start is None:
            # Only now is a singular x the caller's fault: with no minimiser, it is where a solver ends.
            distance = _distance(anchor, M, matrices, transform)
    return certificate_of(distance + radius, curvature)


def _distance(anchor: Anchor, M: Manifold, matrices: Floats, transform: Floats) -> float:
    return float(np.linalg.norm(anchor.distance_bounds(require_point(M, matrices).matrices, transform)))


def certificate_of(distance: float, curvature: float) -> Certificate:
    """From a bound whose last sums were rounded."""
    if not (bound := _MARGIN * float(distance)) < math.inf:
        return no_bound("x is too far from the minimiser, or too near singular, for float64")
    # Two digits are shown, so they are rounded up.
    unit = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return Certificate(bound, f"within {math.ceil(bound / unit) * unit:.2g} of the exact minimiser", curvature)


def curvature_and_radius(
    anchor: Anchor, fixed_center: bool = False, enough: float = 0.0
) -> tuple[float, float]:
    """The least curvature near an anchor, and a radius about it that holds the minimiser.

    No time is spent on shrinking a radius that is small `enough`.
    """
    gradient = anchor.gradient_bound(fixed_center)
    curvature = least_curvature(anchor, fixed_center, gradient / min(enough, REACH / 2) if enough else math.inf)
    if not gradient < REACH * curvature:
        raise NoProofError(
            f"the cost is too flat, or has no minimiser: where the solver ends, its gradient may be "
            f"{gradient:.2g} and its curvature as low as {curvature:.2g}"
        )
    return curvature, gradient / curvature


def _propose_anchor(problem: Problem, start: Floats | None) -> Point:
    """The proof does not rest on the solver: a poor anchor only makes the bound larger."""
    found, solve = [], partial(solve_problem, BlockDescent(), problem, ANCHOR_TOL, MAX_ITER)
    if start is not None:
        with suppress(ValueError):
            found.append(solve(start))
    if not (found and found[0].converged):
        found.append(solve(None))
    best = min(found, key=lambda solution: solution.gradient_norm)
    if best.status is Status.NO_MINIMISER:
        raise NoProofError(best.message)
    if best.point is None or not is_point(manifold(problem), best.point):
        raise NoProofError("the solver ends at matrices that are singular in float64")
    return best.point


def _require_room(count: int, p: int) -> None:
    require_memory(_COPIES * 8 * count * p, f"a certificate for {count:,} pairs", "fit with a smaller n_pairs")


def no_bound(cause: str) -> Certificate:
    """The certificate of a proof that failed."""
    return Certificate(math.inf, f"no bound can be shown: {cause}")
