"""`fit_many`'s shortcut for small RGML fits, which are too short to share the GIL one by one.

It covers the members whose lone fit would draw pairs and converge with no care, and gives the same bits.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import blas_guard, thread_count
from rgml_numba.core.outcomes import CONVERGED
from rgml_numba.core.values import assemble, freeze
from rgml_numba.data.supervision.labels import encode_labels
from rgml_numba.linalg.routines import is_wide
from rgml_numba.methods.rgml.batch_kernel import fit_members
from rgml_numba.methods.rgml.cost_options import kernel_cost
from rgml_numba.methods.rgml.descent.driver import as_solution
from rgml_numba.methods.rgml.divergences import has_kernel
from rgml_numba.methods.rgml.method import RGML, pair_total
from rgml_numba.methods.rgml.pairs.sampling import FEWEST_ROWS_KEPT
from rgml_numba.methods.rgml.reshaping import least_shrinkage, reshaped
from rgml_numba.methods.rgml.solving import BlockDescent
from rgml_numba.metric.linear import Metric

_CHUNK_CELLS, _CHUNKS_PER_THREAD, _LARGEST_CHUNK = 1 << 15, 8, 64
_MOST_PAIRS, _MOST_CLASSES, _MOST_ITERATIONS = 1 << 16, 64, 40


def chunk_size(method: object, table: NDArray[Any], subsets: Sequence[Any]) -> int:
    """How many members to fit in one compiled call; 1 if the shortcut does not apply."""
    if type(method) is not RGML or method.solver != BlockDescent() or is_wide(table.shape[1]):
        return 1
    if not has_kernel(method.divergence) or table.dtype == np.float16:
        return 1
    if method.shrinkage or method.stretch or method.n_components or (method.n_pairs or 0) > _MOST_PAIRS:
        return 1
    cells = table.shape[1] * max((len(rows) for rows in subsets if hasattr(rows, "__len__")), default=0)
    share = len(subsets) // (_CHUNKS_PER_THREAD * thread_count())
    return max(1, min(_CHUNK_CELLS // max(1, cells), share, _LARGEST_CHUNK))


def fit_together(
    method: Any,
    table: NDArray[Any],
    subsets: list[NDArray[Any]],
    labels: list[NDArray[Any]],
    seed: int,
) -> list[Metric | None]:
    """Each member's metric, or None where it needs a lone fit."""
    count, p, sizes = len(subsets), table.shape[1], [len(rows) for rows in subsets]
    unfitted: list[Metric | None] = [None] * count
    alike = {(rows.ndim, rows.dtype.kind, own.dtype) for rows, own in zip(subsets, labels, strict=True)}
    if alike != {(1, "i", labels[0].dtype)} or sizes != [len(own) for own in labels] or seed + count >= 1 << 63:
        return unfitted
    codes, classes = encode_labels(np.concatenate(labels), sum(sizes))
    # Labels that cannot be sorted are numbered in each member's own order; `sorted` raises for them.
    if len(classes) > _MOST_CLASSES or max(sizes) > FEWEST_ROWS_KEPT or list(classes) != sorted(classes):
        return unfitted

    matrices, components = np.empty((count, len(classes) + 1, p, p)), np.empty((count, p, p))
    traces = np.empty((count, min(method.max_iter, _MOST_ITERATIONS) + 1, 2))
    means, (iterations, has_mode) = np.empty((count, p)), np.empty((2, count), np.int64)
    X = np.ascontiguousarray(table.take(np.concatenate(subsets), axis=0), np.float64)
    bounds, results = np.cumsum([0, *sizes]), (matrices, components, means, traces, iterations, has_mode)
    fit_members(X, codes, bounds, seed, pair_total(method), kernel_cost(method, p), method.tol, *results)
    costs, norms = freeze(traces.transpose(2, 0, 1).copy())
    for result in matrices, components, means:
        freeze(result)
    shared = vars(Metric(components[0], means[0], method.normalize, method, None, classes))

    def metric(i: int, end: int) -> Metric:
        solution = as_solution(matrices[i], costs[i, :end], norms[i, :end], CONVERGED)
        own = {"components": components[i], "offset": means[i], "solution": solution}
        if not (has_mode[i] or least_shrinkage(sizes[i], len(classes), p)):
            return assemble(Metric, **shared | own)
        rows = slice(bounds[i], bounds[i + 1])
        with blas_guard(True):
            return reshaped(assemble(Metric, **shared | own), X[rows], codes[rows], has_mode=bool(has_mode[i]))

    return [metric(i, taken + 1) if taken >= 0 else None for i, taken in enumerate(iterations.tolist())]
