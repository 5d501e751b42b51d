"""Which of the user's columns a model leans on."""

from collections import Counter
from typing import Any

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.core.generic import Model, transform
from rgml_numba.core.values import Floats
from rgml_numba.data.boundary import read_input, require_model
from rgml_numba.data.columns.kinds import CONSTANT, EMPTY
from rgml_numba.data.columns.reduction import Reduction
from rgml_numba.data.notices import notify
from rgml_numba.data.profile import MANY_ROWS, Profile, profile_of
from rgml_numba.metric.linear import Metric


def feature_importance(model: Model, X: Any = None, y: Any = None) -> dict[Any, float]:
    """Each column's share of the learned distance between the classes, the largest first. They sum to 1.

    Let D hold the standard deviations of the encoded columns, and C their class means, standardised and
    weighted by the root of each class's share. With M = LᵀL, column j has the share Σₖ (C (D M D)^½)ₖⱼ²,
    scaled. The symmetric root gives the axes of the learned space that lie nearest to the columns themselves,
    so correlated columns share their credit. The encoded columns of a category or a text are added up. Without
    class labels C is the identity, which measures the distance between any two rows.

    Parameters
    ----------
    model
        What `fit` or `load` returned. One that has a `metric`, as a classifier does, is judged by that.
    X, y
        A table and its labels to take D and C from, in place of the training rows. A `Metric` that was built by
        hand, or by the first release, does not know its training rows.

    Returns
    -------
    dict
        A share for the name of each column, or for its position in an array. Ids and ignored columns are
        absent.

    Examples
    --------
    >>> list(rg.feature_importance(rg.fit(rg.RGML(), X, y)))[:2]
    [6, 9]
    """
    require_model(model)
    if X is not None:
        given = read_input(X, y, None, model)
        profile = profile_of(given.X, given.y, None, most=MANY_ROWS)
    elif (profile := model.profile) is None or model.input_width not in (None, len(profile.center)):
        profile = _in_own_units(model)
    with single_threaded_blas():
        _, lengths, axes = np.linalg.svd(_steps(model, profile), full_matrices=False)
        contrasts = profile.contrasts @ axes.T if profile.contrasts.any() else np.eye(len(axes))
        scores = contrasts * (lengths / (lengths[0] or 1.0)) @ axes
        if isinstance(model.schema, Reduction):
            scores = scores @ model.schema.axes.T
    totals = Counter[Any]()
    for name, share in zip(
        _sources(model, scores.shape[1]), np.square(scores).sum(axis=0).tolist(), strict=True
    ):
        totals[name] += share
    if not (total := totals.total()):
        raise ValueError("the model maps all these rows to one point, so no column matters to it")
    unvaried = {name: 0.0 for name, why in getattr(model.schema, "left_out", ()) if why in (CONSTANT, EMPTY)}
    shares = {name: share / total for name, share in totals.most_common()} | unvaried
    return shares if model.feature_names else {_as_given(name): share for name, share in shares.items()}


def _in_own_units(model: Model) -> Profile:
    if (width := model.input_width) is None:
        raise ValueError("this model does not know its training rows: pass X and y")
    notify("this model does not know the spread of its columns, so each counts in its own unit: pass X and y")
    return Profile((), np.empty((4, 0)), np.zeros(width), np.ones(width), np.empty((0, width)))


def _steps(model: Model, profile: Profile) -> Floats:
    """L D: how far the output moves when each column moves by its spread."""
    if isinstance(metric := getattr(model, "metric", model), Metric):
        return metric.components * profile.spreads
    steps = np.diag(profile.spreads / 2)
    return (transform(model, profile.center + steps) - transform(model, profile.center - steps)).T


def _sources(model: Model, width: int) -> Any:
    """The user's column behind each score."""
    if isinstance(model.schema, Reduction):
        return model.schema.columns.tolist()
    if model.schema is not None:
        return model.schema.sources
    return model.feature_names or getattr(model.profile, "names", None) or range(width)


def _as_given(name: Any) -> Any:
    """Columns that are numbered are held under the text of their numbers."""
    return int(name) if isinstance(name, str) and name.isdecimal() else name
