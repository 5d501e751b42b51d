"""The method `DeepHead`, and the `Head` that it fits."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from rgml_numba.core.generic import Model, Supervised, transform
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_real, row_blocks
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
    _builds_on_start: ClassVar[bool] = True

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
    def _width(self) -> int:
        return self.metric._width

    def _with_columns(self, **columns: Any) -> Self:
        return super()._with_columns(**columns, metric=self.metric._with_columns(**columns))


@transform.register
def _transform_head(head: Head, X: Rows) -> Floats:
    mapped = transform(head.metric, X)
    Z = np.empty((len(mapped), mapped.shape[1] + 1))
    for block in row_blocks(mapped):
        Z[block] = unit_rows(forward(onto_sphere(mapped[block], head.center, head.spread), *head.weights))
    return Z
