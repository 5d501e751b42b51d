"""The distance up to which pairs are best called similar."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats
from rgml_numba.methods.shared.training import check_choice


@dataclass(frozen=True)
class Calibration:
    """What a threshold should maximise: the checked options of `calibrate_threshold`."""

    strategy: str = "accuracy"
    min_rate: Any = None
    beta: float = 1.0

    def __post_init__(self) -> None:
        check_choice(self.strategy, "strategy", "accuracy", "f_beta", "max_tpr", "max_tnr")
        if self.strategy == "f_beta":
            as_real(self.beta, "beta")
        elif self.strategy != "accuracy":
            as_real(self.min_rate, "min_rate", at_least=0, at_most=1)

    def best_threshold(self, distances: Floats, similar: NDArray[np.bool_]) -> float:
        """The best of the pairs' own distances and of one that accepts no pair. Ties go to the smallest."""
        thresholds = np.sort(np.append(distances, min(distances.min(), 0) - 1))
        right, wrong = (
            np.sort(distances[kind]).searchsorted(thresholds, "right") for kind in (similar, ~similar)
        )
        if self.strategy == "accuracy":
            merits = 1.0 * (right - wrong)
        elif self.strategy == "f_beta":
            merits = right / np.where(right, right + wrong + self.beta**2 * right[-1], 1)
        else:
            accepted, rejected = right / max(right[-1], 1), (wrong[-1] - wrong) / max(wrong[-1], 1)
            wanted, held = (accepted, rejected) if self.strategy == "max_tpr" else (rejected, accepted)
            merits = np.where(held >= self.min_rate, wanted, -1)
        return float(thresholds[np.argmax(merits)])
