"""Jacobi against LAPACK by p, which sets `spectra.JACOBI_UP_TO`. Run `python -m benchmarks.eigen`."""

import numpy as np
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks.timing import interleaved
from rgml_numba._compiler.simd import LANES
from rgml_numba.linalg.definite import congruence
from rgml_numba.linalg.eigen import jacobi_spectrum
from rgml_numba.linalg.stacks import diagonalise_stack

SIZES = (4, 8, 13, 18, 24, 32, 48, 64, 128)
DRIFT = 1e-3
"""How far a warm start's matrices are from those whose eigenvectors it starts with, in Riemannian distance."""


def seconds_per_matrix(p: int) -> dict[str, float]:
    M = rg.SPDProduct(p, LANES - 1)
    x = rg.random_point(M, 0)
    earlier = rg.exp(M, x, DRIFT * rg.random_tangent(M, x, 1))
    cold, warm = x.matrices, congruence(np.linalg.eigh(earlier.matrices).eigenvectors, x.matrices)
    values, vectors = np.empty((LANES, p)), np.empty(M.shape)
    times = interleaved(
        {
            "LAPACK": lambda: [np.linalg.eigh(matrix) for matrix in cold],
            "LAPACK, stacked": lambda: np.linalg.eigh(cold),
            "Jacobi, cold": lambda: [jacobi_spectrum(matrix) for matrix in cold[:, None]],
            "Jacobi, warm": lambda: [jacobi_spectrum(matrix) for matrix in warm[:, None]],
            "in lanes, cold": lambda: diagonalise_stack(cold, values, vectors),
            "in lanes, warm": lambda: diagonalise_stack(warm, values, vectors),
        },
        rounds=7,
    )
    return {name: seconds / LANES for name, seconds in times.items()}


def main() -> None:
    with threadpool_limits(1):
        rows = {p: seconds_per_matrix(p) for p in SIZES}
    print(f"Microseconds per matrix, with eigenvectors. Stacks and lanes hold {LANES} matrices.\n")
    print("| p | " + " | ".join(rows[SIZES[0]]) + " |")
    print("| ---: " * (len(rows[SIZES[0]]) + 1) + "|")
    for p, times in rows.items():
        print(f"| {p} | " + " | ".join(f"{1e6 * seconds:,.1f}" for seconds in times.values()) + " |")


if __name__ == "__main__":
    main()
