"""What a user may say about a table. Each field is the command-line option of the same name."""

from dataclasses import dataclass
from enum import StrEnum


class Missing(StrEnum):
    """What to do with a row that has a missing cell."""

    REFUSE = "refuse"
    DROP = "drop"
    IMPUTE = "impute"


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a choice to the reader. Columns are names or positions; positions and lines count from 1."""

    label: str | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    missing: Missing = Missing.REFUSE
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}")
