"""Writing a file so that it appears whole or not at all."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

_GUARD: ContextVar[Callable[[Path], None]] = ContextVar("guard", default=lambda path: None)


@contextmanager
def guarded_by(check: Callable[[Path], None]) -> Iterator[None]:
    """Within the block, `check(path)` has the last word before any file is replaced, and may raise."""
    token = _GUARD.set(check)
    try:
        yield
    finally:
        _GUARD.reset(token)


def ask_guard(path: Path) -> None:
    """Raise if the check of `guarded_by` objects to replacing this file."""
    _GUARD.get()(path)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix. It replaces `path` if the block ends without an error.

    A link is followed, and an existing file keeps its permissions. A device or a pipe is written directly.
    """
    given = Path(path)
    if given.is_dir():
        raise _failure(errno.EISDIR, given)
    if given.exists() and not os.access(given, os.W_OK):
        raise _failure(errno.EACCES, given)
    direct = given.exists() and not given.is_file()
    target = given if direct else given.resolve()
    temporary = given if direct else target.with_name(f".rgml-{os.urandom(8).hex()}{given.suffix}")
    try:
        with nullcontext() if direct else _replacing(target, temporary):
            yield temporary
    except OSError as error:
        # A full disk names no file, and the temporary name means nothing to the user.
        if error.filename not in (None, str(temporary), temporary):
            raise
        cause = error.strerror or str(error)
        raise OSError(error.errno or errno.EIO, cause, str(given)) from None


@contextmanager
def _replacing(target: Path, temporary: Path) -> Iterator[None]:
    temporary.touch(exist_ok=False)
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        ask_guard(target)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _failure(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))
