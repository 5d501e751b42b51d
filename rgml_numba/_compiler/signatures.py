"""The annotations of kernels, which are types to mypy and to Numba alike."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_origin

import numpy as np
from numba import types
from numba.extending import intrinsic, models, register_model

from rgml_numba._compiler.pointers import POINTER_WORDS, pointer_to

_Class = TypeVar("_Class", bound=type)
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def signature_of(function: Callable[..., Any]) -> tuple[Any, ...] | None:
    """The Numba types of the parameters, or None if any annotation has no such type."""
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    signature = tuple(map(numba_type, hints))
    return None if any(item is None for item in signature) else signature


def struct(declaration: _Class) -> _Class:
    """Make a class's annotations the fields of a mutable record, which kernels pass by reference."""
    fields, size = [], 0
    for name, hint in declaration.__annotations__.items():
        kind = numba_type(hint)
        fields.append((name, {"type": kind, "offset": size}))
        size += 8 * _words(kind)
    declaration.record = _Struct(fields, size, aligned=True)  # type: ignore[attr-defined]
    return declaration


def reader_of(declaration: Any) -> Any:
    """A function by which compiled code gets the `struct` that lives at an address."""

    def read(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(declaration.record))

        return declaration.record(types.int64), generate

    return intrinsic(read)


def size_of(declaration: Any) -> int:
    """How many float64 values a `struct` takes, in whole cache lines."""
    return (int(declaration.record.size) + 63) // 64 * 8


class _Struct(types.Record):  # type: ignore[misc]
    """A record whose fields may be pointers and tuples, which NumPy sees as plain bytes."""

    @property
    def dtype(self) -> Any:
        return np.dtype((np.void, self.size))


register_model(_Struct)(models.RecordModel)


def _words(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_words, kind))
    return POINTER_WORDS if isinstance(kind, types.CPointer) else 1


def numba_type(hint: Any) -> Any:
    """The type that an annotation stands for, or None."""
    if get_origin(hint) is Annotated:
        kind = get_args(hint)[1]
        return pointer_to(kind.dtype) if isinstance(kind, types.CPointer) else kind
    if isinstance(hint, type) and issubclass(hint, tuple):
        members = [numba_type(member) for member in hint.__annotations__.values()]
        return None if any(member is None for member in members) else types.BaseTuple.from_types(members, hint)
    return getattr(hint, "record", _SCALARS.get(hint))
