"""Inner functions, which reach LLVM's optimiser once, inside the kernel that calls them.

Numba would optimise and assemble each one again at every level of the calls above it, which triples the time
of the first run. That is what the private names of its code libraries and its compiler are used for.
"""

import inspect
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import codegen, compiler, cpu
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from rgml_numba._compiler.signatures import signature_of


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    attributes: tuple[str, ...] = ()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            for attribute in self.attributes if function.blocks else ():
                function.attributes.add(attribute)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        # Every caller gets a copy, and the linker keeps one.
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        self._shared_module, self._finalized = self._final_module, True


class Inner:
    """A Python function that compiled code can call."""

    def __init__(
        self, function: Callable[..., Any], always_inline: bool, attributes: tuple[str, ...] = ()
    ) -> None:
        update_wrapper(self, function)
        self.function, self.always_inline, self.attributes = function, always_inline, attributes

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.function.__name__} can be called from compiled code only")

    # Numba asks any object for this name when compiled code refers to it.
    @cached_property
    def _numba_type_(self) -> Any:
        parameters, declared = inspect.signature(self.function), signature_of(self.function)

        def definition(context: Any, *args: Any, **keywords: Any) -> Any:
            given = parameters.bind(*args, **keywords).args
            if declared is not None and not all(map(context.can_convert, given, declared)):
                return None
            result = _compile(self, declared or tuple(map(types.unliteral, given)))

            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                context.add_linking_libs([result.library])
                return context.call_internal(builder, result.fndesc, signature, values)

            return result.signature, generate

        first = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
        definition.__name__ = self.function.__name__
        definition.__signature__ = parameters.replace(  # type: ignore[attr-defined]
            parameters=[first, *parameters.parameters.values()]
        )
        self._intrinsic = intrinsic(definition)
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._intrinsic)


@cache
def _compile(inner: Inner, arguments: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inner.always_inline
    flags.boundscheck = bool(config.BOUNDSCHECK)
    flags.fastmath = cpu.FastMathOptions(False)
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unoptimised(target.codegen(), inner.function.__qualname__)
    library.attributes = inner.attributes
    return compiler.compile_extra(typing, target, inner.function, arguments, None, flags, {}, library)


def address_of(inner: Any) -> Any:
    """A function by which compiled code gets the address of an inner function."""

    def address(_: Any) -> Any:
        result = _compile(inner, signature_of(inner.function))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([result.library])
            return builder.ptrtoint(context.declare_function(builder.module, result.fndesc), ir.IntType(64))

        return types.int64(), generate

    return intrinsic(address)
