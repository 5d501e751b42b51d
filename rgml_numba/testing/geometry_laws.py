"""The laws of the `spd` functions in any geometry. Each is tried on complex matrices too, if it takes them."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from rgml_numba import spd
from rgml_numba.core.values import Floats
from rgml_numba.linalg.hermitian import adjoint
from rgml_numba.testing.laws import laws_in, require, require_close
from rgml_numba.testing.samples import ManifoldSample, definite

_COUNT, _STEP = 4, 1e-4


def a_stack_gives_what_its_matrices_give_alone(sample: ManifoldSample) -> None:
    for g, A, B, close in _cases(sample):
        close(g.distance(A, B), list(map(g.distance, A, B)), "a distance")
        close(g.geodesic(A, B, 0.3), [g.geodesic(a, b, 0.3) for a, b in zip(A, B, strict=True)], "a geodesic")


def log_is_the_velocity_of_a_shortest_geodesic(sample: ManifoldSample) -> None:
    for g, A, B, close in _cases(sample):
        t, U, whole = sample.fraction(), g.log(A, B), g.distance(A, B)
        close(between := g.geodesic(A, B, t), g.exp(A, t * U), "the geodesic")
        close(g.exp(A, U), B, "exp(log(B))")
        close([g.distance(A, between), g.distance(B, between)], [t * whole, (1 - t) * whole], "a part's length")
        # A step that is short beside A, whatever the geometry's unit of length.
        step = _STEP / (1 + np.abs(np.linalg.solve(A, U)).max())
        velocity = (g.exp(A, step * U) - g.exp(A, -step * U)) / (2 * step)
        close(velocity, U, "the velocity", _STEP + sample.rounding / step)


def tangent_vectors_are_the_coordinates_of_log_and_as_long_as_the_distance(sample: ManifoldSample) -> None:
    for g, A, B, close in _cases(sample):
        close(vectors := g.tangent_vectors(B, A), g.coordinates(A, g.log(A, B)), "a tangent vector")
        close(np.linalg.norm(vectors, axis=1), g.distance(B, A), "its length")
        close(g.coordinates(A, A - 2 * B), g.coordinates(A, A) - 2 * g.coordinates(A, B), "those of A − 2B")
        close(g.from_tangent_vectors(vectors, A), B, "its inverse")


def the_mean_and_the_median_have_no_gradient(sample: ManifoldSample) -> None:
    for g, A, _, close in _cases(sample):
        weights = sample.rng(3).dirichlet(np.full(_COUNT, 3.0))
        vectors = g.tangent_vectors(A, g.mean(A, weights))
        close(weights[0] * vectors[0], -weights[1:] @ vectors[1:], "one matrix's pull on the mean")
        lengths = np.linalg.norm(vectors := g.tangent_vectors(A, g.median(A, weights)), axis=1)
        apart = lengths > 1e-6 * (1 + lengths.max())
        pull = np.linalg.norm(weights[apart] / lengths[apart] @ vectors[apart])
        require(pull <= weights[~apart].sum() + 1e-5, f"the pull on the median is {pull:.3g}")


def recenter_moves_the_mean_to_the_identity(sample: ManifoldSample) -> None:
    for g, A, B, close in _cases(sample):
        # Near to each other and of the identity's size, so that none is moved past a singular matrix.
        near = np.eye(sample.M.p) + (A / np.abs(A).max() + B[0] / np.abs(B[0]).max()) / (4 * sample.M.p)
        close(g.mean(g.recenter(near)), np.eye(sample.M.p), "the new mean")


def certify_mean_bounds_the_distance_to_the_mean(sample: ManifoldSample) -> None:
    for g, A, B, _ in _cases(sample):
        for t in 0.0, 1e-4, 1.0:
            wrong = g.geodesic(mean := g.mean(A), B[0], t)
            bound, gap = g.certify_mean(A, wrong).bound, g.distance(wrong, mean)
            require(gap <= bound + sample.rounding * (1 + gap), f"a matrix {gap:.9g} away gets {bound:.9g}")


GEOMETRY_LAWS = laws_in(globals(), ManifoldSample)


def _cases(sample: ManifoldSample) -> Iterator[tuple[Any, Floats, Floats, Callable[..., None]]]:
    """The `spd` functions in the sample's geometry, two stacks, and a test that two arrays are close."""
    geometry: Any = sample.M
    functions = SimpleNamespace(
        **{name: partial(getattr(spd, name), geometry=geometry) for name in spd.__all__}
    )
    rng, p = sample.rng(400), sample.M.p
    stacks = np.array([definite(rng, p, sample.condition, sample.structure) for _ in range(2 * _COUNT)])
    stacks *= np.exp(rng.uniform(-1, 1, (len(stacks), 1, 1)))

    def close(found: Any, expected: Any, what: str, share: float = 10 * sample.rounding) -> None:
        require_close(found, expected, share * (1 + np.abs(expected).max()), what)

    yield functions, stacks[:_COUNT], stacks[_COUNT:], close
    if geometry.takes_complex:
        turns = np.linalg.qr(rng.standard_normal((len(stacks), p, 2 * p)).view(complex)).Q
        stacks = turns @ stacks @ adjoint(turns)
        yield functions, stacks[:_COUNT], stacks[_COUNT:], close
