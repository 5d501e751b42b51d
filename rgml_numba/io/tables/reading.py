"""A file as typed features, labels and carried columns: whole, or in chunks by the same rules."""

import gzip
import os
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.core.values import Floats
from rgml_numba.data.columns.amounts import decimal_mark, is_number_like, unit_of, with_numbers
from rgml_numba.data.columns.cells import DATE, CellError, Cells, Column, Notation, spell_number
from rgml_numba.data.columns.choosing import fit_schema
from rgml_numba.data.columns.encodings import Date, Number
from rgml_numba.data.columns.kinds import labels_in
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.schema import gaps_in, without_gaps, without_marks
from rgml_numba.data.notices import gathered, notify
from rgml_numba.data.spelling import MISSING_MARKS, is_na_a_code
from rgml_numba.data.supervision.labels import are_integers
from rgml_numba.io.tables.cells import as_cells, as_column, as_text, first_cells
from rgml_numba.io.tables.formats import open_source
from rgml_numba.io.tables.names import unique_names
from rgml_numba.io.tables.options import Missing, Options, Target
from rgml_numba.io.tables.roles import ModelColumns, assign_roles
from rgml_numba.io.tables.source import Block, Source
from rgml_numba.io.tables.table import Table, concatenate
from rgml_numba.io.tables.tally import Tally

_SAMPLE_CELLS = 1 << 18
_CHUNK_CELLS = 1 << 20
_MEDIAN_CELLS = 1 << 22
_MIN_ROWS = 256


def read_table(path: str | os.PathLike[str], options: Options | None = None) -> Table:
    """A whole labelled table. Use `Reader` to learn what was skipped or guessed."""
    return concatenate(list(Reader(str(path), options or Options()).chunks()))


def read_header(path: Path, expected: Collection[str]) -> tuple[str, ...]:
    """The names of a file's columns, which may be among the `expected` ones."""
    with _naming(str(path)):
        return open_source(path, Options(), expected).header


def read_cells(
    path: str | os.PathLike[str], expected: Collection[str] = (), encoding: str | None = None
) -> dict[str, pa.Array]:
    """Every column of a file as text, under a header that may hold the `expected` names."""
    with _naming(str(path)):
        source = open_source(Path(path), Options(encoding=encoding), expected)
        blocks = [[*map(as_text, block.columns)] for block, _ in source.blocks(_CHUNK_CELLS)]
    columns = (pa.concat_arrays(parts).fill_null("") for parts in zip(*blocks, strict=True))
    return dict(zip(unique_names(source.header), columns, strict=True))


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"{file}: {error}") from None


def _as_days(column: Column, order: str | None) -> Column:
    return (
        Column(column.name, DATE, Date(column.name, 0.0, False, layout=order).measure(column))
        if order
        else column
    )


class Reader:
    """Reads the file `name`, or `source` under that name.

    `data` gives the first rows their meaning, or a model does, and all rows are then read alike, whatever the
    size of the chunks. `notes` says what was guessed, skipped or filled in; it is complete when the chunks have
    all been read.
    """

    def __init__(
        self, name: str, options: Options, model: ModelColumns | None = None, source: Source | None = None
    ) -> None:
        self._name, self.options, self._model = name, options, model
        # A model that holds no medians, as none in format 1 does, cannot be left to deal with gaps.
        self._fills = model is not None and not model.fills_gaps
        self._missing = options.missing or (Missing.REFUSE if self._fills else None)
        given = [options.label or "", *options.ignore, *options.use, *options.category, *options.text]
        given += [item for text in [*given, *options.apart] for item in text.split(",")]
        given += (model and model.names) or ()
        expected = {text for text in given if text not in ("", "first", "last") and not is_number_like(text)}
        with _naming(name):
            self.source = source or open_source(Path(name), options, expected)
            self.names = unique_names(self.source.header)
            block, _ = next(self.source.blocks(n_rows := self._rows_in(_SAMPLE_CELLS)), (None, 0))
            if block is None:
                raise ValueError("the table has no rows")
            sample = without_gaps(first_cells(self.names, block.columns), Columns(gaps=options.gap))
            self.roles = roles = assign_roles(self.source, sample, len(sample) < n_rows, options, model)
            self.notes = [*self.source.notes, *roles.notes]
            self._features = (model and model.names) or tuple(self.names[c] for c in roles.features)
            # Semicolons are the mark of a country where 1.234 may well be a thousand and more.
            self.shown = options.decimal or decimal_mark(sample) or "," * (self.source.separator == ";")
            self._integers = {
                c: are_integers(sample.column(c).spelled().levels) for c in roles.labels + roles.apart
            }
            self._notations = self._settle_notations(sample)
            self._schema: Any = model and model.schema
            stored = getattr(self._schema, "columns", Columns())
            self._columns = Columns(gaps=(*options.gap, *stored.gaps)) if model else self._for_fit(sample)
            if not model and self._missing in (Missing.DROP, Missing.REFUSE):
                self._settle_gaps(self._read(block, roles.features, self._features, self._notations))

    def _settle_notations(self, sample: Cells) -> dict[str, Notation]:
        """How each feature that holds numbers writes them: as the model knows, or as the first rows show."""
        notations, model, decimal = {}, self._model, self.options.decimal
        for name, column in zip(self._features, self.roles.features, strict=True):
            own = model.notations.get(name) if model and model.names else self.roles.notations.get(column)
            if own is None:
                continue
            unit = unit_of(sample.column(column)) if own.unit is None else own.unit
            mark = "." if column in self.source.pointed else own.decimal
            notations[name] = Notation(decimal or mark, unit, np.inf if decimal else own.largest, bool(decimal))
        if named := [f"{name!r} in {own.unit}" for name, own in notations.items() if own.unit]:
            self.notes.append(f"Read as numbers, without their units: {', '.join(named)}.")
        return notations

    def _for_fit(self, sample: Cells) -> Columns:
        """What `fit` is told, and so stores. As pandas does, a file's NA is a gap among words too."""
        texts = [sample.column(c) for c in self.roles.features if c not in self.roles.notations]
        nulls: Any = [(c.name, "NA") for c in texts if "NA" in c.levels and not is_na_a_code(c.levels)]
        gaps, marks = (*self.options.gap, *nulls), self.options.missing is not Missing.IMPUTE
        return replace(
            self.roles.columns, gaps=gaps, mark_gaps=marks, decimal=None, encoder=self.options.encoder
        )

    def _settle_gaps(self, sample: Cells) -> None:
        """A schema of the first rows tells what is a gap, and in which columns one does harm."""
        with gathered() as notices, suppress(ValueError):  # the fit will say what is wrong
            self._schema = fit_schema(sample, replace(self._columns, encoder=None))[0]
        if "gap marks" in notices:
            notify(notices["gap marks"], "gap marks")
            numbers = [encoding for encoding in self._schema.encodings if type(encoding) is Number]
            marks = [(number.name, spell_number(mark)) for number in numbers for mark in number.gaps]
            self._columns = replace(self._columns, gaps=(*self._columns.gaps, *marks))

    def chunks(
        self, n_rows: int | None = None, progress: Callable[[int, int], None] | None = None
    ) -> Iterator[Table]:
        """Chunks of 1 to `n_rows` rows. A bad cell raises a ValueError that says where it is."""
        tally, width = Tally(self.source.unit), self._model.width if self._model else 1
        with _naming(self._name):
            for block, share_read in self.source.blocks(n_rows or self._rows_in(_CHUNK_CELLS, width)):
                X = self._read(block, self.roles.features, self._features, self._notations)
                y, keep = self._targets(block)
                tally.add("unlabelled", block.row_numbers[~keep])
                if self._missing:
                    keep &= self._treat_gaps(block, X, keep, tally)
                if keep.any():
                    table = self._table(block, X, y, keep)
                    tally.add("kept", table.row_numbers)
                    tally.classes.update(table.y.tolist() if table.y.ndim == 1 else ())
                    yield table
                if progress:
                    progress(int(1000 * share_read), 1000)
            if not tally.counts["kept"]:
                raise ValueError(" ".join(["no row is left.", *tally.notes()]))
        self.notes += tally.notes()

    def labels(self, block: Block, column: int) -> NDArray[Any]:
        """A column of labels or of `Options.apart`, with None for an empty cell. "NA" is a label."""
        cells = without_marks(as_column("", block.columns[column]), [*self.options.gap])
        return labels_in(cells, self._integers[column])

    def _rows_in(self, n_cells: int, width: int = 1) -> int:
        return max(_MIN_ROWS, n_cells // max(1, width, len(self.names)))

    def _place(self, block: Block, row: int, column: int) -> str:
        name = f"column {self.names[column]!r}" if self.source.header[column] else self.names[column]
        return f"{self.source.unit} {block.row_numbers[row]}, {name}"

    def _read(
        self, block: Block, places: list[int], names: Sequence[str], notations: dict[str, Notation]
    ) -> Cells:
        """These columns under these names, as numbers where they have a notation."""
        marks = {name: own.decimal * (self.shown in ("", own.decimal)) for name, own in notations.items()}
        cells = without_gaps(as_cells(names, [block.columns[c] for c in places], marks), self._columns)
        try:
            if self._model and self.roles.columns.dates:  # the option overrules what the model knows
                orders = [self.roles.columns._layouts.get(self.names[c]) for c in places]
                cells = cells.with_columns(map(_as_days, cells.columns(), orders))
            return with_numbers(cells, notations, self.shown)
        except CellError as error:
            place = self._place(block, error.row, places[names.index(error.name)])
            raise ValueError(f"{place}: {error.problem}") from None

    def _targets(self, block: Block) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The labels, and which rows have one."""
        columns, target = self.roles.labels, self.options.target
        if not columns:
            return np.empty((len(block.row_numbers), 0)), np.ones(len(block.row_numbers), dtype=bool)
        if target is Target.CONTINUOUS or (target is Target.MULTILABEL and len(columns) > 1):
            notations = {self.names[c]: self.roles.notations.get(c, Notation()) for c in columns}
            absent = np.isnan(y := self._read(block, columns, [*notations], notations).values)
        else:
            y = np.stack([self.labels(block, column) for column in columns], axis=1)
            absent = np.equal(y[:, :1], np.array(None))
        if self.options.missing is Missing.REFUSE and absent.any():
            row, index = np.argwhere(absent)[0]
            place = self._place(block, row, columns[index])
            raise ValueError(f"{place}: the label is missing; without --missing refuse such rows are set aside")
        return y[:, 0] if target is Target.CLASSES else y, np.asarray(~absent.any(axis=1))

    def _treat_gaps(
        self, block: Block, X: Cells, labelled: NDArray[np.bool_], tally: Tally
    ) -> NDArray[np.bool_]:
        """The rows to keep. Gaps that the model cannot fill are filled in X."""
        gaps = gaps_in(X, self._schema) & labelled[:, None]
        if self._missing is Missing.DROP:
            tally.add("dropped", block.row_numbers[gaps.any(axis=1)])
            tally.gaps += Counter(dict(zip(self._features, gaps.sum(axis=0).tolist(), strict=True)))
            return np.asarray(~gaps.any(axis=1))
        if gaps.any() and self._missing is Missing.REFUSE:
            row, index = np.argwhere(gaps)[0]
            place = self._place(block, row, self.roles.features[index])
            cell = as_text(block.columns[self.roles.features[index]])[row].as_py()
            is_blank = (cell or "").lower() in MISSING_MARKS
            cause = "the value is missing" if is_blank else f"{cell!r} is a gap"
            raise ValueError(f"{place}: {cause}; pass --missing drop or --missing impute")
        if gaps.any() and self._fills:
            np.copyto(X.values, self._fill_values, where=gaps)
            tally.counts["filled"] += int(gaps.sum())
        return labelled

    @cached_property
    def _fill_values(self) -> Floats:
        """The training means or, for a model in format 1, the medians of rows from all over this file."""
        if self._model and self._model.means is not None and len(self._model.means) == len(self._features):
            self.notes.append("Gaps get the training mean, since the model was fitted on an array.")
            return self._model.means
        self.notes.append("Gaps get their column's median in this file, since the model holds no statistics.")
        rows, keys = np.empty((0, len(self._features))), np.empty(0)
        for block, _ in self.source.blocks(self._rows_in(_CHUNK_CELLS)):
            keys = np.append(keys, block.row_numbers * np.sqrt(2) % 1)
            kept = np.argsort(keys)[: self._rows_in(_MEDIAN_CELLS)]
            more = self._read(block, self.roles.features, self._features, self._notations).values
            rows, keys = np.concatenate([rows, more])[kept], keys[kept]
        if (empty := np.flatnonzero(np.isnan(rows).all(axis=0))).size:
            raise ValueError(f"column {self._features[empty[0]]!r} has no value to impute from: fill some in")
        return np.nanmedian(rows, axis=0)

    def _table(self, block: Block, X: Cells, y: NDArray[Any], keep: NDArray[np.bool_]) -> Table:
        roles, names = self.roles, self.names
        table = Table(
            X,
            None if self._model else self._columns,
            y,
            tuple(names[c] for c in roles.labels),
            {names[c]: self.labels(block, c) for c in roles.apart},
            {names[c]: block.columns[c] for c in roles.present},
            tuple(names[c] for c in roles.features),
            block.row_numbers,
        )
        table = table if keep.all() else table.take(np.flatnonzero(keep))
        if y.ndim == 1 and all(isinstance(label, int) for label in set(table.y)):
            return replace(table, y=table.y.astype(np.int64))
        return table
