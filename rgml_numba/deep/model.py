"""The method `DeepHead`, and the `Head` that it fits."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rgml_numba.core.generic import Model, Supervised, transform
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen, as_real, require_finite, row_blocks
from rgml_numba.core.values import Floats, Rows
from rgml_numba.deep.network import forward, onto_sphere
from rgml_numba.metric.linear import Metric, SetAside, unit_rows

LOSSES = ("contrastive", "triplet", "proxy", "angular")
_MAX_BATCH = 512  # mining triplets takes memory that grows with its cube
_MAX_HIDDEN = 1 << 14


@storable("rgml.DeepHead")
@dataclass(frozen=True)
class DeepHead(Supervised["Head"]):
    """Train a residual network, which starts as the identity, on the output of RGML's map.

    A mapped row z is put on the unit sphere as u ∝ ((z − center) / spread, 1), and the head's output is
    W·u + V·relu(U·u), scaled to unit length. Training needs the `deep` extra, and runs on the CPU.

    The map is that of `RGML(shrinkage=0.05, stretch=2, tol=0.01)`. To use another, or to share one fit among
    several heads, give `fit` a `Metric` as `start`, or a `Classifier` of the same rows and labels.

    Parameters
    ----------
    loss
        "contrastive", "triplet" (with semi-hard mining), "proxy" (Proxy-Anchor) or "angular" (ArcFace).
    n_hidden
        The width of the hidden layer, up to 16,384. With 0 the network is linear.
    epochs
        The number of passes over the rows.
    batch_size
        From 8 to 512. Rows are drawn four of a class at a time, in proportion to `sample_weight`.
    learning_rate
        Adam's first rate, which falls to 0 along a cosine.
    min_trust
        Above 0, `NoiseAware` first audits the labels: its map is the start, and the rows that it trusts less
        than this are left out. 0.5 drops the labels that are more likely wrong than right.

    Examples
    --------
    >>> head = rg.fit(rg.DeepHead(loss="triplet", n_hidden=8, epochs=2), X, y)
    >>> rg.transform(head, X).shape, len(head.losses)
    ((178, 14), 2)
    """

    loss: str = "angular"
    n_hidden: int = 512
    epochs: int = 10
    batch_size: int = 128
    learning_rate: float = 3e-3
    min_trust: float = 0.0
    builds_on_start: ClassVar[bool] = True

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


@storable("rgml.Head")
@dataclass(frozen=True, eq=False)
class Head(Model):
    """A trained head. Its output has unit length, and one more column than that of `metric`.

    With z the d outputs of `metric` and u = ((z − center) / spread, 1) scaled to unit length, the output is
    W·u + V·relu(U·u), scaled to unit length. Loading and using a head need no PyTorch.

    Parameters
    ----------
    metric
        The linear map that comes first.
    center, spread
        The point of shape (d,) and the positive length by which z is standardised.
    weights
        W, U and V, of shapes (d + 1, d + 1), (h, d + 1) and (d + 1, h), for h hidden units.
    losses
        The mean loss of each epoch.
    method
        The `DeepHead` that was fitted.
    classes
        Every label seen.
    set_aside
        The rows, columns and classes that training left out.
    feature_names, schema
        How the training table was read, as for any `Model`.

    Examples
    --------
    >>> head = rg.fit(rg.DeepHead(n_hidden=8, epochs=1), X, y)
    >>> [matrix.shape for matrix in head.weights]
    [(14, 14), (8, 14), (14, 8)]
    """

    metric: Metric
    center: Floats
    spread: float
    weights: tuple[Floats, ...]
    losses: Floats
    method: DeepHead
    classes: tuple[Any, ...]
    set_aside: SetAside
    first_stage: ClassVar[str | None] = "metric"

    _shown = ("method", "metric", "losses", "weights", "classes", "feature_names", "schema")

    def __post_init__(self) -> None:
        if not isinstance(self.metric, Metric) or not isinstance(self.set_aside, SetAside):
            raise ValueError("a Head's metric must be a Metric, and its set_aside a SetAside")
        if not isinstance(self.weights, tuple | list) or len(self.weights) != 3:
            raise ValueError("a Head's weights must be a tuple of three matrices: W, U and V")
        width, (linear, hidden, output) = len(self.metric.components) + 1, self.weights
        hidden = as_frozen(hidden, "weights[1]", None, width)
        vars(self).update(
            center=as_frozen(self.center, "center", width - 1),
            spread=as_real(self.spread, "spread", above=0),
            weights=(
                as_frozen(linear, "weights[0]", width, width),
                hidden,
                as_frozen(output, "weights[2]", width, len(hidden)),
            ),
            losses=as_frozen(self.losses, "losses", None),
            classes=tuple(self.classes),
        )


@transform.register
def _transform_head(head: Head, mapped: Rows) -> Floats:
    Z = np.empty((len(mapped), mapped.shape[1] + 1))
    for block in row_blocks(mapped):
        with np.errstate(over="ignore", invalid="ignore"):
            Z[block] = unit_rows(forward(onto_sphere(mapped[block], head.center, head.spread), *head.weights))
    require_finite(Z, "X is too large for this head: the result")
    return Z
