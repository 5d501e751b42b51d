"""A file as typed features, labels and carried columns: whole, or in chunks by the same rules."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.core.values import Floats
from rgml_numba.data.columns import Columns
from rgml_numba.io.tables import cells
from rgml_numba.io.tables.columns import ModelColumns, assign_roles
from rgml_numba.io.tables.formats import open_source
from rgml_numba.io.tables.kinds import Kind, content_of, gaps_in, marked_columns, trial_schema
from rgml_numba.io.tables.names import unique_names
from rgml_numba.io.tables.options import Missing, Options, Target
from rgml_numba.io.tables.source import Block, Source, listing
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
        blocks = [[*map(cells.as_text, block.columns)] for block, _ in source.blocks(_CHUNK_CELLS)]
    columns = (pa.concat_arrays(parts).fill_null("") for parts in zip(*blocks, strict=True))
    return dict(zip(unique_names(source.header), columns, strict=True))


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"{file}: {error}") from None


class Reader:
    """Reads the file `name`, or `source` under that name.

    Roles and number notation are settled on the first rows, so they do not depend on the size of the chunks.
    `notes` says what was guessed, skipped or filled in; it is complete when the chunks have all been read.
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
        expected = {
            text for text in given if text not in ("", "first", "last") and not cells.is_number_like(text)
        }
        with _naming(name):
            self.source = source or open_source(Path(name), options, expected)
            self.names = unique_names(self.source.header)
            sample, _ = next(self.source.blocks(self._rows_in(_SAMPLE_CELLS)), (None, 0))
            if sample is None:
                raise ValueError("the table has no rows")
            values = [self._values(sample, column) for column in range(len(self.names))]
            self.roles = roles = assign_roles(self.source, values, options, model)
            self._numeric = [column for column, kind in roles.features.items() if kind is Kind.NUMBER]
            measured = self._numeric + (roles.labels if options.target is Target.CONTINUOUS else [])
            self._units = {column: cells.unit_of(values[column]) for column in measured}
            notation = self._find_notation(sample)
            # Semicolons are the mark of a country where 1.234 may well be a thousand and more.
            self.notation_in_doubt = notation is None and self.source.separator == ";"
            self.notation = notation or cells.Notation()
            self._integers = {c: self._are_integers(values[c]) for c in roles.labels + roles.apart}
            self.has_numeric_labels = all(content_of(values[c]) is Kind.NUMBER for c in roles.labels)
            if roles.labels and options.target is Target.CLASSES:
                self._refuse_measurements(sample)
            self._schema, self._unused = model and model.schema, set[str]()
            if self._missing in (Missing.DROP, Missing.REFUSE) and not model:
                X = self._features_as_table(
                    {column: self._feature(sample, column) for column in roles.features}
                )
                self._schema = schema = trial_schema(X, self._columns)
                left_out = {name for name, _ in schema.left_out} - {*self._columns.text} if schema else ()
                self._unused = {name for name in left_out if X[name].type == pa.string()}
        self.notes = [*self.source.notes, *roles.notes]
        if not model and (marked := [column.name for column in marked_columns(self._schema)]):
            self.notes.append(
                f"A value that repeats far from all others is a gap in {listing(marked)} (--use keeps it). "
                "A model does not learn that from dropped rows, so name it with --gap to later commands."
            )
        if units := [f"{self.names[column]!r} in {unit}" for column, unit in self._units.items() if unit]:
            self.notes.append(f"Read as numbers, without their units: {', '.join(units)}.")

    def chunks(
        self, n_rows: int | None = None, progress: Callable[[int, int], None] | None = None
    ) -> Iterator[Table]:
        """Chunks of 1 to `n_rows` rows. A bad cell raises a ValueError that says where it is."""
        tally, width = Tally(self.source.unit), self._model.width if self._model else 1
        with _naming(self._name):
            for block, share_read in self.source.blocks(n_rows or self._rows_in(_CHUNK_CELLS, width)):
                features = {column: self._feature(block, column) for column in self.roles.features}
                y, keep = self._targets(block)
                tally.unlabelled.add(block.row_numbers[~keep])
                if self._missing:
                    keep &= self._treat_gaps(block, features, keep, tally)
                if keep.any():
                    table = self._table(block, features, y, keep)
                    tally.n_kept += len(table.X)
                    tally.classes.update(table.y.tolist() if table.y.ndim == 1 else ())
                    yield table
                if progress:
                    progress(int(1000 * share_read), 1000)
            if not tally.n_kept:
                raise ValueError(" ".join(["no row is left.", *tally.notes()]))
        self.notes += tally.notes()

    def labels(self, block: Block, column: int) -> NDArray[Any]:
        """A column of labels or of `Options.apart`, with None for an empty cell."""
        return cells.to_labels(self._values(block, column), self.notation, integers=self._integers[column])

    def _rows_in(self, n_cells: int, width: int = 1) -> int:
        return max(_MIN_ROWS, n_cells // max(1, width, len(self.names)))

    def _place(self, block: Block, row: int, column: int) -> str:
        name = f"column {self.names[column]!r}" if self.source.header[column] else self.names[column]
        return f"{self.source.unit} {block.row_numbers[row]}, {name}"

    def _find_notation(self, sample: Block) -> cells.Notation | None:
        if self.options.decimal is not None:
            return cells.NOTATIONS[self.options.decimal]
        if self.source.separator is None:
            return None
        return cells.detect_notation(self._digits(sample, column) for column in self._units)

    def _values(self, block: Block, column: int) -> pa.Array:
        return cells.without_gaps(block.columns[column], self.options.gap)

    def _digits(self, block: Block, column: int) -> pa.Array:
        return cells.without_unit(self._values(block, column), self._units.get(column, ""))

    def _are_integers(self, sample: pa.Array) -> bool:
        return all(isinstance(label, int | None) for label in set(cells.to_labels(sample, self.notation)))

    def _refuse_measurements(self, sample: Block) -> None:
        (column,) = self.roles.labels
        labels = set() if self._integers[column] else set(self.labels(sample, column)) - {None}
        if 2 * len(labels) > max(20, len(sample.row_numbers)) and all(map(cells.is_number_like, labels)):
            raise ValueError(
                f"the label, {self.names[column]!r}, holds measurements or ids, not classes "
                f"({listing(sorted(labels), 5)}): pass another --label, or use rgml fit --target continuous"
            )

    def _feature(self, block: Block, column: int) -> pa.Array:
        if self.roles.features[column] is Kind.WORDS or pa.types.is_duration(block.columns[column].type):
            return cells.to_words(self._values(block, column))
        return pa.array(self._numbers(block, column), from_pandas=True)

    def _numbers(self, block: Block, column: int) -> Floats:
        written = self._digits(block, column)
        if self.notation_in_doubt and (row := cells.first_ambiguous(written)) is not None:
            raise ValueError(
                f"{self._place(block, row, column)}: {written[row].as_py()!r} could have a decimal mark or a "
                "thousands mark: pass --decimal '.' or --decimal ','"
            )
        numbers = cells.to_numbers(written, self.notation)
        if (bad := np.isinf(numbers)).any():
            text = str(written[row := int(bad.argmax())].as_py())
            marks = [mark for mark, other in cells.NOTATIONS.items() if re.match(other.pattern, text)]
            fix = "correct it"
            if marks and not re.match(self.notation.pattern, text):
                choices = " or ".join(f"--decimal {mark!r}" for mark in marks)
                fix += f", or pass {choices} if the whole table is written so"
            elif column in self._numeric and not (self._model and self._model.names):
                fix += (
                    f", or pass --gap {text[:60]!r} if it is no value, or --category or --ignore for the column"
                )
            else:
                fix += f", or pass --gap {text[:60]!r} if it is no value"
            raise ValueError(f"{self._place(block, row, column)}: {text[:60]!r} is not a finite number: {fix}")
        return numbers

    def _targets(self, block: Block) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The labels, and which rows have one."""
        columns, target = self.roles.labels, self.options.target
        if not columns:
            return np.empty(0, dtype=np.int64), np.ones(len(block.row_numbers), dtype=bool)
        if target is Target.CONTINUOUS or (target is Target.MULTILABEL and len(columns) > 1):
            y = np.stack([self._numbers(block, column) for column in columns], axis=1)
            absent = np.isnan(y)
        else:
            y = np.stack([self.labels(block, column) for column in columns], axis=1)
            absent = np.equal(y[:, :1], np.array(None))
        if self._missing is Missing.REFUSE and self.options.missing and absent.any():
            row, index = np.argwhere(absent)[0]
            place = self._place(block, row, columns[index])
            raise ValueError(f"{place}: the label is missing; without --missing refuse such rows are set aside")
        return y[:, 0] if target is Target.CLASSES else y, np.asarray(~absent.any(axis=1))

    def _treat_gaps(
        self, block: Block, features: dict[int, pa.Array], labelled: NDArray[np.bool_], tally: Tally
    ) -> NDArray[np.bool_]:
        """The rows to keep. Gaps that the model cannot fill are filled in `features`."""
        found = zip(features, gaps_in(self._features_as_table(features), self._schema), strict=True)
        gaps = {c: holes & (self.names[c] not in self._unused) for c, holes in found}
        incomplete = labelled & np.any([*gaps.values()], axis=0)
        if self._missing is Missing.DROP:
            tally.drop(block.row_numbers, {self.names[c]: holes for c, holes in gaps.items()}, incomplete)
            return np.asarray(~incomplete)
        if incomplete.any() and self._missing is Missing.REFUSE:
            row = int(incomplete.argmax())
            column = next(column for column, holes in gaps.items() if holes[row])
            place, mark = self._place(block, row, column), features[column][row].as_py()
            cause = (
                "the value is missing" if mark is None else f"{mark} is a gap, being far from all other values"
            )
            raise ValueError(f"{place}: {cause}; pass --missing drop or --missing impute")
        if incomplete.any() and self._fills:
            features |= {
                c: features[c].fill_null(value) for c, value in zip(gaps, self._fill_values, strict=True)
            }
            tally.n_filled += sum(int(holes[labelled].sum()) for holes in gaps.values())
        return labelled

    @cached_property
    def _fill_values(self) -> Floats:
        """The training means or, for a model in format 1, the medians of rows from all over this file."""
        if self._model and self._model.means is not None and len(self._model.means) == len(self._numeric):
            self.notes.append("Gaps get the training mean, since the model was fitted on an array.")
            return self._model.means
        self.notes.append("Gaps get their column's median in this file, since the model holds no statistics.")
        rows, keys = np.empty((0, len(self._numeric))), np.empty(0)
        for block, _ in self.source.blocks(self._rows_in(_CHUNK_CELLS)):
            keys = np.append(keys, block.row_numbers * np.sqrt(2) % 1)
            kept = np.argsort(keys)[: self._rows_in(_MEDIAN_CELLS)]
            more = np.stack([self._numbers(block, column) for column in self._numeric], axis=1)
            rows, keys = np.concatenate([rows, more])[kept], keys[kept]
        if (empty := np.flatnonzero(np.isnan(rows).all(axis=0))).size:
            name = self.names[self._numeric[empty[0]]]
            raise ValueError(f"column {name!r} has no value to impute from: fill in its cells")
        return np.nanmedian(rows, axis=0)

    @cached_property
    def _columns(self) -> Columns:
        roles, names = self.roles, self.names
        return Columns(
            categories=[names[c] for c in roles.categories + [c for c in roles.used if c not in self._numeric]],
            numbers=[names[c] for c in roles.used if c in self._numeric],
            text=[names[c] for c in roles.text],
            encoder=self.options.encoder,
            mark_gaps=self.options.missing is not Missing.IMPUTE,
        )

    def _features_as_table(self, features: dict[int, pa.Array]) -> pa.Table:
        names = (self._model and self._model.names) or [self.names[column] for column in features]
        return pa.table([*features.values()], names)

    def _table(
        self, block: Block, features: dict[int, pa.Array], y: NDArray[Any], keep: NDArray[np.bool_]
    ) -> Table:
        roles, names = self.roles, self.names
        table = Table(
            self._features_as_table(features),
            None if self._model else self._columns,
            y,
            tuple(names[c] for c in roles.labels),
            {names[c]: self.labels(block, c) for c in roles.apart},
            {names[c]: block.columns[c] for c in roles.present},
            tuple(names[c] for c in roles.present if c not in features and c not in roles.labels),
            block.row_numbers,
        )
        table = table if keep.all() else table.take(np.flatnonzero(keep))
        if y.ndim == 1 and all(isinstance(label, int) for label in set(table.y)):
            return replace(table, y=table.y.astype(np.int64))
        return table
