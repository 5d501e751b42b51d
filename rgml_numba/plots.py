"""Pictures of a learned metric. Each function returns a Matplotlib figure, and writes it if given a `path`.

The figures do not go through pyplot, so they need no display and nobody has to close them.
"""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.atomic import atomic_path
from rgml_numba.core.errors import needs_extra
from rgml_numba.core.generic import transform
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.boundary import read_for
from rgml_numba.data.supervision.labels import Labels, encode_labels
from rgml_numba.data.supervision.targets import Continuous, Hierarchy, MultiLabel, Targets
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.solution import Solution

with needs_extra("cli"):
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure, FigureBase
    from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from rgml_numba.evaluation.protocol import Score

__all__ = ["plot_convergence", "plot_embedding", "plot_features", "plot_fit", "plot_noise"]

Target: TypeAlias = str | os.PathLike[str] | None

_MOST_POINTS, _MOST_FEATURES, _MOST_IN_LEGEND, _LONGEST_TEXT = 4000, 20, 30, 32
_MARKERS = "os^Dv<>"
_PANEL = (4.4, 3.6)


def plot_embedding(model: Any, X: Any, y: "Labels | Targets", path: Target = None) -> Figure:
    """The rows on their first two principal components, as given and in the learned space.

    At most 4,000 rows are drawn, and none that lies so far out that it would hide the rest. A table with
    categories or gaps is shown as `rg.encode` gives it.

    Parameters
    ----------
    model
        What `rg.fit` returned.
    X
        The rows, as an array or a frame of any kind that the model reads.
    y
        A label for each row, which sets its colour. `Continuous` targets are coloured by fifths of the first, a
        `Hierarchy` by its top level, and a `MultiLabel` by each row's first label.
    path
        A .png, .svg or .pdf file to write as well.

    Examples
    --------
    >>> figure = rg.plots.plot_embedding(rg.fit(rg.RGML(), X, y), X, y, "wine.png")
    >>> [axes.get_title() for axes in figure.axes]
    ['As given', 'In the learned metric']
    """
    figure = _figure(columns=2)
    _draw_embedding(figure, model, X, y)
    return _finish(figure, path)


def plot_features(metric: Metric, X: Any, path: Target = None) -> Figure:
    """The 20 columns that the metric weighs most: the learned length of a step of one standard deviation.

    That is ‖L eⱼ‖ σⱼ for a column of numbers. For a category or a text, it is the root of the sum of these
    squares over the columns that encode it.

    Parameters
    ----------
    metric
        A `Metric`, whose components are L.
    X
        The rows from which the standard deviations σ are taken.
    path
        A .png, .svg or .pdf file to write as well.

    Examples
    --------
    >>> len(rg.plots.plot_features(rg.fit(rg.RGML(), X, y), X).axes[0].patches)
    13
    """
    if not isinstance(metric, Metric):
        raise ValueError(f"only a Metric has a weight for each feature, not a {type(metric).__name__}")
    figure = _figure(columns=1.5)
    _draw_features(_panels(figure, 1)[0], metric, X)
    return _finish(figure, path)


def plot_convergence(solutions: Solution | Mapping[str, Solution], path: Target = None) -> Figure:
    """The cost and the gradient norm by iteration.

    Parameters
    ----------
    solutions
        A model's `solution`, or several under the names that the legend is to show.
    path
        A .png, .svg or .pdf file to write as well.

    Examples
    --------
    >>> figure = rg.plots.plot_convergence({"Tyler": rg.fit(rg.RGML(), X, y).solution})
    >>> [axes.get_ylabel() for axes in figure.axes]
    ['cost', 'gradient norm']
    """
    named = solutions if isinstance(solutions, Mapping) else {"": solutions}
    if not named or not all(isinstance(solution, Solution) for solution in named.values()):
        raise ValueError("plot_convergence needs the `solution` of an iterative method, or several by name")
    figure = _figure(columns=2)
    cost, gradient = _panels(figure, 2)
    _draw_trace(cost, named.values(), "cost")
    _draw_trace(gradient, named.values(), "gradient_norm")
    if isinstance(solutions, Mapping):
        _legend(figure, gradient.get_lines(), named)
    return _finish(figure, path)


def plot_noise(scores: Sequence["Score"], path: Target = None) -> Figure:
    """Each measure against the share of wrong labels, with bars of one standard error.

    Parameters
    ----------
    scores
        What `evaluation.compare` returned. Each measure gets a panel, and each method a line.
    path
        A .png, .svg or .pdf file to write as well.

    Examples
    --------
    >>> protocol = rg.evaluation.Protocol(noise=(0, 0.1), splits=3)
    >>> scores = rg.evaluation.compare({"RGML": rg.RGML()}, X, y, protocol)
    >>> rg.plots.plot_noise(scores).axes[0].get_xlabel()
    'wrong training labels (%)'
    """
    if not scores:
        raise ValueError("plot_noise needs the scores from evaluation.compare, but there are none")
    measures = list(dict.fromkeys(score.measure for score in scores))
    methods = list(dict.fromkeys(score.method for score in scores))
    figure = _figure(columns=len(measures) + 0.5)
    for axes, measure in zip(_panels(figure, len(measures)), measures, strict=True):
        for method, style in zip(methods, _styles(len(methods)), strict=True):
            own = [s for s in scores if (s.method, s.measure) == (method, measure)]
            noise, mean, error = 100 * np.array(sorted((s.noise, s.mean, s.standard_error) for s in own)).T
            axes.errorbar(noise, mean, error, capsize=2, markersize=4, **style)
        axes.set(xlabel="wrong training labels (%)", ylabel=f"{measure} on the test rows (%)", xticks=noise)
        axes.set_ylim(bottom=0)
    _legend(figure, axes.containers, methods)
    return _finish(figure, path)


def plot_fit(model: Any, X: Any, y: "Labels | Targets", path: Target = None) -> Figure:
    """`plot_embedding`, and for a `Metric` also its feature weights and its convergence, on one sheet.

    Parameters
    ----------
    model
        What `rg.fit` returned.
    X
        The rows, as an array or a frame of any kind that the model reads.
    y
        A label for each row, which sets its colour. `Continuous` targets are coloured by fifths of the first, a
        `Hierarchy` by its top level, and a `MultiLabel` by each row's first label.
    path
        A .png, .svg or .pdf file to write as well.

    Examples
    --------
    >>> len(rg.plots.plot_fit(rg.fit(rg.RGML(), X, y), X, y).axes)
    4
    """
    if not isinstance(model, Metric):
        return plot_embedding(model, X, y, path)
    figure = _figure(columns=2.2, rows=2)
    above, below = figure.subfigures(2, 1, squeeze=False)[:, 0]
    _draw_embedding(above, model, X, y)
    panels = _panels(below, 1 if model.solution is None else 2)
    _draw_features(panels[0], model, X)
    if model.solution is not None:
        _draw_trace(panels[1], [model.solution], "gradient_norm")
    return _finish(figure, path)


def picture_format(path: str | os.PathLike[str]) -> str:
    """The format that a path's suffix asks for. Call it before long work, to refuse a bad one early."""
    suffix = Path(path).suffix.lower().lstrip(".") or "png"
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot draw a picture as {path}: end its name in .png, .svg or .pdf")
    return suffix


def _draw_embedding(figure: FigureBase, model: Any, X: Any, y: "Labels | Targets") -> None:
    table = read_for(model, X)
    codes, classes = encode_labels(_as_classes(y), len(table))
    rows = table[shown := _rows_to_show(table)]
    spaces = {"As given": rows.astype(np.float64), "In the learned metric": transform(model, rows)}
    labels, size = codes[shown], min(max(6000 / len(shown), 3), 20)
    for axes, (title, space) in zip(_panels(figure, 2), spaces.items(), strict=True):
        u, v = _principal_plane(space).T
        for code, style in enumerate(_styles(len(classes))):
            axes.scatter(u[labels == code], v[labels == code], size, alpha=0.8, linewidths=0, **style)
        axes.set(title=title, xlabel="principal component 1", ylabel="principal component 2")
    if len(classes) <= _MOST_IN_LEGEND:
        _legend(figure, [*axes.collections], classes, markerscale=math.sqrt(30 / size))


def _as_classes(y: Any) -> Any:
    if isinstance(y, Continuous):
        values = y.values.reshape(len(y), -1)[:, 0]
        tops = np.unique(np.quantile(values, [0.2, 0.4, 0.6, 0.8, 1]))
        names = np.array([f"{rank}: up to {top:.4g}" for rank, top in enumerate(tops, 1)])
        return names[tops.searchsorted(values)]
    if isinstance(y, MultiLabel):
        return [f"label {tags.argmax()}" if tags.any() else "none" for tags in y.indicator]
    return y.paths[:, 0] if isinstance(y, Hierarchy) else y


def _rows_to_show(rows: NDArray[Any]) -> Ints:
    """A random sample of row indices, less those so far from the others that they would hide them."""
    sample = np.random.default_rng(0).permutation(len(rows))[:_MOST_POINTS]
    reach = np.abs(rows[sample] - np.median(rows[sample], axis=0)).max(axis=1)
    return np.compress(reach <= (100 * np.quantile(reach, 0.9) or np.inf), sample)


def _principal_plane(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=0)
    directions = np.linalg.svd(centred, full_matrices=False)[2][:2]
    return np.pad(centred @ directions.T, ((0, 0), (0, 2 - len(directions))))


def _draw_features(axes: Axes, metric: Metric, X: Any) -> None:
    rows = read_for(metric, X)
    steps = np.linalg.norm(metric.components, axis=0) * rows[_rows_to_show(rows)].std(axis=0, dtype=np.float64)
    sources = getattr(metric.schema, "sources", None) or metric.feature_names
    sources = sources or [f"column {column}" for column in range(len(steps))]
    names, owners = np.unique(sources, return_inverse=True)
    weights, p = np.sqrt(np.bincount(owners, steps**2)), len(names)
    heaviest = np.argsort(-weights, kind="stable")[:_MOST_FEATURES][::-1]
    axes.barh(range(len(heaviest)), weights[heaviest])
    axes.set_yticks(range(len(heaviest)), [_as_text(names[column]) for column in heaviest], fontsize="small")
    title = "Feature weights" if len(heaviest) == p else f"The {len(heaviest)} heaviest of {p} features"
    axes.set(title=title, xlabel="learned length of one standard deviation")
    axes.margins(y=0.02)


def _draw_trace(axes: Axes, solutions: Iterable[Solution], field: str) -> None:
    traces = [getattr(solution.trace, field) for solution in solutions]
    for trace, style in zip(traces, _styles(len(traces)), strict=True):
        axes.plot(trace, markersize=3, markevery=math.ceil(len(trace) / 50), **style)
    axes.set(xlabel="iteration", ylabel=field.replace("_", " "))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if field == "gradient_norm" and any(trace.any() for trace in traces):
        axes.set_yscale("log")


def _figure(columns: float, rows: float = 1) -> Figure:
    return Figure(figsize=(_PANEL[0] * columns, _PANEL[1] * rows), layout="constrained")


def _panels(figure: FigureBase, count: int) -> list[Axes]:
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return panels


def _styles(count: int) -> list[dict[str, Any]]:
    """Shape changes along with colour, so that colour is never the only cue."""
    colours = cycle(colormaps["tab10"](range(10)))
    return [{"color": next(colours), "marker": _MARKERS[i % len(_MARKERS)]} for i in range(count)]


def _legend(figure: FigureBase, handles: list[Any], names: Iterable[object], **options: float) -> None:
    # Matplotlib may hide a label that starts with an underscore.
    labels = [f" {_as_text(name)}" for name in names]
    columns = math.ceil(len(labels) / 15)
    figure.legend(handles, labels, loc="outside right center", frameon=False, ncols=columns, **options)


def _as_text(value: object) -> str:
    """Short, on one line, and not read as TeX."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return (text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…").replace("$", r"\$")


def _finish(figure: Figure, path: Target) -> Figure:
    if path is not None:
        kind = picture_format(path)
        with atomic_path(path) as temporary:
            figure.savefig(temporary, format=kind, dpi=110)
    return figure
