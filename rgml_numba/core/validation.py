"""Checks of users' input. Each failure is a ValueError that names the cause; rows and columns count from 0."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.values import Floats, Seed, freeze

_BLOCK_CELLS = 1 << 19
_QUOTED = re.compile(r'"[^"\n]*"')
_UNORDERED = re.compile(
    r"(?m)^ *([A-Z]* ?JOIN\b|(AGGREGATE|UNIQUE|SORT BY)(?!.*maintain_order: true))|maintain_order: false"
    r"|\.(shuffle|sample|unique|value_counts|mode)\("
)
"""The steps of a polars plan that promise no order of rows. A plan does not show whether a join keeps one."""


def in_memory(values: Any, name: str = "X") -> Any:
    """A tensor, a list of tensors or a lazy frame in a form that NumPy can read. Anything else is itself.

    What NumPy would read wrongly is refused: masked values, and rows that come in no fixed order.
    """
    if hasattr(type(values), "detach"):
        values = values.detach().cpu().resolve_conj()
        return values.float() if values.is_floating_point() and values.itemsize < 4 else values
    if isinstance(values, list | tuple) and values and hasattr(type(values[0]), "detach"):
        return [np.asarray(in_memory(item)).tolist() for item in values]
    if (index := _first_masked(values)) is not None:
        where = f" at {place(index)}" if index else ""
        raise ValueError(f"{name} has a missing (masked) value{where}: fill or drop such cells")
    require_fixed_order(values, name)
    return values.collect() if hasattr(type(values), "collect") else values


def _first_masked(values: Any) -> tuple[Any, ...] | None:
    """The index of the first masked cell, however deep in lists its array lies."""
    if isinstance(values, np.ma.MaskedArray):
        return tuple(np.argwhere(values.mask)[0]) if np.ma.is_masked(values) else None
    if not isinstance(values, Sequence) or isinstance(values, str | bytes | range) or not values:
        return None
    # Looking a level at a time takes no step of Python for each row.
    level, kinds = values, set(map(type, values))
    while kinds and kinds <= {list, tuple}:
        kinds = set(map(type, level := list(chain.from_iterable(level))))
    if not any(issubclass(kind, np.ma.MaskedArray | list | tuple) for kind in kinds):
        return None
    return next(((i, *rest) for i, rest in enumerate(map(_first_masked, values)) if rest is not None), None)


def require_fixed_order(values: Any, name: str = "X") -> None:
    """Raise for a lazy collection whose rows may come in another order each time that it is computed."""
    if hasattr(type(values), "__dask_graph__") and any(map(is_shuffle_barrier, values.__dask_graph__() or ())):
        raise ValueError(
            "this Dask collection comes out of a shuffle or merge, so on its own its rows would not keep their "
            "order: compute() or persist() the whole frame first, and take X and y from that"
        )
    if not hasattr(type(values), "collect"):
        return
    query = values.to_native() if hasattr(type(values), "to_native") else values
    if type(query).__module__.startswith("polars") and (
        step := _UNORDERED.search(_QUOTED.sub("", query.explain(optimized=False)))
    ):
        raise ValueError(
            f"{name} is a lazy query whose rows may come in another order each time that it runs (its plan has "
            f"{step[0].strip(' .(')}), so they cannot be paired with others: collect() the whole frame once, "
            "and take X and y from that"
        )


def is_shuffle_barrier(key: object) -> bool:
    """Whether at this Dask task a shuffle waits for its rows, which it keeps in their order of arrival."""
    return "barrier" in str(key)


def as_numbers(values: ArrayLike, name: str, allow_complex: bool = False) -> NDArray[Any]:
    """An array of any precision and layout, not copied if it already is one."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    if hasattr(values, "toarray"):
        raise ValueError(f"{name} is sparse; pass a dense array, such as {name}.toarray()")
    values = in_memory(values, name)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: its rows differ in length") from error
    if array.dtype.kind in ("fiubc" if allow_complex else "fiub"):
        return array
    if array.dtype.kind not in "OUS":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        index = next(index for index, cell in np.ndenumerate(array) if not _is_number(cell))
        raise ValueError(f"{name} holds {array[index]!r}, which is not a number, at {place(index)}") from None


def as_floats(values: ArrayLike, name: str) -> Floats:
    """A finite, C-ordered float64 array of any shape. It may be the caller's own, so do not write to it."""
    array = np.asarray(as_numbers(values, name), dtype=np.float64, order="C")
    require_finite(array, name)
    return array


def as_frozen(values: ArrayLike, name: str, *shape: int | None) -> Floats:
    """A value's own finite, read-only float64 array of this shape, in which None stands for any length."""
    array = as_floats(values, name)
    if array.ndim != len(shape) or any(
        want not in (None, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        raise ValueError(f"{name} must have shape ({wanted}), but has shape {array.shape}")
    return freeze(array.copy()) if array.flags.writeable else array


def row_blocks(array: NDArray[Any]) -> Iterator[slice]:
    """Runs of rows that are small enough to convert or scan without a copy of the whole."""
    step = max(1, _BLOCK_CELLS * len(array) // max(1, array.size))
    return (slice(start, start + step) for start in range(0, len(array), step))


def require_finite(array: NDArray[Any], name: str) -> None:
    """Raise at the first NaN or infinity."""
    if array.size <= _BLOCK_CELLS and np.count_nonzero(np.isfinite(array)) == array.size:
        return
    array = np.atleast_1d(array)
    for block in row_blocks(array):
        finite = np.isfinite(array[block])
        if not finite.all():
            first, *rest = np.unravel_index(np.argmin(finite), finite.shape)
            index = (first + block.start, *rest)
            raise ValueError(
                f"{name} holds {'NaN' if np.isnan(array[index]) else 'infinity'} at {place(index)}"
            )


def place(index: tuple[Any, ...]) -> str:
    """An index in words: "row 3, column 1"."""
    words = {1: ("row",), 2: ("row", "column"), 3: ("matrix", "row", "column")}.get(len(index))
    if words is None:
        return f"index {tuple(map(int, index))}"
    return ", ".join(f"{word} {int(position)}" for word, position in zip(words, index, strict=True))


def as_weights(weights: ArrayLike, count: int, name: str = "sample_weight") -> Floats:
    """`count` finite, non-negative weights, not all zero."""
    array = as_floats(weights, name)
    if array.shape == (count, 1):
        array = array[:, 0]
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), but has shape {array.shape}")
    if array.min() < 0:
        raise ValueError(f"{name} is negative at row {int(np.argmin(array))}")
    if not array.any():
        raise ValueError(f"{name} is all zero: at least one weight must be positive")
    return array


def as_real(
    value: object,
    name: str,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> float:
    """A finite float within the given bounds."""
    if isinstance(value, bool) or not isinstance(value, float | Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    number = float(value)
    if number <= above:
        raise ValueError(f"{name} must be {'positive' if above == 0 else f'above {above:g}'}, not {number:g}")
    if number < at_least:
        raise ValueError(f"{name} must be at least {at_least:g}, not {number:g}")
    if number > at_most:
        raise ValueError(f"{name} must be at most {at_most:g}, not {number:g}")
    return number


def as_count(value: object, name: str, *, at_least: int = 1) -> int:
    """An integer of at least `at_least`."""
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < at_least:
        raise ValueError(f"{name} must be an integer of at least {at_least}, not {value!r}")
    return int(value)


def as_generator(seed: Seed) -> "np.random.Generator":
    """The generator itself, or a new one from a non-negative integer."""
    return seed if isinstance(seed, np.random.Generator) else np.random.default_rng(as_seed(seed))


def as_seed(seed: Seed) -> int:
    """A non-negative integer: the seed itself, or one drawn from the generator."""
    if type(seed) is int and seed >= 0:
        return seed
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 62))
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(f"seed must be a non-negative integer or a numpy.random.Generator, not {seed!r}")
    return int(seed)


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True
