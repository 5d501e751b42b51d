"""The point at which the proof is made, and what rounding can hide there.

The anchor is defined by floats that we hold: its matrices are exactly (W·Wᵀ)⁻¹, for triangular whiteners W,
then scaled to determinant 1 if the manifold asks it. Factorisations are not trusted, but multiplied out.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import Definite
from rgml_numba.linalg.eigen import compose
from rgml_numba.manifolds.values import Point
from rgml_numba.methods.rgml.divergences import slopes_at
from rgml_numba.methods.rgml.problem import ClassTerms, Problem, Terms

_MOST_ERROR = 1e-3
"""Past this relative error, its square could outgrow the margins that the first-order bounds are given."""
_RANGE = 1e150
"""While q is within this factor of 1, neither it nor ρ″(q) overflows or underflows."""


class NoProofError(ValueError):
    """A step of the proof fails, for the reason given."""


class Anchor:
    """The terms of the cost at a point that the solver proposed."""

    def __init__(self, problem: Problem, x: Point) -> None:
        self.problem, self.terms = problem, Terms(problem, x)
        self.whiteners, self.unit_determinant = self.terms.at.inverse_factor, self.terms.M.unit_determinant
        self.logs = self.terms.logs - self.unit_determinant * self.terms.logs.mean(axis=1, keepdims=True)
        self.scatters = self.terms.scatters()
        self.data_errors = np.array(
            [self.data_error(k, self.whiteners[k + 1], own) for k, own in enumerate(self.terms.classes)]
        )

    def gradient_bound(self, fixed_center: bool = False) -> float:
        """At least the exact norm of the gradient, or of its part for the classes."""
        problem, terms, priors = self.problem, self.terms, self.problem.data.weights
        slopes, identity = slopes_at(problem.divergence, self.logs), np.eye(terms.M.p)
        class_axes, axes_errors = self._class_axes()
        center = -np.tensordot(priors, compose(terms.axes, problem.lam * slopes), 1)
        classes = identity - self.scatters + compose(class_axes, problem.lam * slopes)
        white = np.concatenate([center[None], priors[:, None, None] * classes])[int(fixed_center) :]
        if self.unit_determinant:
            white -= white.trace(0, 1, 2)[:, None, None] / terms.M.p * identity
        of_losses = 3 * self.data_errors * (1 + self.scatters.trace(0, 1, 2))
        of_divergence = 8 * problem.lam * (1 + np.abs(slopes).max(axis=1)) * axes_errors
        return float(np.linalg.norm(white) + priors @ (of_losses + of_divergence))

    def distance_bounds(self, matrices: Floats, transform: Floats) -> Floats:
        """At least the exact distance to the anchor's from each of a point's matrices, or from its centre.

        The triangular `transform` G takes A to the problem's Gᵀ·A·G, up to scale if that is free.
        """
        own, p = self.whiteners[: len(matrices)], self.terms.M.p
        if self.unit_determinant:
            transform = transform * np.exp(-np.log(transform.diagonal()).mean())
        whiteners = transform @ own
        white, errors = _whitened(matrices, whiteners, np.abs(transform) @ np.abs(own))
        if not np.isfinite(errors).all():
            return np.full(len(own), math.inf)
        values = np.linalg.eigvalsh(white)
        slack = (errors + eigenvalue_error(values))[:, None]
        if not (values > slack).all():
            return np.full(len(own), math.inf)
        logs = np.maximum(np.abs(np.log(values - slack)), np.abs(np.log(values + slack)))
        diagonals = 2 * np.log(whiteners.diagonal(0, 1, 2))
        drifts = np.abs(diagonals.sum(axis=1)) + _gamma(p) * np.abs(diagonals).sum(axis=1)
        bounds: Floats = np.linalg.norm(logs, axis=1) + self.unit_determinant * drifts / math.sqrt(p)
        return bounds

    def _class_axes(self) -> tuple[Floats, Floats]:
        """The common eigenvectors of A and each A_k, as A_k sees them, and how far both sets are from exact."""
        terms, p, factor = self.terms, self.terms.M.p, self.terms.at.factor[0]
        class_axes, link = terms.class_axes(), factor @ self.whiteners[1:]
        evaluation = np.sqrt(terms.ratios.max(axis=1)) * (
            _inverse_error(terms.at) / np.sqrt(terms.ratios.min(axis=1))
            + _product_error(factor, self.whiteners[1:])
            + _product_error(terms.axes, link)
        )
        defects = sum(_sizes(axes @ axes.mT - np.eye(p)) for axes in (terms.axes, class_axes))
        arithmetic = 2 * p * _gamma(p) + math.sqrt(p) * DOUBLE * (len(link) + np.abs(terms.logs).max(axis=1))
        return class_axes, _require_small(defects + 3 * evaluation + arithmetic)

    def data_error(self, k: int, whitener: Floats, own: ClassTerms) -> float:
        """An η such that each whitened s·sᵀ of class k, and any mean of them, is right to η times its trace."""
        s, q = self.problem.data.groups[k], own.traces()
        if not (q.min() > 1 / _RANGE and q.max() < _RANGE):
            raise NoProofError(
                f"the squared lengths of the whitened differences leave 1e±{math.log10(_RANGE):.0f}"
            )
        error = 3 * _row_error(s, whitener, own.z) + _gamma(len(s) + 3 * len(whitener) + 16)
        if own.sizes is not None and own.target is not None:
            of_target = _product_error(self.problem._target_of(k).factor[0], whitener) / math.sqrt(
                own.target.trace()
            )
            share = (own.sizes * own.target.trace() / q).max()
            error += 3 * share * _require_small(self._size_errors[k] + of_target)
        return float(_require_small(np.array(error)))

    @cached_property
    def _size_errors(self) -> Floats:
        """What the target's factors add to each class's error, whatever whitens it."""
        errors, last, of_factors = [], None, 0.0
        for k, s in enumerate(self.problem.data.groups):
            inverse = (target := self.problem._target_of(k)).inverse_factor
            if target is not last:
                white, rounding = _whitened(target.matrices, inverse, np.abs(inverse))
                last, of_factors = (
                    target,
                    _sizes(white - np.eye(s.shape[1]))[0] + rounding[0] + _inverse_error(target),
                )
            errors.append(of_factors + _row_error(s, inverse[0], s @ inverse[0]))
        return np.array(errors)


def eigenvalue_error(values: NDArray[np.floating[Any]]) -> Floats:
    """What we allow LAPACK on each of a symmetric matrix's eigenvalues."""
    error: Floats = 8 * _gamma(values.shape[-1]) * np.abs(values).max(axis=-1)
    return error


def _gamma(terms: int) -> float:
    """Twice the relative error of a sum of this many positive products, in any order."""
    return (terms + 2) * DOUBLE


def _sizes(matrices: Floats) -> Floats:
    sizes: Floats = np.linalg.norm(matrices, axis=(-2, -1))
    return sizes


def _product_error(A: Floats, B: Floats) -> Floats:
    return _gamma(A.shape[-1]) * _sizes(np.abs(A) @ np.abs(B))


def _row_error(s: Floats, whitener: Floats, z: Floats) -> float:
    """The largest relative error of a row of z = s·W."""
    most = np.abs(s) @ np.abs(whitener)
    growth = np.einsum("ij,ij->i", most, most) / np.einsum("ij,ij->i", z, z)
    return _gamma(len(whitener)) * math.sqrt(growth.max())


def _inverse_error(parts: Definite) -> float:
    """How far the first factor times its inverse is from the identity."""
    factor, inverse = parts.factor[0], parts.inverse_factor[0]
    return float(_sizes(factor @ inverse - np.eye(len(factor))) + _product_error(factor, inverse))


def _whitened(matrices: Floats, whiteners: Floats, magnitudes: Floats) -> tuple[Floats, Floats]:
    """Each Wᵀ·A·W and its error, for a W that may itself be a product, of these magnitudes."""
    errors = 3 * _product_error(magnitudes.mT @ np.abs(matrices), magnitudes)
    return whiteners.mT @ matrices @ whiteners, errors


def _require_small(errors: Floats) -> Floats:
    if not errors.max() <= _MOST_ERROR:
        raise NoProofError("the matrices are too near singular for their rounding errors to be bounded")
    return errors
