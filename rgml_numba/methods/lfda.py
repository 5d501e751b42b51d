"""Local Fisher Discriminant Analysis."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.progress import counted
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.methods.shared.all_pairs import AllPairs
from rgml_numba.methods.shared.all_pairs_kernels import affinities
from rgml_numba.methods.shared.coordinates import discriminants
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.pairing import FALLBACK_RIDGE, class_moments, scatter
from rgml_numba.methods.shared.training import Training, as_metric, labelled_by_class, learner, output_size
from rgml_numba.metric.linear import Metric, with_fixed_signs
from rgml_numba.metric.neighbours import nearest

_FAINTEST = 1e-6
_NARROWEST = 1e-200
"""The σ² of a row with k copies, which has no affinity to any other row."""


@storable("rgml.LFDA")
@dataclass(frozen=True)
class LFDA(Learner[Metric]):
    """Local Fisher Discriminant Analysis (Sugiyama, 2007): LDA for classes that come in several clumps.

    Two rows of a class have the affinity A = exp(−|x_i − x_j|²/σ_iσ_j), with σ_i the distance from row i to its
    k-th nearest classmate. The rows φ of L solve S_b φ = λ S_w φ with φᵀS_w φ = 1, where each scatter is
    ½ Σ W_ij (x_i − x_j)(x_i − x_j)ᵀ. Within a class of n_c rows, W is A/n_c for S_w and A(1/n − 1/n_c) for S_b.
    Across classes it is 0 for S_w and 1/n for S_b. The columns' units matter to A, so standardise them if they
    differ. A singular S_w gets a tenth of its mean diagonal added, on standardised columns.

    Parameters
    ----------
    n_components
        How many dimensions the result has, those of largest λ first. None keeps them all.
    n_neighbors
        k. In a smaller class, σ is the distance to the farthest classmate.
    embedding
        "weighted" multiplies each φ by √λ, "plain" leaves them, and "orthonormalized" makes them orthonormal.

    Examples
    --------
    >>> rg.transform(rg.fit(rg.LFDA(n_components=2), X, y), X).shape
    (178, 2)
    """

    n_components: int | None = None
    n_neighbors: int = 7
    embedding: Literal["weighted", "plain", "orthonormalized"] = "weighted"
    needs_damping: ClassVar[bool | None] = True


@learner(LFDA)
def _fit_lfda(method: LFDA, training: Training) -> Metric:
    between, within = _local_scatters(method, training)
    # Where every row has k copies, S_w is nothing but rounding error.
    typical = max(within.diagonal().mean(), _FAINTEST * between.diagonal().mean())
    ratios, mapping = discriminants(between, within, FALLBACK_RIDGE * typical)
    count = output_size(training, len(mapping))
    ratios, mapping = ratios[:count], mapping[:count]
    if method.embedding == "weighted":
        mapping = np.sqrt(ratios)[:, None] * mapping
    elif method.embedding == "orthonormalized":
        mapping = with_fixed_signs(np.linalg.qr((mapping / training.spread).T).Q.T) * training.spread
    return as_metric(training, mapping, n_components=method.n_components)


def _local_scatters(method: LFDA, training: Training) -> tuple[Floats, Floats]:
    """S_b and S_w of the standardised rows."""
    order, weights = labelled_by_class(training)
    rows = training.rows.take(order, axis=0)
    codes, totals, means, centred = class_moments(rows, training.codes[order], weights)
    n, sizes = len(order), np.bincount(codes)
    require_memory(16.0 * sizes.max() * min(method.n_neighbors, sizes.max()), "LFDA", "use fewer neighbours")
    between = scatter(centred, weights * (1 - totals / n)[codes]) + scatter(means, totals)
    within = np.zeros_like(between)
    to_own_units = np.diag(training.spread / training.spread.max())
    ends = counted(np.cumsum(sizes).tolist(), training.progress)
    for end, size, total in zip(ends, sizes, totals, strict=True):
        if size > 1:
            members = slice(end - size, end)
            local = local_scatter(centred[members], weights[members], to_own_units, method.n_neighbors)
            within += local / total
            between += local * (1 / n - 1 / total)
    return between, within


def local_scatter(rows: Floats, weights: Floats, factor: Floats, k: int) -> Floats:
    """½ Σ w_i w_j A_ij (x_i − x_j)(x_i − x_j)ᵀ over one class, with A from the distances |Lx_i − Lx_j|."""
    mapped = rows @ factor.T
    widths = nearest(mapped, mapped, min(k, len(rows) - 1), exclude_self=True)[1][:, -1]
    return AllPairs(rows, np.maximum(widths, _NARROWEST) ** -0.5, weights).total(affinities, factor)[1] / 2
