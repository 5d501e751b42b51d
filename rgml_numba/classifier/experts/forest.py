"""The expert for thresholds and categories: a forest of randomised trees, after Geurts, Ernst and Wehenkel."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.classifier.experts.interface import FLOOR, Points, TrainingSet
from rgml_numba.classifier.experts.tree_kernels import grow
from rgml_numba.classifier.experts.trees import Trees, laid_end_to_end
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.shares import FEWEST_ROWS

_TREES, _MOST_ROWS, _MOST_IN_ALL = 200, 10_000, 600_000
"""Trees, rows in each, and rows in all. A large table has fewer and deeper ones, which bounds time and size."""


@storable("rgml.Forest")
@dataclass(frozen=True, eq=False)
class Forest(Trees):
    """The evidence is log(share of the votes + floor)."""

    floor: float

    def evidence(self, points: Points) -> Floats:
        return np.log(super().evidence(points) / len(self.roots) + self.floor)


def fit_forest(training: TrainingSet) -> Forest:
    """Each branch is the best of 2√p random cuts. A doubted row is left out of most trees."""
    order = np.argsort(training.codes, kind="stable")
    columns, codes = np.ascontiguousarray(training.cut_columns[order].T), training.codes[order]
    masses, tries = training.masses[order], math.ceil(2 * math.sqrt(len(columns)))
    # Large classes give up rows first, and the rows that are drawn weigh more to make up for the others.
    quotas = np.minimum(_MOST_ROWS / (np.bincount(codes)[codes] * len(np.unique(codes))), 1)
    chances = np.minimum(masses, 1) * np.maximum(quotas, min(_MOST_ROWS / len(codes), 1))
    weights, generator = masses / chances, np.random.default_rng(training.seed)

    def sample() -> tuple[Ints, int]:
        odds = generator.random(len(codes)) / chances
        return np.flatnonzero(odds <= max(odds.min(), 1)), int(generator.integers(1 << 62))

    def tree(task: tuple[Ints, int]) -> list[NDArray[Any]]:
        rows, seed = task
        nodes: list[Any] = [np.empty(2 * len(rows), kind) for kind in (np.int32, np.float64, np.int32)]
        count = grow(columns, codes, weights, rows, tries, FEWEST_ROWS, seed, *nodes)
        return [part[:count] for part in nodes]

    count = min(_TREES, min(_MOST_IN_ALL, training.room) / min(len(codes), _MOST_ROWS))
    trees = map_in_threads(tree, [sample() for _ in range(math.ceil(count * training.effort))])
    return Forest(*laid_end_to_end(trees), len(columns), training.class_count, FLOOR)
