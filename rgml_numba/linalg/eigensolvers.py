"""Which eigensolver a symmetric matrix gets.

Small matrices go to QL in lanes. Past p = 32, or 55 inside a kernel such as the mean's, QL takes one at a time,
and past 384 LAPACK does. Block descent has Jacobi's method in place of QL in lanes, since it can start from its
last eigenvectors, and bisection past 55. Eigenvalues that spread widely are found again from the Cholesky
factor, by one-sided Jacobi, a second pass or LAPACK's SVDs.

`eigh` takes QL if the rows' scales differ at most fourfold, where it is about as accurate as Jacobi's method.
Otherwise, past p = 32, it tries the faster solver first, and keeps its V if VᵀSV is diagonal up to each entry's
own rounding. If not, it solves the smaller eigenvalues again on their own scale, in about one round for each
group of rows in like units. Jacobi's method takes over after 16 rounds.
"""

import math

from rgml_numba._compiler.kernels import inlined

QL, WIDE_QL, LAPACK, JACOBI, JACOBI_SVD, SECOND_PASS, LAPACK_SVD, LAPACK_JACOBI_SVD = range(8)

COMPLEX_LANES_UP_TO, SINGLE_LANES_UP_TO = 24, 12
LANES_UP_TO, KERNEL_LANES_UP_TO, JACOBI_SVD_UP_TO, WIDE_QL_UP_TO = 32, 55, 128, 384
WIDE_SPREAD, EXTREME_SPREAD = 1e5, 1e12
_GRADED = 100.0


def eigensolver(
    p: int, in_kernel: bool = False, spread: float = 1.0, factored: bool = True, grading: float = 1.0
) -> int:
    """The solver for a p×p matrix whose largest eigenvalue is `spread` times its least.

    The spread is not known at first, so the fastest solver goes first: the QL iteration, with a matrix in each
    lane of a vector. Past `LANES_UP_TO` a vector of them outgrows the cache, and QL takes one at a time, along
    its rows. A kernel fills its lanes, so it waits longer. LAPACK's blocks pay past `WIDE_QL_UP_TO`. See
    benchmarks/eigen.py.

    All err by ε times the largest eigenvalue, which leaves the least with ten digits up to `WIDE_SPREAD`.
    Past that a definite matrix is solved again. If it is `factored` as GᵀG, one-sided Jacobi on G gets each
    eigenvalue relative to itself. Up to `EXTREME_SPREAD`, a second pass in the eigenvectors of the first does
    that faster for a wide G, and the plain SVD keeps ten digits of a large one. Without a factor there is
    two-sided Jacobi, which can gain only the spread of the diagonal, its `grading`.

    Some callers choose otherwise. Complex matrices leave the lanes past `COMPLEX_LANES_UP_TO`. `linalg.eigh` is
    often given one matrix, so it leaves them past `SINGLE_LANES_UP_TO`, and for a graded one it takes Jacobi in
    their place. So does block descent, since Jacobi can start from earlier vectors, and for wide ones it takes
    `bisection`, which has an eigenvalue in each lane. `jit` and the fused distance keep to QL in lanes.
    """
    in_lanes = p <= (KERNEL_LANES_UP_TO if in_kernel else LANES_UP_TO)
    if spread > WIDE_SPREAD and factored:
        if in_kernel or in_lanes:
            return JACOBI_SVD
        if spread < EXTREME_SPREAD:
            return SECOND_PASS if p <= WIDE_QL_UP_TO else LAPACK_SVD
        return JACOBI_SVD if p <= JACOBI_SVD_UP_TO else LAPACK_JACOBI_SVD
    if spread > WIDE_SPREAD and _GRADED < grading < math.inf:
        return JACOBI
    return QL if in_lanes else WIDE_QL if p <= WIDE_QL_UP_TO else LAPACK


compiled_eigensolver = inlined(eigensolver)
"""It takes every argument, by position."""
