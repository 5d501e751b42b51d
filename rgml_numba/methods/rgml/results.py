"""RGML's other results: the class matrices as local metrics, and the centre as a pooled covariance."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard, single_threaded_blas
from rgml_numba.core.generic import warn_if_unconverged
from rgml_numba.core.limits import require_features
from rgml_numba.core.values import Floats, freeze
from rgml_numba.data.rows import as_table
from rgml_numba.data.supervision.labels import Labels, encode_labels
from rgml_numba.linalg.definite import require_definite
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.pairs.differences import Differences
from rgml_numba.methods.rgml.problem import Problem
from rgml_numba.methods.rgml.reshaping import chi_squared_scale
from rgml_numba.methods.rgml.solving import solve
from rgml_numba.metric.linear import Metric


def class_metrics(metric: Metric) -> dict[Any, Metric]:
    """For each class's label, the metric A_k⁻¹ of its own matrix, neither damped nor reshaped.

    The distance for class k is √((x − x′)ᵀA_k⁻¹(x − x′)). Using one takes a label; `LocalRGML` needs none.

    Parameters
    ----------
    metric
        A `Metric` that RGML fitted on labels. One from a file must have been saved with `class_matrices=True`.

    Examples
    --------
    >>> local = rg.class_metrics(rg.fit(rg.RGML(), X, y))
    >>> list(local), rg.transform(local[0], X).shape
    ([0, 1, 2], (178, 13))
    """
    if not isinstance(metric, Metric):
        hint = ": pass its .metric" if hasattr(metric, "metric") else ""
        raise ValueError(f"class_metrics needs a Metric fitted by RGML, not a {type(metric).__name__}{hint}")
    point = metric.solution and metric.solution.point
    labels = [label for label in metric.classes if label not in metric.set_aside.classes]
    if not point or not labels or len(point.classes) != len(labels):
        raise ValueError(
            "this metric has no class matrices: fit RGML on labels, and save with class_matrices=True"
        )
    with blas_guard(point.center.size > 1024):
        components = require_definite(point.classes, "the class matrices").inverse_factor.mT
        components = components if metric.basis is None else components @ metric.basis
    return {
        label: replace(metric, components=freeze(np.ascontiguousarray(own)), normalize=False, solution=None)
        for label, own in zip(labels, components, strict=True)
    }


def pooled_covariance(X: ArrayLike, y: "Labels | None" = None, method: RGML | None = None) -> Floats:
    """A robust (p, p) covariance common to the classes, from rows that are already centred in their class.

    The rows take the place of RGML's differences, and the result is its centre A. For the Gaussian, Huber and
    Tyler losses it is consistent at the normal: the ridge's factor of 1 + `ridge` is divided out, and Tyler's
    estimate, which has no scale, is given the one at which the median of xᵀA⁻¹x is that of χ²_p. `StudentT`
    gives a scatter matrix, not a covariance: for data of that distribution the covariance is ν/(ν − 2) times
    it.

    Rows of zeros have no direction, so each class is estimated from its other rows and then scaled by their
    share.

    Parameters
    ----------
    X
        The centred rows, (n, p).
    y
        Each row's class. By default there is one class.
    method
        An `RGML` with the cost and the solver to use; `RGML()` by default. Its `shrinkage` α gives
        (1 − α)A + α·diag(A). The options that only shape a map or draw pairs are left unused, with a warning.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(20_000, 2)) * [1, 2]
    >>> rows[:20] = 1e6
    >>> rg.pooled_covariance(rows).diagonal().round().tolist()
    [1.0, 4.0]
    """
    X, method = as_table(X), method or RGML()
    if not isinstance(method, RGML):
        raise ValueError(f"pooled_covariance needs rg.RGML() as its method, not a {type(method).__name__}")
    n, p = X.shape
    require_features(p, 8.0 * (4 * n + 44 * p) * p, f"pooled_covariance of {n:,} rows and {p:,} features")
    if unused := [
        name for name in ("n_pairs", "stretch", "normalize", "n_components") if getattr(method, name)
    ]:
        warnings.warn(f"pooled_covariance has no use for the method's {' or '.join(unused)}", stacklevel=2)
    codes, classes = encode_labels(np.zeros(len(X), np.int64) if y is None else y, len(X))
    groups = [group for code in range(len(classes)) if (group := X[codes == code]).any()]
    data = Differences([group * np.sqrt(group.any(axis=1).mean()) for group in groups], [*map(len, groups)])
    with single_threaded_blas():
        problem = Problem(data, method.loss, method.lam, method.ridge, None, method.divergence)
        solution = solve(method.solver, problem, method.tol, method.max_iter)
        assert solution.point is not None
        center = solution.point.center / (1 + method.ridge)
        components = require_definite(center[None], "the pooled covariance").inverse_factor[0].T
        if method.loss.scale_invariant:
            counts = [len(group) for group in data.groups]
            whitened = np.concatenate(data.groups) @ components.T
            center *= chi_squared_scale(whitened, np.repeat(data.weights / counts, counts))
    warn_if_unconverged(Metric(components, np.zeros(len(components)), method=method, solution=solution))
    covariance: Floats = (1 - method.shrinkage) * center + method.shrinkage * np.diag(center.diagonal())
    return covariance
