"""Calls through function addresses, so kernels stay cacheable: BLAS, LAPACK, kernels and users' losses."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from llvmlite import ir
from numba import cfunc, types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from rgml_numba._compiler.pointers import bare
from rgml_numba._compiler.simd import primitive


def routine_address(library: str, name: str) -> int:
    """Where SciPy's "blas" or "lapack" has this routine, for `call_fortran`, which passes 32-bit integers."""
    module = f"scipy.linalg.cython_{library}"
    # A capsule is named by its function's C signature, where 64-bit integers are `int64_t` or a typedef.
    if ", int *" not in repr(import_module(module).__pyx_capi__[name]):
        raise RuntimeError(
            f"this SciPy's {name} takes 64-bit integers (ILP64), but rgml_numba passes 32-bit ones: "
            "install SciPy from PyPI, or build it with -Dcython-blas-abi=lp64"
        )
    return int(get_cython_function_address(module, name))


def kernel_address(kernel: Any) -> int:
    """Where a `kernel` is, for `call_kernel`. It is compiled or loaded now."""
    (compiled,) = kernel.dispatcher.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@primitive
def call_kernel(_: Any, address: Any, arguments: Any) -> Any:
    """Call compiled code that takes exactly these types, and returns None. Returns whether it raised."""
    kinds = tuple(map(types.unliteral, arguments))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = context.call_conv.get_function_type(types.none, kinds)
        function, given = (
            builder.inttoptr(values[0], prototype.as_pointer()),
            cgutils.unpack_tuple(builder, values[1]),
        )
        return context.call_conv.call_function(builder, function, types.none, kinds, given)[0].is_error

    return types.boolean(types.int64, types.BaseTuple.from_types(kinds)), generate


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
def call_setter(_: Any, address: Any, value: Any) -> Any:
    """Call the C function `void f(int)` at `address`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [ir.IntType(32)])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), [values[1]])
        return context.get_dummy_value()

    return types.none(types.int64, types.int32), generate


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
