"""The one metric that a classifier's `transform` uses: RGML on the trusted labels, reshaped for retrieval."""

from dataclasses import replace
from itertools import product

import numpy as np

from rgml_numba.core.generic import fit, transform
from rgml_numba.core.values import Floats, Ints
from rgml_numba.methods.many import fit_many
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.reshaping import describe, reshape
from rgml_numba.metric.linear import Metric
from rgml_numba.metric.neighbours import nearest

_BASE = RGML(tol=1e-2)
_SHAPES = tuple(product((0.0, 0.05, 0.3, 1.0), (0.0, 2.0, 8.0)))
_OPTIONS = tuple(product(_SHAPES, (False, True)))
_NEIGHBOURS = 10
_ENOUGH_QUERIES, _MOST_QUERIES = 500, 2000


def tuned_metric(X: Floats, codes: Ints, trust: Floats, ranks: Ints, seed: int) -> Metric:
    """Fit on half of the rows, choose the options under which the other half finds its classmates, and refit.

    `ranks` numbers the rows of each class in a random order.
    """
    order = np.argsort(ranks / np.bincount(codes)[codes], kind="stable")
    even, odd = order[ranks[order] % 2 == 0], order[ranks[order] % 2 == 1]
    splits = [(even, odd)] if len(odd) >= _ENOUGH_QUERIES else [(even, odd), (odd, even)]
    trials = fit_many(_BASE, X, codes, [fitted for fitted, _ in splits], seed, trust)
    scores = np.zeros(len(_OPTIONS))
    for trial, (fitted, held_out) in zip(trials, splits, strict=True):
        # A half too small to hold a pair has no say.
        if isinstance(trial, Metric) and len(queries := held_out[:_MOST_QUERIES]) > 1:
            solved = describe(trial, X[fitted], codes[fitted], trust[fitted])
            maps = {shape: reshape(solved, *shape) for shape in _SHAPES}
            candidates = (replace(trial, components=maps[shape], normalize=unit) for shape, unit in _OPTIONS)
            scores += [
                _precision(transform(each, X[queries]), codes[queries], trust[queries]) for each in candidates
            ]
    (shrinkage, stretch), normalize = _OPTIONS[scores.argmax()]
    method = replace(_BASE, shrinkage=shrinkage, stretch=stretch, normalize=normalize)
    metric: Metric = fit(method, X, codes, seed=seed, sample_weight=trust)
    return metric


def _precision(Z: Floats, codes: Ints, trust: Floats) -> float:
    """The share of near neighbours that have the row's label, with each pair weighted by its trust."""
    neighbours = nearest(Z, Z, min(_NEIGHBOURS, len(Z) - 1), exclude_self=True)[0]
    return float(np.average(codes[neighbours] == codes[:, None], weights=trust[neighbours] * trust[:, None]))
