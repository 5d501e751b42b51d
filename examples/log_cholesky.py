"""A new geometry of positive definite matrices, the log-Cholesky one, from three formulas.

It is flat in the entries of the Cholesky factor L, once the diagonal is replaced by its logarithm.

    pip install "rgml-numba[testing]"
    python examples/log_cholesky.py
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import rgml_numba as rg
from rgml_numba import spd, testing

Matrices: TypeAlias = NDArray[np.float64]


class LogCholesky(spd.Geometry):
    """d(A, B) = ‖chart(A) − chart(B)‖."""


def chart(A: Matrices) -> Matrices:
    factors = np.linalg.cholesky(A)
    return np.where(np.eye(A.shape[-1]), np.log(factors.diagonal(0, 1, 2))[:, None], factors)


def from_chart(C: Matrices) -> Matrices:
    factors: Matrices = np.where(np.eye(C.shape[-1]), np.exp(C.diagonal(0, 1, 2))[:, None], C)
    return factors @ factors.mT


def velocity(A: Matrices, U: Matrices) -> Matrices:
    """How fast the chart changes as A moves along U."""
    inverse = np.linalg.inv(factors := np.linalg.cholesky(A))
    half = np.tril(inverse @ U @ inverse.mT) * (1 - np.eye(A.shape[-1]) / 2)
    return np.where(np.eye(A.shape[-1]), half, factors @ half)


@spd.log.register
def _(geometry: LogCholesky, A: Matrices, B: Matrices) -> Matrices:
    factors = np.linalg.cholesky(A)
    half = ((chart(B) - chart(A)) * np.where(np.eye(A.shape[-1]), factors, 1)) @ factors.mT
    return np.add(half, half.mT)


@spd.exp.register
def _(geometry: LogCholesky, A: Matrices, U: Matrices) -> Matrices:
    return from_chart(chart(A) + velocity(A, U))


@spd.coordinates.register
def _(geometry: LogCholesky, A: Matrices, U: Matrices) -> Matrices:
    rows, columns = np.tril_indices(A.shape[-1])
    return velocity(A, U)[:, rows, columns]


def main() -> None:
    geometry = LogCholesky()
    print(f"laws: {len(testing.check_manifold(geometry, examples=8))} hold")

    rows = np.random.default_rng(0).standard_normal((10, 12, 4))
    As = rows.mT @ rows / 12
    mean, known = spd.mean(As, geometry=geometry), from_chart(chart(As).mean(axis=0, keepdims=True))[0]
    print(f"mean: {spd.distance(mean, known, geometry=geometry):.1e} from the closed form")

    vectors = spd.tangent_vectors(As, mean, geometry=geometry)
    agree = np.allclose(np.linalg.norm(vectors, axis=1), spd.distance(mean, As, geometry=geometry))
    print(f"tangent vectors: {vectors.shape}, as long as the distances {agree}")

    def cost(x: rg.Point) -> float:
        return float(np.sum(spd.distance(x.center, As, geometry=geometry) ** 2))

    def gradient(x: rg.Point) -> rg.Tangent:
        return rg.Tangent(-2 * spd.log(x.center, As, geometry=geometry).sum(axis=0, keepdims=True))

    solution = rg.solve(rg.LBFGS(), rg.Objective(LogCholesky(p=4), cost, gradient))
    assert solution.point is not None
    print(f"solve: {solution.status}, {spd.distance(solution.point.center, known, geometry=geometry):.1e} away")

    try:
        spd.certify_mean(As, mean, geometry=geometry)
    except NotImplementedError as error:
        print(f"not registered: {error}")


if __name__ == "__main__":
    main()
