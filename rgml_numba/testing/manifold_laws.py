"""The laws of every Riemannian manifold. Each uses few operations, so that a partial manifold meets some."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from rgml_numba.core.validation import as_real
from rgml_numba.manifolds.manifold import Manifold, has, require_manifold
from rgml_numba.manifolds.membership import (
    dimension,
    is_point,
    is_tangent,
    project,
    random_tangent,
)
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
from rgml_numba.testing.laws import require, require_close, run_laws
from rgml_numba.testing.scenes import Scene
from rgml_numba.testing.strategies import scenes_on

_STEP = 1e-3


def check_manifold(M: Manifold, examples: int = 25, tol: float = 1e-8) -> tuple[str, ...]:
    """Raise an AssertionError that names each law that a manifold's operations break.

    The laws tie the operations to each other: `distance` is a metric, `exp` and `log` are inverses that agree
    with it and with `inner`, `transport` is an isometry, and so on. A law is left out if it needs an operation
    that M has not registered.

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
    places = scenes_on(only) if type(M) in PRODUCTS else scenes_on(only, (1.0, 10.0, 100.0), (0.0,), tol)
    return run_laws(M, MANIFOLD_LAWS, places, examples)


def inner_is_symmetric_bilinear_and_positive(scene: Scene) -> None:
    M, x, factor = scene.M, scene.point(), 6 * scene.fraction() - 3
    u, v, w = (scene.tangent(x, draw) for draw in (1, 2, 3))
    expected = factor * inner(M, x, w, u) - inner(M, x, w, v)
    require_close(inner(M, x, factor * u - v, w), expected, scene.rounding, "⟨a·u − v, w⟩")
    require(inner(M, x, u, u) > 0 or not u.matrices.any(), f"⟨u, u⟩ is {inner(M, x, u, u):.9g}")


def norm_is_the_root_of_inner(scene: Scene) -> None:
    M, x = scene.M, scene.point()
    u = scene.tangent(x)
    require_close(norm(M, x, u), _length(M, x, u), (1e-12 + scene.tol) * _length(M, x, u), "norm(u)")


def distance_is_symmetric_and_zero_only_from_a_point_to_itself(scene: Scene) -> None:
    M, x, y = scene.M, scene.point(0), scene.point(1)
    # A formula that takes the root of a rounded square has half the digits here.
    require_close(distance(M, x, x), 0.0, scene.rounding + 100 * scene.tol, "d(x, x)")
    require_close(distance(M, y, x), distance(M, x, y), scene.rounding + 1e-10, "d(y, x)")
    require(distance(M, x, y) > 0 or np.allclose(x.matrices, y.matrices), f"d(x, y) is {distance(M, x, y):.9g}")


def distance_obeys_the_triangle_inequality(scene: Scene) -> None:
    M, (x, y, z) = scene.M, map(scene.point, range(3))
    shortest, middle, longest = sorted(distance(M, a, b) for a, b in ((x, y), (y, z), (z, x)))
    finding = f"a triangle has sides {shortest:.9g}, {middle:.9g} and {longest:.9g}"
    require(longest <= shortest + middle + scene.rounding, finding)


def operations_give_points(scene: Scene) -> None:
    for name, point in points_reached(scene).items():
        require(is_point(scene.M, point), f"is_point refuses the result of {name}")


def operations_give_tangents(scene: Scene) -> None:
    for name, u in tangents_reached(scene).items():
        require(is_tangent(scene.M, scene.point(), u), f"is_tangent refuses the result of {name}")


def random_tangent_has_unit_length(scene: Scene) -> None:
    M, x = scene.M, scene.point()
    u = random_tangent(M, x, scene.seed)
    require_close(_length(M, x, u), float(u.matrices.any()), scene.rounding, "its length")


def dimension_counts_the_independent_tangents(scene: Scene) -> None:
    M, x, claimed = scene.M, scene.point(), dimension(scene.M)
    scales = np.sqrt(np.abs(x.matrices.diagonal(0, 1, 2))) if scene.log_units else np.ones(M.shape[:2])
    units = scales[:, :, None] * scales[:, None, :]
    if scene.condition <= 100 and claimed <= 100:
        draws = [(scene.tangent(x, draw).matrices / units).ravel() for draw in range(claimed + 3)]
        require_close(claimed, np.linalg.matrix_rank(draws, rtol=1e-9), 0, "the dimension")


def project_fixes_tangents_and_its_own_results(scene: Scene) -> None:
    M, x = scene.M, scene.point()
    for u in (scene.tangent(x), project(M, x, scene.rng(2).standard_normal(M.shape))):
        gap = _length(M, x, project(M, x, u.matrices) - u)
        require_close(gap, 0.0, scene.rounding * (1 + _length(M, x, u)), "‖project(u) − u‖")


def riemannian_gradient_represents_the_euclidean_one(scene: Scene) -> None:
    M, x = scene.M, scene.point()
    u, euclidean = scene.tangent(x), scene.rng(2).standard_normal(M.shape)
    if type(M) in PRODUCTS:
        whitener = np.linalg.inv(np.linalg.cholesky(x.matrices))
        euclidean = whitener.mT @ euclidean @ whitener
    slope = inner(M, x, riemannian_gradient(M, x, euclidean), u)
    # A·G·A cancels twice over, so its rounding error grows faster than the condition number.
    allowed = scene.rounding * max(1, scene.condition**0.75)
    require_close(slope, np.vdot(euclidean, u.matrices), allowed, "⟨riemannian_gradient(G), u⟩")


def exp_leaves_x_with_velocity_u(scene: Scene) -> None:
    _require_velocity(scene, exp)


def retract_leaves_x_with_velocity_u(scene: Scene) -> None:
    _require_velocity(scene, retract)


def exp_and_log_are_inverses(scene: Scene) -> None:
    M, x, allowed = scene.M, scene.point(), 30 * scene.rounding
    u = scene.tangent(x)
    require_close(_length(M, x, log(M, x, exp(M, x, u)) - u), 0.0, allowed, "‖log(exp(u)) − u‖")


def exp_goes_as_far_as_its_tangent_is_long(scene: Scene) -> None:
    M, x = scene.M, scene.point()
    u = scene.tangent(x)
    require_close(distance(M, x, exp(M, x, u)), _length(M, x, u), 30 * scene.rounding, "d(x, exp(u))")


def log_is_as_long_as_the_distance(scene: Scene) -> None:
    M, x, y = scene.M, scene.point(0), scene.point(1)
    require_close(_length(M, x, log(M, x, y)), distance(M, x, y), 10 * scene.rounding + 1e-10, "‖log(x, y)‖")


def exp_of_part_of_log_divides_the_distance(scene: Scene) -> None:
    M, x, t = scene.M, scene.point(), scene.fraction()
    y = exp(M, x, scene.tangent(x))
    _require_division(scene, x, y, exp(M, x, t * log(M, x, y)), 30 * scene.rounding)


def geodesic_divides_the_distance(scene: Scene) -> None:
    x, y = scene.point(0), scene.point(1)
    _require_division(scene, x, y, geodesic(scene.M, x, y, scene.fraction()), 10 * scene.rounding + 1e-10)


def transport_is_an_isometry_that_going_back_undoes(scene: Scene) -> None:
    M, x, allowed = scene.M, scene.point(), 100 * scene.rounding
    u, v = scene.tangent(x, 1), scene.tangent(x, 2)
    y = exp(M, x, scene.tangent(x, 3)) if has(M, exp) else scene.point(1)
    moved_u, moved_v = transport(M, x, y, u), transport(M, x, y, v)
    require_close(inner(M, y, moved_u, moved_v), inner(M, x, u, v), allowed, "⟨u, v⟩ after transport")
    require_close(_length(M, x, transport(M, y, x, moved_u) - u), 0.0, allowed, "the gap after going back")


def transport_carries_the_velocity_of_the_geodesic(scene: Scene) -> None:
    M, x = scene.M, scene.point()
    y = exp(M, x, u := scene.tangent(x))
    gap = _length(M, y, transport(M, x, y, u) + log(M, y, x))
    require_close(gap, 0.0, 100 * scene.rounding, "‖transport(log(x, y)) + log(y, x)‖")


MANIFOLD_LAWS = (
    inner_is_symmetric_bilinear_and_positive,
    norm_is_the_root_of_inner,
    distance_is_symmetric_and_zero_only_from_a_point_to_itself,
    distance_obeys_the_triangle_inequality,
    operations_give_points,
    operations_give_tangents,
    random_tangent_has_unit_length,
    dimension_counts_the_independent_tangents,
    project_fixes_tangents_and_its_own_results,
    riemannian_gradient_represents_the_euclidean_one,
    exp_leaves_x_with_velocity_u,
    retract_leaves_x_with_velocity_u,
    exp_and_log_are_inverses,
    exp_goes_as_far_as_its_tangent_is_long,
    log_is_as_long_as_the_distance,
    exp_of_part_of_log_divides_the_distance,
    geodesic_divides_the_distance,
    transport_is_an_isometry_that_going_back_undoes,
    transport_carries_the_velocity_of_the_geodesic,
)


def points_reached(scene: Scene) -> dict[str, Point]:
    """The result of each registered operation that gives a point."""
    M, x = scene.M, scene.point()
    u = scene.tangent(x)
    arguments: dict[Any, Any] = {exp: [u], retract: [u], geodesic: [scene.point(1), scene.fraction()]}
    reached = {step.__name__: step(M, x, *rest) for step, rest in arguments.items() if has(M, step)}
    return {"random_point": x, **reached}


def tangents_reached(scene: Scene) -> dict[str, Tangent]:
    """The result of each registered operation that gives a tangent, at the scene's first point."""
    M, x, y, ambient = scene.M, scene.point(0), scene.point(1), scene.rng(2).standard_normal(scene.M.shape)
    arguments: dict[Any, Any] = {
        project: [x, ambient],
        riemannian_gradient: [x, ambient],
        log: [x, y],
        transport: [y, x, scene.tangent(y)],
    }
    reached = {step.__name__: step(M, *rest) for step, rest in arguments.items() if has(M, step)}
    return {"random_tangent": scene.tangent(x), **reached}


def _length(M: Manifold, x: Point, u: Tangent) -> float:
    return math.sqrt(max(inner(M, x, u, u), 0.0))


def _require_velocity(scene: Scene, step: Callable[[Manifold, Point, Tangent], Point]) -> None:
    """In the entries of the matrices, so that it needs no other operation."""
    x = scene.point()
    u = scene.tangent(x)
    back, start, ahead = (step(scene.M, x, t * u).matrices for t in (-_STEP, 0.0, _STEP))
    size, speed = np.abs(x.matrices).max(), np.abs(u.matrices).max()
    require_close(start, x.matrices, scene.rounding * size, "an entry after a step of 0")
    allowed = 100 * _STEP**2 * (speed + size) + scene.rounding * size / _STEP
    require_close((ahead - back) / (2 * _STEP), u.matrices, allowed, "an entry of the velocity")


def _require_division(scene: Scene, x: Point, y: Point, between: Point, allowed: float) -> None:
    t, whole = scene.fraction(), distance(scene.M, x, y)
    for end, share in ((x, t), (y, 1 - t)):
        slack = allowed + 100 * scene.tol * (share == 0)
        require_close(distance(scene.M, end, between), share * whole, slack, f"at t = {t:.2f}, a part's length")
