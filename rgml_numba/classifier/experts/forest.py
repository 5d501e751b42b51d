"""The expert for thresholds and categories: a forest of randomised trees, after Geurts, Ernst and Wehenkel."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.classifier.experts.centroids import coarsened
from rgml_numba.classifier.experts.interface import FLOOR, Expert, Points, TrainingSet, as_indices
from rgml_numba.classifier.experts.trees import add_votes, grow
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats, Ints, freeze

_TREES, _BAG, _LEAST_ROWS = 200, 0.8, 3
"""A row is in that share of the trees, and a node of fewer rows than that is a leaf."""

_MOST_ROWS, _MOST_IN_ALL = 10_000, 750_000
"""Rows in a tree, and in all trees: a large table has fewer and deeper ones, which bounds the time and size."""


@storable("rgml.Forest")
@dataclass(frozen=True, eq=False)
class Forest(Expert):
    """Trees laid end to end from their `roots`, as `trees.py` describes. The evidence is log(share + floor)."""

    roots: Ints
    tests: NDArray[np.int32]
    values: Floats
    links: NDArray[np.int32]
    column_count: int
    class_count: int
    floor: float
    axes: ClassVar = {"values": "n"}

    def __post_init__(self) -> None:
        super().__post_init__()
        count, classes = len(self.values), int(self.class_count)
        roots = as_indices(self.roots, "roots", None, count)
        links = as_indices(self.links, "links", count, count, np.int32)
        stop = classes + self.column_count
        tests = freeze(as_indices(np.add(self.tests, classes), "tests", count, stop, np.int32) - classes)
        sizes = np.diff(roots, append=count)
        if not len(roots) or roots[0] or sizes.min() < 1:
            raise ValueError("the roots of a forest must rise from 0")
        forward = links > np.arange(count) - np.repeat(roots, sizes)
        inside, is_vote = links + (tests >= 0) < np.repeat(sizes, sizes), tests < 0
        to_vote = is_vote[(links + np.repeat(roots, sizes)) % count]
        if not np.where(is_vote, (links == 0) | forward & inside & to_vote, forward & inside).all():
            raise ValueError("each link of a tree must lead to a later node of that tree")
        vars(self).update(roots=roots, tests=tests, links=links)

    def evidence(self, points: Points) -> Floats:
        if (width := points.columns.shape[1]) != self.column_count:
            raise ValueError(f"a forest on {self.column_count} columns cannot read {width}")
        votes = np.zeros((len(points.columns), self.class_count))
        add_votes(np.ascontiguousarray(points.columns), self.roots, self.tests, self.values, self.links, votes)
        return np.log(votes / len(self.roots) + self.floor)


def fit_forest(training: TrainingSet) -> Forest:
    """Each branch is the best of 2√p random cuts. A doubted row is left out of most trees."""
    order = np.argsort(training.codes, kind="stable")
    seen = training.points.columns
    seen = coarsened(seen, training.codes, training.masses) if training.is_kept else seen
    columns, codes = np.ascontiguousarray(seen[order].T), training.codes[order]
    masses, tries = training.masses[order], math.ceil(2 * math.sqrt(len(columns)))
    # Large classes give up rows first, and the rows that are drawn weigh more to make up for the others.
    quotas = np.minimum(_MOST_ROWS / (np.bincount(codes)[codes] * len(np.unique(codes))), 1)
    chances = _BAG * np.minimum(masses, 1) * np.maximum(quotas, min(_MOST_ROWS / len(codes), 1))
    weights, generator = masses / chances, np.random.default_rng(training.seed)

    def sample() -> tuple[Ints, int]:
        odds = generator.random(len(codes)) / chances
        return np.flatnonzero(odds <= max(odds.min(), 1)), int(generator.integers(1 << 62))

    def tree(task: tuple[Ints, int]) -> list[NDArray[Any]]:
        rows, seed = task
        nodes: list[Any] = [np.empty(2 * len(rows), kind) for kind in (np.int32, np.float64, np.int32)]
        count = grow(columns, codes, weights, rows, tries, _LEAST_ROWS, seed, *nodes)
        return [part[:count] for part in nodes]

    count = min(_TREES, _MOST_IN_ALL / min(len(codes), _MOST_ROWS))
    trees = map_in_threads(tree, [sample() for _ in range(math.ceil(count * training.effort))])
    tests, values, links = map(np.concatenate, zip(*trees, strict=True))
    roots = np.cumsum([0] + [len(nodes[0]) for nodes in trees[:-1]])
    return Forest(roots, tests, freeze(values), links, len(columns), training.class_count, FLOOR)
