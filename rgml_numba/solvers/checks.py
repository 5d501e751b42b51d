"""Numerical checks of a gradient, a retraction and geodesic convexity.

Each measures errors that would be zero or negative in exact arithmetic, and what rounding can account for.
A cost's own rounding error is measured, as its scatter about a polynomial along a short geodesic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_generator, as_real
from rgml_numba.core.values import ArrayValue, Floats, Seed, freeze
from rgml_numba.linalg.definite import NOISE, congruence, symmetric_part
from rgml_numba.linalg.jacobi import EPSILON
from rgml_numba.manifolds.operations import distance, exp, inner, norm, project, retract
from rgml_numba.manifolds.products import (
    Manifold,
    matrices_of,
    new_point,
    random_point,
    random_tangent,
    require_point,
)
from rgml_numba.manifolds.values import Point, Tangent

_Cost: TypeAlias = Callable[[Point], float]
_Curve: TypeAlias = Callable[[float], float]

_DIRECTIONS = 4
_WIDTHS = (3e-1, 3e-2, 3e-3, 3e-4, 3e-5)
_NODES, _DEGREE = 17, 6
_MARGIN = 40
"""Times a fit's scatter. Its slope at these nodes is off by more than that about once in 10⁸."""
_MOST_NOISE = 0.01
"""The share of a cost that may be put down to rounding. Without a cap, pure noise would pass every check."""


@storable("rgml.Check")
@dataclass(frozen=True, eq=False)
class Check(ArrayValue):
    """A verdict and its evidence: it passes when no trial's error is above that trial's allowance."""

    passed: bool
    message: str
    errors: Floats
    allowances: Floats

    def __bool__(self) -> bool:
        return self.passed


def check_gradient(
    M: Manifold,
    f: Callable[[Point], float],
    grad: Callable[[Point], Tangent],
    x: Point,
    seed: Seed = 0,
    *,
    tol: float = 1e-6,
) -> Check:
    """Whether grad(x) is tangent, and ⟨grad(x), u⟩ = d/dt f(Exp_x(t·u)) at t = 0, to within tol·‖grad(x)‖.

    The unit directions u are the gradient's own and a few random ones.
    """
    at, generator, tol = require_point(M, x), as_generator(seed), as_real(tol, "tol", at_least=0)
    given = matrices_of(M, grad(x), Tangent, "grad(x)")
    gradient = project(M, x, given)
    length, rounding = norm(M, x, gradient), float(at.rounding().max()) + NOISE
    directions = {f"random direction {i}": random_tangent(M, x, generator) for i in range(_DIRECTIONS)}
    if length > 0:
        directions["the gradient"] = project(M, x, gradient / length)
    trials = []
    for name, u in directions.items():
        slope, uncertainty = _slope(_along(M, f, x, u), tol * length, rounding)
        claimed = inner(M, x, gradient, u)
        finding = f"along {name}, f has slope {slope:.9g} and grad gives {claimed:.9g}"
        trials.append(_Trial(abs(slope - claimed), (tol + rounding) * length + uncertainty, finding))
    normal = float(np.linalg.norm(at.whiten(given - gradient.matrices)))
    finding = f"grad(x) has a part of norm {normal:.3g} that is not tangent"
    trials.append(_Trial(normal, max(trial.allowance for trial in trials), finding))
    return _verdict("the gradient", trials)


def check_retraction(
    M: Manifold, x: Point, seed: Seed = 0, *, retraction: Callable[[Manifold, Point, Tangent], Point] = retract
) -> Check:
    """Whether R_x(t·u) lies on M, and d(R_x(t·u), Exp_x(t·u)) = O(t³): a retraction of second order."""
    at, generator = require_point(M, x), as_generator(seed)
    rounding = float(np.linalg.norm(at.rounding())) + NOISE
    steps = [0.25 / 2**halving for halving in range(12)] + [0.0]
    trials = []
    for _ in range(_DIRECTIONS):
        u = random_tangent(M, x, generator)
        reached = [retraction(M, x, t * u) for t in steps]
        try:
            for point in reached:
                require_point(M, point, "its result")
        except ValueError as error:
            return _verdict("the retraction", [_Trial(math.inf, rounding, str(error))])
        gaps = [distance(M, exp(M, x, t * u), point) for t, point in zip(steps, reached, strict=True)]
        # The two longest steps set the constant of t³, which a lower order soon outgrows.
        constant = 2 * max(gaps[0] / steps[0] ** 3, gaps[1] / steps[1] ** 3)
        trials += [
            _Trial(gap, constant * t**3 + rounding, f"a step of {t:.3g} ends {gap:.3g} from the geodesic's")
            for t, gap in zip(steps[2:], gaps[2:], strict=True)
        ]
    return _verdict("the retraction", trials)


def check_geodesic_convexity(
    M: Manifold, f: Callable[[Point], float], seed: Seed = 0, *, around: Point | None = None, chords: int = 100
) -> Check:
    """Whether f(a #_t b) ≤ (1 − t)·f(a) + t·f(b) (eq. 25) on random chords, short and long.

    They lie `around` a point, by default the identity. Failure shows a counterexample; passing is no proof.
    """
    generator = as_generator(seed)
    frame = None if around is None else require_point(M, around, "around").factor
    trials = []
    for _ in range(as_count(chords, "chords")):
        x = _random_place(M, frame, generator)
        curve = _along(M, f, x, _random_heading(M, x, generator))
        t, length = generator.uniform(0.2, 0.8), math.exp(generator.uniform(-2.5, 1.5))
        places = (-t * length, 0.0, (1 - t) * length)
        start, middle, end = values = [curve(place) for place in places]
        chord = (1 - t) * start + t * end
        size = max(map(abs, values))
        allowance = 8 * EPSILON * size
        if middle - chord > allowance:
            scatter = max(_fit(curve, place, _WIDTHS[2]).scatter for place in places)
            allowance += min(_MARGIN * scatter, _MOST_NOISE * max(size, 1.0))
        finding = f"at t = {t:.2f}, f is {middle:.9g} and its chord is {chord:.9g}"
        trials.append(_Trial(middle - chord, allowance, finding))
    return _verdict("geodesic convexity", trials)


class _Trial(NamedTuple):
    error: float
    allowance: float
    finding: str


class _Fit(NamedTuple):
    """A curve near one place, from a polynomial fitted to it."""

    slope: float
    curvature: float
    scatter: float
    """Of the values about the polynomial: their rounding error, and whatever is not smooth at this width."""
    spread: float
    size: float


def _verdict(subject: str, trials: Sequence[_Trial]) -> Check:
    errors, allowances = (freeze(np.array([trial[field] for trial in trials])) for field in (0, 1))
    failures = [trial for trial in trials if not trial.error <= trial.allowance < math.inf]
    if not failures:
        return Check(True, f"{subject} passes all {len(trials)} trials", errors, allowances)
    worst = max(failures, key=lambda trial: trial.error)
    message = f"{subject} fails {len(failures)} of {len(trials)} trials: {worst.finding}"
    return Check(False, message, errors, allowances)


def _along(M: Manifold, f: _Cost, x: Point, u: Tangent) -> _Curve:
    return lambda t: float(f(exp(M, x, t * u)))


def _fit(curve: _Curve, place: float, width: float) -> _Fit:
    nodes = chebyshev.chebpts1(_NODES)
    values = np.array([curve(place + width * node) for node in nodes])
    if not np.isfinite(values).all():
        return _Fit(math.nan, math.nan, math.inf, math.nan, math.nan)
    size, changes = float(np.abs(values).max()), values - values[_NODES // 2]
    series = chebyshev.chebfit(nodes, changes, _DEGREE)
    slope, curvature = (float(chebyshev.chebval(0, chebyshev.chebder(series, n, 1 / width))) for n in (1, 2))
    scatter = math.hypot(*(changes - chebyshev.chebval(nodes, series))) / math.sqrt(_NODES - _DEGREE - 1)
    # Values that never change show nothing of their rounding, so take them to come from terms of size 1.
    spread = float(np.ptp(values))
    return _Fit(slope, curvature, scatter + EPSILON * (size if spread else max(size, 1.0)), spread, size)


def _slope(curve: _Curve, accuracy: float, rounding: float) -> tuple[float, float]:
    """The derivative at 0 and its uncertainty, from fits that narrow until they are accurate or stop gaining.

    `rounding` is how far the points themselves may be from where they should be.
    """
    width, fit = _WIDTHS[0], _fit(curve, 0.0, _WIDTHS[0])
    for narrower in _WIDTHS[1:]:
        if _MARGIN * fit.scatter / width <= accuracy:
            break
        closer = _fit(curve, 0.0, narrower)
        if closer.scatter / narrower < fit.scatter / width:
            width, fit = narrower, closer
        elif closer.scatter < math.inf and closer.scatter > fit.scatter / 2:
            break
    excusable = _MOST_NOISE * fit.spread + _MARGIN * rounding * max(1.0, fit.size)
    return fit.slope, min(_MARGIN * fit.scatter, excusable) / width + rounding * abs(fit.curvature)


def _random_place(M: Manifold, frame: Floats | None, generator: "np.random.Generator") -> Point:
    matrices = random_point(M, generator).matrices * np.exp(generator.uniform(-2, 2, (M.K + 1, 1, 1)))
    return new_point(M, matrices if frame is None else congruence(frame, matrices))


def _random_heading(M: Manifold, x: Point, generator: "np.random.Generator") -> Tangent:
    """A generic direction averages away a few concave ones, so most of these move one matrix, axis or scale."""
    noise = generator.standard_normal(M.shape)
    kinds = [symmetric_part(noise), noise[:, :1].mT * noise[:, :1], noise[:, :1, :1] * np.eye(M.p)]
    white = kinds[generator.integers(2 if M.unit_determinant else 3)]
    if generator.random() < 0.5:
        white[np.arange(M.K + 1) != generator.integers(M.K + 1)] = 0.0
    white /= np.abs(np.linalg.eigvalsh(white)).max()
    return project(M, x, congruence(require_point(M, x).factor, white))
