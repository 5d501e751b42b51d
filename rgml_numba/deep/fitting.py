"""Fitting a head: the starting map, the rows to trust, and then the training."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier import Classifier, NoiseAware
from rgml_numba.core.generic import fit, transform
from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.validation import as_generator
from rgml_numba.core.values import Floats, Ints, Rows, Seed, freeze
from rgml_numba.data.supervision.weak import UNLABELLED
from rgml_numba.deep.model import DeepHead, Head
from rgml_numba.deep.network import onto_sphere
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.shared.training import read_labels
from rgml_numba.metric.linear import Metric, SetAside

_START = RGML(shrinkage=0.05, stretch=2.0, tol=1e-2)  # training moves on from it, so it need not be exact
_STARTING = 0.3  # the share of the progress that comes before training


@fit.register
def _fit_head(
    method: DeepHead,
    X: Rows,
    y: Any = None,
    seed: Seed = 0,
    sample_weight: Floats | None = None,
    start: Any = None,
    progress: Progress = None,
) -> Head:
    from rgml_numba.deep.training import train  # first, so that a missing extra costs no wait

    if not isinstance(start, Metric | Classifier | None):
        raise ValueError(f"start must be a Metric or a Classifier, not a {type(start).__name__}")
    codes, classes = read_labels(method, y, len(X), ())
    given = np.ones(len(X)) if sample_weight is None else sample_weight
    weights = given / given.max() * (codes != UNLABELLED)
    used = weights > 0
    _require_pairs(codes[used], "")
    report = stage(progress, 0, _STARTING)
    if method.min_trust:
        audit = start
        if not isinstance(audit, Classifier):
            audit = fit(NoiseAware(), X[used], codes[used], seed=seed, progress=report)
        used[used] = _trusted(audit, codes[used], method.min_trust)
        _require_pairs(codes[used], f", among the rows of trust {method.min_trust:g} or more")
        start = start or audit
    start = start or fit(_START, X, y, seed=seed, sample_weight=sample_weight, progress=report)
    metric = start.metric if isinstance(start, Classifier) else start
    present, used_codes = np.unique(codes[used], return_inverse=True)

    mapped = transform(metric, X)[used]
    center = np.median(mapped, axis=0)
    spread = _typical_coordinate(mapped - center)
    inputs = onto_sphere(mapped, center, spread)
    report = stage(progress, _STARTING, 1)
    network, losses = train(method, inputs, used_codes, weights[used], as_generator(seed), report)
    set_aside = SetAside(
        rows=tuple(np.flatnonzero(~used).tolist()),
        columns=metric.set_aside.columns,
        classes=tuple(classes[code] for code in np.setdiff1d(np.arange(len(classes)), present)),
    )
    metric = replace(metric, solution=None, classes=classes)
    return Head(
        metric, freeze(center), spread, tuple(map(freeze, network)), freeze(losses), method, classes, set_aside
    )


def _trusted(audit: Classifier, codes: Ints, min_trust: float) -> NDArray[np.bool_]:
    """An audit suggests a row's own label wherever it trusts it, which shows whether it judged these labels."""
    trust, own = audit.label_trust, np.unique(codes, return_inverse=True)[1]
    if len(trust) != len(codes) or ((audit.suggested_codes != own) & (trust > 0.5)).any():
        raise ValueError("with min_trust, a Classifier as start must have been fitted on these rows and labels")
    return trust >= min_trust


def _require_pairs(codes: Ints, where: str) -> None:
    sizes = np.bincount(codes)
    if np.count_nonzero(sizes) < 2 or sizes.max() < 2:
        raise ValueError(f"DeepHead needs at least two classes, one of them with a pair of rows{where}")


def _typical_coordinate(centred: Floats) -> float:
    """The root mean square coordinate of the row of median length."""
    lengths = np.hypot.reduce(centred, axis=1)
    if not lengths.any():
        raise ValueError("the starting map sends every row to the same point: nothing can be learned")
    return float(np.median(lengths[lengths > 0]) / np.sqrt(centred.shape[1]))
