"""RGML's other results: the class matrices as local metrics, and the centre as a pooled covariance."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.generic import warn_if_unconverged
from rgml_numba.core.values import Floats, freeze
from rgml_numba.data.labels import Labels, encode_labels
from rgml_numba.data.rows import as_table
from rgml_numba.linalg.definite import require_definite
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.pairs.differences import Differences
from rgml_numba.methods.rgml.problem import Problem
from rgml_numba.methods.rgml.reshaping import chi_squared_scale
from rgml_numba.methods.rgml.solving import solve
from rgml_numba.metric.linear import Metric


def class_metrics(metric: Metric) -> dict[Any, Metric]:
    """For each class, the metric A_k⁻¹ of its own matrix, without shrinkage, stretch or normalising."""
    if not isinstance(metric, Metric):
        hint = ": pass its .metric" if hasattr(metric, "metric") else ""
        raise ValueError(f"class_metrics needs a Metric fitted by RGML, not a {type(metric).__name__}{hint}")
    point = metric.solution and metric.solution.point
    labels = [label for label in metric.classes if label not in metric.set_aside.classes]
    if not point or not labels or len(point.classes) != len(labels):
        raise ValueError(
            "this metric has no class matrices: fit RGML on labels, and save with class_matrices=True"
        )
    components = require_definite(point.classes, "the class matrices").inverse_factor.mT
    components = components if metric.basis is None else components @ metric.basis
    return {
        label: replace(metric, components=freeze(np.ascontiguousarray(own)), normalize=False, solution=None)
        for label, own in zip(labels, components, strict=True)
    }


def pooled_covariance(X: ArrayLike, y: "Labels | None" = None, method: RGML | None = None) -> Floats:
    """A robust (p, p) covariance common to the classes, from rows that are already centred in their class.

    The rows take the place of the differences. Tyler's loss has no scale, so its estimate is given the one at
    which the median of xᵀA⁻¹x is that of χ²_p. Of `method`, only the cost and the solver are used.
    """
    rows, method = as_table(X), method or RGML()
    if not isinstance(method, RGML):
        raise ValueError(f"pooled_covariance needs rg.RGML() as its method, not a {type(method).__name__}")
    codes, classes = encode_labels(np.zeros(len(rows), np.int64) if y is None else y, len(rows))
    groups = [group for code in range(len(classes)) if (group := rows[codes == code]).any()]
    problem = Problem(Differences(groups), method.loss, method.lam, method.ridge, None, method.divergence)
    solution = solve(method.solver, problem, method.tol, method.max_iter)
    assert solution.point is not None
    components = require_definite(solution.point.matrices[:1], "the pooled covariance").inverse_factor[0].T
    warn_if_unconverged(Metric(components, np.zeros(len(components)), method=method, solution=solution))
    if not method.loss.scale_invariant:
        return solution.point.center.copy()
    return solution.point.center * chi_squared_scale(rows @ components.T, np.ones(len(rows)))
