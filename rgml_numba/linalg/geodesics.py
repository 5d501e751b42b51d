"""The affine-invariant geometry of stacked matrices, each A with the B or U in the same place.

The formulas are written with A^½, and computed with the Cholesky factor, which gives the same result.
"""

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import Definite, require_definite
from rgml_numba.linalg.eigen import compose, relative_spectrum, relative_values, require_in_range, spectrum
from rgml_numba.linalg.fused_distance import is_fused, quick_distances
from rgml_numba.linalg.hermitian import double_of


def distances(a: Definite, b: Definite) -> Floats:
    """‖logm(A^−½ B A^−½)‖ (eq. 12)."""
    lengths: Floats = np.full(len(a.matrices), np.nan)
    each, dtype = np.arange(len(lengths)), double_of(a.matrices, b.matrices)
    if is_fused(a.matrices.shape[1], dtype) and quick_distances(
        np.asarray(a.matrices, dtype), each, np.asarray(b.matrices, dtype), each, lengths
    ):
        return lengths
    np.copyto(lengths, np.linalg.norm(np.log(relative_values(a, b)), axis=1), where=np.isnan(lengths))
    return require_in_range(lengths)


def logarithms(a: Definite, b: Definite, traceless: bool = False) -> Floats:
    """Log_A(B) = A^½ logm(A^−½ B A^−½) A^½, less its part along A if `traceless`."""
    at, values, vectors = relative_spectrum(a, b)
    logs = np.log(values)
    return compose(vectors @ at.factor, logs - logs.mean(axis=1, keepdims=True) if traceless else logs)


def exponentials(a: Definite, tangents: Floats) -> Floats:
    """Exp_A(U) = A^½ expm(A^−½ U A^−½) A^½ (eq. 21)."""
    values, vectors = spectrum(require_in_range(a.whiten(tangents)))
    return compose(vectors @ a.factor, np.exp(values))


def interpolate(a: Definite, b: Definite, t: float | Floats) -> Floats:
    """A #_t B = A^½ (A^−½ B A^−½)ᵗ A^½ (eqs. 6 and 24), for one t or a column of them."""
    at, values, vectors = relative_spectrum(a, b)
    return compose(vectors @ at.factor, np.exp(t * np.log(values)))


def require_reached(matrices: Floats) -> Definite:
    """The factors of the matrices that a step has led to."""
    try:
        return require_definite(matrices, "the result")
    except ValueError:
        require_in_range(matrices)
        raise ValueError("the step is too long: the result is singular in float64") from None
