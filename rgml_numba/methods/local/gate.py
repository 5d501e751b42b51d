"""The gate: a softmax over regions, several to a class, trained to put each row in some region of its class."""

import math
from functools import partial

import numpy as np

from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats, Ints
from rgml_numba.solvers.flat import minimise_flat
from rgml_numba.solvers.iteration import solution_of
from rgml_numba.solvers.solution import Solution

_RIDGE, _LASSO, _ROUNDED_TIP = 0.05, 0.15, 0.01
_DOUBT = 0.01
"""Added to each row's probability, so that a wrong label has a bounded cost."""
_FIRST_SPREAD = 0.1


def memberships(gate: Floats, rows: Floats) -> Floats:
    """g_r(z) ∝ exp(w_r·z + b_r) for each row and region, where row r of `gate` is (w_r, b_r)."""
    scores = rows @ gate[:, :-1].T + gate[:, -1]
    scores -= scores.max(axis=1, keepdims=True)
    shares: Floats = np.exp(scores, out=scores)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def gate_loss(rows: Floats, codes: Ints, weights: Floats, owners: Ints, gate: Floats) -> tuple[float, Floats]:
    """−Σᵢ wᵢ log(ε + pᵢ) and a penalty, with their gradient. pᵢ is row i's share in the regions of its class.

    The penalty is an elastic net on the gate's columns, so that a feature which no region needs drops out.
    """
    shares, own = memberships(gate, rows), codes[:, None] == owners
    right = np.einsum("ir,ir->i", shares, own)
    shares *= right[:, None] - own
    shares *= (weights / (right + _DOUBT))[:, None]
    lengths, lasso = np.sqrt(np.square(gate).sum(axis=0) + _ROUNDED_TIP), _LASSO * math.sqrt(len(gate))
    penalty = _RIDGE * np.vdot(gate, gate) + lasso * lengths.sum()
    gradient = np.column_stack([shares.T @ rows, shares.sum(axis=0)]) + (2 * _RIDGE + lasso / lengths) * gate
    return float(penalty - weights @ np.log((right + _DOUBT) / (1 + _DOUBT))), gradient


def fit_gate(
    rows: Floats,
    codes: Ints,
    weights: Floats,
    owners: Ints,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress = None,
) -> tuple[Floats, Solution]:
    """A local minimum of `gate_loss`. `owners` holds each region's class, and the weights have mean 1."""
    start = rng.normal(0, _FIRST_SPREAD, (len(owners), rows.shape[1] + 1))
    loss = partial(gate_loss, rows, codes, weights, owners)
    gate, record, status = minimise_flat(loss, start, tol, max_iter, floor=1.0, patience=1, progress=progress)
    return gate, solution_of(record, status)


def boundary_scatters(gate: Floats, owners: Ints, shares: Floats, weights: Floats) -> Floats:
    """For each region, the scatter of the normals to its boundaries with other classes, with mean eigenvalue 1.

    The boundary of regions r and q has the normal w_r − w_q, and counts by the rows that both have a share in.
    """
    overlaps, slopes = (shares.T * weights) @ shares * (owners[:, None] != owners), gate[:, :-1]
    scatters = np.empty((len(gate), slopes.shape[1], slopes.shape[1]))
    for scatter, slope, overlap in zip(scatters, slopes, overlaps, strict=True):
        np.matmul((slopes - slope).T * overlap, slopes - slope, out=scatter)
        scatter /= scatter.diagonal().mean() or 1.0
    return scatters
