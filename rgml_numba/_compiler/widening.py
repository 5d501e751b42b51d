"""Reading float32 memory into float64 lanes."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from rgml_numba._compiler.pointers import locate
from rgml_numba._compiler.simd import primitive

Stack32: TypeAlias = Annotated[NDArray[np.float32], types.Array(types.float32, 3, "C", readonly=True)]


@primitive
def load_widened(_: Any, memory: Any, offset: Any, like: Any) -> Any:
    """`load_like` from an array of float32. Widening is exact."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = locate(context, builder, signature, values, types.UniTuple(types.float32, like.count))
        narrow = builder.bitcast(address, ir.VectorType(ir.FloatType(), like.count).as_pointer())
        return builder.fpext(builder.load(narrow, align=4), values[2].type)

    return like(memory, offset, like), generate
