"""`rgml fit`."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, get_args

from rgml_numba.cli.console import in_our_terms, notice, progress_bar, warnings_as_notices
from rgml_numba.cli.files import check_outputs, open_data, print_json, read_chunks
from rgml_numba.cli.methods import METHOD_NAMES, canonical_name, method_named
from rgml_numba.cli.options import ChunkRows, Data, Json, Seed, option
from rgml_numba.io.tables.options import Target

if TYPE_CHECKING:
    from rgml_numba.io.tables.sampling import Training


Loss: TypeAlias = Literal["tyler", "gaussian", "student", "huber"]
_tuning = partial(option, rich_help_panel="Method")


def fit(
    data: Data,
    output: Annotated[Path, option("MODEL", "The model file to write.", "--output", "-o")],
    method: Annotated[str | None, _tuning("NAME", f"{', '.join(METHOD_NAMES)}. Default: rgml-tyler.")] = None,
    classifier: Annotated[
        bool, _tuning(None, "Short for --method classifier, for rgml predict.", "--classifier")
    ] = False,
    loss: Annotated[
        Loss | None, _tuning("NAME", f"{', '.join(get_args(Loss))}. Short for --method rgml-NAME.")
    ] = None,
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
    unseen_classes: Annotated[
        bool, _tuning(None, "For auto: choose a metric for classes that DATA lacks.", "--unseen-classes")
    ] = False,
    target: Annotated[
        Target | None,
        option(
            "KIND", f"What --label holds: {', '.join(Target)}. For all but classes it may name several columns."
        ),
    ] = None,
    certify: Annotated[
        bool, option(None, "Prove how near RGML's answer is to the exact minimiser.", "--certify")
    ] = False,
    no_score: Annotated[
        bool, option(None, "Skip the held-out score, which takes up to five more fits.", "--no-score")
    ] = False,
    plot: Annotated[Path | None, option("FILE", "Draw the fit as .png, .svg or .pdf.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    max_rows: Annotated[
        int | None, option("N", "Past this many rows, fit on a sample. Default: 32 MB of rows.", min=2)
    ] = None,
    chunk_rows: ChunkRows = None,
) -> None:
    """Learn a metric, or a classifier, from a labelled table and save it.

    Numbers, categories, dates and gaps are used as they are, and free text if --text names it. It prints the
    columns that matter most, and a held-out score beside that of plain standardising.

    A table too large to hold is read in chunks, twice by RGML, which learns from every row. Other methods
    use a random sample of each class.
    """
    import rgml_numba as rg
    from rgml_numba.cli import fit_report
    from rgml_numba.data.rows import rows_among
    from rgml_numba.io.tables.sampling import gather
    from rgml_numba.io.tables.targets import as_supervision
    from rgml_numba.methods.rgml.method import reads_every_row, sampling_seed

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
        unseen_classes=unseen_classes or None,
    )
    if certify and not isinstance(learner, rg.RGML):
        raise ValueError(f"--certify is for the rgml methods, not for {name}")
    check_outputs(output, plot, inputs=[data.source])
    if plot:
        from rgml_numba import plots

        plots.picture_format(plot)

    target = target or _usual_target(name, data)
    reader = open_data(data.having(target=target))
    training = gather(read_chunks(reader, chunk_rows), sampling_seed(learner, seed), max_rows)
    table, y = training.table, as_supervision(training.table.y, target)
    given: list[Any] = [training.summary] if training.summary else [table.X, y]
    start = time.perf_counter()
    with warnings_as_notices() as warned, rows_among(table.row_numbers), progress_bar("Fitting") as progress:
        if rereads := training.summary is not None and reads_every_row(learner):
            given = [_with_all_rows(learner, training, data.having(target=target), chunk_rows)]
        model = rg.fit(learner, *given, seed=seed, columns=table.columns, progress=progress)
    seconds = time.perf_counter() - start
    report = {"model": str(output), "method": name, "target": target, **fit_report.describe(model, training)}
    report |= {"rows_used": training.n_rows} if rereads else {}
    report |= {"seed": seed, "seconds": seconds, "notes": [*map(in_our_terms, reader.notes), *warned]}
    report["held_out"] = None if no_score else _score(learner, training, y, seed)
    if certify:
        proof = rg.certify(model, *given, seed=seed)
        report["certificate"] = {"bound": proof.bound, "message": str(proof)}
    rg.save(model, output)
    if plot:
        plots.plot_fit(model, table.X, y, plot)
    if as_json:
        print_json(report)
    else:
        print(*fit_report.in_words(report), sep="\n")


def _with_all_rows(learner: Any, training: "Training", data: Data, chunk_rows: int | None) -> Any:
    """The sample, as the input of a fit that reads the file again."""
    from rgml_numba.data.boundary import read_summary
    from rgml_numba.data.sources import with_all_rows

    assert training.summary is not None
    sum_over = partial(training.sum_over, lambda: open_data(data).chunks(chunk_rows))
    return with_all_rows(read_summary(learner, training.summary, ..., None), training.summary, sum_over)


def _usual_target(method: str, data: Data) -> Target:
    """MLKR is a method for regression, so it takes a label of numbers for a quantity."""
    if method != "mlkr":
        return Target.CLASSES
    roles = open_data(data.having(target=Target.CONTINUOUS)).roles
    return Target.CONTINUOUS if {*roles.labels} <= {*roles.notations} else Target.CLASSES


def _score(learner: Any, training: "Training", y: Any, seed: int) -> dict[str, Any] | None:
    """The model stands even if a part of its table is too little to fit."""
    from rgml_numba.cli.holdout import held_out

    table = training.unweighted().table
    try:
        with progress_bar("Scoring") as progress:
            return held_out(learner, table, table.y if training.summary else y, seed, progress)
    except ValueError as error:
        notice(f"There is no held-out score, since a fit on four fifths of the rows failed: {error}")
        return None
