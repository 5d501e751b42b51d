"""The square root of GᴴG, without the loss of digits that forming GᴴG brings."""

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.linalg.eigen import compose, gram_spectrum, spectrum
from rgml_numba.linalg.hermitian import adjoint

_ACCURACY, _HOPELESS = 1e-12, 1e-3


def gram(factors: Floats) -> Floats:
    """GᴴG, exactly symmetric and finite."""
    return compose(factors, np.ones(factors.shape[:2]))


def gram_root(factors: Floats) -> Floats:
    """(GᴴG)^½ for each regular G.

    The fastest eigensolver errs by ε times the largest eigenvalue, which is some share of the least. Each of
    Newton's steps in its eigenvectors multiplies the error by that share, for less than Jacobi's method costs.
    """
    values, vectors = spectrum(gram(factors))
    if DOUBLE * values.max() < 0.5 * _ACCURACY * values.min():
        return compose(vectors, np.sqrt(values))
    errors = DOUBLE * values.max(axis=1) / np.abs(values.min(axis=1))
    if (hopeless := ~((errors < _HOPELESS) & (values.min(axis=1) > 0))).any():
        values[hopeless], vectors[hopeless] = gram_spectrum(factors[hopeless])
        errors[hopeless] = 0.0
    sizes = np.sqrt(values)
    if not (rough := errors > _ACCURACY).any():
        return compose(vectors, sizes)
    if rough.all():
        return _corrected(factors, sizes, vectors, errors)
    roots = compose(vectors, sizes)
    roots[rough] = _corrected(factors[rough], sizes[rough], vectors[rough], errors[rough])
    return roots


def _corrected(factors: Floats, sizes: Floats, vectors: Floats, errors: Floats) -> Floats:
    """The columns of G·Vᴴ are nearly orthogonal, so their Gram matrix loses nothing of the short ones."""
    squares, slopes = gram(factors @ adjoint(vectors)), 1 / (sizes[:, :, None] + sizes[:, None, :])
    roots, left = squares * slopes, errors * errors
    roots.reshape(len(roots), -1)[:, :: sizes.shape[1] + 1] += sizes / 2
    while (rough := left > _ACCURACY).any():
        roots[rough] += (squares[rough] - gram(roots[rough])) * slopes[rough]
        left *= errors
    turned: Floats = adjoint(vectors) @ (roots @ vectors)
    return turned
