"""`rgml reproduce`: the paper's Table I and Figure 1."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rgml_numba.cli.console import notice, progress_bar, show_table
from rgml_numba.cli.files import check_outputs, print_json
from rgml_numba.cli.methods import canonical_name
from rgml_numba.cli.options import Json, Seed, option, split_list
from rgml_numba.cli.scores import as_record, as_text, noise_heading, report_trouble

if TYPE_CHECKING:
    from rgml_numba.evaluation.paper import Cell


def reproduce(
    data_dir: Annotated[
        Path | None, option("DIR", "The folder of vehicle.csv. Default: fetch it from OpenML.")
    ] = None,
    datasets: Annotated[list[str] | None, option("NAME,...", "Only some of wine, vehicle, iris.")] = None,
    methods: Annotated[list[str] | None, option("NAME,...", "Only some rows, such as rgml-tyler,gmml.")] = None,
    splits: Annotated[int, option("N", "The paper has 200.", min=1)] = 200,
    plot: Annotated[Path, option("FILE", "Where to draw Figure 1.")] = Path("figure1.png"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run the experiments of the RGML paper: print Table I beside its figures, and draw Figure 1."""
    from rgml_numba.plots import picture_format

    check_outputs(plot)
    picture_format(plot)
    cells = measure_table(data_dir, split_list(datasets), split_list(methods), splits, seed)
    if as_json:
        results = [
            {"data": cell.dataset, **as_record(cell.score), "paper": cell.paper, "agrees": cell.agrees}
            for cell in cells
        ]
        print_json({"seed": seed, "splits": splits, "unit": "percent", "results": results, "figure": plot})
    else:
        show_cells(cells)
    draw_figure(plot, seed)


def measure_table(
    data_dir: Path | None, datasets: Sequence[str], methods: Sequence[str], splits: int, seed: int = 0
) -> list["Cell"]:
    """Table I, or the part of it that is named."""
    from rgml_numba.datasets import load_dataset
    from rgml_numba.evaluation import paper

    rows = _among([canonical_name(name) for name in methods], list(paper.TABLE_I))
    # All are loaded first, so that a missing one stops the run before it starts.
    tables = {name: load_dataset(name, data_dir) for name in _among(datasets, paper.DATASETS)}
    cells = []
    for name, table in tables.items():
        with progress_bar(name.capitalize()) as progress:
            measured = paper.table_one(name, table.X, table.y, rows, splits, seed, progress)
        report_trouble([cell.score for cell in measured])
        cells += measured
    return cells


def _among(wanted: Sequence[str], known: Sequence[str]) -> list[str]:
    names = [name.lower() for name in wanted]
    for name in names:
        if name not in known:
            raise ValueError(f"Table I has no {name!r}; it has {', '.join(known)}")
    return [name for name in known if name in names or not names]


def show_cells(cells: Sequence["Cell"]) -> None:
    """A table for each data set, and how many cells agree with the paper."""
    from rgml_numba.evaluation.paper import NOISE, OTHER_MARGIN, RGML_MARGIN

    header = ["method", *(heading for rate in NOISE for heading in (noise_heading(rate), "paper"))]
    for dataset, own in groupby(cells, lambda cell: cell.dataset):
        rows = [
            [
                method,
                *(text for cell in row for text in (as_text(cell.score), f"{cell.paper:.2f}{_mark(cell)}")),
            ]
            for method, row in groupby(own, lambda cell: cell.score.method)
        ]
        show_table(f"{dataset.capitalize()}: 5-NN test error (%), mean ± standard error", header, rows)
        print()
    verdicts = [cell.agrees for cell in cells if cell.agrees is not None]
    print(
        f"{sum(verdicts)} of {len(verdicts)} cells agree with the paper (! marks any other): RGML is within "
        f"{RGML_MARGIN} point, another method within {OTHER_MARGIN} or better."
    )
    if len(verdicts) < len(cells):
        print("* Not compared: the paper's figure is that of ITML's prior, with nothing learned.")


def _mark(cell: "Cell") -> str:
    return {True: " ", False: "!", None: "*"}[cell.agrees]


def draw_figure(path: Path, seed: int = 0) -> None:
    """Figure 1: cost and gradient norm by iteration on Wine."""
    from rgml_numba.datasets import load_dataset
    from rgml_numba.evaluation.paper import figure_one
    from rgml_numba.plots import plot_convergence

    wine = load_dataset("wine")
    plot_convergence(figure_one(wine.X, wine.y, seed), path)
    notice(f"Figure 1 is in {path}")
