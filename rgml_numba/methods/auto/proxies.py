"""Refining a map so that each row points the way of its class's mean, which stands proxy for the class."""

import math
from functools import partial

import numpy as np

from rgml_numba.core.values import Floats, Ints
from rgml_numba.methods.rgml.reshaping import shrunk_whitening
from rgml_numba.solvers.semidefinite import minimise
from rgml_numba.solvers.solution import Solution

_TOL, _MAX_ITER = 0.02, 200
_DOUBT = 0.05
"""Added to each row's probability, so that a wrong label has a bounded cost."""
_PRECONDITIONING_SHRINKAGE = 0.1
_TINY = 1e-12


def refine(
    mapping: Floats, rows: Floats, codes: Ints, weights: Floats, means: Floats, pooled: Floats
) -> tuple[Floats, Solution]:
    """Minimise `proxy_loss` from `mapping`, in coordinates where the classes are nearly round."""
    whitener = shrunk_whitening(pooled, np.ones(len(pooled)), _PRECONDITIONING_SHRINKAGE)
    start = np.linalg.solve(whitener.T, mapping.T).T
    loss = partial(proxy_loss, rows @ whitener.T, means @ whitener.T, codes, weights / weights.sum())
    factor, solution = minimise([(loss, _TOL)], start / np.linalg.norm(start), _MAX_ITER)
    return factor @ whitener, solution


def proxy_loss(
    rows: Floats, proxies: Floats, codes: Ints, weights: Floats, factor: Floats
) -> tuple[float, Floats]:
    """−Σᵢ wᵢ log(ε + pᵢ), and its gradient in M = LᵀL.

    pᵢ is the share of row i's own class in exp(t·cos(L·xᵢ, L·c_k)), and t = 2 + log K lets it come near 1.
    """
    (Z, lengths), (P, proxy_lengths) = (_directions(each @ factor.T) for each in (rows, proxies))
    sharpness, own = 2 + math.log(len(proxies)), (np.arange(len(rows)), codes)
    cosines = Z @ P.T
    slopes = np.exp(sharpness * cosines)
    slopes /= slopes.sum(axis=1, keepdims=True)
    right = slopes[own]
    slopes[own] -= 1
    slopes *= (sharpness * weights * right / (right + _DOUBT))[:, None]
    rows, proxies, cosines = rows / lengths, proxies / proxy_lengths, cosines * slopes
    half = rows.T @ (slopes @ proxies - cosines.sum(axis=1)[:, None] / 2 * rows)
    half -= proxies.T @ (cosines.sum(axis=0)[:, None] / 2 * proxies)
    return -float(weights @ np.log(right + _DOUBT)), (half + half.T) / 2


def _directions(Z: Floats) -> tuple[Floats, Floats]:
    lengths = np.sqrt(np.einsum("ij,ij->i", Z, Z) + _TINY)[:, None]
    return Z / lengths, lengths
