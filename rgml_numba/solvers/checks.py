"""Numerical checks of a gradient, a retraction and geodesic convexity.

Each measures errors that would be zero or negative in exact arithmetic, and what rounding can account for.
A cost's own rounding error is measured, as its scatter about a polynomial along a short geodesic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_generator, as_real
from rgml_numba.core.values import ArrayValue, Floats, Seed, freeze
from rgml_numba.linalg.definite import NOISE, congruence, symmetric_part
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.membership import project, random_point, random_tangent, require_member, rounding_at
from rgml_numba.manifolds.operations import distance, exp, inner, norm, retract
from rgml_numba.manifolds.products import PRODUCTS, matrices_of, new_point, require_point
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.solvers.differencing import MARGIN, MOST_NOISE, WIDTHS, Curve, local_fit, measured_slope

_Cost: TypeAlias = Callable[[Point], float]

_DIRECTIONS = 4


@storable("rgml.Check")
@dataclass(frozen=True, eq=False)
class Check(ArrayValue):
    """A verdict and its evidence: it passes when no trial's error is above that trial's allowance.

    Parameters
    ----------
    passed
        The verdict, which is also the check's truth value.
    message
        One sentence, which describes the worst trial if any failed.
    errors
        The error that each trial measured.
    allowances
        How much of each rounding can account for.

    Examples
    --------
    >>> M = rg.SPDProduct(3)
    >>> rg.check_retraction(M, rg.random_point(M)).message
    'the retraction passes all 44 trials'
    """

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

    Parameters
    ----------
    M
        The manifold.
    f
        The cost, as a function of a point.
    grad
        Its Riemannian gradient, as a function of a point.
    x
        Where to check.
    seed
        Chooses the random directions.
    tol
        The relative error to accept, beyond what rounding explains.

    Examples
    --------
    >>> M = rg.SPDProduct(3)
    >>> a, b = rg.random_point(M, 0), rg.random_point(M, 1)
    >>> f = lambda x: rg.distance(M, x, b) ** 2
    >>> [rg.check_gradient(M, f, lambda x: c * rg.log(M, x, b), a).passed for c in (-2, -2.001)]
    [True, False]
    """
    generator, tol = as_generator(seed), as_real(tol, "tol", at_least=0)
    rounding = float(rounding_at(M, x).max()) + NOISE
    given = matrices_of(M, grad(x), Tangent, "grad(x)")
    gradient = project(M, x, given)
    length = norm(M, x, gradient)
    directions = {f"random direction {i}": random_tangent(M, x, generator) for i in range(_DIRECTIONS)}
    if length > 0:
        directions["the gradient"] = project(M, x, gradient / length)
    trials = []
    for name, u in directions.items():
        slope, uncertainty = measured_slope(_along(M, f, x, u), tol * length, rounding)
        claimed = inner(M, x, gradient, u)
        finding = f"along {name}, f has slope {slope:.9g} and grad gives {claimed:.9g}"
        trials.append(_Trial(abs(slope - claimed), (tol + rounding) * length + uncertainty, finding))
    excess = given - gradient.matrices
    normal = float(np.linalg.norm(require_point(M, x).whiten(excess) if type(M) in PRODUCTS else excess))
    finding = f"grad(x) has a part of norm {normal:.3g} that is not tangent"
    trials.append(_Trial(normal, max(trial.allowance for trial in trials), finding))
    return _verdict("the gradient", trials)


def check_retraction(
    M: Manifold, x: Point, seed: Seed = 0, *, retraction: Callable[[Manifold, Point, Tangent], Point] = retract
) -> Check:
    """Whether R_x(t·u) lies on M, and d(R_x(t·u), Exp_x(t·u)) = O(t³): a retraction of second order.

    Parameters
    ----------
    M
        The manifold.
    x
        Where to check.
    seed
        Chooses the directions u.
    retraction
        The function R of (M, x, u) to check.

    Examples
    --------
    >>> M = rg.SPDProduct(3)
    >>> first_order = lambda M, x, u: rg.Point(x.matrices + u.matrices)
    >>> [rg.check_retraction(M, rg.random_point(M), retraction=R).passed for R in (rg.retract, first_order)]
    [True, False]
    """
    rounding, generator = float(np.linalg.norm(rounding_at(M, x))) + NOISE, as_generator(seed)
    steps = [0.25 / 2**halving for halving in range(12)] + [0.0]
    trials = []
    for _ in range(_DIRECTIONS):
        u = random_tangent(M, x, generator)
        reached = [retraction(M, x, t * u) for t in steps]
        try:
            for point in reached:
                require_member(M, point, "its result")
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

    A failure is a counterexample, but a pass is no proof.

    Parameters
    ----------
    M
        The manifold.
    f
        The cost, as a function of a point.
    seed
        Chooses the chords.
    around
        A point near which the chords lie. By default they lie near those that `random_point` draws.
    chords
        How many to try.

    Examples
    --------
    >>> M = rg.SPDProduct(3)
    >>> [rg.check_geodesic_convexity(M, lambda x: c * x.center.trace(), chords=10).passed for c in (1, -1)]
    [True, False]
    """
    generator = as_generator(seed)
    if around is not None:
        require_member(M, around, "around")
    trials = []
    for _ in range(as_count(chords, "chords")):
        x = _random_place(M, around, generator)
        curve = _along(M, f, x, _random_heading(M, x, generator))
        t, length = generator.uniform(0.2, 0.8), math.exp(generator.uniform(-2.5, 1.5))
        places = (-t * length, 0.0, (1 - t) * length)
        start, middle, end = values = [curve(place) for place in places]
        chord = (1 - t) * start + t * end
        size = max(map(abs, values))
        allowance = 8 * DOUBLE * size
        if middle - chord > allowance:
            scatter = max(local_fit(curve, place, WIDTHS[2]).scatter for place in places)
            allowance += min(MARGIN * scatter, MOST_NOISE * max(size, 1.0))
        finding = f"at t = {t:.2f}, f is {middle:.9g} and its chord is {chord:.9g}"
        trials.append(_Trial(middle - chord, allowance, finding))
    return _verdict("geodesic convexity", trials)


class _Trial(NamedTuple):
    error: float
    allowance: float
    finding: str


def _verdict(subject: str, trials: Sequence[_Trial]) -> Check:
    errors, allowances = (freeze(np.array([trial[field] for trial in trials])) for field in (0, 1))
    failures = [trial for trial in trials if not trial.error <= trial.allowance < math.inf]
    if not failures:
        return Check(True, f"{subject} passes all {len(trials)} trials", errors, allowances)
    worst = max(failures, key=lambda trial: trial.error)
    message = f"{subject} fails {len(failures)} of {len(trials)} trials: {worst.finding}"
    return Check(False, message, errors, allowances)


def _along(M: Manifold, f: _Cost, x: Point, u: Tangent) -> Curve:
    return lambda t: float(f(exp(M, x, t * u)))


def _random_place(M: Manifold, around: Point | None, generator: "np.random.Generator") -> Point:
    if type(M) not in PRODUCTS:
        x = random_point(M, generator) if around is None else around
        return exp(M, x, generator.uniform(0, 2) * random_tangent(M, x, generator))
    matrices = random_point(M, generator).matrices * np.exp(generator.uniform(-2, 2, (M.K + 1, 1, 1)))
    return new_point(M, matrices if around is None else congruence(require_point(M, around).factor, matrices))


def _random_heading(M: Manifold, x: Point, generator: "np.random.Generator") -> Tangent:
    """A generic direction averages away a few concave ones, so most of these move one matrix, axis or scale."""
    if type(M) not in PRODUCTS:
        return random_tangent(M, x, generator)
    noise = generator.standard_normal(M.shape)
    kinds = [symmetric_part(noise), noise[:, :1].mT * noise[:, :1], noise[:, :1, :1] * np.eye(M.p)]
    white = kinds[generator.integers(2 if M.unit_determinant else 3)]
    if generator.random() < 0.5:
        white[np.arange(M.K + 1) != generator.integers(M.K + 1)] = 0.0
    white /= np.abs(np.linalg.eigvalsh(white)).max()
    return project(M, x, congruence(require_point(M, x).factor, white))
