"""Complex `Lanes`, so that one kernel serves real and complex matrices.

A value holds its real parts and then its imaginary parts, so one of a single lane lies in memory as NumPy's
complex128 does. On real values every operation here is the plain one, or nothing at all. In `+`, `-` and `*`,
complex lanes must come before real lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, register_model

from rgml_numba._compiler.pointers import derive, locate, pointer_to
from rgml_numba._compiler.simd import _INT32, _LanesModel, _LanesType, _llvm, _select, _spread, primitive

_Parts = tuple[Any, Any]
"""The code for a real part, and for an imaginary part or None."""

_LEAST = 1e-300


class _ComplexType(_LanesType):
    def __init__(self, width: int) -> None:
        self.count = 2 * width
        types.Type.__init__(self, name=f"ComplexLanes{width}")


register_model(_ComplexType)(_LanesModel)


def _is_complex(kind: Any) -> bool:
    return isinstance(getattr(kind, "dtype", kind), _ComplexType | types.Complex)


def _width(*kinds: Any) -> int:
    counts = (kind.count // (1 + _is_complex(kind)) for kind in kinds if isinstance(kind, _LanesType))
    return int(max(counts, default=1))


def _real_type(*kinds: Any) -> Any:
    return _LanesType(_width(*kinds)) if _width(*kinds) > 1 else types.float64


def _common_type(*kinds: Any) -> Any:
    return _ComplexType(_width(*kinds)) if any(map(_is_complex, kinds)) else _real_type(*kinds)


def _pick(builder: Any, left: Any, right: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _split(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> _Parts:
    """The parts of any number, each spread to the real type `target`."""
    if not _is_complex(kind):
        return _spread(context, builder, value, kind, target), None
    if (width := _width(kind)) > 1:
        parts = [_pick(builder, value, value, range(first, first + width)) for first in (0, width)]
    elif isinstance(kind, types.Complex):
        parts = [builder.extract_value(value, i) for i in (0, 1)]
    else:
        parts = [builder.extract_element(value, _INT32(i)) for i in (0, 1)]
    re, im = (_spread(context, builder, part, _real_type(kind), target) for part in parts)
    return re, im


def _join(context: Any, builder: Any, parts: _Parts, kind: Any) -> Any:
    if not _is_complex(kind):
        return parts[0]
    re, im = parts[0], parts[1] or parts[0].type(0.0)
    if _width(kind) > 1:
        return _pick(builder, re, im, range(kind.count))
    blank = context.get_value_type(kind)(ir.Undefined)
    if isinstance(kind, types.Complex):
        return builder.insert_value(builder.insert_value(blank, re, 0), im, 1)
    return builder.insert_element(builder.insert_element(blank, re, _INT32(0)), im, _INT32(1))


def _partwise(emit: Callable[..., _Parts]) -> Callable[..., Any]:
    """Code generation that calls `emit(builder, ...)` with the parts of each operand."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, target = zip(values, signature.args, strict=True), _real_type(*signature.args)
        parts = emit(builder, *(_split(context, builder, *pair, target) for pair in pairs))
        return _join(context, builder, parts, signature.return_type)

    return generate


def _negated(builder: Any, part: Any) -> Any:
    return part and builder.fneg(part)


def _add(builder: Any, a: _Parts, b: _Parts) -> _Parts:
    return builder.fadd(a[0], b[0]), builder.fadd(a[1], b[1]) if a[1] and b[1] else a[1] or b[1]


def _subtract(builder: Any, a: _Parts, b: _Parts) -> _Parts:
    return _add(builder, a, (_negated(builder, b[0]), _negated(builder, b[1])))


def _multiply(builder: Any, a: _Parts, b: _Parts, c: _Parts = (None, None)) -> _Parts:
    def step(x: Any, y: Any, total: Any) -> Any:
        if not (x and y):
            return total
        return _llvm("fmuladd")(builder, x, y, total) if total else builder.fmul(x, y)

    re = step(a[0], b[0], step(_negated(builder, a[1]), b[1], c[0]))
    return re, step(a[0], b[1], step(a[1], b[0], c[1]))


for _name, _emit in {"add": _add, "sub": _subtract, "mul": _multiply}.items():
    for _operands in (
        *((_ComplexType, other) for other in (_ComplexType, _LanesType, types.Number)),
        (types.Number, _ComplexType),
    ):
        lower_builtin(getattr(operator, _name), *_operands)(_partwise(_emit))


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, for any mixture of real and complex."""
    return _common_type(a, b, c)(a, b, c), _partwise(_multiply)


@primitive
def conj(_: Any, value: Any) -> Any:
    """The complex conjugate."""
    return value(value), _partwise(lambda builder, z: (z[0], _negated(builder, z[1])))


@primitive
def real(_: Any, value: Any) -> Any:
    """The real part."""
    return _real_type(value)(value), _partwise(lambda builder, z: z)


@primitive
def lifted(_: Any, value: Any, like: Any) -> Any:
    """A number as wide as `like`, and complex if either is."""
    return _common_type(value, like)(value, like), _partwise(lambda builder, z, like: z)


@primitive
def plain(_: Any, value: Any) -> Any:
    """A value of one lane, as an array holds it."""
    return (types.complex128 if _is_complex(value) else types.float64)(value), _partwise(lambda builder, z: z)


def _larger_part(builder: Any, z: _Parts) -> _Parts:
    re, im = (part and _llvm("fabs")(builder, part) for part in z)
    return _select(builder, re, im, re, im) if im else re, None


@primitive
def larger_part(_: Any, value: Any) -> Any:
    """max(|Re z|, |Im z|), which is within √2 of |z| and cannot overflow."""
    return _real_type(value)(value), _partwise(_larger_part)


@primitive
def polar(_: Any, value: Any) -> Any:
    """A real r and a phase of modulus 1 whose product is the value. A real value keeps its sign in r."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size, im = z = _split(context, builder, values[0], value, _real_type(value))
        constant, phase = size.type, (size.type(1.0), None)
        if im:
            largest = _larger_part(builder, z)[0]
            unit = builder.fdiv(constant(1.0), largest)
            x, y = (
                _select(builder, largest, constant(_LEAST), builder.fmul(part, unit), constant(otherwise))
                for part, otherwise in zip(z, (1.0, 0.0), strict=True)
            )
            length = _llvm("sqrt")(builder, _llvm("fmuladd")(builder, x, x, builder.fmul(y, y)))
            size, phase = builder.fmul(largest, length), (builder.fdiv(x, length), builder.fdiv(y, length))
        return context.make_tuple(builder, signature.return_type, (size, _join(context, builder, phase, value)))

    return types.Tuple((_real_type(value), value))(value), generate


@primitive
def zero_for(_: Any, array: Any, like: Any) -> Any:
    """A zero as wide as `like`, which is complex if that or the array is."""
    kind = _common_type(array, like)
    return kind(array, like), lambda context, *_: context.get_constant_null(kind)


@primitive
def part_count(_: Any, value: Any) -> Any:
    """2 for a complex value or array, and 1 for a real one."""
    return types.int64(value), lambda context, *_: context.get_constant(types.int64, 1 + _is_complex(value))


@primitive
def parts_at(_: Any, array: Any, offset: Any) -> Any:
    """`at`, as a pointer to float64 even in a complex array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(locate(context, builder, signature, values), ir.DoubleType().as_pointer())
        return derive(context, builder, array, values[0], address)

    return pointer_to(types.float64)(array, offset), generate


@primitive
def last_part(_: Any, array: Any) -> Any:
    """A view of a complex array's imaginary part, or a real array itself, whose `imag` would be allocated."""
    part = (lambda array: array.imag) if _is_complex(array) else (lambda array: array)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.compile_internal(builder, part, signature, values)

    return array.copy(dtype=types.float64, layout="A")(array), generate


@primitive
def times_i(_: Any, value: Any) -> Any:
    """i·z, for real lanes that were loaded from a row of complex128."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = [lane - 1 if lane % 2 else value.count + lane + 1 for lane in range(value.count)]
        return _pick(builder, values[0], builder.fneg(values[0]), lanes)

    return value(value), generate
