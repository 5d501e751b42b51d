"""A file as rows of numbers, labels and carried columns: whole, or in chunks by the same rules."""

import gzip
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints
from rgml_numba.io.tables import cells
from rgml_numba.io.tables.columns import ModelColumns, assign_roles, unique_names
from rgml_numba.io.tables.formats import open_source
from rgml_numba.io.tables.options import Missing, Options
from rgml_numba.io.tables.source import Block, Source, counted, folded, listing

_SAMPLE_CELLS = 1 << 18
_CHUNK_CELLS = 1 << 20
_MEDIAN_CELLS = 1 << 22
_MIN_ROWS = 256


@dataclass(frozen=True, eq=False)
class Table:
    """Finite features, labels (none if read for a model), the other columns, and the rows' numbers."""

    X: Floats
    y: NDArray[Any]
    feature_names: tuple[str, ...]
    label_name: str | None
    carried: dict[str, pa.Array]
    row_numbers: Ints
    """From 1, counting titles, the header and blank rows, as an editor or a spreadsheet does."""


def read_table(path: str | os.PathLike[str], options: Options | None = None) -> Table:
    """A whole labelled table. Use `Reader` to learn what was skipped or guessed."""
    return concatenate(list(Reader(str(path), options or Options()).chunks()))


def concatenate(chunks: Sequence[Table]) -> Table:
    """The chunks of one table, joined."""
    return replace(
        chunks[0],
        X=np.concatenate([chunk.X for chunk in chunks]),
        y=np.concatenate([chunk.y for chunk in chunks]),
        carried={
            name: pa.concat_arrays([chunk.carried[name] for chunk in chunks]) for name in chunks[0].carried
        },
        row_numbers=np.concatenate([chunk.row_numbers for chunk in chunks]),
    )


class Reader:
    """Reads the file `name`, or `source` under that name.

    Roles and number notation are settled on the first rows, so they do not depend on the size of the chunks.
    `notes` says what was guessed, skipped or filled in; it is complete when the chunks have all been read.
    """

    def __init__(
        self, name: str, options: Options, model: ModelColumns | None = None, source: Source | None = None
    ) -> None:
        self._name, self._missing = name, options.missing
        given = [options.label or "", *options.ignore, *options.use, *((model and model.names) or ())]
        expected = {
            text for text in given if text not in ("", "first", "last") and not cells.is_number_like(text)
        }
        with self._naming_the_file():
            self._source = source or open_source(Path(name), options, expected)
            self._names = unique_names(self._source.header)
            sample, _ = next(self._source.blocks(self._rows_in(_SAMPLE_CELLS)), (None, 0))
            if sample is None:
                raise ValueError("the table has no rows")
            self._roles = assign_roles(self._source, sample.columns, options, model)
            notation = self._find_notation(sample, options.decimal)
            # Semicolons are the mark of a country where 1.234 may well be a thousand and more.
            self._notation_in_doubt = notation is None and self._source.separator == ";"
            self._notation = notation or cells.Notation()
            self._refuse_ambiguous(sample)
            self._integer_labels = self._has_integer_labels(sample)
        self.notes = [*self._source.notes, *self._roles.notes]

    def chunks(
        self, n_rows: int | None = None, progress: Callable[[int, int], None] | None = None
    ) -> Iterator[Table]:
        """Chunks of 1 to `n_rows` rows. A bad cell raises a ValueError that says where it is."""
        dropped: list[int] = []
        n_dropped = n_kept = n_filled = 0
        classes: Counter[Any] = Counter()
        with self._naming_the_file():
            for block, share_read in self._source.blocks(n_rows or self._rows_in(_CHUNK_CELLS)):
                X, y = self._features(block), self._labels(block)
                keep, filled = self._treat_missing(block, X, y)
                n_filled += filled
                n_kept += int(keep.sum())
                n_dropped += int((~keep).sum())
                dropped = [*dropped, *block.row_numbers[~keep].tolist()][:5]
                if keep.any():
                    table = self._table(block, X, y, keep)
                    classes.update(table.y.tolist())
                    yield table
                if progress:
                    progress(int(1000 * share_read), 1000)
            if not n_kept:
                raise ValueError(
                    "every row has a missing cell, so none is left: try --ignore or --missing impute"
                )
        if n_dropped:
            where = f"{self._source.unit} {listing(dropped)}{', ...' * (n_dropped > len(dropped))}"
            self.notes.append(f"Dropped {counted(n_dropped, 'row')} with a missing cell ({where}).")
        if n_filled:
            self.notes.append(f"Filled {counted(n_filled, 'missing cell')} with the column's median.")
        self.notes += _doubts_about(classes)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, pa.ArrowNotImplementedError) as error:
            raise ValueError(f"{self._name}: {error}") from None

    def _rows_in(self, n_cells: int) -> int:
        return max(_MIN_ROWS, n_cells // max(1, len(self._names)))

    def _place(self, block: Block, row: int, column: int) -> str:
        name = f"column {self._names[column]!r}" if self._source.header[column] else self._names[column]
        return f"{self._source.unit} {block.row_numbers[row]}, {name}"

    def _find_notation(self, sample: Block, decimal: str | None) -> cells.Notation | None:
        if decimal is not None:
            return cells.NOTATIONS[decimal]
        if self._source.separator is None:
            return None
        return cells.detect_notation(sample.columns[column] for column in self._roles.features)

    def _refuse_ambiguous(self, block: Block) -> None:
        for column in self._roles.features if self._notation_in_doubt else ():
            if (row := cells.first_ambiguous(block.columns[column])) is not None:
                raise ValueError(
                    f"{self._place(block, row, column)}: {block.columns[column][row].as_py()!r} could have a "
                    "decimal mark or a thousands mark: pass --decimal '.' or --decimal ','"
                )

    def _has_integer_labels(self, sample: Block) -> bool:
        if (column := self._roles.label) is None:
            return False
        labels = set(cells.to_labels(sample.columns[column], self._notation)) - {None}
        if all(isinstance(label, int) for label in labels):
            return True
        if 2 * len(labels) > max(20, len(sample.row_numbers)) and all(map(cells.is_number_like, labels)):
            raise ValueError(
                f"the label, {self._names[column]!r}, holds measurements or ids, not classes "
                f"({listing(sorted(labels), 5)}): pass another --label"
            )
        return False

    def _features(self, block: Block) -> Floats:
        self._refuse_ambiguous(block)
        X = np.stack([cells.to_numbers(block.columns[c], self._notation) for c in self._roles.features], axis=1)
        if (bad := np.isinf(X)).any():
            row, feature = np.argwhere(bad)[0]
            column = self._roles.features[feature]
            text = str(block.columns[column][int(row)].as_py())
            marks = [mark for mark, other in cells.NOTATIONS.items() if re.match(other.pattern, text)]
            fix = "correct it, or leave the column out with --ignore"
            if marks and not re.match(self._notation.pattern, text):
                choices = " or ".join(f"--decimal {mark!r}" for mark in marks)
                fix = f"correct it, or pass {choices} if the whole table is written so"
            raise ValueError(f"{self._place(block, row, column)}: {text[:60]!r} is not a finite number: {fix}")
        return X

    def _labels(self, block: Block) -> NDArray[Any] | None:
        if (column := self._roles.label) is None:
            return None
        return cells.to_labels(block.columns[column], self._notation, integers=self._integer_labels)

    def _treat_missing(self, block: Block, X: Floats, y: NDArray[Any] | None) -> tuple[NDArray[np.bool_], int]:
        """The rows to keep, and the number of cells of `X` that were filled in."""
        holes = np.isnan(X)
        labelled = np.ones(len(X), dtype=bool) if y is None else np.not_equal(y, np.array(None))
        complete = labelled & ~holes.any(axis=1)
        if self._missing is Missing.DROP or complete.all():
            return complete, 0
        if self._missing is Missing.REFUSE:
            row = int(np.argmin(complete))
            if self._roles.label is not None and not labelled[row]:
                place = self._place(block, row, self._roles.label)
                raise ValueError(f"{place}: the label is missing; pass --missing drop to leave out such rows")
            place = self._place(block, row, self._roles.features[int(np.argmax(holes[row]))])
            raise ValueError(f"{place}: the value is missing; pass --missing drop or --missing impute")
        if holes.any():
            np.copyto(X, self._medians, where=holes)
        return labelled, int(holes[labelled].sum())

    @cached_property
    def _medians(self) -> Floats:
        """From a pass of its own, over all rows or an evenly spread sample of them."""
        rows, keys = np.empty((0, len(self._roles.features))), np.empty(0)
        for block, _ in self._source.blocks(self._rows_in(_CHUNK_CELLS)):
            keys = np.append(keys, block.row_numbers * np.sqrt(2) % 1)
            kept = np.argsort(keys)[: self._rows_in(_MEDIAN_CELLS)]
            rows, keys = np.concatenate([rows, self._features(block)])[kept], keys[kept]
        if (empty := np.flatnonzero(np.isnan(rows).all(axis=0))).size:
            name = self._names[self._roles.features[empty[0]]]
            raise ValueError(f"column {name!r} has no value to impute from: fill in its cells")
        return np.nanmedian(rows, axis=0)

    def _table(self, block: Block, X: Floats, y: NDArray[Any] | None, keep: NDArray[np.bool_]) -> Table:
        labels = np.empty(0, dtype=np.int64) if y is None else y[keep]
        if self._integer_labels and all(isinstance(label, int) for label in set(labels)):
            labels = labels.astype(np.int64)
        return Table(
            X if keep.all() else X[keep],
            labels,
            tuple(self._names[column] for column in self._roles.features),
            None if self._roles.label is None else self._names[self._roles.label],
            {self._names[column]: block.columns[column].filter(keep) for column in self._roles.carried},
            block.row_numbers[keep],
        )


def _doubts_about(classes: Counter[Any]) -> list[str]:
    """Notes on labels that are probably not what the user meant."""
    texts = [label for label in classes if isinstance(label, str)]
    spellings: dict[str, list[str]] = {}
    for text in texts:
        spellings.setdefault(folded(text).rstrip("."), []).append(text)
    notes = []
    # Single letters that differ in case are usually the alphabet itself.
    if alike := [text for key, group in spellings.items() if len(group) > 1 and len(key) > 1 for text in group]:
        notes.append(f"These labels differ only in spelling, and count as different classes: {listing(alike)}.")
    if marks := [text for text in texts if cells.is_missing(text)]:
        notes.append(f"Counted as a class: {listing(marks)}. Only an empty cell is a missing label.")
    if lone := [label for label, count in classes.items() if count == 1]:
        notes.append(f"These labels have a single row, and may be slips or totals: {listing(lone)}.")
    return notes
