"""The gate: a softmax over regions, several to a class, trained to put each row in some region of its class."""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.subsets import means_by_code
from rgml_numba.methods.local.shortlists import Shortlists, likeliest, own_regions, with_own
from rgml_numba.solvers.flat import minimise_flat
from rgml_numba.solvers.iteration import solution_of
from rgml_numba.solvers.solution import Solution

_RIDGE, _LASSO, _ROUNDED_TIP = 0.05, 0.15, 0.01
_DOUBT = 0.01
"""Added to each row's probability, so that a wrong label has a bounded cost."""
_FIRST_SPREAD = 0.1
_ROUNDS, _FIRST_SHARPNESS, _LOOSER = 3, 0.5, 5
_TINY = 1e-300
"""It leaves equal shares to a list whose scores all tie."""


def memberships(gate: Floats, rows: Floats, shortlist: int | None = None) -> Any:
    """g_r(z) ∝ exp(w_r·z + b_r) for each row and region, where row r of `gate` is (w_r, b_r).

    With a `shortlist` the matrix is sparse. The last listed share is taken from all, which keeps g continuous.
    """
    if shortlist is None:
        return _softmax(rows @ gate[:, :-1].T + gate[:, -1])
    lists = Shortlists(rows, likeliest(gate, rows, shortlist))
    shares = _softmax(lists.scores(gate))
    shares = shares - shares.min(axis=1, keepdims=True) + _TINY
    return lists.spread_out(shares / shares.sum(axis=1, keepdims=True), gate)


def gate_loss(
    rows: Floats, codes: Ints, weights: Floats, owners: Ints, gate: Floats, lists: Shortlists | None = None
) -> tuple[float, Floats]:
    """−Σᵢ wᵢ log(ε + pᵢ) and a penalty, with their gradient. pᵢ is row i's share in the regions of its class.

    The penalty is an elastic net on the gate's columns, so that a feature which no region needs drops out.
    """
    shares = _softmax(lists.scores(gate)) if lists else memberships(gate, rows)
    own = codes[:, None] == (owners[lists.listed] if lists else owners)
    right = np.einsum("ir,ir->i", shares, own)
    shares *= right[:, None] - own
    shares *= (weights / (right + _DOUBT))[:, None]
    pulls = lists.gradient(shares, gate) if lists else np.column_stack([shares.T @ rows, shares.sum(axis=0)])
    lengths, lasso = np.sqrt(np.square(gate).sum(axis=0) + _ROUNDED_TIP), _LASSO * math.sqrt(len(gate))
    penalty = _RIDGE * np.vdot(gate, gate) + lasso * lengths.sum()
    gradient = pulls + (2 * _RIDGE + lasso / lengths) * gate
    return float(penalty - weights @ np.log((right + _DOUBT) / (1 + _DOUBT))), gradient


def fit_gate(
    rows: Floats,
    codes: Ints,
    weights: Floats,
    owners: Ints,
    shortlist: int | None,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress = None,
) -> tuple[Floats, Solution]:
    """A local minimum of `gate_loss`. `owners` holds each region's class, and the weights have mean 1.

    A `shortlist` is drawn up first by the classes' means, and then anew by the gate that each round leaves.
    Only the last round is worth finishing.
    """
    gate = rng.normal(0, _FIRST_SPREAD, (len(owners), rows.shape[1] + 1))
    if shortlist:
        means = means_by_code(rows, codes, weights)[owners]
        gate += _FIRST_SHARPNESS * np.column_stack([means, -np.square(means).sum(axis=1) / 2])
    for share in pairwise(np.linspace(0, 1, 1 + (_ROUNDS if shortlist else 1))):
        lists = (
            Shortlists(rows, with_own(likeliest(gate, rows, shortlist), codes, owners)) if shortlist else None
        )
        loss = partial(gate_loss, rows, codes, weights, owners, lists=lists)
        enough = tol if share[1] == 1 else _LOOSER * tol
        gate, record, status = minimise_flat(loss, gate, enough, max_iter, 1.0, 1, stage(progress, *share))
    return gate, solution_of(record, status)


def likeliest_own(gate: Floats, rows: Floats, codes: Ints, owners: Ints) -> Ints:
    """Each row's likeliest region of its own class."""
    own = own_regions(codes, owners)
    scores = [np.vecdot(gate[regions, :-1], rows) + gate[regions, -1] for regions in own.T]
    return np.asarray(own[np.arange(len(own)), np.argmax(scores, axis=0)])


def boundary_scatters(gate: Floats, owners: Ints, shares: Any, weights: Floats) -> Floats:
    """For each region, the scatter of the normals to its boundaries with other classes, with mean eigenvalue 1.

    The boundary of regions r and q has the normal w_r − w_q, and counts by the rows that both have a share in.
    """
    overlaps, slopes = (shares.T * weights) @ shares, gate[:, :-1]
    overlaps = overlaps if isinstance(overlaps, np.ndarray) else overlaps.toarray("C")
    scatters = np.empty((len(gate), slopes.shape[1], slopes.shape[1]))
    for scatter, slope, overlap, owner in zip(scatters, slopes, overlaps, owners, strict=True):
        met = np.flatnonzero((overlap > 0) & (owners != owner))
        normals = slopes[met] - slope
        np.matmul(normals.T * overlap[met], normals, out=scatter)
        scatter /= scatter.diagonal().mean() or 1.0
    return scatters


def _softmax(scores: Floats) -> Floats:
    scores -= scores.max(axis=1, keepdims=True)
    shares: Floats = np.exp(scores, out=scores)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
