"""The laws of a loss, of a divergence, and of the cost that the two make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rgml_numba.core.validation import as_count
from rgml_numba.core.values import Floats
from rgml_numba.covariance.losses import Gaussian, Loss, Tyler, evaluate
from rgml_numba.manifolds.operations import exp, inner, norm, transport
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.curvature import hessian
from rgml_numba.methods.rgml.divergences import Divergence, Riemannian, slopes_at
from rgml_numba.methods.rgml.pairs.differences import differences
from rgml_numba.methods.rgml.problem import Problem, cost, gradient, manifold
from rgml_numba.solvers.checks import check_geodesic_convexity, check_gradient
from rgml_numba.testing.laws import require, require_close, require_passed, run_laws
from rgml_numba.testing.samples import ProblemSample, act
from rgml_numba.testing.strategies import settings

_STEP = 1e-6
_SIZES = (2, 5)


def check_loss(loss: Loss, examples: int = 5, p: int | None = None) -> tuple[str, ...]:
    """Raise an AssertionError that names each law that a loss breaks.

    For q from 10⁻⁴ to 10⁶, ρ must rise, ρ(eˣ) must be convex, and `slope` and `curvature` must be its
    derivatives. RGML's cost with this loss must then be geodesically convex and affine-equivariant, and have
    the gradient and the Hessian that the library computes.

    Parameters
    ----------
    loss
        A `Loss` of your own, or a `CustomLoss`.
    examples
        How many problems to try each law on.
    p
        The number of features. By default both 2 and 5 are tried.

    Returns
    -------
    tuple of str
        The laws that were tried.

    Examples
    --------
    >>> from rgml_numba import testing
    >>> bounded = rg.CustomLoss(lambda q: q / (1 + q), lambda q: 1 / (1 + q) ** 2)
    >>> testing.check_loss(bounded)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: CustomLoss(...) breaks
      the law that rho is convex in log q: ...
    """
    if not isinstance(loss, Loss):
        raise ValueError(f"loss must be an rg.Loss, such as rg.Tyler(), not {loss!r}")
    return _run(loss, (*LOSS_LAWS, *COST_LAWS), partial(Case, loss, Riemannian()), examples, p)


def check_divergence(divergence: Divergence, examples: int = 5, p: int | None = None) -> tuple[str, ...]:
    """Raise an AssertionError that names each law that a divergence breaks.

    ψ(t) must be least at t = 0, ignore the order of t, and have `slope` as its gradient. RGML's cost with this
    divergence must then obey the laws that `check_loss` holds it to.

    Parameters
    ----------
    divergence
        A `Divergence` of your own.
    examples
        How many problems to try each law on.
    p
        The number of features. By default both 2 and 5 are tried.

    Returns
    -------
    tuple of str
        The laws that were tried.

    Examples
    --------
    >>> from rgml_numba import testing
    >>> testing.check_divergence(rg.KullbackLeibler(), examples=1)[0]
    'psi is least at zero and ignores order'
    """
    if not isinstance(divergence, Divergence):
        raise ValueError(f"divergence must be an rg.Divergence, such as rg.Riemannian(), not {divergence!r}")
    loss = Tyler() if getattr(divergence, "scale_invariant", False) else Gaussian()
    return _run(divergence, (*DIVERGENCE_LAWS, *COST_LAWS), partial(Case, loss, divergence), examples, p)


@dataclass(frozen=True)
class Case:
    """A loss and a divergence, with data to try them on."""

    loss: Loss = field(repr=False)
    divergence: Divergence = field(repr=False)
    setting: ProblemSample

    @property
    def p(self) -> int:
        return self.setting.sample.M.p

    def problem_and_point(self) -> tuple[Problem, Point]:
        problem = self.setting.problem(self.loss, self.divergence)
        return problem, self.setting.point(manifold(problem))

    def along_q(self, function: Callable[[float, int], float], scale: float = 1.0) -> tuple[Floats, Floats]:
        """Rising values of q, and a method of the loss at `scale` times each, as Python computes it."""
        q = np.sort(10 ** self.setting.sample.rng(400).uniform(-4, 6, 100))
        return q, np.array([function(scale * one, self.p) for one in q.tolist()], np.float64)

    def logs(self) -> Floats:
        return self.setting.sample.rng(401).normal(0, 2, self.p)


def rho_rises(case: Case) -> None:
    q, slopes = case.along_q(case.loss.slope)
    require(slopes.min() >= 0, f"ρ′({q[slopes.argmin()]:.4g}) is {slopes.min():.4g}")


def rho_is_convex_in_log_q(case: Case) -> None:
    q, slopes = case.along_q(case.loss.slope)
    rises = np.diff(q * slopes) + 1e-9 * np.abs(q * slopes)[1:]
    require(rises.min() >= 0, f"q·ρ′(q) falls after q = {q[rises.argmin()]:.4g}")


def slope_is_the_derivative_of_rho(case: Case) -> None:
    _require_derivative(case, case.loss.value, case.loss.slope, "ρ′")


def curvature_is_the_derivative_of_slope(case: Case) -> None:
    _require_derivative(case, case.loss.slope, case.loss.curvature, "ρ″")


def the_solver_sees_the_same_rho(case: Case) -> None:
    (q, values), (_, slopes) = case.along_q(case.loss.value), case.along_q(case.loss.slope)
    compiled_values, compiled_slopes = evaluate(case.loss, q, case.p)
    require_close(compiled_values, values, 1e-9 * (1 + np.abs(values)), "the compiled ρ")
    require_close(compiled_slopes, slopes, 1e-9 * np.abs(slopes), "the compiled ρ′")


def psi_is_least_at_zero_and_ignores_order(case: Case) -> None:
    t, value = case.logs(), case.divergence.value
    for place in (t, -t, t / 100, -t / 100):
        require(value(place) >= value(0 * t) - 1e-12, f"ψ is {value(place):.9g} at {place}")
    require_close(value(np.roll(t, 1)), value(t), 1e-9 * (1 + abs(value(t))), "ψ of t in another order")


def slope_is_the_gradient_of_psi(case: Case) -> None:
    t, value = case.logs(), case.divergence.value
    measured = np.array([value(t + step) - value(t - step) for step in _STEP * np.eye(case.p)]) / (2 * _STEP)
    allowed = 1e-6 * (1 + abs(value(t)) + np.abs(measured))
    require_close(slopes_at(case.divergence, t[None])[0], measured, allowed, "ψ′")


def the_gradient_matches_differences_of_the_cost(case: Case) -> None:
    problem, x = case.problem_and_point()
    f, grad = partial(cost, problem), partial(gradient, problem)
    require_passed(check_gradient(manifold(problem), f, grad, x, case.setting.sample.seed))


def the_hessian_matches_differences_of_the_gradient(case: Case) -> None:
    problem, x = case.problem_and_point()
    M, rounding = manifold(problem), case.setting.rounding
    sample = replace(case.setting.sample, M=M)
    u, v = sample.tangent(x, 1), sample.tangent(x, 2)
    claimed = hessian(problem, x, u)
    size = 1 + norm(M, x, claimed) + norm(M, x, gradient(problem, x))

    def excess(step: float) -> float:
        ahead, back = (transport(M, y := exp(M, x, t * u), x, gradient(problem, y)) for t in (step, -step))
        return norm(M, x, (ahead - back) / (2 * step) - claimed) / size - rounding / step

    # A short step loses digits, and a long one may cross a knee of ρ.
    least = min(map(excess, (1e-4, 1e-6)))
    require(least <= 1e-5, f"the two differ by {least:.3g} of their size")
    other = inner(M, x, u, hessian(problem, x, v))
    require_close(inner(M, x, v, claimed), other, size * (rounding + 1e-7), "⟨v, hessian(u)⟩")


def the_cost_is_geodesically_convex(case: Case) -> None:
    problem, x = case.problem_and_point()
    f, seed = partial(cost, problem), case.setting.sample.seed
    require_passed(check_geodesic_convexity(manifold(problem), f, seed, around=x, chords=8))


def the_cost_and_the_gradient_are_affine_equivariant(case: Case) -> None:
    problem, x = case.problem_and_point()
    M, slopes = manifold(problem), gradient(problem, x)
    C = replace(case.setting.sample, M=M).transformation()
    data = differences([s @ C.T for s in problem.data.groups], problem.data.weights)
    moved, y = replace(problem, data=data, target=C @ np.asarray(problem.target) @ C.T), act(C, x)
    allowed = case.setting.rounding * (1 + norm(M, x, slopes))
    expected = cost(problem, x) + 2 * np.linalg.slogdet(C).logabsdet
    require_close(cost(moved, y), expected, allowed, "the cost in other coordinates")
    require_close(norm(M, y, gradient(moved, y) - act(C, slopes)), 0.0, allowed, "the change of the gradient")


LOSS_LAWS = (
    rho_rises,
    rho_is_convex_in_log_q,
    slope_is_the_derivative_of_rho,
    curvature_is_the_derivative_of_slope,
    the_solver_sees_the_same_rho,
)
DIVERGENCE_LAWS = (psi_is_least_at_zero_and_ignores_order, slope_is_the_gradient_of_psi)
COST_LAWS = (
    the_gradient_matches_differences_of_the_cost,
    the_hessian_matches_differences_of_the_gradient,
    the_cost_is_geodesically_convex,
    the_cost_and_the_gradient_are_affine_equivariant,
)


def _run(
    subject: object, laws: Sequence[Callable[[Case], None]], case: partial[Case], examples: int, p: int | None
) -> tuple[str, ...]:
    data = settings((0.05, 1.0), (10.0, 1e4), (0.0,), _SIZES if p is None else [as_count(p, "p")])
    return run_laws(subject, laws, data.map(case), examples)


def _require_derivative(
    case: Case, function: Callable[[float, int], float], derivative: Callable[[float, int], float], name: str
) -> None:
    q, claimed = case.along_q(derivative)
    above, below = (case.along_q(function, 1 + step)[1] for step in (_STEP, -_STEP))
    measured = (above - below) / (2 * _STEP * q)
    # The terms of ρ may be of size 1 even where ρ is small.
    allowed = 1e-5 * np.abs(claimed) + 1e-7 * (1 + np.abs(above)) / q
    worst = (np.abs(claimed - measured) - allowed).argmax()
    require_close(claimed[worst], measured[worst], allowed[worst], f"{name}({q[worst]:.4g})")
