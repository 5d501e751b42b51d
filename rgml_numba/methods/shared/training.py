"""What the classical methods share: standardised input, and the way back to a `Metric`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from rgml_numba.core.generic import fit
from rgml_numba.core.limits import require_features
from rgml_numba.core.progress import Progress
from rgml_numba.core.validation import as_generator, as_seed
from rgml_numba.core.values import Floats, Ints, Rows, Seed, assemble, freeze
from rgml_numba.data.rarity import rarity_of
from rgml_numba.data.rounding import OF_ZERO, may_be_coarse, most_rounding, rounding_errors, without_rounding
from rgml_numba.data.supervision.labels import encode_labels
from rgml_numba.data.supervision.subsets import of_rows
from rgml_numba.data.supervision.weak import UNLABELLED, PartlyLabelled, Supervision, Tuples
from rgml_numba.metric.linear import Metric, SetAside
from rgml_numba.solvers.solution import Solution

_Learn: TypeAlias = Callable[[Any, "Training"], Metric]


class NothingToLearn(ValueError):
    """The input is well formed, but prefers no useful metric to any other."""


@dataclass(frozen=True, eq=False)
class Training:
    """The arguments of a fit, with the rows of positive weight standardised."""

    method: Any
    y: Any
    """The supervision of these rows, or None if it is labels, which `codes` hold."""
    seed: Seed
    start: Any
    X: Floats
    """The rows as given."""
    rows: Floats
    """`(X − offset)[:, columns] / spread`: the columns that vary, with mean 0 and variance 1 unless damped."""
    weights: Floats
    """They sum to 1."""
    codes: Ints
    """Each row's position in `classes`, or `UNLABELLED`."""
    classes: tuple[Any, ...]
    offset: Floats
    columns: Ints
    spread: Floats
    set_aside: SetAside
    progress: Progress = None

    @cached_property
    def generator(self) -> "np.random.Generator":
        """The fit's one source of randomness."""
        return as_generator(self.seed)


def learner(kind: type, *accepts: type, resumes: bool = False) -> Callable[[_Learn], _Learn]:
    """Register `learn(method, training)` with `fit`. Only one that `resumes` takes a start."""

    def register(learn: _Learn) -> _Learn:
        @fit.register(kind)
        def standardised_fit(
            method: Any, X: Rows, y: Any = None, start: Any = None, progress: Progress = None, **options: Any
        ) -> Metric:
            refuse(method, start=None if resumes else start)
            training = prepare(method, X, y, accepts=accepts, start=start, progress=progress, **options)
            return learn(method, training if method.needs_damping else _with_damped_units(training))

        return learn

    return register


def _with_damped_units(training: Training) -> Training:
    """A method that starts from standard units, or is held near them, is damped by widening those units."""
    if not (rarity := rarity_of(training.rows, training.weights)):
        return training
    widths = np.hypot(1, rarity.lacks)
    return replace(training, rows=training.rows / widths, spread=training.spread * widths)


def prepare(
    method: object,
    X: Rows,
    y: Any,
    sample_weight: Floats | None = None,
    accepts: tuple[type, ...] = (),
    seed: Seed = 0,
    start: Any = None,
    progress: Progress = None,
) -> Training:
    """Standardise a fit's input. `y` is labels, `PartlyLabelled`, or of a type in `accepts`."""
    n, p = X.shape
    require_size(method, n, p)
    codes, classes = read_labels(method, y, n, accepts)
    y, weights, unused = None if classes else y, np.ones(n), np.empty(0, dtype=np.int64)
    if sample_weight is not None:
        if isinstance(y, Tuples):
            raise ValueError(f"sample_weight cannot be combined with {type(y).__name__}; repeat them instead")
        used, unused = np.flatnonzero(sample_weight), np.flatnonzero(sample_weight == 0)
        X, y, codes = X[used], of_rows(y, used, n), codes[used]
        weights = sample_weight[used] / sample_weight.max()
    weights = weights / weights.sum()

    given, X = X, np.ascontiguousarray(X, np.float64)
    low, high = X.min(axis=0), X.max(axis=0)
    size, errors = np.maximum(-low, high), np.zeros(p)
    if may_be_coarse(given) or (high / 2 - low / 2 <= most_rounding(given, size)).any():
        errors = rounding_errors(given)
    varies = high / 2 - low / 2 > errors
    if not varies.any():
        raise NothingToLearn(
            f"every column of X is constant over its {len(X)} sample(s): nothing can be learned"
        )
    offset = np.where(varies, weights @ X, low)
    # Dividing first keeps the squares from overflowing or vanishing.
    rows = (X - offset).compress(varies, axis=1)
    rows /= size[varies]
    deviation = np.sqrt(weights @ rows**2)
    rows /= deviation
    if (errors > OF_ZERO * size)[varies].any():
        rows = without_rounding(rows, weights, errors[varies] / size[varies] / deviation)

    absent = np.setdiff1d(np.arange(len(classes)), codes) if len(unused) else ()
    set_aside = SetAside(
        tuple(unused.tolist()), tuple(np.flatnonzero(~varies).tolist()), tuple(classes[k] for k in absent)
    )
    return Training(
        method,
        y,
        seed if isinstance(seed, np.random.Generator) else as_seed(seed),
        start,
        X,
        rows,
        weights,
        codes,
        classes,
        offset,
        columns=np.flatnonzero(varies),
        spread=deviation * size[varies],
        set_aside=set_aside,
        progress=progress,
    )


def require_size(method: object, n: int, p: int) -> None:
    """Raise if n rows of p features are past the limits of `prepare`."""
    require_features(p, 8.0 * (5 * n + 30 * p) * p, f"{type(method).__name__} on {n:,} rows of {p:,} features")


def read_labels(method: object, y: Any, n_rows: int, accepts: tuple[type, ...]) -> tuple[Ints, tuple[Any, ...]]:
    """Each row's class code, or `UNLABELLED`, and the classes."""
    if y is not None and not isinstance(y, Supervision):
        return encode_labels(y, n_rows)
    if not isinstance(y, (PartlyLabelled, *accepts)):
        needed = " or ".join(["labels", *(kind.__name__ for kind in accepts)])
        given = "None" if y is None else type(y).__name__
        raise ValueError(f"{type(method).__name__} needs {needed} as y, not {given}")
    return (Supervision() if y is None else y).class_codes(n_rows)


def refuse(method: object, start: object) -> None:
    """Raise if `fit` was given a start."""
    if start is not None:
        raise ValueError(f"{type(method).__name__} cannot use start")


def check_choice(value: object, name: str, *choices: object) -> object:
    """An option that must be one of a few words or flags."""
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r:.60}")
    return value


def output_size(training: Training, rank: int) -> int:
    """How many directions to learn for the method's `n_components`, among the `rank` in which the rows vary."""
    if (wanted := training.method.n_components or 0) > len(training.offset):
        raise ValueError(f"n_components={wanted} exceeds the {len(training.offset)} features of X")
    return min(wanted or rank, rank)


def standardised_map(training: Training, metric: object, name: str) -> Floats:
    """A given metric's map, for `training.rows`."""
    if not isinstance(metric, Metric) or metric.components.shape[1:] != training.offset.shape:
        raise ValueError(f"{name} must be a Metric fitted on the same {len(training.offset)} features")
    return metric.components[:, training.columns] * training.spread


def posed_units(training: Training) -> Floats:
    """The columns' spreads in the cost's units. Unless `standardize` says, tuples keep X's own."""
    is_standard = training.y is None if training.method.standardize is None else training.method.standardize
    return np.ones_like(training.spread) if is_standard else training.spread


def labelled_by_class(training: Training) -> tuple[Ints, Floats]:
    """The labelled rows in order of class, and their weights with a mean of 1. They must form usable pairs."""
    sizes, name = np.bincount(training.codes - UNLABELLED), type(training.method).__name__
    order, sizes = np.argsort(training.codes, kind="stable")[sizes[0] :], sizes[1:]
    if np.count_nonzero(sizes) < 2:
        raise NothingToLearn(f"{name} needs at least two classes, but y has only one class")
    if sizes.max() < 2:
        raise NothingToLearn(f"{name} has no usable pair: every class has a single row")
    return order, training.weights[order] / training.weights[order].mean()


def as_metric(
    training: Training, mapping: Floats, solution: Solution | None = None, n_components: int | None = None
) -> Metric:
    """The `Metric` of a map of `training.rows`, padded with zeros to `n_components` or to one per feature."""
    n_features = len(training.offset)
    components = np.zeros((n_components or n_features, n_features))
    with np.errstate(over="ignore"):
        components[: len(mapping), training.columns] = mapping / training.spread
    if not np.isfinite(components).all():
        raise ValueError("the values in X are too small or too large: the metric overflows")
    return assemble(
        Metric,
        components=freeze(components),
        offset=freeze(training.offset),
        method=training.method,
        solution=solution,
        classes=training.classes,
        set_aside=training.set_aside,
    )
