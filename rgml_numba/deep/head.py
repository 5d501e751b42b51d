"""The method `DeepHead`, and the `Head` that it fits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.classifier import Classifier, NoiseAware
from rgml_numba.core.generic import fit, transform
from rgml_numba.core.validation import as_count, as_generator, as_real, as_weights, require_finite, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, Ints, Seed, freeze
from rgml_numba.data.rows import as_rows, column_names
from rgml_numba.deep.network import forward, onto_sphere, unit_rows
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.shared.training import UNLABELLED, read_labels
from rgml_numba.metric.linear import Metric, SetAside

LOSSES = ("contrastive", "triplet", "proxy", "angular")
_START = RGML(shrinkage=0.05, stretch=2.0, tol=1e-2)  # training moves on from it, so it need not be exact
_MAX_BATCH = 512  # mining triplets takes memory that grows with its cube
_MAX_HIDDEN = 1 << 14


@dataclass(frozen=True)
class DeepHead:
    """Train a residual network, which starts as the identity, on the output of RGML's map.

    `loss` is "contrastive", "triplet" (semi-hard mining), "proxy" (Proxy-Anchor) or "angular" (ArcFace).
    With `min_trust` above 0, `NoiseAware` audits the labels first: its map is the start, and rows that it
    trusts less are left out. `start=` takes a `Metric`, or a `Classifier` of the same rows, to save that work.
    """

    loss: str = "angular"
    n_hidden: int = 512
    epochs: int = 10
    batch_size: int = 128
    learning_rate: float = 3e-3
    min_trust: float = 0.0

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}, not {self.loss!r}")
        self.__dict__.update(
            n_hidden=as_count(self.n_hidden, "n_hidden", at_least=0),
            epochs=as_count(self.epochs, "epochs"),
            batch_size=as_count(self.batch_size, "batch_size", at_least=8),
            learning_rate=as_real(self.learning_rate, "learning_rate", above=0, at_most=1),
            min_trust=as_real(self.min_trust, "min_trust", at_least=0, at_most=1),
        )
        as_real(self.batch_size, "batch_size", at_most=_MAX_BATCH)
        as_real(self.n_hidden, "n_hidden", at_most=_MAX_HIDDEN)


@dataclass(frozen=True, eq=False)
class Head(ArrayValue):
    """A trained head. Its output has unit length, and one more column than that of `metric`.

    The output of `metric` is put on a sphere with `center` and `spread`, then goes through the network with
    `weights` (W, U, V). `losses` holds each epoch's mean, and `set_aside` what training left out.
    """

    metric: Metric
    center: Floats
    spread: float
    weights: tuple[Floats, ...]
    losses: Floats
    method: DeepHead
    classes: tuple[Any, ...]
    set_aside: SetAside

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.metric.feature_names


@transform.register
def _transform_head(head: Head, X: ArrayLike) -> Floats:
    mapped = transform(head.metric, X)
    Z = np.empty((len(mapped), mapped.shape[1] + 1))
    for block in row_blocks(mapped):
        Z[block] = unit_rows(forward(onto_sphere(mapped[block], head.center, head.spread), *head.weights))
    return Z


@fit.register
def _fit_head(
    method: DeepHead,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Head:
    from rgml_numba.deep.training import train  # first, so that a missing extra costs no wait

    if not isinstance(start, Metric | Classifier | None):
        raise ValueError(f"start must be a Metric or a Classifier, not a {type(start).__name__}")
    rows = as_rows(X)
    require_finite(rows, "X")
    codes, classes = read_labels(method, y, len(rows), ())
    given = np.ones(len(rows)) if sample_weight is None else as_weights(sample_weight, len(rows))
    weights = given / given.max() * (codes != UNLABELLED)
    used = weights > 0
    _require_pairs(codes[used], "")
    if method.min_trust:
        audit = (
            start if isinstance(start, Classifier) else fit(NoiseAware(), rows[used], codes[used], seed=seed)
        )
        used[used] = _trusted(audit, codes[used], method.min_trust)
        _require_pairs(codes[used], f", among the rows of trust {method.min_trust:g} or more")
        start = start or audit
    start = start or fit(_START, X, y, seed=seed, sample_weight=sample_weight)
    metric = start.metric if isinstance(start, Classifier) else start
    present, used_codes = np.unique(codes[used], return_inverse=True)

    mapped = transform(metric, X)[used]
    center = np.median(mapped, axis=0)
    spread = _typical_coordinate(mapped - center)
    inputs = onto_sphere(mapped, center, spread)
    network, losses = train(method, inputs, used_codes, weights[used], as_generator(seed))
    set_aside = SetAside(
        rows=tuple(np.flatnonzero(~used).tolist()),
        columns=metric.set_aside.columns,
        classes=tuple(classes[code] for code in np.setdiff1d(np.arange(len(classes)), present)),
    )
    metric = replace(
        metric, solution=None, classes=classes, feature_names=metric.feature_names or column_names(X)
    )
    return Head(
        metric, freeze(center), spread, tuple(map(freeze, network)), freeze(losses), method, classes, set_aside
    )


def _trusted(audit: Classifier, codes: Ints, min_trust: float) -> NDArray[np.bool_]:
    """An audit suggests a row's own label wherever it trusts it, which shows whether it judged these labels."""
    trust, own = audit.label_trust, np.unique(codes, return_inverse=True)[1]
    if len(trust) != len(codes) or ((audit.suggested_codes != own) & (trust > 0.5)).any():
        raise ValueError("with min_trust, a Classifier as start must have been fitted on these rows and labels")
    return trust >= min_trust


def _require_pairs(codes: Ints, where: str) -> None:
    sizes = np.bincount(codes)
    if np.count_nonzero(sizes) < 2 or sizes.max() < 2:
        raise ValueError(f"DeepHead needs at least two classes, one of them with a pair of rows{where}")


def _typical_coordinate(centred: Floats) -> float:
    """The root mean square coordinate of the row of median length."""
    lengths = np.hypot.reduce(centred, axis=1)
    if not lengths.any():
        raise ValueError("the starting map sends every row to the same point: nothing can be learned")
    return float(np.median(lengths[lengths > 0]) / np.sqrt(centred.shape[1]))
