"""The model that `LocalRGML` fits."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any, ClassVar

import numpy as np

from rgml_numba.core.generic import Model, transform
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen, require_finite
from rgml_numba.core.values import Floats, Rows
from rgml_numba.methods.local.gate import memberships
from rgml_numba.metric.linear import Metric, SetAside
from rgml_numba.solvers.solution import Solution

_BLOCK_CELLS = 1 << 20


@storable("rgml.LocalMetric")
@dataclass(frozen=True, eq=False)
class LocalMetric(Model):
    """A gated mixture of local metrics, which `transform`, `neighbors` and `pair_distance` use with no label.

    With z the output of `global_metric`, a row's share in region r is g_r(z) ∝ exp(w_r·z + b_r). It goes to

        φ(z) = Σ_r g_r(z)·H_r·z,

    averaged over the mixtures. The distance is |φ(z) − φ(z′)|, which for one mixture and well inside region r
    is the Mahalanobis distance of the matrix H_r². It is never negative, is zero from a row to itself, is
    symmetric, and obeys the triangle inequality. Two different rows can be at distance zero, and moving two
    rows by the same step can change their distance.

    Parameters
    ----------
    global_metric
        The global map to d dimensions that comes first.
    gates
        (m, R, d + 1): for each of m mixtures, w_r and then b_r in row r.
    maps
        The matrices H_r, (m, R, d, d).
    method
        The `LocalRGML` that was fitted.
    solution
        How the fit ended: the record of the first solver that stopped short, or else that of the first gate.
    classes
        Every label seen.
    set_aside
        The rows, columns and classes that the fit did not use.
    shortlist
        How many of its likeliest regions a row has a share in, or None for all. The least of those shares is
        taken from each, so that φ stays continuous.
    feature_names, schema, profile
        How the training table was read, as for any `Model`.

    Examples
    --------
    >>> local = rg.fit(rg.LocalRGML(regions=2), X, y)
    >>> local.gates.shape, local.maps.shape
    ((3, 6, 14), (3, 6, 13, 13))
    """

    global_metric: Metric
    gates: Floats
    maps: Floats
    method: Any = None
    solution: Solution | None = None
    classes: tuple[Any, ...] = ()
    set_aside: SetAside = field(default_factory=SetAside)
    shortlist: int | None = None
    first_stage: ClassVar[str | None] = "global_metric"

    _shown = ("method", "maps", "solution", "classes", "set_aside", "feature_names", "schema")

    def __post_init__(self) -> None:
        if not isinstance(self.global_metric, Metric):
            raise ValueError(f"global_metric must be a Metric, not a {type(self.global_metric).__name__}")
        if not isinstance(self.solution, Solution | None) or not isinstance(self.set_aside, SetAside):
            raise ValueError("solution must be a Solution or None, and set_aside a SetAside")
        width = len(self.global_metric.components)
        gates = as_frozen(self.gates, "gates", None, None, width + 1)
        if not gates.size or not width:
            raise ValueError("a LocalMetric needs at least one region and one dimension")
        maps = as_frozen(self.maps, "maps", *gates.shape[:2], width, width)
        if self.shortlist is not None and as_count(self.shortlist, "shortlist") > gates.shape[1]:
            raise ValueError(f"shortlist must be at most the {gates.shape[1]} regions, not {self.shortlist}")
        vars(self).update(gates=gates, maps=maps, classes=tuple(self.classes))


@transform.register
def _transform_local(local: LocalMetric, rows: Rows) -> Floats:
    mixtures, count, width, _ = local.maps.shape
    Z, step = np.zeros_like(rows), max(1, _BLOCK_CELLS // ((width if local.shortlist else count) * width))
    with np.errstate(over="ignore", invalid="ignore"):
        for first, (gate, maps) in product(range(0, len(Z), step), zip(local.gates, local.maps, strict=True)):
            block = rows[first : first + step]
            shares = memberships(gate, block, local.shortlist)
            if local.shortlist:
                images = np.einsum(
                    "ide,ie->id", (shares @ maps.reshape(count, -1)).reshape(-1, width, width), block
                )
            else:
                images = (block @ maps.reshape(-1, width).T).reshape(-1, count, width)
                images = np.einsum("ir,ird->id", shares, images)
            Z[first : first + step] += images / mixtures
    require_finite(Z, "X is too large for this metric: the result")
    return Z
