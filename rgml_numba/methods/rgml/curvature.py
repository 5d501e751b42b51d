"""The Riemannian Hessian of RGML's cost, in closed form. docs/certificates.md derives it."""

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.covariance.losses import curvatures
from rgml_numba.linalg.definite import congruence, symmetric_part
from rgml_numba.linalg.eigen import require_in_range
from rgml_numba.manifolds.membership import project
from rgml_numba.manifolds.products import require_tangent
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.methods.rgml.divergences import Divergence, slopes_at
from rgml_numba.methods.rgml.problem import Problem, Terms

_EQUAL = 1e-5
"""Log-eigenvalues this close are taken as equal in a divided difference, with an error of its square."""


@np.errstate(all="ignore")
def hessian(problem: Problem, x: Point, u: Tangent) -> Tangent:
    """The Riemannian Hessian of the cost at x, applied to u: ⟨u, hessian(u)⟩ = d²/dt² h(Exp_x(t·u)) at t = 0.

    It is in closed form for every built-in loss and divergence.

    Parameters
    ----------
    problem
        A `Problem`.
    x
        A point of `manifold(problem)`.
    u
        A tangent vector at x.

    Examples
    --------
    >>> problem = rg.Problem(rg.sample_differences(X, y), rg.Tyler())
    >>> M, x = rg.manifold(problem), rg.solve(rg.BlockDescent(), problem).point
    >>> u = rg.random_tangent(M, x)
    >>> rg.inner(M, x, u, rg.hessian(problem, x, u)) > 0
    True
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be an rg.Problem, not a {type(problem).__name__}")
    terms = Terms(problem, x)
    at, priors = terms.at, problem.data.weights[:, None, None]
    white = at.whiten(require_tangent(terms.M, at, u))
    center_axes, class_axes = terms.axes, terms.class_axes()
    on_center, on_classes = _of_divergence(
        problem.divergence,
        terms.logs,
        center_axes @ white[0] @ center_axes.mT,
        congruence(class_axes.mT, white[1:]),
    )
    center = (problem.lam * priors * congruence(center_axes, on_center)).sum(axis=0, keepdims=True)
    classes = priors * (_of_losses(terms, white[1:]) + problem.lam * congruence(class_axes, on_classes))
    return project(terms.M, x, require_in_range(congruence(at.factor, np.concatenate([center, classes]))))


def _of_losses(terms: Terms, V: Floats) -> Floats:
    """sym(S·V) + mean ρ″·Tr(s·sᵀV)·s·sᵀ for each class, in the coordinates where A_k is the identity."""
    second = curvatures(terms.problem.loss, terms.q, terms.M.p)
    bends = [
        own.mean(second[span] * own.traces(direction))
        for own, span, direction in zip(terms.classes, terms.problem._spans, V, strict=True)
    ]
    return symmetric_part(terms.scatters() @ V + np.array(bends))


def _of_divergence(divergence: Divergence, logs: Floats, U: Floats, V: Floats) -> tuple[Floats, Floats]:
    """The Hessian of ψ on a move U of the centre and V of each class, all in that class's common eigenvectors.

    The diagonals move t by V_ii − U_ii. With r = ½(t_i − t_j), each other entry adds
    ½(ψ′_i − ψ′_j)·[(U_ij² + V_ij²)·coth r − 2·U_ij·V_ij / sinh r] to the second derivative.
    """
    slopes, second = slopes_at(divergence, logs), np.array([divergence.curvature(t) for t in logs])
    gaps, diagonal = logs[:, :, None] - logs[:, None, :], second.diagonal(0, 1, 2)
    limit = 0.5 * (diagonal[:, :, None] + diagonal[:, None, :]) - second
    stiffness = np.where(np.abs(gaps) > _EQUAL, (slopes[:, :, None] - slopes[:, None, :]) / gaps, limit)
    r = 0.5 * np.abs(gaps) + 1e-100
    own, cross = stiffness * r / np.tanh(r), stiffness * r / np.sinh(r)
    along = (second @ (V - U).diagonal(0, 1, 2)[:, :, None]) * np.eye(logs.shape[1])
    return own * U - cross * V - along, own * V - cross * U + along
