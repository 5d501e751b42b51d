"""Checked matrices that remember what formulas derive from them, so that a shared base is decomposed once."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.linalg.definite import Definite, require_definite
from rgml_numba.linalg.eigen import compose, gram_spectrum
from rgml_numba.linalg.gram_functions import gram_log
from rgml_numba.linalg.hermitian import adjoint

FIELDS = "matrices", "factor", "inverse_factor", "condition"
_SHARED_CELLS = 1 << 18


class Operand:
    """A stack of positive definite matrices."""

    __slots__ = "_derived", "_index", "_last", "_source"

    def __init__(self, source: "Definite | Operand", index: Any = None) -> None:
        self._source, self._index = source, index
        self._derived: dict[Callable[[Operand], Floats], Floats] = {}
        self._last: tuple[Any, Any] = None, None

    @staticmethod
    def checked(stack: Floats, name: str, precision: float = DOUBLE) -> "Operand":
        return Operand(require_definite(stack, name, precision, FIELDS))

    def take(self, index: Ints) -> "Operand":
        """These of the matrices. What is derived from them is derived once, for all of the stack."""
        return Operand(self, index)

    def derive(self, function: Callable[["Operand"], Floats]) -> Floats:
        """`function(self)`, which has an entry for each matrix. It is shared, so do not write to it."""
        if (found := self._derived.get(function)) is None:
            if isinstance(self._source, Operand):
                found = _take(self._source.derive(function), self._index)
            else:
                # One layout on either route, since BLAS rounds a transposed product differently.
                found = np.ascontiguousarray(function(self))
            self._derived[function] = found
        return found

    def derive_each(self, function: Callable[..., Floats], *arguments: Any) -> Iterator[Floats]:
        """`function(matrix, *arguments)` for each matrix in turn. Results are large, so only one is kept."""
        source, index = self, np.arange(len(self.condition))
        while isinstance(source._source, Operand):
            source, index = source._source, source._index[index]
        for k in index:
            key, found = source._last
            if key != (function, k):
                found = function(source.take(np.array([k])), *arguments)
                source._last = (function, k), found
            yield found

    def _field(self, name: str) -> Floats:
        source = self._source
        return _take(source._field(name), self._index) if isinstance(source, Operand) else getattr(source, name)

    @property
    def matrices(self) -> Floats:
        return self._field("matrices")

    @property
    def factor(self) -> Floats:
        return self._field("factor")

    @property
    def inverse_factor(self) -> Floats:
        return self._field("inverse_factor")

    @property
    def condition(self) -> Floats:
        return self._field("condition")

    @property
    def parts(self) -> Definite:
        if isinstance(self._source, Definite):
            return self._source
        whole, index = self._source.parts, self._index
        matrices, factor, inverse = [_take(stack, index) for stack in whole[:3]]
        return Definite(
            matrices, factor, inverse, whole.log_determinant, whole.condition[index], whole.precision
        )

    @property
    def precision(self) -> float:
        return self._source.precision

    @property
    def values(self) -> Floats:
        """The eigenvalues, each accurate relative to itself."""
        return self.derive(_values)

    @property
    def vectors(self) -> Floats:
        """The eigenvectors, as rows."""
        return self.derive(_vectors)

    @property
    def columns(self) -> Floats:
        """The eigenvectors' adjoint, which is their inverse."""
        return self.derive(_columns)

    def turned(self, symmetric: Floats) -> Floats:
        """These matrices in the eigenvectors."""
        return self.vectors @ symmetric @ self.columns

    def turned_back(self, symmetric: Floats) -> Floats:
        """The inverse of `turned`. Both are symmetric only up to rounding."""
        return self.columns @ symmetric @ self.vectors

    @property
    def logarithm(self) -> Floats:
        return self.derive(_logarithm)

    @property
    def inverse_root(self) -> Floats:
        return self.derive(_inverse_root)


def _take(stack: Floats, index: Ints) -> Floats:
    """A matrix that all items share is not copied for each."""
    if len(stack) > 1 or stack.ndim < 3:
        return stack.take(index, axis=0)
    return np.ndarray((len(index), *stack.shape[1:]), stack.dtype, stack, 0, (0, *stack.strides[1:]))


def _values(a: Operand) -> Floats:
    values, vectors = gram_spectrum(a.factor, a.matrices)
    a._derived[_vectors] = np.ascontiguousarray(vectors)
    return values


def _vectors(a: Operand) -> Floats:
    a.derive(_values)
    return a._derived[_vectors]


def _columns(a: Operand) -> Floats:
    return adjoint(a.vectors)


def _logarithm(a: Operand) -> Floats:
    return gram_log(a.factor, a.matrices)


def _inverse_root(a: Operand) -> Floats:
    return compose(a.vectors, 1 / np.sqrt(a.values))


def all_of(batch: Batch, shape: tuple[int, ...], count: int) -> Operand:
    """A small batch, broadcast to this shape of `count` items. Its errors name no matrix."""
    stack = np.ascontiguousarray(batch.array, batch.dtype).reshape(-1, p := batch.p, p)
    whole = Operand.checked(stack, batch.name, batch.precision)
    if len(stack) == count:
        return whole
    return whole.take(np.zeros(count, np.int64) if len(stack) == 1 else batch.positions(shape, slice(0, count)))


def operands(batch: Batch, uses: int = 0) -> Callable[[Ints], Operand]:
    """A function from positions in a batch to its checked matrices. It will be asked for `uses` in all."""

    def each(chosen: Ints) -> Operand:
        return Operand(batch.definite(chosen, FIELDS))

    def distinct(chosen: Ints) -> Operand:
        positions, index = np.unique(chosen, return_inverse=True)
        return each(positions).take(index)

    if batch.count >= uses:
        return each
    if batch.count == 1 or batch.count * batch.p**2 <= _SHARED_CELLS:
        # A bad matrix is met again in its own run, which names it.
        with suppress(ValueError):
            return each(np.arange(batch.count)).take
    return distinct
