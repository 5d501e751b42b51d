"""A command's input and output."""

import dataclasses
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgml_numba.cli.console import notice, progress_bar
from rgml_numba.cli.options import Data

if TYPE_CHECKING:
    from rgml_numba.io.tables.columns import ModelColumns
    from rgml_numba.io.tables.reading import Reader, Table
    from rgml_numba.io.tables.writing import Columns


def open_data(data: Data, model: "ModelColumns | None" = None) -> "Reader":
    """A reader of the file or, if there is no such file, of the built-in data set of that name."""
    from rgml_numba import datasets
    from rgml_numba.io.tables.formats import from_arrays
    from rgml_numba.io.tables.reading import Reader

    name = data.source.lower().replace("-", "_")
    if name in datasets.NAMES and not Path(data.source).is_file():
        dataset = datasets.load_dataset(name)
        source = from_arrays(dataset.X, dataset.feature_names, {"class": dataset.y})
        options = dataclasses.replace(data.options, label=data.options.label or "class")
        return Reader(data.source, options, model, source)
    if not Path(data.source).exists():
        raise ValueError(f"{data.source} is neither a file nor a built-in name ({', '.join(datasets.NAMES)})")
    return Reader(data.source, data.options, model)


def load(data: Data) -> "Table":
    """The whole labelled table, after telling the user what was guessed or left out."""
    from rgml_numba.io.tables.reading import concatenate

    with progress_bar("Reading") as progress:
        reader = open_data(data)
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
    from rgml_numba.io.tables.columns import unique_names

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
