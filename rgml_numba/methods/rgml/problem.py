"""The RGML problem, h(θ) = Σ π_k [L_k(A_k) + λ d²(A, A_k)] (eq. 13), and its gradient, as in the paper."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.precision import precision_of
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_floats
from rgml_numba.core.values import ArrayValue, Floats, freeze
from rgml_numba.covariance import losses
from rgml_numba.covariance.losses import Gaussian, Loss, Tyler
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.linalg.definite import Definite, congruence, require_definite
from rgml_numba.linalg.eigen import compose, gram_spectrum, require_in_range
from rgml_numba.linalg.routines import gemm_for, is_wide
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.membership import project
from rgml_numba.manifolds.products import SPDProduct, UnitDetProduct, new_tangent, require_point
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.methods.rgml.cost_options import check_cost_options, needs_robust_target
from rgml_numba.methods.rgml.divergences import Divergence, Riemannian, slopes_at
from rgml_numba.methods.rgml.pairs.blocks import blocks_of, target_factors
from rgml_numba.methods.rgml.pairs.differences import Differences
from rgml_numba.methods.rgml.pairs.robust_target import discount_far_pairs
from rgml_numba.solvers.objective import Objective


@storable("rgml.Problem")
@dataclass(frozen=True, eq=False)
class Problem(ArrayValue):
    """RGML's cost, h(θ) = Σ π_k [L_k(A_k) + λ d²(A, A_k)] (eq. 13), with L_k = mean ρ(sᵀA_k⁻¹s) + log|A_k|.

    Parameters
    ----------
    data
        The differences s and the weights π, from `differences` or `sample_differences`.
    loss
        The ρ of each class's loss.
    lam
        λ, the pull of the classes toward their centre.
    ridge
        Each s·sᵀ in the losses becomes s·sᵀ + (ridge/p)(sᵀT⁻¹s)·T. Any positive ridge guarantees a minimiser.
    target
        T, a positive definite (p, p) matrix. By default it is the pooled scatter of the differences, less the
        far ones if the loss is robust.
    divergence
        What takes the place of d².

    Examples
    --------
    >>> problem = rg.Problem(rg.sample_differences(X, y), rg.Tyler(), lam=0.05)
    >>> rg.solve(rg.BlockDescent(), problem).point.matrices.shape
    (4, 13, 13)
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
            checked = require_definite(target[None], "target", precision_of(self.target))
            object.__setattr__(self, "target", freeze(checked.matrices[0].copy()))

    def __setstate__(self, state: dict[str, object]) -> None:
        state.pop("_frame", None)  # what pickles of 0.2 call the cached `_target`
        super().__setstate__(state)

    @cached_property
    def _target(self) -> Definite:
        """The factors of T. Without a ridge they only whiten, so the user's T is beside the point."""
        if self.target is not None and self.ridge:
            return require_definite(np.asarray(self.target)[None], "target")
        with blas_guard(sum(group.size for group in self.data.groups) > 4096 or is_wide(self._manifold.p)):
            # The Gaussian loss counts a wild difference in full, so what only whitens must count it too.
            scatter = _pooled_scatter(self.data, screened=self.ridge > 0 or type(self.loss) is not Gaussian)
            plain = require_definite(scatter[None], "the pooled scatter of the differences")
            if not needs_robust_target(self, len(scatter)):
                return plain
            blocks = blocks_of(self.data.groups, self.data.weights, plain.factor[0], plain.inverse_factor[0])
            discount_far_pairs(blocks, gemm_for(blocks.p))
            factor = target_factors(blocks)[0]
            return require_definite((factor.T @ factor)[None], "the pooled scatter of the differences")

    @cached_property
    def _spans(self) -> list[slice]:
        """Each class's place among all the differences."""
        return [slice(*ends) for ends in pairwise(accumulate(map(len, self.data.groups), initial=0))]

    @cached_property
    def _manifold(self) -> Manifold:
        groups = self.data.groups
        return (UnitDetProduct if self.loss.scale_invariant else SPDProduct)(groups[0].shape[1], len(groups))

    @cached_property
    def _ridge_sizes(self) -> list[Floats]:
        """(ρ/p)·sᵀT⁻¹s for each difference."""
        whitener = self._target.inverse_factor[0]
        return [self.ridge / len(whitener) * np.square(s @ whitener).sum(axis=1) for s in self.data.groups]

    def _target_of(self, k: int) -> Definite:
        """Class k's T. The windows of `covariances` each have their own."""
        return self._target


def manifold(problem: Problem | Objective) -> Manifold:
    """Where the cost is minimised: SM_{p,K} for a loss that ignores scale (eq. 18), or else M_{p,K} (eq. 15).

    Parameters
    ----------
    problem
        A `Problem`, or an `Objective`, which names its own manifold.

    Examples
    --------
    >>> rg.manifold(rg.Problem(rg.sample_differences(X, y), rg.Gaussian()))
    SPDProduct(p=13, K=3)
    """
    if isinstance(problem, Objective):
        return problem.M
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be an rg.Problem or an rg.Objective, not a {type(problem).__name__}")
    return problem._manifold


@np.errstate(all="ignore")
def cost(problem: Problem | Objective, x: Point) -> float:
    """h(x) = Σ π_k [L_k(A_k) + λ d²(A, A_k)], with no constant factor.

    Parameters
    ----------
    problem
        A `Problem`, or an `Objective`, whose own cost is called.
    x
        A point of `manifold(problem)`.

    Examples
    --------
    >>> problem = rg.Problem(rg.differences([[[2.0]]]), rg.Gaussian())
    >>> rg.cost(problem, rg.Point([[[1.0]], [[1.0]]]))
    4.0
    """
    return float(problem.cost(x)) if isinstance(problem, Objective) else total_cost(Terms(problem, x))


@np.errstate(all="ignore")
def gradient(problem: Problem | Objective, x: Point) -> Tangent:
    """The Riemannian gradient of the cost.

    It is −2λ Σ π_k Log_A(A_k) for the centre, and π_k [A_k − S_k − 2λ Log_{A_k}(A)] for each class, with
    S_k = mean ρ′·s·sᵀ. For another divergence, its slope ψ′(t) takes the place of 2t in both logarithms.

    Parameters
    ----------
    problem
        A `Problem`, or an `Objective`, whose own gradient is called.
    x
        A point of `manifold(problem)`.

    Examples
    --------
    >>> problem = rg.Problem(rg.differences([[[2.0]]]), rg.Gaussian())
    >>> rg.gradient(problem, rg.Point([[[1.0]], [[1.0]]])).classes.tolist()
    [[[-3.0]]]
    """
    if isinstance(problem, Objective):
        return problem.gradient(x)
    return project(manifold(problem), x, total_gradient(Terms(problem, x)))


def as_objective(problem: Problem | Objective) -> Objective:
    """For our solvers, which project the gradient, and ask for it only at the point of the latest cost."""
    if isinstance(problem, Objective):
        return problem
    latest: Terms
    if type(problem.loss) is Gaussian:
        # This loss sees only each class's scatter, which p rows can carry.
        roots = [np.linalg.qr(s, mode="r") / np.sqrt(len(s)) for s in problem.data.groups]
        groups = [root * np.sqrt(root.any(axis=1).sum()) for root in roots]
        data = Differences(groups, problem.data.weights)
        problem = replace(problem, data=data, target=problem._target.matrices[0])

    def cost_at(x: Point) -> float:
        nonlocal latest
        latest = Terms(problem, x)
        return total_cost(latest)

    return Objective(manifold(problem), cost_at, lambda x: new_tangent(total_gradient(latest)))


class ClassTerms(NamedTuple):
    """One class, in the coordinates where A_k is the identity. Each s·sᵀ is there z·zᵀ + size·target."""

    z: Floats
    sizes: Floats | None
    target: Floats | None
    """None, as `sizes` is, without a ridge."""

    def traces(self, V: Floats | None = None) -> Floats:
        """The trace of V times each s·sᵀ. With V = I, the default, it is q = sᵀA_k⁻¹s."""
        traces: Floats = np.einsum("ij,ij->i", self.z, self.z if V is None else self.z @ V)
        if self.sizes is not None and self.target is not None:
            traces += self.sizes * (self.target.trace() if V is None else np.vdot(self.target, V))
        return traces

    def mean(self, weights: Floats) -> Floats:
        """The mean of weight·s·sᵀ. With ρ′ as the weights, it is S_k."""
        total: Floats = (self.z.T * weights) @ self.z
        if self.sizes is not None and self.target is not None:
            total += (weights @ self.sizes) * self.target
        return total / len(weights)


def class_terms(problem: Problem, k: int, whitener: Floats) -> ClassTerms:
    """Class k, for the A_k whose inverse is whitener·whitenerᵀ."""
    z = problem.data.groups[k] @ whitener
    if not problem.ridge:
        return ClassTerms(z, None, None)
    root = problem._target_of(k).factor[0] @ whitener
    return ClassTerms(z, problem._ridge_sizes[k], root.T @ root)


class Terms:
    """What the cost and its derivatives share at one point."""

    def __init__(self, problem: Problem, x: Point) -> None:
        self.problem, self.M = problem, manifold(problem)
        self.at = at = require_point(self.M, x)
        # With B = axes·R, for the centre's factor R, A = BᵀB and A_k = Bᵀ diag(ratios) B.
        self.ratios, self.axes = gram_spectrum(at.factor[1:] @ at.inverse_factor[0])
        self.logs = np.log(self.ratios)
        self.classes = [class_terms(problem, k, whitener) for k, whitener in enumerate(at.inverse_factor[1:])]
        self.q = np.concatenate([own.traces() for own in self.classes])
        self.values, self.slopes = losses.evaluate(problem.loss, self.q, self.M.p)

    def class_axes(self) -> Floats:
        """The common eigenvectors of A and each A_k where A_k is the identity, as `axes` are where A is."""
        links = self.at.factor[0] @ self.at.inverse_factor[1:]
        turned: Floats = np.sqrt(self.ratios)[:, :, None] * (self.axes @ links)
        return turned

    def scatters(self) -> Floats:
        """Each S_k, in the coordinates where A_k is the identity."""
        return np.array(
            [own.mean(self.slopes[span]) for own, span in zip(self.classes, self.problem._spans, strict=True)]
        )


def class_losses(terms: Terms) -> Floats:
    """Each L_k(A_k) = mean ρ(sᵀA_k⁻¹s) + log|A_k| (eqs. 14 and 16)."""
    means = [terms.values[span].sum() / (span.stop - span.start) for span in terms.problem._spans]
    return np.add(means, terms.at.log_determinant[1:])


def divergences(terms: Terms) -> Floats:
    """Each d²(A, A_k) (eq. 12), or what takes its place."""
    return np.array([float(terms.problem.divergence.value(t)) for t in terms.logs])


def total_cost(terms: Terms) -> float:
    """h = Σ π_k [L_k(A_k) + λ d²(A, A_k)] (eq. 13)."""
    priors, lam = terms.problem.data.weights, terms.problem.lam
    return float(require_in_range(priors @ (class_losses(terms) + lam * divergences(terms))))


def total_gradient(terms: Terms) -> Floats:
    """The matrices of the Riemannian gradient of h (eq. 22), not yet projected."""
    problem, factors, priors = terms.problem, terms.at.factor, terms.problem.data.weights[:, None, None]
    bases, slopes = terms.axes @ factors[0], problem.lam * slopes_at(problem.divergence, terms.logs)
    center = -(priors * compose(bases, slopes)).sum(axis=0, keepdims=True)
    misfits = congruence(factors[1:], np.eye(terms.M.p) - terms.scatters())
    classes = priors * (misfits + compose(bases, slopes * terms.ratios))
    return require_in_range(np.concatenate([center, classes]))


@np.errstate(all="ignore")
def _pooled_scatter(data: Differences, screened: bool) -> Floats:
    """Σ π_k mean s·sᵀ, `screened` of wild differences, plus a little of its diagonal if it is singular."""
    s = np.concatenate(data.groups)
    counts = [len(group) for group in data.groups]
    weights = np.repeat(data.weights / counts, counts)
    if screened:
        weights *= ~find_wild_rows(s, np.zeros(len(s), np.int64))
    scatter: Floats = require_in_range((s.T * weights) @ s)
    variances = np.where(scatter.diagonal() > 0, scatter.diagonal(), scatter.trace() / len(scatter))
    if np.linalg.eigvalsh(scatter / np.sqrt(variances) / np.sqrt(variances)[:, None])[0] < 1e-13:
        scatter += 1e-3 * np.diag(variances)
    return scatter
