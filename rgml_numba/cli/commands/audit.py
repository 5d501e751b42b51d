"""`rgml audit`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rgml_numba.cli.console import notice, progress_bar
from rgml_numba.cli.files import check_outputs, load, open_data, print_json, spare_reviews
from rgml_numba.cli.options import Data, Json, Output, Seed, option
from rgml_numba.core.atomic import guarded_by

if TYPE_CHECKING:
    from rgml_numba.io.reviews.reading import Decisions
    from rgml_numba.io.tables.reading import Reader
    from rgml_numba.io.tables.table import Table


def audit(
    data: Data,
    # An option takes one value, so the later ones of `--annotators A B C` arrive as arguments.
    more_annotators: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    output: Output = None,
    report: Annotated[
        Path | None, option("FILE.html", "Also write a page on which to review the rows.")
    ] = None,
    verified: Annotated[
        list[Path] | None, option("REVIEW", "A list with decisions. Repeat it for each round, oldest first.")
    ] = None,
    sample: Annotated[
        Path | None,
        option("REVIEW", "A review of rows that you drew at random yourself, each with the same chance."),
    ] = None,
    count: Annotated[
        int | None, option("N", "List the N rows to check next, some of them random.", "--next", min=1)
    ] = None,
    random: Annotated[
        float | None, option("SHARE", "The share of the rows of --next that is drawn at random.")
    ] = None,
    threshold: Annotated[
        float | None, option("TRUST", "List the rows of this trust or less; 1 lists them all.")
    ] = None,
    group: Annotated[str | None, option("COL", "Rows with the same value never judge one another.")] = None,
    annotators: Annotated[
        list[str] | None, option("COL...", "Columns of answers, one for each annotator.")
    ] = None,
    no_answer: Annotated[
        list[str] | None,
        option("TEXT", "An annotator's cell that is no answer, such as -1. It may be repeated."),
    ] = None,
    model: Annotated[Path | None, option("MODEL", "Judge DATA as a new batch with this classifier.")] = None,
    probabilities: Annotated[
        str | None,
        option(
            "PREFIX", "Judge by your own out-of-fold probabilities, in a column PREFIX+class for each class."
        ),
    ] = None,
    save: Annotated[Path | None, option("MODEL", "Keep the classifier, for --model or rgml predict.")] = None,
    noise: Annotated[float, option("RATE", "To try it out: first make this share of the labels wrong.")] = 0.0,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """List the rows whose labels look wrong, worst first.

    Each gets its row number in the file, the given and the suggested label, its trust (the probability that the
    given label is right) and its own values. Write the right label in the decision column, or unsure or remove
    in the action column, then pass the list to --verified or to rgml correct. DATA is never changed.
    """
    from rgml_numba.auditing import judging
    from rgml_numba.classifier import Classifier, NoiseAware
    from rgml_numba.cli import audit_lists
    from rgml_numba.core.validation import as_real
    from rgml_numba.evaluation import mislabel
    from rgml_numba.io import model_files
    from rgml_numba.io.reviews.layout import own_values
    from rgml_numba.io.reviews.reading import read_reviews, texts_beyond_ascii
    from rgml_numba.io.tables.writing import write_chunks
    from rgml_numba.report.listing import listing_of

    if threshold is not None:
        as_real(threshold, "--threshold", at_least=0, at_most=1)
    as_real(noise, "--noise", at_least=0, at_most=1)
    if more_annotators and not annotators:
        raise ValueError(f"unexpected argument {more_annotators[0]!r} (see rgml audit --help)")
    if no_answer and not annotators:
        raise ValueError("--no-answer is for the columns of --annotators: for other columns, pass --gap")
    if count and threshold is not None:
        raise ValueError("--next and --threshold both choose the rows to list: pass one of them")
    if random is not None:
        as_real(random, "--random", at_least=0, at_most=1)
        if not count:
            raise ValueError("--random is a share of the rows of --next, so it needs --next")
    if probabilities is not None and (model or save or annotators):
        raise ValueError(
            "--probabilities fits no classifier, so it cannot be used with --model, --save or --annotators"
        )
    reviews = [*filter(None, [sample]), *(verified or ())]
    check_outputs(output, report, save, inputs=[data.source, *reviews, *([model] if model else ())])

    fitted: Any = model and model_files.load(model)
    if model and not isinstance(fitted, Classifier):
        raise ValueError(
            f"{model} is not a classifier: make one with rgml audit --save or rgml fit --classifier"
        )
    annotators = [*(annotators or ()), *(more_annotators or ())]
    apart, labelled = (*filter(None, [group]), *annotators), not annotators or data.options.label is not None
    chances = () if probabilities is None else _columns_from(probabilities, data)
    reader = open_data(data.having(apart=(*apart, *chances), labelled=labelled), fitted)
    original, answers = _with_labels(load(reader), fitted, bool(group), annotators, no_answer or [])
    if answers is not None and noise:
        raise ValueError("--noise changes one column of labels, so it cannot be used with --annotators")
    table = replace(original, y=mislabel(original.y, noise, seed)) if noise else original
    values = own_values(table)
    guard = partial(spare_reviews, data=data, table_columns=values)
    for path in filter(None, (output, report, save)):
        guard(path)
    classes = fitted.classes if fitted else answers.classes if answers else dict.fromkeys(table.y.tolist())
    if probabilities is not None:
        classes = _predictions(table, probabilities, chances).classes
    decided = read_reviews(reviews, table, classes)
    if is_corrected := bool(decided.corrected or decided.gone):
        table, answers, decided = _as_given(table, answers, decided)
    if probabilities is not None:
        fitted = _predictions(table, probabilities, chances)
    with progress_bar("Auditing") as progress:
        found = judging.audit(
            fitted or NoiseAware(),
            table.X,
            answers or table.y,
            seed=seed,
            verified=decided.verified,
            sample=decided.listed[0] if sample else None,
            groups=next(iter(table.apart.values())) if group else None,
            columns=table.columns,
            progress=progress,
        )

    listing = listing_of(found, table, count, threshold, random, bool(noise))
    summary = audit_lists.summary(found, table, rows := listing.rows)
    notice(audit_lists.in_words(found))
    if noise:
        changed = table.y != original.y
        summary |= {"injected": int(changed.sum()), "injected_found": int(changed[rows].sum())}
        notice(f"Labels made wrong by --noise: {summary['injected']:,}. Found: {summary['injected_found']:,}.")
    true_labels = original.y if noise else None
    with guarded_by(guard):
        if output is not None or not as_json:
            whole = audit_lists.with_reviewed(found, table, listing) if is_corrected else listing
            columns = audit_lists.list_of(found, _typed_for(output, table, data, reader), whole, true_labels)
            write_chunks(output, [columns], marked=any(texts_beyond_ascii(table, classes)))
        if save is not None:
            model_files.save(found.model, save)
        if report is not None:
            from rgml_numba.report.page import Origin, write_page

            source = Path(data.source)
            write_page(report, found, table, listing, Origin(source.name, source.stem, decided.times))
    if as_json:
        columns = audit_lists.list_of(found, table, listing, true_labels)
        lines = zip(*(cells.tolist() for cells in columns.values()), strict=True)
        print_json(summary | {"doubtful_rows": [dict(zip(columns, cells, strict=True)) for cells in lines]})


def _columns_from(prefix: str, data: Data) -> tuple[str, ...]:
    """The columns whose names begin so, other than the label's."""
    reader = open_data(data)
    names = [name for c, name in enumerate(reader.names) if c not in reader.roles.labels]
    if len(found := tuple(name for name in names if name.startswith(prefix) and name != prefix.strip())) < 2:
        raise ValueError(f"--probabilities needs a column for each class, named {prefix!r} and the class")
    return found


def _predictions(table: "Table", prefix: str, names: tuple[str, ...]) -> Any:
    from rgml_numba.auditing.predictions import Predictions
    from rgml_numba.data.columns.amounts import with_numbers
    from rgml_numba.data.columns.cells import Notation
    from rgml_numba.data.supervision.labels import label_array, matched
    from rgml_numba.io.tables.cells import first_cells

    cells = first_cells(names, [table.cells[name] for name in names])
    classes = matched(
        label_array([name.removeprefix(prefix).strip() for name in names]), [*dict.fromkeys(table.y.tolist())]
    )
    return Predictions(with_numbers(cells, dict.fromkeys(names, Notation(""))).values, classes)


def _as_given(table: "Table", answers: Any, decided: "Decisions") -> "tuple[Table, Any, Decisions]":
    """The table that the reviews judged. Against the corrected labels, no check would find a mistake."""
    import numpy as np

    from rgml_numba.auditing.annotations import Annotations
    from rgml_numba.auditing.labels import Action
    from rgml_numba.data.supervision.labels import label_array
    from rgml_numba.report.listing import GONE

    verified, corrected, times, gone, listed = decided
    if corrected:
        notice(
            f"Already corrected in the table, and judged as they were given: {len(corrected):,} of the labels."
        )
    if gone:
        notice(f"Rows already removed: {len(gone):,}.")
    # A row that is gone takes its old place again, with the cells of any other.
    places = np.delete(np.arange(len(table.y) + len(gone)), [*gone]).tolist()
    rows, numbers = np.zeros(len(places) + len(gone), np.int64), np.full(len(places) + len(gone), GONE)
    rows[places], numbers[places] = range(len(places)), table.row_numbers
    y = table.y[rows].astype(object)
    for row, label in (gone | {places[row]: label for row, label in corrected.items()}).items():
        y[row] = y[row] if label is None else label
    if answers is not None:
        answers = Annotations(
            label_array((*answers.classes, None))[answers.codes[rows]], answers.names, y, missing=()
        )
    decided = decided._replace(
        verified={places[row]: each for row, each in verified.items()} | dict.fromkeys(gone, Action.REMOVE),
        times={places[row]: time for row, time in times.items()},
        listed=[[places[row] for row in some] for some in listed],
    )
    return replace(table.take(rows), y=y, row_numbers=numbers), answers, decided


def _typed_for(output: Path | None, table: "Table", data: Data, reader: "Reader") -> "Table":
    """The table with numbers as numbers, if the output's format has types."""
    from rgml_numba.io.tables.retyping import retyped
    from rgml_numba.io.tables.writing import format_of

    cells = dict(zip(reader.roles.present, table.cells.values(), strict=True))
    first = table.row_numbers[table.row_numbers > 0][0]  # a row that is gone has its cells
    cells = retyped(Path(data.source), reader, table.row_numbers.clip(first), cells, format_of(output))
    return replace(table, cells=dict(zip(table.cells, cells.values(), strict=True)))


def _with_labels(
    table: "Table", fitted: Any, has_group: bool, annotators: list[str], no_answer: list[str]
) -> "tuple[Table, Any]":
    """The table, whose `y` is the labels to judge, and its `Annotations`."""
    import numpy as np
    import pyarrow as pa

    from rgml_numba.auditing.annotations import Annotations
    from rgml_numba.data.columns.kinds import labels_in
    from rgml_numba.data.columns.schema import without_marks
    from rgml_numba.data.notices import listed
    from rgml_numba.data.spelling import MISSING_MARKS
    from rgml_numba.data.supervision.labels import are_integers, label_array, matched
    from rgml_numba.io.tables.cells import as_column

    if not annotators:
        return replace(table, y=matched(table.y, fitted.classes)) if fitted else table, None

    # Read as one column, so that every annotator's 1 is the same label.
    names, labelled = [*table.apart][has_group:], bool(table.label_names)
    joined = np.concatenate([table.apart[name] for name in names] + [table.y] * labelled)
    texts = pa.array([None if cell is None else str(cell) for cell in joined.tolist()], pa.string())
    cells = without_marks(as_column("", texts), no_answer).spelled()
    if marks := [text for text in cells.levels if text == "-1" or text.lower() in MISSING_MARKS]:
        notice(f"Counted as answers: {listed(marks)}. Name any that means no answer with --no-answer.")
    labels = labels_in(cells, are_integers(cells.levels))
    grid = (matched(labels, fitted.classes) if fitted else labels).reshape(-1, len(table.X)).T

    def annotations(rows: Any) -> Annotations:
        return Annotations(grid[rows, : len(names)], names, grid[rows, -1] if labelled else None, missing=())

    kept = np.flatnonzero(annotations(slice(None)).labels >= 0)
    if len(kept) < len(grid):
        notice(f"Rows with no answer are left out: {len(grid) - len(kept):,}.")
    answers = annotations(kept)
    return replace(table.take(kept), y=label_array(answers.classes)[answers.labels]), answers
