"""`rgml compare`: which method wins on this table, with clean and with wrong labels."""

import statistics
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rgml_numba.cli.console import notice, progress_bar, show_table
from rgml_numba.cli.files import check_outputs, load, open_data, print_json
from rgml_numba.cli.methods import METHOD_NAMES, canonical_name, method_named
from rgml_numba.cli.options import Data, Json, Seed, option, split_list
from rgml_numba.cli.scores import as_record, as_text, noise_heading, report_trouble

if TYPE_CHECKING:
    from rgml_numba.evaluation import Protocol, Score
    from rgml_numba.io.tables.table import Table

_DEFAULT_METHODS = ("euclidean", "rgml-gaussian", "rgml-tyler")
_TITLES = {
    "precision": "Precision at {k}",
    "recall": "Recall at {k}",
    "hit-rate": "Hit rate at {k}",
    "map": "Mean average precision",
    "map@r": "MAP@R",
    "auc": "Area under the ROC curve",
    "eer": "Equal error rate",
    "error": "{k}-NN test error",
}


def compare(
    data: Data,
    methods: Annotated[
        list[str] | None,
        option("NAME,...", f"Of {', '.join(METHOD_NAMES)}. Default: {', '.join(_DEFAULT_METHODS)}."),
    ] = None,
    measures: Annotated[
        list[str] | None,
        option("NAME,...", f"Of {', '.join(_TITLES)}. Default: error.", "--measures", "--measure"),
    ] = None,
    noise: Annotated[
        list[str] | None,
        option("RATE,...", "Shares of training labels to make wrong. Default: 0,0.05,0.1,0.15."),
    ] = None,
    splits: Annotated[
        int | None, option("N", "Default: 200, or fewer for a long or a wide table.", min=1)
    ] = None,
    k: Annotated[int, option("N", "Neighbours that vote or are retrieved.", "--k", "-k", min=1)] = 5,
    test_size: Annotated[float, option("SHARE", "The share that is held out.")] = 0.5,
    hold_out_classes: Annotated[
        bool, option(None, "Test on classes that training never saw.", "--hold-out-classes")
    ] = False,
    scheduler: Annotated[str | None, option("ADDRESS", "Spread the splits over this Dask cluster.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw each measure against the noise.")] = None,
    max_rows: Annotated[int, option("N", "Past this many rows, compare on a random sample.", min=4)] = 50_000,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Score methods on held-out rows, with some training labels made wrong.

    Every method gets the same splits and the same wrong labels. Scores are in percent, with standard errors.
    """
    import numpy as np

    from rgml_numba import evaluation

    chosen = {name: method_named(name) for name in map(canonical_name, split_list(methods) or _DEFAULT_METHODS)}
    protocol = evaluation.Protocol(
        noise=tuple(map(_rate, split_list(noise))) or evaluation.Protocol.noise,
        measures=tuple(name.lower() for name in split_list(measures)) or evaluation.Protocol.measures,
        k=k,
        test_size=test_size,
        hold_out_classes=hold_out_classes,
    )
    check_outputs(plot, inputs=[data.source])
    if plot is not None:
        from rgml_numba import plots  # Matplotlib is slow to import

        plots.picture_format(plot)
    table = load(open_data(data))
    if len(table.X) > max_rows:  # finding each test row's neighbours takes time in the square of the rows
        notice(f"Comparing on a random {max_rows:,} of {len(table.X):,} rows; --max-rows changes this.")
        table = table.take(np.sort(np.random.default_rng(seed).choice(len(table.X), max_rows, replace=False)))
    protocol = replace(protocol, splits=splits or _affordable_splits(table, protocol.splits))
    with _mapper(scheduler) as map_splits, progress_bar("Comparing") as progress:
        scores = evaluation.compare(
            chosen,
            table.X,
            table.y,
            protocol,
            columns=table.columns,
            seed=seed,
            map_splits=map_splits,
            progress=progress,
        )
    if not any(len(score.values) for score in scores):
        raise ValueError(f"every fit failed: {scores[0].failures[0]}")
    report_trouble([score for score in scores if score.measure == protocol.measures[0]])
    if as_json:
        results = [as_record(score) for score in scores]
        print_json({"data": data.source, "seed": seed, **vars(protocol), "unit": "percent", "results": results})
    else:
        print(f"{data.source}: {len(table.X):,} rows, {table.X.shape[1]} features, {len(set(table.y))} classes")
        _show(scores, protocol)
    if plot is not None:
        plots.plot_noise(scores, plot)


def _affordable_splits(table: "Table", most: int) -> int:
    """Fewer past 1,000 rows, and past 64 encoded columns, since a fit takes time in the cube of those."""
    from rgml_numba.data.boundary import read_input

    n, p = read_input(table.X, table.y, None, columns=table.columns).X.shape
    return max(5, int(min(max(200_000 // n, 10), most) / max(1, p / 64) ** 3))


def _rate(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"--noise takes shares such as 0,0.15 or 0%,15%, not {text!r}") from None


def _mapper(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext(map)
    from rgml_numba.dask import cluster_map

    return cluster_map(scheduler)


def _show(scores: Sequence["Score"], protocol: "Protocol") -> None:
    methods = list(dict.fromkeys(score.method for score in scores))
    splits = f"{protocol.splits} split{'s' * (protocol.splits > 1)}{' by class' * protocol.hold_out_classes}"
    for measure in protocol.measures:
        rows = []
        for method in methods:
            own = [score for score in scores if (score.method, score.measure) == (method, measure)]
            seconds = statistics.median(score.fit_seconds for score in own)
            fit_time = f"{1000 * seconds:.2f} ms" if seconds < 1 else f"{seconds:.1f} s"
            rows.append([method, *map(as_text, own), fit_time])
        title = f"\n{_TITLES[measure].format(k=protocol.k)} (%), mean ± standard error over {splits}"
        show_table(title, ["method", *map(noise_heading, protocol.noise), "fit time"], rows)
    if "classifier" in methods and "error" in protocol.measures and not protocol.hold_out_classes:
        print("The classifier's error is that of its own predictions.")
