"""Kernels that take float64 or complex128. Each choice is compiled when it is first used."""

import inspect
from collections.abc import Callable
from functools import cached_property, update_wrapper
from types import FunctionType
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args, get_origin

import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from rgml_numba._compiler.kernels import kernel

# None leaves an inner function generic. The type after it is the real one.
Squares: TypeAlias = Annotated[NDArray[Any], None, types.Array(types.float64, 3, "C", readonly=True)]
OutSquares: TypeAlias = Annotated[NDArray[Any], None, types.Array(types.float64, 3, "C")]
OutSquare: TypeAlias = Annotated[NDArray[Any], None, types.Array(types.float64, 2, "C")]
AnySquare: TypeAlias = Annotated[Any, None, types.Array(types.float64, 2, "A", readonly=True)]
AnySquares: TypeAlias = Annotated[Any, None, types.Array(types.float64, 3, "A", readonly=True)]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_COMPLEX = np.dtype(np.complex128)


def real_or_complex(function: _Function) -> _Function:
    """A `kernel` whose squares may be complex: each that it reads on its own, and the rest as the first is."""
    return cast(_Function, _Variants(function))


class _Variants:
    def __init__(self, function: Any) -> None:
        update_wrapper(self, function)
        self._function, self._names = function, list(inspect.signature(function).parameters)
        hints = {name: get_args(hint) for name, hint in function.__annotations__.items() if get_origin(hint)}
        self._arrays = {name: hint[2] for name, hint in hints.items() if hint[1:2] == (None,)}
        choosing = (name for i, (name, kind) in enumerate(self._arrays.items()) if i == 0 or not kind.mutable)
        self._places = [self._names.index(name) for name in choosing]
        self._kernels: dict[int, Any] = {}
        # Now, so that the cache's key is taken while the files still hold what was run.
        self._variant(0)

    def __call__(self, *args: Any) -> Any:
        choice = 0
        for place in self._places:
            if getattr(args[place], "dtype", None) == _COMPLEX:
                choice |= 1 << place
        return (self._kernels.get(choice) or self._variant(choice))(*args)

    def _variant(self, choice: int) -> Any:
        """The kernel whose complex arguments are at the places of the set bits."""
        original = self._function
        function = FunctionType(original.__code__, original.__globals__)
        function.__annotations__ = dict(original.__annotations__)
        for name, kind in self._arrays.items():
            place = self._places[0] if kind.mutable else self._names.index(name)
            dtype = types.complex128 if choice >> place & 1 else types.float64
            function.__annotations__[name] = Annotated[Any, kind.copy(dtype=dtype)]
        return self._kernels.setdefault(choice, kernel(function))

    # Numba asks any object for this name when compiled code refers to it.
    @cached_property
    def _numba_type_(self) -> Any:
        def definition(context: Any, *args: Any) -> Any:
            choice = sum(1 << i for i in self._places if getattr(args[i], "dtype", None) == types.complex128)
            (result,) = self._variant(choice).dispatcher.overloads.values()
            if not all(map(context.can_convert, args, result.signature.args)):
                return None

            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                context.add_linking_libs([result.library])
                return context.call_internal(builder, result.fndesc, signature, values)

            return result.signature, generate

        definition.__name__ = self._function.__name__
        definition.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in ("_", *self._names)]
        )
        self._intrinsic = intrinsic(definition)
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._intrinsic)
