"""Many fits in one call: subsets of the rows in parallel, or a warm-started path over λ."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.generic import Fitted, Method, implementation_of, warn_if_unconverged
from rgml_numba.core.progress import Progress, reported, stage
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_numbers, as_seed, in_memory
from rgml_numba.core.values import Seed
from rgml_numba.data import boundary
from rgml_numba.data.columns.cells import Cells
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.notices import gathered, notify_all, once_each
from rgml_numba.data.supervision.labels import read_labels
from rgml_numba.data.supervision.subsets import of_rows
from rgml_numba.data.supervision.targets import Targets
from rgml_numba.data.supervision.weak import Supervision
from rgml_numba.data.tables import as_source, learn, plain_numbers
from rgml_numba.methods.rgml.batch import chunk_size, fit_together
from rgml_numba.methods.rgml.method import RGML, draw_sample, fit_sample
from rgml_numba.metric.linear import Metric


@storable("rgml.Failure")
@dataclass(frozen=True)
class Failure:
    """A member of `fit_many` that could not be fitted.

    Parameters
    ----------
    index
        The member's position among the subsets.
    message
        The reason, as a lone `fit` would have given it.

    Examples
    --------
    >>> rg.fit_many(rg.RGML(), X, y, [range(150), []])[1]
    Failure(index=1, message='the subset is empty')
    """

    index: int
    message: str


def fit_many(
    method: Method[Fitted],
    X: Any,
    y: Any,
    subsets: Iterable[ArrayLike],
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    *,
    columns: Columns | Schema | None = None,
    progress: Progress = None,
) -> list[Fitted | Failure]:
    """A model or a `Failure` for each subset of the rows, fitted in parallel.

    Member i equals `fit(method, X[subsets[i]], y[subsets[i]], seed=seed + i)`, so each has a schema of its own
    rows. One warning covers all the members that stop short.

    Parameters
    ----------
    method
        Any method that `fit` takes.
    X
        A table in memory, of any kind that `fit` takes.
    y
        A label for each row, or other supervision. A member gets those pairs, triplets or quadruplets whose
        rows are all in its subset. It may also be one row of labels for each member: a label for each row of X
        or, if the subset's length is not that of X, for each row of the subset.
    subsets
        For each member, the positions of its rows, which may repeat, or a mask.
    seed
        The seed of the first member.
    sample_weight
        A non-negative weight for each row of X.
    columns
        As for `fit`.
    progress
        A function `progress(done, total)`, which counts members. Any thread may call it, but one at a time.

    Examples
    --------
    >>> bootstraps = np.random.default_rng(0).integers(178, size=(20, 178))
    >>> metrics = rg.fit_many(rg.RGML(), X, y, bootstraps)
    >>> metrics[3] == rg.fit(rg.RGML(), X[bootstraps[3]], y[bootstraps[3]], seed=3)
    True
    """
    implementation_of(method)
    boundary.require_labels(method, y)
    if not isinstance(subsets, Iterable):
        raise ValueError(f"subsets must hold an array of row indices for each fit, not {subsets!r}")
    notify_if_reordered(X, y=y, sample_weight=sample_weight)
    table, members, first_seed = as_source(X, columns), list(subsets), as_seed(seed)
    n_rows, is_supervision = table.shape[0], y is None or isinstance(y, Supervision)
    if isinstance(y, Supervision):
        y.require_within(n_rows)
    notices: dict[int, dict[Hashable, str]] = {}
    with gathered() as notices[-1]:
        labels = [] if is_supervision else _labels_by_member(method, y, table, len(members))
    weights = None if sample_weight is None else _one_per_row(sample_weight, n_rows)

    def own_labels(index: int, rows: NDArray[Any]) -> Any:
        if is_supervision:
            return of_rows(y, rows % n_rows, n_rows)
        return labels[index][rows] if len(labels[index]) == n_rows else labels[index]

    def fit_alone(index: int) -> Any:
        try:
            rows = _as_subset(members[index], n_rows)
            own, own_weights = own_labels(index, rows), None if weights is None else weights[rows]
            if isinstance(own, np.ndarray) and own.dtype.hasobject:
                own = own.tolist()  # whether None may be a class was settled for the whole of y
            with gathered() as notices[index]:
                given = boundary.read_input(table[rows], own, own_weights, None, columns)
                return boundary.fit(method, given, seed=first_seed + index)
        except (ValueError, ArithmeticError, MemoryError) as error:
            return Failure(index, str(error))

    def fit_chunk(chunk: range) -> list[Any]:
        if size == 1:
            return [fit_alone(chunk.start)]
        # Whatever is wrong here, the lone fits will say of which member.
        with suppress(ValueError, IndexError, TypeError), gathered() as notices[chunk.start]:
            subsets = [np.asarray(in_memory(members[index], "a subset")) for index in chunk]
            own = [own_labels(index, rows) for index, rows in zip(chunk, subsets, strict=True)]
            models = fit_together(method, numbers, subsets, own, first_seed + chunk.start)
            return [
                fit_alone(index)
                if model is None or (fields := learn(table[rows], None, labels)[1]).get("schema")
                else boundary.with_columns(model, fields)
                for index, model, rows, labels in zip(chunk, models, subsets, own, strict=True)
            ]
        return list(map(fit_alone, chunk))

    def fit_all(progress: Progress = None) -> list[Any]:
        done, counting = 0, Lock()

        def fit_and_report(first: int) -> list[Any]:
            nonlocal done
            models = fit_chunk(range(first, min(first + size, len(members))))
            if progress:
                with counting:
                    progress(done := done + len(models), len(members))
            return models

        if progress:
            progress(0, len(members))
        return list(chain.from_iterable(map_in_threads(fit_and_report, range(0, len(members), size))))

    are_labels = bool(labels) and isinstance(labels[0], np.ndarray)
    numbers: Any = _as_plain_numbers(table) if weights is None and columns is None and are_labels else None
    size = 1 if numbers is None else chunk_size(method, numbers, members)
    models = fit_all() if progress is None else reported(progress, fit_all)
    with once_each():
        for index in sorted(notices):
            notify_all(notices[index])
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
    *,
    columns: Columns | Schema | None = None,
    progress: Progress = None,
) -> list[Metric]:
    """A metric for each λ, on the same pairs, each started from the one before.

    Parameters
    ----------
    method
        An `RGML`, whose own `lam` is not used.
    X
        A table in memory, of any kind that `fit` takes.
    y
        As for `fit`.
    lams
        The values of λ, in the order of the result. Near values one after the other save the most.
    seed
        As for `fit`.
    sample_weight
        As for `fit`.
    columns
        As for `fit`.
    progress
        A function `progress(done, total)`, which is told how far the whole path has come.

    Examples
    --------
    >>> [metric.method.lam for metric in rg.fit_path(rg.RGML(), X, y, [0.01, 0.03, 0.1])]
    [0.01, 0.03, 0.1]
    """
    if not isinstance(method, RGML):
        raise ValueError(f"fit_path varies RGML's lam, so it needs rg.RGML(), not {method!r}")
    if not isinstance(lams, Iterable):
        raise ValueError(f"lams must be a sequence of positive numbers, not {lams!r}")
    boundary.require_labels(method, y)
    steps = [replace(method, lam=lam) for lam in lams]
    given = boundary.read_input(X, y, sample_weight, None, columns)
    boundary.check_classes(method, given.y)
    sample, classes = draw_sample(method, given.X, given.y, as_seed(seed), given.sample_weight)

    def fit_all(progress: Progress = None) -> list[Metric]:
        metrics: list[Metric] = []
        for i, step in enumerate(steps):
            own = stage(progress, i / len(steps), (i + 1) / len(steps))
            metric = fit_sample(step, given.X, sample, classes, metrics[-1] if metrics else None, own)
            metrics.append(boundary.finish(metric, given))
        return metrics

    metrics = fit_all() if progress is None else reported(progress, fit_all)
    for metric in metrics:
        warn_if_unconverged(metric)
    return metrics


def _as_plain_numbers(table: Any) -> Any:
    """The matrix of every row, if each subset's matrix is just its rows of that, and otherwise None."""
    if isinstance(table, Cells):
        return table.values if plain_numbers(table, Columns()) is table else None
    return table if isinstance(table, np.ndarray) else None


def _labels_by_member(method: object, y: Any, table: Any, count: int) -> Sequence[Any]:
    y, n_rows = in_memory(y), table.shape[0]
    if isinstance(y, list) and len(y) == count and all(isinstance(own, Targets) for own in y):
        return y
    # A tuple can be a label, but a list or an array cannot.
    nested = isinstance(y, list | tuple) and len(y) > 0 and not isinstance(y[0], tuple) and np.ndim(y[0]) > 0
    shape: tuple[int, ...] = (len(y), len(y[0])) if nested else getattr(y, "shape", ())
    if len(shape) == 2 and shape != (n_rows, 1):
        if shape[0] != count:
            raise ValueError(f"y has {shape[0]} rows of labels, but there are {count} subsets")
        rows = y if nested else np.asarray(y)
    else:
        rows = [y]
    labels = [read_labels(row, n_rows if row is y else len(row), isinstance(table, Cells))[0] for row in rows]
    boundary.check_classes(method, labels[0] if labels else None)
    return labels * count if len(labels) == 1 else labels


def _one_per_row(sample_weight: ArrayLike, n_rows: int) -> NDArray[Any]:
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"sample_weight must have shape ({n_rows},), but has shape {weights.shape}")
    return weights


def _as_subset(subset: ArrayLike, n_rows: int) -> NDArray[Any]:
    rows = np.asarray(in_memory(subset, "a subset"))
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
