"""Arguments and options that several commands share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from rgml_numba.io.tables.options import Missing, Options


def option(metavar: str | None, text: str, *names: str, **settings: Any) -> Any:
    """An option with the word that stands for its value, and its help."""
    return typer.Option(*names, metavar=metavar, help=text, **settings)


def _file(path: Path | None) -> Path | None:
    return None if str(path) == "-" else path


_reading = partial(option, rich_help_panel="Reading DATA")
_FORMATS = "A .csv, .tsv, .xlsx or .parquet file. Default: CSV on standard output."

Model: TypeAlias = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A file written by rgml fit or rg.save.")
]
Output: TypeAlias = Annotated[Path | None, option("OUT", _FORMATS, "--output", "-o", callback=_file)]
Seed: TypeAlias = Annotated[int, option("N", "The same seed gives the same result.", min=0)]
Json: TypeAlias = Annotated[bool, option(None, "Print the result as JSON.", "--json")]
ChunkRows: TypeAlias = Annotated[
    int | None, option("N", "Rows to read at a time. Default: about a million cells.", min=1)
]


@dataclass(frozen=True)
class Data:
    """A file or a built-in name, and how to read it. The app fills in a parameter of this type."""

    source: str
    options: Options

    def having(self, **options: Any) -> "Data":
        """The same table, read with these options changed."""
        return Data(self.source, replace(self.options, **options))


def data_from_options(
    source: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A CSV, TSV, space-separated, xlsx, Parquet or npz file, or a built-in name such as wine.",
        ),
    ],
    label: Annotated[
        str | None,
        _reading("COL", "The column of labels: a name, or a position (1 is the first, -1 the last)."),
    ] = None,
    ignore: Annotated[
        list[str] | None, _reading("COL,...", "Columns that are not features. Ids never are.")
    ] = None,
    use: Annotated[
        list[str] | None, _reading("COL,...", "Columns that look like ids but are features.")
    ] = None,
    category: Annotated[
        list[str] | None,
        _reading("COL,...", "Columns that are categories, though they look like numbers or ids."),
    ] = None,
    text: Annotated[list[str] | None, _reading("COL,...", "Columns of free text to use as features.")] = None,
    date: Annotated[
        list[str] | None,
        _reading("COL[=ORDER]", "A column of dates, in the order dmy, mdy or ymd if its cells do not show it."),
    ] = None,
    encoder: Annotated[
        str | None, _reading("NAME", "A sentence-transformers model or folder for text. Default: TF-IDF.")
    ] = None,
    missing: Annotated[
        Missing | None,
        _reading(
            None, "Refuse gaps, drop their rows, or impute the training medians. Default: fill and mark them."
        ),
    ] = None,
    gap: Annotated[
        list[str] | None, _reading("TEXT", "A cell that stands for no value, such as -999. It may be repeated.")
    ] = None,
    header: Annotated[int | None, _reading("LINE", "The line of column names, or 0 for none.", min=0)] = None,
    separator: Annotated[
        str | None, _reading("CHAR", "What separates cells: a character, tab or space.")
    ] = None,
    unquoted: Annotated[bool, _reading(None, "Quotes are ordinary characters.", "--unquoted")] = False,
    decimal: Annotated[str | None, _reading("MARK", "The decimal mark: a point or a comma.")] = None,
    encoding: Annotated[
        str | None, _reading("NAME", "That of a text file, if it is not found rightly.")
    ] = None,
    sheet: Annotated[
        str | None, _reading("NAME", "The sheet of a workbook, or the array of an npz file.")
    ] = None,
) -> Data:
    """Its signature is what a `Data` parameter stands for on the command line."""
    given = {name: value for name, value in locals().items() if name != "source" and value is not None}
    fields: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
    return Data(source, Options(**fields))


def split_list(values: Iterable[str] | None) -> list[str]:
    """The items of an option that may be repeated or separated by commas."""
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]
