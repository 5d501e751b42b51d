"""Our eigensolvers against LAPACK by p, which `eigensolver` goes by. Run `python -m benchmarks.eigen`."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks.timing import interleaved, print_table
from rgml_numba.linalg.definite import congruence
from rgml_numba.linalg.lanes import WIDTH
from rgml_numba.linalg.stacks import diagonalise_stack
from rgml_numba.linalg.tridiagonal import decompose_stack

SIZES = (4, 8, 13, 18, 24, 32, 48, 64, 128)
ENGINES = ("LAPACK", "QL, alone", "QL, in lanes", "Jacobi, in lanes", "the same, warm")
DRIFT = 1e-3
"""How far a warm start's matrices are from those whose eigenvectors it starts with, in Riemannian distance."""


def microseconds_per_matrix(p):
    M = rg.SPDProduct(p, WIDTH - 1)
    x = rg.random_point(M, 0)
    earlier = rg.exp(M, x, DRIFT * rg.random_tangent(M, x, 1))
    cold, warm = x.matrices, congruence(np.linalg.eigh(earlier.matrices).eigenvectors, x.matrices)
    results = np.empty((WIDTH, p)), np.empty(M.shape)
    calls = (
        partial(np.linalg.eigh, cold),
        lambda: [rg.jit.eigh(matrix) for matrix in cold],
        partial(decompose_stack, cold, *results),
        partial(diagonalise_stack, cold, *results),
        partial(diagonalise_stack, warm, *results),
    )
    return [f"{1e6 * seconds / WIDTH:,.1f}" for seconds in interleaved(*calls, rounds=7)]


def main():
    print(f"Microseconds per matrix, with eigenvectors, in a stack of {WIDTH}.\n")
    with threadpool_limits(1):
        print_table(["p", *ENGINES], ([p, *microseconds_per_matrix(p)] for p in SIZES))


if __name__ == "__main__":
    main()
