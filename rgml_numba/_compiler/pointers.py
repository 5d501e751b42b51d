"""Pointers into arrays. Under NUMBA_BOUNDSCHECK each carries its array's bounds, and every access is checked.

The bounds are part of the value, so they follow it into tuples, records and other threads. Otherwise a pointer
is Numba's own bare address.
"""

import operator
from typing import Any

from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

CHECKED = bool(config.BOUNDSCHECK)


class _Bounded(types.CPointer):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"bounded {dtype}*"


@register_model(_Bounded)
class _BoundedModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Bounded) -> None:
        members = [("address", types.CPointer(kind.dtype)), ("start", types.uintp), ("end", types.uintp)]
        super().__init__(manager, kind, members)


pointer_to = _Bounded if CHECKED else types.CPointer
POINTER_WORDS = 3 if CHECKED else 1


def bare(context: Any, builder: Any, kind: Any, memory: Any) -> Any:
    """The address in a pointer, or that of an array's first element."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, memory).data
    return builder.extract_value(memory, 0) if CHECKED else memory


def derive(context: Any, builder: Any, kind: Any, memory: Any, address: Any) -> Any:
    """A pointer with this address, into the same array as `memory`. It may lie outside until it is used."""
    if not CHECKED:
        return address
    return cgutils.make_anonymous_struct(builder, [address, *_bounds(context, builder, kind, memory)])


def locate(context: Any, builder: Any, signature: Any, values: Any, access: Any = None) -> Any:
    """The address that the first two arguments, memory and offset, name. It is checked for an `access` type."""
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    address = builder.gep(bare(context, builder, signature.args[0], values[0]), [offset])
    if access is None:
        return address
    element = context.get_data_type(access)
    if CHECKED:
        start, end = _bounds(context, builder, signature.args[0], values[0])
        first = builder.ptrtoint(address, start.type)
        last = builder.add(first, first.type(context.get_abi_sizeof(element)))
        outside = builder.or_(builder.icmp_signed("<", first, start), builder.icmp_signed(">", last, end))
        with cgutils.if_unlikely(builder, outside):
            message = f"a pointer reached outside its array in {builder.module.name.partition('$')[0]}"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return builder.bitcast(address, element.as_pointer())


def _bounds(context: Any, builder: Any, kind: Any, memory: Any) -> Any:
    if not isinstance(kind, types.Array):
        return builder.extract_value(memory, 1), builder.extract_value(memory, 2)
    array = context.make_array(kind)(context, builder, memory)
    start = builder.ptrtoint(array.data, cgutils.intp_t)
    return start, builder.add(start, builder.mul(array.nitems, array.itemsize))


@lower_builtin(operator.getitem, _Bounded, types.Integer)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(locate(context, builder, signature, values, signature.return_type))


@lower_builtin(operator.setitem, _Bounded, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], locate(context, builder, signature, values, signature.args[2]))
