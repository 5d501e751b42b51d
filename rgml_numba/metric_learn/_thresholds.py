"""The distance up to which pairs are best called similar."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats
from rgml_numba.methods.shared.training import check_choice


def check_strategy(strategy: str = "accuracy", min_rate: float | None = None, beta: float = 1.0) -> None:
    """Raise unless the strategy is known and has the number that it needs."""
    check_choice(strategy, "strategy", "accuracy", "f_beta", "max_tpr", "max_tnr")
    if strategy == "f_beta":
        as_real(beta, "beta")
    elif strategy != "accuracy":
        as_real(min_rate, "min_rate", at_least=0, at_most=1)


def best_threshold(
    distances: Floats, similar: NDArray[np.bool_], strategy: str, min_rate: Any, beta: float
) -> float:
    """The best of the pairs' own distances and of one that accepts no pair. Ties go to the smallest."""
    thresholds = np.unique(np.append(distances, distances.min() - 1))
    right, wrong = (
        np.searchsorted(np.sort(distances[kind]), thresholds, "right") for kind in (similar, ~similar)
    )
    accepted, rejected = right / max(right[-1], 1), (wrong[-1] - wrong) / max(wrong[-1], 1)
    if strategy == "accuracy":
        merits = 1.0 * (right - wrong)
    elif strategy == "f_beta":
        merits = right / np.where(right, right + wrong + beta**2 * right[-1], 1)
    else:
        wanted, held = (accepted, rejected) if strategy == "max_tpr" else (rejected, accepted)
        merits = np.where(held >= min_rate, wanted, -1)
    return float(thresholds[np.argmax(merits)])
