"""RGML with Tyler's loss and no ridge, from raw differences to the centre, without returning to Python."""

import math

import numpy as np

from rgml_numba._compiler.kernels import OutIndexTable, OutMatrix, compact, kernel
from rgml_numba._compiler.simd import LANES, Pointer, at, binary_exponent, load, store, where_above
from rgml_numba.core.outcomes import CONVERGED, NOT_FINITE
from rgml_numba.core.values import Floats
from rgml_numba.covariance.existence import may_lack_minimiser
from rgml_numba.covariance.rho import LOGARITHMIC, Rho
from rgml_numba.linalg import dense
from rgml_numba.linalg.dense import CACHE_LINE, aligned, dot, padded
from rgml_numba.linalg.lanes import AnyStack, AnyVector
from rgml_numba.methods.rgml.cost_options import Cost
from rgml_numba.methods.rgml.descent.iteration import AT_ONCE, MOST_ITERATIONS, descend
from rgml_numba.methods.rgml.pairs.indexed import (
    FIRST_PAIR,
    FIRST_ROW,
    LAYOUT_WIDTH,
    PAIR_COUNT,
    ROW_COUNT,
    Blocks,
)
from rgml_numba.methods.rgml.penalty import Penalty

_SINGULAR = 1e13
"""A scatter with this `condition` may owe its rank to the rounding of its sum."""

_LOOSEST_PROOF, _TIGHTER = 1e-8, 1e-3


@compact
def _lay_out(differences: AnyStack, layout: OutIndexTable, pairs: OutIndexTable, rows: OutMatrix) -> bool:
    """As `blocks_of` does, leaving out zeros. False if a difference is not finite, or a class has none."""
    count, n, p = differences.shape
    usable, first_row, first_pair = True, 0, 0
    for k in range(count):
        kept = 0
        for i in range(n):
            nonzero = False
            for j in range(p):
                rows[first_row + kept + 1, j] = value = differences[k, i, j]
                nonzero, usable = nonzero | (value != 0.0), usable & math.isfinite(value)
            kept += nonzero
        for i in range(padded(kept)):
            pairs[first_pair + i, 0] = 1 + i % kept
        layout[k, FIRST_ROW], layout[k, ROW_COUNT] = first_row, kept + 1
        layout[k, FIRST_PAIR], layout[k, PAIR_COUNT] = first_pair, kept
        usable &= kept > 0
        first_row, first_pair = first_row + padded(kept + 1), first_pair + padded(kept)
    return usable


@compact
def _even_out(rows: OutMatrix, p: int, scratch: Pointer) -> None:
    """Bring all rows to about one length, which Tyler's loss ignores, so that none can rule their scatter.

    Lengths are measured against each column's geometric mean size, which one wild row hardly moves.
    """
    size = rows.shape[1]
    units, counts, mean = scratch, at(scratch, size), 0.0
    dense.fill(scratch, 2 * size, 0.0)
    for i in range(len(rows)):
        for j in range(0, size, LANES):
            cell = abs(load(rows, i * size + j))
            store(units, j, load(units, j) + where_above(cell, 0.0, binary_exponent(cell), 0.0))
            store(counts, j, load(counts, j) + where_above(cell, 0.0, 1.0, 0.0))
    for j in range(p):
        units[j] /= max(counts[j], 1.0)
        mean += units[j] / p
    for j in range(p):
        units[j] = math.exp(math.log(2.0) * (mean - units[j]))
    for i in range(len(rows)):
        length = 1e-300
        for j in range(p):
            length = max(length, abs(rows[i, j]) * units[j])
        dense.scale(1.0 / length, at(rows, i * size), at(rows, i * size), size)


@compact
def _whiten(rows: OutMatrix, p: int, scatter: Pointer, factors: Pointer, out: Pointer) -> bool:
    """factors = [R, R⁻¹] with RᵀR = scatter, and out = rows·R⁻¹. False if the scatter is singular."""
    size, condition = rows.shape[1], 0.0
    inverse = at(factors, size * size)
    dense.scale(1.0, scatter, factors, size * size)
    log_determinant = dense.cholesky(factors, p)
    dense.invert_upper(factors, inverse, p)
    for i in range(p):
        condition += scatter[i * (size + 1)] * dot(at(inverse, i * size), at(inverse, i * size), size)
    dense.product(at(rows, 0), False, inverse, out, len(rows), size, size)
    return condition < _SINGULAR and not math.isnan(log_determinant)


@compact
def _check(differences: AnyStack, weights: AnyVector, lam: float, tol: float, max_iter: int) -> float:
    """Returns the sum of the weights."""
    if differences.size == 0:
        raise ValueError("differences must have shape (K, n, p), and not be empty")
    if len(weights) != len(differences):
        raise ValueError("weights must have shape (K,), for differences of shape (K, n, p)")
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] if weights[k] >= 0.0 else math.nan
    if not 0.0 < total < math.inf:
        raise ValueError("weights must be finite, not negative, and not all zero")
    if not 0.0 < lam < math.inf:
        raise ValueError("lam must be positive and finite")
    if not (tol >= 0.0 and max_iter >= 0):
        raise ValueError("tol and max_iter must be at least 0")
    return total


@kernel
def centre_of(
    differences: AnyStack, weights: AnyVector, lam: float, tol: float, max_iter: int
) -> tuple[Floats, bool]:
    """The centre, and whether it is the minimiser's. It is NaN if the solver could not start or broke down."""
    total, (count, n, p) = _check(differences, weights, lam, tol, max_iter), differences.shape
    size, priors = padded(p), np.empty(count)
    for k in range(count):
        priors[k] = weights[k] / total
    layout, pairs = np.zeros((count, LAYOUT_WIDTH), np.int64), np.zeros((count * padded(n), 2), np.int64)
    rows = np.zeros((count * padded(n + 1), size))
    scatter, factors = np.zeros((size, size)), np.zeros((2 * size, size))
    whitened, history = np.empty(rows.size + CACHE_LINE), np.empty((min(max_iter, MOST_ITERATIONS) + 1, 2))
    matrices, components, centre = np.empty((count + 1, p, p)), np.empty((p, p)), np.empty((p, p))
    usable, converged = _lay_out(differences, layout, pairs, rows), False
    _even_out(rows, p, at(factors, 0))
    dense.product(at(rows, 0), True, at(rows, 0), at(scatter, 0), size, len(rows), size)
    blocks = Blocks(p, count, layout, priors, whitened, pairs, factors)
    cost = Cost(Rho(LOGARITHMIC, float(p), 0.0, 1.0, 0, 0), Penalty(lam, 0.0, False, True), 0.0)
    for attempt in range(2):
        usable &= _whiten(rows, p, at(scatter, 0), at(factors, 0), aligned(whitened))
        if not usable:
            break
        outcome, iterations, traces, _ = descend(
            blocks, cost, history[:0], tol, matrices[:0], AT_ONCE, priors[:0], matrices, components, history
        )
        usable, gradient = outcome != NOT_FINITE, history[max(iterations, 0), 1]
        if attempt:
            converged = usable and traces < 2 * p * p
            break
        converged = outcome == CONVERGED
        if not (converged and may_lack_minimiser(traces, p, gradient)):
            break
        # From this centre, a tighter solve stays put if there is a minimiser, and runs on if there is none.
        tol = min(_LOOSEST_PROOF, _TIGHTER * tol)
        for i in range(p):
            for j in range(p):
                scatter[i, j] = matrices[0, i, j]
    for i in range(p):
        for j in range(p):
            centre[i, j] = matrices[0, i, j] if usable else math.nan
    return centre, converged and usable
