"""Lanes as the bits of an integer, to visit a few of them without a branch for each."""

from typing import Any

from llvmlite import ir
from numba import types

from rgml_numba._compiler.simd import primitive


@primitive
def mask_below(_: Any, values: Any, limits: Any) -> Any:
    """Bit i is set if lane i of `values` is less than that of `limits`."""

    def generate(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *lanes), ir.IntType(values.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, limits), generate


@primitive
def first_lane(_: Any, mask: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate
