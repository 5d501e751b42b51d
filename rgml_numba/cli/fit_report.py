"""What `rgml fit` says about a model, as the object that --json prints and in words."""

from collections import Counter
from contextlib import suppress
from typing import Any

import rgml_numba as rg
from rgml_numba.cli.files import kinds_of
from rgml_numba.data.notices import counted, listed
from rgml_numba.io.tables.sampling import Training

_SET_ASIDE = {
    "rows": "outlying rows, numbered as in the file",
    "columns": "columns that are constant or follow from others",
    "classes": "classes with no pair of rows",
}
_ADJECTIVES = {"number": "numeric", "category": "categorical"}
_MOST_COLUMNS = 5


def describe(model: Any, training: Training) -> dict[str, Any]:
    """The data, how the solver ended, and what was set aside, in the file's own terms."""
    report: dict[str, Any] = {
        "rows": training.n_rows,
        "rows_used": len(training.table.X),
        "label": training.table.label_name,
        "features": model.feature_names,
        "kinds": kinds_of(model),
        "classes": model.classes,
    }
    if solution := getattr(model, "solution", None):
        fields = ("converged", "status", "iterations", "cost", "gradient_norm")
        report |= {field: getattr(solution, field) for field in fields}
    if hasattr(model, "noise_rate"):
        report["noise_rate"] = model.noise_rate
    if chosen := getattr(getattr(model, "method", None), "chosen", None):
        report["chosen"] = str(chosen)
    report["importance"] = {}
    with suppress(ValueError):  # the model may map all rows to one point
        report["importance"] = rg.feature_importance(model)
    report["set_aside"] = {
        "rows": training.row_numbers(model.set_aside.rows).tolist(),
        "columns": _unused_columns(model),
        "classes": model.set_aside.classes,
    }
    return report


def _unused_columns(model: Any) -> list[str]:
    """A category's last level always follows from the rest, so a column counts only if set aside whole."""
    sources = model.feature_names if model.schema is None else model.schema.sources
    aside = set(model.set_aside.columns)
    used = {name for column, name in enumerate(sources) if column not in aside}
    constant = [name for name, why in getattr(model.schema, "left_out", ()) if why == "constant"]
    return [name for name in model.feature_names if name not in used] + constant


def in_words(report: dict[str, Any]) -> list[str]:
    """The report, a sentence to a line."""
    rows = counted(report["rows"], "row")
    if report["rows_used"] < report["rows"]:
        rows = f"a sample of {report['rows_used']:,} of {rows}"
    features, kinds = counted(len(report["features"]), "feature"), [*report["kinds"].values()]
    if {*kinds} != {"number"}:
        counts = (f"{count} {_ADJECTIVES.get(kind, kind)}" for kind, count in Counter(kinds).items())
        features += f" ({', '.join(counts)})"
    target = (
        counted(len(report["classes"]), "class")
        if report["target"] == "classes"
        else f"a {report['target']} target"
    )
    lines = [f"Fitted {report['method']} on {rows}, {features} and {target}."]
    if "chosen" in report:
        lines.append(f"It chose {report['chosen']}.")
    # The classifier's solver is one small step of many, worth a line only if it fails.
    if "converged" in report and not (report["converged"] and "noise_rate" in report):
        ending = "Converged" if report["converged"] else f"Stopped short ({report['status']})"
        iterations = counted(report["iterations"], "iteration")
        lines.append(f"{ending} after {iterations}, at a gradient norm of {report['gradient_norm']:.2g}.")
    if "noise_rate" in report:
        lines.append(f"About {report['noise_rate']:.1%} of the labels look wrong; rgml audit lists them.")
    lines += [
        f"Set aside {_SET_ASIDE[kind]}: {listed(items)}."
        for kind, items in report["set_aside"].items()
        if items
    ]
    if certificate := report.get("certificate"):
        lines.append(f"Certificate: {certificate['message']}.")
    if len(shares := [*report["importance"].items()]) > 1:
        first = ", ".join(f"{name!r} {share:.0%}" for name, share in shares[:_MOST_COLUMNS])
        lines.append(f"The columns that matter most: {first}.")
    if score := report["held_out"]:
        lines += _about_the_score(score, report["method"])
    return [*lines, f"Saved {report['model']}."]


def _about_the_score(score: dict[str, Any], method: str) -> list[str]:
    learned, plain = (f"{score[key]:.3g}" for key in ("learned", "standardised"))
    own = "the classifier" if method == "classifier" else "5-NN in the learned metric"
    lines = [
        f"Held-out {score['measure']} on {counted(score['rows'], 'row')}: {learned} by {own}, "
        f"{plain} by 5-NN after plain standardising."
    ]
    if float(learned) > float(plain):
        advice = (
            "rgml compare measures this more closely"
            if method in ("auto", "classifier")
            else "try --method auto"
        )
        lines.append(f"Learning did worse than plain standardising on this table: {advice}.")
    return lines
