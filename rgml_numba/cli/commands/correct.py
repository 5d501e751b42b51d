"""`rgml correct`."""

from pathlib import Path
from typing import Annotated

import typer

from rgml_numba.cli.console import notice
from rgml_numba.cli.files import check_outputs, load, open_data
from rgml_numba.cli.options import Data, Output


def correct(
    data: Data,
    reviews: Annotated[
        list[Path],
        typer.Argument(metavar="REVIEW...", help="The audit's list with its decision column filled in."),
    ],
    output: Output = None,
) -> None:
    """Write DATA with the labels that a review has changed, and without the rows that it removes.

    Give the reviews of all rounds, the oldest first. If OUT has the suffix of DATA, or a text file goes to
    standard output, everything else stays as it is. DATA is never changed.
    """
    from rgml_numba.auditing.labels import Action
    from rgml_numba.data.notices import counted
    from rgml_numba.io.reviews.reading import read_reviews
    from rgml_numba.io.tables.relabelling import write_relabelled

    check_outputs(output, inputs=[data.source, *reviews])
    table = load(reader := open_data(data))
    given = table.y.tolist()
    found, numbers = read_reviews(reviews, table, dict.fromkeys(given)), table.row_numbers.tolist()
    labels = {row: label for row, label in found.verified.items() if not isinstance(label, Action)}
    changes = {numbers[row]: label for row, label in labels.items() if label != given[row]}
    removed = {numbers[row] for row, action in found.verified.items() if action is Action.REMOVE}
    if len(removed) == len(given):
        raise ValueError("the review removes every row")
    write_relabelled(Path(data.source), reader, changes, output, removed)
    unsure = len(found.verified) - len(labels) - len(removed)
    notice(
        f"Changed {counted(len(changes), 'label')}, and confirmed {len(labels) - len(changes):,}."
        + f" Removed {counted(len(removed), 'row')}." * bool(removed)
        + f" Already removed: {counted(len(found.gone), 'row')}." * bool(found.gone)
        + f" Unsure, and left as given: {counted(unsure, 'label')}." * bool(unsure)
    )
