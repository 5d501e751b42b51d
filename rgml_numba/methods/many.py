"""Many fits in one call: subsets of the rows in parallel, or a warm-started path over λ."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.generic import Fitted, Method, implementation_of, warn_if_unconverged
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Seed
from rgml_numba.data.boundary import fit_input, read_input, require_labels, with_columns
from rgml_numba.data.labels import as_label_array
from rgml_numba.data.rows import as_rows, column_names
from rgml_numba.methods.rgml.batch import chunk_size, fit_together
from rgml_numba.methods.rgml.method import RGML, draw_sample, fit_sample
from rgml_numba.metric.linear import Metric


@storable("rgml.Failure")
@dataclass(frozen=True)
class Failure:
    """The member of `fit_many` at `index` could not be fitted, for the reason in `message`."""

    index: int
    message: str


def fit_many(
    method: Method[Fitted],
    X: Any,
    y: Any,
    subsets: Iterable[ArrayLike],
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
) -> list[Fitted | Failure]:
    """A model or a `Failure` for each array of row indices, fitted in parallel.

    Member i equals `fit(method, X[subsets[i]], y[subsets[i]], seed=seed + i)`. `y` may also hold one row of
    labels per member: a label for each row of X or, only if the subset's length is not X's, for each of its
    rows. One warning covers all that stop short.
    """
    implementation_of(method)
    require_labels(method, y)
    if not isinstance(subsets, Iterable):
        raise ValueError(f"subsets must hold an array of row indices for each fit, not {subsets!r}")
    table, names, members, first_seed = as_rows(X), column_names(X), list(subsets), as_seed(seed)
    columns = {} if names is None else {"feature_names": names}
    labels = None if y is None else _labels_by_member(y, len(table), len(members))
    weights = None if sample_weight is None else np.asarray(sample_weight)
    if weights is not None and weights.shape != (len(table),):
        raise ValueError(f"sample_weight must have shape ({len(table)},), but has shape {weights.shape}")

    def own_labels(index: int, rows: NDArray[Any]) -> Any:
        if labels is None:
            return None
        return labels[index][rows] if len(labels[index]) == len(table) else labels[index]

    def fit_alone(index: int) -> Any:
        try:
            rows = _as_subset(members[index], len(table))
            given = read_input(table[rows], own_labels(index, rows), None if weights is None else weights[rows])
            return fit_input(method, given._replace(columns=columns), first_seed + index)
        except (ValueError, ArithmeticError, MemoryError) as error:
            return Failure(index, str(error))

    def fit_chunk(chunk: range) -> list[Any]:
        models: list[Any] = [None] * len(chunk)
        if size > 1:
            # Whatever is wrong here, the lone fits will say of which member.
            with suppress(ValueError, IndexError, TypeError):
                subsets = [np.asarray(members[index]) for index in chunk]
                own = [own_labels(index, rows) for index, rows in zip(chunk, subsets, strict=True)]
                models = fit_together(method, table, subsets, own, first_seed + chunk.start)
        return [
            with_columns(model, columns) or fit_alone(index) for index, model in zip(chunk, models, strict=True)
        ]

    size = chunk_size(method, table, members) if weights is None else 1
    chunks = [range(start, min(start + size, len(members))) for start in range(0, len(members), size)]
    models = list(chain.from_iterable(map_in_threads(fit_chunk, chunks)))
    solutions = (getattr(model, "solution", None) for model in models)
    if short := [index for index, solution in enumerate(solutions) if solution and not solution.converged]:
        message = f"{len(short)} of {len(models)} fits did not converge; the first is member {short[0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return models


def fit_path(
    method: RGML,
    X: Any,
    y: Any,
    lams: Iterable[float],
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
) -> list[Metric]:
    """A metric for each λ, in the order given, on the same pairs, each started from the one before."""
    if not isinstance(method, RGML):
        raise ValueError(f"fit_path varies RGML's lam, so it needs rg.RGML(), not {method!r}")
    if not isinstance(lams, Iterable):
        raise ValueError(f"lams must be a sequence of positive numbers, not {lams!r}")
    require_labels(method, y)
    steps, given = [replace(method, lam=lam) for lam in lams], read_input(X, y, sample_weight)
    sample, classes = draw_sample(method, given.X, given.y, as_seed(seed), given.sample_weight)
    metrics: list[Metric] = []
    for step in steps:
        metric = fit_sample(step, given.X, sample, classes, metrics[-1] if metrics else None)
        metrics.append(with_columns(metric, given.columns))
        warn_if_unconverged(metrics[-1])
    return metrics


def _labels_by_member(y: Any, n_rows: int, count: int) -> Sequence[NDArray[Any]]:
    # A tuple can be a label, but a list or an array cannot.
    nested = isinstance(y, list | tuple) and len(y) > 0 and (isinstance(y[0], list) or np.ndim(y[0]) > 0)
    if (nested and not isinstance(y[0], tuple)) or getattr(y, "ndim", 1) == 2:
        rows = y if nested else np.asarray(y)
        if len(rows) != count:
            raise ValueError(f"y has {len(rows)} rows of labels, but there are {count} subsets")
        return [as_label_array(row, len(row)) for row in rows]
    return [as_label_array(y, n_rows)] * count


def _as_subset(subset: ArrayLike, n_rows: int) -> NDArray[Any]:
    rows = np.asarray(subset)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError("the subset is empty")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ValueError(
            f"a subset must be a 1-dimensional array of row indices, not {rows.dtype} {rows.shape}"
        )
    if rows.min() < -n_rows or rows.max() >= n_rows:
        raise ValueError(f"the subset names a row that is out of range: X has {n_rows} rows")
    return rows
