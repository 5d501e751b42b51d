"""The `rgml` command. Modules here import the library inside their functions, so that `--help` is quick."""

import errno
import io
import os
import sys
from collections.abc import Sequence

from rgml_numba.cli.console import in_our_terms
from rgml_numba.core.errors import MissingExtraError, needs_extra

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A failure is one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the locale lacks is no error
    try:
        with needs_extra("cli"):
            from rgml_numba.cli.app import run

            status = run(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        is_windows_pipe = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
        if isinstance(error, BrokenPipeError) or is_windows_pipe:
            # Python flushes once more as it exits, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return CLOSED_PIPE
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        return _fail(f"there is not enough memory. {error}")
    except (ValueError, MissingExtraError) as error:
        return _fail(str(error))
    return status


def _fail(message: str) -> int:
    print("rgml: error:", *in_our_terms(message).splitlines(), file=sys.stderr)
    return BAD_INPUT
