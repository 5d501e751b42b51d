"""The check that `rgml fit` makes: does the learned distance beat plain standardising on unseen rows?"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rgml_numba as rg
from rgml_numba.core.progress import Progress, counted
from rgml_numba.core.values import Floats
from rgml_numba.data import boundary, notices
from rgml_numba.data.supervision.subsets import groups_of
from rgml_numba.io.tables.table import Table
from rgml_numba.metric.neighbours import nearest

_NEIGHBOURS, _FOLDS = 5, 5
_ENOUGH_TESTED, _MOST_ROWS = 500, 10_000


def held_out(method: Any, table: Table, y: Any, seed: int, progress: Progress) -> dict[str, Any]:
    """Both errors, over as many of five folds as test enough rows. Each fold fits its own schema."""
    rows = np.random.default_rng(seed).permutation(len(table.X))[:_MOST_ROWS]
    folds = np.array_split(rows, min(_FOLDS, len(rows)))
    folds = folds[: -(-_ENOUGH_TESTED // len(folds[0]))]
    measure, truth, loss = _measure(y)
    X, learned, plain = table.X, [], []
    with notices.gathered():  # the fit itself has given those that matter
        for test in counted(folds, progress):
            train = np.setdiff1d(rows, test)
            k = min(_NEIGHBOURS, len(train))
            model = boundary.fit(method, X[train], y[train], seed=seed, columns=table.columns)
            if isinstance(model, rg.Classifier):
                learned.append(100.0 * (np.asarray(rg.predict(model, X[test]), object) != y[test]))
            else:
                learned.append(loss(truth[test], truth[train][rg.neighbors(model, X[test], X[train], k=k)[0]]))
            queries, known = (boundary.read_for(model, X[part]) for part in (test, train))
            spread = np.where(np.ptp(known, axis=0) > 0, known.std(axis=0), np.inf)
            plain.append(loss(truth[test], truth[train][nearest(queries / spread, known / spread, k)[0]]))
    errors = {"learned": np.concatenate(learned), "standardised": np.concatenate(plain)}
    return {"measure": measure, "rows": sum(map(len, folds))} | {k: float(e.mean()) for k, e in errors.items()}


def _measure(y: Any) -> tuple[str, NDArray[Any], Callable[[Any, Any], Floats]]:
    """The error's name, y as an array, and each row's error given its own and its neighbours' targets."""
    if isinstance(y, rg.Continuous):
        values = y.values.reshape(len(y), -1)
        return "mean absolute error", values, lambda own, near: np.abs(near.mean(axis=1) - own).mean(axis=1)
    if isinstance(y, rg.MultiLabel):
        return "wrong tags (%)", y.indicator, _wrong_votes
    if isinstance(y, rg.Hierarchy):
        return "wrong levels (%)", y.nodes(), _wrong_votes
    return "error (%)", groups_of(y, len(y))[:, None], _wrong_votes


def _wrong_votes(own: NDArray[Any], near: NDArray[Any]) -> Floats:
    """The percent of each row's targets (n, m) that its neighbours (n, k, m) outvote. The nearer wins ties."""
    support = (near[:, :, None] == near[:, None]).sum(axis=2)
    votes = np.take_along_axis(near, support.argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.asarray(100 * (votes != own).mean(axis=1))
