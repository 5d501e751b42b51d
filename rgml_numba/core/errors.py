"""The library's own warning, and the message for a missing extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from rgml_numba.core.storable import tagged


@tagged("rgml.ConvergenceWarning")
class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance. The model's `solution` says why.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=rg.ConvergenceWarning):
    ...     print(rg.fit(rg.RGML(max_iter=1), X, y).solution.status)
    max_iter
    """


class MissingExtraError(ModuleNotFoundError):
    """A feature needs an optional dependency that is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into one line that says what to install."""
    try:
        yield
    except MissingExtraError:
        raise
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed: run pip install "rgml-numba[{extra}]"', name=error.name
        ) from None
