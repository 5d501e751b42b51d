"""Moving values between lanes."""

from typing import Any

from llvmlite import ir
from numba import types

from rgml_numba._compiler.simd import primitive


@primitive
def transposed(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The four columns of the matrix with these four rows."""

    def generate(context: Any, builder: Any, signature: Any, rows: Any) -> Any:
        def pick(left: Any, right: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), 4)(lanes))

        top, bottom = ([pick(rows[r], rows[r + 1], [i, i + 4, i + 2, i + 6]) for i in (0, 1)] for r in (0, 2))
        columns = [pick(top[i], bottom[i], [j, j + 1, j + 4, j + 5]) for j in (0, 2) for i in (0, 1)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(a, 4)(a, b, c, d), generate


@primitive
def folded(_: Any, value: Any) -> Any:
    """The sum of the two halves of a vector."""
    half = value.count // 2

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = (ir.VectorType(ir.IntType(32), half)(list(range(at, at + half))) for at in (0, half))
        return builder.fadd(*(builder.shuffle_vector(values[0], values[0], pick) for pick in picks))

    return type(value)(half)(value), generate
