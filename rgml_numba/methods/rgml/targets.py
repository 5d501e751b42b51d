"""RGML's pairs for targets that are richer than labels.

Each row is paired with the rows nearest to it in its target and in the features that predict the target. The
differences are then short where the target changes and long where it does not, as those within a class are.

Nearness in the target alone would not do, since its level sets can be nearly as wide as the table.

1. Each target becomes a point: a value's rank, the indicator of some tags, or that of a path's nodes, each
   times its height in the tree.
2. `relevant_map` finds the directions that predict those points. A hierarchy's rows are first whitened within
   its leaves.
3. Each row is paired with its nearest in that metric and the target together. With weights or `n_pairs`, pairs
   are drawn from those in proportion to wᵢ·wⱼ.
4. Partners seldom differ in a column of few values, however little it matters. So unless the ridge is 0, the
   solved matrix gains the scatter that a continuous column would have had.
"""

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.rarity import rarity_of
from rgml_numba.data.supervision.subsets import means_by_code
from rgml_numba.data.supervision.targets import Targets
from rgml_numba.methods.rgml.pairs.blocks import blocks_of, target_factors
from rgml_numba.methods.rgml.pairs.sampling import FEWEST_ROWS_KEPT, Sample, Unseen, draw
from rgml_numba.methods.rgml.relevance import relevant_map
from rgml_numba.methods.rgml.reshaping import least_shrinkage, shrunk_whitening, symmetric_twin
from rgml_numba.metric.neighbours import nearest

_RIDGE, _ROUNDS = 0.05, 4
_TARGET_WEIGHT = 0.15
"""The spread of the targets beside that of the features, in the space where partners are sought."""
_TOTAL_SHARE = 0.01
_PARTNERS = 3
_ROWS_PER_CELL, _MOST_CELLS = 12, 128


def draw_for_targets(
    X: Rows, targets: Targets, weights: Floats | None, n_pairs: int | None, seed: int, drop_wild: bool
) -> Sample:
    """One class of pairs. The sample's codes are cells of like rows, which serve `stretch` as classes."""
    most_rows = max(FEWEST_ROWS_KEPT, 64 * X.shape[1])
    # As one class, the table is thinned, screened and whitened like any other.
    sample = draw(X, np.zeros(len(X), np.int64), 1, weights, most_rows, seed, drop_wild)
    rng, (n, p) = np.random.default_rng(seed), sample.rows.shape
    weights = np.ones(n) if sample.weights is None else sample.weights
    with single_threaded_blas():
        targets = targets if sample.positions is None else targets[sample.positions]
        standard, spreads = _standardised(sample.rows, weights)
        mapping, points = _relevance(standard, targets, weights, rng)
        places = np.hstack([standard @ mapping.T, _TARGET_WEIGHT * points])
        pairs = _pairs(sample.rows, places, weights, n_pairs, rng)
        differences = sample.rows[pairs[:, 0]] - sample.rows[pairs[:, 1]]
        unseen = _unseen_steps(differences, mapping, places[:, :p], spreads) if drop_wild else None
        blocks = blocks_of([differences], np.ones(1), *target_factors(sample.blocks))
    centres = rng.permutation(n)[: min(n // _ROWS_PER_CELL + 2, _MOST_CELLS)]
    return sample._replace(blocks=blocks, unseen=unseen, codes=nearest(places, places[centres], 1)[0].ravel())


def _standardised(rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The centred rows over their spreads, and those spreads, which include what each column lacks."""
    centred, rarity = rows - np.average(rows, axis=0, weights=weights), rarity_of(rows, weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    spreads = np.hypot(spreads, rarity.lacks) if rarity else spreads
    return centred / spreads, spreads


def _relevance(
    rows: Floats, targets: Targets, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The map from standardised rows to their relevant features, and the targets' points."""
    first = np.eye(rows.shape[1])
    if targets.has_classes:
        first = _class_whitening(rows, targets.groups(len(rows)), weights)
    points = targets.points(rng)
    return relevant_map(rows @ first, points, weights, _RIDGE, _ROUNDS) @ first, points


def _unseen_steps(differences: Floats, mapping: Floats, features: Floats, spreads: Floats) -> Unseen | None:
    """How far partners would differ in the columns where they agree, if those were continuous.

    The nearest rows seldom differ in a column of few values, however little it matters, and whitening would
    take that for a sign that it matters most. So relevance decides instead, as far as the partners agree.
    """
    if not (ties := (differences == 0).mean(axis=0)).any():
        return None
    scatter = features.T @ features
    relevance = mapping.T @ mapping / np.median(np.square(differences / spreads @ mapping.T).sum(axis=1))
    dimensions, tied = scatter.trace() ** 2 / np.vdot(scatter, scatter), np.ix_(ties > 0, ties > 0)
    # They would differ no more than any two rows, whose differences have variance 2.
    precision, steps = (dimensions * relevance + np.eye(len(ties)) / 2)[tied], np.zeros_like(relevance)
    np.fill_diagonal(precision, precision.diagonal() / ties[ties > 0])
    steps[tied] = np.linalg.inv(precision)
    return Unseen(steps * np.outer(spreads, spreads), relevance / np.outer(spreads, spreads))


def _class_whitening(rows: Floats, codes: Ints, weights: Floats) -> Floats:
    """The symmetric map that whitens the rows within the classes, and so keeps each axis near its column."""
    residuals = rows - means_by_code(rows, codes, weights)[codes]
    within = (residuals.T * weights) @ residuals / weights.sum() + _TOTAL_SHARE * np.eye(rows.shape[1])
    whitening = shrunk_whitening(
        within, np.ones(len(within)), least_shrinkage(len(rows), codes.max() + 1, len(within))
    )
    return symmetric_twin(whitening)


def _pairs(rows: Floats, places: Floats, weights: Floats, count: int | None, rng: np.random.Generator) -> Ints:
    """Each distinct row with its nearest others: all such pairs, or `count` drawn in proportion to wᵢ·wⱼ."""
    _, firsts, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    masses, means = np.bincount(copies, weights), means_by_code(places, copies, weights)
    partners = nearest(means, means, min(_PARTNERS, len(means) - 1), exclude_self=True)[0]
    pairs = np.column_stack([np.arange(partners.size) // partners.shape[1], partners.ravel()])
    # Evenly spaced draws take every pair once when the weights are equal.
    shares = np.cumsum(masses[pairs].prod(axis=1))
    levels = (np.arange(count or len(pairs)) + rng.uniform(0.01, 0.99)) / (count or len(pairs))
    drawn: Ints = firsts[pairs[shares.searchsorted(levels * shares[-1])]]
    return drawn
