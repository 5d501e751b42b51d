"""X as the matrix that a method sees: learning how to read a training table, and reading later ones alike."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.limits import require_memory
from rgml_numba.core.validation import row_blocks
from rgml_numba.core.values import Floats, Rows
from rgml_numba.data import guards
from rgml_numba.data.columns.amounts import with_numbers
from rgml_numba.data.columns.cells import Cells, Notation
from rgml_numba.data.columns.choosing import fit_schema
from rgml_numba.data.columns.drift import notify_of_drift
from rgml_numba.data.columns.frames import is_frame, names_of, read_array, read_frame
from rgml_numba.data.columns.gap_marks import marks_by_column, notify_of_marks
from rgml_numba.data.columns.kinds import are_quantities
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.records import are_dicts, as_later_table, read_records
from rgml_numba.data.columns.reduction import Reduction, as_sparse_rows, fit_reduction, is_sparse
from rgml_numba.data.columns.schema import Schema, encode, with_drawn_levels
from rgml_numba.data.notices import listed, notify
from rgml_numba.data.profile import MANY_ROWS, Profile, profile_of
from rgml_numba.data.rows import as_finite_rows, as_rows, complex_error, require_width

WIDEST_DENSE = 1024
"""A sparse matrix with more columns than this is reduced."""

_STORED_INDEX = re.compile(r"__index_level_\d+__")
_NO_CHOICES = Columns()


def as_source(X: Any, columns: Any = None) -> Any:
    """X parsed once, as an array, a CSR matrix or `Cells`. Each has a `shape`, and `[rows]` selects rows."""
    if columns is not None and not isinstance(columns, Columns | Schema | Reduction):
        raise ValueError(f"columns must be rg.Columns(...) or a model's schema, not {columns!r:.100}")
    if is_frame(X):
        cells = read_frame(X)
        for name, kind in zip(cells.header.names, getattr(X, "dtypes", ()), strict=False):
            if getattr(kind, "kind", None) == "c" and name not in ignored_by(columns, cells):
                raise complex_error(f"column {name!r} of X")
        return cells
    if are_dicts(X):
        return read_records(X)
    if is_sparse(X):
        X = as_sparse_rows(X)
        if X.shape[1] <= WIDEST_DENSE and not isinstance(columns, Reduction):
            return as_source(_dense(X), columns)
        if not isinstance(columns, Reduction | None) and columns != _NO_CHOICES:
            raise ValueError("a wide sparse matrix is reduced as a whole, so it takes no columns=")
        return X
    if isinstance(columns, Schema):
        return _laid_out(columns, X)
    if not isinstance(columns, Columns):
        return as_rows(X)
    cells = read_array(X)
    if _is_of_numbers(X, cells):
        if columns == _NO_CHOICES:
            return cells.values
        require_values(cells, columns, gaps=False)
    return cells


def _is_of_numbers(X: Any, cells: Cells) -> bool:
    """Whether X is a plain array, in which a NaN is an error and not a gap."""
    return cells.header.is_numeric and getattr(X, "dtype", None) != np.dtype(object)


def learn(
    source: Any, columns: Any = None, y: Any = None, weights: Floats | None = None
) -> tuple[Rows, dict[str, Any]]:
    """A training table's matrix, in which `y` has no part, and the fields of `Model` on how it was read."""
    schema = columns if isinstance(columns, Schema | Reduction) else None
    if isinstance(schema, Reduction) or is_sparse(source):
        schema = schema if isinstance(schema, Reduction) else fit_reduction(source)
        X = _reduced(schema, source)
    elif not isinstance(source, Cells):
        notify_of_marks(X := as_finite_rows(source))
    elif schema is None and (numbers := plain_numbers(source, columns or _NO_CHOICES)) is not None:
        return _learn_plain(numbers, y, weights)
    else:
        schema, cells = (schema, source) if schema else fit_schema(source, columns or _NO_CHOICES)
        return _learn_mixed(schema, cells, y, weights)
    return X, {"schema": schema, "profile": profile_of(X, y, weights)}


def ignored_by(columns: Any, cells: Cells) -> set[str]:
    """The columns that `Columns` or a schema leaves out."""
    if isinstance(columns, Schema):
        return set(cells.header.names) - set(columns.names)
    return set(getattr(columns, "ignore", ()))


def require_values(cells: Cells, columns: Any, gaps: bool) -> None:
    """Raise at the first infinity, or NaN unless there may be `gaps`, in a column that is not ignored."""
    names, unused = cells.header.names, ignored_by(columns, cells)
    bad = np.isinf(cells.values) if gaps else ~np.isfinite(cells.values)
    if (bad := bad & [name not in unused for name in names]).any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        value = "NaN" if np.isnan(cells.values[row, column]) else "infinity"
        raise ValueError(f"X holds {value} at row {row}, column {names[column]!r}")


def plain_numbers(cells: Cells, columns: Columns) -> Cells | None:
    """The columns in use, if they are quantities with no gap, and later tables need no schema."""
    names = cells.header.names
    said = columns.categories, columns.text, columns.encoder, columns.dates, columns.gaps, columns.decimal
    if cells.header.notations or any(said) or (columns.ignore and not cells.header.named):
        return None
    if columns is not _NO_CHOICES or "__index_level_" in "".join(names):
        indexes = {*filter(_STORED_INDEX.fullmatch, names)}
        unused = indexes.union(columns._roles(names)).difference(columns.numbers)
        cells = cells.select(names := tuple(name for name in names if name not in unused))
    if not (names and cells.header.is_numeric and _is_finite(cells.values)):
        return None
    has_marks = any(names[j] not in columns.numbers for j in marks_by_column(cells.values))
    return cells if not has_marks and are_quantities(cells, columns.numbers) else None


def _is_finite(values: NDArray[Any]) -> bool:
    return values.dtype.kind != "f" or all(np.isfinite(values[block]).all() for block in row_blocks(values))


def _as_floats(cells: Cells) -> Rows:
    return cells.values if cells.values.dtype.kind == "f" else cells.values.astype(np.float64)


def _learn_plain(cells: Cells, y: Any, weights: Floats | None) -> tuple[Rows, dict[str, Any]]:
    X, names = _as_floats(cells), cells.header.names
    guards.notify_of_leaks(cells, y)
    profile = profile_of(X, y, weights, names, range(len(names)))
    return X, {"feature_names": names if cells.header.named else None, "profile": profile}


def _learn_mixed(schema: Schema, cells: Cells, y: Any, weights: Floats | None) -> tuple[Rows, dict[str, Any]]:
    X = with_drawn_levels(schema, encode(schema, cells := _matched(cells, schema.names)))
    guards.notify_of_leaks(cells, y)
    profile = profile_of(X, y, weights, *schema._measurements, MANY_ROWS).settled()
    return X, {
        "feature_names": schema.names if cells.header.named else None,
        "schema": schema,
        "profile": profile,
    }


def read_as(model: object, X: Any) -> Rows:
    """A later table's matrix. Frames and records are matched by name, and an array's columns by position."""
    schema, profile = getattr(model, "schema", None), getattr(model, "profile", None)
    if isinstance(schema, Reduction):
        return _reduced(schema, X)
    if is_sparse(X):
        X = _dense(as_sparse_rows(X))
    if isinstance(schema, Schema):
        X = as_later_table(X, schema.names, len(schema.names) == 1 and schema.encodings[0].kind == "text")
        if not isinstance(X, Cells):
            X = read_frame(X, _wanted(X, schema.names)) if is_frame(X) else _laid_out(schema, X)
        return _read_mixed(X, schema, profile) if isinstance(X, Cells) else as_finite_rows(X)
    names = getattr(model, "feature_names", None)
    X = as_later_table(X, names or (), False)
    return _read_plain(X, names, profile) if is_frame(X) else as_finite_rows(X)


def _read_mixed(cells: Cells, schema: Schema, profile: Profile | None) -> Rows:
    X, (names, places) = encode(schema, _matched(cells, schema.names)), schema._measurements
    if profile is not None and profile.names == names:
        notify_of_drift(profile, X, places)
    return X


def _read_plain(frame: Any, feature_names: tuple[str, ...] | None, profile: Profile | None) -> Rows:
    if not (names := feature_names or (profile and profile.names)):
        cells = read_frame(frame)
        return _numbers(cells.select([n for n in cells.header.names if not _STORED_INDEX.fullmatch(n)]), None)
    profile = profile if profile is not None and len(profile.names) == len(names) else None
    X = _numbers(_matched(read_frame(frame, _wanted(frame, names)), names, feature_names is not None), profile)
    if profile is not None:
        notify_of_drift(profile, X)
    return X


def _wanted(X: Any, names: tuple[str, ...]) -> set[str] | None:
    """The columns that are worth reading, or None for all."""
    return wanted if (wanted := set(names)) <= set(names_of(X)[0]) else None


def _matched(cells: Cells, wanted: tuple[str, ...], named: bool = True) -> Cells:
    """The wanted columns by name or, where one side has no names of its own, by position."""
    if (header := cells.header).names == wanted:
        return cells
    present = set(header.names)
    if not (missing := [name for name in wanted if name not in present]):
        return cells.select(wanted)
    if header.named and named:
        raise ValueError(f"X lacks columns that the model was fitted on: {', '.join(missing)}")
    require_width(cells, len(wanted))
    if len(missing) < len(wanted):
        notify(f"X lacks the columns {listed(missing)}, so all its columns are matched by position")
    return _renamed(cells, wanted)


def _renamed(cells: Cells, names: tuple[str, ...]) -> Cells:
    return Cells(replace(cells.header, names=names), cells.values)


def _laid_out(schema: Schema, X: Any) -> Any:
    """An array as the training table's columns, or those in use. One that is encoded already stays so."""
    cells = read_array(X)
    layouts = [names for names in (schema.header, schema.names) if len(names) == cells.shape[1]]
    may_be_raw = layouts and all(encoding.reads_numbers for encoding in schema.encodings)
    if _is_of_numbers(X, cells) and cells.shape[1] == schema.width and not may_be_raw:
        return cells.values
    if not layouts:
        require_width(cells, len(schema.header))
    cells = _renamed(cells, layouts[0])
    if _is_of_numbers(X, cells):
        require_values(cells, schema, gaps=False)
    return cells


def _numbers(cells: Cells, profile: Profile | None) -> Rows:
    """A frame for a model of plain numbers. Gaps get the training medians, if the model has them."""
    if cells.header.is_numeric and _is_finite(cells.values):
        return _as_floats(cells)
    X = with_numbers(cells, plain_notations(cells.header.names, profile)).values
    if profile is None:
        require_values(Cells(cells.header, X), None, gaps=False)
        return X
    gaps = np.isnan(X)
    for name in np.compress(gaps.any(axis=0), profile.names).tolist():
        notify(f"column {name!r} had no gaps in training; its gaps get the training median", ("gaps", name))
    return np.where(gaps, profile.medians, X)


def plain_notations(names: tuple[str, ...], profile: Profile | None) -> dict[str, Notation]:
    """How a model with no schema reads text. Its profile may know how large the numbers were."""
    if profile is None or len(profile.names) != len(names):
        return dict.fromkeys(names, Notation(unit=None))
    sizes = np.abs(profile.landmarks[:3]).max(axis=0).tolist()
    return {name: Notation(unit=None, largest=size) for name, size in zip(names, sizes, strict=True)}


def _reduced(reduction: Reduction, X: Any) -> Rows:
    if not is_sparse(X):
        from scipy.sparse import csr_array

        X = as_finite_rows(X)
        if X.shape[1] == reduction.width != reduction.n_columns:
            return X  # type: ignore[no-any-return]
        X = csr_array(X.astype(np.float64, copy=False))
    require_memory(8.0 * X.shape[0] * reduction.width, f"Reducing {X.shape[0]:,} rows", "use fewer at a time")
    return reduction.apply(as_sparse_rows(X))


def _dense(X: Any) -> Rows:
    require_memory(8.0 * X.shape[0] * X.shape[1], f"A dense copy of {X.shape[0]:,} rows", "use fewer at a time")
    return np.asarray(X.toarray())
