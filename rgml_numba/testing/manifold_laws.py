"""The laws of every Riemannian manifold. Each uses few operations, so that a partial manifold meets some."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from rgml_numba.core.validation import as_real
from rgml_numba.manifolds.dispatch import has
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.manifold import Manifold, require_manifold
from rgml_numba.manifolds.membership import dimension, is_point, is_tangent, project, random_tangent
from rgml_numba.manifolds.operations import (
    distance,
    exp,
    geodesic,
    inner,
    log,
    norm,
    retract,
    riemannian_gradient,
    transport,
)
from rgml_numba.manifolds.products import PRODUCTS
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.testing.geometry_laws import GEOMETRY_LAWS
from rgml_numba.testing.laws import laws_in, require, require_close, run_laws
from rgml_numba.testing.samples import ManifoldSample
from rgml_numba.testing.strategies import samples_on

_STEP = 1e-3


def check_manifold(M: Manifold, examples: int = 25, tol: float = 1e-8) -> tuple[str, ...]:
    """Raise an AssertionError that names each law that a manifold's operations break.

    The laws tie the operations to each other: `distance` is a metric, `exp` and `log` are inverses that agree
    with it and with `inner`, `transport` is an isometry, and so on. A law is left out if it needs an operation
    that M has not registered. An `spd.Geometry` must also obey the laws of the `spd` functions, on complex
    matrices too if it takes them. If it has no size, it is tried at several.

    Parameters
    ----------
    M
        The manifold. The laws are tried where `points` and `tangents` draw.
    examples
        How many examples to try each law on.
    tol
        The error, as a length on M, that the formulas of a manifold of your own may have.

    Returns
    -------
    tuple of str
        The laws that were tried.

    Examples
    --------
    >>> from rgml_numba import testing
    >>> class Squared(rg.Manifold):
    ...     pass
    >>> @rg.distance.register
    ... def _(M: Squared, x, y):
    ...     return float(np.square(x.matrices - y.matrices).sum())
    >>> testing.check_manifold(Squared(1))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: Squared(p=1, K=0) breaks
      the law that distance obeys the triangle inequality: ...
    """
    only, tol = st.just(require_manifold(M)), as_real(tol, "tol", at_least=0)
    if isinstance(M, Geometry):
        only = only if M.p else st.sampled_from([replace(M, p=p) for p in (3, 1, 2, 5)])
    places = samples_on(only) if type(M) in PRODUCTS else samples_on(only, (1.0, 10.0, 100.0), (0.0,), tol)
    return run_laws(M, MANIFOLD_LAWS + GEOMETRY_LAWS * isinstance(M, Geometry), places, examples)


def inner_is_symmetric_bilinear_and_positive(sample: ManifoldSample) -> None:
    M, x, factor = sample.M, sample.point(), 6 * sample.fraction() - 3
    u, v, w = (sample.tangent(x, draw) for draw in (1, 2, 3))
    expected = factor * inner(M, x, w, u) - inner(M, x, w, v)
    require_close(inner(M, x, factor * u - v, w), expected, sample.rounding, "⟨a·u − v, w⟩")
    require(inner(M, x, u, u) > 0 or not u.matrices.any(), f"⟨u, u⟩ is {inner(M, x, u, u):.9g}")


def norm_is_the_root_of_inner(sample: ManifoldSample) -> None:
    M, x = sample.M, sample.point()
    u = sample.tangent(x)
    require_close(norm(M, x, u), _length(M, x, u), (1e-12 + sample.tol) * _length(M, x, u), "norm(u)")


def distance_is_symmetric_and_zero_only_from_a_point_to_itself(sample: ManifoldSample) -> None:
    M, x, y = sample.M, sample.point(0), sample.point(1)
    # A formula that takes the root of a rounded square has half the digits here.
    require_close(distance(M, x, x), 0.0, sample.rounding + 100 * sample.tol, "d(x, x)")
    require_close(distance(M, y, x), distance(M, x, y), sample.rounding + 1e-10, "d(y, x)")
    require(distance(M, x, y) > 0 or np.allclose(x.matrices, y.matrices), f"d(x, y) is {distance(M, x, y):.9g}")


def distance_obeys_the_triangle_inequality(sample: ManifoldSample) -> None:
    M, (x, y, z) = sample.M, map(sample.point, range(3))
    shortest, middle, longest = sorted(distance(M, a, b) for a, b in ((x, y), (y, z), (z, x)))
    finding = f"a triangle has sides {shortest:.9g}, {middle:.9g} and {longest:.9g}"
    require(longest <= shortest + middle + sample.rounding, finding)


def operations_give_points(sample: ManifoldSample) -> None:
    for name, point in points_reached(sample).items():
        require(is_point(sample.M, point), f"is_point refuses the result of {name}")


def operations_give_tangents(sample: ManifoldSample) -> None:
    for name, u in tangents_reached(sample).items():
        require(is_tangent(sample.M, sample.point(), u), f"is_tangent refuses the result of {name}")


def random_tangent_has_unit_length(sample: ManifoldSample) -> None:
    M, x = sample.M, sample.point()
    u = random_tangent(M, x, sample.seed)
    require_close(_length(M, x, u), float(u.matrices.any()), sample.rounding, "its length")


def dimension_counts_the_independent_tangents(sample: ManifoldSample) -> None:
    M, x, claimed = sample.M, sample.point(), dimension(sample.M)
    scales = np.sqrt(np.abs(x.matrices.diagonal(0, 1, 2))) if sample.log_units else np.ones(M.shape[:2])
    units = scales[:, :, None] * scales[:, None, :]
    if sample.condition <= 100 and claimed <= 100:
        draws = [(sample.tangent(x, draw).matrices / units).ravel() for draw in range(claimed + 3)]
        require_close(claimed, np.linalg.matrix_rank(draws, rtol=1e-9), 0, "the dimension")


def project_fixes_tangents_and_its_own_results(sample: ManifoldSample) -> None:
    M, x = sample.M, sample.point()
    for u in (sample.tangent(x), project(M, x, sample.rng(2).standard_normal(M.shape))):
        gap = _length(M, x, project(M, x, u.matrices) - u)
        require_close(gap, 0.0, sample.rounding * (1 + _length(M, x, u)), "‖project(u) − u‖")


def riemannian_gradient_represents_the_euclidean_one(sample: ManifoldSample) -> None:
    M, x = sample.M, sample.point()
    u, euclidean = sample.tangent(x), sample.rng(2).standard_normal(M.shape)
    if type(M) in PRODUCTS:
        whitener = np.linalg.inv(np.linalg.cholesky(x.matrices))
        euclidean = whitener.mT @ euclidean @ whitener
    slope = inner(M, x, riemannian_gradient(M, x, euclidean), u)
    # A·G·A cancels twice over, so its rounding error grows faster than the condition number.
    allowed = sample.rounding * max(1, sample.condition**0.75)
    require_close(slope, np.vdot(euclidean, u.matrices), allowed, "⟨riemannian_gradient(G), u⟩")


def exp_leaves_x_with_velocity_u(sample: ManifoldSample) -> None:
    _require_velocity(sample, exp)


def retract_leaves_x_with_velocity_u(sample: ManifoldSample) -> None:
    _require_velocity(sample, retract)


def exp_and_log_are_inverses(sample: ManifoldSample) -> None:
    M, x, allowed = sample.M, sample.point(), 30 * sample.rounding
    u = sample.tangent(x)
    require_close(_length(M, x, log(M, x, exp(M, x, u)) - u), 0.0, allowed, "‖log(exp(u)) − u‖")


def exp_goes_as_far_as_its_tangent_is_long(sample: ManifoldSample) -> None:
    M, x = sample.M, sample.point()
    u = sample.tangent(x)
    require_close(distance(M, x, exp(M, x, u)), _length(M, x, u), 30 * sample.rounding, "d(x, exp(u))")


def log_is_as_long_as_the_distance(sample: ManifoldSample) -> None:
    M, x, y = sample.M, sample.point(0), sample.point(1)
    require_close(_length(M, x, log(M, x, y)), distance(M, x, y), 10 * sample.rounding + 1e-10, "‖log(x, y)‖")


def exp_of_part_of_log_divides_the_distance(sample: ManifoldSample) -> None:
    M, x, t = sample.M, sample.point(), sample.fraction()
    y = exp(M, x, sample.tangent(x))
    _require_division(sample, x, y, exp(M, x, t * log(M, x, y)), 30 * sample.rounding)


def geodesic_divides_the_distance(sample: ManifoldSample) -> None:
    x, y = sample.point(0), sample.point(1)
    _require_division(sample, x, y, geodesic(sample.M, x, y, sample.fraction()), 10 * sample.rounding + 1e-10)


def transport_is_an_isometry_that_going_back_undoes(sample: ManifoldSample) -> None:
    M, x, allowed = sample.M, sample.point(), 100 * sample.rounding
    u, v = sample.tangent(x, 1), sample.tangent(x, 2)
    y = exp(M, x, sample.tangent(x, 3)) if has(M, exp) else sample.point(1)
    moved_u, moved_v = transport(M, x, y, u), transport(M, x, y, v)
    require_close(inner(M, y, moved_u, moved_v), inner(M, x, u, v), allowed, "⟨u, v⟩ after transport")
    require_close(_length(M, x, transport(M, y, x, moved_u) - u), 0.0, allowed, "the gap after going back")


def transport_carries_the_velocity_of_the_geodesic(sample: ManifoldSample) -> None:
    M, x = sample.M, sample.point()
    y = exp(M, x, u := sample.tangent(x))
    gap = _length(M, y, transport(M, x, y, u) + log(M, y, x))
    require_close(gap, 0.0, 100 * sample.rounding, "‖transport(log(x, y)) + log(y, x)‖")


MANIFOLD_LAWS = laws_in(globals(), ManifoldSample)


def points_reached(sample: ManifoldSample) -> dict[str, Point]:
    """The result of each registered operation that gives a point."""
    M, x = sample.M, sample.point()
    u = sample.tangent(x)
    arguments: dict[Any, Any] = {exp: [u], retract: [u], geodesic: [sample.point(1), sample.fraction()]}
    reached = {step.__name__: step(M, x, *rest) for step, rest in arguments.items() if has(M, step)}
    return {"random_point": x, **reached}


def tangents_reached(sample: ManifoldSample) -> dict[str, Tangent]:
    """The result of each registered operation that gives a tangent, at the sample's first point."""
    M, x, y, ambient = sample.M, sample.point(0), sample.point(1), sample.rng(2).standard_normal(sample.M.shape)
    arguments: dict[Any, Any] = {
        project: [x, ambient],
        riemannian_gradient: [x, ambient],
        log: [x, y],
        transport: [y, x, sample.tangent(y)],
    }
    reached = {step.__name__: step(M, *rest) for step, rest in arguments.items() if has(M, step)}
    return {"random_tangent": sample.tangent(x), **reached}


def _length(M: Manifold, x: Point, u: Tangent) -> float:
    return math.sqrt(max(inner(M, x, u, u), 0.0))


def _require_velocity(sample: ManifoldSample, step: Callable[[Manifold, Point, Tangent], Point]) -> None:
    """In the entries of the matrices, so that it needs no other operation."""
    x = sample.point()
    u = sample.tangent(x)
    back, start, ahead = (step(sample.M, x, t * u).matrices for t in (-_STEP, 0.0, _STEP))
    size, speed = np.abs(x.matrices).max(), np.abs(u.matrices).max()
    require_close(start, x.matrices, sample.rounding * size, "an entry after a step of 0")
    allowed = 100 * _STEP**2 * (speed + size) + sample.rounding * size / _STEP
    require_close((ahead - back) / (2 * _STEP), u.matrices, allowed, "an entry of the velocity")


def _require_division(sample: ManifoldSample, x: Point, y: Point, between: Point, allowed: float) -> None:
    t, whole = sample.fraction(), distance(sample.M, x, y)
    for end, share in ((x, t), (y, 1 - t)):
        slack = allowed + 100 * sample.tol * (share == 0)
        require_close(
            distance(sample.M, end, between), share * whole, slack, f"at t = {t:.2f}, a part's length"
        )
