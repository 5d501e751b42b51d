"""metric-learn's `SCML` and `SCML_Supervised`."""

import sys
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_count, as_frozen
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.weak import PartlyLabelled, Triplets
from rgml_numba.methods import scml
from rgml_numba.methods.shared.training import check_choice
from rgml_numba.metric_learn._fitting import FromLabels, Learner
from rgml_numba.metric_learn._options import generator_from
from rgml_numba.metric_learn.base_metric import _TripletsClassifierMixin
from rgml_numba.metric_learn.constraints import Constraints

_BASES = {"triplet_diffs": "triplets", "lda": "lda"}
"""The names of the bases here, and for `rg.SCML`."""
_BASES_PER_FEATURE = {"triplet_diffs": 80, "lda": 20}


class _BaseSCML(Learner):
    def _fit(self, rows: Floats, y: Any, most_bases: int = sys.maxsize, **options: Any) -> Self:
        as_count(self.batch_size, "batch_size")
        if as_count(self.output_iter, "output_iter") > as_count(self.max_iter, "max_iter"):
            raise ValueError(f"output_iter={self.output_iter} exceeds max_iter={self.max_iter}")
        basis, count, p = self.basis, self.n_basis, rows.shape[1]
        if isinstance(basis, str):
            check_choice(basis, "basis", *(["triplet_diffs"] if isinstance(y, Triplets) else _BASES))
            if count is None:
                count = min(_BASES_PER_FEATURE[basis] * p, most_bases)
                warnings.warn(f"n_basis was not given, so it is {count}", stacklevel=3)
            elif as_count(count, "n_basis") > most_bases:
                raise ValueError(f"n_basis={count} exceeds the {most_bases} that {len(rows)} rows can give")
            basis = _BASES[basis]
        else:
            basis = as_frozen(basis, "basis", None, p)
        method = scml.SCML(self.beta, basis, count, standardize=False, max_iter=self.max_iter, **options)
        self.components_ = self._learn(method, rows, y, np.eye(p), seed=generator_from(self.random_state))
        if (rank := self.components_.any(axis=1).sum()) < p:
            warnings.warn(
                f"so few bases have weight that the metric uses {rank} of {p} dimensions", stacklevel=3
            )
        return self


@dataclass(eq=False, repr=False)
class SCML(_TripletsClassifierMixin, _BaseSCML):
    """`rg.SCML` as a classifier of triplets (a, b, c), in which a is nearer to b than to c. It minimises

        mean max(0, 1 + d(a, b) − d(a, c)) + β Σ w_k,  M = Σ w_k b_k b_kᵀ,  w ≥ 0

    with d the squared distance.

    Parameters
    ----------
    beta
        β. The larger it is, the fewer of the b_k get any weight.
    basis
        The b_k: the rows of an array, or "triplet_diffs" for directions that order random sets of triplets.
    n_basis
        How many b_k to make. None is 80 for each feature, with a warning.
    gamma
        Not used, as the solver takes no stochastic steps.
    output_iter
        Not used, as the solver takes no stochastic steps.
    batch_size
        Not used, as the solver takes no stochastic steps.
    max_iter
        The most iterations of the solver.
    verbose
        Whether to print the cost at each iteration, and to warn if the solver stopped short.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.

    Examples
    --------
    >>> triplets = [(i, i + 1, i + 100) for i in range(58)]
    >>> rg.metric_learn.SCML(n_basis=200, preprocessor=X, random_state=0).fit(triplets).score(triplets)
    1.0
    """

    beta: float = 1e-5
    basis: Any = "triplet_diffs"
    n_basis: int | None = None
    gamma: float = 5e-3
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, triplets: ArrayLike) -> Self:
        """Learn from (m, 3, p) points or (m, 3) indicators."""
        formed = self._prepare_inputs(triplets, None, "tuples")
        count, _, p = formed.shape
        if isinstance(self.basis, str) and count < p:
            raise ValueError(f"a basis for {p} features cannot be made from only {count} triplets")
        points, positions = _merged(formed.reshape(-1, p))
        # The far points have a copy of their own, as `Triplets` does not set a row apart from itself.
        positions[2::3] += len(points)
        return self._fit(np.vstack([points, points]), Triplets(positions.reshape(-1, 3)))


@dataclass(eq=False, repr=False)
class SCML_Supervised(FromLabels, _BaseSCML):
    """`SCML` on triplets of each row and its neighbours. Rows with a negative label are not used.

    Parameters
    ----------
    k_genuine
        How many nearest rows of its own class a row is compared with.
    k_impostor
        How many nearest rows of other classes a row is compared with.
    beta
        β. The larger it is, the fewer of the b_k get any weight.
    basis
        The b_k: the rows of an array, "triplet_diffs", or "lda" for Fisher's discriminants in small regions.
    n_basis
        How many b_k to make. None is 20 for each feature with "lda" and otherwise 80, with a warning.
        With "lda" it is under 2n·min(K − 1, p), for n rows, K classes and p features.
    gamma
        Not used, as the solver takes no stochastic steps.
    output_iter
        Not used, as the solver takes no stochastic steps.
    batch_size
        Not used, as the solver takes no stochastic steps.
    max_iter
        The most iterations of the solver.
    verbose
        Whether to print the cost at each iteration, and to warn if the solver stopped short.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.

    Examples
    --------
    >>> rg.metric_learn.SCML_Supervised(n_basis=100, random_state=0).fit_transform(X, y).shape
    (178, 13)
    """

    k_genuine: int = 3
    k_impostor: int = 10
    beta: float = 1e-5
    basis: Any = "lda"
    n_basis: int | None = None
    gamma: float = 5e-3
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        rows, labels = self._labelled(X, y)
        near, far = as_count(self.k_genuine, "k_genuine"), as_count(self.k_impostor, "k_impostor")
        codes = np.maximum(Constraints(labels).partial_labels, -1)
        classes, most = len(np.unique(codes[codes >= 0])), sys.maxsize
        if isinstance(self.basis, str) and self.basis == "lda" and classes > 1:
            # metric-learn's limit: the discriminants of two regions about each row.
            most = 2 * len(rows) * min(classes - 1, rows.shape[1]) - 1
            if self.n_basis is not None and as_count(self.n_basis, "n_basis") < classes:
                warnings.warn(f"n_basis={self.n_basis} may be too few for {classes} classes", stacklevel=2)
        return self._fit(rows, PartlyLabelled(codes), most, n_neighbors=near, n_impostors=far)


def _merged(points: Floats) -> tuple[Floats, Ints]:
    """The points with nearly all repeats left out, so that they are measured once, and where each one went."""
    order = np.argsort(points @ np.cos(np.arange(points.shape[1])))
    ordered, positions = points.take(order, axis=0), np.empty(len(points), np.int64)
    is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    positions[order] = np.cumsum(is_new) - 1
    return ordered[is_new], positions
