"""Ridge regression with Laplace's kernel exp(−|x − z|), and how steeply the fit changes in each direction.

This is one step of Radhakrishnan, Beaglehole, Pandit and Belkin's recursive feature machine. Callers scale the
rows, which sets the kernel's width.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from rgml_numba.core.values import Floats
from rgml_numba.data.profile import some_rows

_SHORT = 1500
_WORK = _SHORT**3 / 3
"""A long table's rows times its landmarks squared, which is about the work of a short table's regression."""

_ROUNDED_TIP = 300.0**-2
"""Added to squared distances, so that the kernel has a gradient where two rows coincide."""


def squared_distances(rows: Floats, others: Floats, plus: float = 0.0) -> Floats:
    """Between each row and each of the others, by one matrix product."""
    squares: Floats = rows @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", others, others) + plus
    squares += np.einsum("ij,ij->i", rows, rows)[:, None]
    return np.maximum(squares, plus, out=squares)


def laplace_kernel(rows: Floats, landmarks: Floats) -> Floats:
    """Between each row and each landmark."""
    table = squared_distances(rows, landmarks)
    return np.exp(np.negative(np.sqrt(table, out=table), out=table), out=table)


def nystroem_ridge(blocks: Iterable[tuple[Floats, Floats, Floats]], penalty: Floats) -> Floats:
    """The a that minimises Σ w‖ka − t‖² + aᵀ·penalty·a, over blocks of kernel rows k, targets t and weights w.

    It overwrites the kernels and the penalty.
    """
    sides = []
    for kernel, targets, weights in blocks:
        kernel *= (roots := np.sqrt(weights)[:, None])
        penalty += kernel.T @ kernel
        sides.append(kernel.T @ (roots * targets))
    # Landmarks that lie together would leave the system singular.
    return _solve(penalty, 1e-9 * penalty.diagonal().max() + 1e-6, np.sum(sides, axis=0))


def gradient_products(rows: Floats, targets: Floats, weights: Floats, ridge: float) -> Floats:
    """Σᵢ wᵢ Σ_c ∇f_c(xᵢ) ∇f_c(xᵢ)ᵀ, where f_c is the ridge fit of the targets' column c."""
    landmarks, loads, slopes = _regression(rows, targets, weights, ridge, len(rows))
    if targets.shape[1] * rows.shape[1] < len(landmarks):
        return np.asarray(sum(each.T @ each for each in _gradients(rows, landmarks, loads, slopes)))
    # For many targets it is cheaper to sum over them first.
    totals = slopes @ loads
    half: Floats = landmarks.T @ ((slopes.T @ slopes) * (loads @ loads.T)) @ landmarks / 2
    slopes *= totals @ loads.T
    half += rows.T @ (np.einsum("ij,ij->i", totals, totals)[:, None] / 2 * rows - slopes @ landmarks)
    return half + half.T


def gradient_squares(rows: Floats, targets: Floats, weights: Floats, ridge: float, count: int) -> Floats:
    """The diagonal of `gradient_products`, with its sum over the first `count` rows alone."""
    landmarks, loads, slopes = _regression(rows, targets, weights, ridge, count)
    gradients = _gradients(rows[:count], landmarks, loads, slopes)
    return np.asarray(sum(np.einsum("ij,ij->j", each, each) for each in gradients))


def _regression(rows: Floats, targets: Floats, weights: Floats, ridge: float, count: int) -> tuple[Floats, ...]:
    """The z and a of f = Σⱼ aⱼ exp(−|x − zⱼ|), and the slopes S = √w · kernel / distance at `count` rows.

    The landmarks z are all the rows of a short table. A longer one has fewer (Nyström's method), but every row
    is still fitted, by a function as smooth as a short table's.
    """
    n = len(rows)
    chosen = some_rows(n, n if n <= _SHORT else int(math.sqrt(_WORK / n)))
    distances = squared_distances(rows, rows[chosen], _ROUNDED_TIP)
    slopes = np.sqrt(weights[:count, None]) / np.sqrt(distances, out=distances)[:count]
    kernel = np.exp(np.negative(distances, out=distances), out=distances)
    slopes *= kernel[:count]
    if n <= _SHORT:
        return rows, _solve(kernel, ridge / weights, targets), slopes
    penalty = ridge * n / _SHORT * kernel[chosen]
    return rows[chosen], nystroem_ridge([(kernel, targets, weights)], penalty), slopes


def _gradients(rows: Floats, landmarks: Floats, loads: Floats, slopes: Floats) -> Iterator[Floats]:
    """For each target c, √w ∇f_c at the rows: S diag(a_c) Z − diag(S a_c) X."""
    for load, total in zip(loads.T, (slopes @ loads).T, strict=True):
        yield slopes @ (load[:, None] * landmarks) - total[:, None] * rows


def _solve(system: Floats, diagonal: Floats | float, sides: Floats) -> Floats:
    system.flat[:: len(system) + 1] += diagonal
    factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, sides, check_finite=False))
