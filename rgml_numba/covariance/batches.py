"""A user's windows, under any leading axes, as the kernels read them: a run at a time, in double precision."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_numbers
from rgml_numba.core.values import Floats, Ints
from rgml_numba.covariance.axes import seem_swapped
from rgml_numba.data.notices import notify
from rgml_numba.linalg.hermitian import is_complex

_MOST_CHANNELS = 512
_FEWEST_TIMES = 20
"""Fewer channels than this are unlikely to be times."""

_SAMPLED_CELLS = 1 << 16


@dataclass(frozen=True)
class Windows:
    """A view (..., n, p) of the caller's own array, whose values are not yet checked.

    A window's position counts along the leading axes, as if they were flat. `shape` gives those axes.
    """

    array: NDArray[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(windows: ArrayLike, channels_first: bool, remedy: str = "") -> "Windows":
        """`remedy` is how the caller's user would swap the axes. A `Windows` passes as it is."""
        if isinstance(windows, Windows):
            return windows
        if not isinstance(channels_first, bool | np.bool_):
            raise ValueError(f"channels_first must be True or False, not {channels_first!r}")
        given = as_numbers(windows, "windows", allow_complex=True)
        layout = "(..., channels, times)" if channels_first else "(..., times, channels)"
        if given.ndim < 2 or not (array := given.mT if channels_first else given).shape[-1]:
            raise ValueError(f"windows must have shape {layout}, but has shape {given.shape}")
        shape, (n, p) = array.shape[:-2], array.shape[-2:]
        flat = not shape or given.flags.c_contiguous
        read = Windows(array.reshape(math.prod(shape), n, p) if flat else array, shape)
        if p > _MOST_CHANNELS or (p >= _FEWEST_TIMES and p > n and array.size and seem_swapped(read._sample())):
            doubt = (
                f"an array of shape {given.shape} is read as {layout}, with {p:,} channels and {n:,} times. "
                f"If those axes are swapped, pass {remedy or f'channels_first={not channels_first}'}"
            )
            if p > _MOST_CHANNELS:
                raise ValueError(
                    f"{doubt}. Otherwise it is past the limit of {_MOST_CHANNELS} channels: "
                    "use pooled_covariance on each window"
                )
            notify(doubt)
        return read

    def _sample(self) -> Floats:
        """The real parts of windows from all over the batch."""
        count = min(self.count, max(2, _SAMPLED_CELLS // (self.n * self.p)))
        return self.take(np.linspace(0, self.count - 1, count, dtype=np.int64))[..., :: self.parts]

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def n(self) -> int:
        return int(self.array.shape[-2])

    @property
    def p(self) -> int:
        return int(self.array.shape[-1])

    @property
    def parts(self) -> int:
        """How many real columns each of the p channels takes."""
        return 2 if is_complex(self.array) else 1

    @property
    def is_plain(self) -> bool:
        """Whether `take` makes no copy of a slice."""
        return self.array.ndim == 3 and self.array.dtype == np.float64 and self.array.flags.aligned

    def take(self, chosen: slice | Ints) -> Floats:
        """These windows, as a stack with any strides. Complex rows are laid out as in `circular`."""
        index: Any = chosen
        if self.array.ndim > 3:
            positions = np.arange(*chosen.indices(self.count)) if isinstance(chosen, slice) else chosen
            index = np.unravel_index(positions, self.shape)
        if self.is_plain:
            return np.asarray(self.array[index])
        if self.parts > 1:
            return np.require(self.array[index], np.complex128, ["C", "A"]).view(np.float64)
        return np.require(self.array[index], np.float64, "A")
