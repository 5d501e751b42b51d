"""The one vocabulary in which kernels say how their work ended."""

from enum import Enum


class Outcome(Enum):
    """Each value is the member's message. A member that ends a solver has the name of its `Status`.

    A kernel returns the member's position. Results store those codes, and kernels compare them: up to
    MAX_ITER there is an estimate, and RUNNING is the largest. So a new member goes just before RUNNING.
    """

    CONVERGED = "it reached tol"
    MAX_ITER = "it did not reach tol within max_iter steps"
    NO_MINIMISER = (
        "it has no minimiser, or a nearly singular one, as too many of its rows lie in a subspace or near one; "
        "use a ridge"
    )
    OUT_OF_RANGE = "its values are too large or too small to be squared in float64"
    TOO_FEW_ROWS = "it has too few rows for its columns; use a ridge"
    NOT_FINITE = "it holds NaN or infinity"
    CONSTANT = "it has no minimiser, as all of its rows are the same"
    STALLED = "no step lowers the cost"
    NEEDS_SCREENING = "it may hold wild rows"
    REDUNDANT_COLUMNS = "some of its columns are constant, or follow from the others"
    NO_PAIRS = "no usable pair: no class has two distinct rows of positive weight"
    TOO_FEW_PAIRS = "each class needs a pair"
    RUNNING = "it has not ended"


OUTCOMES = tuple(Outcome)
"""The member for each code."""

# Kernels take the codes as plain integers, which can fill the lanes of a vector.
CONVERGED, MAX_ITER, NO_MINIMISER, OUT_OF_RANGE, TOO_FEW_ROWS, NOT_FINITE, CONSTANT, STALLED = range(8)
NEEDS_SCREENING, REDUNDANT_COLUMNS, NO_PAIRS, TOO_FEW_PAIRS, RUNNING = range(8, len(Outcome))
