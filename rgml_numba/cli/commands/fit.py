"""`rgml fit`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rgml_numba.cli.console import notice, progress_bar
from rgml_numba.cli.files import check_outputs, open_data, print_json
from rgml_numba.cli.methods import METHOD_NAMES, canonical_name, method_named
from rgml_numba.cli.options import ChunkRows, Data, Json, Seed

if TYPE_CHECKING:
    from rgml_numba.io.tables.sampling import Training

_SET_ASIDE = {
    "rows": "outlying rows, numbered as in the file",
    "columns": "columns that are constant or follow from others",
    "classes": "classes with no pair of rows",
}


class Loss(StrEnum):
    """The losses that have a method named after them."""

    TYLER = "tyler"
    GAUSSIAN = "gaussian"
    STUDENT = "student"
    HUBER = "huber"


def _tuning(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Method")


def fit(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    method: Annotated[str | None, _tuning("NAME", f"{', '.join(METHOD_NAMES)}. Default: rgml-tyler.")] = None,
    classifier: Annotated[
        bool, _tuning(None, "Short for --method classifier, for rgml predict.", "--classifier")
    ] = False,
    loss: Annotated[Loss | None, _tuning("NAME", f"{', '.join(Loss)}. Short for --method rgml-NAME.")] = None,
    lam: Annotated[float | None, _tuning("X", "How strongly the classes' matrices are tied together.")] = None,
    ridge: Annotated[
        float | None, _tuning("X", "Keeps the fit finite on degenerate data; 0 is the paper.")
    ] = None,
    n_pairs: Annotated[int | None, _tuning("N", "Pairs of rows to draw, over all classes.")] = None,
    shrinkage: Annotated[float | None, _tuning("X", "From 0 to 1: towards standardised Euclidean.")] = None,
    stretch: Annotated[float | None, _tuning("X", "Lengthens the directions that part the classes.")] = None,
    n_components: Annotated[int | None, _tuning("N", "Dimensions of the output. Default: all.")] = None,
    normalize: Annotated[bool, _tuning(None, "Scale each output row to unit length.", "--normalize")] = False,
    tol: Annotated[float | None, _tuning("X", "Stop at this gradient norm.")] = None,
    max_iter: Annotated[int | None, _tuning("N", "Stop after this many iterations.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the fit as .png, .svg or .pdf.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    max_rows: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Past this many rows, fit on a sample. Default: 32 MB of rows."),
    ] = None,
    chunk_rows: ChunkRows = None,
) -> None:
    """Learn a metric, or a classifier, from a labelled table and save it.

    A table too large to hold is read in chunks, and the fit uses a random sample of each class.
    """
    from rgml_numba.io.model_files import save
    from rgml_numba.io.tables.sampling import gather

    chosen = [name for name in (method, classifier and "classifier", loss and f"rgml-{loss}") if name]
    name, *others = {canonical_name(name) for name in chosen or ["rgml"]}
    if others:
        raise ValueError(f"--method, --classifier and --loss disagree: choose one of {' and '.join(chosen)}")
    learner = method_named(
        name,
        lam=lam,
        ridge=ridge,
        n_pairs=n_pairs,
        shrinkage=shrinkage,
        stretch=stretch,
        n_components=n_components,
        normalize=normalize or None,
        tol=tol,
        max_iter=max_iter,
    )
    check_outputs(output, plot, inputs=[data.source])
    if plot:
        from rgml_numba import plots

        plots.picture_format(plot)

    with progress_bar("Reading") as progress:
        reader = open_data(data)
        training = gather(reader.chunks(chunk_rows, progress), seed, max_rows)
    if name == "classifier":
        training = training.unweighted()
    start = time.perf_counter()
    model = _learn(learner, training, seed)
    report = {"model": str(output), "method": name, **_describe(model, training)}
    report |= {"seed": seed, "seconds": time.perf_counter() - start, "notes": reader.notes}
    save(model, output)
    if plot:
        plots.plot_fit(model, training.table.X, training.table.y, plot)

    for note in reader.notes:
        notice(note)
    if as_json:
        print_json(report)
    else:
        print(*_in_words(report), sep="\n")


def _learn(learner: Any, training: "Training", seed: int) -> Any:
    from rgml_numba import api
    from rgml_numba.classifier import NoiseAware, fit_classifier
    from rgml_numba.data.boundary import read_input, with_columns
    from rgml_numba.io.tables.sampling import as_frame

    with progress_bar("Fitting") as progress:
        if isinstance(learner, NoiseAware):
            given = read_input(as_frame(training.table), training.table.y, None)
            return with_columns(fit_classifier(learner, given.X, given.y, seed, progress), given.columns)
        if training.summary:
            return api.fit(learner, training.summary, seed=seed)
        return api.fit(learner, as_frame(training.table), training.table.y, seed=seed)


def _describe(model: Any, training: "Training") -> dict[str, Any]:
    """The data, how the solver ended, and what was set aside, in the file's own terms."""
    table = training.table
    report: dict[str, Any] = {
        "rows": training.n_rows,
        "rows_used": len(table.X),
        "label": table.label_name,
        "features": table.feature_names,
        "classes": model.classes,
    }
    if solution := getattr(model, "solution", None):
        fields = ("converged", "status", "iterations", "cost", "gradient_norm")
        report |= {field: getattr(solution, field) for field in fields}
    if hasattr(model, "noise_rate"):
        report["noise_rate"] = model.noise_rate
    report["set_aside"] = {
        "rows": training.row_numbers(model.set_aside.rows).tolist(),
        "columns": [table.feature_names[column] for column in model.set_aside.columns],
        "classes": model.set_aside.classes,
    }
    return report


def _in_words(report: dict[str, Any]) -> list[str]:
    from rgml_numba.io.tables.source import counted, listing

    rows = counted(report["rows"], "row")
    if report["rows_used"] < report["rows"]:
        rows = f"a sample of {report['rows_used']:,} of {rows}"
    features, classes = counted(len(report["features"]), "feature"), counted(len(report["classes"]), "class")
    lines = [f"Fitted {report['method']} on {rows}, {features} and {classes}."]
    # The classifier's solver is one small step of many, worth a line only if it fails.
    if "converged" in report and not (report["converged"] and "noise_rate" in report):
        ending = "Converged" if report["converged"] else f"Stopped short ({report['status']})"
        iterations = counted(report["iterations"], "iteration")
        lines.append(f"{ending} after {iterations}, at a gradient norm of {report['gradient_norm']:.2g}.")
    if "noise_rate" in report:
        lines.append(f"About {report['noise_rate']:.1%} of the labels look wrong; rgml audit lists them.")
    lines += [
        f"Set aside {_SET_ASIDE[kind]}: {listing(items)}."
        for kind, items in report["set_aside"].items()
        if items
    ]
    return [*lines, f"Saved {report['model']}."]
