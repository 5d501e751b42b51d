"""Proved bounds on the distance from a matrix M to the exact mean.

No computed factor or eigenvector is trusted. Each is taken as the exact one of a nearby matrix, and a residual,
with the worst that rounding can have done to it, says how near.

The bound is the gradient's length in the affine-invariant geometry, and comes from the closed form in the
log-Euclidean one and from Kantorovich's duality in Bures and Wasserstein's. The allowance for rounding grows
with the condition number.
"""

import math
from typing import Any

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import congruence
from rgml_numba.linalg.eigen import compose, gram_spectrum, spectrum
from rgml_numba.linalg.hermitian import adjoint
from rgml_numba.linalg.packing import flatten, lengths
from rgml_numba.manifolds.geometries import formulas
from rgml_numba.manifolds.geometries.affine_invariant import AffineInvariant
from rgml_numba.manifolds.geometries.bures_wasserstein import BuresWasserstein, optimal_map
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.groups import Block
from rgml_numba.manifolds.geometries.log_euclidean import LogEuclidean
from rgml_numba.manifolds.geometries.operands import Operand

_SMALL = 0.01
"""The constants below hold for residuals up to this. They also cover the rounding of the bounds themselves."""


@formulas.formula("", formulas.certify_mean)
def error_bound(geometry: Geometry, block: Block, centre: Operand) -> Any:
    """For a block of one group. It is infinite if nothing is proved."""
    return formulas.certify_mean(geometry, block.operand(np.arange(len(block.owners))), centre, block.weights)


@error_bound.define(AffineInvariant)
def _by_gradient(_: Geometry, block: Block, centre: Operand) -> Any:
    """Half the cost has a curvature of at least 1, so the gradient's length is a bound.

    To move each matrix moves the mean by no more than the weighted mean of those moves.
    """
    whitener, factor = centre.inverse_factor, centre.factor
    gradient, error = _average(block, centre, lambda a: _logarithms(a, whitener, factor))
    moved = _mismatch(whitener, centre.matrices) + _if_small(_from_identity(factor, whitener), 0.0)
    return _norm(gradient) + error + moved


@error_bound.define(LogEuclidean)
def _by_closed_form(_: Geometry, block: Block, centre: Operand) -> Any:
    """No log-Euclidean distance exceeds the affine-invariant one, in which the errors are measured."""
    identity = np.eye(block.batch.p)[None]
    mean, error = _average(block, centre, lambda a: _logarithms(a, identity, identity))
    own, own_error = _logarithms(centre, identity, identity)
    return _norm(own - mean) + error + own_error


@error_bound.define(BuresWasserstein)
def _by_duality(_: Geometry, block: Block, centre: Operand) -> Any:
    """Let T_k M T_k = A_k, E = Σ w_k T_k − I, and α = Σ w_k λ_min(T_k). Then d ≤ 2‖M^½ E‖/(α − ‖E‖).

    Kantorovich's duality with the potential ½ xᵀT_k x gives, for any N at a distance d from M,
    d²(N, A_k) ≥ d²(M, A_k) − Tr((T_k − I)(N − M)) + λ_min(T_k)·d². The mean costs no more than M, so for it
    α·d² ≤ Tr(E (N − M)) ≤ 2‖M^½ E‖·d + ‖E‖·d².
    """
    identity = np.eye(p := block.batch.p)
    mean, error, least = _average(block, centre, lambda a: _optimal_maps(centre, a))
    excess = _norm(mean - identity)
    slope = _norm(centre.factor @ (mean - identity)) + _norm(centre.factor) * (
        error + math.sqrt(2 * _gamma(p)) * excess
    )
    curvature = least * (1 - _SMALL) - error - excess
    return np.where(curvature > 0, 2 * slope / curvature, math.inf)


def _average(block: Block, centre: Operand, function: Any) -> list[Floats]:
    """The means of a function's matrices, of bounds on their errors, and of any other numbers that it gives."""
    (count,), p = block.owners.shape, block.batch.p
    dtype = np.result_type(block.batch.dtype, centre.matrices)

    def terms(a: Operand) -> Floats:
        matrices, errors, *rest = function(a)
        errors = errors + (count + 8) * DOUBLE * _norm(matrices)
        return np.column_stack([flatten(matrices.astype(dtype, copy=False)), errors, *rest])

    matrix, numbers = np.split(block.average(terms)[0], [p * p * dtype.itemsize // 8])
    return [matrix.view(dtype).reshape(1, p, p), *numbers]


def _logarithms(a: Operand, whitener: Floats, factor: Floats) -> tuple[Floats, Floats]:
    """logm(Xᴴ A X) for the whitener X, whose inverse is near `factor`, and a bound that covers two errors.

    One is the distance from A to a matrix whose logarithm is known. The other is the result's gap from that.
    """
    values, vectors = gram_spectrum(a.factor @ whitener)
    logs, gamma = np.log(values), _gamma(values.shape[1])
    moved = _mismatch(whitener @ adjoint(vectors) / np.sqrt(values)[:, None, :], a.matrices)
    skew = _from_identity(vectors, adjoint(vectors))
    slip = skew + 2 * gamma * _norm(np.abs(factor) @ np.abs(whitener) @ np.abs(vectors).mT)
    # A congruence by I + Δ changes a logarithm by at most ‖Δ‖ times 2 more than the range of its eigenvalues.
    turned = _if_small(slip, 1.1 * slip * (3 + np.ptp(logs, axis=1)))
    composed = 3 * skew * np.abs(logs).max(axis=1) + 2 * gamma * np.abs(logs).sum(axis=1)
    return compose(vectors, logs), moved + turned + composed


def _optimal_maps(centre: Operand, a: Operand) -> tuple[Floats, Floats, Floats]:
    """T with T M T = A, a bound on the spectral norm of its error, and one from below on its eigenvalues."""
    at, p = centre.take(np.zeros(len(a.condition), np.int64)), centre.matrices.shape[1]
    maps, whitener = congruence(at.vectors, optimal_map(at, a)), a.inverse_factor
    # The map is monotone in A, so it is within the share by which T M T misses A.
    share = _mismatch(whitener, a.matrices) + _mismatch(
        maps @ whitener, at.matrices, np.abs(maps) @ np.abs(whitener)
    )
    values, vectors = spectrum(maps)
    least = _if_small(_from_identity(vectors, adjoint(vectors)), 0.0)
    least = (1 - _SMALL) * values.min(axis=1) - least - 2 * _norm(maps - compose(vectors, values))
    least -= 2 * _gamma(p) * np.abs(values).sum(axis=1)
    return maps, np.where(least > 0, share * _norm(maps), math.inf), least


def _mismatch(whitener: Floats, matrices: Floats, sizes: Floats | None = None) -> Floats:
    """A bound on ‖logm(Yᴴ A Y)‖. If Y is a rounded product, `sizes` is the product of the absolute values."""
    products, sizes = (2.1, np.abs(whitener)) if sizes is None else (4.2, sizes)
    gap = _norm(adjoint(whitener) @ matrices @ whitener - np.eye(p := matrices.shape[1]))
    gap += products * _gamma(p) * _norm(sizes.mT @ np.abs(matrices) @ sizes)
    return _if_small(gap, 1.02 * gap)


def _from_identity(left: Floats, right: Floats) -> Floats:
    """A bound on ‖left·right − I‖."""
    p = left.shape[1]
    return _norm(left @ right - np.eye(p)) + _gamma(p) * _norm(np.abs(left) @ np.abs(right))


def _gamma(p: int) -> float:
    """The share of Σ|x_i·y_i| by which a real or complex sum of p products may err, in any order."""
    return (p + 2) * DOUBLE


def _if_small(residual: Floats, bound: Any) -> Floats:
    return np.where(residual < _SMALL, bound, math.inf)


def _norm(stack: Floats) -> Floats:
    """Frobenius's, rounded up."""
    return lengths(flatten(stack)) * (1 + (math.prod(stack.shape[1:]) + 8) * DOUBLE)
