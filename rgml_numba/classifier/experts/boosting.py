"""The expert for rules that take many rows to find: gradient-boosted trees, grown by LightGBM."""

import math
import re
from typing import Any

import numpy as np

from rgml_numba.classifier.experts.interface import Points, TrainingSet
from rgml_numba.classifier.experts.trees import Trees, laid_end_to_end
from rgml_numba.classifier.labels import Labelling
from rgml_numba.core.values import Floats, Ints

_ROUNDS, _RATE = 100, 0.1
"""LightGBM's defaults. A longer path than theirs, or less effort, takes longer steps."""

# On one thread the result is the same everywhere, and OpenMP starts no pool that a fork would break.
_SETTINGS = {"num_threads": 1, "deterministic": True, "force_row_wise": True, "verbosity": -1}
_FIELDS = {"split_feature": int, "threshold": float, "left_child": int, "right_child": int, "leaf_value": float}


def fit_boosted(training: TrainingSet) -> Trees:
    """The trees start from the classes' shares, and hold only what a row adds to them."""
    return boosted(training)[0]


def boosted(training: TrainingSet, held_out: tuple[Points, Labelling] | None = None) -> tuple[Trees, float]:
    """The trees and the length of their path. They end where any held-out labels are likeliest."""
    import lightgbm

    columns, classes = training.cut_columns, training.class_count
    lows = columns.min(axis=0)
    odds = np.log(np.bincount(training.codes, training.masses, classes) + 1)
    odds = odds[1:] - odds[0] if classes == 2 else odds

    def dataset(rows: Floats, codes: Any, weights: Floats) -> Any:
        # LightGBM skips zeros, and a flag's or an amount's least value is usually its commonest.
        return lightgbm.Dataset(rows - lows, codes, weight=weights, init_score=odds.repeat(len(rows)))

    rounds = math.ceil(_ROUNDS * min(training.path, 1) * math.sqrt(training.effort))
    task = {"objective": "binary" if classes == 2 else "multiclass", "num_class": len(odds)}
    rate = _RATE * _ROUNDS * training.path / rounds
    # The classes share one unit of ridge. No step moves the log odds by over 1, lest a rare class's diverge.
    steps = {"learning_rate": rate, "lambda_l2": 1 / (classes - 1), "max_delta_step": 1 / rate}
    settings = _SETTINGS | task | steps
    checks = [dataset(held_out[0].columns, held_out[1].best, held_out[1].weights)] if held_out else []
    callbacks: list[Any] = [lightgbm.early_stopping(rounds, verbose=False)] if held_out else []
    if progress := training.progress:
        callbacks.append(lambda state: progress(state.iteration + 1, rounds))
    data = dataset(columns, training.codes, training.masses)
    booster = lightgbm.train(settings, data, rounds, checks, keep_training_booster=True, callbacks=callbacks)
    text = booster.model_to_string()
    # LightGBM cuts just above zero, where rounding would matter: go half way to the next value instead.
    least_cuts = (np.where(columns > lows, columns, np.inf).min(axis=0) - lows) / 2
    trees = []
    for place, lines in enumerate(zip(*(re.findall(f"\n{name}=(.*)", text) for name in _FIELDS), strict=True)):
        arrays: list[Any] = list(map(np.array, map(str.split, lines), _FIELDS.values()))
        tests, cuts, lefts, rights, leaves = arrays
        cuts = lows[tests] + np.maximum(cuts, least_cuts[tests])
        trees.append(_nodes(classes - len(odds) + place % len(odds), tests, cuts, lefts, rights, leaves))
    path = training.path * len(trees) / len(odds) / rounds
    return Trees(*laid_end_to_end(trees), len(lows), classes), path


def _nodes(code: int, tests: Ints, cuts: Floats, lefts: Ints, rights: Ints, leaves: Floats) -> tuple[Any, ...]:
    """A tree that votes for one class. LightGBM numbers branches from 0 up, and leaves from −1 down."""
    nodes = np.append(0 if len(cuts) else -1, np.array([lefts, rights]).T)
    places = np.maximum(nodes, -1)
    return (
        np.append(tests, -1 - code)[places],
        np.append(cuts, leaves[::-1])[nodes],
        np.maximum(2 * nodes + 1, 0),
    )
