"""Asking for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rgml_numba._compiler.pointers import locate
from rgml_numba._compiler.simd import primitive


@primitive
def prefetch(_: Any, memory: Any, offset: Any) -> Any:
    """Start to read `at(memory, offset)` into the caches. It may lie outside the array: this never faults."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, address = ir.IntType(32), locate(context, builder, signature, values)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(memory, offset), generate
