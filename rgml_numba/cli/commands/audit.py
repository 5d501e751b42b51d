"""`rgml audit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rgml_numba.cli.console import notice, progress_bar
from rgml_numba.cli.files import check_outputs, load, print_json, with_carried, write_table
from rgml_numba.cli.options import Data, Json, Output, Seed


def audit(
    data: Data,
    output: Output = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write one self-contained page.")
    ] = None,
    threshold: Annotated[
        float, typer.Option(metavar="TRUST", help="List rows of this trust or less; 1 lists them all.")
    ] = 0.5,
    noise: Annotated[
        float, typer.Option(metavar="RATE", help="To try it out: first make this share of the labels wrong.")
    ] = 0.0,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """List the rows whose labels look wrong, worst first.

    Each gets its row number in the file, its id and text columns, the given and the suggested label, and its
    trust: the probability that the given label is right. DATA is never changed.
    """
    from rgml_numba.classifier import NoiseAware, doubtful_rows, fit_classifier
    from rgml_numba.core.validation import as_real
    from rgml_numba.data import boundary
    from rgml_numba.evaluation import mislabel
    from rgml_numba.report import write_report

    as_real(threshold, "--threshold", at_least=0, at_most=1)
    as_real(noise, "--noise", at_least=0, at_most=1)
    check_outputs(output, report, inputs=[data.source])
    original = load(data)
    table = replace(original, y=mislabel(original.y, noise, seed))
    with progress_bar("Auditing") as progress:
        given = boundary.read_input(table.X, table.y, None, columns=table.columns)
        model = boundary.finish(fit_classifier(NoiseAware(), given.X, given.y, seed, progress), given)

    rows = doubtful_rows(model, threshold)
    findings = {
        "row": table.row_numbers[rows],
        "given": table.y[rows],
        "suggested": model.suggested_labels[rows].astype(table.y.dtype),
        "trust": model.label_trust[rows].round(4),
    }
    summary = {"rows": len(table.y), "doubtful": len(rows), "noise_rate": model.noise_rate}
    notice(
        f"Doubtful labels: {len(rows):,} of {len(table.y):,}. Estimated share wrong: {model.noise_rate:.1%}."
    )
    if noise:
        changed, findings["original"] = table.y != original.y, original.y[rows]
        summary |= {"injected": int(changed.sum()), "injected_found": int(changed[rows].sum())}
        notice(f"Labels made wrong by --noise: {summary['injected']:,}. Found: {summary['injected_found']:,}.")

    carried = {name: cells.take(rows) for name, cells in table.carried.items()}
    columns = {"row": findings["row"], **with_carried(carried, findings)}
    if output is not None or not as_json:
        write_table(output, columns)
    if report is not None:
        write_report(report, model, table, Path(data.source).name, threshold, noise)
    if as_json:
        records = (
            dict(zip(columns, cells, strict=True))
            for cells in zip(*(c.tolist() for c in columns.values()), strict=True)
        )
        print_json(summary | {"doubtful_rows": list(records)})
