"""Robust Geometric Metric Learning as a method for `fit`."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.generic import Supervised, fit, implementation_of
from rgml_numba.core.progress import Progress
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_real, as_seed
from rgml_numba.core.values import Floats, Ints, Rows, Seed, assemble, freeze
from rgml_numba.covariance.losses import Gaussian, Loss, Tyler
from rgml_numba.data.arguments import Rereadable
from rgml_numba.data.supervision.targets import Targets
from rgml_numba.data.supervision.weak import UNLABELLED, Pairs, Supervision
from rgml_numba.linalg.routines import gemm_for
from rgml_numba.methods.rgml.cost_options import check_cost_options, needs_robust_target
from rgml_numba.methods.rgml.divergences import Divergence, Riemannian
from rgml_numba.methods.rgml.pairs.drawing import CONTRASTS, CYCLES
from rgml_numba.methods.rgml.pairs.indexed import LABEL
from rgml_numba.methods.rgml.pairs.robust_target import discount_far_pairs
from rgml_numba.methods.rgml.pairs.sampling import Sample, draw, draw_given_pairs, encode
from rgml_numba.methods.rgml.reshaping import least_shrinkage, reshaped
from rgml_numba.methods.rgml.solving import MAX_ITER, TOL, BlockDescent, check_stopping, minimiser
from rgml_numba.metric.linear import Metric, SetAside
from rgml_numba.solvers.solution import Status
from rgml_numba.solvers.solver import Solver

_NOTHING = SetAside()
_WIDE_FOR_BLAS = 20
"""Below this many features, even scarce rows give BLAS nothing that it would share among threads."""


@storable("rgml.RGML")
@dataclass(frozen=True)
class RGML(Supervised[Metric]):
    """Estimate each class's covariance while pulling them all toward their mean, which is the metric.

    This is Robust Geometric Metric Learning (Collas, Breloy, Ginolhac, Ren and Ovarlez, 2022). It draws pairs
    of rows within each class k, takes their differences s, and finds the matrices A_k and A that minimise

        h = Σ_k π_k [ mean ρ(sᵀA_k⁻¹s) + log|A_k| + λ·d²(A, A_k) ],

    where π_k is the class's share of the rows. The learned distance is √((x − x′)ᵀA⁻¹(x − x′)). The cost is
    geodesically convex, so every start leads to the same minimiser.

    `fit` takes labels as `y`, or `PartlyLabelled`, `Pairs`, `Continuous`, `MultiLabel` or `Hierarchy`, and
    returns a `Metric`. With `sample_weight`, pairs are drawn in proportion to wᵢ·wⱼ. A `start` changes the time
    and not the result. Whitening by A alone can lose to standardising: `shrinkage`, `stretch`, `n_components`
    and `normalize` repair that, in this order, and `Auto` chooses them for you.

    Parameters
    ----------
    loss
        ρ: `Tyler()`, `Gaussian()`, `StudentT()`, `Huber()` or a `Loss` of your own.
    lam
        λ > 0, the strength with which the class matrices are pulled toward their centre.
    ridge
        Each s·sᵀ becomes s·sᵀ + (ridge/p)(sᵀT⁻¹s)·T, with T a robust scatter of all the pairs, so that a
        minimiser always exists. At 0 the fit is exactly the paper's: wild rows stay in, a table of few rows is
        not shrunk, and a column that is mostly one value is not damped.
    n_pairs
        The number of random pairs, shared equally among the classes, as in the paper. None uses every row: in
        all pairs under the Gaussian loss, and otherwise in shuffled cycles of pairs. A long class is then
        represented by a sample, which one pass calibrates to all of its rows.
    solver
        `BlockDescent()`, or another `Solver` such as `GradientDescent()`, which is the paper's.
    tol, max_iter
        The norm of the Riemannian gradient to reach, and the iterations allowed. A fit that stops short warns.
    shrinkage
        α from 0 to 1. A becomes (1 − α)·A + α·c·D, with D the diagonal of the features' variances and c such
        that Tr(D⁻¹A) is unchanged. At 1 the metric is that of standardising.
    stretch
        s ≥ 0. The whitened rows are multiplied by (I + s·B)^½, with B the scatter of robust class centres,
        which lengthens the directions that separate the classes.
    normalize
        Whether each centred output row is scaled to unit length, which suits embeddings.
    n_components
        The number of outputs, or None for all. They are the leading directions of B and, past its rank, those
        in which the class matrices differ most.
    divergence
        d²: `Riemannian()`, which is ‖logm(A⁻¹A_k)‖², or `KullbackLeibler()`.

    Examples
    --------
    >>> metric = rg.fit(rg.RGML(), X, y)
    >>> metric.solution.converged, rg.transform(metric, X).shape
    (True, (178, 13))
    >>> flat = rg.fit(rg.RGML(loss=rg.Gaussian(), shrinkage=0.1, n_components=2), X, y)
    >>> rg.transform(flat, X).shape
    (178, 2)
    """

    loss: Loss = field(default_factory=Tyler)
    lam: float = 0.05
    ridge: float = 0.02
    n_pairs: int | None = None
    solver: Solver = field(default_factory=BlockDescent)
    tol: float = TOL
    max_iter: int = MAX_ITER
    shrinkage: float = 0.0
    stretch: float = 0.0
    normalize: bool = False
    n_components: int | None = None
    divergence: Divergence = field(default_factory=Riemannian)
    limits_blas: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_cost_options(self)
        if not isinstance(self.normalize, bool | np.bool_):
            raise ValueError(f"normalize must be True or False, not {self.normalize!r}")
        tol, max_iter = check_stopping(self.solver, self.tol, self.max_iter)
        self.__dict__.update(
            tol=tol,
            max_iter=max_iter,
            normalize=bool(self.normalize),
            shrinkage=as_real(self.shrinkage, "shrinkage", at_least=0, at_most=1),
            stretch=as_real(self.stretch, "stretch", at_least=0),
            n_pairs=None if self.n_pairs is None else as_count(self.n_pairs, "n_pairs"),
            n_components=None if self.n_components is None else as_count(self.n_components, "n_components"),
        )


@fit.register
def _fit(
    method: RGML,
    X: Rows,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: Floats | None = None,
    start: Any = None,
    progress: Progress = None,
) -> Metric:
    sample, classes = draw_sample(method, X, y, as_seed(seed), sample_weight)
    return fit_sample(method, X, sample, classes, start, progress)


def draw_sample(
    method: RGML, X: Rows, y: Any, seed: int, weights: Floats | None
) -> tuple[Sample, tuple[Any, ...]]:
    """The pairs of a fit, whitened by its target, and the labels that their codes stand for."""
    (n, p), drop_wild = X.shape, method.ridge > 0
    if method.n_components and method.n_components > p:
        raise ValueError(f"n_components is {method.n_components}, but X has only {p} columns")
    if isinstance(y, Rereadable):
        codes, classes = encode(y.labels, n)
        return _draw_in_classes(method, X, codes, classes, weights, seed, y), classes
    if not isinstance(y, Supervision):
        codes, classes = encode(y, n)
        return _draw_in_classes(method, X, codes, classes, weights, seed), classes
    if isinstance(y, Targets):
        from rgml_numba.methods.rgml.targets import draw_for_targets  # a fit on labels starts sooner without it

        return _with_target(method, draw_for_targets(X, y, weights, method.n_pairs, seed, drop_wild)), ()
    if isinstance(y, Pairs):
        if weights is not None or not len(y.similar):
            raise ValueError("RGML from Pairs needs at least one similar pair, and takes no sample_weight")
        return _with_target(method, _within(draw_given_pairs(X, y.similar, drop_wild), y.similar.ravel())), ()
    codes, classes = y.class_codes(n)
    if not classes:
        raise ValueError(f"RGML learns from labels or Pairs, not {type(y).__name__}; rg.LMNN() takes Triplets")
    rows = np.flatnonzero(codes != UNLABELLED)
    if weights is not None and not (weights := weights[rows]).any():
        raise ValueError("every labelled row has a sample_weight of 0")
    return _within(_draw_in_classes(method, X[rows], codes[rows], classes, weights, seed), rows), classes


def pair_total(method: RGML) -> int:
    """The method's `n_pairs`, or what stands for its default."""
    return method.n_pairs or (CONTRASTS if type(method.loss) is Gaussian else CYCLES)


def reads_every_row(method: Any) -> bool:
    """Whether a method is RGML with its default pairs, and so takes a `Rereadable` as its y."""
    return implementation_of(method) is _fit and method.n_pairs is None


def sampling_seed(method: Any, seed: int) -> int:
    """The seed of a method's sample. One that only prepares the way for all pairs is the same for any seed."""
    return 0 if isinstance(method, RGML) and pair_total(method) == CONTRASTS else seed


def _draw_in_classes(
    method: RGML,
    X: Rows,
    codes: Ints,
    classes: tuple[Any, ...],
    weights: Floats | None,
    seed: int,
    data: Rereadable | None = None,
) -> Sample:
    pairs, longest = pair_total(method), max(data.counts.values()) if data else 0
    seed = sampling_seed(method, seed)
    sample = draw(X, codes, len(classes), weights, pairs, seed, method.ridge > 0, False, longest)
    sample = _with_target(method, sample)
    if method.n_pairs or (sample.positions is None and data is None):
        return sample
    from rgml_numba.methods.rgml.calibration import calibrated  # a short fit starts sooner without it

    return calibrated(sample, method, X, codes, classes, weights, seed, data)


def _with_target(method: RGML, sample: Sample) -> Sample:
    if needs_robust_target(method, p := sample.blocks.p):
        with blas_guard((gemm := gemm_for(p)) > 0):
            discount_far_pairs(sample.blocks, gemm)
    return sample


def fit_sample(
    method: RGML, X: Rows, sample: Sample, classes: tuple[Any, ...], start: Any, progress: Progress
) -> Metric:
    """Solve for the centre, and turn it into a metric."""
    blocks, basis, n, p = sample.blocks, sample.basis, len(sample.rows), X.shape[1]
    may_reshape = method.shrinkage or method.stretch or method.n_components or sample.has_mode or sample.unseen
    set_aside = _NOTHING
    if blocks.class_count < len(classes) or basis is not None or len(sample.wild_rows):
        set_aside = _set_aside(sample, classes)
    minimise, solution = minimiser(method.solver, method), None
    # A narrow table that needs no reshaping is solved by our own kernels alone.
    is_wide = p >= _WIDE_FOR_BLAS or basis is not None
    with blas_guard(is_wide or may_reshape or type(method.solver) is not BlockDescent):
        if start is not None and (first := _starting_point(start, p, sample, classes, set_aside)) is not None:
            # A start in very different units can overflow or stall. Then the fit goes on without it.
            with suppress(ValueError):
                solution, components = minimise(blocks, method, method.tol, method.max_iter, first, progress)
        if solution is None or solution.status not in (Status.CONVERGED, Status.MAX_ITER):
            solution, components = minimise(blocks, method, method.tol, method.max_iter, None, progress)
        metric = assemble(
            Metric,
            components=freeze(components if basis is None else components @ basis),
            offset=freeze(sample.mean),
            normalize=method.normalize,
            method=method,
            solution=solution,
            classes=classes,
            feature_names=None,
            schema=None,
            set_aside=set_aside,
            basis=basis if basis is None else freeze(basis),
        )
        if not (may_reshape or least_shrinkage(n, len(blocks.priors) if classes else n // 2, p)):
            return metric
        X = sample.rows if basis is None else X[sample.positions]
        return reshaped(metric, X, sample.codes, sample.weights, sample.has_mode, sample.unseen)


def _within(sample: Sample, positions: Ints) -> Sample:
    """A sample of `X[positions]`, as a sample of the table."""
    used = positions if sample.positions is None else positions[sample.positions]
    return sample._replace(positions=used, wild_rows=np.unique(positions[sample.wild_rows]))


def _set_aside(sample: Sample, classes: tuple[Any, ...]) -> SetAside:
    paired = set(sample.blocks.layout[: sample.blocks.class_count, LABEL].tolist())
    return SetAside(
        rows=tuple(sample.wild_rows.tolist()),
        columns=() if sample.basis is None else tuple(np.flatnonzero(~sample.basis.any(axis=0)).tolist()),
        classes=tuple(label for code, label in enumerate(classes) if code not in paired),
    )


def _starting_point(
    start: Any, n_features: int, sample: Sample, classes: tuple[Any, ...], set_aside: SetAside
) -> Floats | None:
    """As much of an earlier metric as fits this problem. The minimiser does not depend on it."""
    basis, class_count = sample.basis, sample.blocks.class_count
    if not isinstance(start, Metric):
        raise ValueError(f"start must be a Metric from an earlier fit, not a {type(start).__name__}")
    if start.components.shape[1] != n_features:
        raise ValueError(f"start was fitted on {start.components.shape[1]} columns, but X has {n_features}")
    point = start.solution and start.solution.point
    rank = n_features if start.basis is None else len(start.basis)
    if point and point.matrices.shape[1] != rank:
        raise ValueError(
            f"the parts of start do not fit each other: its solution has {point.matrices.shape[1]} features, "
            f"but its components have {rank}"
        )
    if point and (start.basis is basis or np.array_equal(start.basis, basis)):  # type: ignore[arg-type]
        same_classes = start.classes == classes and start.set_aside.classes == set_aside.classes
        whole = same_classes and len(point.classes) == class_count
        return point.matrices if whole else point.matrices[:1]
    components = start.components if basis is None else start.components @ np.linalg.pinv(basis)
    with suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(np.linalg.cholesky(components.T @ components))
        if np.linalg.cond(inverse / np.linalg.norm(inverse, axis=0)) < 1e5:
            return np.ascontiguousarray(inverse.T @ inverse, np.float64)[None]
    return None
