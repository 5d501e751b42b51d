"""Each classical method's cost in plain NumPy, by which benchmarks and tests judge a map L of any origin."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from rgml_numba.core.values import Floats, Ints


def squared(L: Floats, X: Floats, pairs: Ints) -> Floats:
    """The squared distance of each pair of rows."""
    return np.sum(((X[pairs[:, 0]] - X[pairs[:, 1]]) @ L.T) ** 2, axis=1)


def draw_pairs(y: Ints, count: int, seed: int = 0) -> tuple[Ints, Ints]:
    """`count` similar and `count` dissimilar pairs, from all pairs of a small table."""
    generator, pairs = np.random.default_rng(seed), np.column_stack(np.triu_indices(len(y), 1))
    same = y[pairs[:, 0]] == y[pairs[:, 1]]
    similar, dissimilar = (generator.choice(part, count, replace=False) for part in (pairs[same], pairs[~same]))
    return similar, dissimilar


def itml(L: Floats, X: Floats, similar: Ints, dissimilar: Ints, bounds: Floats, gamma: float = 1.0) -> float:
    """The divergence from the identity, plus that of each slack variable from its bound."""
    above, below = squared(L, X, similar) / bounds[0], squared(L, X, dissimilar) / bounds[1]
    ratios = np.concatenate([above[above > 1], below[below < 1]])
    divergence = np.sum(L**2) - 2 * np.linalg.slogdet(L).logabsdet - len(L)
    return float(divergence + gamma * np.sum(ratios - np.log(ratios) - 1))


def mmc(L: Floats, X: Floats, similar: Ints, dissimilar: Ints) -> float:
    """Similar pairs' mean squared distance, with L scaled to give dissimilar pairs a mean distance of 1."""
    return float(squared(L, X, similar).mean() / np.sqrt(squared(L, X, dissimilar)).mean() ** 2)


def lmnn_triplets(X: Floats, y: Ints, k: int) -> tuple[Ints, Ints]:
    """Every (row, target neighbour), and every (row, target neighbour, row of another class)."""
    same = y[:, None] == y
    apart = np.where(same & ~np.eye(len(y), dtype=bool), cdist(X, X, "sqeuclidean"), np.inf)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, :k]
    targets = np.array([(i, j) for i in range(len(y)) for j in nearest[i] if apart[i, j] < np.inf])
    target, other = np.nonzero(~same[targets[:, 0]])
    return targets, np.column_stack([targets[target], other])


def lmnn(L: Floats, X: Floats, y: Ints, k: int, pull: float = 0.5, weights: Floats | None = None) -> float:
    """The pull on target neighbours plus the hinge on other classes, each weighted by its anchor."""
    targets, triplets = lmnn_triplets(X, y, k)
    d, w = cdist(X @ L.T, X @ L.T, "sqeuclidean"), np.ones(len(y)) if weights is None else weights
    i, j, other = triplets.T
    push = w[i] @ np.maximum(0, 1 + d[i, j] - d[i, other])
    return float(pull * w[targets[:, 0]] @ d[tuple(targets.T)] + (1 - pull) * push)


def nca(L: Floats, X: Floats, y: Ints, weights: Floats | float = 1.0) -> float:
    """The expected number of rows that pick a neighbour of another class."""
    d = cdist(X @ L.T, X @ L.T, "sqeuclidean")
    np.fill_diagonal(d, np.inf)
    return float(np.sum(weights * np.sum(softmax(-d, axis=1) * (y[:, None] != y), axis=1)))
