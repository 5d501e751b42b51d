"""A table's labels as the `y` of a fit."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.limits import require_memory
from rgml_numba.data.supervision.targets import Continuous, Hierarchy, MultiLabel
from rgml_numba.io.tables.options import Target


def as_supervision(y: NDArray[Any], target: Target) -> Any:
    """Classes as they are. One column may hold a whole path, as in animal/cat, or a list of tags, as in a;b."""
    if target is Target.CLASSES:
        return y
    is_single = y.shape[1] == 1
    if target is Target.CONTINUOUS:
        return Continuous(y[:, 0] if is_single else y)
    if target is Target.HIERARCHY:
        return Hierarchy([_items(path, "[/>|]") for path in y[:, 0]] if is_single else y)
    return MultiLabel(_indicator([_items(tags, "[,;|]") for tags in y[:, 0]]) if is_single else y)


def _items(cell: object, separators: str) -> list[str]:
    """Brackets and quotes are dropped, since a list from Parquet or pandas reads ['a', 'b']."""
    return [item for part in re.split(separators, str(cell)) if (item := part.strip(" []'\""))]


def _indicator(rows: list[list[str]]) -> NDArray[np.bool_]:
    columns = {tag: column for column, tag in enumerate(sorted({tag for tags in rows for tag in tags}))}
    require_memory(len(rows) * len(columns), f"{len(columns):,} different tags", "check --label")
    indicator = np.zeros((len(rows), len(columns)), dtype=np.bool_)
    for row, tags in enumerate(rows):
        indicator[row, [columns[tag] for tag in tags]] = True
    return indicator
