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
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.threads import map_in_threads, thread_count
from rgml_numba.classifier import Classifier, predict
from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.generic import Method, transform
from rgml_numba.core.limits import require_memory
from rgml_numba.core.validation import as_count, as_real, as_seed
from rgml_numba.core.values import ArrayValue, Floats, Ints, Seed, freeze
from rgml_numba.data.boundary import fit
from rgml_numba.data.labels import Labels, encode_labels
from rgml_numba.data.rows import as_finite_rows
from rgml_numba.evaluation.scores import knn_error, retrieval, verification
from rgml_numba.evaluation.splits import Split, as_test_size, mislabel, split_classes, split_rows
from rgml_numba.methods.many import Failure, fit_many
from rgml_numba.metric.neighbours import Progress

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

    "error" is that of a vote among the `k` nearest training rows, with their noisy labels; a classifier
    predicts for itself. The other measures, and "error" on held-out classes, compare test rows with each
    other.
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
    """One measure of one method at one noise rate."""

    method: str
    noise: float
    measure: str
    values: Floats
    """A fraction for each split that could be fitted."""
    failures: tuple[str, ...]
    """The reason for each split that could not."""
    unconverged: int
    """How many of the values come from a solver that stopped short."""
    fit_seconds: float
    """Elapsed time per fit, while fits run side by side on all threads."""

    @property
    def mean(self) -> float:
        """The mean over the splits; NaN if every fit failed."""
        return float(self.values.mean()) if len(self.values) else math.nan

    @property
    def standard_error(self) -> float:
        """The standard error of `mean` as splits and noise are redrawn on these rows; NaN below two splits."""
        return (
            float(self.values.std(ddof=1)) / math.sqrt(len(self.values)) if len(self.values) > 1 else math.nan
        )


class _Batch(NamedTuple):
    method: Method[Any]
    noise: float
    first_seed: int
    splits: list[Split]


class _Outcome(NamedTuple):
    scores: dict[str, float] | str
    """Or why there are none."""
    converged: bool
    fit_seconds: float


def compare(
    methods: Mapping[str, Method[Any]],
    X: ArrayLike,
    y: Labels,
    protocol: Protocol = Protocol(),
    *,
    seed: Seed = 0,
    map_splits: Callable[[Any, Any], Iterable[Any]] = map,
    progress: Progress = None,
) -> tuple[Score, ...]:
    """A `Score` for each named method, noise rate and measure, in that order.

    Split i, its wrong labels and its fits come from `seed + i`, so every method sees the same data.
    `map_splits` works like `map`, and may run its batches of splits in other processes.
    """
    if not isinstance(methods, Mapping) or not methods:
        raise ValueError('methods must give each method a name, as in {"RGML": rg.RGML()}')
    rows, first = as_finite_rows(X), as_seed(seed)
    codes, classes = encode_labels(y, len(rows))
    if len(classes) < 2:
        raise ValueError("comparing methods needs at least two classes")
    require_memory(8 * len(rows) * protocol.splits, f"{protocol.splits:,} splits", "use fewer")
    split = split_classes if protocol.hold_out_classes else split_rows
    splits = [split(codes, protocol.test_size, first + i) for i in range(protocol.splits)]
    _warm_up(methods.values(), rows, codes, splits[0].train)

    size = max(min(_BATCH_CELLS // rows.size, _BATCH_SPLITS), thread_count())
    cells = [(name, noise) for name in methods for noise in protocol.noise]
    work = [(name, noise, start) for start in range(0, len(splits), size) for name, noise in cells]
    batches = [_Batch(methods[name], noise, first + at, splits[at : at + size]) for name, noise, at in work]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # each Score counts them
        results = map_splits(partial(_run, rows, codes, protocol), batches)
        outcomes, done = defaultdict[tuple[str, float], list[_Outcome]](list), 0
        for (name, noise, _), result in zip(work, results, strict=True):
            outcomes[name, noise] += result
            done += len(result)
            if progress is not None:
                progress(done, len(cells) * len(splits))
    return tuple(_summarise(*cell, measure, outcomes[cell]) for cell in cells for measure in protocol.measures)


def _warm_up(methods: Iterable[object], X: NDArray[Any], codes: Ints, train: Ints) -> None:
    """Load each method's code on a few rows, so that this does not count as fit time."""
    rows = train[np.isin(codes[train], np.unique(codes[train])[:4])]
    rows = rows[:: math.ceil(len(rows) / _WARM_UP_ROWS)]
    for method in methods:
        with suppress(ValueError):
            fit(method, X[rows], codes[rows])


def _run(X: NDArray[Any], codes: Ints, protocol: Protocol, batch: _Batch) -> list[_Outcome]:
    labels = np.tile(codes, (len(batch.splits), 1))
    for i, (train, _) in enumerate(batch.splits):
        stream = np.random.default_rng([batch.first_seed + i, 1])  # not the stream that the fit draws from
        labels[i, train] = mislabel(codes[train], batch.noise, stream)
    start = time.perf_counter()
    models = fit_many(batch.method, X, labels, [train for train, _ in batch.splits], seed=batch.first_seed)
    seconds = (time.perf_counter() - start) / len(models)

    def judge(i: int) -> _Outcome:
        model = models[i]
        if isinstance(model, Failure):
            return _Outcome(model.message, True, seconds)
        solution = getattr(model, "solution", None)
        scores = _measure(model, X, labels[i], batch.splits[i], protocol, batch.first_seed + i)
        return _Outcome(scores, solution is None or solution.converged, seconds)

    return map_in_threads(judge, range(len(models)))


def _measure(
    model: Any, X: NDArray[Any], y: Ints, split: Split, protocol: Protocol, seed: int
) -> dict[str, float]:
    train, test = split
    Z, wanted, scores = transform(model, X[test]), set(protocol.measures), {}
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
    return Score(
        method, noise, measure, freeze(values), failures, converged.count(False), float(np.median(seconds))
    )
