"""Writing a file so that it appears whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
    if given.exists() and not given.is_file():
        yield given
        return
    target = given.resolve()
    temporary = target.with_name(f".rgml-{os.urandom(8).hex()}{given.suffix}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise _failure(error.errno or errno.EIO, given) from None
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _failure(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))
