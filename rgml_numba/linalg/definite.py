"""Whether stacked matrices are symmetric and positive definite, and their Cholesky factors if so.

No test here changes its answer when rows and columns are rescaled, as they are by a change of units.
Of complex matrices, "symmetric" means Hermitian, here and in the modules that build on this one.
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from rgml_numba.core.precision import DOUBLE, negligible
from rgml_numba.core.validation import require_finite
from rgml_numba.core.values import Floats
from rgml_numba.linalg import stacks
from rgml_numba.linalg.hermitian import adjoint, is_complex
from rgml_numba.linalg.hermitian_factor import factorise_hermitian
from rgml_numba.linalg.lanes import regular_below
from rgml_numba.linalg.rounding import eigenvalue_floor, tolerance

NOISE = 1e-12
"""A tangent this short may be nothing but rounding error, so nothing is asked of its direction."""

LARGEST_COMPILED = 512
"""Past this p, BLAS's products and LAPACK's Cholesky catch up with the kernels."""


class Definite(NamedTuple):
    """Positive definite matrices A = RᴴR, with R upper triangular as `require_definite` makes it."""

    matrices: Floats
    factor: Floats
    inverse_factor: Floats
    log_determinant: Floats
    condition: Floats
    """Σ a_ii·(A⁻¹)_ii: within a factor of p, the condition number once the diagonal is scaled to 1."""
    precision: float = DOUBLE
    """That which the matrices came in."""

    def one(self, k: int) -> "Definite":
        """Matrix k, as a stack."""
        arrays: Any = (part[k : k + 1] for part in self[:5])
        return Definite(*arrays)._replace(precision=self.precision)

    def whiten(self, symmetric: Floats) -> Floats:
        """R⁻ᴴ S R⁻¹: S in the coordinates where A is the identity."""
        whitened: Floats = adjoint(self.inverse_factor) @ symmetric @ self.inverse_factor
        return whitened

    def rounding(self) -> Floats:
        """A bound on the relative error that storing matrices at A's scale causes in those coordinates."""
        bound: Floats = rounding_per_condition(self.matrices.shape[1]) * self.condition
        return bound


def rounding_per_condition(p: int) -> float:
    """`Definite.rounding` over `Definite.condition`."""
    return 4 * p * DOUBLE


def symmetric_part(stack: Floats) -> Floats:
    """sym(S) = ½(S + Sᴴ)."""
    result = np.empty(stack.shape, stack.dtype)
    stacks.symmetrise(stack, result)
    return result


def congruence(basis: Floats, symmetric: Floats) -> Floats:
    """Bᴴ S B, exactly symmetric."""
    return symmetric_part(adjoint(basis) @ symmetric @ basis)


def require_symmetric(
    stack: Floats, name: str, precision: float = DOUBLE, at: Definite | None = None
) -> Floats:
    """sym(S), if S is symmetric up to rounding: on its own scale, or as a tangent `at` a point."""
    if at is not None and at.precision > precision:
        precision = at.precision
    result = np.empty(stack.shape, stack.dtype)
    share = tolerance(precision, p := stack.shape[1])
    if stacks.symmetrise(stack, result) <= share:
        return result
    with np.errstate(all="ignore"):
        scales = np.sqrt(_row_scales(stack) if at is None else at.matrices.diagonal(0, 1, 2).real)
        scaled = stack / scales[:, :, None] / scales[:, None, :]
        allowed = share * np.abs(scaled).max(axis=(1, 2), keepdims=True) + NOISE + negligible(precision, p)
        excess = np.abs(scaled - adjoint(scaled)) - allowed
    if excess.max() <= 0:
        return result
    k, i, j = np.unravel_index(np.argmax(excess), excess.shape)
    fault, held = "is not symmetric", f"row {j}, column {i} holds {stack[k, j, i]:.9g}"
    if is_complex(stack):
        fault = "is not Hermitian"
        held = "the diagonal must be real" if i == j else f"{held}, which is not its conjugate"
        if (np.abs(scaled[k] - scaled[k].T) <= allowed[k]).all() and np.triu(scaled[k].imag, 1).any():
            fault = "is complex symmetric, but not Hermitian, as when X @ X.T stands for X @ X.conj().T"
    raise ValueError(
        f"{which(name, k, stack)} {fault}: row {i}, column {j} holds {stack[k, i, j]:.9g}, but {held}"
    )


def require_definite(
    stack: Floats, name: str, precision: float = DOUBLE, only: tuple[str, ...] = Definite._fields
) -> Definite:
    """The factors of symmetric positive definite matrices. One that is singular up to rounding is refused.

    Fields that are not among `only` are left empty, but for `condition`, which may then be an upper bound.
    """
    count, p, _ = shape = stack.shape
    floor, none = eigenvalue_floor(precision), np.empty((0, p, p), dtype := stack.dtype)
    parts = Definite(
        np.empty(shape, dtype) if "matrices" in only else none,
        np.empty(shape, dtype) if "factor" in only else none,
        np.empty(shape, dtype) if "inverse_factor" in only else none,
        np.empty(count if "log_determinant" in only else 0),
        np.empty(count),
        precision,
    )
    enough = 0.0 if "condition" in only or "inverse_factor" in only else 1 / (1 / regular_below(p) + floor)
    worst, asymmetry = _factorise(stack, enough, *parts[:5])
    if not (asymmetry <= tolerance(precision, p) and worst < regular_below(p)):
        require_finite(stack if len(stack) > 1 else stack[0], name)
        require_symmetric(stack, name, precision)
    if not worst < regular_below(p):
        k = np.argmax(parts.condition)
        raise ValueError(f"{which(name, k, stack)} is not positive definite: {_why_not_definite(stack[k])}")
    if worst * floor >= 1:
        # The condition only bounds the least eigenvalue. It is above the floor if this much less is definite.
        doubted = np.flatnonzero(parts.condition * floor >= 1)
        lowered = symmetric_part(stack[doubted]) * (1 - floor * np.eye(p))
        conditions = np.empty(len(doubted))
        if _factorise(lowered, math.inf, none, none, none, conditions[:0], conditions)[0] == math.inf:
            culprit = which(name, doubted[conditions.argmax()], stack)
            raise ValueError(
                f"{culprit} is not positive definite: it has an eigenvalue that is zero up to the rounding of "
                f"its {-math.log10(precision):.0f} digits"
            )
    return parts


def which(name: str, index: int | np.intp, stack: Floats) -> str:
    """One matrix of a stack, in words."""
    return name if len(stack) == 1 else f"matrix {index} of {name}"


def _row_scales(stack: Floats) -> Floats:
    """The diagonal where it is positive throughout, and otherwise each row's or column's largest entry."""
    diagonal, sizes = stack.diagonal(0, 1, 2).real, np.abs(stack)
    largest = np.maximum(sizes.max(axis=1), sizes.max(axis=2))
    return np.where((diagonal > 0).all(axis=1, keepdims=True), diagonal, np.where(largest > 0, largest, 1.0))


def _factorise(stack: Floats, enough: float, *outputs: Floats) -> tuple[float, float]:
    """`stacks.factorise`, or the same by LAPACK for large matrices."""
    if stack.shape[1] <= LARGEST_COMPILED:
        return (factorise_hermitian if is_complex(stack) else stacks.factorise)(stack, enough, *outputs)
    from scipy.linalg.lapack import dtrtri, ztrtri

    symmetric, conditions = np.empty(stack.shape, stack.dtype), outputs[-1]
    asymmetry, conditions[:] = stacks.symmetrise(stack, symmetric), math.inf
    for k, matrix in enumerate(symmetric):
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            factor = np.linalg.cholesky(matrix, upper=True)
            inverse = (ztrtri if is_complex(stack) else dtrtri)(factor)[0]
            condition = np.fmin(np.square(abs(np.sqrt(matrix.diagonal())[:, None] * inverse)).sum(), math.inf)
            found = matrix, factor, inverse, 2 * np.log(factor.diagonal().real).sum(), condition
            for output, part in zip(outputs, found, strict=True):
                output[k : k + 1] = part
    return float(conditions.max()), asymmetry


def _why_not_definite(matrix: Floats) -> str:
    i = np.argmin(diagonal := matrix.diagonal().real)
    if diagonal[i] <= 0:
        return f"row {i}, column {i} holds {diagonal[i]:g}"
    return "it has an eigenvalue that is negative, or zero up to rounding"
