"""The RGML problem, h(θ) = Σ π_k [L_k(A_k) + λ d²(A, A_k)] (eq. 13), and its gradient, as in the paper."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_floats
from rgml_numba.core.values import ArrayValue, Floats, freeze
from rgml_numba.covariance import losses
from rgml_numba.covariance.losses import Loss, Tyler
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.linalg.definite import Definite, require_definite
from rgml_numba.linalg.eigen import compose, gram_spectrum, require_in_range
from rgml_numba.manifolds.operations import project
from rgml_numba.manifolds.products import Manifold, SPDProduct, UnitDetProduct, require_point
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.methods.rgml import divergences
from rgml_numba.methods.rgml.cost_options import check_cost_options
from rgml_numba.methods.rgml.divergences import Divergence, Riemannian
from rgml_numba.methods.rgml.pairs.blocks import blocks_of, frame_of, retarget
from rgml_numba.methods.rgml.pairs.differences import Differences


@storable("rgml.Problem")
@dataclass(frozen=True, eq=False)
class Problem(ArrayValue):
    """The cost to minimise. With `ridge` ρ, each s·sᵀ becomes s·sᵀ + (ρ/p)(sᵀT⁻¹s)·T.

    T is `target`, or by default the pooled scatter of the differences, less the far ones if the loss is robust.
    Any ρ > 0 guarantees a minimiser.
    """

    data: Differences
    loss: Loss = field(default_factory=Tyler)
    lam: float = 0.05
    ridge: float = 0.0
    target: ArrayLike | None = None
    divergence: Divergence = field(default_factory=Riemannian)

    def __post_init__(self) -> None:
        if not isinstance(self.data, Differences):
            raise ValueError("data must come from rg.differences or rg.sample_differences")
        check_cost_options(self)
        if self.target is not None:
            target, p = as_floats(self.target, "target"), manifold(self).p
            if target.shape != (p, p):
                raise ValueError(f"target must have shape ({p}, {p}), but has shape {target.shape}")
            object.__setattr__(
                self, "target", freeze(require_definite(target[None], "target").matrices[0].copy())
            )

    @cached_property
    def _frame(self) -> Definite:
        """The factors of T. Without a ridge they only whiten, so the user's T is beside the point."""
        if self.target is not None and self.ridge:
            return require_definite(np.asarray(self.target)[None], "target")
        with blas_guard(sum(group.size for group in self.data.groups) > 4096):
            plain = require_definite(_pooled_scatter(self.data)[None], "the pooled scatter of the differences")
            if not self.ridge:
                return plain
            blocks = blocks_of(self.data.groups, self.data.weights, plain.factor[0], plain.inverse_factor[0])
            retarget(blocks, p := len(plain.factor[0]), self)
            factor = frame_of(blocks, p)[0]
            return require_definite((factor.T @ factor)[None], "the pooled scatter of the differences")


def manifold(problem: Problem) -> Manifold:
    """SM_{p,K} for a loss that ignores scale (eq. 18), and otherwise M_{p,K} (eq. 15)."""
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be an rg.Problem, not a {type(problem).__name__}")
    groups = problem.data.groups
    return (UnitDetProduct if problem.loss.scale_invariant else SPDProduct)(groups[0].shape[1], len(groups))


@np.errstate(all="ignore")
def cost(problem: Problem, x: Point) -> float:
    """h(x), with no constant factor."""
    at = require_point(manifold(problem), x)
    spectra, _ = _relative_spectra(at)
    terms = [
        class_loss(problem, k, at)[0] + divergences.evaluate(problem.divergence, problem.lam, np.log(values))[0]
        for k, values in enumerate(spectra)
    ]
    return float(require_in_range(problem.data.weights @ terms))


@np.errstate(all="ignore")
def gradient(problem: Problem, x: Point) -> Tangent:
    """−2λ Σ π_k Log_A(A_k) for the centre, and π_k [A_k − S_k − 2λ Log_{A_k}(A)] for each class.

    For another divergence, its slope ψ′(t) takes the place of 2t in both logarithms.
    """
    M, priors = manifold(problem), problem.data.weights[:, None, None]
    at = require_point(M, x)
    spectra, bases = _relative_spectra(at)
    slopes = np.array([divergences.evaluate(problem.divergence, problem.lam, t)[1] for t in np.log(spectra)])
    scatters = np.array([_scatter(problem, k, class_loss(problem, k, at)[1]) for k in range(M.K)])
    center = -(priors * compose(bases, slopes)).sum(axis=0, keepdims=True)
    classes = priors * (at.matrices[1:] - scatters + compose(bases, slopes * spectra))
    return project(M, x, require_in_range(np.concatenate([center, classes])))


def class_loss(problem: Problem, k: int, at: Definite) -> tuple[float, Floats]:
    """L_k(A_k) = mean ρ(sᵀA_k⁻¹s) + log|A_k| (eqs. 14 and 16), and ρ′ at each difference."""
    s, inverse_factor = problem.data.groups[k], at.inverse_factor[k + 1]
    q = np.square(s @ inverse_factor).sum(axis=1)
    if problem.ridge:
        q += _ridge_sizes(problem, k) * np.square(problem._frame.factor[0] @ inverse_factor).sum()
    values, slopes = losses.evaluate(problem.loss, q, s.shape[1])
    return float(values.mean() + at.log_determinant[k + 1]), slopes


def _scatter(problem: Problem, k: int, slopes: Floats) -> Floats:
    """S_k = mean ρ′·s·sᵀ."""
    s = problem.data.groups[k]
    scatter: Floats = (s.T * slopes) @ s / len(s)
    if problem.ridge:
        scatter += np.mean(slopes * _ridge_sizes(problem, k)) * problem._frame.matrices[0]
    return scatter


def _ridge_sizes(problem: Problem, k: int) -> Floats:
    """(ρ/p)·sᵀT⁻¹s."""
    sizes: Floats = problem.ridge * np.square(problem.data.groups[k] @ problem._frame.inverse_factor[0]).mean(
        axis=1
    )
    return sizes


def _relative_spectra(at: Definite) -> tuple[Floats, Floats]:
    """(values, B) for each class, with A = BᵀB and A_k = Bᵀ diag(values) B."""
    values, vectors = gram_spectrum(at.factor[1:] @ at.inverse_factor[0])
    return values, vectors @ at.factor[0]


@np.errstate(all="ignore")
def _pooled_scatter(data: Differences) -> Floats:
    """Σ π_k mean s·sᵀ without wild differences, with a little of its diagonal added if it is singular."""
    s = np.concatenate(data.groups)
    counts = [len(group) for group in data.groups]
    weights = np.repeat(data.weights / counts, counts) * ~find_wild_rows(s, np.zeros(len(s), np.int64))
    scatter: Floats = require_in_range((s.T * weights) @ s)
    variances = np.where(scatter.diagonal() > 0, scatter.diagonal(), scatter.trace() / len(scatter))
    if np.linalg.eigvalsh(scatter / np.sqrt(variances) / np.sqrt(variances)[:, None])[0] < 1e-13:
        scatter += 1e-3 * np.diag(variances)
    return scatter
