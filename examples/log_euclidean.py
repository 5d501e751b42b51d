"""A new manifold: positive definite matrices under the log-Euclidean metric, d(A, B) = ‖logm A − logm B‖.

The matrix logarithm maps it onto the flat space of symmetric matrices, so every operation goes there and back.

    pip install "rgml-numba[testing]"
    python examples/log_euclidean.py
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import rgml_numba as rg
from rgml_numba import testing
from rgml_numba.linalg import expm, logm

Matrices: TypeAlias = NDArray[np.float64]


class LogEuclidean(rg.Manifold):
    """K + 1 matrices of size p×p."""


def log_derivative(x: rg.Point, symmetric: Matrices, power: int = 1) -> Matrices:
    """The derivative of logm at x, applied `power` times. It scales each entry in the eigenvectors of x."""
    values, axes = np.linalg.eigh(x.matrices)
    a, b = values[:, :, None], values[:, None, :]
    # (log a − log b)/(a − b), written so that it holds where a = b too.
    half = np.abs(np.log(a / b)) / 2 + 1e-100
    slopes = half / np.sinh(half) / np.sqrt(a * b)
    scaled: Matrices = axes @ (slopes**power * (axes.mT @ symmetric @ axes)) @ axes.mT
    return (scaled + scaled.mT) / 2


@rg.inner.register
def _(M: LogEuclidean, x: rg.Point, u: rg.Tangent, v: rg.Tangent) -> float:
    return float(np.vdot(log_derivative(x, u.matrices, 2), v.matrices))


@rg.norm.register
def _(M: LogEuclidean, x: rg.Point, u: rg.Tangent) -> float:
    return math.sqrt(rg.inner(M, x, u, u))


@rg.distance.register
def _(M: LogEuclidean, x: rg.Point, y: rg.Point) -> float:
    return float(np.linalg.norm(logm(y.matrices) - logm(x.matrices)))


@rg.exp.register
def _(M: LogEuclidean, x: rg.Point, u: rg.Tangent) -> rg.Point:
    return rg.Point(expm(logm(x.matrices) + log_derivative(x, u.matrices)))


@rg.log.register
def _(M: LogEuclidean, x: rg.Point, y: rg.Point) -> rg.Tangent:
    return rg.Tangent(log_derivative(x, logm(y.matrices) - logm(x.matrices), -1))


@rg.transport.register
def _(M: LogEuclidean, x: rg.Point, y: rg.Point, u: rg.Tangent) -> rg.Tangent:
    return rg.Tangent(log_derivative(y, log_derivative(x, u.matrices), -1))


@rg.riemannian_gradient.register
def _(M: LogEuclidean, x: rg.Point, euclidean_gradient: Matrices) -> rg.Tangent:
    return rg.Tangent(log_derivative(x, euclidean_gradient, -2))


def main() -> None:
    M = LogEuclidean(p=4)
    print(f"laws: {len(testing.check_manifold(M))} hold")

    points = [rg.random_point(rg.SPDProduct(4), seed) for seed in range(10)]

    def cost(x: rg.Point) -> float:
        return sum(rg.distance(M, x, point) ** 2 for point in points)

    def gradient(x: rg.Point) -> rg.Tangent:
        return rg.Tangent(-2 * np.sum([rg.log(M, x, point).matrices for point in points], axis=0))

    solution = rg.solve(rg.LBFGS(), rg.Objective(M, cost, gradient), start=points[0])
    assert solution.point is not None
    known = rg.Point(expm(np.mean([logm(point.matrices) for point in points], axis=0)))
    print(f"mean: {solution.status}, {rg.distance(M, solution.point, known):.1e} from the closed form")

    try:
        rg.geodesic(M, points[0], points[1], 0.5)
    except NotImplementedError as error:
        print(f"not registered: {error}")


if __name__ == "__main__":
    main()
