"""`jit.tyler`: `estimate` for one window, with none of Python's help."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from rgml_numba._compiler.complex_kernels import AnySquare, real_or_complex
from rgml_numba._compiler.complex_lanes import lifted, parts_at, zero_for
from rgml_numba._compiler.simd import at
from rgml_numba.core.outcomes import CONVERGED, MAX_ITER
from rgml_numba.core.precision import DOUBLE
from rgml_numba.covariance.estimation import Plan, estimate
from rgml_numba.covariance.interleaved import rounding_of
from rgml_numba.covariance.reweighting import MOST_STEPS, Cost
from rgml_numba.covariance.rho import LOGARITHMIC, Rho
from rgml_numba.covariance.starts import NEAR
from rgml_numba.linalg.lanes import put


@register_jitable  # type: ignore[untyped-decorator]
def start_or_empty(start: NDArray[Any] | None, X: NDArray[Any]) -> NDArray[Any]:
    """An array in either case, also where a user's variable holds None at first and a matrix later."""
    if start is None:
        return X[:0]
    return start[:]


@real_or_complex
def tyler_shape(
    X: AnySquare, tol: float, max_iter: int, start: AnySquare, ridge: float
) -> tuple[NDArray[Any], bool]:
    """Tyler's matrix of centred rows, with determinant 1. A `start` with no rows stands for none."""
    n, channels = X.shape
    if channels == 0:
        raise ValueError("X must have shape (n, p), with at least one column")
    if not (tol >= 0.0 and max_iter >= 0 and 0.0 <= ridge < math.inf):
        raise ValueError("tol, max_iter and ridge must be at least 0, and ridge must be finite")
    if len(start) and start.shape != (channels, channels):
        raise ValueError("start must have shape (p, p)")
    parts, ridged = X.itemsize // 8, ridge > 0.0
    p, rounding = parts * channels, rounding_of(DOUBLE, n, parts * channels, ridged)
    cost = Cost(Rho(LOGARITHMIC, float(p), 0.0, 1.0, 0, 0), True, True, ridged, False)
    rows, steps = np.empty((1, n, p)), min(max_iter, MOST_STEPS)
    squares, lines, counts = np.empty((2, p, p)), np.empty((2, p)), np.empty(2, np.int64)
    lines[1, 0], none, nowhere = ridge, squares[:0], lines[:0]
    # The layout is that of `circular`.
    for i in range(n):
        for j in range(channels):
            put(at(rows, i * p), j, lifted(X[i, j], zero_for(X, 0.0)))
    for i in range(parts * len(start)):
        for j in range(i + 1):
            cell, turn = start[i >> (parts - 1), j >> (parts - 1)], (i & (parts - 1)) - (j & (parts - 1))
            squares[1, i, j] = turn * cell.imag if turn else cell.real
    for starts in range(min(len(start), 1), -1, -1):
        plan = Plan(True, not ridged, NEAR, tol, steps, 0.0, 1.0, rounding, parts, 0, starts > 0 and not ridged)
        estimate(
            rows, cost, plan, nowhere, squares[1 : 1 + starts], nowhere, none, lines[1, :1],
            squares[:1], lines[:1], none, counts[:1], counts[1:],
        )  # fmt: skip
        if counts[0] <= MAX_ITER:
            break
    A = np.empty((channels, channels), X.dtype)
    cells = parts_at(A, 0)
    for i in range(channels):
        for j in range(channels):
            for part in range(parts):
                cells[i * p + parts * j + part] = squares[0, parts * i + part, parts * j]
    return A, counts[0] == CONVERGED
