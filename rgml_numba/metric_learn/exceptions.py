"""The two kinds of error that metric-learn's users catch."""

from numpy.linalg import LinAlgError


class PreprocessorError(Exception):
    """The `preprocessor` failed on the indicators that it was given. Its own error is the cause of this one."""


class NonPSDError(LinAlgError):
    """A matrix that was given as a metric has a negative eigenvalue."""
