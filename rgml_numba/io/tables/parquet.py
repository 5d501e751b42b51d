"""Parquet files, in which a column of vectors, such as embeddings, stands for one column for each entry."""

from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rgml_numba.core.values import Ints
from rgml_numba.data.columns.cells import common_order
from rgml_numba.io.tables.cells import is_numeric, plain
from rgml_numba.io.tables.source import Block, Source, reading_as

_SAMPLE_ROWS = 256

# Arrow takes periods for plain integers until pandas has had a reason to register its types.
pa.array(pd.period_range("2000", periods=1))


def open_parquet(path: Path, ignored: Collection[str]) -> Source:
    """The table in a Parquet file. The `ignored` columns are left as they are, whatever they hold."""

    def batches(n_rows: int, only: list[str] | None = None) -> Iterator[tuple[pa.RecordBatch, float]]:
        done = 0
        with reading_as("Parquet"):
            file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
        with file:
            stream = file.iter_batches(n_rows, columns=only)
            while done < file.metadata.num_rows:
                with reading_as(f"Parquet from row {done + 1} on"):
                    batch = next(stream)
                done += len(batch)
                yield batch, done / file.metadata.num_rows

    def vector_length(name: str, sample: pa.Array) -> int:
        """0 for any other column. Lists of whole numbers that vary in length are tags or tokens."""
        if name in ignored or (vectors := _as_vectors(sample)) is None:
            return 0
        for batch, _ in batches(_SAMPLE_ROWS, [name]):
            if sizes := [*filter(None, pc.unique(pc.list_value_length(_as_vectors(batch[0]))).to_pylist())]:
                return int(sizes[0]) if len(sizes) == 1 or pa.types.is_floating(vectors.type.value_type) else 0
        return 0

    def levels_of(name: str) -> pa.Array:
        """An ordered category's levels, of which each row group may list only some."""
        lists = [*{tuple(batch[0].dictionary.to_pylist()): None for batch, _ in batches(1 << 16, [name])}]
        return pa.array(common_order(lists) or [*dict.fromkeys(level for own in lists for level in own)])

    first, _ = next(batches(1), (None, 0))
    if first is None:
        raise ValueError("the table has no rows")
    names = first.schema.names
    lengths = [*map(vector_length, names, first.columns)]
    orders = {
        field.name: levels_of(field.name) for field in first.schema if getattr(field.type, "ordered", False)
    }
    header = [
        f"{name}[{entry}]" if length else name
        for name, length in zip(names, lengths, strict=True)
        for entry in range(length or 1)
    ]

    def blocks(n_rows: int) -> Iterator[tuple[Block, float]]:
        done = 0
        for batch, share_read in batches(n_rows):
            rows = np.arange(done + 1, (done := done + len(batch)) + 1)
            columns = []
            for name, cells, length in zip(names, batch.columns, lengths, strict=True):
                if levels := orders.get(name):
                    codes = pc.index_in(cells.dictionary, levels).take(cells.indices)
                    cells = pa.DictionaryArray.from_arrays(codes, levels, ordered=True)
                columns += _entries(_as_vectors(cells), length, name, rows) if length else [cells]
            yield Block([*map(plain, columns)], rows), share_read

    index = (first.schema.pandas_metadata or {}).get("index_columns", ())
    return Source(tuple(header), blocks, "parquet", index=tuple(name for name in names if name in index))


def _as_vectors(cells: pa.Array) -> pa.Array | None:
    """The cells if they are lists of numbers, as a tensor's are underneath."""
    cells = getattr(cells, "storage", cells)
    is_list = pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")
    return cells if is_list and is_numeric(cells.type.value_type) else None


def _entries(vectors: pa.Array, length: int, name: str, rows: Ints) -> list[pa.Array]:
    """A column for each entry. A null or empty vector is a gap in each of them."""
    lengths = np.asarray(pc.list_value_length(vectors).fill_null(0))
    if (wrong := np.flatnonzero((lengths != length) & (lengths > 0))).size:
        raise ValueError(
            f"row {rows[wrong[0]]}, column {name!r} has {lengths[wrong[0]]} entries, not {length}: "
            "correct it, or leave the column out with --ignore"
        )
    values, starts = vectors.flatten(), np.cumsum(lengths) - lengths
    return [values.take(pa.array(starts + entry, mask=lengths == 0)) for entry in range(length)]


def copy_values(
    path: Path, name: str, copies: Mapping[int, int], removed: Collection[int], output: Path
) -> None:
    """Write the file without the `removed` rows, and with those of `copies` taking another's value in a column.

    Rows count from 1.
    """
    with pq.ParquetFile(path, coerce_int96_timestamp_unit=_int96_unit(path)) as file:
        metadata, schema = file.metadata, file.schema_arrow
        index, done = schema.get_field_index(name), 0
        values = file.read([name])[name].combine_chunks()
        rows = np.arange(len(values))
        rows[[row - 1 for row in copies]] = [donor - 1 for donor in copies.values()]
        is_kept = ~np.isin(np.arange(len(values)) + 1, [*removed])
        # Each row group lists a column's categories, even those of no row. An ordered scale stays whole.
        coded = [f.name for f in schema if removed and pa.types.is_dictionary(f.type) and not f.type.ordered]
        lost = {key: _only_in(file.read([key])[key], ~is_kept) for key in coded if key != name}
        with pq.ParquetWriter(output, schema, store_schema=False, **_settings(metadata, name)) as writer:
            for group in map(file.read_row_group, range(file.num_row_groups)):
                part = slice(done, done := done + len(group))
                group = group.set_column(index, schema.field(index), values.take(rows[part]))
                if not is_kept[part].all():  # slices, since not every type can be filtered
                    edges = np.flatnonzero(np.diff(is_kept[part], prepend=False, append=False)).reshape(-1, 2)
                    group = pa.concat_tables([group[:0], *(group[start:stop] for start, stop in edges)])
                for key, levels in lost.items():
                    place = schema.get_field_index(key)
                    group = group.set_column(place, schema.field(place), _without(group[key], levels))
                if len(group) or part.start == part.stop:
                    writer.write_table(group, max(1, len(group)))
            if metadata.metadata:
                writer.add_key_value_metadata(metadata.metadata)


def _int96_unit(path: Path) -> str:
    """Spark's timestamps hold nanoseconds and also the year 9999. Arrow's hold one or the other."""
    with pq.ParquetFile(path) as fine, pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as wide:
        names = [column.path for column in fine.schema if column.physical_type == "INT96"]
        exact, whole = fine.read(names), wide.read(names)
    return "ns" if exact.cast(whole.schema, safe=False) == whole else "us"


def _only_in(cells: pa.ChunkedArray, rows: NDArray[np.bool_]) -> pa.Array:
    """The categories that no other row has."""
    own, others = (cells.filter(some).cast(cells.type.value_type).unique() for some in (rows, ~rows))
    return own.filter(pc.invert(pc.is_in(own, others)))


def _without(cells: pa.ChunkedArray, levels: pa.Array) -> pa.Array:
    whole = cells.combine_chunks()
    left = whole.dictionary.filter(pc.invert(pc.is_in(whole.dictionary, levels)))
    codes = pc.index_in(whole.dictionary, left).take(whole.indices)
    return pa.DictionaryArray.from_arrays(codes.cast(cells.type.index_type), left)


def _settings(metadata: pq.FileMetaData, changed: str) -> dict[str, Any]:
    """The writer's options that give a file's own layout."""
    columns, first = [*metadata.schema], metadata.row_group(0)
    chunks = {column.path: first.column(index) for index, column in enumerate(columns)}
    codecs = {path: chunk.compression.replace("UNCOMPRESSED", "NONE") for path, chunk in chunks.items()}
    # Other programs call a file version 1 even if it has types that Arrow's version 1 would convert.
    is_later = any(c.converted_type == "UINT_32" or "nanoseconds" in str(c.logical_type) for c in columns)
    return {
        "version": "2.6" if is_later else metadata.format_version,
        "compression": codecs if len({*codecs.values()}) > 1 else codecs[columns[0].path],
        "use_dictionary": [path for path, chunk in chunks.items() if chunk.has_dictionary_page],
        "write_statistics": [path for path, chunk in chunks.items() if chunk.is_stats_set],
        "write_page_index": any(chunk.has_offset_index for chunk in chunks.values()),
        "sorting_columns": [
            *takewhile(lambda key: columns[key.column_index].path != changed, first.sorting_columns)
        ],
        "use_compliant_nested_type": not any(path.endswith(".list.item") for path in chunks),
        "use_deprecated_int96_timestamps": any(column.physical_type == "INT96" for column in columns),
        "store_decimal_as_integer": any(
            column.converted_type == "DECIMAL" and column.physical_type.startswith("INT") for column in columns
        ),
    }
