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
    """Write DATA with the labels that a review has changed.

    Give the reviews of all rounds, the oldest first. If OUT has the suffix of DATA, or a text file goes to
    standard output, everything but those labels stays as it is. DATA is never changed.
    """
    from rgml_numba.cli.reviews import read_reviews
    from rgml_numba.io.tables.relabelling import write_relabelled
    from rgml_numba.io.tables.source import counted

    check_outputs(output, inputs=[data.source, *reviews])
    table = load(reader := open_data(data))
    given = table.y.tolist()
    decisions, _ = read_reviews(reviews, table, dict.fromkeys(given))
    changes = {int(table.row_numbers[row]): label for row, label in decisions.items() if label != given[row]}
    write_relabelled(Path(data.source), reader, changes, output)
    notice(f"Changed {counted(len(changes), 'label')}, and confirmed {len(decisions) - len(changes):,}.")
