"""Which eigensolver a symmetric matrix gets."""

import math

from rgml_numba._compiler.kernels import inlined
from rgml_numba.linalg.definite import LARGEST_COMPILED

QL, LAPACK, JACOBI, JACOBI_SVD, LAPACK_SVD, LAPACK_JACOBI_SVD = range(6)

LANES_UP_TO, LAPACK_FROM = 32, 56
WIDE_SPREAD, EXTREME_SPREAD = 1e5, 1e12
_GRADED = 100.0


def eigensolver(
    p: int, in_kernel: bool = False, spread: float = 1.0, factored: bool = True, grading: float = 1.0
) -> int:
    """The solver for a p×p matrix whose largest eigenvalue is `spread` times its least.

    The spread is not known at first, so the fastest solver goes first: the QL iteration, with a matrix in each
    lane of a vector. Python may pass only one matrix, and past `LANES_UP_TO` a vector of them costs much more
    than LAPACK takes for one. A kernel fills its lanes, and must import SciPy for LAPACK, so it waits until
    `LAPACK_FROM`. See benchmarks/eigen.py.

    Both err by ε times the largest eigenvalue, which leaves the least with ten digits up to `WIDE_SPREAD`.
    Past that a definite matrix is solved again. If it is `factored` as GᵀG, one-sided Jacobi on G gets each
    eigenvalue relative to itself. For a large G the plain SVD is faster, and keeps ten digits up to
    `EXTREME_SPREAD`. Without a factor there is two-sided Jacobi, which can gain only the spread of the
    diagonal, its `grading`.

    Three callers have no choice to make. `jit` and the fused distance cannot call LAPACK, and keep to QL.
    `linalg.eigh` promises Jacobi. Block descent takes Jacobi for QL, since it can start from earlier vectors.
    """
    if spread > WIDE_SPREAD and factored:
        if in_kernel or p <= LARGEST_COMPILED:
            return JACOBI_SVD
        return LAPACK_SVD if spread < EXTREME_SPREAD else LAPACK_JACOBI_SVD
    if spread > WIDE_SPREAD and _GRADED < grading < math.inf:
        return JACOBI
    return LAPACK if (p >= LAPACK_FROM if in_kernel else p > LANES_UP_TO) else QL


compiled_eigensolver = inlined(eigensolver)
"""It takes every argument, by position."""
