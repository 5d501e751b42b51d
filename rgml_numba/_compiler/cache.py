"""Compiled kernels on disk. A bad cache costs a compilation and nothing more.

Each file is named after all that its machine code depends on, so stale code has no name that could be asked
for. It appears whole or not at all, and carries a checksum.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys

from rgml_numba._compiler.pointers import CHECKED
from rgml_numba._compiler.simd import WIDE
from rgml_numba.core.atomic import atomic_path

_IMPORT = re.compile(rb"^from (rgml_numba[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_SETTINGS = ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX")
_CHECKSUM_BYTES = 32


class KernelCache(NullCache):  # type: ignore[misc]
    """The cache of one kernel. Make it as the kernel is defined, while its files still hold what was run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name, self._sources = f"{function.__module__}.{function.__qualname__}", None
        with suppress(OSError):
            self._sources = sources_digest(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache would first import the whole compiler, which doubles the time of a first fit.
        rtsys.initialize(context)
        with suppress(Exception):
            content = self._path(signature, context.codegen()).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return _store().rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # With no folder to write in, compile in every process rather than fail.
        with suppress(OSError, RuntimeError):
            if _store().check_cachable(result):
                payload = serialize.dumps(_store().reduce(result))
                _store().locator.ensure_cache_path()
                with atomic_path(self._path(signature, result.codegen)) as temporary:
                    temporary.write_bytes(hashlib.sha256(payload).digest() + payload)

    def _path(self, signature: Any, codegen: Any) -> Path:
        if self._sources is None:
            raise RuntimeError("a kernel without its source cannot be cached")
        versions = sys.version, numba.__version__, llvmlite.__version__
        settings = [WIDE, CHECKED, *(getattr(numba.config, name, None) for name in _SETTINGS)]
        key = repr((self._name, str(signature), self._sources, versions, codegen.magic_tuple(), settings))
        name = f"{self._name.rpartition('.')[2]}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"
        return Path(_store().locator.get_cache_path(), name)


@cache
def sources_digest(module: str) -> str:
    """Of a module and all of the package that it imports, since kernels freeze the constants that they see."""
    reached, waiting = {module}, [module]
    while waiting:
        fresh = _read(waiting.pop())[1] - reached
        reached |= fresh
        waiting += fresh
    return hashlib.sha256(b"".join(_read(name)[0] for name in sorted(reached))).hexdigest()


@cache
def _read(module: str) -> tuple[bytes, frozenset[str]]:
    """A module's own digest, and the modules of the package that it imports at its top level."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    named = {
        f"{parent.decode()}{suffix}"
        for parent, names in _IMPORT.findall(source)
        for suffix in ("", *(f".{name}" for name in re.findall(r"\w+", names.decode())))
    }
    return hashlib.sha256(source).digest(), frozenset(named & sys.modules.keys())


@cache
def _store() -> Any:
    """Numba's choice of a folder that can be written, and its way of turning compiled code into bytes."""
    return CompileResultCacheImpl(_store.__wrapped__)
