"""The affine-invariant geometry, on the kernels of `linalg.geodesics` and Newton's method."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.linalg import geodesics
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.linalg.definite import congruence
from rgml_numba.linalg.eigen import compose, gram, spectrum
from rgml_numba.linalg.gram_functions import gram_log
from rgml_numba.linalg.packing import pack, unpack
from rgml_numba.manifolds import operations
from rgml_numba.manifolds.geometries import centres, formulas
from rgml_numba.manifolds.geometries.geometry import Geometry, point_of
from rgml_numba.manifolds.geometries.groups import Groups
from rgml_numba.manifolds.geometries.operands import Operand
from rgml_numba.manifolds.mean import find_centres
from rgml_numba.manifolds.products import SPDProduct
from rgml_numba.manifolds.values import Point, Tangent


@storable("rgml.spd.AffineInvariant")
@dataclass(frozen=True)
class AffineInvariant(Geometry):
    """d(A, B) = ‖logm(A^−½ B A^−½)‖, which no change of units or mixing of the channels alters.

    It is the default geometry, that of `SPDProduct`, and pyRiemann's "riemann".

    Parameters
    ----------
    p, K
        The size of the matrices, and their number in a `Point` less one, as for any `Geometry`.

    Examples
    --------
    >>> round(rg.spd.distance([[1.0]], [[np.e**2]], geometry=rg.spd.AffineInvariant()), 9)
    2.0
    """

    p: int | None = None
    takes_complex: ClassVar[bool] = True


@formulas.log.define(AffineInvariant)
def _log(_: Geometry, a: Operand, b: Operand) -> Floats:
    return geodesics.logarithms(a.parts, b.parts)


@formulas.exp.define(AffineInvariant)
def _exp(_: Geometry, a: Operand, tangents: Floats) -> Floats:
    return geodesics.exponentials(a.parts, tangents)


@formulas.coordinates.define(AffineInvariant)
def _coordinates(_: Geometry, a: Operand, tangents: Floats) -> Floats:
    return pack(a.inverse_root @ tangents @ a.inverse_root)


@formulas.distance.define(AffineInvariant)
def _distance(geometry: Geometry, a: Operand, b: Operand) -> Floats:
    return formulas.refine_nearby(geometry, a, b, geodesics.distances(a.parts, b.parts))


@formulas.geodesic.define(AffineInvariant)
def _geodesic(_: Geometry, a: Operand, b: Operand, t: Floats) -> Floats:
    return geodesics.interpolate(a.parts, b.parts, t[:, None])


@formulas.tangent_vectors.define(AffineInvariant)
def _tangent_vectors(_: Geometry, b: Operand, base: Operand) -> Floats:
    return pack(gram_log(b.factor @ base.inverse_root))


@formulas.from_tangent_vectors.define(AffineInvariant)
def _from_tangent_vectors(_: Geometry, packed: Floats, base: Operand) -> Floats:
    values, vectors = spectrum(unpack(packed, base.values.shape[1]))
    return compose(vectors @ base.derive(_root), np.exp(values))


def _root(a: Operand) -> Floats:
    return compose(a.vectors, np.sqrt(a.values))


@formulas.recenter.define(AffineInvariant)
def whiten(_: Geometry, a: Operand, centre: Operand, identity: Operand) -> Floats:
    """C^−½ A C^−½."""
    return gram(a.factor @ centre.inverse_root)


@formulas.gradient.define(AffineInvariant)
def _gradient(_: Geometry, a: Operand, euclidean: Floats) -> Floats:
    return congruence(a.matrices, euclidean)


@centres.centres.define(AffineInvariant)
def _centres(_: Geometry, kind: str, groups: Groups, start: Batch | None, tol: float, max_iter: int) -> Floats:
    return find_centres(kind, *groups, tol, max_iter, start, stacklevel=centres.CALLER)


@operations.transport.register
def _transport(M: AffineInvariant, x: Point, y: Point, u: Tangent) -> Tangent:
    count, p, _ = point_of(M, x).matrices.shape
    return operations.transport(SPDProduct(p, count - 1), x, y, u)
