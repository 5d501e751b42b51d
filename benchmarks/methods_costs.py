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


def scatter(X: Floats, pairs: Ints, weights: Floats | float = 1.0) -> Floats:
    """Σ w·vvᵀ over the pairs' differences v."""
    V = X[pairs[:, 0]] - X[pairs[:, 1]]
    return (V.T * weights) @ V


def lfda_scatters(X: Floats, y: Ints, k: int) -> tuple[Floats, Floats]:
    """Sugiyama's local between-class and within-class scatters, pair by pair."""
    same, d = y[:, None] == y, cdist(X, X, "sqeuclidean")
    n, sizes = len(y), same.sum(axis=1)
    widths = np.sqrt(np.sort(np.where(same, d, np.inf), axis=1)[np.arange(n), np.minimum(k, sizes - 1)])
    affinities = np.exp(-d / np.maximum(np.outer(widths, widths), 1e-200)) * same
    between, within = np.where(same, affinities * (1 / n - 1 / sizes), 1 / n), affinities / sizes
    return tuple(X.T @ (np.diag(W.sum(axis=1)) - W) @ X for W in (between, within))


def lfda(L: Floats, X: Floats, y: Ints, k: int) -> float:
    """Minus the ratio of the local scatters in the space that L maps to."""
    between, within = lfda_scatters(X, y, k)
    return -float(np.trace(np.linalg.solve(L @ within @ L.T, L @ between @ L.T)))


def rca(L: Floats, X: Floats, chunks: Ints) -> float:
    """Tr(MC) − log|M|, which is least at the inverse of the covariance C within chunks."""
    centred = np.vstack([X[chunks == c] - X[chunks == c].mean(axis=0) for c in np.unique(chunks[chunks >= 0])])
    return float(np.sum((centred @ L.T) ** 2) / len(centred) - 2 * np.linalg.slogdet(L).logabsdet)


def sdml(L: Floats, X: Floats, similar: Ints, dissimilar: Ints, balance: float, sparsity: float) -> float:
    """The divergence from the identity, the pairs' signed distances, and the size of M off its diagonal."""
    M, pairs = L.T @ L, squared(L, X, similar).sum() - squared(L, X, dissimilar).sum()
    off_diagonal = np.abs(M).sum() - np.trace(M)
    return float(np.trace(M) - np.linalg.slogdet(M).logabsdet + balance * pairs + sparsity * off_diagonal)


def lsml(L: Floats, X: Floats, quadruplets: Ints, weights: Floats | None = None, gamma: float = 1.0) -> float:
    """The divergence from the identity, plus the mean squared amount by which comparisons are wrong."""
    wrong = np.sqrt(squared(L, X, quadruplets[:, :2])) - np.sqrt(squared(L, X, quadruplets[:, 2:]))
    divergence = np.sum(L**2) - 2 * np.linalg.slogdet(L).logabsdet - len(L)
    return float(divergence + gamma * np.average(np.maximum(wrong, 0) ** 2, weights=weights))


def scml(L: Floats, X: Floats, triplets: Ints, beta: float = 1e-5) -> float:
    """The mean hinge plus β Σ w, which for any basis of unit vectors is β Tr M."""
    hinges = np.maximum(0, 1 + squared(L, X, triplets[:, :2]) - squared(L, X, triplets[:, ::2]))
    return float(hinges.mean() + beta * np.sum(L**2))


def mlkr(L: Floats, X: Floats, y: Floats, weights: Floats | float = 1.0) -> float:
    """The squared error of predicting each row's targets from the other rows."""
    d = cdist(X @ L.T, X @ L.T, "sqeuclidean")
    np.fill_diagonal(d, np.inf)
    return float(np.sum(weights * (softmax(-d, axis=1) @ y - y).T ** 2))
