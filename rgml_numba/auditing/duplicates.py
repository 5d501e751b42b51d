"""Rows that are copies of one another, and rows that are like no other. Neither depends on the labels."""

import math
from itertools import product

import numpy as np

from rgml_numba.classifier.copies import discovery_level, is_ordinary
from rgml_numba.classifier.experts.centroids import two_valued
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.metric.neighbours import nearest

_NEIGHBOURS = 32
_NEAR = 0.25
"""A near copy is at most this part of the way to a row's 32nd neighbour."""
_SAMPLE = 2048
_TREES, _LEAF = 16, 256
_ROUNDING = 1e-12


def duplicates_and_outliers(X: Rows) -> tuple[Ints, Ints]:
    """A number for each row, which copies and near copies share, and the outliers, farthest first."""
    points = _in_spreads(X)
    as_bytes = points.view(np.dtype((np.void, points.strides[0]))).ravel()
    _, firsts, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    ordinary, outliers = is_ordinary(points, copy_of), np.empty(0, np.int64)
    numbers, points = copy_of, points[firsts]
    if len(points) > _NEIGHBOURS // 2:
        sample = np.random.default_rng(0).permutation(len(points))[:_SAMPLE]
        remoteness = _remoteness(points, sample)[copy_of]
        outliers = np.argsort(-remoteness, kind="stable")[: np.count_nonzero(remoteness > 0)]
        numbers = _cliques(*_near_pairs(points, sample), len(points))[copy_of]
    return np.where(ordinary, len(points) + np.arange(len(X)), numbers), outliers


def _cliques(left: Ints, right: Ints, n: int) -> Ints:
    """A number for each of n points. Sets join along the pairs in turn, if every two members are a pair."""
    pairs = [*zip(left[left != right].tolist(), right[left != right].tolist(), strict=True)]
    near, numbers = {*pairs} | {pair[::-1] for pair in pairs}, [*range(n)]
    members = {point: [point] for point, _ in near}
    for one, other in pairs:
        kept, joined = numbers[one], numbers[other]
        if kept != joined and near.issuperset(product(members[kept], members[joined])):
            for point in members[joined]:
                numbers[point] = kept
            members[kept] += members.pop(joined)
    return np.array(numbers)


def sets_of(numbers: Ints) -> list[Ints]:
    """The sets of two or more rows that share a number, by their first rows."""
    shared = np.flatnonzero(np.bincount(numbers)[numbers] > 1)
    shared = shared[np.argsort(numbers[shared], kind="stable")]
    sets = np.split(shared, np.flatnonzero(np.diff(numbers[shared])) + 1) if len(shared) else []
    return sorted(sets, key=lambda rows: rows[0])


def _in_spreads(X: Rows) -> Floats:
    """Deviations from the median, in units of the upper quartile of those that are not zero.

    A wild value does not change that unit, and in a 0/1 column it is 1 however rare the ones are.
    """
    points = np.empty(X.shape)
    for index, column in enumerate(X.T):
        deviations = column.astype(np.float64) - np.quantile(column, 0.5, method="lower")
        sizes = np.abs(deviations[deviations != 0])
        unit = np.quantile(sizes, 0.75, method="lower") if len(sizes) else 1.0
        with np.errstate(over="ignore"):
            points[:, index] = (deviations / unit).clip(-1e100, 1e100) + 0.0  # −0 has other bytes than 0
    return points


def _near_pairs(points: Floats, sample: Ints) -> tuple[Ints, Ints]:
    """Pairs of points that are far closer than their other neighbours and than by chance, nearest first."""
    k = min(_NEIGHBOURS, len(points) // 2)
    reach = _reach(points, sample, k)
    dimension = _dimension(reach)
    # Rows that are close share their categories, and then only the measurements are left to part them.
    if (is_flag := two_valued(points)).any() and not is_flag.all():
        measurements = np.unique(points[:, ~is_flag], axis=0)
        some = np.arange(len(measurements))[:: math.ceil(len(measurements) / len(sample))]
        dimension = min(dimension, _dimension(_reach(measurements, some, min(k, len(measurements) - 1))))
    # In d dimensions, the first neighbour lies within a part t of the way to the k-th with a chance of k·t^d.
    level = discovery_level(k * (reach[:, 1] / reach[:, k]) ** dimension, len(points))
    part = min(_NEAR, (level / k) ** (1 / dimension))
    radius = part * np.median(reach[:, k])
    if len(candidates := _within(points, radius)) < 2:
        return candidates[:0], candidates[:0]
    # All that lies within the radius of a candidate is one too, so the candidates alone settle most pairs.
    places, squares = nearest(points[candidates], points[candidates], min(k + 1, len(candidates)))
    others, is_short = candidates[places], len(candidates) <= k
    farthest = np.full((len(candidates), 1), np.inf) if is_short else squares[:, k:].copy()
    is_near = squares <= np.minimum(radius**2, part**2 * farthest)
    if (unsure := (is_near & (squares > (part * radius) ** 2)).any(axis=1)).any():
        farthest = nearest(points[candidates[unsure]], points, k + 1)[1][:, k:]
        is_near[unsure] &= squares[unsure] <= part**2 * farthest
    rows, places = np.argwhere(is_near)[np.argsort(squares[is_near], kind="stable")].T
    return candidates[rows], others[rows, places]


def _within(points: Floats, radius: float) -> Ints:
    """The points that have another within the radius, by a search of the leaves of random projection trees.

    Only points within the radius of a cut can be parted from such a neighbour, so each tree takes those that
    the last left in doubt. The search is exact if few remain, as in short or narrow tables. Otherwise a cut
    parts a near copy with a chance of about a tenth at most, and it is missed only if all the trees do so.
    """
    rng, is_close, doubted = np.random.default_rng(0), np.zeros(len(points), bool), np.arange(len(points))
    for remaining in range(_TREES, 0, -1):
        size = len(doubted) if len(doubted) <= remaining * _LEAF else _LEAF
        leaves, margins = _leaves(rows := points[doubted], math.ceil(len(rows) / size), rng)
        for leaf in leaves:
            is_close[doubted[leaf]] |= _squared_gaps(rows.take(leaf, axis=0)) <= radius**2
        if not len(doubted := doubted[margins <= radius]):
            break
    return np.flatnonzero(is_close)


def _squared_gaps(points: Floats) -> Floats:
    """A lower bound, within rounding, on each point's squared distance from the nearest other."""
    halves, best = (0.5 - _ROUNDING) * np.vecdot(points, points), np.empty(len(points))
    columns = np.ascontiguousarray(points.T)
    for first in range(0, len(points), _LEAF):
        scores = points[first : first + _LEAF] @ columns
        scores -= halves
        np.fill_diagonal(scores[:, first:], -np.inf)
        scores.max(axis=1, out=best[first : first + _LEAF])
    return np.asarray(2 * (halves - best))


def _leaves(points: Floats, count: int, rng: np.random.Generator) -> tuple[list[Ints], Floats]:
    """`count` cells of equally many points, and each point's distance from the nearest of its cell's cuts."""
    cells, margins = [(np.arange(len(points)), count)], np.full(len(points), np.inf)
    directions = rng.standard_normal(((count - 1).bit_length(), points.shape[1]))
    for heights in directions / np.linalg.norm(directions, axis=1, keepdims=True) @ points.T:
        halves = []
        for rows, parts in cells:
            cut = len(rows) * (parts // 2) // parts
            rows = rows[np.argpartition(heights[rows], cut)]
            if cut:
                margins[rows] = np.minimum(margins[rows], np.abs(heights[rows] - heights[rows[cut]]))
                halves.append((rows[:cut], parts // 2))
            halves.append((rows[cut:], parts - parts // 2))
        cells = halves
    return [rows for rows, _ in cells], margins


def _reach(points: Floats, sample: Ints, k: int) -> Floats:
    """The distances from some of the points to themselves and their k nearest others."""
    return np.asarray(np.sqrt(nearest(points[sample], points, k + 1)[1]).clip(1e-150))


def _dimension(reach: Floats) -> float:
    """In d dimensions, twice as many neighbours reach 2^(1/d) times as far."""
    k = reach.shape[1] - 1
    return 1 / max(float(np.median(np.log2(reach[:, k] / reach[:, k // 2]))), _ROUNDING)


def _remoteness(points: Floats, sample: Ints) -> Floats:
    """How far the log of the distance to a point's tenth neighbour lies beyond Tukey's outer fence.

    The fence stands at no less than twice the usual distance, and no less than one unit.
    """
    squares = nearest(points, points[sample], 11)[1]
    is_sampled = np.isin(np.arange(len(points)), sample)
    logs = np.log(np.where(is_sampled, squares[:, -1], squares[:, -2]).clip(1e-300)) / 2
    lower, middle, upper = np.quantile(logs, [0.25, 0.5, 0.75])
    return np.asarray(logs - max(upper + 3 * (upper - lower), middle + np.log(2), 0))
