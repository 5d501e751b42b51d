"""How kernels are compiled: on first use, once, for the types in their annotations, and cached on disk.

`@kernel` is called from Python. `@inner` is called from compiled code only; it cannot allocate and counts no
references, so it must not return an array that it was given, or a view of one.

Because the signature is fixed, a read-only array does not compile a second copy, and an array of the wrong
precision or layout is a TypeError. A function with a parameter of any other annotation is generic instead.
"""

import gc
from collections.abc import Callable
from functools import update_wrapper
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from rgml_numba._compiler.cache import KernelCache
from rgml_numba._compiler.linking import Inner
from rgml_numba._compiler.signatures import signature_of
from rgml_numba.core.values import Floats, Ints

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


def kernel(function: _Function) -> _Function:
    """A compiled function for Python to call. It releases the GIL and is cached on disk."""
    return cast(_Function, _Entry(function, nogil=True))


def brief_kernel(function: _Function) -> _Function:
    """A `kernel` that keeps the GIL, which would take longer to get back than the work takes."""
    return cast(_Function, _Entry(function))


def parallel_kernel(function: _Function) -> _Function:
    """A `kernel` with `prange`. It may run only inside `threads.claim_threads()`."""
    return cast(_Function, _Entry(function, nogil=True, parallel=True))


def inner(function: _Function) -> _Function:
    """A compiled function for other compiled functions to call."""
    return cast(_Function, Inner(function, always_inline=False))


def inlined(function: _Function) -> _Function:
    """An `inner` function of a few lines that is always merged into its caller."""
    return cast(_Function, Inner(function, always_inline=True))


def compact(function: _Function) -> _Function:
    """An `inner` function that is neither merged nor unrolled. Users' callers of `jit` compile it all again."""
    return cast(_Function, Inner(function, always_inline=False, attributes=("noinline", "optsize")))


class _Entry:
    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options
        self._cache = KernelCache(function)
        self._dispatcher: Any = None

    def __call__(self, *args: Any) -> Any:
        try:
            return (self._dispatcher or self.dispatcher)(*args)
        except SystemError as error:
            # Numba runs Python code to hand back an array, and wraps what a signal handler raises there.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    @property
    def dispatcher(self) -> Any:
        """Numba's dispatcher, compiled or loaded now if this is the first use."""
        with global_compiler_lock:
            self._dispatcher = self._dispatcher or self._compile()
        return self._dispatcher

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    def _compile(self) -> Any:
        if numba.config.DISABLE_JIT:
            raise RuntimeError("rgml_numba uses vector instructions directly: unset NUMBA_DISABLE_JIT")
        # Unless they are given, `fastmath` and `_nrt` are inherited from a caller that is being compiled.
        options = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False, "_nrt": True}
        dispatcher = numba.njit(**options, **self._options)(self._function)
        # Numba's own cache would run stale code after an edit to a callee in another file.
        dispatcher._cache = self._cache
        signature = signature_of(self._function)
        if signature is not None:
            # The compiler makes millions of objects that outlive it, so collecting among them is wasted time.
            collecting = gc.isenabled()
            gc.disable()
            try:
                dispatcher.compile(signature)
            finally:
                if collecting:
                    gc.enable()
            dispatcher.disable_compile()
        return dispatcher
