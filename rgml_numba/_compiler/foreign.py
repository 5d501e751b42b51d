"""Calls through function addresses, which keep a kernel cacheable: BLAS, LAPACK and users' losses."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cfunc, types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from rgml_numba._compiler.pointers import bare
from rgml_numba._compiler.simd import primitive


def routine_address(library: str, name: str) -> int:
    """Where SciPy's "blas" or "lapack" has this routine, for `call_fortran`."""
    return int(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


def compile_scalar(function: Callable[[float], float]) -> Any:
    """A user's function for `call_scalar`. Its `address` is valid while the result is alive."""
    if hasattr(function, "address"):
        return function
    return cfunc("float64(float64)", error_model="numpy")(getattr(function, "py_func", function))


@primitive
def call_scalar(_: Any, address: Any, argument: Any) -> Any:
    """Call the C function `double f(double)` at `address`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
        return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), [values[1]])

    return types.float64(types.int64, types.float64), generate


@primitive
def call_fortran(_: Any, address: Any, arguments: Any) -> Any:
    """Pass every argument by reference, and return the last: LAPACK's `info`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        references = []
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), arguments, strict=True):
            if isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int32)
            if isinstance(kind, types.CPointer):
                references.append(bare(context, builder, kind, value))
            else:
                references.append(cgutils.alloca_once_value(builder, value))
        prototype = ir.FunctionType(ir.VoidType(), [reference.type for reference in references])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), references)
        return builder.load(references[-1])

    return types.int32(types.int64, arguments), generate
