"""How `compare` and `reproduce` show scores: in percent."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rgml_numba.cli.console import notice

if TYPE_CHECKING:
    from rgml_numba.evaluation import Score


def as_record(score: "Score") -> dict[str, object]:
    """A score for --json."""
    return {
        "method": score.method,
        "noise": score.noise,
        "measure": score.measure,
        "mean": 100 * score.mean,
        "standard_error": 100 * score.standard_error,
        "fit_seconds": score.fit_seconds,
        "splits": len(score.values),
        "failed": len(score.failures),
        "unconverged": score.unconverged,
    }


def as_text(score: "Score") -> str:
    """The mean and its standard error."""
    if math.isnan(score.mean):
        return "failed"
    error = "" if math.isnan(score.standard_error) else f" ± {100 * score.standard_error:.2f}"
    return f"{100 * score.mean:.2f}{error}"


def noise_heading(rate: float) -> str:
    """The heading of a column."""
    return f"{100 * rate:g}% wrong"


def report_trouble(scores: Sequence["Score"]) -> None:
    """A notice for each method that had a fit fail or stop short. The scores are those of one measure."""
    for method in dict.fromkeys(score.method for score in scores):
        own = [score for score in scores if score.method == method]
        failures = [reason for score in own for reason in score.failures]
        total = len(failures) + sum(len(score.values) for score in own)
        if failures:
            notice(f"{method}: {len(failures)} of {total} fits failed and are left out: {failures[0]}")
        if unconverged := sum(score.unconverged for score in own):
            notice(f"{method}: {unconverged} of {total} fits did not converge, and are scored as they ended.")
