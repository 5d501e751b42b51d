"""What every file format is turned into: named columns of cells, a block of rows at a time."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from rgml_numba.core.values import Ints


@dataclass(frozen=True)
class Block:
    """Some rows, and their numbers in the file."""

    columns: Sequence[pa.Array]
    row_numbers: Ints


@dataclass(frozen=True)
class Source:
    """A table that can be read many times.

    `blocks(n)` yields 1 to n rows at a time, each time with the share of the file that has been read.
    """

    header: tuple[str, ...]
    """One name for each column, empty where the file gives none."""
    blocks: Callable[[int], Iterator[tuple[Block, float]]]
    format: Literal["text", "xlsx", "parquet", "arrays"]
    separator: str | None = None
    encoding: str | None = None
    unquoted: bool = False
    sheet: str | None = None
    pointed: frozenset[int] = frozenset()
    """The columns in which a sheet has fractions of its own, which are written with a point."""
    notes: tuple[str, ...] = ()
    most_features: int | None = None
    """Only this many columns, the first, can be features."""
    index: tuple[str, ...] = ()
    """The columns that the file itself marks as a data frame's index."""

    @property
    def unit(self) -> str:
        """What a row number is called in messages."""
        return "line" if self.format == "text" else "row"


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """The libraries raise errors of a dozen types on a damaged file."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind} ({error})") from None


def name_key(name: str) -> str:
    """A name without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
