"""The Bures-Wasserstein geometry: the Euclidean distance between factors, once one is turned toward the other.

With A = FᴴF, the factor of B that is nearest to F is H = (F B Fᴴ)^½ F⁻ᴴ. The distance is ‖H − F‖, which does
not cancel as Tr A + Tr B − 2 Tr (F B Fᴴ)^½ does, and the geodesic is the straight line from F to H.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.linalg.definite import require_definite, symmetric_part
from rgml_numba.linalg.eigen import _refactor, compose, gram, require_in_range
from rgml_numba.linalg.gram_functions import diagonals, gram_root
from rgml_numba.linalg.hermitian import adjoint
from rgml_numba.linalg.packing import flatten, lengths, pack, unpack
from rgml_numba.manifolds.geometries import centres, formulas
from rgml_numba.manifolds.geometries.affine_invariant import whiten
from rgml_numba.manifolds.geometries.descent import Chart
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.groups import Groups
from rgml_numba.manifolds.geometries.operands import Operand

_GRADED = 1e4


@storable("rgml.spd.BuresWasserstein")
@dataclass(frozen=True)
class BuresWasserstein(Geometry):
    """d²(A, B) = Tr A + Tr B − 2 Tr (A^½ B A^½)^½, pyRiemann's "wasserstein".

    It is the cost of transporting one centred Gaussian onto the other, so it has the signal's units, and weak
    directions count for little. Its geodesics end at singular matrices: a step past one raises a ValueError.

    Parameters
    ----------
    p, K
        The size of the matrices, and their number in a `Point` less one, as for any `Geometry`.

    Examples
    --------
    >>> round(rg.spd.distance(np.eye(2), np.diag([16.0, 25.0]), geometry=rg.spd.BuresWasserstein()), 9)
    5.0
    """

    p: int | None = None
    takes_complex: ClassVar[bool] = True


def _frames(a: Operand) -> Floats:
    """F, then Fᴴ/s and s·F⁻ᴴ. The size s keeps products of four factors in range.

    F is Cholesky's factor. If the units differ widely, the large come first, so that F's rows are graded too.
    """
    parts = a.parts
    largest = np.maximum.reduce(diagonal := parts.matrices.diagonal(0, 1, 2).real, axis=1)
    if np.count_nonzero(small := _GRADED * diagonal < largest[:, None]):
        graded = small.any(axis=1)
        parts = _refactor(parts, graded, np.argsort(-np.frexp(diagonal[graded])[1], kind="stable"))
    factor, inverse = parts.factor, parts.inverse_factor
    frames, sizes = np.empty((len(factor), 3, *factor.shape[1:]), factor.dtype), largest[:, None, None]
    frames[:, 0] = factor
    np.multiply(adjoint(factor), 1 / sizes, out=frames[:, 1])
    np.multiply(adjoint(inverse), sizes, out=frames[:, 2])
    return frames


def _factor(a: Operand) -> Floats:
    return a.derive(_frames)[:, 0]


def _shift(a: Operand, b: Operand) -> Floats:
    """H − F."""
    frames = a.derive(_frames)
    shifts: Floats = gram_root(b.factor @ frames[:, 1]) @ frames[:, 2]
    shifts -= frames[:, 0]
    return shifts


def optimal_map(a: Operand, b: Operand) -> Floats:
    """The positive definite T with T A T = B, in A's eigenvectors."""
    return gram_root(b.factor @ a.derive(_scaled_columns)) * a.derive(_reciprocals)


def _scaled_columns(a: Operand) -> Floats:
    sizes: Floats = np.sqrt(a.values) / a.values.max(axis=1, keepdims=True)
    columns: Floats = a.columns * sizes[:, None, :]
    return columns


def _reciprocals(a: Operand) -> Floats:
    inverses: Floats = np.sqrt(a.values.max(axis=1, keepdims=True) / a.values)
    return inverses[:, :, None] * inverses[:, None, :]


def _rates(a: Operand) -> Floats:
    """√((λ_i + λ_j)/2): how far a unit of each entry of T − I moves A."""
    return np.sqrt(a.values[:, :, None] / 2 + a.values[:, None, :] / 2)


def _plus_identity(fresh: Floats, times: float = 1.0) -> Floats:
    diagonal = diagonals(fresh)
    diagonal += times
    return fresh


def _mapped(a: Operand, stretches: Floats) -> Floats:
    """T A T, for T − I in A's eigenvectors."""
    maps = _plus_identity(stretches)
    _require_forward(maps)
    return compose(maps @ a.vectors, a.values)


def _require_forward(maps: Floats) -> None:
    try:
        require_definite(symmetric_part(maps), "the map", only=())
    except ValueError:
        require_in_range(maps)
        raise ValueError("the step is too long: the geodesic ends at a singular matrix before it") from None


@formulas.log.define(BuresWasserstein)
def _log(_: Geometry, a: Operand, b: Operand) -> Floats:
    return require_in_range(2 * symmetric_part(adjoint(_factor(a)) @ _shift(a, b)))


@formulas.exp.define(BuresWasserstein)
def _exp(_: Geometry, a: Operand, tangents: Floats) -> Floats:
    return _mapped(a, a.turned(tangents) * a.derive(_lyapunov))


def _lyapunov(a: Operand) -> Floats:
    return 1 / (a.values[:, :, None] + a.values[:, None, :])


@formulas.coordinates.define(BuresWasserstein)
def _coordinates(_: Geometry, a: Operand, tangents: Floats) -> Floats:
    return _packed(a, a.turned(tangents) * a.derive(_lyapunov))


def _packed(a: Operand, stretches: Floats) -> Floats:
    """Turned back from the eigenvectors, whose order and signs are arbitrary."""
    stretches *= a.derive(_rates)
    return pack(a.turned_back(stretches))


@formulas.distance.define(BuresWasserstein)
def _distance(geometry: Geometry, a: Operand, b: Operand) -> Floats:
    return formulas.refine_nearby(geometry, a, b, lengths(flatten(_shift(a, b))), a.derive(_size))


def _size(a: Operand) -> Floats:
    return lengths(flatten(a.factor))


@formulas.geodesic.define(BuresWasserstein)
def _geodesic(_: Geometry, a: Operand, b: Operand, t: Floats) -> Floats:
    factor = _factor(a)
    reached = factor + t[:, None, None] * _shift(a, b)
    if (beyond := (t < 0) | (t > 1)).any():
        _require_forward(reached[beyond] @ a.derive(_frames)[beyond, 1])
    return gram(reached)


@formulas.tangent_vectors.define(BuresWasserstein)
def _tangent_vectors(_: Geometry, b: Operand, base: Operand) -> Floats:
    return _packed(base, _plus_identity(optimal_map(base, b), -1.0))


@formulas.from_tangent_vectors.define(BuresWasserstein)
def _from_tangent_vectors(_: Geometry, vectors: Floats, base: Operand) -> Floats:
    return _mapped(base, base.turned(unpack(vectors, base.values.shape[1])) / base.derive(_rates))


@formulas.gradient.define(BuresWasserstein)
def _gradient(_: Geometry, a: Operand, euclidean: Floats) -> Floats:
    return 4 * symmetric_part(a.matrices @ euclidean)


@centres.chart.define(BuresWasserstein)
def _chart(_: Geometry, batch: Batch) -> Chart:
    def advance(at: Operand, steps: Floats) -> Floats:
        return gram(_factor(at) + steps.view(batch.dtype).reshape(-1, batch.p, batch.p))

    return Chart(lambda at, b: flatten(_shift(at, b)), advance, lambda at: _size(at) / batch.p**0.5, loss=0.5)


formulas.recenter.define(BuresWasserstein)(whiten)


@centres.references.define(BuresWasserstein)
def _power_means(_: Geometry, groups: Groups, tol: float, max_iter: int) -> Any:
    """The C with Σ w_k (C^−½ A_k C^−½)^½ = I, which is just what makes I the mean of the whitened matrices."""
    p, dtype = groups.batch.p, groups.batch.dtype

    def directions(at: Operand, others: Operand) -> Floats:
        return flatten(_plus_identity(gram_root(others.factor @ at.inverse_factor), -1.0))

    def advance(at: Operand, steps: Floats) -> Floats:
        return gram(at.factor + steps.view(dtype).reshape(-1, p, p) @ at.factor)

    return centres.search("mean", Chart(directions, advance), groups, None, tol, max_iter)
