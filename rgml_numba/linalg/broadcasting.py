"""Functions of pairs of matrices over users' arrays: broadcast, a run at a time, and naming a bad matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.limits import require_features, require_memory
from rgml_numba.core.precision import DOUBLE, precision_of
from rgml_numba.core.validation import require_finite
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg import geodesics
from rgml_numba.linalg.definite import Definite, require_definite
from rgml_numba.linalg.eigensolvers import QL, eigensolver
from rgml_numba.linalg.fused_distance import is_fused, quick_distances
from rgml_numba.linalg.hermitian import double_of
from rgml_numba.linalg.runs import in_runs
from rgml_numba.linalg.shapes import as_squares


@dataclass(slots=True)
class Batch:
    """An argument as it came, with any strides and precision. Its values are not yet checked.

    A matrix's position counts along the leading axes, as if they were flat. Unless the first batch of a call is
    `strict`, a bad matrix gives NaN instead of an error.
    """

    array: NDArray[Any]
    name: str
    strict: bool = True
    precision: float = DOUBLE

    @staticmethod
    def of(matrices: ArrayLike, name: str, leading: int | None = None, strict: bool = True) -> "Batch":
        array = as_squares(matrices, name, leading, may_be_empty=True)
        require_features(array.shape[-1], 80 * array.shape[-1] ** 2, name)
        return Batch(array, name, strict, precision_of(matrices))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[:-2]

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def p(self) -> int:
        return int(self.array.shape[-1])

    @property
    def dtype(self) -> type[Any]:
        """That which its matrices are taken in."""
        return double_of(self.array)

    @property
    def is_plain(self) -> bool:
        """Whether kernels can read it where it lies."""
        return self.array.dtype == self.dtype and (flags := self.array.flags).c_contiguous and flags.aligned

    def positions(self, shape: tuple[int, ...], run: slice) -> Ints:
        """Those of a run of items, once the batch is broadcast to this shape."""
        if self.shape == shape:
            return np.arange(run.start, run.stop)
        if self.count == 1:
            return np.zeros(run.stop - run.start, np.int64)
        places = np.unravel_index(np.arange(run.start, run.stop), (1, *shape))[-1 - len(self.shape) :]
        # Clipping stays at the start of each axis that is broadcast.
        return np.ravel_multi_index(places, (1, *self.shape), mode="clip")

    def take(self, chosen: Ints) -> Floats:
        """A stack of the matrices at these positions."""
        array = self.array if self.shape else self.array[None]
        index = chosen if array.ndim == 3 else np.unravel_index(chosen, self.shape)
        return np.ascontiguousarray(array[index], self.dtype)

    def locate(self, chosen: Ints, dtype: type[Any]) -> tuple[Floats, Ints]:
        """A stack and where in it those matrices are, with no copy if none is needed."""
        if self.is_plain and dtype is self.dtype:
            return self.array.reshape(-1, self.p, self.p), chosen
        return np.asarray(self.take(chosen), dtype), np.arange(len(chosen))

    def label(self, position: int) -> str:
        """One matrix, in words."""
        index = tuple(map(int, np.unravel_index(position, self.shape)))
        return f"matrix {index[0] if len(index) == 1 else index} of {self.name}" if index else self.name

    def named(self, chosen: Ints) -> tuple[Floats, str]:
        """Those matrices, and a name that is right if there is only one."""
        return self.take(chosen), self.label(chosen[0]) if len(chosen) == 1 else self.name

    def finite(self, chosen: Ints) -> tuple[Floats, str]:
        stack, name = self.named(chosen)
        require_finite(stack if len(stack) > 1 else stack[0], name)
        return stack, name

    def definite(self, chosen: Ints, only: tuple[str, ...] = Definite._fields) -> Definite:
        return require_definite(*self.named(chosen), self.precision, only)


def require_alike(a: Batch, b: Batch) -> None:
    """Both must hold matrices of one size."""
    if a.p != b.p:
        raise ValueError(f"{a.name} holds {a.p}×{a.p} matrices, but {b.name} holds {b.p}×{b.p}")


def common_shape(*batches: Batch) -> tuple[int, ...]:
    """The leading axes of the result."""
    require_alike(*batches[:2])
    if len(shapes := {batch.shape for batch in batches}) == 1:
        return shapes.pop()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        given = ", ".join(f"{batch.shape} for {batch.name}" for batch in batches)
        raise ValueError(f"the leading shapes do not broadcast: {given}") from None


def allocate(shape: tuple[int, ...], dtype: type[Any] = np.float64) -> Floats:
    """Room for a result, if there is memory for it."""
    size = (16 if dtype is np.complex128 else 8) * math.prod(shape)
    require_memory(size, f"a result of shape {shape}", "pass fewer matrices at a time")
    return np.empty(shape, dtype)


def run_distances(measure: Callable[[slice], None], count: int, a: Batch, b: Batch) -> None:
    """Call `measure` on runs that cover `count` pairs of these batches."""
    p, in_lanes = a.p, is_fused(a.p, double_of(a.array, b.array))
    cells = 8 if a.is_plain and b.is_plain and a.dtype is b.dtype else 8 + 2 * p * p
    with blas_guard(not in_lanes):
        in_runs(measure, count, 50 + 3 * p * p + p**3 // 8, cells, in_lanes)


def measure_pairs(a: Batch, left: Ints, b: Batch, right: Ints, out: Floats) -> None:
    """The distances of some pairs: by the fused kernel, and by the general route where that declines."""
    if not is_fused(a.p, dtype := double_of(a.array, b.array)):
        out[:] = math.nan
    elif quick_distances(*a.locate(left, dtype), *b.locate(right, dtype), out, (a.precision, b.precision)):
        return
    declined = np.flatnonzero(np.isnan(out))

    def exact(i: Ints, j: Ints) -> Floats:
        return geodesics.distances(a.definite(i), b.definite(j))

    def general(run: slice) -> None:
        chosen, found = declined[run], np.empty(run.stop - run.start)
        fill_items(found, exact, (a, b), left[chosen], right[chosen])
        out[chosen] = found

    run_matrices(general, len(declined), a.p)


def require_all_definite(batch: Batch, chosen: Ints) -> Floats:
    """Raise at the first chosen matrix that is not positive definite. Returns the `rounding` of each."""
    roundings = np.empty(len(chosen))

    def check(run: slice) -> None:
        fill_items(
            roundings[run], lambda i: batch.definite(i, ("condition",)).rounding(), (batch,), chosen[run]
        )

    run_matrices(check, len(chosen), batch.p)
    return roundings


def run_matrices(function: Callable[[slice], None], count: int, p: int) -> None:
    """Call `function` on runs that cover `count` items, each of which decomposes a p×p matrix or so."""
    with blas_guard(not (in_lanes := eigensolver(p) == QL)):
        # A wide run has a dozen temporaries, which must stay small enough for the allocator to keep.
        in_runs(function, count, 300 + 10 * p * p + p**3 // 2, (2 if in_lanes else 8) * p * p, in_lanes)


def fill_items(
    out: Floats, function: Callable[..., Floats], batches: tuple[Batch, ...], *positions: Ints
) -> None:
    """out = `function(*positions)`. If that fails the items are halved, until the failure is one item's own."""
    try:
        with np.errstate(all="ignore"):
            out[:] = function(*positions)
        return
    except ValueError as error:
        cause = str(error)
    if len(out) > 1:
        for half in slice(len(out) // 2), slice(len(out) // 2, None):
            fill_items(out[half], function, batches, *(chosen[half] for chosen in positions))
    elif batches[0].strict:
        names = [batch.label(chosen[0]) for batch, chosen in zip(batches[:2], positions, strict=False)]
        raise ValueError(cause if cause.startswith(tuple(names)) else f"for {' and '.join(names)}, {cause}")
    else:
        out[:] = math.nan
