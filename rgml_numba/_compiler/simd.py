"""`Lanes`: a few float64 values that one instruction handles together.

Kernels name their vector operations instead of hoping for the auto-vectoriser, so they need no fast-math
flags and give the same bits wherever they are inlined. LLVM splits a vector that is wider than the
processor's. The operations also take plain floats, so one function can serve both.
"""

import math
import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rgml_numba._compiler.pointers import derive, locate, pointer_to

LANES = 4
"""Rows are padded with zeros to a multiple of this."""

WIDE = 16 if not config.CPU_NAME and binding.get_host_cpu_features().get("avx512f", False) else 8
"""Two of the processor's widest registers."""

Lanes: TypeAlias = Any
Pointer: TypeAlias = Annotated[Any, types.CPointer(types.float64)]

_INT32, _INT64, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Lanes{count}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(_DOUBLE, lanes.count))


def primitive(definition: Callable[..., Any]) -> Any:
    """An operation whose `definition` returns its signature and the function that emits its code."""
    return intrinsic(definition)


def _widest(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, _LanesType)), types.float64)


def _spread(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target:
        return value
    scalar = context.cast(builder, value, source, types.float64)
    if target == types.float64:
        return scalar
    blank = context.get_value_type(target)(ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT32, target.count)(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation that spreads scalar operands over the lanes and then calls `emit(builder, ...)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, signature.return_type) for pair in pairs))

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
        prototype = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{suffix}")
        return builder.call(function, values)

    return emit


def _define_binary(operation: Any, instruction: str) -> None:
    @type_callable(operation)  # type: ignore[untyped-decorator]
    def typing(context: Any) -> Any:
        return lambda left, right: result if (result := _widest(left, right)) != types.float64 else None

    generate = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right))
    for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(operation, *operands)(generate)


def _define_unary(operation: Any, emit: Callable[..., Any]) -> None:
    @type_callable(operation)  # type: ignore[untyped-decorator]
    def typing(context: Any) -> Any:
        return lambda value: value if isinstance(value, _LanesType) else None

    lower_builtin(operation, _LanesType)(_lanewise(emit))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_binary(getattr(operator, _name), _instruction)
    _define_binary(getattr(operator, f"i{_name}"), _instruction)
_define_unary(operator.neg, lambda builder, value: builder.fneg(value))
_define_unary(abs, _llvm("fabs"))
_define_unary(math.sqrt, _llvm("sqrt"))


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it."""
    return _widest(a, b, c)(a, b, c), _lanewise(_llvm("fmuladd"))


@primitive
def copysign(_: Any, size: Any, sign: Any) -> Any:
    """`size` with the sign of `sign`."""
    return _widest(size, sign)(size, sign), _lanewise(_llvm("copysign"))


def _select(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@primitive
def where_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a > b else otherwise`, lane by lane."""
    return _widest(a, b, then, otherwise)(a, b, then, otherwise), _lanewise(_select)


@primitive
def larger(_: Any, a: Any, b: Any) -> Any:
    """`a if a > b else b`, so a NaN in `b` is kept."""
    return _widest(a, b)(a, b), _lanewise(lambda builder, a, b: _select(builder, a, b, a, b))


@primitive
def smaller(_: Any, a: Any, b: Any) -> Any:
    """`a if a < b else b`, so a NaN in `b` is kept."""
    return _widest(a, b)(a, b), _lanewise(lambda builder, a, b: _select(builder, b, a, a, b))


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        if value.type == _DOUBLE:
            return value
        while (half := value.type.count // 2) > 0:
            picks = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
            value = combine(builder, *(builder.shuffle_vector(value, value, pick) for pick in picks))
        return builder.extract_element(value, _INT32(0))

    return generate


@primitive
def lane_sum(_: Any, value: Any) -> Any:
    """The sum over the lanes, in a fixed order."""
    return types.float64(value), _reduction(lambda builder, a, b: builder.fadd(a, b))


@primitive
def lane_max(_: Any, value: Any) -> Any:
    """The largest lane."""
    return types.float64(value), _reduction(lambda builder, a, b: _select(builder, a, b, a, b))


def _filler(count: int) -> Any:
    def definition(_: Any, value: Any) -> Any:
        return _LanesType(count)(value), _lanewise(lambda builder, spread: spread)

    return primitive(definition)


splat, splat8, splat_wide = _filler(LANES), _filler(8), _filler(WIDE)
"""A value in each of `LANES`, 8 or `WIDE` lanes."""


def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(locate(context, builder, signature, values, signature.return_type), align=8)


@primitive
def at(_: Any, memory: Any, offset: Any) -> Any:
    """A pointer to element `offset` of a pointer or of a C-ordered array read as flat."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return derive(context, builder, memory, values[0], locate(context, builder, signature, values))

    return pointer_to(memory.dtype)(memory, offset), generate


@primitive
def load(_: Any, memory: Any, offset: Any) -> Any:
    """`LANES` values from `at(memory, offset)`."""
    return _LanesType(LANES)(memory, offset), _read


@primitive
def load_like(_: Any, memory: Any, offset: Any, like: Any) -> Any:
    """As many values from `at(memory, offset)` as `like` has lanes."""
    return _widest(like)(memory, offset, like), _read


@primitive
def store(_: Any, memory: Any, offset: Any, value: Any) -> Any:
    """Write the lanes of `value` from `at(memory, offset)` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], locate(context, builder, signature, values, value), align=8)
        return context.get_dummy_value()

    return types.none(memory, offset, value), generate


@primitive
def keep_alive(_: Any, array: Any) -> Any:
    """Numba frees an array after its last use by name. Call this after the last use of pointers into it."""
    return types.none(array), lambda context, *_: context.get_dummy_value()


@primitive
def lane_count(_: Any, value: Any) -> Any:
    """How many lanes `value` has; 1 for a float."""
    count = value.count if isinstance(value, _LanesType) else 1
    return types.int64(value), lambda *_: _INT64(count)


def _words_like(value: Any) -> Any:
    """The integers that hold the bits of a float, or of its lanes. A constant of them fills every lane."""
    return ir.VectorType(_INT64, value.count) if isinstance(value, _LanesType) else _INT64


@primitive
def binary_exponent(_: Any, value: Any) -> Any:
    """⌊log₂ x⌋ in each lane, for positive normal x. It is −1023 for a smaller x."""

    def emit(builder: Any, x: Any) -> Any:
        words = _words_like(value)
        field = builder.lshr(builder.bitcast(x, words), words(52))
        # Under the bit pattern of 2⁵², an integer reads as 2⁵² plus itself.
        shifted = builder.bitcast(builder.or_(field, words(0x433 << 52)), x.type)
        return builder.fsub(shifted, x.type(2.0**52 + 1023))

    return value(value), _lanewise(emit)


@primitive
def power_of_two(_: Any, value: Any) -> Any:
    """2ⁿ in each lane, for whole n from −1022 to 1023."""

    def emit(builder: Any, n: Any) -> Any:
        words = _words_like(value)
        field = builder.bitcast(builder.fadd(n, n.type(2.0**52 + 1023)), words)
        return builder.bitcast(builder.shl(field, words(52)), n.type)

    return value(value), _lanewise(emit)
