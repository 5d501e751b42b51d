"""The log-Euclidean geometry. The matrix logarithm makes it flat, so each formula goes there and back."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.linalg.definite import symmetric_part
from rgml_numba.linalg.eigen import compose, require_in_range, spectrum
from rgml_numba.linalg.gram_functions import logarithmic_means
from rgml_numba.linalg.packing import flatten, lengths, pack, unpack
from rgml_numba.manifolds import operations
from rgml_numba.manifolds.geometries import centres, formulas
from rgml_numba.manifolds.geometries.descent import Chart
from rgml_numba.manifolds.geometries.geometry import Geometry, point_of, tangent_of
from rgml_numba.manifolds.geometries.groups import Block
from rgml_numba.manifolds.geometries.operands import Operand
from rgml_numba.manifolds.products import new_tangent
from rgml_numba.manifolds.values import Point, Tangent


@storable("rgml.spd.LogEuclidean")
@dataclass(frozen=True)
class LogEuclidean(Geometry):
    """d(A, B) = ‖logm A − logm B‖, pyRiemann's "logeuclid".

    Its mean is expm(Σ w_k logm A_k), and a table of distances needs one logarithm for each matrix. A rotation
    or a common factor changes no distance, but rescaling one channel does.

    Parameters
    ----------
    p, K
        The size of the matrices, and their number in a `Point` less one, as for any `Geometry`.

    Examples
    --------
    >>> As = [np.diag([1.0, 2.0]), np.diag([9.0, 8.0])]
    >>> rg.spd.mean(As, geometry=rg.spd.LogEuclidean()).round(9).tolist()
    [[3.0, 0.0], [0.0, 4.0]]
    """

    p: int | None = None
    takes_complex: ClassVar[bool] = True


def _expm(symmetric: Floats) -> Floats:
    values, vectors = spectrum(require_in_range(symmetric))
    return compose(vectors, np.exp(values))


def _slopes(a: Operand) -> Floats:
    return logarithmic_means(a.values)


def _reciprocals(a: Operand) -> Floats:
    return 1 / a.derive(_slopes)


def _logarithm(a: Operand) -> Floats:
    """For a matrix whose eigenvectors are needed anyway."""
    return compose(a.vectors, np.log(a.values))


def _derivative(a: Operand, symmetric: Floats, inverse: bool = False) -> Floats:
    """That of expm at logm A, or its inverse, that of logm at A. It scales each entry in A's eigenvectors."""
    turned = a.turned(symmetric)
    turned *= a.derive(_reciprocals if inverse else _slopes)
    return a.turned_back(turned)


@formulas.log.define(LogEuclidean)
def _log(_: Geometry, a: Operand, b: Operand) -> Floats:
    return require_in_range(symmetric_part(_derivative(a, b.logarithm - a.derive(_logarithm))))


@formulas.exp.define(LogEuclidean)
def _exp(_: Geometry, a: Operand, tangents: Floats) -> Floats:
    return _expm(a.derive(_logarithm) + _derivative(a, tangents, inverse=True))


@formulas.coordinates.define(LogEuclidean)
def _coordinates(_: Geometry, a: Operand, tangents: Floats) -> Floats:
    return pack(_derivative(a, tangents, inverse=True))


@formulas.distance.define(LogEuclidean)
def _distance(geometry: Geometry, a: Operand, b: Operand) -> Floats:
    return formulas.refine_nearby(geometry, a, b, lengths(flatten(b.logarithm - a.logarithm)))


@formulas.geodesic.define(LogEuclidean)
def _geodesic(_: Geometry, a: Operand, b: Operand, t: Floats) -> Floats:
    return _expm(a.logarithm + t[:, None, None] * (b.logarithm - a.logarithm))


@formulas.tangent_vectors.define(LogEuclidean)
def _tangent_vectors(_: Geometry, b: Operand, base: Operand) -> Floats:
    return pack(b.logarithm - base.logarithm)


@formulas.from_tangent_vectors.define(LogEuclidean)
def _from_tangent_vectors(_: Geometry, vectors: Floats, base: Operand) -> Floats:
    return _expm(base.logarithm + unpack(vectors, base.logarithm.shape[1]))


@formulas.recenter.define(LogEuclidean)
def _recenter(_: Geometry, a: Operand, centre: Operand, identity: Operand) -> Floats:
    return _expm(a.logarithm - centre.logarithm)


@formulas.gradient.define(LogEuclidean)
def _gradient(_: Geometry, a: Operand, euclidean: Floats) -> Floats:
    return symmetric_part(_derivative(a, _derivative(a, euclidean)))


@centres.closed_mean.define(LogEuclidean)
def _mean(_: Geometry, block: Block) -> Floats:
    batch = block.batch
    logs = block.average(lambda a: flatten(a.logarithm)).view(batch.dtype)
    return formulas.reached(_expm(logs.reshape(-1, batch.p, batch.p)))


@centres.chart.define(LogEuclidean)
def _chart(geometry: Geometry, batch: Batch) -> Chart:
    return Chart(
        lambda at, others: _tangent_vectors(geometry, others, at),
        lambda at, steps: _from_tangent_vectors(geometry, steps, at),
    )


@operations.transport.register
def _transport(M: LogEuclidean, x: Point, y: Point, u: Tangent) -> Tangent:
    at = point_of(M, x)
    velocity = _derivative(at, tangent_of(M, at, u), inverse=True)
    return new_tangent(symmetric_part(_derivative(point_of(M, y, "y", at), velocity)))
