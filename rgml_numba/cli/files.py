"""A command's input and output."""

import json
import math
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgml_numba.cli.console import notice, progress_bar
from rgml_numba.cli.options import Data
from rgml_numba.core.atomic import ask_guard

if TYPE_CHECKING:
    from rgml_numba.io.tables.reading import Reader
    from rgml_numba.io.tables.roles import ModelColumns
    from rgml_numba.io.tables.table import Table
    from rgml_numba.io.tables.writing import Columns


def open_data(data: Data, model: Any = None) -> "Reader":
    """A reader of the file or, if there is no such file, of the built-in data set of that name.

    With a fitted `model`, the features are those that it needs.
    """
    from rgml_numba import datasets
    from rgml_numba.io.tables.formats import from_arrays
    from rgml_numba.io.tables.reading import Reader

    wanted = None if model is None else _columns_of(model)
    name = data.source.lower().replace("-", "_")
    if name in datasets.NAMES and not Path(data.source).is_file():
        dataset = datasets.load_dataset(name)
        source = from_arrays(dataset.X, dataset.feature_names, {"class": dataset.y})
        return Reader(data.source, data.having(label=data.options.label or "class").options, wanted, source)
    if not Path(data.source).exists():
        raise ValueError(f"{data.source} is neither a file nor a built-in name ({', '.join(datasets.NAMES)})")
    with progress_bar("Opening"):
        return Reader(data.source, data.options, wanted)


def kinds_of(model: Any) -> dict[str, str]:
    """Whether each of a model's features is a "number", a "category" and so on."""
    return getattr(model.schema, "kinds", None) or dict.fromkeys(model.feature_names or (), "number")


def _columns_of(model: Any) -> "ModelColumns":
    from rgml_numba.data.tables import plain_notations
    from rgml_numba.io.tables.roles import ModelColumns

    schema, profile, has_schema = model.schema, model.profile, hasattr(model.schema, "kinds")
    notations = schema._notations if has_schema else plain_notations(model.feature_names or (), profile)
    fills_gaps, means = has_schema or bool(profile and profile.names), profile and profile.center
    return ModelColumns(model.feature_names, notations, fills_gaps, model.input_width or 0, means, schema)


def read_chunks(reader: "Reader", n_rows: int | None = None) -> "Iterator[Table]":
    """The table's chunks. After the last, the user is told what was guessed or left out."""
    with progress_bar("Reading") as progress:
        yield from reader.chunks(n_rows, progress)
    for note in reader.notes:
        notice(note)


def load(reader: "Reader") -> "Table":
    """The whole table."""
    from rgml_numba.io.tables.table import concatenate

    return concatenate([*read_chunks(reader)])


def check_outputs(*outputs: Path | None, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input or a review."""
    paths = [path for path in outputs if path is not None]
    for index, path in enumerate(paths):
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: permission denied")
        if path.exists() and any(_are_one(path, Path(other)) for other in inputs):
            raise ValueError(f"cannot write {path}: it is an input, and would be overwritten")
        if any(_are_one(path, other) for other in paths[:index]):
            raise ValueError(f"cannot write {path}: it is given for two outputs")
        ask_guard(path)


def _are_one(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()


def spare_reviews(path: Path, data: Data | None, table_columns: Collection[str] = ()) -> None:
    """Refuse to replace a filled-in review. The table's columns tell a reviewer's own from the list's."""
    if path.is_file():
        from rgml_numba.io.reviews.files import require_no_decisions

        require_no_decisions(path, Path(data.source) if data else None, table_columns)


def with_carried(carried: "Columns", columns: "Columns") -> "Columns":
    """The input's own columns, then the new ones. An input column that has a new one's name is renamed."""
    from rgml_numba.io.tables.names import unique_names

    names = unique_names([*columns, *carried])[len(columns) :]
    return {**dict(zip(names, carried.values(), strict=True)), **columns}


def print_json(value: object) -> None:
    """Strict JSON on standard output: NaN and infinity are null."""
    print(json.dumps(_plain(value), indent=2, default=str))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
