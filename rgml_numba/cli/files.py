"""A command's input and output."""

import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgml_numba.cli.console import notice, progress_bar
from rgml_numba.cli.options import Data

if TYPE_CHECKING:
    from rgml_numba.io.tables.columns import ModelColumns
    from rgml_numba.io.tables.reading import Reader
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
    return Reader(data.source, data.options, wanted)


def kinds_of(model: Any) -> dict[str, str]:
    """Whether each of a model's features is a "number", a "category" and so on."""
    return getattr(model.schema, "kinds", None) or dict.fromkeys(model.feature_names or (), "number")


def _columns_of(model: Any) -> "ModelColumns":
    from rgml_numba.io.tables.columns import ModelColumns

    words = {name for name, kind in kinds_of(model).items() if kind != "number"}
    fills_gaps = hasattr(model.schema, "kinds") or bool(model.profile and model.profile.names)
    means = model.profile and model.profile.center
    return ModelColumns(model.feature_names, words, fills_gaps, model._width or 0, means)


def load(data: Data, model: Any = None, *, apart: Iterable[str] = (), labelled: bool = True) -> "Table":
    """The whole table, after telling the user what was guessed or left out.

    The columns named in `apart` are read like labels, and are not features.
    """
    from rgml_numba.io.tables.table import concatenate

    with progress_bar("Reading") as progress:
        reader = open_data(data.having(apart=tuple(apart), labelled=labelled), model)
        table = concatenate(list(reader.chunks(progress=progress)))
    for note in reader.notes:
        notice(note)
    return table


def check_outputs(*outputs: Path | None, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    paths = [path for path in outputs if path is not None]
    for index, path in enumerate(paths):
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: permission denied")
        if path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs):
            raise ValueError(f"cannot write {path}: it is an input, and would be overwritten")
        if any(path.resolve() == other.resolve() for other in paths[:index]):
            raise ValueError(f"cannot write {path}: it is given for two outputs")


def with_carried(carried: "Columns", columns: "Columns") -> "Columns":
    """The input's own columns, then the new ones. An input column that has a new one's name is renamed."""
    from rgml_numba.io.tables.names import unique_names

    names = unique_names([*columns, *carried])[len(columns) :]
    return {**dict(zip(names, carried.values(), strict=True)), **columns}


def write_table(output: Path | None, columns: "Columns") -> None:
    """Write a table to a file, or as CSV to standard output."""
    write_chunks(output, [columns])


def write_chunks(output: Path | None, chunks: "Iterable[Columns]") -> None:
    """Write a table that is made a chunk at a time. Nothing appears unless every chunk is made."""
    from rgml_numba.io.tables import writing

    if output is not None and str(output) != "-":
        writing.write_chunks(output, chunks)
        return
    with tempfile.SpooledTemporaryFile(max_size=1 << 24) as spool:
        writing.write_delimited(spool, chunks)
        spool.seek(0)
        sys.stdout.flush()
        shutil.copyfileobj(spool, sys.stdout.buffer)


def write_relabelled(data: Data, labels: Mapping[int, Any], output: Path | None) -> None:
    """Write the table with new labels in the rows of these numbers. In its own format nothing else changes."""
    from rgml_numba.io.tables import relabelling

    reader, path = open_data(data), Path(data.source)
    copies = relabelling.donors(reader, labels)
    if (
        output
        and str(output) != "-"
        and reader.source.format != "arrays"
        and _kind_of_file(output) == _kind_of_file(path)
    ):
        relabelling.edit_copy(path, reader, copies, output)
    else:
        write_chunks(output, relabelling.relabelled_chunks(reader, copies))


def _kind_of_file(path: Path) -> tuple[str, ...]:
    suffix = path.suffix.lower()
    return (*_kind_of_file(path.with_suffix("")), suffix) if suffix == ".gz" else (suffix,)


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
