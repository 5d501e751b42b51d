"""What a user may say about a table. Each field is the command-line option of the same name."""

from dataclasses import dataclass
from enum import StrEnum


class Missing(StrEnum):
    """What to do with a row that has a missing cell, in place of leaving the gap to the model's schema."""

    REFUSE = "refuse"
    DROP = "drop"
    IMPUTE = "impute"


class Target(StrEnum):
    """What the label's columns hold."""

    CLASSES = "classes"
    CONTINUOUS = "continuous"
    MULTILABEL = "multilabel"
    HIERARCHY = "hierarchy"


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a choice to the reader. Columns are names or positions; positions and lines count from 1."""

    label: str | None = None
    target: Target = Target.CLASSES
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    date: tuple[str, ...] = ()
    encoder: str | None = None
    missing: Missing | None = None
    gap: tuple[str, ...] = ()
    header: int | None = None
    separator: str | None = None
    unquoted: bool = False
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    labelled: bool = True
    """No option: whether the command reads labels at all."""
    apart: tuple[str, ...] = ()
    """No option: columns that the command reads like labels, such as groups. They are never features."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not known; try utf-8, cp1250 or gbk") from None
