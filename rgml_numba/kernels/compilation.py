"""How kernels are compiled: on first use, once, for the types in their annotations, and cached on disk.

`@kernel` is called from Python. `@inner` is called from compiled code only; it cannot allocate and counts no
references, so it must not return an array that it was given, or a view of one.

Because the signature is fixed, a read-only array does not compile a second copy, and an array of the wrong
precision or layout is a TypeError. A function with a parameter of any other annotation is generic instead.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args, get_origin

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import models, register_model

from rgml_numba.base.values import Floats, Ints

Vector: TypeAlias = Annotated[Floats, types.Array(types.float64, 1, "C", readonly=True)]
Matrix: TypeAlias = Annotated[Floats, types.Array(types.float64, 2, "C", readonly=True)]
Stack: TypeAlias = Annotated[Floats, types.Array(types.float64, 3, "C", readonly=True)]
Indices: TypeAlias = Annotated[Ints, types.Array(types.int64, 1, "C", readonly=True)]
IndexTable: TypeAlias = Annotated[Ints, types.Array(types.int64, 2, "C", readonly=True)]
OutVector: TypeAlias = Annotated[Floats, types.Array(types.float64, 1, "C")]
OutMatrix: TypeAlias = Annotated[Floats, types.Array(types.float64, 2, "C")]
OutStack: TypeAlias = Annotated[Floats, types.Array(types.float64, 3, "C")]
OutIndices: TypeAlias = Annotated[Ints, types.Array(types.int64, 1, "C")]
OutIndexTable: TypeAlias = Annotated[Ints, types.Array(types.int64, 2, "C")]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def kernel(function: _Function) -> _Function:
    """A compiled function for Python to call. It releases the GIL and is cached on disk."""
    return cast(_Function, _Entry(function, nogil=True))


def parallel_kernel(function: _Function) -> _Function:
    """A `kernel` with `prange`. Call it from Python only, inside `threads.claim_threads()`."""
    return cast(_Function, _Entry(function, nogil=True, parallel=True))


def inner(function: _Function) -> _Function:
    """A compiled function for other compiled functions to call."""
    return cast(_Function, _Compiled(function, no_cpython_wrapper=True, _nrt=False))


def inlined(function: _Function) -> _Function:
    """An `inner` function of a few lines that is always merged into its caller."""
    return cast(_Function, _Compiled(function, no_cpython_wrapper=True, _nrt=False, forceinline=True))


def struct(declaration: _Class) -> _Class:
    """Make a class's annotations the fields of a mutable record, which kernels pass by reference."""
    fields, size = [], 0
    for name, hint in declaration.__annotations__.items():
        kind = _numba_type(hint)
        fields.append((name, {"type": kind, "offset": size}))
        size += 8 * _scalar_count(kind)
    declaration.record = _Struct(fields, size, aligned=True)  # type: ignore[attr-defined]
    return declaration


class _Struct(types.Record):  # type: ignore[misc]
    """A record whose fields may be pointers and tuples, which NumPy sees as plain bytes."""

    @property
    def dtype(self) -> Any:
        return np.dtype((np.void, self.size))


register_model(_Struct)(models.RecordModel)


def _scalar_count(kind: Any) -> int:
    return sum(map(_scalar_count, kind)) if isinstance(kind, types.BaseTuple) else 1


class _Compiled:
    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        update_wrapper(self, function)
        self._function = function
        self._options = {"_nrt": True, "forceinline": False, **options}
        self._dispatcher: Any = None

    @property
    def dispatcher(self) -> Any:
        """Numba's dispatcher, compiled or loaded now if this is the first use."""
        if self._dispatcher is None:
            with global_compiler_lock:
                self._dispatcher = self._dispatcher or self._compile()
        return self._dispatcher

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self._function.__name__} can be called from compiled code only")

    def _compile(self) -> Any:
        if numba.config.DISABLE_JIT:
            raise RuntimeError("rgml_numba uses vector instructions directly: unset NUMBA_DISABLE_JIT")
        jit = numba.njit(error_model="numpy", no_cfunc_wrapper=True, fastmath=False, **self._options)
        dispatcher = jit(self._function)
        self._attach_cache(dispatcher)
        signature = _signature(self._function)
        if signature is not None:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    def _attach_cache(self, dispatcher: Any) -> None:
        """Inner functions are stored as part of their callers."""


class _Entry(_Compiled):
    def __call__(self, *args: Any) -> Any:
        return (self._dispatcher or self.dispatcher)(*args)

    def _attach_cache(self, dispatcher: Any) -> None:
        # With no writable folder at all, compile in every process rather than fail.
        with suppress(RuntimeError):
            dispatcher._cache = _KernelCache(self._function)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache watches only a function's own file. This one watches every kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which a hit does not need.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _signature(function: Callable[..., Any]) -> tuple[Any, ...] | None:
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    signature = tuple(map(_numba_type, hints))
    return None if any(item is None for item in signature) else signature


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if isinstance(hint, type) and issubclass(hint, tuple):
        members = [_numba_type(member) for member in hint.__annotations__.values()]
        return types.BaseTuple.from_types(members, hint)
    return getattr(hint, "record", _SCALARS.get(hint))
