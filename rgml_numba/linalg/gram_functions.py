"""The square root and the logarithm of GᴴG, without the loss of digits that forming GᴴG brings.

The fastest eigensolver errs by ε times the largest eigenvalue. But the columns of G·Vᴴ are then nearly
orthogonal, so their Gram matrix loses nothing of the short ones. A function of that nearly diagonal matrix
follows from its derivative, for less than Jacobi's method costs.
"""

from collections.abc import Callable

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutStack, OutVector, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.eigen import compose, gram, gram_spectrum, spectrum
from rgml_numba.linalg.eigensolvers import WIDE_SPREAD
from rgml_numba.linalg.hermitian import adjoint
from rgml_numba.linalg.jacobi_svd import spread_of

_ROOTS_UP_TO, _LOGS_UP_TO = 1e13, 1e10
"""The spreads of eigenvalues past which the correction gives way to `gram_spectrum`."""


def gram_root(factors: Floats) -> Floats:
    """(GᴴG)^½ for each regular G."""
    return _apply(np.sqrt, _nearly_diagonal_root, _ROOTS_UP_TO, factors, gram(factors))


def gram_log(factors: Floats, grams: Floats | None = None) -> Floats:
    """logm(GᴴG) for each regular G. It is symmetric only up to rounding."""
    return _apply(np.log, _nearly_diagonal_log, _LOGS_UP_TO, factors, gram(factors) if grams is None else grams)


def logarithmic_means(values: Floats) -> Floats:
    """(λ_i − λ_j)/(log λ_i − log λ_j) for each row of values, written so that it holds for equal ones."""
    logs = np.log(values)
    gaps = -1e-100 - np.abs(logs[:, :, None] - logs[:, None, :])
    means: Floats = np.maximum(values[:, :, None], values[:, None, :]) * (np.expm1(gaps) / gaps)
    return means


def diagonals(stack: Floats) -> Floats:
    """A view to write through, of a C-ordered stack."""
    return stack.reshape(len(stack), -1)[:, :: stack.shape[1] + 1]


def _apply(
    function: np.ufunc,
    correct: Callable[[Floats, Floats], Floats],
    limit: float,
    factors: Floats,
    grams: Floats,
) -> Floats:
    values, vectors = spectrum(grams)
    widest = _spreads(values, spreads := np.empty(len(values)))
    if widest <= WIDE_SPREAD:
        return compose(vectors, function(values))
    if widest > limit:
        values[spreads > limit], vectors[spreads > limit] = gram_spectrum(factors[spreads > limit])

    def corrected(chosen: slice | Ints) -> Floats:
        rows = vectors[chosen]
        columns = adjoint(rows)
        turned: Floats = columns @ (correct(gram(factors[chosen] @ columns), spreads[chosen]) @ rows)
        return turned

    rough = ((spreads > WIDE_SPREAD) & (spreads <= limit)).nonzero()[0]
    if len(rough) == len(values):
        return corrected(slice(None))
    results = compose(vectors, function(values))
    if len(rough):
        results[rough] = corrected(rough)
    return results


def _nearly_diagonal_root(squares: Floats, spreads: Floats) -> Floats:
    """Each of Newton's steps multiplies the error by ε times the spread."""
    sizes, roots, left = np.sqrt(diagonals(squares).real), squares.copy(), DOUBLE * spreads * spreads
    _over_sums(sizes, roots.view(np.float64))
    diagonals(roots)[:] = sizes
    while len(rough := (left > WIDE_SPREAD).nonzero()[0]):
        residuals = squares[rough] - gram(roots[rough])
        _over_sums(sizes[rough], residuals.view(np.float64))
        roots[rough] += residuals
        left *= DOUBLE * spreads
    return roots


def _nearly_diagonal_log(squares: Floats, _: Floats) -> Floats:
    values = diagonals(squares).real
    logs = squares * (1 / logarithmic_means(values))
    diagonals(logs)[:] = np.log(values)
    return logs


@kernel
def _spreads(values: Matrix, out: OutVector) -> float:
    """Each row's `spread_of`. Returns the widest."""
    widest = 0.0
    for k in range(len(values)):
        out[k] = spread_of(at(values, k * values.shape[1]), values.shape[1])
        widest = max(widest, out[k])
    return widest


@kernel
def _over_sums(sizes: Matrix, parts: OutStack) -> None:
    """Divide entry (i, j) of each matrix by size_i + size_j. A complex one comes as its real numbers."""
    count, p, columns = parts.shape
    shift = columns // p - 1
    for k in range(count):
        for i in range(p):
            for j in range(columns):
                parts[k, i, j] /= sizes[k, i] + sizes[k, j >> shift]
