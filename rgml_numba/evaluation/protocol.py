"""Compare methods over many splits, with wrong training labels. The defaults are the paper's protocol."""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.threads import map_in_threads, thread_count
from rgml_numba.classifier import Classifier, predict
from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.generic import Method, Model, transform
from rgml_numba.core.limits import require_memory
from rgml_numba.core.progress import Progress, reported
from rgml_numba.core.validation import as_count, as_real, as_seed
from rgml_numba.core.values import ArrayValue, Floats, Ints, Rows, Seed, freeze
from rgml_numba.data import boundary
from rgml_numba.data.columns.kinds import ID
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.notices import gathered, once_each
from rgml_numba.data.tables import as_source, learn, read_as
from rgml_numba.evaluation.answers import Answers, read_answers
from rgml_numba.evaluation.scores import knn_error, retrieval, unexplained, verification
from rgml_numba.evaluation.splits import Split, as_test_size, split_classes, split_rows
from rgml_numba.methods.many import Failure, fit_many

_RETRIEVAL = {
    "precision": "precision_at_k",
    "recall": "recall_at_k",
    "hit-rate": "hit_rate_at_k",
    "map": "mean_average_precision",
    "map@r": "map_at_r",
}
_VERIFICATION = {"auc": "auc", "eer": "equal_error_rate"}
MEASURES = ("error", *_RETRIEVAL, *_VERIFICATION)

# The models of a batch are held together, so larger tables get smaller batches.
_BATCH_CELLS, _BATCH_SPLITS = 1 << 19, 25
_WARM_UP_ROWS = 128


@dataclass(frozen=True)
class Protocol:
    """For each split and noise rate: mislabel the training rows, fit on them, and score the clean test rows.

    Parameters
    ----------
    noise
        The shares of training labels that are made wrong. A target that is not a class is replaced by that of
        another row.
    splits
        How many random splits to average over.
    measures
        Some of `MEASURES`. "error" is that of a vote among the `k` nearest training rows, with their noisy
        labels, but a classifier predicts for itself. For `Continuous` and `MultiLabel` targets it is 1 − R² of
        those rows' mean. The other measures, and "error" on held-out classes, compare the test rows with each
        other.
    k
        How many neighbours vote, or are retrieved.
    test_size
        The share of the rows, or of the classes, that is held out.
    hold_out_classes
        Whether to test on whole classes that training never saw.

    Examples
    --------
    >>> from rgml_numba.evaluation import Protocol
    >>> Protocol(noise=[0, 0.2], measures=["error", "map@r"]).noise
    (0.0, 0.2)
    """

    noise: tuple[float, ...] = (0.0, 0.05, 0.1, 0.15)
    splits: int = 200
    measures: tuple[str, ...] = ("error",)
    k: int = 5
    test_size: float = 0.5
    hold_out_classes: bool = False

    def __post_init__(self) -> None:
        rates = (as_real(rate, "a noise rate", at_least=0, at_most=1) for rate in _listed(self.noise, "noise"))
        object.__setattr__(self, "noise", tuple(rates))
        object.__setattr__(self, "measures", _listed(self.measures, "measures"))
        as_count(self.splits, "splits")
        as_count(self.k, "k")
        as_test_size(self.test_size)
        for measure in self.measures:
            if measure not in MEASURES:
                raise ValueError(f"there is no measure {measure!r}; there are {', '.join(MEASURES)}")


def _listed(values: Any, name: str) -> tuple[Any, ...]:
    items = tuple(dict.fromkeys(np.atleast_1d(values).tolist()))
    if not items:
        raise ValueError(f"{name} is empty")
    return items


@dataclass(frozen=True, eq=False)
class Score(ArrayValue):
    """One measure of one method at one noise rate.

    Parameters
    ----------
    method
        The method's name.
    noise
        The noise rate.
    measure
        The measure's name.
    values
        A fraction for each split that could be fitted.
    failures
        The reason for each split that could not.
    unconverged
        How many of the values come from a solver that stopped short.
    fit_seconds
        The elapsed time per fit, while fits run side by side on all threads.

    Examples
    --------
    >>> from rgml_numba.evaluation import Protocol, compare
    >>> (score,) = compare({"RGML": rg.RGML()}, X, y, Protocol(noise=(0,), splits=5))
    >>> score.measure, len(score.values), score.failures
    ('error', 5, ())
    """

    method: str
    noise: float
    measure: str
    values: Floats
    failures: tuple[str, ...]
    unconverged: int
    fit_seconds: float

    _shown = ("method", "noise", "measure", "mean", "standard_error", "values", "unconverged", "failures")

    @property
    def mean(self) -> float:
        """The mean over the splits; NaN if every fit failed."""
        return float(self.values.mean()) if len(self.values) else math.nan

    @property
    def standard_error(self) -> float:
        """The standard error of `mean` as splits and noise are redrawn on these rows; NaN below two splits."""
        count = len(self.values)
        return float(self.values.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan


class _Batch(NamedTuple):
    cells: dict[tuple[str, float], Method[Any]]
    """By name and noise rate."""
    first_seed: int
    splits: list[Split]


class _Outcome(NamedTuple):
    scores: dict[str, float] | str
    """Or why there are none."""
    converged: bool
    fit_seconds: float


def compare(
    methods: Mapping[str, Method[Any]],
    X: Any,
    y: Any,
    protocol: Protocol = Protocol(),
    *,
    seed: Seed = 0,
    map_splits: Callable[[Any, Any], Iterable[Any]] = map,
    progress: Progress = None,
    columns: Columns | Schema | None = None,
) -> tuple[Score, ...]:
    """A `Score` for each named method, noise rate and measure, in that order.

    Parameters
    ----------
    methods
        A name for each method, ours or your own.
    X
        A table in memory, of any kind that `rg.fit` takes. Its schema is learned from each split's training
        rows.
    y
        Labels, or `PartlyLabelled`, whose other rows are set aside. The classes of a `Hierarchy` are its
        leaves. `Continuous` and `MultiLabel` targets have no classes, so they take only the measure "error".
    protocol
        The splits, the noise and the measures.
    seed
        Split i, its wrong labels and its fits come from `seed + i`, so every method sees the same data.
    map_splits
        A function like `map`, which may run its batches of splits in other processes.
    progress
        A function `progress(done, total)`, as in `fit`, which counts the fits.
    columns
        As for `rg.fit`.

    Examples
    --------
    >>> from rgml_numba.evaluation import Protocol, compare
    >>> methods = {"plain": rg.Euclidean(), "learned": rg.RGML()}
    >>> plain, learned = compare(methods, X, y, Protocol(noise=(0.1,), splits=10))
    >>> plain.mean > 0.25, learned.mean < 0.1
    (True, True)
    """
    if not isinstance(methods, Mapping) or not methods:
        raise ValueError('methods must give each method a name, as in {"RGML": rg.RGML()}')
    notify_if_reordered(X, y=y)
    (table, answers), first = read_answers(as_source(X, columns), y), as_seed(seed)
    if answers.values is not None and (protocol.measures != ("error",) or protocol.hold_out_classes):
        raise ValueError(f'{type(y).__name__} targets have no classes, so they take only the measure "error"')
    require_memory(8 * table.shape[0] * protocol.splits, f"{protocol.splits:,} splits", "use fewer")
    split = split_classes if protocol.hold_out_classes else split_rows
    splits = [split(answers.codes, protocol.test_size, first + i) for i in range(protocol.splits)]
    # The whole table is read once, to give its notices and to refuse it early if it must be.
    with once_each():
        matrix, fields = learn(table, columns, answers.codes)
    if isinstance(schema := fields.get("schema"), Schema) and schema is not columns:
        # Half of a short table may no longer show that a counter is one.
        columns = schema.columns._ignoring([name for name, why in schema.left_out if why == ID])
    _warm_up(methods.values(), matrix, answers, splits[0].train)

    cells = {(name, noise): methods[name] for name in methods for noise in protocol.noise}
    if schema is None or isinstance(table, np.ndarray):
        table, groups = matrix, [{cell: cells[cell]} for cell in cells]
        size = max(min(_BATCH_CELLS // matrix.size, _BATCH_SPLITS), thread_count())
    else:  # a split has a matrix of its own, which all its fits share
        groups, size = [cells], 1
    del matrix
    starts = range(0, len(splits), size)
    batches = [_Batch(group, first + at, splits[at : at + size]) for at in starts for group in groups]
    outcomes = defaultdict[tuple[str, float], list[_Outcome]](list)

    def run_all(progress: Callable[[int, int], None]) -> None:
        progress(0, total := len(cells) * len(splits))
        results = map_splits(partial(_run, table, columns, answers, protocol), batches)
        for batch, result in zip(batches, results, strict=True):
            for cell, part in zip(batch.cells, result, strict=True):
                outcomes[cell] += part
            progress(sum(map(len, outcomes.values())), total)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # each Score counts them
        reported(progress or (lambda *_: None), run_all)
    return tuple(_summarise(*cell, measure, outcomes[cell]) for cell in cells for measure in protocol.measures)


def _warm_up(methods: Iterable[object], X: Rows, answers: Answers, train: Ints) -> None:
    """Load each method's code on a few rows, so that this does not count as fit time."""
    rows = train[np.isin(answers.codes[train], np.unique(answers.codes[train])[:4])]
    rows = rows[:: math.ceil(len(rows) / _WARM_UP_ROWS)]
    for method in methods:
        with suppress(ValueError), gathered():
            boundary.fit(method, X[rows], answers.y[rows])


def _run(table: Any, columns: Any, answers: Answers, protocol: Protocol, batch: _Batch) -> list[list[_Outcome]]:
    with gathered():  # `compare` has given the notices of the whole table
        try:
            if not isinstance(table, np.ndarray):
                table = read_as(Model(**learn(table[batch.splits[0].train], columns)[1]), table)
        except ValueError as error:
            return [[_Outcome(str(error), True, 0.0)] for _ in batch.cells]
        return [_run_cell(table, answers, protocol, batch, cell) for cell in batch.cells]


def _run_cell(
    X: Rows, answers: Answers, protocol: Protocol, batch: _Batch, cell: tuple[str, float]
) -> list[_Outcome]:
    method, noise = batch.cells[cell], cell[1]
    # The second word of the seed sets this stream apart from the one that the fit draws from.
    told = [
        answers.with_noise(train, noise, np.random.default_rng([batch.first_seed + i, 1]))
        for i, (train, _) in enumerate(batch.splits)
    ]
    start = time.perf_counter()
    models = fit_many(method, X, [own.y for own in told], [s.train for s in batch.splits], batch.first_seed)
    seconds = (time.perf_counter() - start) / len(models)

    def judge(i: int) -> _Outcome:
        model = models[i]
        if isinstance(model, Failure):
            return _Outcome(model.message, True, seconds)
        solution = getattr(model, "solution", None)
        scores = _measure(model, X, told[i], batch.splits[i], protocol, batch.first_seed + i)
        return _Outcome(scores, solution is None or solution.converged, seconds)

    return map_in_threads(judge, range(len(models)))


def _measure(
    model: Any, X: Rows, told: Answers, split: Split, protocol: Protocol, seed: int
) -> dict[str, float]:
    (train, test), y = split, told.codes
    Z, wanted, scores = transform(model, X[test]), set(protocol.measures), {}
    if told.values is not None:
        known = transform(model, X[train])
        return {"error": unexplained(Z, told.values[test], known, told.values[train], protocol.k)}
    if "error" in wanted:
        if protocol.hold_out_classes:
            scores["error"] = knn_error(Z, y[test], k=protocol.k)
        elif isinstance(model, Classifier):
            scores["error"] = float(np.mean(predict(model, X[test]) != y[test]))
        else:
            scores["error"] = knn_error(Z, y[test], transform(model, X[train]), y[train], protocol.k)
    if wanted & _RETRIEVAL.keys():
        ranked = retrieval(Z, y[test], k=protocol.k)
        scores |= {measure: getattr(ranked, field) for measure, field in _RETRIEVAL.items()}
    if wanted & _VERIFICATION.keys():
        verified = verification(Z, y[test], seed=seed)
        scores |= {measure: getattr(verified, field) for measure, field in _VERIFICATION.items()}
    return scores


def _summarise(method: str, noise: float, measure: str, outcomes: list[_Outcome]) -> Score:
    scores, converged, seconds = zip(*outcomes, strict=True)
    values = np.array([score[measure] for score in scores if not isinstance(score, str)])
    failures = tuple(score for score in scores if isinstance(score, str))
    seconds_each = float(np.median(seconds))
    return Score(method, noise, measure, freeze(values), failures, converged.count(False), seconds_each)
