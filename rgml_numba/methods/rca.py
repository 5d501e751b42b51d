"""Relevant Components Analysis."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Ints
from rgml_numba.data.sampling.folds import connected
from rgml_numba.data.supervision.weak import UNLABELLED, Pairs
from rgml_numba.methods.shared.coordinates import discriminants
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.pairing import FALLBACK_RIDGE, class_moments, scatter
from rgml_numba.methods.shared.training import NothingToLearn, Training, as_metric, learner, output_size
from rgml_numba.metric.linear import Metric


@storable("rgml.RCA")
@dataclass(frozen=True)
class RCA(Learner[Metric]):
    """Relevant Components Analysis (Bar-Hillel, Hertz, Shental and Weinshall, 2005), a closed form:

        M = C⁻¹,  C = (1/N) Σ (x − m)(x − m)ᵀ

    over the N rows that are in a chunk, with m the mean of the row's chunk. A chunk is a set of rows known to
    share a class, and two chunks may share one too. `y` gives each row's chunk, with `PartlyLabelled` for rows
    in none, or is `Pairs`, whose similar pairs join into chunks. A singular C gets a tenth of each column's
    variance added. Directions in which no chunked rows differ get no weight.

    Parameters
    ----------
    n_components
        How many dimensions the result has: those in which the chunks' means differ most. None keeps them all.

    Examples
    --------
    >>> pairs = rg.Pairs(similar=[(i, i + 1) for i in range(0, 178, 2) if y[i] == y[i + 1]])
    >>> rg.fit(rg.RCA(n_components=2), X, pairs).components.shape
    (2, 13)
    """

    n_components: int | None = None
    needs_damping: ClassVar[bool | None] = True


@learner(RCA, Pairs)
def _fit_rca(method: RCA, training: Training) -> Metric:
    chunks = _joined(training.y.similar, len(training.rows)) if training.y else training.codes
    if np.bincount(chunks[used := chunks != UNLABELLED]).max(initial=0) < 2:
        raise NothingToLearn("RCA has no usable pair: no chunk has two rows")
    weights = training.weights[used] / training.weights[used].sum()
    _, shares, means, centred = class_moments(training.rows.compress(used, axis=0), chunks[used], weights)
    if not centred.any():
        raise NothingToLearn("RCA has no usable pair: each chunk's rows are identical")
    _, mapping = discriminants(scatter(means, shares), scatter(centred, weights), FALLBACK_RIDGE)
    count = output_size(training, len(mapping))
    return as_metric(training, mapping[:count], n_components=method.n_components)


def _joined(pairs: Ints, n_rows: int) -> Ints:
    """Each row's connected component under the pairs, or `UNLABELLED` if it is in none."""
    chunks = connected(pairs[:, 0], pairs[:, 1], n_rows)
    return np.where(np.bincount(chunks)[chunks] > 1, chunks, UNLABELLED)
